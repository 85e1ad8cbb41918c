"""Whether a target is right as often as it says that it is. Slow to import."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from eval_assets.metrics.rates import wilson
from eval_assets.model.scorecard import Bin, Calibration

Array = NDArray[np.float64]
Places = NDArray[np.intp]

_BINS = 10
_EXACT_UP_TO = 300
"""The trials in a bin up to which its noise is summed exactly. Beyond, the normal curve is within 0.001 of that."""


def calibration(confidences: Sequence[float], right: Sequence[bool], numbers: Sequence[int] = ()) -> Calibration:
    """`numbers` are the trials' numbers. A case's trials tend to agree, so repeats do not lower the noise floor."""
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
            Bin(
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


def _ece(stated: Array, outcomes: Array, bins: Places) -> float:
    return float(np.abs(np.bincount(bins, stated - outcomes)).sum() / len(stated))


def _noise_floor(stated: Array, bins: Places) -> float:
    """The mean ECE of a target whose every confidence is its true chance of being right."""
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
