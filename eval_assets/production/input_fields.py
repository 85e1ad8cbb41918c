"""Notices a field of the input that production has stopped filling, as when a key in a JSON column is renamed."""

from collections import Counter

from eval_assets.model import Json, leaves

_MOST_FIELDS = 200
_USUAL_SHARE = 0.9
_FEWEST_ROWS = 10
"""Ten rows in a row hardly ever lack, by chance, a field that nine rows in ten have."""


class InputFields:
    """Counts by day, in bounded memory, the rows that fill each field of the input."""

    def __init__(self) -> None:
        self._rows: Counter[int] = Counter()
        self._filled: dict[str, Counter[int]] = {}

    def add(self, value: Json, days_ago: int) -> None:
        self._rows[days_ago] += 1
        for path in leaves(value) if isinstance(value, dict) else ():
            if path in self._filled:
                self._filled[path][days_ago] += 1
            elif len(self._filled) < _MOST_FIELDS:
                self._filled[path] = Counter([days_ago])

    def emptied(self) -> str:
        """A sentence for each field that nearly all rows had until some day, and that none has had since."""
        sentences = []
        for path, filled in sorted(self._filled.items()):
            last_day = min(filled)
            since = sum(rows for day, rows in self._rows.items() if day < last_day)
            # The change may have come at any hour of the field's last day, so that day counts on neither side.
            before = sum(rows for day, rows in self._rows.items() if day > last_day)
            had_it = filled.total() - filled[last_day]
            if min(since, before) >= _FEWEST_ROWS and had_it >= _USUAL_SHARE * before:
                sentences.append(
                    f"`input.{path}` is empty in all of the newest {since:,} rows, while {had_it:,} of {before:,} "
                    "earlier rows have it."
                )
        advice = "The target gets these cases without it. If the source has changed, mend `production`."
        return " ".join([*sentences, advice]) if sentences else ""
