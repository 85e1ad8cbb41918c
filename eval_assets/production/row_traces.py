"""Turns a row of a table or an export into a trace, by the `columns` mapping."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from eval_assets.errors import BadInput
from eval_assets.model import Json, Trace, Usage, as_text, digest, pick
from eval_assets.production import signals
from eval_assets.production.feedback import Contradictions, Feedback, merged
from eval_assets.production.label_mix import corrections
from eval_assets.production.source import FEEDBACK_FIELDS, TRACE_FIELDS, Production
from eval_assets.production.times import read_time
from eval_assets.tables.cells import parse_cell
from eval_assets.tables.columns import ColumnMapper, cell_at, is_mapped

REPLAY_COLUMN = "eval_run_id"
REPLAYS = "replayed rows"

Window = tuple[datetime, datetime]
Row = Mapping[str, Json]

_NO_USAGE = Usage()
_NO_FEEDBACK = [Feedback.of({})]
_FEEDBACK = frozenset(FEEDBACK_FIELDS.names) - {"id", "time"}
_REAL_NAMES = {"tenant": ("NA",), "variant": ("none",)}
"""These words usually mean an empty cell. In these columns they name North America, or an A/B test's control arm."""


def unmatched_feedback(spec: Production) -> BadInput:
    """The error for feedback that is about no request at all. Read on, every correction would be missed."""
    assert spec.feedback
    return BadInput(
        f"production.feedback: no value of '{spec.feedback.columns['id']}' is the '{spec.columns['id']}' of a request. "
        "Map `feedback.columns.id` to the column that holds the request's id."
    )


def feedback_key(request_id: str | None) -> str:
    """The id by which feedback finds its request. pandas saves 7 as 7.0 in a column that has a gap."""
    request_id = request_id or ""
    return request_id[:-2] if request_id.endswith(".0") and request_id[:-2].isdecimal() else request_id


class _Request(NamedTuple):
    id: str | None
    time: datetime | None
    place: str
    cells: dict[str, Json]


class CellReader:
    """Reads the mapped cells of a row of requests or of feedback. A ValueError names the column at fault."""

    def __init__(self, columns: Mapping[str, str], spec: Production) -> None:
        self._zone = UTC if spec.timezone == "UTC" else ZoneInfo(spec.timezone)  # which saves converting each time
        self._date_order = spec.date_order
        self._id, self._time = columns.get("id"), columns.get("time")
        self._nested = ColumnMapper(
            {name: column for name, column in columns.items() if name.partition(".")[0] in TRACE_FIELDS.nested}
        )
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
        self._readers = [
            (name, columns[name], read, _REAL_NAMES.get(name, ())) for name, read in readers.items() if name in columns
        ]

    def id(self, row: Row) -> str | None:
        if type(cell := row.get(self._id or "")) is int:  # the usual case, and twice as quick
            return str(cell)
        return None if (cell := _cell(row, self._id)) is None else signals.name(cell)

    def time(self, row: Row) -> datetime | None:
        try:
            return None if (cell := _cell(row, self._time)) is None else read_time(cell, self._zone, self._date_order)
        except ValueError as error:
            raise ValueError(f"'{self._time}' {error}") from None

    def cells(self, row: Row, parse: bool) -> dict[str, Json]:
        """The other fields, by our names. An empty one is left out."""
        cells = self._nested.read(row, parse=parse)
        for name, column, read, real in self._readers:
            value = row.get(column, "")
            if type(value) is str:  # text may spell an empty cell, and a path is no key of the row
                value = _cell(row, column, real)
            if value is not None:
                try:
                    cells[name] = read(value)
                except ValueError as error:
                    raise ValueError(f"'{column}' {error}") from None
        return cells


class TraceBuilder:
    """Builds a trace from each request, and counts in `skipped` the rows that it leaves out.

    Requests are streamed, so whatever else bears on one is handed over first: the rows of the feedback table to
    `add_feedback`, and the rows that share their `repeat_column` to `add_repeated`. `finish` comes last.

    Each method takes a row's `place` for messages. With `by_id`, that names a table, and the row's id is added to it.
    """

    def __init__(self, spec: Production, skipped: Counter[str], window: Window | None, *, by_id: bool = False) -> None:
        self._skipped, self._window, self._by_id = skipped, window, by_id
        self._personal, self._confirms = spec.personal, spec.uncorrected_is_confirmed
        self.needed = spec.columns | {f"personal.{n}": column for n, column in enumerate(spec.personal)}
        """Every column that must exist, by our name for it."""
        self._has_own_feedback = any(name.partition(".")[0] in _FEEDBACK for name in spec.columns)
        # Rows with no id only look alike. That is acted on where one of them could confirm what another corrects.
        look_alike = spec.columns["time"] if self._confirms and is_mapped(spec.columns, "input") else None
        self.repeat_column = spec.columns.get("id", look_alike if self._has_own_feedback else None)
        """A column in which the rows of one request agree, since a join may have given it several."""
        self._has_rows = self._feedback_matches = False
        self._reader = CellReader(spec.columns, spec)
        self._feedback_reader = CellReader(spec.feedback.columns if spec.feedback else {}, spec)
        self._feedback: dict[str, Feedback] = {}
        self._further_feedback: dict[str, list[Feedback]] = {}
        """A request's rows after its first. Most have one, and a list for each would waste memory."""
        self._repeated: dict[int, list[Feedback]] = {}
        self._labels: dict[str, Json] = {}
        self._contradictions, self._labelled = Contradictions(), 0
        self._replay = spec.columns.get(REPLAY_COLUMN)
        roots = {name.partition(".")[0] for name in spec.mapped}
        self._extra = [name for name in ("variant", "outcome", "candidate", "candidate_error") if name in roots]
        self._usage = [name for name in ("input_tokens", "output_tokens", "usd") if name in roots]
        self._label_paths = sorted(path or "" for path in spec.label_paths())
        self._output_paths = [name.removeprefix("output.") for name in spec.columns if name.startswith("output.")]

    def add_feedback(self, row: Row, place: str, *, parse: bool = True) -> None:
        reader = self._feedback_reader
        if (request_id := reader.id(row)) is None:
            return
        try:
            feedback = Feedback.of(reader.cells(row, parse), reader.time(row))
        except ValueError as error:
            raise _refusal("production.feedback", f"{place}, request {request_id}", error) from None
        if feedback.expected is not None:
            feedback = self._compact(feedback)
        if (key := feedback_key(request_id)) in self._feedback:
            self._further_feedback.setdefault(key, []).append(feedback)
        else:
            self._feedback[key] = feedback

    def add_repeated(self, row: Row, place: str, *, parse: bool = True) -> None:
        if request := self._request(row, place, parse, Counter()):
            rows = self._repeated.setdefault(self._identity(request), [])
            if (feedback := self._compact(Feedback.of(request.cells))) not in rows[:100]:
                rows.append(feedback)

    def forget_repeated(self) -> None:
        self._repeated.clear()

    def trace(self, row: Row, place: str, *, parse: bool = True) -> Trace | None:
        """The row as a trace. None if it is outside the window, a replay, or a further row of the same request."""
        if not (request := self._request(row, place, parse, self._skipped)):
            return None
        own = None
        if self._repeated and (own := self._repeated.get(key := self._identity(request))) is not None:
            if not own:
                return None
            if request.id:  # without an id, rows that look alike may be separate requests, so each is kept
                self._repeated[key] = []
        elif self._has_own_feedback:
            own = [Feedback.of(request.cells)]
        rows = own or []
        if self._feedback and (first := self._feedback.get(request_id := feedback_key(request.id))):
            rows = [first, *self._further_feedback.get(request_id, ()), *rows]
        rows = rows or _NO_FEEDBACK
        feedback, disputed = merged(rows, request.cells.get("output")) if len(rows) > 1 else (rows[0], [])
        return self._built(row, request, feedback, disputed, parse)

    @property
    def feedback_unmatched(self) -> bool:
        """Whether there were requests, and the feedback table knew none of them."""
        return self._has_rows and not self._feedback_matches

    @property
    def feedback_ids(self) -> Collection[str]:
        return self._feedback.keys()

    def finish(self) -> None:
        for held in (self._feedback, self._further_feedback, self._repeated):
            held.clear()  # redaction and the checks come next, and need the memory
        self._contradictions.report(self._labelled, self._skipped)

    def _identity(self, request: _Request) -> int:
        """What the rows of one request share: all but the feedback, and the time if that could be the feedback's.

        The id alone will not do, since a table may use one id for each turn of a conversation, or once for each tenant.
        """
        cells = [cell for cell in request.cells.items() if cell[0] not in _FEEDBACK]
        any_time = self._has_own_feedback and request.id and "input" in request.cells
        return hash((request.id, None if any_time else request.time, repr(cells)))

    def _compact(self, feedback: Feedback) -> Feedback:
        """Let rows share one copy of a label. There may be a million of them, and few different labels."""
        if feedback.expected is None or len(text := repr(feedback.expected)) > 200:
            return feedback
        if text not in self._labels and len(self._labels) >= 10_000:
            return feedback
        return Feedback(feedback.time, self._labels.setdefault(text, feedback.expected), *feedback[2:])

    def _request(self, row: Row, place: str, parse: bool, skipped: Counter[str]) -> _Request | None:
        row_id = self._reader.id(row)
        self._has_rows = True
        if self._feedback and not self._feedback_matches:
            self._feedback_matches = feedback_key(row_id) in self._feedback
        if self._by_id:
            place = f"{place} row {row_id}" if row_id else f"a row of {place}"
        replayed = (run_id := row.get(REPLAY_COLUMN)) is not None and not signals.is_null(run_id)
        replayed = replayed or (self._replay is not None and _cell(row, self._replay) is not None)
        try:
            moment = self._reader.time(row)
            if self._window and moment and not self._window[0] <= moment < self._window[1]:
                return None
            if not replayed and (moment or not self._window):
                return _Request(row_id, moment, place, self._reader.cells(row, parse))
        except ValueError as error:
            if not replayed:
                raise _refusal("production", place, error) from None
        skipped[REPLAYS if replayed else "rows with no time"] += 1
        return None

    def _built(self, row: Row, request: _Request, feedback: Feedback, disputed: list[str], parse: bool) -> Trace:
        row_id, moment, place, cells = request
        personal: tuple[str, ...] = ()
        for column in self._personal:
            personal += _texts(_cell(row, column))
        get = cells.get
        output, expected, corrected = get("output"), feedback.expected, False
        trace_id = row_id or digest([str(moment), as_text(get("input")), get("tenant")])[:16]
        if expected is not None and expected != output:
            if not get("error"):  # an answer that production left empty and a person filled in was corrected
                for path in self._output_paths:
                    output = _filled(output, path, None)
            corrected = output is not None and bool(corrections(output, expected))
        if disputed:
            self._contradictions.add(trace_id, disputed)
            # The rows disagree on the right answer, but agree that production's was wrong.
            corrected |= output is not None and disputed != ["outcome"]
        if self._confirms and feedback.handled and not get("error") and disputed in ([], ["outcome"]):
            for path in self._label_paths:
                if (answer := pick(output, path or None)) not in (None, ""):
                    expected = _filled(expected, path, answer)
        self._labelled += bool(disputed) or expected is not None or feedback.outcome is not None
        if self._extra:
            cells["outcome"] = feedback.outcome
        if parse and "candidate" in cells:
            cells["candidate"] = _parsed(cells["candidate"])
        return Trace(
            id=trace_id,
            time=moment,
            source=place,
            input=get("input"),
            output=output,
            expected=expected,
            corrected=corrected,
            error=get("error"),
            complaint=feedback.complaint,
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


def _refusal(section: str, place: str, error: ValueError) -> BadInput:
    return BadInput(f"{section}: {place}: {str(error).removesuffix('.')}.")


def _filled(holder: Json, path: str, value: Json) -> Json:
    """`holder` with `value` at the path, unless something is there already."""
    if not path:
        return value if holder is None else holder
    head, _, rest = path.partition(".")
    if holder is None:
        return {head: _filled(None, rest, value) if rest else value}
    if not isinstance(holder, dict) or (not rest and holder.get(head) is not None):
        return holder
    return holder | {head: _filled(holder.get(head), rest, value)}


def _parsed(candidate: Json) -> Json:
    """Parse JSON text in a candidate's answer, as is done for production's output, so that the two can be compared."""
    if isinstance(candidate, dict):
        return {key: _parsed(value) for key, value in candidate.items()}
    return parse_cell(candidate)


def _cell(row: Row, column: str | None, real: tuple[str, ...] = ()) -> Json:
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
