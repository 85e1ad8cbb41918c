"""Streams the rows of a Parquet file. Slow to import."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eval_assets.errors import BadInput
from eval_assets.model import Json
from eval_assets.tables.files import readable, refuse_larger
from eval_assets.tables.typed_values import json_row

_BATCH = 256


def parquet_rows(path: Path, max_bytes: int | None) -> Iterator[tuple[str, dict[str, Json]]]:
    with readable(path), path.open("rb") as source:
        try:
            yield from _rows(pq.ParquetFile(source), path, max_bytes)
        except (pa.ArrowException, OSError):
            raise BadInput(f"{path.name}: not a complete Parquet file. Export it again.") from None


def _rows(file: pq.ParquetFile, path: Path, max_bytes: int | None) -> Iterator[tuple[str, dict[str, Json]]]:
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    refuse_larger(path, sum(group.total_byte_size for group in groups), max_bytes)
    schema = file.schema_arrow
    if twice := next((name for name in schema.names if schema.names.count(name) > 1), None):
        raise BadInput(f"{path.name}: two columns are named '{twice[:60]}'. Rename or remove one.")
    whole_numbers = {each.name for each in schema if pa.types.is_floating(each.type) and _is_whole(file, each.name)}
    number = size = 0
    for batch in file.iter_batches(_BATCH):
        # A value that repeats is stored once, so the file's own figure is only a lower bound.
        refuse_larger(path, size := size + batch.nbytes, max_bytes)
        for index, field in enumerate(schema):
            if pa.types.is_float32(field.type):  # by way of text, or 0.1 would become 0.10000000149
                batch = batch.set_column(index, field.name, batch[index].cast(pa.string()).cast(pa.float64()))
        for cells in batch.to_pylist(maps_as_pydicts="strict"):
            number += 1
            try:
                row = json_row(cells, whole_numbers)
            except ValueError as error:
                raise BadInput(f"{path.name} row {number}: {error}") from None
            if any(value not in (None, "") for value in row.values()):
                yield f"{path.name} row {number}", {name: _without_padding(value) for name, value in row.items()}


def _is_whole(file: pq.ParquetFile, name: str) -> bool:
    """Whether a column of floats holds only blanks and whole numbers, and some of each."""
    column = file.read([name])[name]
    filled = column.filter(pc.is_finite(column))
    return len(filled) < len(column) and bool(pc.all(pc.equal(pc.floor(filled), filled)).as_py())


def _without_padding(value: Json, in_list: bool = False) -> Json:
    """Parquet gives each object in a list, such as a case's checks, the keys of all the others as nulls."""
    if isinstance(value, list):
        return [_without_padding(item, True) for item in value]
    if isinstance(value, dict):
        return {key: _without_padding(part, in_list) for key, part in value.items() if part is not None or not in_list}
    return value
