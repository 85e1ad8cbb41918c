"""Streams the records of a file, whatever holds them: JSON Lines, a JSON document of any size, CSV or Parquet."""

import gzip
import json
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from eval_assets.errors import BadInput
from eval_assets.model import Json
from eval_assets.tables.json_stream import Decoder, JsonStream
from eval_assets.tables.rows import read_rows

MAX_RECORD = 32 * 1024**2
"""Characters in one line, or in one item of a document's list."""

BROKEN = "cut-off or broken records"
TOO_LARGE = "records over 32 MB"
_CHUNK = 1024**2
_LISTS = ("data", "resourceSpans", "batches")
# Only Langfuse exports tables. Naming its columns finds them in any letter case, and below a title.
_COLUMNS = (
    *("id", "traceId", "projectId", "parentObservationId", "userId", "type", "name", "level", "statusMessage"),
    *("timestamp", "startTime", "endTime", "updatedAt", "latency", "input", "output", "metadata", "bookmarked"),
    *("model", "providedModelName", "usageDetails", "costDetails", "totalCost", "calculatedTotalCost"),
    *("source", "value", "stringValue", "dataType"),
)
_ENVELOPE = {*_LISTS, "meta", "total", "limit", "offset", "errors"}
_DOCUMENT = re.compile(r'\s*(?:\[\s*[{\]]|\{[ \t]*\n|\{.*[\[{,][ \t]*\n[ \t]+["{])')
_LONG_ENVELOPE = re.compile(rf'\s*\{{\s*"(?:{"|".join(_ENVELOPE)})"')

_DECODER = Decoder(
    parse_constant=lambda _: None, parse_float=lambda text: each if math.isfinite(each := float(text)) else None
)


def loads(text: str) -> Json:
    """JSON that can be stored again: logs hold NaN, and emoji that were cut in half."""
    return _DECODER.decode(text)


def records(path: Path, skipped: Counter[str]) -> Iterator[tuple[str, Json]]:
    """Each record with its place, such as `line 7`. Lists and the envelopes of APIs are opened."""
    name = path.name.lower()
    try:
        if name.endswith(".parquet"):
            yield from _parquet(path)
        elif name.removesuffix(".gz").endswith((".csv", ".tsv")):
            yield from ((place.removeprefix(path.name).strip(), row) for place, row in read_rows(path, _COLUMNS))
        else:
            opener = gzip.open if name.endswith(".gz") else open
            with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
                yield from _document(file) if _is_document(file) else _lines(file, skipped)
    except OverflowError:
        skipped[TOO_LARGE] += 1
    except (ValueError, RecursionError, EOFError, zlib.error, gzip.BadGzipFile, BadInput):
        skipped[BROKEN] += 1
    except OSError:
        skipped["files that could not be opened"] += 1


def _is_document(file: IO[str]) -> bool:
    """Whether the file is not JSON Lines, or is one line too long to hold."""
    head = file.read(4096)
    file.seek(0)
    one_long_line = _LONG_ENVELOPE.match(head) and len(file.readline(_CHUNK)) == _CHUNK
    file.seek(0)
    return bool(one_long_line or _DOCUMENT.match(head))


def _lines(file: IO[str], skipped: Counter[str]) -> Iterator[tuple[str, Json]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD), ""), 1):
        if len(line) == MAX_RECORD and not line.endswith("\n"):
            while line and not line.endswith("\n"):
                line = file.readline(_CHUNK)
            skipped[TOO_LARGE] += 1
        elif not line.isspace():
            try:
                record = loads(line)
            except (ValueError, RecursionError):
                skipped[BROKEN] += 1
                continue
            lists = isinstance(record, dict) and record.keys() <= _ENVELOPE and [record.get(key) for key in _LISTS]
            for item in next((each for each in lists or () if isinstance(each, list)), [record]):
                yield f"line {number}", item


def _parquet(path: Path) -> Iterator[tuple[str, Json]]:
    from pyarrow.parquet import ParquetFile  # type: ignore[import-untyped, unused-ignore]

    with ParquetFile(path, buffer_size=_CHUNK, pre_buffer=False) as file:
        rows = (row for batch in file.iter_batches(batch_size=64) for row in batch.to_pylist(maps_as_pydicts="lossy"))
        for number, row in enumerate(rows, 1):
            yield f"row {number}", loads(json.dumps(row, default=str))


def _document(file: IO[str]) -> Iterator[tuple[str, Json]]:
    """JSON values in sequence, of which only one item of a list is in memory at a time."""
    stream = JsonStream(iter(lambda: file.read(_CHUNK), ""), _DECODER, MAX_RECORD)
    items = (item for first in iter(stream.peek, "") for item in (_items if first == "[" else _opened)(stream))
    return ((f"record {number}", item) for number, item in enumerate(items, 1))


def _opened(stream: JsonStream) -> Iterator[Json]:
    """The items of an API's envelope, or else the object itself."""
    members: dict[str, Json] = {}
    is_envelope = False
    for _ in _members(stream, "{", "}"):
        key = str(stream.value())
        _expect(stream, ":")
        if stream.peek() == "[" and key in _LISTS and members.keys() <= _ENVELOPE:
            is_envelope = True
            yield from _items(stream)
        else:
            members[key] = stream.value()
    if not is_envelope:
        yield members


def _items(stream: JsonStream) -> Iterator[Json]:
    return (stream.value() for _ in _members(stream, "[", "]"))


def _members(stream: JsonStream, opening: str, closing: str) -> Iterator[None]:
    """Move the stream to each member of a list or an object in turn. The caller reads the member."""
    _expect(stream, opening)
    while not stream.take(closing):
        yield
        if stream.peek() != closing:
            _expect(stream, ",")


def _expect(stream: JsonStream, mark: str) -> None:
    if not stream.take(mark):
        raise ValueError(f"expected {mark}")
