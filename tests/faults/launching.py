"""Starts the real command in a process of its own, with a fault prepared in it.

The process is forked from one that has imported the libraries, and none of eval-assets. That saves most of a launch's
CPU time, and makes a seeded moment fall in the product's work and not in an import.
"""

import itertools
import multiprocessing
import os
import resource
import signal
import sys
import time
import uuid
from functools import partial

from sqlalchemy import Engine, event

LIBRARIES = ["pytest", "dagster", "dagster_postgres", "alembic.command", "great_expectations", "openai", "genai_prices"]

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(LIBRARIES)


class Launched:
    def __init__(self, project, *arguments, fault=None, **variables):
        self.log = project.root.parent / f"{uuid.uuid4().hex}.log"
        self.log.touch()
        environment = os.environ | {"EVALS_CONFIG": str(project.config)} | variables
        given = (list(map(str, arguments)), environment, project.root, self.log, fault)
        self.process = _forks.Process(target=_command, args=given, daemon=True)
        self.process.start()

    @property
    def text(self):
        return self.log.read_text()

    @property
    def code(self):
        """Waits for the end. The bound only keeps a broken test from hanging."""
        self.process.join(300)
        if self.process.exitcode is None:
            self.process.kill()
            raise AssertionError(f"the command never ended:\n{self.text}")
        return self.process.exitcode

    def expect(self, *codes):
        assert self.code in codes, self.text
        assert "Traceback" not in self.text, self.text
        return self


def _command(arguments, environment, folder, log, fault):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    with log.open("a") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sys.argv[1:] = arguments
    from eval_assets.cli import main

    if fault:
        fault()
    main()


def signal_at_statement(number, text, count):
    """The process signals itself before its `count`th SQL statement that holds `text`, ours or Dagster's."""
    _at_statement(text, count, partial(_signal, number, os.getpid()))


def signal_at_file(number, folder, count):
    """The process signals itself before it opens or renames its `count`th file in `folder`."""
    seen, command = itertools.count(1), os.getpid()

    def watch(name, arguments):
        if name in ("open", "os.rename") and str(arguments[0]).startswith(str(folder)) and next(seen) == count:
            _signal(number, command)

    sys.addaudithook(watch)


def _signal(number, command):
    """The work is done in a child of the command. `kill -9` goes to the command alone, and must end the child too."""
    if number == signal.SIGKILL:
        os.kill(command, number)
        time.sleep(60)
    os.kill(os.getpid(), number)


def limit_files(size):
    """From now on a write past `size` bytes of any file fails, as on a full disk."""
    sys.dont_write_bytecode = True  # Python would keep a .pyc that was cut short
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def limit_files_at_statement(size, text, count):
    """The disk fills before the `count`th SQL statement that holds `text`."""
    _at_statement(text, count, lambda: limit_files(size))


def _at_statement(text, count, act):
    seen = itertools.count(1)

    @event.listens_for(Engine, "before_cursor_execute")
    def watch(connection, cursor, statement, *rest):
        if text in statement and next(seen) == count:
            act()
