"""The blocking checks of a dataset, in Great Expectations. It sees numbers alone, so it can leak no cell.

This file is also run as a program, so it imports nothing of eval-assets.
"""

import atexit
import gc
import json
import os
import subprocess
import sys
from subprocess import PIPE
from typing import Any, TypedDict

_OWN_PROCESS_FROM = 5000
"""Cases. The library's 200 MB would stay for the whole run, on top of all that a run of this size needs itself."""

_started: list[subprocess.Popen[str]] = []


class Table(TypedDict):
    least: int
    ids: list[int]
    """Equal for the rows that share an id."""
    inputs: list[int | None]
    """None where the input is empty."""
    labels: list[list[bool]]
    """For each label that is needed, whether each row has it."""


class Checked(TypedDict):
    enough: bool
    same_id: list[int]
    no_input: list[int]
    """Both are row numbers, from 0."""
    labelled: list[bool]


def start_early() -> None:
    """Begin the library's import, of seconds, on another core. The next `check` uses that process."""
    _started.append(process := _start())
    atexit.register(process.kill)  # the run may be refused before its dataset is checked


def check(table: Table) -> Checked:
    if len(table["ids"]) < _OWN_PROCESS_FROM and not _started:
        return _check(table)
    process = _started.pop() if _started else _start()
    said, errors = process.communicate(json.dumps(table))
    if process.returncode:
        raise RuntimeError(f"Great Expectations could not check the dataset: {errors[-500:] or process.returncode}")
    checked: Checked = json.loads(said.splitlines()[-1])
    return checked


def _start() -> subprocess.Popen[str]:
    return subprocess.Popen([sys.executable, "-P", __file__], stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True)


def _library() -> Any:
    # The collector would walk the library's new objects over and over, which nearly doubles the cost of the import.
    collecting = gc.isenabled()
    gc.disable()
    try:
        import great_expectations
    finally:
        if collecting:
            gc.enable()
    return great_expectations


def _check(table: Table) -> Checked:
    gx = _library()
    import pandas as pd
    from great_expectations.data_context.types import base

    columns = {"id": pd.Series(table["ids"], dtype="int64"), "input": pd.Series(table["inputs"], dtype="float32")}
    expect = gx.expectations
    expectations = [
        expect.ExpectTableRowCountToBeBetween(min_value=table["least"]),
        expect.ExpectColumnValuesToBeUnique(column="id"),
        expect.ExpectColumnValuesToNotBeNull(column="input"),
    ]
    for number, present in enumerate(table["labels"]):
        # A sum, because a not-null expectation passes on an empty table.
        columns[f"label_{number}"] = pd.Series(present, dtype="int8")
        expectations.append(expect.ExpectColumnSumToBeBetween(column=f"label_{number}", min_value=1))

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    asset = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas("dataset")
    whole = asset.add_dataframe_asset("cases").add_batch_definition_whole_dataframe("all")
    batch = whole.get_batch({"dataframe": pd.DataFrame(columns)})
    results = [batch.validate(expectation, result_format="COMPLETE") for expectation in expectations]
    for result in results:
        if table["ids"] and not result.result:  # it reports a fault of its own as a failed expectation
            raise RuntimeError(f"Great Expectations could not check the dataset: {result.exception_info}")
    enough, unique, filled, *labelled = results
    return Checked(
        enough=bool(enough.success),
        same_id=_failing(unique),
        no_input=_failing(filled),
        labelled=[bool(result.success) for result in labelled],
    )


def _failing(result: Any) -> list[int]:
    return [] if result.success else [int(row) for row in result.result["unexpected_index_list"]]


if __name__ == "__main__":
    # It loads these optional packages if they are there, for 50 MB, and a table of numbers needs neither.
    sys.modules.update(dict.fromkeys(("pyarrow", "sqlalchemy")))  # type: ignore[arg-type]
    gc.disable()
    _library()
    print(json.dumps(_check(json.load(sys.stdin))), flush=True)
    os._exit(0)  # the run is waiting, and taking the library apart is slow
