"""Decides which of a dataset's columns gives which part of a case."""

import re
from collections.abc import Collection, Mapping

from rapidfuzz.distance import OSA

from eval_assets.errors import BadInput, suggest
from eval_assets.support.limits import MAX_DEPTH
from eval_assets.tables.cells import fold_name

NAMES = (
    *("id", "input", "input_file", "expected", "tags", "tenant", "must_pass", "checks", "turns"),
    *("source", "source_id", "reason"),
)
_WITH_PARTS = ("input", "input_file", "expected")
_GUARDED = ("input", "expected", "tags", "tenant", "must_pass", "checks", "turns")
"""To overlook one of these columns would change a result."""

_BY_FOLD = {fold_name(name): name for name in NAMES}


def check_columns(columns: Mapping[str, str]) -> None:
    """Raise BadInput unless every key is one of our names."""
    for name in columns:
        root, dot, rest = name.partition(".")
        if root not in NAMES or (dot and (root not in _WITH_PARTS or "" in rest.split("."))):
            valid = [*NAMES, *(f"{each}.{rest or 'NAME'}" for each in _WITH_PARTS)]
            raise BadInput(
                f"columns: unknown key '{name}'. Our name goes on the left and the file's on the right. "
                + suggest(name, valid)
            )


def wanted_names(columns: Mapping[str, str]) -> list[str]:
    return [*NAMES, *filter(None, columns.values())]


def full_mapping(keys: Collection[str], columns: Mapping[str, str]) -> dict[str, str]:
    """`columns`, and each other key that bears one of our names. Raises ValueError for one that nearly does."""
    mapping = {name: column for name, column in columns.items() if column}
    unknown = []
    for key in _unclaimed(keys, columns):
        name = our_name(key)
        if name is None:
            unknown.append(key)
        elif name not in columns and name.partition(".")[0] not in columns and mapping.setdefault(name, key) != key:
            raise ValueError(f"the columns '{mapping[name]}' and '{key}' both stand for `{name}`. Keep one.")
    given = {name.partition(".")[0] for name in mapping}
    for key in unknown:
        root, dot, rest = key.partition(".")
        for name in _GUARDED:
            open_to_it = name not in columns and (name in _WITH_PARTS if dot else name not in given)
            if open_to_it and OSA.distance(fold_name(root), fold_name(name)) <= (2 if len(name) > 6 else 1):
                raise ValueError(_near_miss(key, name + dot + rest))
    return mapping


def check_overlooked(keys: Collection[str], given: Collection[str], columns: Mapping[str, str]) -> None:
    """Raise ValueError if a file lacks one of our names, but has a column like `expected_output` or `tenant_id`."""
    roots = {name.partition(".")[0].removesuffix("_file") for name in (*given, *columns)}
    for key in _unclaimed(keys, columns):
        word = re.split(r"[\W_]|(?<=[a-z])(?=[A-Z])", key)[0].lower()
        if word in ("input", "expected", "tenant") and word not in roots:
            raise ValueError(_near_miss(key, word))


def our_name(key: str) -> str | None:
    """The name that a column bears, such as `expected.team` for `Expected.Team`; None if it is not one of ours."""
    written, *parts = (part.strip() for part in key.split("."))
    root = _BY_FOLD.get(fold_name(written))
    if root is None or (parts and root not in _WITH_PARTS):
        return None
    if not all(parts) or len(parts) > MAX_DEPTH:
        raise ValueError(f"the column '{key[:60]}' is not a usable path. Name it like `{root}.team`.")
    if not written.islower():  # capitals that the whole header was given, unlike those of `firstName`
        parts = [part.lower() if part in (part.upper(), part.title(), part.capitalize()) else part for part in parts]
    return ".".join([root, *parts])


def _unclaimed(keys: Collection[str], columns: Mapping[str, str]) -> list[str]:
    claimed = {fold_name(column) for column in columns.values() if column}
    return [key for key in keys if fold_name(key) not in claimed]


def _near_miss(key: str, name: str) -> str:
    return (
        f"the column '{key}' would be ignored. If it means `{name}`, rename it or set `columns: {{{name}: {key}}}`. "
        f"If not, set `columns: {{{name}: ''}}`."
    )
