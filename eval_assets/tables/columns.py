"""Applies a `columns` mapping, from our names to a file's or a table's own, to a row."""

from collections.abc import Iterable, Mapping

from eval_assets.errors import suggest
from eval_assets.model import Json
from eval_assets.support.numerals import as_written
from eval_assets.tables.cells import fold_name, parse_cell

_ABSENT = object()


def apply_columns(row: Mapping[str, Json], columns: Mapping[str, str], *, parse: bool = True) -> dict[str, Json]:
    """The row under our names: `{"expected.team": "domain"}` gives `{"expected": {"team": ...}}`.

    A column may be a dotted path into nested JSON. A name with nothing in it is left out, but the blank parts of an
    input that has any are None. With `parse`, text that is JSON becomes an object or a list under `input`, `expected`
    and `output`; switch it off where the rows come from JSON, whose text is meant as text. Raises ValueError.
    """
    mapped: dict[str, Json] = {}
    parts: list[tuple[str, str, Json]] = []
    for name, column in columns.items():
        value = row[column] if column in row else _find(row, column)
        root, _, rest = name.partition(".")
        if value is _ABSENT:
            value = None
        elif isinstance(value, str):
            if not value.strip() and root not in ("input", "output"):
                value = None
            elif parse and root in ("input", "expected", "output"):
                try:
                    value = parse_cell(value, strict=root == "expected")
                except ValueError as error:
                    raise ValueError(f"'{column}' {error}. Mend it, or put ' before it to keep it as text.") from None
        elif root in ("id", "tenant", "tags", "expected"):
            value = as_written(value)
        if rest:
            parts.append((root, rest, value))
        elif value is not None:
            mapped[name] = value
    padded = "input" not in mapped and any(root == "input" and value is not None for root, _, value in parts)
    for root, rest, value in parts:
        if value is not None or (padded and root == "input"):
            _put(mapped, [root, *rest.split(".")], value)
    return mapped


def has_column(row: Mapping[str, Json], column: str) -> bool:
    """Whether the row has the column or the dotted path, blank or not."""
    return column in row or _find(row, column) is not _ABSENT


def missing_column(name: str, column: str, rows: Iterable[Mapping[str, Json]]) -> str:
    """The sentences that refuse a mapped column, with the nearest that some of these rows have."""
    known = {path for row in rows for path in _paths(row, column.count("."))}
    return f"there is no column '{column}', which `columns` names for `{name}`. {suggest(column, known)}"


def _find(value: Json, path: str) -> Json:
    value = parse_cell(value)
    head, _, rest = path.partition(".")
    if isinstance(value, list) and head.isdecimal() and int(head) < len(value):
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
