"""What every report of a run opens with: the verdict, the gates, the skills and the other metrics."""

from eval_assets.metrics.metric import SummaryRow
from eval_assets.metrics.registry import METRICS
from eval_assets.model import Run, worst
from eval_assets.model.scorecard import (
    CostSummary,
    Gate,
    Measure,
    Scorecard,
    SkillScore,
    Validation,
)
from eval_assets.support.table import Cell, Table, TableRow, Tone, figure, table, verdict_cell
from eval_assets.support.wording import count, dollars, number, some

SCORE = "score, 95% interval"

_METRIC_NAMES = {"pass_rate": "pass rate", "f1": "F1"}
_VALIDATION_WORDS: dict[str, tuple[str, Tone]] = {
    "validated": ("is validated", ""),
    "failed": ("FAILED VALIDATION", "fail"),
    "not_validated": ("is NOT VALIDATED", "inconclusive"),
}


def headline(card: Scorecard) -> str:
    """Why the verdict is what it is."""
    failed = [gate.name for gate in card.gates if gate.verdict == "fail"]
    undecided = [gate.name for gate in card.gates if gate.verdict == "inconclusive"]
    total = count(len(card.gates), "gate")
    sentences = [f"{len(failed)} of {total} failed: {some(failed)}."] if failed else []
    if undecided:
        sentences.append(f"{len(undecided)} of {total} could not be decided: {some(undecided)}.")
    sentences = sentences or [f"{len(card.gates)} of {total} passed."]
    sentences += [] if card.regression else ["No baseline was compared."]
    if selection := card.run.selection:
        sentences.append(f"Partial run: {card.cases:,} of {count(selection.whole_cases, 'case')}.")
    return " ".join(sentences)


def commit(run: Run, length: int | None = 10) -> str:
    if run.commit is None:
        return "unknown"
    return run.commit[:length] + (f" on {run.branch}" if run.branch else "") + (", with changes" if run.dirty else "")


def lineage(run: Run) -> dict[str, str]:
    """All that a run's results depend on."""
    facts = {
        "run": run.eval_run_id + (" (ad hoc)" if run.ad_hoc else ""),
        "partial": run.selection and run.selection.description,
        "regraded from": run.regraded_from,
        "tier": run.tier + (f", partition {run.partition}" if run.partition else ""),
        "started": f"{run.started:%Y-%m-%d %H:%M:%S %Z}".strip(),
        "commit": commit(run, None),
        "dataset": f"{run.dataset}, version {run.dataset_digest}",
        "target": f"{run.target}, version {run.target_digest}",
        "graders": f"version {run.graders_digest}",
        "config": f"version {run.config_digest}",
    }
    return {name: fact for name, fact in facts.items() if fact}


def plan(card: Scorecard) -> str:
    """What became of the planned trials."""
    trials = card.trials
    variants = trials.planned // card.run.trials - card.cases
    cases = count(card.cases, "case") + (f" ({card.unlabelled:,} unlabelled)" if card.unlabelled else "")
    cases += f" and {count(variants, 'variant')}" if variants > 0 else ""
    outcomes = f"{trials.completed:,} completed, {trials.crashed:,} crashed, {trials.unreached:,} unreached"
    extra = f"; {trials.extra:,} more ran outside the score" if trials.extra else ""
    strata = {stratum for skill in card.skills.values() for stratum in skill.slices.get("stratum", ())}
    apart = "; scores and their gates count only the representative stratum" if strata - {"representative"} else ""
    return f"{cases}, {count(trials.planned, 'trial')}: {outcomes}{extra}{apart}"


def is_incomplete(card: Scorecard) -> bool:
    """Whether some trial is unreached or ungraded."""
    return bool(card.trials.unreached) or any(skill.ungraded for skill in card.skills.values())


def ordered_gates(card: Scorecard) -> list[Gate]:
    return sorted(card.gates, key=lambda gate: ("fail", "inconclusive", "pass").index(gate.verdict))


def gates(card: Scorecard) -> Table:
    rows = [(verdict_cell(gate.verdict), gate.name, gate.reason) for gate in ordered_gates(card)]
    return table("Gates", ["verdict", "gate", "why"], rows)


def skills(card: Scorecard, *, narrow: bool = False) -> Table:
    """In a `narrow` table, the reason for a missing score moves to the last column, which can wrap."""
    weights = sum(skill.weight for skill in card.skills.values())
    rows: list[TableRow] = []
    for name, skill in card.skills.items():
        verdicts = [gate.verdict for gate in card.gates if gate.skill == name]
        gated = verdict_cell(worst(verdicts)) if verdicts else Cell("none", "muted")
        weight = f"{skill.weight / weights:.0%}" if weights else ""
        rows.append([name, gated, weight, metric_name(skill), *_score(skill.score, _trial_counts(skill), narrow)])
    if len(rows) > 1 or card.crash_penalty:
        penalty = f"after a crash penalty of {number(card.crash_penalty)}" if card.crash_penalty else ""
        rows.append(["weighted", "", "", "", *_score(card.weighted_score, penalty, narrow)])
    return table("Skills", ["skill", "gates", "weight", "metric", SCORE, "trials"], rows)


def _score(score: Measure, remark: str, narrow: bool) -> TableRow:
    if narrow and score.value is None:
        return [Cell("not measured", "muted"), "; ".join(filter(None, [score.why, remark]))]
    return [score, remark]


def metric_name(skill: SkillScore) -> str:
    return _METRIC_NAMES.get(skill.metric, skill.metric)


def _trial_counts(skill: SkillScore) -> str:
    text = f"{skill.passed:,} passed, {skill.failed:,} failed"
    text += f" ({skill.crashed:,} crashed)" if skill.crashed else ""
    text += f", {skill.ungraded:,} ungraded" if skill.ungraded else ""
    text += f", {skill.unreached:,} unreached" if skill.unreached else ""
    return text + (f"; {count(skill.not_applicable, 'case')} n/a" if skill.not_applicable else "")


def metrics(card: Scorecard) -> Table:
    rows = [(row.metric, row.of, row.figure, row.detail) for row in metric_rows(card)]
    return table("Metrics", ["metric", "of", "figure", "detail"], rows)


def metric_rows(card: Scorecard) -> list[SummaryRow]:
    return [row for metric in METRICS for row in metric.summary_rows(card)]


def metric_details(card: Scorecard) -> list[Table]:
    return [each for metric in METRICS for each in metric.detail_tables(card)]


def spending(card: Scorecard) -> str:
    """What was cached and what was really paid, for the target and the judge apart."""
    answered = card.trials.completed + card.trials.crashed
    text = f"{card.trials.cached:,} of {answered:,} replies cached, spent {_spent(card.cost)}"
    if (judge := card.judge_cost).n:
        text += f"; judge: {judge.cached:,} of {judge.n:,} grades cached, spent {_spent(judge)}"
    return text


def _spent(cost: CostSummary) -> str:
    return f"at least {dollars(cost.spent_at_least_usd)}" if cost.spent_at_least_usd else dollars(cost.spent_usd)


def judge_notes(card: Scorecard) -> list[Cell]:
    """A sentence on each grader that asks the judge: how far to trust it, and its corrected rate."""
    notes = []
    for name, skill in card.skills.items():
        for grader, score in skill.graders.items():
            if score.validation is None:
                continue
            standing = judge_standing(score.validation)
            text = f"The judge of {name}/{grader} {standing.text}"
            if score.corrected:
                text += f" Raw pass rate {figure(score.pass_rate)}; corrected for its errors {figure(score.corrected)}."
            notes.append(Cell(text, standing.tone))
    return notes


def judge_standing(found: Validation) -> Cell:
    words, tone = _VALIDATION_WORDS[found.status]
    return Cell(f"{words}: {found.reason.rstrip('.')}.", tone)


def warnings(card: Scorecard) -> list[Cell]:
    return [Cell(f"Warning: {each.message}", "inconclusive") for each in card.findings if not each.passed]
