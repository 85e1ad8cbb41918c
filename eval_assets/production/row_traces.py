"""Turns a row of a table or an export into a trace, by the `columns` mapping."""

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from itertools import chain
from typing import Any
from zoneinfo import ZoneInfo

from eval_assets.errors import BadInput
from eval_assets.model import Json, Trace, Usage, as_text, digest, pick
from eval_assets.production import signals
from eval_assets.production.label_mix import corrections
from eval_assets.production.source import TRACE_FIELDS, Production
from eval_assets.production.times import read_time
from eval_assets.tables.cells import parse_cell
from eval_assets.tables.columns import ColumnMapper, cell_at

REPLAY_COLUMN = "eval_run_id"
REPLAYS = "replayed rows"

Window = tuple[datetime, datetime]

_NO_USAGE = Usage()
_REAL_NAMES = {"tenant": ("NA",), "variant": ("none",)}
"""These words usually mean an empty cell. In these columns they name North America, or an A/B test's control arm."""


class TraceBuilder:
    """Builds a trace from each row, and counts in `skipped` the rows that it leaves out."""

    def __init__(self, spec: Production, skipped: Counter[str], window: Window | None) -> None:
        self._skipped, self._window = skipped, window
        self._personal, self._confirms = spec.personal, spec.uncorrected_is_confirmed
        self._zone, self._date_order = ZoneInfo(spec.timezone), spec.date_order
        self.needed = spec.columns | {f"personal.{n}": column for n, column in enumerate(spec.personal)}
        """Every column that must exist, by our name for it."""
        self._nested = ColumnMapper(
            {name: column for name, column in spec.columns.items() if name.partition(".")[0] in TRACE_FIELDS.nested}
        )
        self._id, self._time_column, self._replay = map(spec.columns.get, ("id", "time", REPLAY_COLUMN))
        readers: dict[str, Callable[[Json], Any]] = {
            **dict.fromkeys(("tenant", "user", "model", "variant"), signals.name),
            **dict.fromkeys(("latency", "latency_ms", "usd"), signals.number),
            **dict.fromkeys(("input_tokens", "output_tokens"), signals.tokens),
            **dict.fromkeys(("error", "candidate_error"), signals.error),
            "feedback": lambda value: signals.unhappy(value, spec.complaint_below),
            "complaint": signals.flag,
            "handled": signals.handled,
            "confidence": signals.confidence,
            "transcript": signals.transcript,
            "outcome": lambda value: value,
        }
        self._readers = [(name, spec.columns[name], read) for name, read in readers.items() if name in spec.columns]
        roots = {name.partition(".")[0] for name in spec.columns}
        self._extra = [name for name in ("variant", "outcome", "candidate", "candidate_error") if name in roots]
        self._usage = [name for name in ("input_tokens", "output_tokens", "usd") if name in roots]
        self._label_paths = sorted(path or "" for path in spec.label_paths())
        self._output_paths = [name.removeprefix("output.") for name in spec.columns if name.startswith("output.")]

    def trace(self, row: Mapping[str, Json], place: str, *, parse: bool = True, by_id: bool = False) -> Trace | None:
        """The row as a trace, or None if it is outside the window or a replay.

        With `by_id`, `place` names a table, and the row's id is added to it.
        """
        row_id = None if (cell := _cell(row, self._id)) is None else signals.name(cell)
        if by_id:
            place = f"{place} row {row_id}" if row_id else f"a row of {place}"
        replayed = not signals.is_null(row.get(REPLAY_COLUMN)) or _cell(row, self._replay) is not None
        try:
            moment = self._time(_cell(row, self._time_column), replayed)
            if self._window and moment and not self._window[0] <= moment < self._window[1]:
                return None
            if replayed or (self._window and not moment):
                self._skipped[REPLAYS if replayed else "rows with no time"] += 1
                return None
            return self._built(row, moment, row_id, place, parse)
        except ValueError as error:
            raise BadInput(f"production: {place}: {str(error).removesuffix('.')}.") from None

    def _time(self, value: object, replayed: bool) -> datetime | None:
        try:
            return None if value is None else read_time(value, self._zone, self._date_order)
        except ValueError as error:
            if replayed:
                return None
            raise ValueError(f"'{self._time_column}' {error}") from None

    def _built(
        self, row: Mapping[str, Json], moment: datetime | None, id: str | None, place: str, parse: bool
    ) -> Trace:
        cells = self._nested.read(row, parse=parse)
        for name, column, read in self._readers:
            if (value := _cell(row, column, _REAL_NAMES.get(name, ()))) is not None:
                try:
                    cells[name] = read(value)
                except ValueError as error:
                    raise ValueError(f"'{column}' {error}") from None
        personal: tuple[str, ...] = ()
        for column in self._personal:
            personal += _texts(_cell(row, column))
        get = cells.get
        output, expected, corrected = get("output"), get("expected"), False
        if expected is not None and expected != output:
            if not get("error"):  # an answer that production left empty and a person filled in was corrected
                for path in self._output_paths:
                    output = _filled(output, path, None)
            corrected = output is not None and bool(corrections(output, expected))
        if self._confirms and get("handled") and not get("error"):
            for path in self._label_paths:
                if (answer := pick(output, path or None)) not in (None, ""):
                    expected = _filled(expected, path, answer)
        if parse and "candidate" in cells:
            cells["candidate"] = _parsed(cells["candidate"])
        return Trace(
            id=id or digest([str(moment), as_text(get("input")), get("tenant")])[:16],
            time=moment,
            source=place,
            input=get("input"),
            output=output,
            expected=expected,
            corrected=corrected,
            error=get("error"),
            complaint=get("complaint", get("feedback")),
            confidence=get("confidence"),
            tenant=get("tenant"),
            user=get("user"),
            latency=get("latency") if get("latency_ms") is None else cells["latency_ms"] / 1000,
            usage=Usage(**{name: get(name) for name in self._usage}) if self._usage else _NO_USAGE,
            model=get("model"),
            transcript=get("transcript"),
            personal=personal,
            extra={name: get(name) for name in self._extra} if self._extra else {},
        )


def _filled(holder: Json, path: str, value: Json) -> Json:
    """`holder` with `value` at the path, unless something is there already."""
    if not path:
        return value if holder is None else holder
    head, _, rest = path.partition(".")
    if holder is None:
        return {head: _filled(None, rest, value)}
    if not isinstance(holder, dict) or (not rest and holder.get(head) is not None):
        return holder
    return holder | {head: _filled(holder.get(head), rest, value)}


def _parsed(candidate: Json) -> Json:
    """Parse JSON text in a candidate's answer, as is done for production's output, so that the two can be compared."""
    if isinstance(candidate, dict):
        return {key: _parsed(value) for key, value in candidate.items()}
    return parse_cell(candidate)


def _cell(row: Mapping[str, Json], column: str | None, real: tuple[str, ...] = ()) -> Json:
    """Read a cell that is not an input, output or label.

    Here a word such as `None` means empty, unless it is in `real`.
    """
    if column is None:
        return None
    if column in row:
        value = row[column]
    elif isinstance(value := cell_at(row, column), str) and not value.strip():
        return None
    return None if type(value) is str and len(value) < 9 and signals.is_null(value) and value not in real else value


def _texts(value: Json) -> tuple[str, ...]:
    if isinstance(value := parse_cell(value), str):
        return (value,)
    if isinstance(value, dict | list):
        return tuple(chain.from_iterable(map(_texts, value.values() if isinstance(value, dict) else value)))
    return () if value is None or isinstance(value, bool) else (signals.name(value),)
