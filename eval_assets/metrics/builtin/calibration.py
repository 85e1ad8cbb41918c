"""Whether a target is right as often as it says that it is."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from eval_assets.metrics.gates import Bound
from eval_assets.metrics.metric import (
    CEILING_OF_ONE,
    ComparedFigure,
    SkillMetric,
    SummaryRow,
    computed_once,
)
from eval_assets.metrics.rates import (
    Figure,
    undefined,
    wilson,
)
from eval_assets.model import Json, digest, pick
from eval_assets.model.outcomes import FAILED, PASSED
from eval_assets.model.results import GradedTrial
from eval_assets.model.scorecard import (
    Calibration,
    ConfidenceBin,
    Measure,
    Scorecard,
    SkillScore,
)
from eval_assets.support import wording
from eval_assets.support.equality import normalised
from eval_assets.support.json_text import structured
from eval_assets.support.spec import Share, Spec
from eval_assets.support.table import Cell, Table, table
from eval_assets.support.wording import count, not_measured

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from eval_assets.metrics.ledger import LedgerRow
    from eval_assets.metrics.rules import Skill
    from eval_assets.metrics.scored import ScoredSkill

_BINS = 10
_EXACT_UP_TO = 300
"""The noise of a bin with up to this many trials is summed exactly. Beyond, the normal curve is within 0.001 of it."""


class ConfidenceSource(Spec):
    source: Literal["logprobs", "agreement"]
    """The probability of the reply's tokens, or the share of a case's trials that gave the same answer."""


class CalibrationOptions(Spec):
    max_ece: Share | None = None
    """The ceiling on the calibration error, less the error that chance alone would give."""


class CalibrationMetric(SkillMetric):
    options = CalibrationOptions
    depends_on_answers = True
    needs_pass_rate = True

    @property
    def gate_names(self) -> Mapping[str, str]:
        return {"max_ece": "calibration"}

    def measure(self, skill: ScoredSkill) -> dict[str, Any]:
        found, _ = _calibration_and_excess(skill)
        return {"calibration": found}

    def bounds(self, skill: ScoredSkill, key: str, limit: float) -> list[Bound]:
        _, excess = _calibration_and_excess(skill)
        what = "the calibration error above its noise floor"
        return [Bound(what, excess, limit, is_ceiling=True, denominator="trial")]

    def config_problems(
        self, spec: Skill, key: str, limit: float, trials: int, variants: Collection[str]
    ) -> Iterator[str]:
        if limit == 1:
            yield CEILING_OF_ONE
        if spec.confidence is None:
            yield "the skill has no `confidence`. Name the output field that states it, or remove the gate."
        if isinstance(spec.confidence, ConfidenceSource) and spec.confidence.source == "agreement" and trials < 2:
            yield "confidence by agreement needs several trials of each case. Set `trials` to 2 or more."

    def summary_rows(self, card: Scorecard) -> Iterator[SummaryRow]:
        found = {name: skill.calibration for name, skill in card.skills.items()}
        configured = {name: each for name, each in found.items() if each.ece is not None or each.source}
        for name, each in sorted(configured.items(), key=lambda item: -(item[1].ece or 0)):
            missing = f"{count(each.missing, 'trial')} gave no confidence" if each.missing else ""
            yield SummaryRow("calibration", name, _cell(each), missing)
        if not configured:
            yield SummaryRow("calibration", "", _cell(next(iter(found.values()), Calibration())))

    def detail_tables(self, card: Scorecard) -> Iterator[Table]:
        rows = [
            (
                name,
                found.source or "",
                f"{found.n:,}",
                f"{wording.number(found.ece)} ({wording.number(found.noise_floor)})",
                f"{wording.number(found.equal_mass_ece)} ({wording.number(found.equal_mass_noise_floor)})",
                wording.number(found.brier),
                found.top_accuracy,
                wording.number(found.coverage_area),
            )
            for name, skill in card.skills.items()
            if (found := skill.calibration).ece is not None
        ]
        columns = ["skill", "source", "n", "ECE", "equal-mass ECE", "Brier", "most confident tenth", "coverage area"]
        yield table("Calibration", columns, rows, "In brackets: the error that perfect calibration shows by chance.")

    def compared(self, score: SkillScore) -> Iterator[ComparedFigure]:
        found = score.calibration
        yield ComparedFigure("accuracy when most confident", found.top_accuracy, higher_is_better=True)
        for name, value, higher_is_better in (
            ("area under accuracy by confidence", found.coverage_area, True),
            ("ECE", found.ece, False),
            ("equal-mass ECE", found.equal_mass_ece, False),
            ("Brier score", found.brier, False),
        ):
            yield ComparedFigure(name, Measure(value=value, n=found.n, why=found.why), higher_is_better)

    def plotted(self, score: SkillScore) -> Mapping[str, float | None]:
        return {"ECE": score.calibration.ece}


def _cell(found: Calibration) -> Cell:
    if found.ece is None:
        return Cell(not_measured(found.why), "muted")
    return Cell(f"ECE {wording.number(found.ece)} (noise floor {wording.number(found.noise_floor)}) n={found.n:,}")


@computed_once
def _calibration_and_excess(skill: ScoredSkill) -> tuple[Calibration, Figure]:
    """The skill's calibration, and its error in excess of the noise floor, which is what the gate bounds."""
    spec, rows = skill.spec, skill.rows
    if spec.confidence is None or not spec.has_pass_rate:
        why = "the skill sets no `confidence`" if spec.has_pass_rate else "its graders only inform"
        return Calibration(why=why), undefined(why)
    source = spec.confidence if isinstance(spec.confidence, str) else spec.confidence.source
    measured = [(row, number) for row in rows for number, each in enumerate(row.outcomes) if each in (PASSED, FAILED)]
    with_texts = zip(rows, skill.ledger.with_texts([row.case for row in rows]), strict=True)
    if isinstance(spec.confidence, str):
        trials = (
            trial for row, graded in with_texts for trial, _ in graded if row.outcomes[trial.trial] in (PASSED, FAILED)
        )
        values = stated_confidences([pick(structured(trial.output), source) for trial in trials])
        why = f"no output has a number from 0 to 1, or a percentage, in '{source}'"
    elif source == "logprobs":
        values = [_by_logprobs(row, number) for row, number in measured]
        why = "the target gave no logprobs"
    else:
        shares = {row.case.id: _agreement(row, completed) for row, completed in with_texts}
        values = [shares[row.case.id].get(number) for row, number in measured]
        why = "agreement needs all the trials of a case, and at least two"
    usable = [(value, row, number) for value, (row, number) in zip(values, measured, strict=True) if value is not None]
    crashed = sum(row.tally.crashed for row in rows)
    described = {"source": source, "missing": len(measured) - len(usable) + crashed}
    if not usable:
        why = why if measured else "nothing was measured"
        return Calibration(why=why).model_copy(update=described), undefined(why)
    found = calibration(
        [value for value, _, _ in usable],
        [row.outcomes[number] is PASSED for _, row, number in usable],
        [number for _, _, number in usable],
    )
    excess = (found.ece or 0.0) - (found.noise_floor or 0.0)
    unknown = sum(len(row.outcomes) for row in rows) - crashed - found.n
    # One more trial moves the summed error by at most 1, and raises the summed noise by at most a half.
    least, most = ((excess * found.n + step * unknown) / (found.n + unknown) for step in (-1.5, 1))
    figure = Figure(Measure(value=max(0.0, excess), n=found.n), max(0.0, least), max(0.0, most))
    return found.model_copy(update=described), figure


def stated_confidences(column: Sequence[Json]) -> list[float | None]:
    """Each value on a scale of 0 to 1. If most of the values are percentages, every bare number is read as one."""
    read = [_read_number(value) for value in column]
    percentages = sum(marked or 1 < number <= 100 for number, marked in read)
    percent = percentages > 0 and percentages >= sum(not marked and 0 < number < 1 for number, marked in read)
    scaled = (round(number / 100 if marked or percent else number, 9) for number, marked in read)
    return [number if 0 <= number <= 1 else None for number in scaled]


def _read_number(value: Json) -> tuple[float, bool]:
    """The number (NaN if the value is not one), and whether it has a percent sign."""
    text = str(value).strip()
    try:
        return float(text.removesuffix("%").replace(",", ".")), text.endswith("%")
    except ValueError:
        return math.nan, False


def _agreement(row: LedgerRow, completed: list[GradedTrial]) -> dict[int, float]:
    """By trial, the share of the case's trials that gave its answer."""
    if row.tally.unreached or len(row.outcomes) < 2:
        return {}
    answers = {graded.trial.trial: _answer_digest(row, graded) for graded in completed}
    counts = Counter(answers.values())
    return {number: counts[answer] / len(row.outcomes) for number, answer in answers.items()}


def _by_logprobs(row: LedgerRow, number: int) -> float | None:
    """The probability of the final answer's tokens if a grader extracts one, and otherwise that of the whole reply."""
    if places := [place for place in row.deciding if row.planned_grades[place].grader.extract]:
        grades = filter(None, (row.grades[number][place] for place in places))
        return min((grade.confidence for grade in grades if grade.confidence is not None), default=None)
    trial = row.trials[number]
    return trial.confidence if trial else None


def _answer_digest(row: LedgerRow, graded: GradedTrial) -> str:
    trial, parts = graded.trial, []
    extracted = {(grade.skill, grade.grader, grade.turn): grade.actual for grade in graded.grades}
    for place in row.deciding:
        planned = row.planned_grades[place]
        if planned.grader.extract and row.grades[trial.trial][place]:
            parts.append(extracted[planned.skill, planned.name, planned.turn])
        else:
            parts.append(pick(structured(trial.output), planned.grader.output))
    return digest([part if isinstance(part, dict | list) else normalised(part) for part in parts])


def calibration(confidences: Sequence[float], right: Sequence[bool], numbers: Sequence[int] = ()) -> Calibration:
    """The calibration of some trials, given each one's confidence, whether it passed, and its number within its case.

    A case's trials tend to agree, so the noise floor is worked out for each trial number, and repeats do not lower it.
    Bins of equal width are closed on the right. Bins of equal mass are HELM's, in which equal confidences share a bin.
    """
    import numpy as np

    stated, outcomes = np.round(np.array(confidences, dtype=float), 9), np.array(right, dtype=float)
    n = len(stated)
    rounds = np.array(numbers or [0] * n, dtype=np.intp)
    by_width = np.searchsorted(np.arange(1, _BINS) / _BINS, stated)
    parts = np.array_split(np.sort(stated), min(_BINS, n))
    by_mass = np.searchsorted(np.array([part[-1] for part in parts]), stated)
    # Trials with one confidence share their mean outcome, so that the order of the rows changes nothing.
    _, tie, sizes = np.unique(-stated, return_inverse=True, return_counts=True)
    running = np.cumsum(np.repeat(np.bincount(tie, outcomes) / sizes, sizes))
    top = n // 10 + 1
    return Calibration(
        n=n,
        ece=_ece(stated, outcomes, by_width),
        noise_floor=_noise_floor(stated, by_width + _BINS * rounds),
        equal_mass_ece=_ece(stated, outcomes, by_mass),
        equal_mass_noise_floor=_noise_floor(stated, by_mass + _BINS * rounds),
        brier=float(np.mean((stated - outcomes) ** 2)),
        top_accuracy=wilson(float(running[top - 1]), top),
        coverage_area=float(np.mean(running / np.arange(1, n + 1))),
        bins=[
            ConfidenceBin(
                low=place / _BINS,
                high=(place + 1) / _BINS,
                n=int(inside.sum()),
                confidence=float(stated[inside].mean()),
                accuracy=float(outcomes[inside].mean()),
            )
            for place in range(_BINS)
            if (inside := by_width == place).any()
        ],
    )


def _ece(stated: NDArray[np.float64], outcomes: NDArray[np.float64], bins: NDArray[np.intp]) -> float:
    import numpy as np

    return float(np.abs(np.bincount(bins, stated - outcomes)).sum() / len(stated))


def _noise_floor(stated: NDArray[np.float64], bins: NDArray[np.intp]) -> float:
    """The mean ECE of a target whose every confidence is its true chance of being right."""
    import numpy as np

    total = 0.0
    for place in np.unique(bins):
        chances = stated[bins == place]
        if len(chances) > _EXACT_UP_TO:
            total += math.sqrt(2 / math.pi * float(chances @ (1 - chances)))
            continue
        passes = np.ones(1)
        for chance in chances:
            passes = np.convolve(passes, (1 - chance, chance))
        total += float(passes @ np.abs(np.arange(len(passes)) - chances.sum()))
    return total / len(stated)
