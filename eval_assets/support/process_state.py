"""Keeps a user's code and the harness from disturbing each other's working folder, stdout, stderr and signal handlers.

Both run in one process, and the user's code may change any of these. The harness's settings are restored whenever that
code has finished. The code's own changes are applied again the next time it runs.
"""

import fcntl
import logging
import os
import signal
import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_STREAMS = {"stdout": 1, "stderr": 2}


@dataclass(slots=True, eq=False)
class TargetCall:
    """One call of a Python target."""

    streams: dict[str, Any] = field(default_factory=dict)
    """The streams that it has assigned to `sys.stdout` and `sys.stderr`, under `streams_for_each_call`."""
    blocked: float = 0.0
    """The seconds for which it has blocked the event loop."""
    moves: int = 0
    """How often it has changed the working folder."""


current_call: ContextVar[TargetCall | None] = ContextVar("current_call", default=None)


@dataclass
class _ProcessState:
    """The working folder, the stream objects by name, and copies of the file descriptors. Any may be left out."""

    folder: Path | None = None
    streams: dict[str, Any] = field(default_factory=dict)
    descriptors: dict[int, int] = field(default_factory=dict)

    @classmethod
    def now(cls) -> "_ProcessState":
        state = cls(streams={name: getattr(sys, name) for name in _STREAMS})
        with suppress(OSError):  # the folder may have been deleted
            state.folder = Path.cwd()
        _flush_streams()
        for number in _STREAMS.values():
            with suppress(OSError):
                state.descriptors[number] = _copy_of(number)
        return state

    def apply(self) -> None:
        with suppress(OSError):
            if self.folder:
                os.chdir(self.folder)
        for number, copy in self.descriptors.items():
            os.dup2(copy, number)
        for name, stream in self.streams.items():
            if _is_closed(stream):
                stream = open(_STREAMS[name], "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
            setattr(sys, name, stream)

    def keep_changes(self, before: "_ProcessState", after: "_ProcessState") -> None:
        if after.folder != before.folder:
            self.folder = after.folder
        for name, stream in after.streams.items():
            if stream is not before.streams[name]:
                self.streams[name] = stream
        for number, copy in after.descriptors.items():
            if number in before.descriptors and not os.path.sameopenfile(copy, before.descriptors[number]):
                if number in self.descriptors:
                    os.close(self.descriptors[number])
                self.descriptors[number] = _copy_of(copy)

    def close(self) -> None:
        for copy in self.descriptors.values():
            os.close(copy)


def _flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):  # a stream may be closed, or any object of the user's
            stream.flush()  # type: ignore[union-attr]


def _copy_of(descriptor: int) -> int:
    """`os.dup` would give 1 or 2 if the user's code has closed that one."""
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)


def _is_closed(stream: Any) -> bool:
    try:
        return getattr(stream, "closed", False) is True
    except ValueError:  # its buffer was detached
        return True


class _UserCodePeriod:
    """A period during which the user's code runs, with the harness's state to restore at its end."""

    def __init__(self) -> None:
        self.harness = _ProcessState.now()
        self.handlers = [signal.getsignal(number) for number in STOP_SIGNALS]
        self.owners: set[Hashable] = set()
        """The projects, and the pairs of project and module, whose earlier changes have been put back."""
        self.depth = 0
        self.mutes = 0
        """How many `muted` blocks are open."""
        self.detached: list[tuple[logging.Logger, logging.Handler]] = []
        """The log handlers to put back when the last of those blocks ends."""


_lock = threading.RLock()
_period: _UserCodePeriod | None = None
_changes: dict[Hashable, _ProcessState] = {}
"""What imports changed, by project, and what calls changed, by the pair of project and module."""


@contextmanager
def lent() -> Iterator[None]:
    """Lend the process to the user's code. Blocks may nest; the harness's state is restored after the outermost."""
    global _period
    with _lock:
        period = _period = _period or _UserCodePeriod()
        period.depth += 1
    try:
        yield
    finally:
        with _lock:
            period.depth -= 1
            if not period.depth:
                _period = None
                _keep_changes(period.owners, period.harness)
                period.harness.apply()
                period.harness.close()


@contextmanager
def importing(project: Hashable, module: str) -> Iterator[None]:
    """Surrounds the import of a user's module, and puts back what the user's code changed earlier.

    What an import changes holds for all code of the project, since one module may import another. What a function
    changes when it is called holds only for its own module, so that a target's `os.chdir` does not move a grader.
    """
    with lent():
        with _lock:
            assert _period
            in_a_step, owners = _period.depth > 1, _period.owners
            for owner in (project, (project, module)) if in_a_step else (project,):
                if owner not in owners and owner in _changes:
                    _changes[owner].apply()
            owners |= {project, (project, module)} if in_a_step else set()
            before = _ProcessState.now()
        try:
            yield
        finally:
            with _lock:
                _changes.setdefault(project, _ProcessState()).keep_changes(before, after := _ProcessState.now())
                before.close()
                after.close()


def forget(project: Hashable) -> None:
    """Drop the changes that a project's code has made, because it is about to be imported afresh."""
    with _lock:
        for owner in [each for each in _changes if each == project or (isinstance(each, tuple) and each[0] == project)]:
            _changes.pop(owner).close()


def _keep_changes(owners: set[Hashable], harness: _ProcessState) -> None:
    after = _ProcessState.now()
    for owner in owners:
        if isinstance(owner, tuple):
            _changes.setdefault(owner, _ProcessState()).keep_changes(harness, after)
    after.close()


@contextmanager
def muted() -> Iterator[None]:
    """Drop all that the user's code and its child processes write to stdout, stderr and Dagster's event log.

    `tell` still gets through.
    """
    with lent():
        assert _period
        period = _period
        with _lock, Path(os.devnull).open("wb") as nowhere:
            period.mutes += 1
            _flush_streams()
            for number in period.harness.descriptors:
                os.dup2(nowhere.fileno(), number)
            for logger, handler in _dagster_handlers():
                logger.removeHandler(handler)
                period.detached.append((logger, handler))
        try:
            yield
        finally:
            with _lock:
                period.mutes -= 1
                if not period.mutes:
                    _flush_streams()
                    _ProcessState(descriptors=period.harness.descriptors).apply()
                    while period.detached:
                        logger, handler = period.detached.pop()
                        logger.addHandler(handler)


def _dagster_handlers() -> list[tuple[logging.Logger, logging.Handler]]:
    """The handlers by which Dagster stores what `get_dagster_logger` and its `managed_python_loggers` are given."""
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return [
        (logger, handler)
        for logger in loggers
        if isinstance(logger, logging.Logger)
        for handler in logger.handlers
        if type(handler).__module__.startswith("dagster.")
    ]


def tell(message: str) -> None:
    """Print a line on the harness's own stderr, wherever the user's code has pointed `sys.stderr`."""
    with suppress(KeyError, OSError, ValueError):
        if _period and _period.mutes:
            os.write(_period.harness.descriptors[2], f"{message}\n".encode(errors="backslashreplace"))
        else:
            print(message, file=_period.harness.streams["stderr"] if _period else sys.stderr, flush=True)


def terminal() -> int | None:
    """If the harness's stderr is a terminal, a copy of its file descriptor that the user's code cannot close."""
    with suppress(AttributeError, KeyError, OSError, ValueError):
        if _period and (
            os.isatty(_period.harness.descriptors[2]) if _period.mutes else _period.harness.streams["stderr"].isatty()
        ):
            return _period.harness.descriptors[2]
    return None


class _Forwarder:
    """Forwards to the current call's stream. It is needed because `print` reads `vars(sys)`, not the property."""

    def __init__(self, name: str) -> None:
        self._name = name

    def write(self, text: str) -> Any:
        stream = getattr(sys, self._name)
        return len(text) if stream is None else stream.write(text)

    def __getattr__(self, attribute: str) -> Any:
        return getattr(getattr(sys, self._name), attribute)


_FORWARDERS = {name: _Forwarder(name) for name in _STREAMS}
_shared_streams: dict[str, Any] = {}


def _stream_of_each_call(name: str) -> property:
    def read(_: ModuleType) -> Any:
        call = current_call.get()
        return call.streams[name] if call and name in call.streams else _shared_streams[name]

    def write(_: ModuleType, stream: Any) -> None:
        call = current_call.get()
        if stream is not _FORWARDERS[name] and stream is not _shared_streams[name]:
            (call.streams if call else _shared_streams)[name] = stream
        elif call:
            call.streams.pop(name, None)

    return property(read, write)


class _SysWithStreamsForEachCall(ModuleType):
    stdout = _stream_of_each_call("stdout")
    stderr = _stream_of_each_call("stderr")


@contextmanager
def streams_for_each_call() -> Iterator[None]:
    """Give each call its own `sys.stdout` and `sys.stderr`, so that calls at once can each use `redirect_stdout`."""
    if type(sys) is not ModuleType:
        yield
        return
    _shared_streams.update({name: getattr(sys, name) for name in _STREAMS})
    sys.__class__ = _SysWithStreamsForEachCall
    vars(sys).update(_FORWARDERS)
    try:
        yield
    finally:
        vars(sys).update(_shared_streams)
        sys.__class__ = ModuleType


def share_streams(call: TargetCall) -> None:
    """Give later calls the streams that this finished call has left in place."""
    _shared_streams.update(call.streams)


_fork = threading.local()


def _hold_signals() -> None:
    """Block the stop signals during a fork. Python drops one that comes too early, and `Pool.terminate` then hangs."""
    _fork.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS) if _period else None


def _release_signals() -> None:
    if _fork.mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _fork.mask)


def _drop_harness_handlers() -> None:
    """A process that the user's code forks must end on SIGTERM, which the harness's handler would swallow."""
    global _lock
    _lock = threading.RLock()
    defaults: tuple[Any, ...] = (signal.default_int_handler, signal.SIG_DFL)
    for number, default in zip(STOP_SIGNALS, defaults, strict=True):
        if _period and signal.getsignal(number) in _period.handlers:
            signal.signal(number, default)
    _release_signals()


os.register_at_fork(before=_hold_signals, after_in_parent=_release_signals, after_in_child=_drop_harness_handlers)
