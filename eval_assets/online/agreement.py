"""Agreement between two independent extractors as a signal of confidence (docs/online.md). Usable in any pipeline."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

from eval_assets.metrics.rates import wilson
from eval_assets.model import Json, leaves
from eval_assets.model.scorecard import Measure, Part
from eval_assets.support.equality import same
from eval_assets.support.json_text import structured

Signal: TypeAlias = Literal["agree", "disagree", "single"]

WHOLE = "output"
"""The name of the one field of an output that is not a mapping."""

_HEURISTIC: dict[Signal, float] = {"agree": 1.0, "single": 0.8, "disagree": 0.4}
"""The confidence of each signal before calibration, as a share of the cap."""


class MergedField(Part):
    """One field of two merged outputs, with the confidence that their agreement gives it."""

    value: Json
    """The first extractor's, unless only the second gave one."""
    other: Json = None
    """The second extractor's, where they disagree."""
    signal: Signal
    confidence: float
    heuristic: bool
    """The confidence is a rule of thumb, not a measured chance of being right."""
    labels: int = 0
    """The labels behind a confidence that is not heuristic."""


class Merged(Part):
    """The result of `agreement`."""

    fields: dict[str, MergedField]
    review: bool
    """They disagree on a field, or neither gave anything: a person should look."""


class AgreementCalibration(Part):
    accuracy: dict[str, dict[Signal, Measure]] = {}
    """By field and signal, how often the merged value was right. It has no value while there are too few labels."""


def agreement(
    first: Json, second: Json, *, cap: float = 0.85, calibration: AgreementCalibration | None = None
) -> Merged:
    """Merge two outputs field by field. Give the more trusted extractor first.

    Letter case and spacing are no differences. The number 12.5 equals the text `12.50`, but two texts are never
    compared as numbers. A list is one value, in order. `cap` does not limit a calibrated confidence.
    """
    if not 0 <= cap <= 1:
        raise ValueError(f"cap is {cap}. Give a confidence from 0 to 1.")
    ones, others = by_field(first), by_field(second)
    fields = {}
    for name, value in (others | ones).items():
        signal: Signal = "single"
        if name in ones and name in others:
            signal = "agree" if same(value, others[name]) else "disagree"
        measured = (calibration.accuracy.get(name, {}) if calibration else {}).get(signal, Measure())
        confidence = min(cap, round(cap * _HEURISTIC[signal], 9))
        if measured.value is not None:
            # Laplace's rule: thirty right answers out of thirty are not a certainty.
            confidence = (measured.value * measured.n + 1) / (measured.n + 2)
        fields[name] = MergedField(
            value=value,
            other=others[name] if signal == "disagree" else None,
            signal=signal,
            confidence=confidence,
            heuristic=measured.value is None,
            labels=0 if measured.value is None else measured.n,
        )
    return Merged(fields=fields, review=not fields or any(each.signal == "disagree" for each in fields.values()))


def calibrate(labelled: Iterable[tuple[Json, Json, Json]], *, min_labels: int = 30) -> AgreementCalibration:
    """Measure each signal on rows of the first output, the second and the right answer.

    The rows must be a random sample: those that were labelled because they were wrong pull the confidence down.
    """
    seen: Counter[tuple[str, Signal]] = Counter()
    right: Counter[tuple[str, Signal]] = Counter()
    for first, second, expected in labelled:
        labels = by_field(expected)
        for name, merged in agreement(first, second).fields.items():
            if name in labels:
                seen[name, merged.signal] += 1
                right[name, merged.signal] += same(merged.value, labels[name])
    accuracy: dict[str, dict[Signal, Measure]] = {}
    for (name, signal), n in seen.items():
        too_few = Measure(n=n, why=f"{n} of the {min_labels} labels needed")
        accuracy.setdefault(name, {})[signal] = wilson(right[name, signal], n) if n >= min_labels else too_few
    return AgreementCalibration(accuracy=accuracy)


def by_field(output: Json) -> dict[str, Json]:
    """An output's values by dotted path. JSON text is read, a list is one value, and null or blank is none."""
    output = structured(output)
    flat = leaves(output if isinstance(output, Mapping) else {WHOLE: output})
    return {path: value for path, value in flat.items() if not isinstance(value, str) or value.strip()}
