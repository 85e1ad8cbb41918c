"""Runs a suite of Great Expectations on a table, and gives back which expectations failed and in which rows.

The library's own results and errors quote cells, so nothing else of them leaves this module. For a large table this
file is run as a program, which is why it imports nothing of eval-assets.
"""

import atexit
import gc
import importlib.util
import json
import logging
import os
import pickle
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from functools import cache
from subprocess import DEVNULL, PIPE
from typing import Any, NamedTuple, TypeAlias

Columns: TypeAlias = dict[str, list[Any]]
"""A table, as the cells of each column."""

Suite: TypeAlias = dict[str, dict[str, Any]]
"""Expectations by a name of ours. Each is written as Great Expectations stores it: `{"type": ..., "kwargs": ...}`."""

FailedRows: TypeAlias = dict[str, list[int]]
"""For each expectation that failed, the numbers of the rows at fault, from 0. One about a whole column has none."""

_OWN_PROCESS_FROM = 5000
"""From this many rows the library runs in a process of its own, so that its 200 MB are freed before the trials."""

_started: list[subprocess.Popen[bytes]] = []
_one_at_a_time = threading.RLock()
_depth = 0


class Answer(NamedTuple):
    """What the library made of a suite. No field quotes a cell."""

    failed: FailedRows
    undecided: str | None = None
    """Why the library could not decide, which is neither a pass nor a fail."""
    invalid: str | None = None
    """What is wrong with the definition of an expectation."""


def some_value_in(column: str, **options: Any) -> dict[str, Any]:
    """The expectation that at least one row has a value in the column."""
    kwargs = {"column": column, "min_value": 0, "strict_min": True}
    return {"type": "expect_column_proportion_of_non_null_values_to_be_between", "kwargs": kwargs | options}


def start_early() -> None:
    """Begin to import the library, which takes seconds, on another core. The next suite is run in that process."""
    _started.append(process := _start())
    atexit.register(process.kill)  # the run may be refused before its dataset is checked


@contextmanager
def same_process() -> Iterator[None]:
    """Let the suites inside share the library's process, if it has one of its own. That process ends afterwards."""
    global _depth
    with _one_at_a_time:
        _depth += 1
        try:
            yield
        finally:
            _depth -= 1
            while _started and not _depth:
                process = _started.pop()
                process.kill()  # a normal exit is slow with this library loaded
                with suppress(BrokenPipeError):
                    process.communicate()


def run_suite(suite: Suite, table: Columns) -> FailedRows:
    """Raises RuntimeError if the library could not decide, which is neither a pass nor a fail."""
    answer = ask(suite, table)
    if fault := answer.undecided or answer.invalid:
        raise RuntimeError(f"Great Expectations could not check the dataset: {fault}.")
    return answer.failed


def ask(suite: Suite, table: Columns) -> Answer:
    with same_process():
        is_large = any(len(cells) >= _OWN_PROCESS_FROM for cells in table.values())
        if not _started and (is_large or _import_was_interrupted()):
            _started.append(_start())
        return _ask_process(_started[-1], suite, table) if _started else _answer(suite, table)


def _import_was_interrupted() -> bool:
    """Ctrl-C in a notebook can leave the library half imported, and it refuses to define its classes a second time."""
    loaded = list(sys.modules)
    return "great_expectations" not in loaded and any(name.startswith("great_expectations.") for name in loaded)


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, "-P", __file__], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)


def _ask_process(process: subprocess.Popen[bytes], suite: Suite, table: Columns) -> Answer:
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):  # the exit code tells what happened
        pickle.dump((suite, table), process.stdin)
        process.stdin.flush()
    if line := process.stdout.readline():
        return Answer(*json.loads(line))
    # Raised, so that a process that was killed leaves no finding to be kept with the dataset.
    raise RuntimeError(
        f"Great Expectations could not check the dataset: its process ended with exit code {process.wait()}."
    )


def _answer(suite: Suite, table: Columns) -> Answer:
    logger = logging.getLogger("great_expectations")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)  # its logs and warnings may quote cells
    try:
        with warnings.catch_warnings(action="ignore"):
            return _validate(suite, table)
    except ImportError as error:
        return Answer({}, undecided=str(error))
    except Exception as error:
        return Answer({}, undecided=f"it raised {type(error).__name__}")
    finally:
        logger.setLevel(level)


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


def _validate(suite: Suite, table: Columns) -> Answer:
    definition = _batch_definition()
    import pandas as pd
    from great_expectations import ExpectationSuite
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
    from great_expectations.expectations.registry import list_registered_expectation_implementations

    expectations = []
    for name, each in suite.items():
        if each["type"] not in (known := list_registered_expectation_implementations()):
            nearest = get_close_matches(each["type"], known, n=1, cutoff=0)[0]
            return Answer({}, invalid=f"Great Expectations has no type '{each['type']}'. Did you mean '{nearest}'?")
        try:
            expectations.append(ExpectationConfiguration(**each, meta={"name": name}).to_domain_obj())
        except Exception as error:  # No cell has been read yet, so this message can be shown.
            return Answer({}, invalid=f"Great Expectations refuses its `kwargs`: {' '.join(str(error).split())}")
    batch = definition.get_batch({"dataframe": pd.DataFrame(table, dtype=object)})
    wanted = {"result_format": "COMPLETE", "partial_unexpected_count": 0, "return_unexpected_index_query": False}
    validation = batch.validate(ExpectationSuite("dataset", expectations), result_format=wanted)
    results = {result.expectation_config.meta["name"]: result for result in validation.results}
    failed = {}
    for name, expectation in suite.items():
        # The library reports an error of its own as a failure with no details.
        if not results[name].result and not _ran(results[name].exception_info):
            return Answer({}, undecided=f"{expectation['type']} could not be evaluated")
        if not results[name].success:
            failed[name] = [int(row) for row in results[name].result.get("unexpected_index_list", ())]
    return Answer(failed)


def _ran(exception_info: dict[str, Any]) -> bool:
    """After an error, the library may give one such mapping for each metric in place of a single one."""
    return exception_info.get("raised_exception") is False


def _defer_scipy_stats() -> None:
    """Load that module only once it is used. It takes a fifth of the library's import time, for one expectation."""
    spec = importlib.util.find_spec("scipy.stats")
    assert spec and spec.loader
    spec.loader = importlib.util.LazyLoader(spec.loader)
    sys.modules[spec.name] = vars(sys.modules["scipy"])["stats"] = stats = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(stats)


if __name__ == "__main__":
    # The library loads these optional packages if they are installed, and needs none of them for a DataFrame.
    unused = ("pyarrow", "sqlalchemy", "boto3", "botocore", "azure", "google", "snowflake", "pyspark")
    sys.modules.update(dict.fromkeys(unused))  # type: ignore[arg-type]
    gc.disable()
    _defer_scipy_stats()
    answers, sys.stdout = sys.stdout, sys.stderr
    with suppress(ImportError):  # `_answer` meets it again, and reports it
        _batch_definition()
    with suppress(EOFError):  # the run has ended
        while True:
            print(json.dumps(_answer(*pickle.load(sys.stdin.buffer))), file=answers, flush=True)
    os._exit(0)  # a normal exit is slow with this library loaded
