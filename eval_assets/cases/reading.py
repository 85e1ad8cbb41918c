"""Turns the rows of a dataset into cases."""

import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

from eval_assets.cases.input_files import InputFiles
from eval_assets.cases.misplaced_keys import refuse_misplaced_keys
from eval_assets.cases.variants import is_variant_id
from eval_assets.errors import BadInput, suggest
from eval_assets.model import Case, Json, Turn, as_text
from eval_assets.model.media import Media
from eval_assets.support.equality import listed
from eval_assets.support.limits import MAX_FILE_BYTES
from eval_assets.support.numerals import as_written
from eval_assets.support.wording import some
from eval_assets.tables.cells import fold_name, parse_cell
from eval_assets.tables.columns import ColumnMapper, RowFields, has_column, missing_column, refuse_overlooked
from eval_assets.tables.files import blocks, format_of, is_table
from eval_assets.tables.rows import NO_OPTIONS, FileOptions, read_rows

CASE_FIELDS = RowFields(
    names=(
        *("id", "input", "input_file", "expected", "tags", "tenant", "must_pass", "checks", "turns"),
        *("source", "source_id", "reason"),
    ),
    nested=("input", "input_file", "expected"),
    guarded=("input", "expected", "tags", "tenant", "must_pass", "checks", "turns"),
)

_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "1.0", "x"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0", "0.0", ""), False)
_TURN_KEYS = ("input", "user", "expected", "checks")
_CONTROL = re.compile(r"[\x00-\x1f]")
_GRADER_NAME = re.compile(r"[A-Za-z][\w-]*")
_LONGEST_NAME = 500
_LOST_BACKSLASH = re.compile(r"\x08|\x0c(?=rac)")
"""What JSON makes of the pattern `\\bword` and of LaTeX's `\\boxed` and `\\frac`, if the backslash is not doubled."""
_COMPARE_SPELLING = ("includes", "fuzzy_match", "levenshtein", "bleu", "rouge_l", "cosine", "entails")
"""The graders for which `3.10` is not `3.1`."""


def read_cases(
    path: Path,
    columns: Mapping[str, str] = {},
    labels: Collection[str | None] = (),
    options: FileOptions = NO_OPTIONS,
    media: dict[Media, Path] | None = None,
) -> list[Case]:
    """The cases of a dataset, in its order. Raises BadInput.

    `columns` maps our names to the file's. `labels` are the paths in `expected` that graders read: a label that the
    file has in another letter case or spacing takes their spelling. The images and PDFs are added to `media`.
    """
    try:
        CASE_FIELDS.check(columns, allow_whole_and_parts=True)
    except ValueError as error:
        raise BadInput(f"columns: {error}") from None
    options = with_rows_key(path, columns, options)
    columns = needed_columns(path, columns, options)
    parse, files, spellings = is_table(path), InputFiles(path.parent, media), _spellings(labels)
    unseen = {name: column for name, column in columns.items() if column}
    examples: list[dict[str, Json]] = []
    keys: dict[str, None] = {}
    given: set[str] = set()

    @lru_cache(maxsize=1024)
    def mapper_for(shape: tuple[str, ...]) -> ColumnMapper:
        mapping = CASE_FIELDS.complete(columns, shape)
        keys.update(dict.fromkeys(shape))
        given.update(mapping)
        return ColumnMapper(mapping)

    cases, is_yaml = [], format_of(path) == "YAML"
    for place, row in _rows(path, columns, options):
        if unseen:
            unseen = {name: column for name, column in unseen.items() if not has_column(row, column)}
        if len(examples) < 100:
            examples.append(row)
        try:
            fields = mapper_for(tuple(row)).read(row, parse=parse, keep_spelling=is_yaml)
            cases.append(_case(fields, place, files, spellings))
        except ValueError as error:
            raise BadInput(f"{place}: {error}") from None
    if cases:
        try:
            _check_file(unseen, examples, keys, given, columns)
        except ValueError as error:
            raise BadInput(f"{path.name}: {error}") from None
    if is_yaml:
        refuse_misplaced_keys(cases)
    _give_ids(cases)
    return cases


def _rows(path: Path, columns: Mapping[str, str], options: FileOptions) -> Iterator[tuple[str, dict[str, Json]]]:
    return read_rows(path, CASE_FIELDS.wanted(columns), max_bytes=MAX_FILE_BYTES, plain_newlines=True, options=options)


def with_rows_key(path: Path, columns: Mapping[str, str], options: FileOptions) -> FileOptions:
    """The options, with the key of the rows filled in if the file is one object that is no case but holds cases."""
    if options.rows_key or is_table(path):
        return options
    if format_of(path) == "YAML" and next(blocks(path), "").startswith("- "):  # saves parsing a list twice
        return options
    rows = [row for _, row in islice(_rows(path, columns, options), 2)]
    inputs = [column for name, column in columns.items() if name.startswith("input") and column]
    if len(rows) != 1 or any(has_column(rows[0], column) for column in inputs):
        return options
    if any(fold_name(key.partition(".")[0]) in ("input", "inputfile") for key in rows[0]):
        return options
    keys = list(_lists_of_rows(rows[0]))
    if len(keys) > 1:
        raise BadInput(f"{path.name}: the rows may be under any of {some(keys)}. Name one with the tier's `rows_key`.")
    return replace(options, rows_key=keys[0]) if keys else options


def _lists_of_rows(holder: dict[str, Json], prefix: str = "") -> Iterator[str]:
    for key, value in holder.items():
        if isinstance(value, dict):
            yield from _lists_of_rows(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], dict) and "role" not in value[0]:
            yield from [] if key in ("checks", "turns") else [prefix + key]


def needed_columns(path: Path, columns: Mapping[str, str], options: FileOptions = NO_OPTIONS) -> Mapping[str, str]:
    """The `columns` setting as it applies to this file.

    Tiers can share one setting, so a file that already has an `input` column, and none of the mapped ones, is read as
    it is.
    """
    if not any(name.startswith("input") and column for name, column in columns.items()):
        return columns
    rows = [row for _, row in islice(_rows(path, columns, options), 100)]
    is_ours = any(fold_name(key.partition(".")[0]) == "input" for row in rows for key in row)
    if not is_ours or any(has_column(row, column) for row in rows for column in columns.values() if column):
        return columns
    return {name: column for name, column in columns.items() if not column}


def _check_file(
    unseen: Mapping[str, str],
    examples: list[dict[str, Json]],
    keys: Collection[str],
    given: Collection[str],
    columns: Mapping[str, str],
) -> None:
    """Raise ValueError for a missing column. This runs after the last row, since JSON rows may differ in their keys."""
    has_input = any(name.startswith("input") for name in given)
    for name, column in unseen.items():
        raise ValueError(missing_column(name, column, [*examples, dict.fromkeys(keys)]))
    covered = {name.partition(".")[0].removesuffix("_file") for name in (*given, *columns)}
    refuse_overlooked({"input", "expected", "tenant"} - covered, keys, columns)
    if not has_input:
        raise ValueError(
            "there is no column `input`. Name the file's own, as in `columns: {input: text}`, or, if it has no header, "
            f"its columns, as in `header: [input, expected]`. {suggest('input', (key[:40] for key in keys))}"
        )


def _case(cells: dict[str, Json], place: str, files: InputFiles, spellings: dict[str, Json]) -> Case:
    case_id = _name(cells.get("id"), "id")
    if is_variant_id(case_id):
        raise ValueError("the id ends like that of a variant, with ~ and a variant's name. Change it.")
    source = _one_line(cells.get("source"))
    _refuse_lost_backslash(cells.get("expected"), "expected")
    return Case(
        id=case_id,
        input=files.fill(cells.get("input"), cells["input_file"]) if "input_file" in cells else cells.get("input"),
        expected=_respelled(cells.get("expected"), spellings),
        tags=_tags(cells["tags"]) if "tags" in cells else (),
        tenant=sys.intern(_name(cells.get("tenant"), "tenant")) or None,
        must_pass="must_pass" in cells and _must_pass(cells["must_pass"]),
        checks=_checks(cells["checks"]) if "checks" in cells else (),
        turns=_turns(cells["turns"], spellings) if "turns" in cells else (),
        source=f"{place}, from {source}" if source else place,
        source_id=_one_line(cells.get("source_id")) or None,
        reason=_one_line(cells.get("reason")),
    )


def _give_ids(cases: list[Case]) -> None:
    """Give each case without an id one that is made from its content.

    Repeats are numbered by tenant and tags, so that reordering the file does not change their ids.
    """
    taken = {case.id for case in cases}
    repeats: Counter[str] = Counter()
    unnamed = [index for index, case in enumerate(cases) if not case.id]
    unnamed.sort(key=lambda index: (cases[index].tenant or "", cases[index].tags, cases[index].must_pass))
    for index in unnamed:
        # The letter keeps a spreadsheet from taking the id for a number.
        name = stem = f"c{cases[index].content_digest()[:12]}"
        while name in taken:
            repeats[stem] += 1
            name = f"{stem}-{repeats[stem] + 1}"
        taken.add(name)
        cases[index] = replace(cases[index], id=name)


def _name(value: Json, column: str) -> str:
    if value is None:
        return ""
    text = as_text(as_written(value)).strip()
    if isinstance(value, dict | list) or len(text) > _LONGEST_NAME or _CONTROL.search(text):
        raise ValueError(f"`{column}` must be one line of text, of at most {_LONGEST_NAME} characters. Shorten it.")
    return text


def _one_line(value: Json) -> str:
    return _CONTROL.sub(" ", as_text(value)).strip() if value is not None else ""


def _tags(value: Json) -> tuple[str, ...]:
    value = _parsed_json(value, "tags")
    if isinstance(value, str):
        # The brackets are those of a list as pandas writes it: ['a', 'b'].
        in_brackets = value.strip().startswith("[") and value.strip().endswith("]")
        value = [tag.strip(" []'") if in_brackets else tag for tag in re.split(r"[,;|\n]", value)]
    tags = (_name(tag, "tags") for tag in (value if isinstance(value, list) else [value]))
    return tuple(dict.fromkeys(sys.intern(tag) for tag in tags if tag))


def _must_pass(value: Json) -> bool:
    word = as_text(value).strip().lower()
    if word not in _TRUTH:
        raise ValueError("`must_pass` is neither true nor false. Write one of them, or leave it blank.")
    return _TRUTH[word]


def _checks(value: Json) -> tuple[dict[str, Json], ...]:
    value = _parsed_json(value, "checks")
    given = re.split(r"[,;|\n]", value) if isinstance(value, str) else [] if value is None else listed(value)
    names = (check.strip() if isinstance(check, str) else check for check in given)
    checks: list[Json] = [
        {"grader": each} if isinstance(each, str) and _GRADER_NAME.fullmatch(each) else each for each in names
    ]
    if not all(isinstance(check, dict) for check in checks):
        raise ValueError(
            '`checks` must be a JSON list of graders, such as [{"type": "includes", "value": "refund"}], or the names '
            "of graders that the config defines."
        )
    _refuse_lost_backslash(checks, "checks")
    return tuple(map(_with_value_as_written, checks))


def _with_value_as_written(check: dict[str, Json]) -> dict[str, Json]:
    """Turn `"value": 3.10` into text for a grader that compares spelling, since the store would keep it as 3.1."""
    if "value" not in check or not (check.get("type") in _COMPARE_SPELLING or check.get("normalise") is False):
        return check
    value = check["value"]
    return check | {"value": list(map(as_written, value)) if isinstance(value, list) else as_written(value)}


def _refuse_lost_backslash(value: Json, column: str) -> None:
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _refuse_lost_backslash(part, column)
    elif isinstance(value, str) and _LOST_BACKSLASH.search(value):
        raise ValueError(
            f"`{column}` holds a backspace or a form feed, which is what JSON makes of \\b and \\f. "
            "Double the backslash, as in \\\\b."
        )


def _turns(value: Json, spellings: dict[str, Json]) -> tuple[Turn, ...]:
    value = _parsed_json(value, "turns")
    if not isinstance(value, list):
        raise ValueError('`turns` must be a JSON list, such as ["And then?", {"input": "Thanks", "expected": "done"}].')
    turns = []
    for number, turn in enumerate(value, 2):  # the case's own input is turn 1
        try:
            turns.append(_turn(turn if isinstance(turn, dict) else {"input": turn}, spellings))
        except ValueError as error:
            raise ValueError(f"turn {number}: {error}") from None
    return tuple(turns)


def _turn(turn: dict[str, Json], spellings: dict[str, Json]) -> Turn:
    for key in turn:
        if key not in _TURN_KEYS:
            raise ValueError(f"unknown key '{key}'. {suggest(key, _TURN_KEYS)}")
    said, user, expected = (turn.get(key) if as_text(turn.get(key)).strip() else None for key in _TURN_KEYS[:3])
    if (said is None) == (user is None) or not isinstance(user, str | None):
        raise ValueError(
            "give it either `input`, to send as written, or `user`, a text that tells a model whom to play."
        )
    _refuse_lost_backslash(expected, "expected")
    return Turn(input=said, user=user, expected=_respelled(expected, spellings), checks=_checks(turn.get("checks")))


def _parsed_json(value: Json, column: str) -> Json:
    try:
        return parse_cell(value, strict=True)
    except ValueError as error:
        raise ValueError(f"`{column}` {error}. Check its quotes and commas.") from None


def _spellings(labels: Collection[str | None]) -> dict[str, Json]:
    """The label paths as a tree of keys."""
    tree: dict[str, Json] = {}
    for label in filter(None, labels):
        branch = tree
        for key in label.split("."):
            branch = branch.setdefault(key, {})
    return tree


def _respelled(expected: Json, spellings: dict[str, Json]) -> Json:
    if not spellings or not isinstance(expected, dict):
        return expected
    lacking = {fold_name(key): key for key in spellings if key not in expected}
    respelled = {}
    for key, value in expected.items():
        name = key if key in spellings else lacking.pop(fold_name(key), key)
        respelled[name] = _respelled(value, spellings.get(name, {}))
    return respelled
