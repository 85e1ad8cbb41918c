"""Finds the values whose caption is neither their key nor the words before them, as in a form, table or chat.

The caption is the value's cue: `DOB` above a column says that its dates are dates of birth, and so does a question.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile, groupby, pairwise, takewhile

from eval_assets.model import Json

_VALUE_KEY = re.compile(r"(?:field|string|text)?[ _-]?(?:val|values?|answers?|response|content|text)", re.IGNORECASE)
_CAPTION_KEY = re.compile(r"(?:field|param(?:eter)?)?[ _-]?(?:|name|key|label|question|title|id|type)", re.IGNORECASE)
_TYPE_KEY = re.compile(r"(\w{1,30}?)[ _-]?(?:type|kind)", re.IGNORECASE)
_NUMBER_KEY = re.compile(r"(\w{1,30}?)[ _-]?(?:id|number|no|num|value)", re.IGNORECASE)
_COLUMNS_KEY = re.compile(r"(?:col|column|header|field|key)(?:s|_?names)?")
_OF_A_PERSON = re.compile(
    r"(?<![a-z])(?:d\.?o\.?b|birth|born|passport|nationality|ssn|national.insurance|nhs|next.of.kin)", re.IGNORECASE
)
_CAPTION = re.compile(r"[^\W\d][^\d\n]{1,59}")
_SPEAKER = re.compile(r"\A(?:\[[^\]]{1,30}\] ?)?(?:[\w *]{1,20}:\*{0,2} )?")
_PADDED_PAIR = re.compile(r"^([^\W\d][\w ]{1,40}?) {2,}+(\S.*)", re.MULTILINE)
"""A line such as pandas prints for one row: `password      Bluebell19`."""
_HEADINGS = (re.compile(r"\S+(?: \S+)*"), re.compile(r"\S+"))
"""Two spaces lie between the headings of a printed table or, where none has a space of its own, perhaps only one."""
_SEPARATORS = ("\t", "|", ";", ",")


def captioned_values(value: Json) -> Iterator[tuple[str, Json]]:
    """Each caption with its value, at the top level of `value`."""
    if isinstance(value, dict):
        captions = [each for key, each in value.items() if _CAPTION_KEY.fullmatch(str(key)) and _is_caption(each)]
        values = [each for key, each in value.items() if _VALUE_KEY.fullmatch(str(key))]
        yield from ((caption, each) for caption in captions for each in values)
        yield from _name_in_record(value.items())
        yield from _after_their_types(value)
        yield from _under_listed_columns(value)
        yield from _in_indexed_columns(value)
    elif isinstance(value, list):
        yield from _in_table([row for row in value if isinstance(row, list)])
        yield from _replies([said for each in value if (said := _said_in(each))])
    elif isinstance(value, str) and "\n" in value:
        for separator in (each for each in _SEPARATORS if each in value):
            for table in _tables_in(value, separator):
                yield from _in_table(table)
        for table in _aligned_tables_in(value.splitlines()):
            yield from _in_table(table)
        yield from ((line[1], re.split(" {2,}", line[2])) for line in _PADDED_PAIR.finditer(value))
        yield from _replies([_SPEAKER.sub("", line) for each in value.splitlines() if (line := each.strip())])


def _name_in_record(fields: Iterable[tuple[Json, Json]]) -> list[tuple[str, Json]]:
    """A bare `Name` may be a product's or a tool's. Beside a field such as `DOB`, it is a person's."""
    by_caption = {str(caption).lower(): each for caption, each in fields}
    is_person = "name" in by_caption and any(map(_OF_A_PERSON.search, by_caption))
    return [("full name", by_caption["name"])] if is_person else []


def _record(captions: Iterable[Json], cells: Iterable[Json]) -> list[tuple[str, Json]]:
    """The values of one row, each with its caption."""
    fields = [(str(caption), cell) for caption, cell in zip(captions, cells, strict=False) if caption]
    return fields + _name_in_record(fields)


def _after_their_types(fields: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    """As in `{"doc_type": "passport", "doc_number": "562290417"}`."""
    kinds = {found[1].lower(): each for key, each in fields.items() if (found := _TYPE_KEY.fullmatch(str(key)))}
    for key, each in fields.items() if kinds else ():
        if (found := _NUMBER_KEY.fullmatch(str(key))) and _is_caption(kind := kinds.get(found[1].lower())):
            yield str(kind), each


def _under_listed_columns(fields: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    """As in `{"columns": ["name", "dob"], "rows": [[...]]}`. A column may also be an object with a `name`."""
    lists = {str(key).lower(): each for key, each in fields.items() if isinstance(each, list)}
    for columns in (each for key, each in lists.items() if _COLUMNS_KEY.fullmatch(key)):
        header = [each.get("name") if isinstance(each, dict) else each for each in columns]
        for rows in lists.values():
            for row in (each for each in rows if isinstance(each, list)):
                yield from _record((name if _is_caption(name) else "" for name in header), row)


def _in_indexed_columns(fields: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    """As pandas writes a table: each column is an object with the same keys, which are the rows' index."""
    indexes = {tuple(each) if isinstance(each, dict) else () for each in fields.values()}
    if len(fields) > 1 and len(indexes) == 1 and indexes != {()}:
        yield from _record(fields, ([*column.values()] for column in fields.values()))


def _said_in(message: Json) -> str:
    """The text of a chat message, whose content may be a list of parts."""
    if isinstance(message, dict):
        return _said_in(message.get("content") or message.get("parts") or message.get("text") or message.get("message"))
    if isinstance(message, list):
        return " ".join(map(_said_in, message))
    return message if isinstance(message, str) else ""


def _replies(turns: Sequence[str]) -> Iterator[tuple[str, Json]]:
    """Each turn that follows a question or a request, with that as its caption."""
    return ((asked, reply) for asked, reply in pairwise(turns) if re.search(r"\?|:\Z|\byour\b", asked[-80:]))


def _in_table(rows: Sequence[Sequence[Json]]) -> Iterator[tuple[str, Json]]:
    """A table has its captions in its first row or, if it has two columns, perhaps in the first of those."""
    pairs = [row for row in rows if len(row) == 2 and _is_caption(row[0])]
    yield from _record((row[0] for row in pairs), (row[1] for row in pairs))
    header, *body = [*dropwhile(lambda row: not _is_header(row), rows)] or [[]]
    for row in body:
        yield from _record(header, row)


def _is_header(row: Sequence[Json]) -> bool:
    return sum(map(_is_caption, row)) > len(row) / 2 and all(isinstance(cell, str) for cell in row)


def _is_caption(value: Json) -> bool:
    return isinstance(value, str) and _CAPTION.fullmatch(value) is not None


def _tables_in(text: str, separator: str) -> Iterable[list[list[str]]]:
    """Each run of two or more lines that have the same number of cells."""
    rows = (_cells(line, separator) for line in text.splitlines())
    runs = (list(run) for width, run in groupby(rows, len) if width > 1)
    return (run for run in runs if len(run) > 1)


def _aligned_tables_in(lines: Sequence[str]) -> Iterator[list[list[str]]]:
    """Each table whose columns are lined up with spaces, as pandas, tabulate and database shells print them."""
    lines = [line for line in lines if line.strip(" -=")]
    at = 0
    while at < len(lines) - 1:
        tables: list[list[list[str]]] = []
        if "  " in lines[at] + lines[at + 1] and not re.search(r"[.,:?]|\b\d", lines[at]):
            for heading in _HEADINGS:
                spans = [each.span() for each in heading.finditer(lines[at])]
                for edges in ([start for start, _ in spans[1:]], [end + 1 for _, end in spans[:-1]]):
                    rows = (_cut_at(edges, lines[number]) for number in range(at, len(lines)))
                    tables.append([*takewhile(bool, rows)])
        yield from (table for table in tables if len(table) > 1)
        at += max([1, *map(len, tables)])


def _cut_at(edges: Sequence[int], line: str) -> list[str]:
    """The line's cells. It has none unless a space stands before each edge."""
    if not edges or any(line[edge - 1 : edge] != " " for edge in edges):
        return []
    return [line[start:end].strip() for start, end in pairwise([0, *edges, len(line)])]


def _cells(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        for row in csv.reader([line.strip(" |")], delimiter=separator, skipinitialspace=True):
            return [cell.strip(" *") for cell in row]
    return []
