"""Notices when a target calls one of its environment's tools as a plain function, and not through `ctx.tools`.

The target may hold the function under any name, in any module or table. So while a trial runs, the function object
itself gets a body that reports the call and then runs the original. A profiler would see such calls too, but it would
slow the target down, and miss the threads that are already running.
"""

import functools
import inspect
import mmap
import os
import sysconfig
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

RecordResult: TypeAlias = Callable[[Any], Any]
"""Records a call's result, and returns it."""

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")

HARNESS = object()
current_caller: ContextVar[object] = ContextVar("current_caller", default=None)
"""Whose code is running: a trial's target, or HARNESS. It is None in a thread that the target started."""


@contextmanager
def called_by(caller: object) -> Iterator[None]:
    token = current_caller.set(caller)
    try:
        yield
    finally:
        current_caller.reset(token)


@dataclass(frozen=True, eq=False)
class Watcher:
    """How one trial is told of the direct calls of one tool."""

    trial: object
    environment: Any
    record: Callable[[tuple[Any, ...], dict[str, Any]], AbstractContextManager[RecordResult]]
    """Records a call with these positional and named arguments as this trial's."""
    lose_track: Callable[[], None]
    """Notes that a call was made which may or may not be this trial's."""


@dataclass(frozen=True, eq=False)
class _Watch:
    """A watcher, and the arguments that are bound to its tool.

    Bound methods and partial functions share one function's code. These arguments tell their calls apart.
    """

    watcher: Watcher
    positional: tuple[Any, ...]
    named: dict[str, Any]

    def covers(self, positional: tuple[Any, ...], named: dict[str, Any]) -> bool:
        pairs = [*zip(self.positional, positional, strict=False), *((v, named.get(k)) for k, v in self.named.items())]
        return len(positional) >= len(self.positional) and all(bound is given for bound, given in pairs)


class _Intercepted:
    """A function whose body is replaced for as long as some trial watches it."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.watches: list[_Watch] = []
        self._process = os.getpid()
        if function not in _marks_of_forks:
            _marks_of_forks[function] = mmap.mmap(-1, _MARK_BYTES)
        self.mark_of_forks = _marks_of_forks[function]
        original = FunctionType(function.__code__, function.__globals__, None, None, function.__closure__)
        original.__defaults__, original.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        original.__annotations__ = function.__annotations__
        vars(original).update(vars(function))
        self.original = original
        is_async = inspect.iscoroutinefunction(function)
        vars(function).setdefault("__wrapped__", original)  # `inspect` finds the signature and the source there
        handler = self._await if is_async else self._call
        function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "_handler": handler}
        function.__code__ = _forwarding_code(is_async, len(function.__code__.co_freevars))

    def restore(self) -> None:
        self.function.__code__, self.function.__kwdefaults__ = self.original.__code__, self.original.__kwdefaults__
        if vars(self.function).get("__wrapped__") is self.original:
            del vars(self.function)["__wrapped__"]

    def _call(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        with self._noticed(positional, named) as keep:
            return keep(self.original(*positional, **named))

    async def _await(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        with self._noticed(positional, named) as keep:
            return keep(await self.original(*positional, **named))

    @contextmanager
    def _noticed(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Iterator[RecordResult]:
        caller = current_caller.get()
        watches = [] if caller is HARNESS else [each for each in tuple(self.watches) if each.covers(positional, named)]
        if caller is not HARNESS and os.getpid() != self._process:
            self.mark_of_forks[:] = os.urandom(_MARK_BYTES)
            watches = []
        given = {id(each) for each in (*positional, *named.values())}
        own = [each for each in watches if each.watcher.trial is caller or id(each.watcher.environment) in given]
        if not own and caller is None and len({id(each.watcher.trial) for each in watches}) == 1:
            own = watches
        if own:
            watch = own[0]
            rest = {name: value for name, value in named.items() if name not in watch.named}
            with watch.watcher.record(positional[len(watch.positional) :], rest) as keep:
                yield keep
        else:
            for watch in watches:
                watch.watcher.lose_track()
            yield lambda result: result


_intercepted: dict[FunctionType, _Intercepted] = {}
_lock = threading.Lock()

_MARK_BYTES = 8
_marks_of_forks: WeakKeyDictionary[FunctionType, mmap.mmap] = WeakKeyDictionary()
"""Shared memory for each function. A forked process that calls the function changes it, so that we can tell."""


@contextmanager
def watching(tool: Any, watcher: Watcher) -> Iterator[None]:
    """Tell the watcher of each call of `tool` that the harness does not make."""
    function, positional, named = _underlying(tool)
    # The harness calls the standard library itself, from any thread.
    if function is None or _is_in_standard_library(function):
        yield
        return
    watch = _Watch(watcher, positional, named)
    with _lock:
        if function not in _intercepted:
            _intercepted[function] = _Intercepted(function)
        intercepted = _intercepted[function]
        intercepted.watches.append(watch)
    mark = intercepted.mark_of_forks[:]
    try:
        yield
    finally:
        if intercepted.mark_of_forks[:] != mark:
            watcher.lose_track()
        with _lock:
            intercepted.watches.remove(watch)
            if not intercepted.watches:
                _intercepted.pop(function).restore()


def _is_in_standard_library(function: FunctionType) -> bool:
    file = function.__code__.co_filename
    return file.startswith((_STANDARD_LIBRARY, "<frozen")) and "site-packages" not in file


def _underlying(tool: Any) -> tuple[FunctionType | None, tuple[Any, ...], dict[str, Any]]:
    """The Python function that runs when `tool` is called, and the arguments that are already bound to it."""
    if inspect.isfunction(tool):
        return tool, (), {}
    if inspect.ismethod(tool):
        tool = functools.partial(tool.__func__, tool.__self__)
    if isinstance(tool, functools.partial):
        function, positional, named = _underlying(tool.func)
        return function, (*positional, *tool.args), named | tool.keywords
    if inspect.isfunction(type(tool).__call__):
        return _underlying(tool.__call__)
    return _underlying(tool.__wrapped__) if hasattr(tool, "__wrapped__") else (None, (), {})


@functools.cache
def _forwarding_code(is_async: bool, free_variables: int) -> CodeType:
    """Code that passes a call on to `_handler`. It must have as many free variables as the code that it replaces."""
    names = ", ".join(f"v{number}" for number in range(free_variables))
    source = (
        f"def enclosing({names}):\n"
        f"    {'async ' * is_async}def tool(*positional, _handler, **named):\n"
        f"        {f'nonlocal {names}' if names else 'pass'}\n"
        f"        return {'await ' * is_async}_handler(positional, named)\n"
        "    return tool"
    )
    scope: dict[str, Any] = {}
    exec(source, scope)
    code: CodeType = scope["enclosing"](*[None] * free_variables).__code__
    return code
