"""Reduces a run to each trial's outcome and score, which is all that a later run needs to be compared with it."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from statistics import fmean

from eval_assets.graders import CHECKS, TOXICITY, Grader, named
from eval_assets.graders.plan import named_by_checks
from eval_assets.metrics.ledger import Ledger, LedgerRow
from eval_assets.metrics.rules import Rules, Skill
from eval_assets.model import Case, ReadableResults, digest, leaves
from eval_assets.model.outcomes import (
    CRASHED,
    FAILED,
    PASSED,
    UNGRADED,
    UNREACHED,
    CaseScores,
    Outcomes,
)
from eval_assets.regression.spelling import tidy_digests

_LONGEST_CLASS = 60
"""In characters. A longer label is free text."""


def outcomes(results: ReadableResults, rules: Rules) -> Outcomes:
    return outcomes_of(Ledger(results, rules), rules)


def outcomes_of(ledger: Ledger, rules: Rules) -> Outcomes:
    """A skill whose graders only inform has scores, but no passes and fails."""
    run = ledger.results.run
    rows = {
        name: [row for row in rows if row.outcomes and row.case.variant is None]
        for name, rows in ledger.rows.items()
        if rows or name in rules.skills
    }
    skills = {name: rules.scored[name] for name in rows}
    with_pass_rate = [name for name, skill in skills.items() if skill.has_pass_rate]
    originals = [case for case in ledger.cases if case.variant is None]

    def digests(of_grader: Callable[[Grader], str]) -> dict[str, str]:
        return {name: _grading_digest(name, rows[name], rules, of_grader) for name in rows}

    return Outcomes.model_construct(  # validation would copy each of these large tables
        eval_run_id=run.eval_run_id,
        tier=run.tier,
        commit=run.commit,
        planned=run.trials,
        cases={case.id: case.content_digest() for case in originals},
        inputs={case.id: case.input_digest() for case in originals},
        tidied=tidy_digests(originals),
        skills=digests(lambda grader: grader.digest(rules.judge)),
        skills_apart_from_target=digests(lambda grader: grader.digest_apart_from(run.target_modules, rules.judge)),
        results={name: {row.case.id: row.outcomes_with_extra for row in rows[name]} for name in with_pass_rate},
        variants={
            name: {row.case.id: row.outcomes for row in ledger.rows[name] if row.outcomes and row.case.variant}
            for name in with_pass_rate
        },
        scores={name: _scores(skill, rows[name]) for name, skill in skills.items() if _has_own_scores(skill)},
        sampled=any(case.stratum for case in originals),
        tenants={case.id: case.tenant for case in originals if case.tenant is not None},
        unlabelled_tenants=[digest(name) for name in run.production.unlabelled_tenants] if run.production else [],
        tenants_without_input=[digest(name) for name in run.production.tenants_without_input] if run.production else [],
        label_counts=_label_counts(originals, rules),
        calls_a_model=_calls_a_model(ledger) if run.target_modules else None,
        held=[case.id for case in originals if case.stratum == "held"],
        production_right={
            name: known
            for name in with_pass_rate
            if (known := production_right([row.case for row in rows[name]], _deciding(skills[name])))
        },
        gated=gated_skills(rules, rows),
    )


def deciding_graders(rules: Rules) -> list[Grader]:
    """The graders that the verdict depends on: those that decide a gated skill, and those of safety."""
    gated = [grader for name in gated_skills(rules, rules.skills) for grader in _deciding(rules.skills[name])]
    return gated + [grader for skill in rules.skills.values() for grader in skill.graders if grader.safety]


def production_right(cases: Sequence[Case], graders: Sequence[Grader]) -> dict[str, bool]:
    """By case, whether production was right about the labels that these graders read, where that is known."""
    read, found = _labels_read_by(graders), {}
    for case in cases:
        by_path = case.production_right.items() if case.production_right else ()
        if known := [right for path, right in by_path if any(_is_within(path, part) for part in read)]:
            found[case.id] = all(known)
    return found


def _calls_a_model(ledger: Ledger) -> bool | None:
    trials = (trial for each in ledger.trials.values() for trial in each if trial and trial.status == "completed")
    used = Counter(bool(trial.usage.input_tokens or trial.usage.output_tokens) for trial in trials)
    if used[True] > used[False]:
        return True
    return False if used[False] and 10 * used[True] <= used.total() else None


def _label_counts(cases: Sequence[Case], rules: Rules) -> dict[str, int]:
    read = _labels_read_by(deciding_graders(rules))
    drawn = (case for case in cases if case.stratum not in (None, "held"))
    labels = (each for case in drawn for each in leaves(case.expected).items())
    return dict(
        Counter(
            digest([path, label.strip().casefold()])[:16]
            for path, label in labels
            if isinstance(label, str) and len(label) <= _LONGEST_CLASS and any(_is_within(path, part) for part in read)
        )
    )


def _labels_read_by(graders: Sequence[Grader]) -> list[str]:
    return [grader.expected or "" for grader in graders if grader.needs_label or grader.assumes_label]


def _is_within(path: str, part: str) -> bool:
    return not part or path == part or path.startswith(f"{part}.")


def gated_skills(rules: Rules, present: Collection[str]) -> list[str]:
    """The skills that some gate depends on, or all of them if the config gates none."""

    def is_gated(skill: Skill) -> bool:
        return bool(skill.gate or (skill.weight and rules.gates.min_score is not None))

    any_gated = any(map(is_gated, rules.skills.values()))
    return [name for name in present if name != TOXICITY and (is_gated(rules.scored[name]) or not any_gated)]


def _grading_digest(name: str, rows: list[LedgerRow], rules: Rules, of_grader: Callable[[Grader], str]) -> str:
    """A digest of what decides whether a trial passes. Names, order, gates and graders that only inform do not."""
    skill = rules.scored[name]
    graders = sorted((of_grader(each), 1.0 if skill.threshold is None else each.weight) for each in _deciding(skill))
    # A case's checks are a part of its content, but the config's graders that they name are not, nor is the judge.
    if name == CHECKS and rules.for_checks:
        used = (rules.for_checks[each] for each in {each for row in rows for each in named_by_checks(row.case)})
        graders += sorted((of_grader(g), 1.0 if skill.threshold is None else g.weight) for g in used if g.gates)
    asks_judge = name == CHECKS and any(
        planned_grade.grader.uses_judge for row in rows for planned_grade in row.planned_grades
    )
    return digest([graders, skill.threshold, rules.judge.digest() if asks_judge and rules.judge else None])


def _deciding(skill: Skill) -> list[Grader]:
    return [grader for grader in named(skill.graders).values() if skill.decides(grader)]


def _has_own_scores(skill: Skill) -> bool:
    """Whether a trial's score under the skill's metric says more than its pass or fail does."""
    graders = _deciding(skill)
    is_pass_or_fail = len(graders) == 1 and graders[0].is_pass_or_fail and skill.has_pass_rate
    return skill.shown_metric != "pass_rate" and not is_pass_or_fail


def _scores(skill: Skill, rows: list[LedgerRow]) -> CaseScores:
    metric = skill.shown_metric
    weights = sorted((grader.type, grader.output or "", grader.weight) for grader in _deciding(skill))
    return CaseScores(
        metric=metric,
        digest=digest([metric, weights]),
        cases={row.case.id: tuple([_score(row, number, metric) for number in range(len(row.trials))]) for row in rows},
    )


def _score(row: LedgerRow, number: int, metric: str) -> float | None:
    """One trial's score, or None if any part is unmeasured. It has four places, so rounding noise is no change."""
    by_place = [row.grade_outcome(number, place) for place in row.deciding]
    if UNREACHED in by_place or UNGRADED in by_place:
        return None
    if metric == "mean" or CRASHED in by_place:
        return round(row.score_range(number)[0], 4)
    scores, weights = [], []
    for place, outcome in zip(row.deciding, by_place, strict=True):
        grade, grader = row.grades[number][place], row.planned_grades[place].grader
        if grade and grader.average:
            scores.append(_from_counts(grade.counts or {}, metric, passed=outcome is PASSED))
            weights.append(grader.weight)
        elif outcome is FAILED:
            return 0.0
    return round(fmean(scores, weights if any(weights) else None), 4) if scores else 1.0


def _from_counts(counts: dict[str, tuple[int, int, int]], metric: str, passed: bool) -> float:
    """The precision, recall or F1 of one answer. Where that is 0 / 0, a right answer has 1 and a wrong one 0."""
    tp, fp, fn = (sum(each[index] for each in counts.values()) for index in range(3))
    top, bottom = {"precision": (tp, tp + fp), "recall": (tp, tp + fn), "f1": (2 * tp, 2 * tp + fp + fn)}[metric]
    return top / bottom if bottom else float(passed)
