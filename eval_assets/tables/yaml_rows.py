"""Reads the rows of a YAML file."""

from collections.abc import Iterator
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.model import Json, pick
from eval_assets.support.yaml_text import LocatedMapping, YamlError, documents
from eval_assets.tables.files import blocks, no_rows_under


def yaml_rows(
    path: Path, max_bytes: int | None = None, key: str | None = None
) -> Iterator[tuple[str, dict[str, Json]]]:
    """The mappings of a file that holds a list of them, or one in each document. `key` is the path of that list."""
    try:
        for document in documents("".join(blocks(path, max_bytes)), refuse_cut_values=True):
            if key and not isinstance(document := pick(document, key), list):
                raise BadInput(f"{path.name}: {no_rows_under(key)}.")
            for number, row in enumerate(document if isinstance(document, list) else [document], 1):
                if isinstance(row, LocatedMapping):
                    yield f"{path.name} line {row.line}", _without_lines(row)
                elif row is not None:
                    raise BadInput(f"{path.name} row {number}: a row must be a mapping, such as `- input: Hello`.")
    except YamlError as error:
        raise BadInput(f"{path.name} {error}") from None


def _without_lines(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _without_lines(part) for key, part in value.items()}
    return list(map(_without_lines, value)) if isinstance(value, list) else value
