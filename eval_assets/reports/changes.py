"""How each case has changed since an earlier run or a baseline, with its output then and now."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean
from typing import TypeAlias

from eval_assets.model import ReadableResults, Trial
from eval_assets.model.outcomes import PASSED, UNMEASURED, CaseOutcomes, Outcomes, Tally
from eval_assets.model.scorecard import Flip
from eval_assets.regression.pairing import Pairing, Series, Values, measured
from eval_assets.reports.differences import Field, compare_outputs, fields_of
from eval_assets.support.table import Tone
from eval_assets.support.wording import count, number

OUTPUT_CHANGED = "output changed"
KINDS: dict[str, Tone] = {
    "broken": "fail",
    "now fails": "fail",
    "became flaky": "fail",
    "scored lower": "fail",
    "fixed": "pass",
    "now passes": "pass",
    "scored higher": "pass",
    OUTPUT_CHANGED: "muted",
}
"""Every kind of change, the worst first. Only the regression gate says `broken` and `fixed`, after its repeats."""

MOST_OUTPUTS = 2000
"""The cases of one report whose earlier outputs are looked up."""

LoadOutputs: TypeAlias = Callable[[Collection[str]], Mapping[str, list[Trial]]]
"""Gives the earlier trials of some cases, by the ids that the cases had then."""

_WORST_FIRST = list(KINDS)
_VISIBLE_SCORE_CHANGE = 0.005


@dataclass(frozen=True, kw_only=True, slots=True)
class CaseChange:
    kind: str
    since: str
    """The id of the run that the earlier output is from."""
    results: tuple[str, ...] = ()
    """A phrase for each skill in which the result differs."""
    before: Trial | None = None
    """None if the store does not have it, as with a baseline file."""
    now: Trial | None = None

    def fields(self) -> list[Field]:
        return compare_outputs([self.before, self.now]) if self.before and self.now else []


@dataclass(frozen=True, slots=True)
class _SkillChange:
    kind: str
    phrase: str
    earlier_trial: int
    """Together with `trial`, a pair of trials in which the change can be seen."""
    trial: int


def case_changes(
    results: ReadableResults,
    now: Outcomes,
    earlier: Outcomes,
    flips: Iterable[Flip],
    load_outputs: LoadOutputs,
    most_outputs: int = MOST_OUTPUTS,
) -> dict[str, CaseChange]:
    """The cases of `results` whose result or output has changed, the worst change first."""
    pairing = Pairing(now, earlier)
    matched = pairing.same_cases | pairing.relabelled_cases
    earlier_ids = {case.id: matched[case.id] for case in results.cases if case.id in matched}
    by_case = _skill_changes(pairing, earlier_ids, flips)
    not_passed = now.not_passed()
    in_order = [case for case in results.cases if case.id in matched]
    in_order.sort(key=lambda case: (_rank(by_case.get(case.id)), case.id not in not_passed))
    outputs = load_outputs([earlier_ids[case.id] for case in in_order[:most_outputs]])
    changes = {}
    for case in (each.id for each in results.read_ahead(in_order)):
        in_skills, trials = by_case.get(case, []), outputs.get(earlier_ids[case], [])
        if not in_skills and not trials:
            continue
        origin = earlier.origin_of(earlier_ids[case])
        worst = in_skills[0] if in_skills else _SkillChange(OUTPUT_CHANGED, "", 0, 0)
        before = _numbered(trials, origin.first_trial + worst.earlier_trial)
        after = _numbered([each.trial for each in results.by_case[case]], worst.trial)
        if in_skills or (before and after and fields_of(before) != fields_of(after)):
            phrases = tuple(each.phrase for each in in_skills)
            phrases += ("its labels or checks changed",) * (bool(in_skills) and case in pairing.relabelled_cases)
            changes[case] = CaseChange(
                kind=worst.kind, since=origin.eval_run_id, results=phrases, before=before, now=after
            )
    return changes


def worst_first(changes: Mapping[str, CaseChange]) -> dict[str, CaseChange]:
    return dict(sorted(changes.items(), key=lambda item: _WORST_FIRST.index(item[1].kind)))


def count_by_kind(changes: Mapping[str, CaseChange]) -> dict[str, int]:
    counts = Counter(change.kind for change in changes.values())
    return {kind: counts[kind] for kind in KINDS if counts[kind]}


def counted(kind: str, cases: int) -> str:
    """`1 now passes`, but `2 now pass`."""
    plurals = {"now passes": "now pass", "now fails": "now fail", OUTPUT_CHANGED: "outputs changed"}
    return f"{cases:,} {kind if cases == 1 else plurals.get(kind, kind)}"


def passes(outcomes: CaseOutcomes) -> str:
    """`2 of 3`: the trials that passed, of those that were measured."""
    tally = Tally.of(outcomes)
    rest = f" ({tally.unmeasured:,} more not measured)" if tally.unmeasured else ""
    return f"{tally.passed:,} of {tally.measured:,}{rest}"


def _skill_changes(pairing: Pairing, ids: Mapping[str, str], flips: Iterable[Flip]) -> dict[str, list[_SkillChange]]:
    now, earlier = pairing.now, pairing.baseline
    confirmed = {(flip.skill, flip.case_id): flip.change for flip in flips if flip.change in ("broken", "fixed")}
    by_case: dict[str, list[_SkillChange]] = {}
    for skill in now.skills:
        counterpart, scores = pairing.counterpart(Series(skill)), now.scores.get(skill)
        results, earlier_results = now.results.get(skill, {}), earlier.results.get((counterpart or (skill,))[0], {})
        earlier_scores = pairing.earlier_values(Series(skill, scores.metric), ids) if scores else {}
        for case, earlier_id in ids.items():
            change = _in_passes(skill, earlier_results.get(earlier_id, ()), results.get(case, ()), now.planned)
            if change is None and scores:
                change = _in_scores(skill, earlier_scores.get(case, ()), scores.cases.get(case, ()))
            if change:
                by_case.setdefault(case, []).append(replace(change, kind=confirmed.get((skill, case), change.kind)))
    return {case: sorted(each, key=lambda one: _WORST_FIRST.index(one.kind)) for case, each in by_case.items()}


@lru_cache(maxsize=4096)
def _in_passes(skill: str, before: CaseOutcomes, after: CaseOutcomes, planned: int) -> _SkillChange | None:
    then, now = Tally.of(before), Tally.of(after)
    if not (then.measured and now.measured) or (bool(then.passed), then.is_flaky) == (bool(now.passed), now.is_flaky):
        return None
    if then.is_flaky and now.measured == 1:  # one trial of a flaky case may go either way
        return None
    kind = "became flaky" if now.is_flaky else "now passes" if now.passed else "now fails"
    pairs = (
        (earlier, later)
        for earlier, old in enumerate(before)
        for later, new in enumerate(after)
        if old not in UNMEASURED and new not in UNMEASURED and (old is PASSED) != (new is PASSED)
    )
    repeats = f", counting {count(len(after) - planned, 'repeat')}" if len(after) > planned else ""
    return _SkillChange(kind, f"{skill}: passed {passes(before)} before, {passes(after)} now{repeats}", *next(pairs))


def _in_scores(skill: str, before: Values, after: Values) -> _SkillChange | None:
    then, now = measured(before), measured(after)
    if not (then and now) or abs(fmean(now) - fmean(then)) < _VISIBLE_SCORE_CHANGE:
        return None
    phrase = f"{skill}: scored {number(fmean(then))} before, {number(fmean(now))} now"
    if fmean(now) < fmean(then):
        return _SkillChange("scored lower", phrase, before.index(max(then)), after.index(min(now)))
    return _SkillChange("scored higher", phrase, before.index(min(then)), after.index(max(now)))


def _rank(in_skills: list[_SkillChange] | None) -> int:
    return _WORST_FIRST.index(in_skills[0].kind if in_skills else OUTPUT_CHANGED)


def _numbered(trials: Iterable[Trial], wanted: int) -> Trial | None:
    with_text = (trial for trial in trials if trial.status != "unreached" and not trial.erased)
    return next((trial for trial in with_text if trial.trial == wanted), None)
