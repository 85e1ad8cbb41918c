"""Notices an input, or a field of one, that production has stopped filling, as when a JSON key is renamed."""

import math
from collections import Counter, defaultdict

from eval_assets.model import Json, leaves

_MOST_FIELDS = 200
_USUAL_SHARE = 0.9
_CHANCE = 0.001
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


class TenantInputs:
    """Counts each tenant's rows, to find a tenant whose rows still come but no longer have an input."""

    def __init__(self) -> None:
        self.rows: Counter[str | None] = Counter()
        self._empty_by_day: dict[str | None, Counter[int]] = defaultdict(Counter)
        self._last_day_with_input: dict[str | None, int] = {}

    def add(self, tenant: str | None, days_ago: int, *, has_input: bool) -> None:
        self.rows[tenant] += 1
        if has_input:
            self._last_day_with_input[tenant] = min(days_ago, self._last_day_with_input.get(tenant, days_ago))
        else:
            self._empty_by_day[tenant][days_ago] += 1

    def have_stopped(self, tenant: str) -> bool:
        """Whether more rows have come without an input since the last one than the earlier rows explain."""
        empty, last_day = self._empty_by_day[tenant], self._last_day_with_input.get(tenant, math.inf)
        since = sum(rows for day, rows in empty.items() if day < last_day)
        before = self.rows[tenant] - since
        usual_share = (empty.total() - since) / before if before else 0.0
        return since >= _FEWEST_ROWS and usual_share**since < _CHANCE
