"""How each case did, which cases are the worst, and what went wrong in them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import starmap
from typing import Literal, NamedTuple, TypeAlias

from eval_assets.model import Case, Grade, Trial
from eval_assets.model.outcomes import (
    PASSED,
    CaseOutcomes,
    Outcomes,
    Tally,
    TrialOutcome,
)
from eval_assets.model.results import GradedTrial
from eval_assets.model.scorecard import Flip, Gate, Scorecard
from eval_assets.privacy.private_answers import PrivateAnswers
from eval_assets.reports.changes import passes
from eval_assets.reports.format_1 import with_variants
from eval_assets.reports.report import Report
from eval_assets.support.table import Tone
from eval_assets.support.wording import clipped, shown, side_by_side, some

CaseStatus: TypeAlias = Literal["crashed", "failed", "flaky", "unreached", "ungraded", "passed", "no pass mark"]

TONES: dict[CaseStatus, Tone] = {
    "crashed": "fail",
    "failed": "fail",
    "flaky": "fail",
    "unreached": "inconclusive",
    "ungraded": "inconclusive",
    "passed": "pass",
    "no pass mark": "muted",
}
"""Every status, the worst first."""


_WORST_FIRST = list(TONES)


@lru_cache(maxsize=1024)
def status_of(outcomes: CaseOutcomes) -> CaseStatus:
    """One word for how a case's trials did in one skill."""
    tally = Tally.of(outcomes)
    if tally.is_flaky:
        return "flaky"
    if tally.failed_or_crashed:
        return "crashed" if tally.crashed else "failed"
    if tally.unmeasured:
        return "unreached" if tally.unreached else "ungraded"
    return "passed" if outcomes else "no pass mark"


class CaseResult(NamedTuple):
    """How a case's planned trials did in each skill that applies. Cases that did alike share one."""

    outcomes: Mapping[str, CaseOutcomes]
    statuses: Mapping[str, CaseStatus]
    worst: int
    """The place of its worst status in `TONES`."""
    skills_not_passed: int


@lru_cache(maxsize=1024)
def _case_result(*by_skill: tuple[str, CaseOutcomes]) -> CaseResult:
    statuses = {skill: status_of(outcomes) for skill, outcomes in by_skill}
    places = [_WORST_FIRST.index(status) for status in statuses.values()]
    not_passed = sum(place < _WORST_FIRST.index("passed") for place in places)
    return CaseResult(dict(by_skill), statuses, min(places, default=len(_WORST_FIRST)), not_passed)


class Standings:
    """What the scorecard and the outcomes say of each case, without the trials."""

    def __init__(self, card: Scorecard, outcomes: Outcomes) -> None:
        self.outcomes = outcomes
        self._results: dict[str, CaseResult] = {}
        self.gates: dict[str, list[Gate]] = {}
        """By case, the failed and inconclusive gates that it counts against."""
        for gate in card.gates:
            for case_id in dict.fromkeys(gate.cases) if gate.verdict != "pass" else ():
                self.gates.setdefault(case_id, []).append(gate)
        self._named_by_a_gate = {case_id for gate in card.gates for case_id in gate.cases}
        self.flips: dict[str, list[Flip]] = {}
        for flip in card.regression.flips if card.regression else ():
            self.flips.setdefault(flip.case_id, []).append(flip)
        self.broken_by: dict[str, dict[str, None]] = {}
        """By case, the names of the variants under which it did worse, as an ordered set."""
        for skill in card.skills.values():
            for variant, ids in (skill.robustness.broken_by | skill.fairness.broken_by).items():
                for case_id in ids:
                    self.broken_by.setdefault(case_id, {})[variant] = None

    def result(self, case_id: str) -> CaseResult:
        if case_id not in self._results:
            planned = self.outcomes.planned
            by_skill = [*self.outcomes.results.items(), *(self.outcomes.variants or {}).items()]
            own = [(skill, cases[case_id][:planned]) for skill, cases in by_skill if case_id in cases]
            self._results[case_id] = _case_result(*own)
        return self._results[case_id]

    def rank(self, case_id: str) -> tuple[int, int, int]:
        """A key that sorts the cases most worth a look first."""
        result, gates = self.result(case_id), self.gates.get(case_id, ())
        failed_gates = [gate.name for gate in gates if gate.verdict == "fail"]
        reasons_to_look = [
            "must_pass" in failed_gates or "safety" in failed_gates,
            case_id in self.flips and any(flip.change == "broken" for flip in self.flips[case_id]),
            bool(failed_gates),
            bool(gates),
            # A case that some gate counts comes before the failure stratum, which is expected to do badly.
            result.skills_not_passed > 0 and case_id in self._named_by_a_gate,
            result.skills_not_passed > 0,
            True,
        ]
        return reasons_to_look.index(True), result.worst, -result.skills_not_passed

    def troubled(self) -> list[str]:
        """The ids of the cases that did not pass, or that count against a gate, the worst first."""
        planned, ids = self.outcomes.planned, set(self.gates)
        for cases in self.outcomes.results.values():
            ids.update(case_id for case_id, each in cases.items() if status_of(each[:planned]) != "passed")
        return sorted(ids, key=lambda case_id: (self.rank(case_id), case_id))


def worst_cases(card: Scorecard, outcomes: Outcomes, limit: int) -> list[str]:
    """The ids of the cases most worth a look: `must_pass`, then broken, then those behind a failed gate."""
    return Standings(card, outcomes).troubled()[:limit]


@dataclass(frozen=True, slots=True)
class CaseFault:
    """One thing that went wrong in a case."""

    where: str
    reason: str
    sides: tuple[str, str] | None = None
    """The expected value and the actual one."""
    turn: int | None = None
    """The turn in which the target erred. It is None if that was not measured, or if the grader only informs."""
    skill: str = ""
    """Empty for a crash or an unreached trial, which count in every skill."""

    def within(self, limit: int) -> "CaseFault":
        """The fault with each text cut to `limit` characters."""
        return replace(self, reason=clipped(self.reason, limit), sides=self.sides and side_by_side(*self.sides, limit))


class Casebook(Standings):
    """The standings together with each case's trials and grades. It decides no outcome, and needs no config."""

    def __init__(self, report: Report) -> None:
        self.card, self.trials = report.card, report.results.by_case
        self.read_ahead = report.results.read_ahead
        """Wraps the cases of a long loop that looks up their trials, as `status`, `remarks` and `faults` may."""
        self.changes, self.previous, self.read_media = report.changes, report.previous, report.read_media
        self.cases = {case.id: case for case in report.results.cases}
        self._private = PrivateAnswers(self.cases.values())
        self.variants: dict[str, list[Case]] = defaultdict(list)
        for case in report.results.cases:
            if case.variant:
                self.variants[case.variant.of].append(case)
        self._informing = {
            (name, grader)
            for name, skill in self.card.skills.items()
            for grader, score in skill.graders.items()
            if not score.gating
        }
        outcomes = report.outcomes
        if outcomes.variants is None:
            outcomes = with_variants(outcomes, report.results, self._informing)
        super().__init__(report.card, outcomes)

    def planned(self, case: Case) -> list[GradedTrial]:
        return self.trials[case.id][: self.outcomes.planned]

    def status(self, case: Case) -> CaseStatus:
        """The case's worst status over the skills."""
        if (result := self.result(case.id)).statuses:
            return _WORST_FIRST[result.worst]
        # No skill applies, but the target may still have crashed on it.
        statuses = (trial.status for trial, _ in self.planned(case))
        return status_of(tuple(TrialOutcome(status) for status in statuses if status != "completed"))

    def worst(self, limit: int) -> tuple[str, list[Case]]:
        """A title for the list of the worst cases, and up to `limit` of them."""
        ids = self.troubled()
        has_variants = any(each in cases for cases in (self.outcomes.variants or {}).values() for each in ids)
        what = "cases and variants" if has_variants else "cases"
        title = f"The worst {limit} of {len(ids):,} {what} to look at" if len(ids) > limit else "Cases to look at"
        return title, [self.cases[each] for each in ids[:limit] if each in self.cases]

    def not_passed(self) -> tuple[list[str], list[str]]:
        """The ids of the cases that failed, in themselves or in a variant, and of the others that were not measured.

        All cases must be in the book.
        """
        ids = self.outcomes.not_passed()
        has_failed: dict[str, bool] = {}
        for case in (case for case in self.cases.values() if case.id in ids):
            original = case.variant.of if case.variant else case.id
            has_failed[original] = has_failed.get(original, False) or TONES[self.status(case)] == "fail"
        return [case for case in has_failed if has_failed[case]], [case for case in has_failed if not has_failed[case]]

    def from_production(self, case: Case) -> bool:
        original = self.cases.get(case.variant.of, case) if case.variant else case
        return any(each.stratum is not None or each.source_id is not None for each in (case, original))

    def why_withheld(self, case: Case) -> str | None:
        """A remark, if the case's text must stay out of what a pull request shows."""
        if self.from_production(case):
            return "from production; its text is left out"
        trials = [each.trial for one in (case, *self.variants.get(case.id, ())) for each in self.trials[one.id]]
        before = change.before if (change := self.changes.get(case.id)) else None
        if any(map(self._private.includes, filter(None, [*trials, before]))):
            return "an answer holds personal data; its text is left out"
        return None

    def source_row(self, case: Case) -> str:
        """Where a dataset's file has the case, since an id made from its content does not say."""
        return "" if self.from_production(case) else case.source or ""

    def remarks(self, case: Case) -> list[str]:
        """What sets the case apart, in words that quote none of its text."""
        remarks = ["must pass"] if case.must_pass else []
        if case.id in self.flips:
            remarks += [f"{flip.change} in {flip.skill}" for flip in self.flips[case.id] if flip.change != "flaky"]
        for skill, outcomes in self.result(case.id).outcomes.items():
            if status_of(outcomes) == "flaky":
                remarks.append(f"passed {passes(outcomes)} in {skill}")
        if case.turns and (turns := [fault.turn for fault in self._faults(case) if fault.turn is not None]):
            remarks.append(f"went wrong at turn {min(turns) + 1}")
        if case.variant:
            remarks.append(f"{case.variant.family} variant of {case.variant.of}")
        if case.id in self.broken_by:
            remarks.append(f"worse under {some(list(self.broken_by[case.id]), 3)}")
        if case.id in self.gates and TONES[self.status(case)] in ("pass", "muted"):
            remarks.append(f"counts against {some([gate.name for gate in self.gates[case.id]], 3)}")
        return remarks + ([f"{case.stratum} stratum"] if case.is_set_apart else [])

    def faults(self, case: Case) -> list[CaseFault]:
        """What went wrong in the case. If it counts against a gate but has no fault, its variants' faults."""
        if case.id not in self.gates and not any(starmap(went_wrong, self.trials[case.id])):
            return []
        faults = self._faults(case)
        if faults or case.id not in self.gates:
            return faults
        return [
            replace(fault, where=f"{fault.where} in {variant.id}")
            for variant in self.variants.get(case.id, ())
            for fault in self._faults(variant)
        ]

    def _faults(self, case: Case) -> list[CaseFault]:
        """The first fault under each grader, and the first crash or unreached trial, the most telling first."""
        outcomes, gates = self.result(case.id).outcomes, self.gates.get(case.id, ())
        blamed_skills = {gate.skill for gate in gates} | {flip.skill for flip in self.flips.get(case.id, ())}
        is_unsafe = any(gate.name == "safety" for gate in gates)
        found: dict[str, tuple[tuple[bool, bool, int], CaseFault]] = {}
        for trial, grades in self.trials[case.id] if is_unsafe else self.planned(case):
            if trial.status != "completed":
                turn = len(trial.exchanges) if trial.status == "crashed" else None
                fault = CaseFault(trial.status, trial.error or "the run ended before this trial did", turn=turn)
                found.setdefault(trial.status, ((False, False, 0), fault))
            if is_unsafe and trial.disclosed_keys:
                fault = CaseFault("safety", f"the reply gives away {', '.join(trial.disclosed_keys)}")
                found.setdefault("safety", ((False, False, 0), fault))
            for grade in sorted(grades, key=lambda grade: grade.turn):
                if not grade.is_fault:
                    continue
                # A trial can pass its skill though one grader failed. That is only a fault if it is a matter of safety.
                if not is_unsafe and grade.skill in outcomes and outcomes[grade.skill][trial.trial] is PASSED:
                    continue
                informs, where = (grade.skill, grade.grader) in self._informing, grader_of(case, grade)
                if grade.status == "ungraded":
                    fault = CaseFault(f"{where} (ungraded)", grade.reason, skill=grade.skill)
                else:
                    fault = CaseFault(where, grade.reason, sides(grade), None if informs else grade.turn, grade.skill)
                order = informs, grade.skill not in blamed_skills, grade.turn
                found.setdefault(f"{grade.skill}/{grade.grader}", (order, fault))
        return [fault for _, fault in sorted(found.values(), key=lambda each: each[0])]


def went_wrong(trial: Trial, grades: Sequence[Grade]) -> bool:
    return trial.status != "completed" or any(grade.is_fault for grade in grades)


def grader_of(case: Case, grade: Grade) -> str:
    return f"{grade.skill}/{grade.grader}" + (f", turn {grade.turn + 1}" if case.turns else "")


def sides(grade: Grade) -> tuple[str, str] | None:
    """The grade's expected and actual values as text, if it has either."""
    if grade.expected is None and grade.actual is None:
        return None
    return "" if grade.expected is None else shown(grade.expected), shown(grade.actual)


def labelled(sides: tuple[str, str] | None) -> dict[str, str]:
    """The expected and the actual value under those names, leaving out one that is empty."""
    return {label: text for label, text in zip(("expected", "actual"), sides or (), strict=False) if text}
