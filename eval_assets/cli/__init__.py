"""The `eval-assets` command. A command imports what it needs when it runs, so that `--help` and reading stay quick."""

import gc
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import typer

from eval_assets.cli import (
    baseline,
    bot,
    check,
    erase,
    generate,
    import_suite,
    init,
    judge,
    labels,
    matrix,
    online,
    promote,
    prune,
    read,
    release,
    run,
    ui,
    worker,
)
from eval_assets.cli.common import complain
from eval_assets.errors import EXIT_BAD_INPUT, EXIT_INCONCLUSIVE, PROBLEM_FILE, BadInput, Fault, Interrupted, describe
from eval_assets.privacy.secrets import scrub
from eval_assets.support import supervisor

app = typer.Typer(
    help="Is this change safe to merge or release?\n\nExit codes: 0 pass, 1 fail, 2 bad input, 3 inconclusive.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for each in (
    run,
    init,
    import_suite,
    generate,
    check,
    read,
    matrix,
    promote,
    labels,
    online,
    release,
    ui,
    worker,
    prune,
    erase,
    baseline,
    judge,
    bot,
):
    app.add_typer(each.app)


def invoke(arguments: list[str]) -> int:
    """Run one command and give its exit code. With no command named, it is `run`."""
    first = arguments[0] if arguments else "-"
    command = typer.main.get_command(app)
    is_file = first not in getattr(command, "commands", ()) and (Path(first).suffix or os.sep in first)
    if is_file or (first.startswith("-") and first not in ("-h", "--help")):
        arguments = ["run", *arguments]
    try:
        # Typer's own handling would exit with 1, the code of a failed gate, on an interrupt or a closed pipe.
        with command.make_context("eval-assets", arguments) as context:
            command.invoke(context)
    except typer.Exit as done:
        return done.exit_code
    except BadInput as error:
        complain(f"error: {error}")
        _leave_problem(str(error))
        return EXIT_BAD_INPUT
    except BrokenPipeError:
        return EXIT_INCONCLUSIVE
    except (Interrupted, KeyboardInterrupt, typer.Abort):
        complain("interrupted")
        return EXIT_INCONCLUSIVE
    except BaseException as error:
        if show := getattr(error, "show", None):  # a usage error, which prints its own hint
            show()
            return EXIT_BAD_INPUT
        summary, details = error.args if isinstance(error, Fault) else (describe(error), traceback.format_exc())
        more = details if os.environ.get("EVALS_DEBUG") else "Set EVALS_DEBUG=1 for the traceback."
        problem = f"eval-assets itself failed, so there is no verdict: {summary}"
        complain(f"{problem}\n{more}")
        _leave_problem(problem)
        return EXIT_INCONCLUSIVE
    return 0


def _leave_problem(problem: str) -> None:
    if path := os.environ.get(PROBLEM_FILE):
        Path(path).write_text(scrub(problem), encoding="utf-8", errors="replace")


def main() -> NoReturn:
    # SIGTERM acts as Ctrl-C does, and both work in a process that a script started with `&`.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # At its default of 700 new objects, the collector takes a quarter of start-up, walking what the imports made.
    gc.set_threshold(100_000, 20, 100)
    code = EXIT_INCONCLUSIVE
    # Python exits with 1 on an error that escapes, such as having no room to report another.
    with suppress(BaseException):
        if sys.argv[1:2] not in (["ui"], ["worker"]):  # these serve until they are stopped, and give no verdict
            supervisor.supervise()
        code = invoke(sys.argv[1:])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except ValueError:  # a thread of the user's has closed it, which wrote out what it held
            pass
        except OSError:
            code = code if code == EXIT_BAD_INPUT else EXIT_INCONCLUSIVE
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python would fail again as it exits
    supervisor.report_exit_code(code)
    # A thread of the user's that never ends would keep the process from exiting.
    watchdog = threading.Timer(5, os._exit, [code])
    watchdog.daemon = True
    watchdog.start()
    gc.freeze()  # or it would spend a second on them as the process ends
    sys.exit(code)
