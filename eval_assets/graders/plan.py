"""Works out which grades each case must get, and refuses cases that could not be graded."""

import functools
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from pydantic import ValidationError

from eval_assets.errors import BadInput, suggest
from eval_assets.graders.base import Grader, label_at
from eval_assets.graders.catalog import parse_grader
from eval_assets.graders.evidence import CHECKS, PlannedGrade
from eval_assets.graders.unread_labels import check_no_label_is_overridden, refuse_unread_labels
from eval_assets.llm import ModelSpec
from eval_assets.model import Case, Json

TOXICITY = "toxicity"
"""The weightless skill that watches every output, and so says nothing on whether a case was answered."""


def named(graders: Sequence[Grader]) -> dict[str, Grader]:
    """A skill's graders by name: their own, else their type, told apart by the field that they read or by a number."""
    return {name: grader for _, name, grader in _names(graders)}


class Plan:
    """Which graders apply to which case. Pending work and every denominator are counted from it."""

    def __init__(
        self, skills: Mapping[str, Sequence[Grader]], root: Path, for_checks: Mapping[str, Grader] = {}
    ) -> None:
        """`for_checks` are the graders that a case's checks may name."""
        self._root = root
        self._for_checks = for_checks
        self._parsed_checks = functools.lru_cache(maxsize=4096)(self._parse_checks)
        self._planned_for_text = functools.lru_cache(maxsize=4096)(self._planned_for_one_turn)
        """Many cases have the same text as their label, and so can share their planned grades."""
        self._graders = [
            (skill, name, grader, grader.needs_label, grader.assumes_label)
            for skill, graders in skills.items()
            for name, grader in named(graders).items()
        ]
        self._reserved_check_names = frozenset(name for skill, name, *_ in self._graders if skill == CHECKS)

    def planned_grades(self, case: Case) -> Sequence[PlannedGrade]:
        """Every grade that each trial of the case must get, those of its own checks included."""
        if case.turns:
            by_skills = tuple(self._planned_for_chain(case))
        elif isinstance(case.expected, str):
            by_skills = self._planned_for_text(case.expected)
        else:
            # A production row that nobody labelled does not say that there is nothing to find.
            unlabelled = case.expected is None and case.stratum is not None
            by_skills = self._planned_for_one_turn(case.expected, unlabelled)
        return by_skills + tuple(self.planned_checks(case))

    def planned_checks(self, case: Case) -> Sequence[PlannedGrade]:
        """The grades of the case's own checks."""
        return list(self._planned_checks(case)) if case.checks or any(turn.checks for turn in case.turns) else ()

    def check(self, cases: Sequence[Case], judge: ModelSpec | None, *, has_every_skill: bool = False) -> None:
        """Raise BadInput for a grader that cannot work, a bad check or label, or a case that nothing grades.

        Unless the tier `has_every_skill` of the config, a label that no grader reads may be meant for another tier.
        """
        written = [case for case in cases if case.stratum is None]
        every_expected = [expected for case in written for expected in _expected_by_turn(case)]
        for skill, name, grader, *_ in self._graders:
            try:
                grader.check(judge)
                if written:
                    grader.check_spelling(every_expected)
            except BadInput as error:
                raise BadInput(f"skills.{skill}, grader '{name}': {error}") from error
        read = {each.expected for _, _, each, needs, assumes in self._graders if each.expected and (needs or assumes)}
        originals = [case for case in written if case.variant is None]
        refuse_unread_labels(originals, sorted(read), self.planned_grades, has_every_skill=has_every_skill)
        never_graded = []
        for case in cases:
            planned_grades = self.planned_grades(case)
            for planned in planned_grades:
                self._check_planned(planned, planned_grades, case, judge)
            if case.stratum is None and all(planned.skill == TOXICITY for planned in planned_grades):
                never_graded.append(case)
        # An unlabelled case among labelled ones is merely not applicable. But in a dataset whose cases bring their own
        # checks, a case that nothing grades has probably lost its check.
        allows_blanks = len(never_graded) < len(written) and not any(case.checks or case.turns for case in written)
        for case in never_graded:
            if case.must_pass or not allows_blanks:
                columns = sorted({grader.column for _, _, grader, needs, _ in self._graders if needs})
                cure = f"a label ({', '.join(columns)})" if columns else "a skill with a grader"
                raise BadInput(f"{_place(case)}: nothing grades this case. Give it {cure} or checks, or remove it.")

    def _check_planned(
        self, planned: PlannedGrade, of_case: Sequence[PlannedGrade], case: Case, judge: ModelSpec | None
    ) -> None:
        try:
            if planned.skill == CHECKS and planned.name not in self._reserved_check_names:
                planned.grader.check(judge)
                if planned.grader.needs_label and planned.grader.label(planned.expected) is None:
                    raise ValueError(
                        f"there is nothing to compare with. Give it a `value`, or {planned.grader.column}."
                    )
            # Nobody can mend a production row, so an unusable label there only leaves its own grade ungraded.
            if case.stratum is None:
                planned.grader.check_case(case, planned.expected)
                if case.turns:
                    check_no_label_is_overridden(case, planned, of_case)
        except (BadInput, ValueError) as error:
            turn = f", turn {planned.turn + 1}" if case.turns else ""
            raise BadInput(f"{_place(case)}{turn}, grader '{planned.name}' of {planned.skill}: {error}") from error

    def _planned_for_one_turn(self, expected: Json, unlabelled: bool = False) -> tuple[PlannedGrade, ...]:
        return tuple(
            PlannedGrade(skill, name, grader, 0, expected)
            for skill, name, grader, needs, assumes in self._graders
            if not (needs and grader.label(expected) is None) and not (assumes and unlabelled)
        )

    def _planned_for_chain(self, case: Case) -> Iterator[PlannedGrade]:
        by_turn = _expected_by_turn(case)
        for skill, name, grader, needs, assumes in self._graders:
            if grader.at_end:
                expected = _latest(grader, by_turn)
                if not needs or grader.label(expected) is not None:
                    yield PlannedGrade(skill, name, grader, len(case.turns), expected)
                continue
            for turn, expected in enumerate(by_turn):
                if not (needs and grader.label(expected) is None) and not (assumes and expected is None):
                    yield PlannedGrade(skill, name, grader, turn, expected)

    def _planned_checks(self, case: Case) -> Iterator[PlannedGrade]:
        by_turn = _expected_by_turn(case)
        checks = [case.checks, *(turn.checks for turn in case.turns)]
        try:
            graders = self._parsed_checks(json.dumps(checks))
        except BadInput as error:
            raise BadInput(f"{_place(case)}: {error}") from error
        for turn, name, grader in graders:
            if grader.at_end:
                yield PlannedGrade(CHECKS, name, grader, len(case.turns), _latest(grader, by_turn))
            else:
                for each in _turns_covered(case, turn, grader):
                    yield PlannedGrade(CHECKS, name, grader, each, by_turn[each])

    def _parse_checks(self, checks_by_turn: str) -> list[tuple[int, str, Grader]]:
        turns, graders = [], []
        uses: Counter[str] = Counter()
        for turn, checks in enumerate(json.loads(checks_by_turn)):
            for position, check in enumerate(checks, 1):
                where = f"check {position}" + (f" of turn {turn + 1}" if turn else "")
                if "grader" in check:
                    grader = self._from_config(check, where)
                    uses[check["grader"]] += 1
                    if (use := uses[check["grader"]]) > 1:  # as when a chain names it at several turns
                        grader = grader.model_copy(update={"name": f"{grader.name}_{use}"})
                else:
                    grader = _written_out(check, where, self._root)
                turns.append(turn)
                graders.append(grader)
        return [(turns[index], name, grader) for index, name, grader in _names(graders, self._reserved_check_names)]

    def _from_config(self, check: dict[str, Json], where: str) -> Grader:
        if len(check) > 1:
            raise BadInput(f"{where} names a grader of the config, and so takes no options. Set them in the config.")
        if (name := str(check["grader"])) not in self._for_checks:
            cure = suggest(name, self._for_checks) if self._for_checks else "Define it there, or remove the check."
            raise BadInput(f"{where} names '{name[:60]}', which is not among the config's `graders`. {cure}")
        return self._for_checks[name]


def named_by_checks(case: Case) -> list[str]:
    """The names of the config's graders that the case's checks use."""
    checks = [*case.checks, *(check for turn in case.turns for check in turn.checks)]
    return [check["grader"] for check in checks if "grader" in check]


def _written_out(check: Json, where: str, root: Path) -> Grader:
    try:
        grader = parse_grader(check, root)
    except ValidationError as error:
        first = error.errors()[0]
        key = "".join(f", {part}" for part in first["loc"][1:2])
        raise BadInput(f"{where}{key}: {first['msg'].removeprefix('Value error, ')}") from error
    if reference := grader.outside_reference():
        raise BadInput(
            f"{where} names {reference}, which a dataset may not. Define it under `graders` in the config, and give "
            "only its name here."
        )
    return grader


def _names(graders: Sequence[Grader], taken: Collection[str] = ()) -> Iterator[tuple[int, str, Grader]]:
    """Each part of each grader, with the grader's index and a name that is unique and not among `taken`."""
    own = Counter([*taken, *(grader.name for grader in graders if grader.name)])
    if twice := [name for name, count in own.items() if count > 1]:
        raise BadInput(f"two graders of one skill have the name '{twice[0]}'. Rename one.")
    used = set(own)
    types = Counter(grader.type for grader in graders if not grader.name)
    for index, grader in enumerate(graders):
        field = grader.told_apart_by
        stem = grader.name or (f"{grader.type}_{field}" if field and types[grader.type] > 1 else grader.type)
        for ending, part in grader.parts().items():
            name, count = stem + ending, 1
            while name in used and name != grader.name:
                count += 1
                name = f"{stem}{ending}_{count}"
            used.add(name)
            yield index, name, part


def _expected_by_turn(case: Case) -> list[Json]:
    return [case.expected, *(turn.expected for turn in case.turns)]


def _turns_covered(case: Case, turn: int, check: Grader) -> range:
    """A check grades its own turn. What it forbids stays forbidden until a turn has a label or checks of its own."""
    forbids = check.negate and not (check.needs_label or check.assumes_label)
    later = case.turns[turn:] if forbids else ()
    silent = takewhile(lambda each: each.expected is None and not each.checks, later)
    return range(turn, turn + 1 + len(list(silent)))


def _latest(grader: Grader, by_turn: list[Json]) -> Json:
    """The `expected` of the last turn that has the grader's label, or else that of the first turn."""
    labelled = (expected for expected in reversed(by_turn) if label_at(expected, grader.expected) is not None)
    return next(labelled, by_turn[0])


def _place(case: Case) -> str:
    return case.source or f"case {case.id}"
