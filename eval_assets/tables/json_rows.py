"""Reads JSON without losing anything in silence, and streams the objects of a JSON or JSON Lines file."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.model import Json
from eval_assets.support.limits import MAX_CELL_BYTES, MAX_DEPTH, too_deep
from eval_assets.support.numerals import spelled_float
from eval_assets.tables.files import MARKDOWN_FENCE, blocks, megabytes, no_rows_under
from eval_assets.tables.json_stream import Decoder, JsonStream

_TOO_DEEP = f"lists and objects are nested more than {MAX_DEPTH} deep. Flatten them"


def loads(text: str) -> Json:
    """The one value that `text` is. Raises ValueError."""
    return _DECODER.decode(text)


def json_rows(
    path: Path, max_bytes: int | None = None, key: str | None = None
) -> Iterator[tuple[str, dict[str, Json]]]:
    """The objects of a file that holds a list of them, or one after another, whatever its extension says.

    `key` is the dotted path of that list, in a file that is one object.
    """
    name, stream = path.name, JsonStream(blocks(path, max_bytes), _DECODER, MAX_CELL_BYTES)
    last_line = 0
    try:
        for number, mark in enumerate(_starts_under(stream, key) if key else _starts(stream), 1):
            if mark == "`":
                raise ValueError(MARKDOWN_FENCE)
            if mark in "#/":
                raise ValueError("this line is a comment, which JSON does not allow. Remove it")
            if mark != "{":
                raise ValueError('a row must be a JSON object, such as {"input": "..."}. Mend or remove what is here')
            place = f"{name} line {stream.line}" + (f", row {number}" if stream.line == last_line else "")
            last_line = stream.line
            yield place, stream.value()
        return
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        where = f" on line {error.lineno}" if error.lineno != stream.line else ""
        fault = f"the row is not valid JSON ({cause}{where}). Check its double quotes, commas and brackets"
    except OverflowError:
        fault = (
            f"the row is larger than {megabytes(MAX_CELL_BYTES)}. Shorten it or, if it holds the rows, set `rows_key`"
        )
    except ValueError as error:
        fault = str(error)
    raise BadInput(f"{name} line {stream.line}: {fault}.")


def _starts(stream: JsonStream) -> Iterator[str]:
    """Move the stream to the start of each row in turn, and yield that row's first character."""
    while mark := stream.peek():
        if mark == "[":
            yield from _starts_in_list(stream)
        else:
            yield mark


def _starts_in_list(stream: JsonStream) -> Iterator[str]:
    stream.take("[")
    while not stream.take("]"):
        if not (mark := stream.peek()):
            raise ValueError("the list of rows is never closed, so the file may be cut off. Export it again")
        yield mark
        if not stream.take(",") and stream.peek() not in ("]", ""):
            raise ValueError("a comma is missing between two rows. Add it")


def _starts_under(stream: JsonStream, key: str) -> Iterator[str]:
    """Like `_starts`, for the list at a dotted path. The object's other values are passed over."""
    lists = 0

    def walk(path: str) -> Iterator[str]:
        nonlocal lists
        if path == key and stream.peek() == "[":
            lists += 1
            yield from _starts_in_list(stream)
        elif (not path or key.startswith(f"{path}.")) and stream.take("{"):
            while not stream.take("}"):
                if stream.peek() != '"' or not (name := stream.value(), stream.take(":"))[1]:
                    raise ValueError("the object around the rows is not valid JSON, or is cut off. Export it again")
                yield from walk(f"{path}.{name}" if path else name)
                stream.take(",")
        elif path and stream.peek():
            stream.value()

    yield from walk("")
    if not lists:
        raise ValueError(no_rows_under(key))
    if lists > 1 or stream.peek():
        raise ValueError(f"with `rows_key`, the file must be one object that has '{key}' once. Remove the rest")


class _DepthLimitedDecoder(Decoder):
    """Refuses JSON that is nested deeper than the limit."""

    def raw_decode(self, s: str, idx: int = 0) -> tuple[Json, int]:
        try:
            value, end = super().raw_decode(s, idx)
        except RecursionError:
            raise ValueError(_TOO_DEEP) from None
        may_be_deep = end - idx > 2 * MAX_DEPTH and s.count("[", idx, end) + s.count("{", idx, end) > MAX_DEPTH
        if may_be_deep and too_deep(value):
            raise ValueError(_TOO_DEEP)
        return value, end


def _mapping(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        for key, value in pairs:
            if mapping[key] != value:
                raise ValueError(f"the key '{key[:60]}' appears twice with different values. Keep one")
    return mapping


def _float(text: str) -> float | None:
    if text == "NaN":  # how Python and pandas write a missing value
        return None
    if not math.isfinite(value := spelled_float(text)):
        raise ValueError("a number is infinite. Write null, or put it in double quotes")
    return value


def _integer(text: str) -> int | str:
    # Past this, Python may refuse to convert between a number and its digits.
    return int(text) if len(text) < 640 else text


_DECODER = _DepthLimitedDecoder(
    object_pairs_hook=_mapping, parse_float=_float, parse_int=_integer, parse_constant=_float
)
