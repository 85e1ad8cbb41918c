"""Counts a window's labels, to find which are only corrections and whether their mix has drifted."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from eval_assets.errors import BadInput
from eval_assets.model import Finding, Json, Trace, as_text, leaves, pick

_MAX_LABELS = 1000
_MAX_PATHS = 200
_ALPHA = 0.001
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?")
_FIELD_NAME = re.compile(r"[A-Za-z_.]{1,60}")


def category(label: Json) -> str:
    """A label in one spelling, without differences of letter case, spacing or list order."""
    if isinstance(label, str):
        return label.casefold() if label.isalnum() else " ".join(label.casefold().split())
    return ",".join(sorted(map(category, label))) if isinstance(label, list) else category(as_text(label))


def corrections(output: Json, expected: Json) -> list[str]:
    """The paths at which the label contradicts production's output. An unrecorded output contradicts none."""
    found = []
    for path, label in leaves(expected).items():
        given = pick(output, path or None)
        if given is None:
            parent, _, key = path.rpartition(".")
            if isinstance(holder := pick(output, parent or None), dict) and key in holder:
                found.append(path)
        elif given != label and not isinstance(given, dict) and not _same(category(given), category(label)):
            found.append(path)
    return found


def is_only_corrections(corrected: int, labelled: int, rows: int) -> bool:
    """Whether rows are labelled where production was wrong and hardly anywhere else."""
    return corrected >= 0.9 * labelled and labelled < 0.9 * rows


def _same(one: str, other: str) -> bool:
    one, other = (unicodedata.normalize("NFKC", each).removesuffix(".") for each in (one, other))
    return one == other or bool(_NUMBER.fullmatch(one) and _NUMBER.fullmatch(other) and float(one) == float(other))


@dataclass(slots=True)
class _LabelTally:
    labelled: int = 0
    corrected: int = 0
    days_by_label: dict[int, Counter[int]] | None = field(
        default_factory=lambda: defaultdict[int, Counter[int]](Counter)
    )
    """None once there are too many labels for them to be classes."""


class LabelMix:
    """Counts a stream's labels in bounded memory."""

    def __init__(self, days: int) -> None:
        self.rows = 0
        self._recent_days = min(7, days // 2)  # a whole week, so that weekends are in both parts
        self._tallies: dict[str, _LabelTally] = {}

    def add(self, trace: Trace, days_ago: int) -> None:
        self.rows += 1
        if trace.expected is None:
            return
        corrected = corrections(trace.output, trace.expected) if trace.corrected else ()
        for path, label in leaves(trace.expected).items():
            if (tally := self._tallies.get(path)) is None:
                if len(self._tallies) == _MAX_PATHS:
                    continue
                tally = self._tallies[path] = _LabelTally()
            tally.labelled += 1
            tally.corrected += path in corrected
            if tally.days_by_label is not None:
                tally.days_by_label[hash(category(label))][days_ago] += 1
                if len(tally.days_by_label) > _MAX_LABELS:
                    tally.days_by_label = None

    def only_corrections(self) -> list[str]:
        """The paths that are labelled where production was wrong and hardly anywhere else."""
        tallies = sorted(self._tallies.items())
        return [path for path, t in tallies if is_only_corrections(t.corrected, t.labelled, self.rows)]

    def has_other(self, paths: Collection[str]) -> bool:
        """Whether any label is at another path than these."""
        return any(path not in paths for path in self._tallies)

    def describe(self, paths: Collection[str]) -> str:
        """The paths, for a message.

        A key in a JSON cell could be personal data, so it is shown only if it looks like a field's name.
        """
        return ", ".join(sorted({f"`expected.{p}`" if _FIELD_NAME.fullmatch(p) else "`expected`" for p in paths}))

    def drift(self, limit: float) -> Finding:
        """The check `label_drift`: whether the mix of the latest days is like that of the earlier ones."""
        tallies = sorted(self._tallies.items())
        tables = {path: list(t.days_by_label.values()) for path, t in tallies if t.days_by_label}
        shifts = {path: shift for path, table in tables.items() if (shift := _shift(table, self._recent_days))}
        if not shifts:
            labelled = max((tally.labelled for tally in self._tallies.values()), default=0)
            message = (
                f"Not measured: {labelled:,} of {self.rows:,} rows have a label, and too few labels recur in both "
                "the latest and the earlier days."
            )
            return Finding(name="label_drift", passed=True, blocking=False, measured=False, message=message)
        drifted = [path for path, shift in shifts.items() if shift.moved > limit and shift.p * len(shifts) < _ALPHA]
        path = max(drifted or shifts, key=lambda each: shifts[each].moved)
        shift = shifts[path]
        message = (
            f"{shift.moved:.1%} of the mix in {self.describe([path])} moved between the {shift.earlier:,} labelled "
            f"rows of the earlier days and the {shift.recent:,} of the last {self._recent_days} (p = {shift.p:.2g}). "
            f"Drift is more than {limit:.0%} at p under {_ALPHA / len(shifts):.2g}."
        )
        return Finding(name="label_drift", passed=not drifted, blocking=False, message=message)


class FewInputs:
    """Notices an `input` that is mapped to something other than the request, such as the system prompt."""

    _MOST_INPUTS, _FEWEST_ROWS, _MOST_AT_ODDS = 20, 100, 0.25

    def __init__(self) -> None:
        self.are_few = True
        self._labels: dict[int, Counter[int]] = defaultdict(Counter)
        self._rows = 0

    def add(self, ticket: int, label: Json) -> None:
        self._rows += 1
        labels = self._labels[ticket]
        if label is not None:
            labels[hash(category(label))] += 1
        self.are_few = len(self._labels) <= self._MOST_INPUTS

    def refuse_if_not_the_requests(self) -> None:
        """A score on one input, or on a few that do not decide their own labels, says nothing about the traffic."""
        if not self.are_few or self._rows < self._FEWEST_ROWS:
            return
        labelled = sum(labels.total() for labels in self._labels.values())
        at_odds = labelled - sum(max(labels.values(), default=0) for labels in self._labels.values())
        are_classes = 4 * sum(map(len, self._labels.values())) <= labelled  # free text differs anyway
        if len(self._labels) == 1:
            found = "all have the same input"
        elif are_classes and at_odds > self._MOST_AT_ODDS * labelled:
            found = f"have only {len(self._labels)} different inputs, and rows with one input have different labels"
        else:
            return
        raise BadInput(
            f"production: the window's {self._rows:,} rows {found}. Map `columns.input` to the request itself, and not "
            "to something that requests share, such as the system prompt."
        )


@dataclass(frozen=True)
class _Shift:
    moved: float
    """The total variation distance."""
    p: float
    recent: int
    earlier: int


def _shift(days_by_label: list[Counter[int]], recent_days: int) -> _Shift | None:
    """A chi-squared test of recent against earlier days, scaled by how much days differ anyway (quasi-likelihood)."""
    import numpy as np
    from scipy.special import chdtrc, fdtrc

    days = sorted(set().union(*days_by_label))
    counts = np.array(sorted([label[day] for day in days] for label in days_by_label)).T
    is_recent = np.array(days) < recent_days
    recent, earlier = int(counts[is_recent].sum()), int(counts[~is_recent].sum())
    # The test needs five expected rows in each cell, so the rare labels count as one.
    enough = 5 * (recent + earlier) / max(1, min(recent, earlier))
    common = counts.sum(axis=0) >= enough
    rare = counts[:, ~common].sum(axis=1, keepdims=True)
    counts = np.hstack([counts[:, common], rare]) if rare.sum() >= enough else counts[:, common]
    parts = [part[part.any(axis=1)] for part in (counts[is_recent], counts[~is_recent])]
    if counts.shape[1] < 2 or not all(part.size for part in parts):
        return None

    def pearson(table: "np.ndarray") -> tuple[float, int]:
        table = table[:, table.any(axis=0)]
        due = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        return float(((table - due) ** 2 / due).sum()), (table.shape[0] - 1) * (table.shape[1] - 1)

    totals = np.array([part.sum(axis=0) for part in parts])
    between, degrees = pearson(totals)
    within, within_degrees = pearson(parts[1])
    p = chdtrc(degrees, between)
    if within > within_degrees > 0:
        p = fdtrc(degrees, within_degrees, (between / degrees) / (within / within_degrees))
    shares = totals / totals.sum(axis=1, keepdims=True)
    return _Shift(float(abs(shares[0] - shares[1]).sum() / 2), float(p), recent, earlier)
