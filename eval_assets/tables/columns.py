"""The column mapper: finds our fields, such as `input` or `expected.team`, in the columns of a user's file or table.

A `columns` setting has our field on the left and the user's column on the right. `RowFields` checks such a setting and
completes it from a header. `ColumnMapper` then applies it to each row.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from rapidfuzz.distance import OSA

from eval_assets.errors import BadInput, suggest
from eval_assets.model import Json
from eval_assets.support.limits import MAX_DEPTH
from eval_assets.support.numerals import as_written
from eval_assets.tables.cells import fold_name, parse_cell

_ABSENT = object()
_KEY_AND_VALUE = re.compile(r"(\w+)[\w.]*:\S")
"""What YAML makes of `{expected:urgent}`."""
_INDEX_IN_BRACKETS = re.compile(r"\[(-?\d+)\]")


@dataclass(frozen=True)
class RowFields:
    """The fields that one kind of row can have: a dataset's case, a recorded trial or a production request."""

    names: tuple[str, ...]
    nested: tuple[str, ...]
    """The fields that may also be given in parts, such as `expected.team`."""
    guarded: tuple[str, ...] = ()
    """The fields that change a result, so that a column with nearly their name is refused as a likely typo."""

    def check(self, columns: Collection[str], *, allow_whole_and_parts: bool = False) -> None:
        """Raise ValueError unless each key of a `columns` setting is a field, or a part of a nested field."""
        for key in columns:
            root, dot, rest = key.partition(".")
            if root not in self.names or (dot and (root not in self.nested or "" in rest.split("."))):
                valid = [*self.names, *(f"{name}.{rest or 'NAME'}" for name in self.nested)]
                raise ValueError(
                    f"unknown key '{key}'. Our name goes on the left and the column's on the right. "
                    + suggest(key, valid)
                )
            part = next((other for other in columns if other.startswith(f"{key}.")), None)
            if part and not allow_whole_and_parts:
                raise ValueError(f"`{key}` is mapped whole and also in parts, by `{part}`. Keep one of them.")

    def wanted(self, columns: Mapping[str, str | None]) -> list[str]:
        """The column names to look for in a header: those of the fields, and those that `columns` maps."""
        return [*self.names, *filter(None, columns.values())]

    def field_of(self, column: str) -> str | None:
        """The field that a column is named after, such as `expected.team` for `Expected.Team`, or None."""
        written, *parts = (part.strip() for part in column.split("."))
        root = self._by_folded_name.get(fold_name(written))
        if root is None or (parts and root not in self.nested):
            return None
        if not all(parts) or len(parts) > MAX_DEPTH:
            raise ValueError(f"the column '{column[:60]}' is not a usable path. Name it like `{root}.team`.")
        if not written.islower():
            # The whole header was capitalised, so `Team` means `team`. A key such as `firstName` keeps its capitals.
            parts = [p.lower() if p in (p.upper(), p.title(), p.capitalize()) else p for p in parts]
        return ".".join([root, *parts])

    def complete(self, columns: Mapping[str, str], present: Collection[str]) -> dict[str, str]:
        """`columns`, plus each `present` column that is named after a field.

        This suits rows that differ in their keys, as in JSON, so a mapped column need not be present. Raises
        ValueError for two columns with one meaning, and for a likely typo of a guarded field.
        """
        mapping = {name: column for name, column in columns.items() if column}
        unknown = []
        for column in _unmapped(present, columns):
            name = self.field_of(column)
            if name is None:
                unknown.append(column)
            elif name not in columns and _root(name) not in columns and mapping.setdefault(name, column) != column:
                raise ValueError(f"the columns '{mapping[name]}' and '{column}' both stand for `{name}`. Keep one.")
        found = set(map(_root, mapping))
        for column in unknown:
            if (joined := _KEY_AND_VALUE.match(column)) and joined[1] in self.guarded and joined[1] not in columns:
                raise ValueError(f"'{column[:60]}' is read as one name. Put a space after its colon, or rename it.")
            root, dot, rest = column.partition(".")
            for name in self.guarded:
                could_fill = name not in columns and (name in self.nested if dot else name not in found)
                if could_fill and OSA.distance(fold_name(root), fold_name(name)) <= (2 if len(name) > 6 else 1):
                    raise ValueError(_would_be_ignored(column, name + dot + rest))
        return mapping

    def resolve(self, columns: Mapping[str, str | None], present: Collection[str], where: str) -> dict[str, str]:
        """The column of each field, spelt as in `present`, for a source whose columns are all known in advance.

        A field that `columns` does not mention takes the column of its own name. Raises BadInput, naming `where`, if
        a mapped column is missing.
        """
        mapping = {}
        for name, written in columns.items():
            if written is None:
                continue
            if (column := find_column(written, present)) is None:
                hint = suggest(written, present)
                raise BadInput(f"{where} has no column '{written}', which columns.{name} names. {hint}")
            mapping[name] = column
        mentioned, taken = set(map(_root, columns)), set(mapping.values())
        for name in self.names:
            if name in mentioned:
                continue
            if (column := find_column(name, present)) and column not in taken:
                mapping[name] = column
            elif name in self.nested:
                parts = (each for each in present if each.lower().startswith(f"{name}."))
                mapping |= {name + each[len(name) :]: each for each in parts}
        return mapping

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        return {fold_name(name): name for name in self.names}


class ColumnMapper:
    """Renames a row's cells to our fields: with `{"expected.team": "domain"}` it gives `{"expected": {"team": ...}}`.

    A column may be a dotted path into nested JSON. Both methods raise ValueError if two columns contradict each other.
    """

    def __init__(self, columns: Mapping[str, str]) -> None:
        self._columns = [(column, _root(name), name.split(".")) for name, column in columns.items()]

    def select(self, row: Mapping[str, Json]) -> dict[str, Json]:
        """The cells exactly as they are. A field whose cells are all None is left out."""
        fields: dict[str, Json] = {}
        for column, _, keys in self._columns:
            if (value := cell_at(row, column)) is not None:
                _put(fields, keys, value)
        return fields

    def read(self, row: Mapping[str, Json], *, parse: bool = True, keep_spelling: bool = False) -> dict[str, Json]:
        """The cells as the fields of a case or a trace. A blank field is left out; a blank part of an input is None.

        With `parse`, JSON text under `input`, `expected` and `output` becomes an object or a list. Switch it off for
        rows that come from JSON, where text is meant as text. With `keep_spelling`, a number such as 3.10 in a list
        under `expected` is that text. YAML needs this, since people write ids there without quotes.
        """
        fields: dict[str, Json] = {}
        parts: list[tuple[list[str], Json]] = []
        has_input_parts = False
        for column, root, keys in self._columns:
            value = row[column] if column in row else cell_at(row, column)
            if isinstance(value, str):
                if root not in ("input", "output") and not value.strip():
                    value = None
                elif parse and root in ("input", "expected", "output"):
                    try:
                        value = parse_cell(value, strict=root == "expected")
                    except ValueError as error:
                        cure = "Mend it, or put ' before it to keep it as text."
                        raise ValueError(f"'{column}' {error}. {cure}") from None
            elif value is not None and root in ("id", "tenant", "tags", "expected"):
                value = as_written(_with_items_as_written(value) if keep_spelling else value)
            if len(keys) == 1:
                if value is not None:
                    fields[root] = value
            elif root == "input":
                has_input_parts |= value is not None
                parts.append((keys, value))
            elif value is not None:
                parts.append((keys, value))
        keep_blank_parts = has_input_parts and "input" not in fields
        for keys, value in parts:
            if value is not None or keep_blank_parts:
                _put(fields, keys, value)
        return fields


class UnseenColumns:
    """Finds the mapped columns and paths that no row has. A JSON row may omit an empty key, so one row cannot tell."""

    def __init__(self, columns: Mapping[str, str]) -> None:
        self.columns = dict(columns)
        """Those that no row had so far, by our name."""
        self._examples: list[Mapping[str, Json]] = []

    def look_in(self, row: Mapping[str, Json]) -> None:
        if self.columns:
            self.columns = {name: column for name, column in self.columns.items() if not has_column(row, column)}
            if len(self._examples) < 20:
                self._examples.append(row)

    def refuse(self, where: str) -> None:
        """Raise BadInput if there were rows, and none had one of the columns."""
        for name, column in self.columns.items():
            if self._examples:
                raise BadInput(f"{where}: {missing_column(name, column, self._examples)}")


def path_start(path: str) -> str:
    """The column that a path leads into: `messages` for `messages.-1.content` or `messages[-1].content`."""
    return _root(_dotted(path))


def is_mapped(columns: Mapping[str, str | None], field: str) -> bool:
    """Whether `columns` gives a column to the field or to any part of it."""
    return any(column and _root(name) == field for name, column in columns.items())


def find_column(name: str, present: Collection[str]) -> str | None:
    """The column of that name, whatever its letter case and spacing; or the name itself, if it is a path into one."""
    if name in present:
        return name
    alike = next((each for each in present if fold_name(each) == fold_name(name)), None)
    return alike or (name if path_start(name) in present else None)


def cell_at(row: Mapping[str, Json], column: str) -> Json:
    """The value in a column or at a path; None if the row has neither. In a list, `-1` is the last item."""
    value = row[column] if column in row else _find(row, column)
    return None if value is _ABSENT else value


def has_column(row: Mapping[str, Json], column: str) -> bool:
    """Whether the row has the column or the dotted path, blank or not."""
    return column in row or _find(row, column) is not _ABSENT


def missing_column(name: str, column: str, rows: Iterable[Mapping[str, Json]]) -> str:
    """The message for a mapped column that does not exist. It suggests the nearest name among those in `rows`."""
    known = {path for row in rows for path in _paths(row, _dotted(column).count("."))}
    named_by = "`personal` names" if name.startswith("personal.") else f"`columns` names for `{name}`"
    return f"there is no column '{column}', which {named_by}. {suggest(column, known)}"


def refuse_overlooked(lacking: Collection[str], present: Collection[str], columns: Mapping[str, str]) -> None:
    """Raise ValueError if an unmapped column starts with the name of a `lacking` field, as `tenant_id` does."""
    for column in _unmapped(present, columns):
        first_word = re.split(r"[\W_]|(?<=[a-z])(?=[A-Z])", column)[0].lower()
        if first_word in lacking:
            raise ValueError(_would_be_ignored(column, first_word))


def _with_items_as_written(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _with_items_as_written(part) for key, part in value.items()}
    return [as_written(_with_items_as_written(each)) for each in value] if isinstance(value, list) else value


def _root(name: str) -> str:
    return name.partition(".")[0]


def _unmapped(present: Collection[str], columns: Mapping[str, str]) -> list[str]:
    mapped = {fold_name(column) for column in columns.values() if column}
    return [column for column in present if fold_name(column) not in mapped]


def _would_be_ignored(column: str, name: str) -> str:
    return (
        f"the column '{column}' would be ignored. If it means `{name}`, rename it or set "
        f"`columns: {{{name}: {column}}}`. If not, set `columns: {{{name}: ''}}`."
    )


def _dotted(path: str) -> str:
    return _INDEX_IN_BRACKETS.sub(r".\1", path) if "[" in path else path


def _find(value: Json, path: str) -> Json:
    value = parse_cell(value)
    head, _, rest = _dotted(path).partition(".")
    if isinstance(value, list) and head.removeprefix("-").isdecimal() and -len(value) <= int(head) < len(value):
        return _find(value[int(head)], rest) if rest else value[int(head)]
    if not isinstance(value, Mapping):
        return _ABSENT
    if path in value:
        return value[path]
    if head not in value:
        keys = {fold_name(key): key for key in value}
        if fold_name(path) in keys:
            return value[keys[fold_name(path)]]
        if fold_name(head) not in keys:
            return _ABSENT
        head = keys[fold_name(head)]
    return _find(value[head], rest)


def _put(holder: dict[str, Json], keys: list[str], value: Json) -> None:
    for depth, key in enumerate(keys[:-1], 1):
        inner = holder.get(key)
        if not isinstance(inner, dict | None):
            if value is None:
                return
            raise ValueError(f"both `{'.'.join(keys[:depth])}` and `{'.'.join(keys)}` are filled in. Keep one.")
        holder[key] = dict(inner or {})  # a copy, as the row's own objects may be mapped twice
        holder = holder[key]
    if holder.get(keys[-1]) is None:
        holder[keys[-1]] = value
    elif value is not None and holder[keys[-1]] != value:
        raise ValueError(f"two columns give `{'.'.join(keys)}` different values. Keep one.")


def _paths(value: Json, depth: int) -> Iterable[str]:
    value = parse_cell(value)
    items = value.items() if isinstance(value, Mapping) else enumerate(value[:3]) if isinstance(value, list) else ()
    for key, inner in items:
        yield str(key)
        if depth:
            yield from (f"{key}.{path}" for path in _paths(inner, depth - 1))
