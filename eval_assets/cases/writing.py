"""Adds cases to a dataset, leaving the text that is there as it is."""

import gzip
import json
import os
import re
import shutil
import tempfile
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from eval_assets.cases.case_table import is_empty
from eval_assets.cases.reading import CASE_FIELDS, needed_columns, read_cases, with_rows_key
from eval_assets.cases.row_format import RowFormat
from eval_assets.cases.variants import is_variant_id
from eval_assets.errors import BadInput
from eval_assets.model import Case, Json, as_text, digest
from eval_assets.support import yaml_text
from eval_assets.tables.cells import csv_cell
from eval_assets.tables.delimited import Layout, find_layout, split_lines
from eval_assets.tables.files import extension, format_of, is_compressed, is_table
from eval_assets.tables.rows import NO_OPTIONS, FileOptions, read_rows

_BOM = "\ufeff"


def check_appendable(path: Path, columns: Mapping[str, str] = {}, options: FileOptions = NO_OPTIONS) -> None:
    """Raise BadInput for a dataset that rows cannot be added to without harm to what is there."""
    if format_of(path) in ("Excel", "Parquet"):
        reason = "rewriting it could lose its formulas, formats or types"
        cure = "Save it as .csv or .jsonl and name that in the tier"
    elif options.header:
        reason, cure = "it has no header for the new columns", "Put the header into the file and remove `header`"
    elif key := (with_rows_key(path, columns, options) if path.exists() else options).rows_key:
        reason, cure = f"its rows are under the key '{key}'", "Save that list alone as the file"
    else:
        return
    raise BadInput(
        f"cases cannot be added to {path.name}, because {reason}. {cure}, or add them to another tier's dataset. "
        "Nothing was changed."
    )


def append_cases(
    path: Path, cases: Sequence[Case], columns: Mapping[str, str] = {}, options: FileOptions = NO_OPTIONS
) -> int:
    """Add the cases that the file lacks, and return how many.

    A missing file is created. On BadInput, nothing is written.
    """
    from filelock import FileLock

    check_appendable(path, columns, options)
    for case in cases:
        if is_empty(case.input):
            raise BadInput(f"case {case.id} has no input, so it cannot be added to {path.name}.")
    real = path.resolve()
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        # The lock file is never deleted, so it is kept outside the user's repository.
        with FileLock(Path(tempfile.gettempdir(), f"eval-assets-{digest([str(Path.home()), str(real)])}.lock")):
            return _append(path, cases, columns)
    except OSError as error:
        raise BadInput(f"{path}: cannot be written ({error.strerror}). Check its folder and permissions.") from None
    except UnicodeEncodeError:
        raise BadInput(f"{path.name}: a case holds half of a surrogate pair, which UTF-8 cannot store.") from None
    except ValueError as error:
        raise BadInput(f"{path.name}: {error}") from None


def _append(path: Path, cases: Sequence[Case], columns: Mapping[str, str]) -> int:
    labels = {key for case in cases if isinstance(case.expected, dict) for key in case.expected}
    exists = path.exists()
    columns = needed_columns(path, columns) if exists else columns
    old = read_cases(path, columns, labels) if exists else []
    raw = path.read_bytes() if exists else b""
    text = (gzip.decompress(raw) if is_compressed(path) else raw).decode()
    mark, text = _BOM * text.startswith(_BOM), text.removeprefix(_BOM)

    layout = None
    if is_table(path):
        layout = find_layout(path, text, CASE_FIELDS.wanted(columns))
        if layout is None:
            layout, text = Layout(separator="\t" if extension(path) == ".tsv" else ",", header=[]), ""
        keys = [name for name in layout.header if name.strip()]
    else:
        keys = [key for _, row in deque(read_rows(path) if exists else (), maxlen=1) for key in row]
    new = _absent(cases, old, layout)
    if not new:
        return 0
    rows = list(map(RowFormat(keys, columns, table=layout is not None).row, new))
    if layout:
        text = _with_table_rows(text, rows, layout)
    elif format_of(path) == "YAML":
        text = _with_yaml_rows(text, rows)
    else:
        text = _with_json_rows(text, rows, extension(path))
    if layout and not exists and not text.isascii():
        mark = _BOM  # without it, Excel takes the file for another encoding

    real, data = path.resolve(), (mark + text).encode()
    draft = real.with_name(f".new.{path.name}")
    try:
        with draft.open("wb") as file:
            file.write(gzip.compress(data, mtime=0) if is_compressed(path) else data)
            file.flush()
            os.fsync(file.fileno())
        if not _reads_back(draft, columns, labels, old, new, layout):
            raise ValueError("the cases would not read back the same from this file. Add them to a .jsonl dataset.")
        if exists:
            shutil.copymode(real, draft)
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)
    return len(new)


def _reads_back(
    draft: Path, columns: Mapping[str, str], labels: set[str], old: list[Case], new: list[Case], layout: Layout | None
) -> bool:
    try:
        found = read_cases(draft, columns, labels)
    except BadInput:
        return False
    kept = [(case.id, case.content_digest()) for case in found[: len(old)]]
    added = [_content(case, layout) for case in found[len(old) :]]
    return kept == [(case.id, case.content_digest()) for case in old] and added == [_content(c, layout) for c in new]


def _absent(cases: Iterable[Case], old: Sequence[Case], layout: Layout | None) -> list[Case]:
    """The cases that the file does not have yet. A case loses its id if another row has it."""
    contents = {_content(case, layout) for case in old}
    inputs = {case.id: _as_stored(case.input, layout) for case in old}
    new = []
    for case in cases:
        content, asked = _content(case, layout), _as_stored(case.input, layout)
        # The same id and input with another label is a row that someone has corrected since it was added.
        if content not in contents and inputs.get(case.id) != asked:
            new.append(replace(case, id="") if case.id in inputs or is_variant_id(case.id) else case)
            contents.add(content)
            inputs.setdefault(case.id, asked)
    return new


def _content(case: Case, layout: Layout | None) -> str:
    expected = None if isinstance(case.expected, str) and not case.expected.strip() else case.expected
    stored = replace(case, input=_as_stored(case.input, layout), expected=_as_stored(expected, layout))
    return digest([stored.content_digest(), case.tenant])


def _as_stored(value: Json, layout: Layout | None, whole: bool = True) -> Json:
    """The value as it would read back from the file.

    Null parts are dropped, and a table turns numbers into text and line endings into plain ones.
    """
    if isinstance(value, dict):
        return {key: _as_stored(part, layout, False) for key, part in value.items() if part is not None}
    if layout and (isinstance(value, str) or (whole and isinstance(value, int | float))):
        return re.sub(r"\r+\n?", "\n", as_text(value))
    return value


def _with_table_rows(text: str, rows: Sequence[dict[str, Json]], layout: Layout) -> str:
    separator = layout.separator + " " * layout.spaced

    def joined(cells: Iterable[str]) -> str:
        # Other separators are quoted too, since a spreadsheet splits at the one of its own locale.
        special = re.compile(rf'^ |[",;\t\r\n{re.escape(layout.separator)}]')
        return separator.join('"' + cell.replace('"', '""') + '"' if special.search(cell) else cell for cell in cells)

    lines = list(split_lines(text))
    records = list(layout.records(lines, ""))
    width = max((len(cells) for _, _, cells in records if any(cells)), default=0)
    added = list(dict.fromkeys(name for row in rows for name in row if name not in layout.header))
    if not records:
        lines.append(joined(added))
    for _, last, cells in records if added else ():
        if any(cell.strip() for cell in cells):
            body = lines[last - 1].rstrip("\r\n")
            more = [""] * (width - len(cells)) + (added if cells == layout.header else [""] * len(added))
            lines[last - 1] = body + separator + joined(more) + lines[last - 1][len(body) :]
    if not lines[-1].endswith(("\r", "\n")):
        lines[-1] += layout.newline
    names = [*layout.header, *[""] * (width - len(layout.header)), *added]
    lines += (joined(csv_cell(row.get(name)) for name in names) + layout.newline for row in rows)
    return "".join(lines)


def _with_json_rows(text: str, rows: Sequence[dict[str, Json]], kind: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    body = text.rstrip() or ("[]" if kind == ".json" else "")
    if not body.endswith("]"):
        lines = [json.dumps(row, ensure_ascii=False, allow_nan=False) for row in rows]
        return newline.join([body, *lines] if body else lines) + newline
    body = body.removesuffix("]").rstrip().removesuffix(",")
    style = re.match(r"\s*\[\s*\n([ \t]*)\{(\r?\n)?", body)
    indent = style[1] if style else "  "
    spread = body.endswith("[") or (style and style[2])
    items = (json.dumps(row, ensure_ascii=False, allow_nan=False, indent=indent if spread else None) for row in rows)
    added = ",\n".join(indent + item.replace("\n", f"\n{indent}") for item in items)
    return body + "," * (not body.endswith("[")) + f"\n{added}\n]\n".replace("\n", newline)


def _with_yaml_rows(text: str, rows: list[dict[str, Json]]) -> str:
    added = yaml_text.dump(rows).replace("\n", "\r\n" if "\r\n" in text else "\n")
    return text + "\n" * bool(text and not text.endswith("\n")) + added
