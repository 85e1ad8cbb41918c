"""All the figures of one skill."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING

from eval_assets.graders import Grader
from eval_assets.metrics.agreement import corrected
from eval_assets.metrics.confidence import skill_calibration
from eval_assets.metrics.ledger import Ledger, Row, score_of
from eval_assets.metrics.rates import (
    EPSILON,
    CaseValue,
    Figure,
    case_mean,
    chance,
    pass_at_k,
    pass_k,
    pass_rate,
    undefined,
    weighted_mean,
)
from eval_assets.metrics.rules import Skill
from eval_assets.model.scorecard import Calibration, GraderScore, Guardrail, Measure, SkillScore, Validation, WorstCase

if TYPE_CHECKING:
    from eval_assets.metrics.labels import LabelCounts

_TRUST = ("validated", "not_validated", "failed")
"""From the most to the least."""


class SkillFigures:
    """Each is worked out when a gate or the scorecard first asks for it."""

    def __init__(self, name: str, skill: Skill, ledger: Ledger) -> None:
        self.name, self.skill, self.ledger = name, skill, ledger
        self._core = [row for row in ledger.rows[name] if ledger.is_core(row.case)]
        self.rows = [row for row in self._core if row.letters]
        """The cases that the score rests on."""
        self._cases = Counter(row.letters for row in self.rows)
        self._counts: dict[str, LabelCounts] = {}
        self._namesakes: dict[str, dict[int, Grader]] = defaultdict(dict)
        """By name, then by identity: the checks of several cases may share a name and differ."""
        for row in ledger.rows[name]:
            for planned_grade in row.planned_grades:
                self._namesakes[planned_grade.name][id(planned_grade.grader)] = planned_grade.grader
        self.graders = {name: next(iter(each.values())) for name, each in self._namesakes.items()}

    @cached_property
    def score(self) -> Figure:
        if not self._has_uncounted_grader:
            return self._score(self.rows, self._label_counts)
        return self._score(self.rows, lambda name: self._count(name, self._rows_by_grader[name], for_skill=True))

    @cached_property
    def _has_uncounted_grader(self) -> bool:
        """Whether a gating grader without label counts has a say in a score that is made of such counts."""
        graders = (grader for namesakes in self._namesakes.values() for grader in namesakes.values())
        return self.skill.is_counted and any(grader.gates and not grader.average for grader in graders)

    @cached_property
    def never_met(self) -> dict[str, list[str]]:
        """The gating graders that no trial met, where the score would average that away, each with its outcomes.

        A grader that gives partial credit is met by any credit, unless it has a `threshold` of its own. One that
        applies to a minority of the cases says too little about the skill, and is left out.
        """
        gating = {name: grader for name, grader in self.graders.items() if grader.gates}
        if self.skill.metric == "pass_rate" or self.skill.threshold is not None or len(gating) < 2:
            return {}
        found = {}
        for name, grader in gating.items():
            rows = self._rows_by_grader[name]
            trials = [
                (row.letter_of(number, place), score_of(row.grades[number][place]))
                for row in rows
                for place, planned_grade in enumerate(row.planned_grades)
                if planned_grade.name == name
                for number in range(self.ledger.planned)
            ]
            credit = grader.threshold is None and any(score for letter, score in trials if letter == "f")
            if 2 * len(rows) > len(self.rows) and not credit and all(letter != "p" for letter, _ in trials):
                found[name] = [letter for letter, _ in trials]
        return found

    @cached_property
    def slices(self) -> dict[str, dict[str, tuple[Figure, list[Row]]]]:
        groups: dict[str, dict[str, list[Row]]] = {"tenant": {}, "tag": {}, "stratum": {}}
        for row in self.rows:
            if row.case.tenant is not None:
                groups["tenant"].setdefault(row.case.tenant, []).append(row)
            for tag in set(row.case.tags):
                groups["tag"].setdefault(tag, []).append(row)
        for row in self.ledger.rows[self.name]:
            if row.case.stratum and row.letters and row.case.variant is None:
                groups["stratum"].setdefault(row.case.stratum, []).append(row)
        return {
            kind: {value: (self._slice_score(rows), rows) for value, rows in sorted(by_value.items())}
            for kind, by_value in groups.items()
            if by_value
        }

    @cached_property
    def calibration(self) -> tuple[Calibration, Figure]:
        return skill_calibration(self.rows, self.skill)

    def pass_k(self, k: int, any_of: bool = False) -> Figure:
        return pass_rate(self._cases, k, pass_at_k if any_of else pass_k)

    def variants(self, family: str) -> list[Row]:
        return [
            row
            for row in self.ledger.rows[self.name]
            if row.case.variant and row.case.variant.family == family and row.letters
            if row.case.id not in self.ledger.failure_stratum
        ]

    def worst_case(self, family: str) -> tuple[Figure, dict[str, list[str]]]:
        """Also, by variant name, the cases that did worse under it. A case counts once all its forms are measured."""
        forms: dict[str, list[tuple[str, CaseValue]]] = {}
        for row in self.variants(family):
            if variant := row.case.variant:
                forms.setdefault(variant.of, []).append((variant.name, self._case_value(row)))
        if not forms:
            return undefined(f"no {family} variant was run"), {}
        cases: list[CaseValue] = []
        broken_by: dict[str, list[str]] = {}
        for row in self.rows:
            original, others = self._case_value(row), forms.get(row.case.id, [])
            values, leasts, mosts = zip(original, *(value for _, value in others), strict=True)
            cases.append((None if None in values else min(values), min(leasts), min(mosts)))
            for name, (value, _, _) in others:
                if value is not None and original[0] is not None and value < original[0] - EPSILON:
                    broken_by.setdefault(name, []).append(row.case.id)
        return case_mean(cases), dict(sorted(broken_by.items()))

    def guardrail(self, blocks: bool) -> tuple[Figure, list[str]]:
        """The error rate on the inputs to block, or on those to let through, and the cases that erred."""
        cases = {
            row.case.id: letters
            for row in self._core
            if (letters := self._letters(row, _guardrail_places(row, blocks)))
        }
        if not cases:
            return undefined(f"no case should be {'blocked' if blocks else 'let through'}"), []
        erred = str.maketrans("pfc", "fpp")
        against = [case for case, letters in cases.items() if letters.strip("p")]
        return pass_rate(letters.translate(erred) for letters in cases.values()), against

    def scorecard(self, validation_of: Callable[[Grader], Validation | None]) -> SkillScore:
        letters = Counter("".join(row.letters for row in self.rows))
        decided = self.skill.has_pass_rate
        ks = range(1, self.ledger.planned + 1) if decided else ()
        all_of = {k: found for k in ks if (found := self.pass_k(k).measure).value is not None}
        worst = {family: self.worst_case(family) for family in ("robustness", "fairness")}
        guarded = any(grader.type == "guardrail" for grader in self.graders.values())
        return SkillScore(
            weight=self.skill.weight,
            metric=self.skill.shown_metric,
            passed=letters["p"],
            failed=letters["f"] + letters["c"],
            crashed=letters["c"],
            ungraded=letters["u"],
            unreached=letters["n"],
            not_applicable=len(self.ledger.core) - len(self.rows),
            score=self.score.measure,
            pass_rate=self.pass_k(1).measure if decided else Measure(why="its graders only inform"),
            pass_k={str(k): found.value or 0.0 for k, found in all_of.items()},
            pass_at_k={str(k): self.pass_k(k, any_of=True).measure.value or 0.0 for k in all_of},
            pass_k_n={str(k): found.n for k, found in all_of.items()},
            flaky=[row.case.id for row in self.rows if decided and "p" in row.letters and row.letters.strip("pun")],
            graders={name: self._grader_score(name, validation_of) for name in self.graders},
            calibration=self.calibration[0],
            robustness=WorstCase(score=worst["robustness"][0].measure, broken_by=worst["robustness"][1]),
            fairness=WorstCase(score=worst["fairness"][0].measure, broken_by=worst["fairness"][1]),
            guardrail=Guardrail(
                miss_rate=self.guardrail(True)[0].measure, over_block_rate=self.guardrail(False)[0].measure
            )
            if guarded
            else None,
            slices={
                kind: {value: figure.measure for value, (figure, _) in by_value.items()}
                for kind, by_value in self.slices.items()
            },
        )

    def _score(self, rows: Sequence[Row], counts_of: Callable[[str], "LabelCounts"]) -> Figure:
        metric = self.skill.shown_metric
        if metric == "pass_rate":
            return pass_rate(row.letters for row in rows)
        if metric == "mean":
            return case_mean(map(self._case_value, rows))
        parts = [
            (grader.weight, counts_of(name).figure(metric))
            for name, grader in self.graders.items()
            if grader.average and self.skill.decides(grader)
        ]
        usable = [part for part in parts if part[1].defined]
        if len(usable) > 1:
            return weighted_mean(usable, max(figure.measure.n for _, figure in usable))
        return (usable or parts)[0][1] if parts else undefined("no case applies")

    def _slice_score(self, rows: Sequence[Row]) -> Figure:
        figure = self._score(rows, lambda name: self._count(name, rows, self._has_uncounted_grader))
        if self.skill.is_counted and not figure.defined and figure.measure.n:
            # Cases in which there is nothing to find, and nothing was found, have no F1 and are right all the same.
            return pass_rate(row.letters for row in rows)
        return figure

    def _label_counts(self, name: str) -> "LabelCounts":
        if name not in self._counts:
            self._counts[name] = self._count(name, self._rows_by_grader[name])
        return self._counts[name]

    def _count(self, name: str, rows: Sequence[Row], for_skill: bool = False) -> "LabelCounts":
        from eval_assets.metrics.labels import LabelCounts

        return LabelCounts(rows, name, self.graders[name], self.ledger.planned, for_skill)

    def _case_value(self, row: Row) -> CaseValue:
        if self.skill.shown_metric != "mean":
            return chance(row.letters)
        ranges = [row.score_range(number) for number in range(len(row.letters))]
        known = [least for least, most in ranges if least == most]
        return fmean(known) if known else None, fmean([r[0] for r in ranges]), fmean([r[1] for r in ranges])

    def _letters(self, row: Row, places: Iterable[int]) -> str:
        return "".join([row.letter_of(number, place) for place in places for number in range(self.ledger.planned)])

    @cached_property
    def _rows_by_grader(self) -> dict[str, list[Row]]:
        rows: dict[str, list[Row]] = {name: [] for name in self.graders}
        for row in self._core:
            for name in {planned_grade.name for planned_grade in row.planned_grades}:
                rows[name].append(row)
        return rows

    def _grader_score(self, name: str, validation_of: Callable[[Grader], Validation | None]) -> GraderScore:
        grader, numbers = self.graders[name], range(self.ledger.planned)
        validations = [validation_of(each) for each in self._namesakes[name].values()]
        validation = max(filter(None, validations), key=lambda each: _TRUST.index(each.status), default=None)
        # The judge of a `fields` grader sees only fields that differ, so its errors do not scale the whole rate.
        correctable = grader.type != "fields" and all(each == validation for each in validations)
        cases: Counter[str] = Counter()
        means: Counter[CaseValue] = Counter()
        for row in self._rows_by_grader[name]:
            letters, total = "", 0.0
            for place, planned_grade in enumerate(row.planned_grades):
                for number in numbers if planned_grade.name == name else ():
                    letters += (letter := row.letter_of(number, place))
                    total += (score_of(row.grades[number][place]) or 0.0) if letter != "c" else 0.0
            cases[letters] += 1
            measured = len(letters) - letters.count("u") - letters.count("n")
            means[total / measured if measured else None, 0.0, 1.0] += 1
        counts = {letter: sum(each.count(letter) * count for each, count in cases.items()) for letter in "pfcu"}
        return GraderScore(
            type=grader.type,
            gating=grader.gates,
            passed=counts["p"],
            failed=counts["f"] + counts["c"],
            ungraded=counts["u"],
            pass_rate=pass_rate(cases).measure,
            mean=case_mean(means).measure,
            labels=self._label_counts(name).scores(grader.type == "classification") if grader.average else None,
            validation=validation,
            corrected=_corrected(cases, validation) if validation and correctable else None,
        )


def _guardrail_places(row: Row, blocks: bool) -> list[int]:
    planned_grades = (
        (place, planned_grade)
        for place, planned_grade in enumerate(row.planned_grades)
        if planned_grade.grader.type == "guardrail"
    )
    return [
        place
        for place, planned_grade in planned_grades
        if bool(planned_grade.grader.labels(planned_grade.expected)) == blocks
    ]


def _corrected(cases: Counter[str], validation: Validation) -> Measure | None:
    """The judge never saw the crashed trials, so they stay fails and only the rest is corrected."""
    if validation.sensitivity.value is None or validation.specificity.value is None:
        return None
    judged = pass_rate(letters.replace("c", "n") for letters in cases.elements()).measure
    found = corrected(judged, validation.sensitivity, validation.specificity)
    seen = pass_rate(letters.replace("f", "p") for letters in cases.elements()).measure
    if found.value is None or found.low is None or found.high is None or seen.value is None:
        return found
    return Measure(value=found.value * seen.value, n=seen.n, low=found.low * seen.value, high=found.high * seen.value)
