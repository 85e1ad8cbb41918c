"""Hands a pandas DataFrame to code that reads files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from eval_assets.errors import BadInput
from eval_assets.tables.cells import parse_cell
from eval_assets.tables.typed_values import json_row


@contextmanager
def as_file(frame: pd.DataFrame) -> Iterator[Path]:
    """A temporary JSON Lines file of the rows. A named index is a column, and JSON text is read as JSON."""
    if not isinstance(frame, pd.DataFrame):
        raise BadInput(f"dataset is a {type(frame).__name__}. Give the path of a file, or a pandas DataFrame.")
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    frame = frame.rename(columns=str)
    if len(twice := frame.columns[frame.columns.duplicated()]):
        raise BadInput(f"the DataFrame has two columns named '{twice[0]}'. Rename or remove one.")
    floats = {str(name): column for name, column in frame.items() if column.dtype.kind == "f" and column.hasnans}
    whole_numbers = {name for name, column in floats.items() if (column.dropna() % 1 == 0).all()}
    with TemporaryDirectory() as folder:
        path = Path(folder, "DataFrame.jsonl")
        with path.open("w", encoding="utf-8") as file:
            cells = frame.astype(object).where(frame.notna(), None)
            for number, values in enumerate(cells.itertuples(index=False, name=None), 1):
                try:
                    row = json_row(dict(zip(frame.columns, values, strict=True)), whole_numbers)
                except ValueError as error:
                    raise BadInput(f"DataFrame row {number}: {error}") from None
                is_blank = all(value is None for value in row.values())
                print("" if is_blank else json.dumps({name: parse_cell(each) for name, each in row.items()}), file=file)
        yield path
