"""Runs a suite of Great Expectations on a table, and gives back which expectations failed and in which rows.

The library's own results and errors quote cells, so nothing else of them leaves this module. For a large table this
file is run as a program, which is why it imports nothing of eval-assets.
"""

import atexit
import gc
import json
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from subprocess import DEVNULL, PIPE
from typing import Any, TypeAlias

Columns: TypeAlias = dict[str, list[Any]]
"""A table, as the cells of each column."""

Suite: TypeAlias = dict[str, dict[str, Any]]
"""Expectations by a name of ours. Each is written as Great Expectations stores it: `{"type": ..., "kwargs": ...}`."""

FailedRows: TypeAlias = dict[str, list[int]]
"""For each expectation that failed, the numbers of the rows at fault, from 0. One about a whole column has none."""

_OWN_PROCESS_FROM = 5000
"""From this many rows the library runs in a process of its own, so that its 200 MB are freed before the trials."""

_started: list[subprocess.Popen[bytes]] = []
_one_at_a_time = threading.Lock()


class _LibraryFault(RuntimeError):
    """The library could not evaluate an expectation. Unlike the library's own message, this one quotes no cell."""


def start_early() -> None:
    """Begin to import the library, which takes seconds, on another core. The next `run_suite` uses that process."""
    _started.append(process := _start())
    atexit.register(process.kill)  # the run may be refused before its dataset is checked


def run_suite(suite: Suite, table: Columns) -> FailedRows:
    """Raises RuntimeError if the library could not decide, which is neither a pass nor a fail."""
    if _started or any(len(cells) >= _OWN_PROCESS_FROM for cells in table.values()):
        answer = _ask(_started.pop() if _started else _start(), suite, table)
    else:
        with _one_at_a_time:
            answer = _answer(suite, table)
    if isinstance(answer, str):
        raise RuntimeError(f"Great Expectations could not check the dataset: {answer}.")
    return answer


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, "-P", __file__], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)


def _ask(process: subprocess.Popen[bytes], suite: Suite, table: Columns) -> FailedRows | str:
    assert process.stdin
    with suppress(BrokenPipeError):  # the exit code tells what happened
        pickle.dump((suite, table), process.stdin)
    printed, _ = process.communicate()
    if process.returncode:
        return f"its process ended with exit code {process.returncode}"
    answer: FailedRows | str = json.loads(printed.splitlines()[-1])
    return answer


def _answer(suite: Suite, table: Columns) -> FailedRows | str:
    """The failed rows, or else the kind of error that was met."""
    try:
        return _validate(suite, table)
    except (_LibraryFault, ImportError) as error:
        return str(error)
    except Exception as error:
        return f"it raised {type(error).__name__}"


@cache
def _batch_definition() -> Any:
    """The library's context, set up once for each process. It lives in memory, and sends no analytics."""
    # The garbage collector would walk the library's new objects over and over, nearly doubling the import's cost.
    collecting = gc.isenabled()
    gc.disable()
    try:
        import great_expectations as gx
        from great_expectations.data_context.types import base
    finally:
        if collecting:
            gc.enable()
    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    source = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas("dataset")
    return source.add_dataframe_asset("cases").add_batch_definition_whole_dataframe("all")


def _validate(suite: Suite, table: Columns) -> FailedRows:
    definition = _batch_definition()
    import pandas as pd
    from great_expectations import ExpectationSuite
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    expectations = [ExpectationConfiguration(**each, meta={"name": name}) for name, each in suite.items()]
    batch = definition.get_batch({"dataframe": pd.DataFrame(table, dtype=object)})
    wanted = {"result_format": "COMPLETE", "partial_unexpected_count": 0, "return_unexpected_index_query": False}
    validation = batch.validate(ExpectationSuite("dataset", expectations), result_format=wanted)
    results = {result.expectation_config.meta["name"]: result for result in validation.results}
    failed = {}
    for name, expectation in suite.items():
        if not results[name].result:  # the library reports an error of its own as a failure with no details
            raise _LibraryFault(f"{expectation['type']} could not be evaluated")
        if not results[name].success:
            failed[name] = [int(row) for row in results[name].result.get("unexpected_index_list", ())]
    return failed


if __name__ == "__main__":
    # The library loads these optional packages if they are installed, for 50 MB, and needs neither for a DataFrame.
    sys.modules.update(dict.fromkeys(("pyarrow", "sqlalchemy")))  # type: ignore[arg-type]
    gc.disable()
    with suppress(ImportError):  # `_answer` meets it again, and reports it
        _batch_definition()
    print(json.dumps(_answer(*pickle.load(sys.stdin.buffer))), flush=True)
    os._exit(0)  # the run is waiting, and a normal exit is slow with this library loaded
