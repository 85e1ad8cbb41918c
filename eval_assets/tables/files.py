"""Tells the format of a user's data file, and opens it within the limits."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeAlias

from eval_assets.errors import BadInput
from eval_assets.support.limits import MAX_CELL_BYTES

FileFormat: TypeAlias = Literal["CSV", "JSON", "YAML", "Excel", "Parquet"]

_FORMATS: dict[str, FileFormat] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "CSV"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "JSON"),
    **dict.fromkeys((".yaml", ".yml"), "YAML"),
    **dict.fromkeys((".xlsx", ".xlsm"), "Excel"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
}
_BLOCK = 2**18

MARKDOWN_FENCE = "this line is a Markdown code fence, as copied from a chat. Remove the lines that start with ```"


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def extension(path: Path) -> str:
    """The extension of the content, such as `.csv` for `Cases.CSV.gz`. Raises BadInput for an unknown one."""
    found = Path(path.stem if is_compressed(path) else path.name).suffix.lower()
    if found not in _FORMATS:
        raise BadInput(
            f"{path}: this kind of file cannot be read. Use .csv, .tsv, .json, .jsonl, .yaml, .xlsx or .parquet. "
            'In a spreadsheet, save as .xlsx or as "CSV UTF-8".'
        )
    if is_compressed(path) and _FORMATS[found] in ("Excel", "Parquet"):
        raise BadInput(f"{path}: a {found} file is compressed already, and is not read from .gz. Unpack it.")
    return found


def format_of(path: Path) -> FileFormat:
    return _FORMATS[extension(path)]


def is_table(path: Path) -> bool:
    """Whether the file has columns of cells, in which text may stand for JSON, as against nested values."""
    return format_of(path) not in ("JSON", "YAML")


def no_rows_under(key: str) -> str:
    return f"there is no list under the key '{key}'. Correct `rows_key`"


def megabytes(size: int) -> str:
    return f"{size / 2**20:,.0f} MB"


def blocks(path: Path, max_bytes: int | None = None, *, whole_lines: bool = False) -> Iterator[str]:
    """The file's text, a piece at a time, with its line endings as they are. `max_bytes` holds after unpacking too."""
    opener = gzip.open if is_compressed(path) else open
    line, size = 1, 0
    with readable(path):
        refuse_larger(path, path.stat().st_size, max_bytes)
        # Bytes that are not UTF-8 come through as surrogates, so that the error can name their line.
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            while block := file.read(_BLOCK):
                if whole_lines:
                    block += (rest := file.readline(MAX_CELL_BYTES))
                    if len(rest) == MAX_CELL_BYTES:
                        line += block.count("\n", 0, _BLOCK)
                        raise BadInput(f"{path.name} line {line}: longer than {megabytes(MAX_CELL_BYTES)}. Shorten it.")
                size += _encoded_size(block, path, line)
                refuse_larger(path, size, max_bytes)
                line += block.count("\n")
                yield block


@contextmanager
def readable(path: Path) -> Iterator[None]:
    """Turns the errors of opening and unpacking a file into BadInput."""
    try:
        yield
    except FileNotFoundError:
        raise BadInput(f"{path}: there is no such file. Check the path.") from None
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise BadInput(f"{path}: not a complete gzip file. Pack it again, or take .gz off its name.") from None
    except OSError as error:
        raise BadInput(f"{path}: cannot be read ({error.strerror}). Check the path and its permissions.") from None


def refuse_larger(path: Path, size: int, max_bytes: int | None) -> None:
    if max_bytes is not None and size > max_bytes:
        raise BadInput(f"{path.name}: larger than the limit of {megabytes(max_bytes)}. Split it, or take a sample.")


def _encoded_size(block: str, path: Path, line: int) -> int:
    try:
        size = len(block.encode())
        if (at := block.find("\0")) < 0:
            return size
        fault = "holds a NUL byte, so it is not UTF-8 text"
    except UnicodeEncodeError as error:
        at, fault = error.start, "is not UTF-8 text"
    line += block.count("\n", 0, at)
    raise BadInput(f'{path.name} line {line}: the file {fault}. Save it as UTF-8; in Excel, choose "CSV UTF-8".')
