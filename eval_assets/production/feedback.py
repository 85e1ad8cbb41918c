"""Merges what people said about one request, where that is spread over several rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from eval_assets.errors import BadInput
from eval_assets.model import Json
from eval_assets.production.label_mix import corrections

_NAMED = 5
_TOLERATED_COUNT, _TOLERATED_SHARE = 2, 0.02


class Feedback(NamedTuple):
    """What one row says about a request. A field is None where the row says nothing."""

    time: datetime | None
    expected: Json
    handled: bool | None
    complaint: bool | None
    outcome: Json

    @classmethod
    def of(cls, cells: Mapping[str, Json], time: datetime | None = None) -> "Feedback":
        get = cells.get
        return cls(time, get("expected"), get("handled"), get("complaint", get("feedback")), get("outcome"))


def merged(rows: Sequence[Feedback], output: Json) -> tuple[Feedback, list[str]]:
    """The feedback of all the rows, whatever their order, and the fields in which they contradict each other.

    For each field the newest row that fills it wins. Among rows that time does not order, a complaint wins over
    praise, and a correction over a label that agrees with `output`. A field with two different corrections is empty.
    """
    disputed: list[str] = []
    complaints = _newest([(row.time, row.complaint) for row in rows])
    feedback = Feedback(
        time=None,
        expected=_value([(row.time, row.expected) for row in rows], output, "expected", disputed),
        handled=any(row.handled for row in rows),
        complaint=any(complaints) if complaints else None,
        outcome=_value([(row.time, row.outcome) for row in rows], None, "outcome", disputed),
    )
    return feedback, disputed


def _newest(values: list[tuple[datetime | None, Json]]) -> list[Json]:
    """The values that no later one replaces. One with no time is never replaced."""
    given = [(time, value) for time, value in values if value is not None]
    last = max((time for time, _ in given if time), default=None)
    return [value for time, value in given if time is None or time == last]


def _value(values: list[tuple[datetime | None, Json]], output: Json, path: str, disputed: list[str]) -> Json:
    given = [(time, value) for time, value in values if value is not None]
    if len(given) < 2:
        return given[0][1] if given else None
    if all(isinstance(value, dict) for _, value in given):
        answers = output if isinstance(output, dict) else {}
        fields = {
            key: _value([(time, value.get(key)) for time, value in given], answers.get(key), f"{path}.{key}", disputed)
            for key in sorted({key for _, value in given for key in value})
        }
        return {key: value for key, value in fields.items() if value is not None} or None
    candidates = _newest(given)
    first, *others = sorted([each for each in candidates if corrections(output, each)] or candidates, key=repr)
    if any(isinstance(first, dict) != isinstance(other, dict) or corrections(first, other) for other in others):
        disputed.append(path)
        return None
    return first


class Contradictions:
    """Counts and names the requests whose rows contradict each other."""

    def __init__(self) -> None:
        self._count = 0
        self._ids: list[str] = []
        self._fields: set[str] = set()

    def add(self, request_id: str, fields: list[str]) -> None:
        self._count += 1
        self._ids = sorted([*self._ids, request_id])[:_NAMED]
        # A deeper key may be a user's own text.
        self._fields.update(field.partition(".")[0] for field in fields)

    def report(self, labelled: int, skipped: Counter[str]) -> None:
        """Count them in `skipped`. Raises BadInput if they are so many that a score on the rest would mislead."""
        if not self._count:
            return
        fields = " or ".join(f"`{field}`" for field in sorted(self._fields))
        more = f" and {self._count - _NAMED:,} more" if self._count > _NAMED else ""
        named = f"id {', '.join(self._ids)}{more}"
        if self._count > max(_TOLERATED_COUNT, _TOLERATED_SHARE * labelled):
            raise BadInput(
                f"production: for {self._count:,} of {labelled:,} requests with a label or an outcome, rows "
                f"contradict each other in {fields} ({named}). Correct them, or read the feedback through "
                "`production.feedback` and map its `time`, so that the newest row wins."
            )
        skipped[f"the {fields} of requests whose rows contradict each other ({named})"] += self._count
