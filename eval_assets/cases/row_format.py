"""Lays a case out as a row under the columns that a dataset already has."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict

from eval_assets.cases.reading import CASE_FIELDS
from eval_assets.model import Case, Json
from eval_assets.tables.cells import fold_name


class RowFormat:
    """Turns a case back into a row of a file with these keys.

    Raises ValueError if the file has no column for a value.
    """

    def __init__(self, keys: Collection[str], columns: Mapping[str, str], *, table: bool) -> None:
        self._keys = {fold_name(key): key for key in keys}
        self._columns = columns
        self._mapping = CASE_FIELDS.complete(columns, keys)
        self._table = table

    def row(self, case: Case) -> dict[str, Json]:
        turns = [{key: value for key, value in asdict(turn).items() if value not in (None, ())} for turn in case.turns]
        plain_tags = self._table and not any(re.search(r"[,;|\[\]{}]", tag) for tag in case.tags)
        values = {
            "id": case.id or None,
            **self._parts("input", case.input),
            **self._parts("expected", case.expected),
            "tags": (", ".join(case.tags) if plain_tags else list(case.tags)) or None,
            "tenant": case.tenant,
            "must_pass": case.must_pass or None,
            "checks": list(case.checks) or None,
            "turns": turns or None,
            "source": case.source or None,
            "source_id": case.source_id,
            "reason": case.reason or None,
        }
        row: dict[str, Json] = {}
        for name, value in values.items():
            if value is None:
                continue
            if column := self._column(name):
                self._put(row, column, value)
            elif name not in ("id", "source", "reason"):
                raise ValueError(f"`columns` leaves the file no column for `{name}`. Map one to it.")
        if not self._keys:  # a mapped column that the new file lacked would be refused on reading
            for name, column in self._mapping.items():
                if values.get(name) is None:
                    self._put(row, column, None)
        return row

    def _column(self, name: str) -> str | None:
        if name in self._mapping:
            return self._mapping[name]
        taken = name in self._columns or fold_name(name) in map(fold_name, self._mapping.values())
        return None if taken else name

    def _parts(self, root: str, value: Json) -> dict[str, Json]:
        """Split an object into a column for each part if that reads back the same. Otherwise keep it in one column."""
        known = [name for name in self._mapping if name.startswith(f"{root}.")]
        if not isinstance(value, dict) or root in self._columns:
            return {root: value}
        spelling = fold_name if root == "expected" else str
        names = {spelling(name): name for name in known}
        # A new `input.*` column would add a blank part to the input of every row that is there.
        may_add = self._table and root not in self._mapping and (root == "expected" or not self._keys)
        parts: dict[str, Json] = {}
        for name, part in _split_by_columns(value, root, known):
            column = names.setdefault(spelling(name), name) if may_add else names.get(spelling(name))
            text = part.strip() if isinstance(part, str) else None
            survives = text != "" and (not self._table or text is not None or isinstance(part, dict | list))
            if not name or not column or column in parts or not survives:
                return {root: value}
            if column == name and CASE_FIELDS.field_of(name) != name:
                return {root: value}
            parts[column] = part
        return parts or {root: value}

    def _put(self, row: dict[str, Json], column: str, value: Json) -> None:
        head, *rest = column.split(".")
        if fold_name(column) in self._keys or not rest or (self._table and fold_name(head) not in self._keys):
            row[self._keys.get(fold_name(column), column)] = value
        else:
            head = self._keys.get(fold_name(head), head)
            row[head] = _nested(row.get(head), rest, value)


def _split_by_columns(value: dict[str, Json], name: str, known: Collection[str]) -> Iterator[tuple[str, Json]]:
    """The parts of an object by dotted name, split only as deep as the file's columns go.

    A key that cannot be a column's name gives an empty name.
    """
    for key, part in value.items():
        inner = f"{name}.{key}"
        if not re.fullmatch(r"\w+(?:[ -]\w+)*", key):
            yield "", part
        elif isinstance(part, dict) and part and any(each.startswith(f"{inner}.") for each in known):
            yield from _split_by_columns(part, inner, known)
        elif part is not None:
            yield inner, part


def _nested(holder: Json, keys: list[str], value: Json) -> Json:
    if not keys:
        return value
    if keys[0].isdecimal() and isinstance(holder, list | None):
        index, items = int(keys[0]), list(holder or ())
        items += [None] * (index + 1 - len(items))
        items[index] = _nested(items[index], keys[1:], value)
        return items
    holder = holder if isinstance(holder, dict) else {}
    return holder | {keys[0]: _nested(holder.get(keys[0]), keys[1:], value)}
