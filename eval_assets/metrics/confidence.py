"""Reads the confidence of each trial of a skill, and sets it against the trial's outcome."""

import math
from collections import Counter
from collections.abc import Sequence

from eval_assets.metrics.ledger import Row
from eval_assets.metrics.rates import Figure, undefined
from eval_assets.metrics.rules import Skill
from eval_assets.model import Json, Trial, digest, pick
from eval_assets.model.scorecard import Calibration, Measure
from eval_assets.support.equality import normalised
from eval_assets.support.json_text import structured


def skill_calibration(rows: Sequence[Row], skill: Skill) -> tuple[Calibration, Figure]:
    """Also the error above the noise floor, which is what a gate bounds."""
    if skill.confidence is None or not skill.has_pass_rate:
        why = "the skill sets no `confidence`" if skill.has_pass_rate else "its graders only inform"
        return Calibration(why=why), undefined(why)
    source = skill.confidence if isinstance(skill.confidence, str) else skill.confidence.source
    measured = [(row, number) for row in rows for number, letter in enumerate(row.letters) if letter in "pf"]
    trials = [trial for row, number in measured if (trial := row.trials[number])]
    if isinstance(skill.confidence, str):
        values = stated_confidences([pick(structured(trial.output), source) for trial in trials])
        why = f"no output has a number from 0 to 1, or a percentage, in '{source}'"
    elif source == "logprobs":
        values, why = [trial.confidence for trial in trials], "the target gave no logprobs"
    else:
        shares = {row.case.id: _agreement(row) for row in rows}
        values = [shares[row.case.id].get(number) for row, number in measured]
        why = "agreement needs all the trials of a case, and at least two"
    usable = [(value, row, number) for value, (row, number) in zip(values, measured, strict=True) if value is not None]
    crashed = sum(row.letters.count("c") for row in rows)
    described = {"source": source, "missing": len(measured) - len(usable) + crashed}
    if not usable:
        why = why if measured else "nothing was measured"
        return Calibration(why=why).model_copy(update=described), undefined(why)
    from eval_assets.metrics.calibration import calibration

    found = calibration(
        [value for value, _, _ in usable],
        [row.letters[number] == "p" for _, row, number in usable],
        [number for _, _, number in usable],
    )
    excess = (found.ece or 0.0) - (found.noise_floor or 0.0)
    unknown = sum(len(row.letters) for row in rows) - crashed - found.n
    # One more trial moves the summed error by at most 1, and raises the summed noise by at most a half.
    least, most = ((excess * found.n + step * unknown) / (found.n + unknown) for step in (-1.5, 1))
    figure = Figure(Measure(value=max(0.0, excess), n=found.n), max(0.0, least), max(0.0, most))
    return found.model_copy(update=described), figure


def stated_confidences(column: Sequence[Json]) -> list[float | None]:
    """From 0 to 1. Bare numbers are all percentages or all not, by what most of the column is."""
    read = [_number(value) for value in column]
    percentages = sum(marked or 1 < number <= 100 for number, marked in read)
    percent = percentages > 0 and percentages >= sum(not marked and 0 < number < 1 for number, marked in read)
    scaled = (round(number / 100 if marked or percent else number, 9) for number, marked in read)
    return [number if 0 <= number <= 1 else None for number in scaled]


def _number(value: Json) -> tuple[float, bool]:
    """The number, NaN if it is none, and whether it has a percent sign."""
    text = str(value).strip()
    try:
        return float(text.removesuffix("%").replace(",", ".")), text.endswith("%")
    except ValueError:
        return math.nan, False


def _agreement(row: Row) -> dict[int, float]:
    """By trial, the share of the case's trials that gave its answer."""
    if "n" in row.letters or len(row.letters) < 2:
        return {}
    trials = enumerate(row.trials[: len(row.letters)])
    answers = {number: _answer(row, trial) for number, trial in trials if trial and trial.status == "completed"}
    counts = Counter(answers.values())
    return {number: counts[answer] / len(row.letters) for number, answer in answers.items()}


def _answer(row: Row, trial: Trial) -> str:
    parts = [pick(structured(trial.output), row.planned_grades[place].grader.output) for place in row.deciding]
    return digest([part if isinstance(part, dict | list) else normalised(part) for part in parts])
