"""How each case did, which cases are the worst, and what went wrong in them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import starmap
from typing import Literal, NamedTuple, TypeAlias

from eval_assets.model import Case, Grade, Trial
from eval_assets.model.scorecard import Flip, Gate, Outcomes, Scorecard
from eval_assets.reports.report import Report
from eval_assets.support.table import Tone
from eval_assets.support.wording import clipped, shown, side_by_side, some

Status: TypeAlias = Literal["crashed", "failed", "flaky", "unreached", "ungraded", "passed", "no pass mark"]
Graded: TypeAlias = tuple[Trial, list[Grade]]

TONES: dict[Status, Tone] = {
    "crashed": "fail",
    "failed": "fail",
    "flaky": "fail",
    "unreached": "inconclusive",
    "ungraded": "inconclusive",
    "passed": "pass",
    "no pass mark": "muted",
}
"""Every status, the worst first."""

WITHHELD = "from production; its text is left out"

_ORDER = list(TONES)
_LETTERS = {"crashed": "c", "unreached": "n"}


@lru_cache(maxsize=1024)
def status_of(letters: str) -> Status:
    """Of a case's planned trials in one skill, given as the letters of `Outcomes.results`."""
    if "f" in letters or "c" in letters:
        return "flaky" if "p" in letters else "crashed" if "c" in letters else "failed"
    if "n" in letters or "u" in letters:
        return "unreached" if "n" in letters else "ungraded"
    return "passed" if letters else "no pass mark"


def passes(letters: str) -> str:
    """`2 of 3`: the trials that passed, of those that were measured."""
    unmeasured = letters.count("u") + letters.count("n")
    rest = f" ({unmeasured:,} more not measured)" if unmeasured else ""
    return f"{letters.count('p'):,} of {len(letters) - unmeasured:,}{rest}"


class Marks(NamedTuple):
    """How a case did in each skill that applies. Cases that did alike share one."""

    letters: Mapping[str, str]
    """A letter for each planned trial."""
    statuses: Mapping[str, Status]
    worst: int
    """The place of its worst status in `TONES`."""
    wrong: int
    """In how many skills it did not pass."""


@lru_cache(maxsize=1024)
def _marks(*letters: tuple[str, str]) -> Marks:
    statuses = {skill: status_of(each) for skill, each in letters}
    places = [_ORDER.index(status) for status in statuses.values()]
    wrong = sum(place < _ORDER.index("passed") for place in places)
    return Marks(dict(letters), statuses, min(places, default=len(_ORDER)), wrong)


class Standings:
    """What the scorecard and the outcomes say of each case, without the trials."""

    def __init__(self, card: Scorecard, outcomes: Outcomes) -> None:
        self.outcomes = outcomes
        self._marks: dict[str, Marks] = {}
        self.gates: dict[str, list[Gate]] = {}
        """By case, the gates that it counts against, of those that did not pass."""
        for gate in card.gates:
            for case_id in dict.fromkeys(gate.cases) if gate.verdict != "pass" else ():
                self.gates.setdefault(case_id, []).append(gate)
        self._under_a_gate = {case_id for gate in card.gates for case_id in gate.cases}
        """These come before the failure stratum, which is expected to do badly."""
        self.flips: dict[str, list[Flip]] = {}
        for flip in card.regression.flips if card.regression else ():
            self.flips.setdefault(flip.case_id, []).append(flip)
        self.broken_by: dict[str, dict[str, None]] = {}
        for skill in card.skills.values():
            for variant, ids in (skill.robustness.broken_by | skill.fairness.broken_by).items():
                for case_id in ids:
                    self.broken_by.setdefault(case_id, {})[variant] = None

    def marks(self, case_id: str) -> Marks:
        if case_id not in self._marks:
            self._marks[case_id] = _marks(*self._letters(case_id))
        return self._marks[case_id]

    def _letters(self, case_id: str) -> list[tuple[str, str]]:
        planned, results = self.outcomes.planned, self.outcomes.results
        return [(skill, cases[case_id][:planned]) for skill, cases in results.items() if case_id in cases]

    def rank(self, case_id: str) -> tuple[int, int, int]:
        """Lower is worse."""
        marks, gates = self.marks(case_id), self.gates.get(case_id, ())
        failed = [gate.name for gate in gates if gate.verdict == "fail"]
        broken = case_id in self.flips and any(flip.change == "broken" for flip in self.flips[case_id])
        gravest = "must_pass" in failed or "safety" in failed
        grounds = [gravest, broken, failed, gates, marks.wrong and case_id in self._under_a_gate, marks.wrong, True]
        return [*map(bool, grounds)].index(True), marks.worst, -marks.wrong

    def troubled(self) -> list[str]:
        """The cases that did not pass, or that count against a gate, the worst first."""
        planned, ids = self.outcomes.planned, set(self.gates)
        for cases in self.outcomes.results.values():
            ids.update(case_id for case_id, letters in cases.items() if letters[:planned].strip("p"))
        return sorted(ids, key=lambda case_id: (self.rank(case_id), case_id))


def worst_cases(card: Scorecard, outcomes: Outcomes, limit: int) -> list[str]:
    """The ids of the cases most worth a look: `must_pass`, then broken, then those behind a failed gate."""
    return Standings(card, outcomes).troubled()[:limit]


@dataclass(frozen=True, slots=True)
class Fault:
    """One thing that went wrong in a case."""

    where: str
    reason: str
    sides: tuple[str, str] | None = None
    """What was expected, and what came."""

    def within(self, limit: int) -> "Fault":
        return Fault(self.where, clipped(self.reason, limit), self.sides and side_by_side(*self.sides, limit))


class Casebook(Standings):
    """The standings together with each case's trials and grades."""

    def __init__(self, report: Report) -> None:
        super().__init__(report.card, report.outcomes)
        self.card = report.card
        self.cases = {case.id: case for case in report.results.cases}
        self._variants: dict[str, list[Case]] = defaultdict(list)
        for case in report.results.cases:
            if case.variant:
                self._variants[case.variant.of].append(case)
        self._informing = {
            (name, grader)
            for name, skill in self.card.skills.items()
            for grader, score in skill.graders.items()
            if not score.gating
        }
        trials, grades = defaultdict(list), defaultdict(list)
        for trial in report.results.trials:
            trials[trial.case_id].append(trial)
        for grade in report.results.grades:
            grades[grade.case_id].append(grade)
        self.trials = {
            case.id: graded_trials(case, self.outcomes.planned, trials.pop(case.id, []), grades.pop(case.id, []))
            for case in report.results.cases
        }

    def planned(self, case: Case) -> list[Graded]:
        return self.trials[case.id][: self.outcomes.planned]

    def _letters(self, case_id: str) -> list[tuple[str, str]]:
        """The outcomes leave variants out, so a variant's letters come from its gating graders."""
        case = self.cases.get(case_id)
        if case is None or case.variant is None:
            return super()._letters(case_id)
        return [
            (skill, "".join(self._letter(skill, trial, grades) for trial, grades in self.planned(case)))
            for skill in self.marks(case.variant.of).letters
        ]

    def status(self, case: Case) -> Status:
        if (marks := self.marks(case.id)).statuses:
            return _ORDER[marks.worst]
        # No skill applies, and the target may still have crashed on it.
        return status_of("".join(_LETTERS.get(trial.status, "") for trial, _ in self.planned(case)))

    def worst(self, limit: int) -> tuple[str, list[Case]]:
        """A title and the cases."""
        ids = self.troubled()
        title = f"The worst {limit} of {len(ids):,} cases to look at" if len(ids) > limit else "Cases to look at"
        return title, [self.cases[each] for each in ids[:limit] if each in self.cases]

    def from_production(self, case: Case) -> bool:
        original = self.cases.get(case.variant.of, case) if case.variant else case
        return any(each.stratum is not None or each.source_id is not None for each in (case, original))

    def row(self, case: Case) -> str:
        """Where a dataset's file has the case, since an id made from its content does not say."""
        return "" if self.from_production(case) else case.source or ""

    def remarks(self, case: Case) -> list[str]:
        """What sets the case apart, in words that quote none of its text."""
        remarks = ["must pass"] if case.must_pass else []
        if case.id in self.flips:
            remarks += [f"{flip.change} in {flip.skill}" for flip in self.flips[case.id] if flip.change != "flaky"]
        for skill, letters in self.marks(case.id).letters.items():
            if status_of(letters) == "flaky":
                remarks.append(f"passed {passes(letters)} in {skill}")
        if case.turns and (turns := [turn for turn, _ in self._faults(case) if turn is not None]):
            remarks.append(f"went wrong at turn {min(turns) + 1}")
        if case.variant:
            remarks.append(f"{case.variant.family} variant of {case.variant.of}")
        if case.id in self.broken_by:
            remarks.append(f"worse under {some(list(self.broken_by[case.id]), 3)}")
        if case.id in self.gates and TONES[self.status(case)] in ("pass", "muted"):
            remarks.append(f"counts against {some([gate.name for gate in self.gates[case.id]], 3)}")
        return remarks + (["failure stratum"] if case.stratum == "failure" else [])

    def faults(self, case: Case) -> list[Fault]:
        """Each grader's first fault. Those of a skill whose gate failed come first."""
        if case.id not in self.gates and not any(starmap(went_wrong, self.trials[case.id])):
            return []
        faults = [fault for _, fault in self._faults(case)]
        if faults or case.id not in self.gates:
            return faults
        return [
            replace(fault, where=f"{fault.where} in {variant.id}")
            for variant in self._variants.get(case.id, ())
            for _, fault in self._faults(variant)
        ]

    def _faults(self, case: Case) -> list[tuple[int | None, Fault]]:
        """With the turn in which the target erred; None where it was not measured."""
        letters, gates = self.marks(case.id).letters, self.gates.get(case.id, ())
        blamed = {gate.skill for gate in gates} | {flip.skill for flip in self.flips.get(case.id, ())}
        unsafe = any(gate.name == "safety" for gate in gates)
        found: dict[str, tuple[tuple[bool, bool, int], int | None, Fault]] = {}
        for trial, grades in self.trials[case.id] if unsafe else self.planned(case):
            if trial.status != "completed":
                turn = len(trial.exchanges) if trial.status == "crashed" else None
                fault = Fault(trial.status, trial.error or "the run ended before this trial did")
                found.setdefault(trial.status, ((False, False, 0), turn, fault))
            for grade in sorted(grades, key=lambda grade: grade.turn):
                passed_anyway = letters.get(grade.skill, "")[trial.trial : trial.trial + 1] == "p"
                if grade.status == "passed" or (passed_anyway and not unsafe):
                    continue
                name, informs = f"{grade.skill}/{grade.grader}", (grade.skill, grade.grader) in self._informing
                where = grader_of(case, grade)
                if grade.status == "ungraded":
                    turn, fault = None, Fault(f"{where} (ungraded)", grade.reason)
                else:
                    turn, fault = None if informs else grade.turn, Fault(where, grade.reason, sides(grade))
                found.setdefault(name, ((informs, grade.skill not in blamed, grade.turn), turn, fault))
        return [(turn, fault) for _, turn, fault in sorted(found.values(), key=lambda each: each[0])]

    def _letter(self, skill: str, trial: Trial, grades: list[Grade]) -> str:
        found = {each.status for each in grades if each.skill == skill and (skill, each.grader) not in self._informing}
        return _LETTERS.get(trial.status) or ("f" if "failed" in found else "p" if found == {"passed"} else "u")


def graded_trials(case: Case, planned: int, trials: Sequence[Trial], grades: Sequence[Grade]) -> list[Graded]:
    """Every planned trial, also one that left no row, then the extra ones; each with its grades."""
    by_number: dict[int, Graded] = {trial.trial: (trial, []) for trial in trials}
    for number in range(planned):
        if number not in by_number:
            by_number[number] = Trial(case_id=case.id, trial=number, status="unreached"), []
    for grade in grades:
        if grade.trial in by_number:
            by_number[grade.trial][1].append(grade)
    return [by_number[number] for number in sorted(by_number)]


def went_wrong(trial: Trial, grades: Sequence[Grade]) -> bool:
    return trial.status != "completed" or any(grade.status != "passed" for grade in grades)


def grader_of(case: Case, grade: Grade) -> str:
    return f"{grade.skill}/{grade.grader}" + (f", turn {grade.turn + 1}" if case.turns else "")


def sides(grade: Grade) -> tuple[str, str] | None:
    if grade.expected is None and grade.actual is None:
        return None
    return "" if grade.expected is None else shown(grade.expected), shown(grade.actual)


def labelled(sides: tuple[str, str] | None) -> dict[str, str]:
    """Those of expected and actual that there are."""
    return {label: text for label, text in zip(("expected", "actual"), sides or (), strict=False) if text}
