"""Notices when calls of a Python target that run at once get in each other's way."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from functools import cache
from pathlib import Path
from typing import Any

from eval_assets.support.process_state import TargetCall, current_call

_BLOCKING = 0.02
"""A call counts as blocking the event loop if it runs for this many seconds between two awaits."""


class LoopTimer:
    """Measures for how long each call blocks the event loop, in its own task and in any that it starts.

    asyncio schedules every step of a task through `call_soon`, with the task's context, which names the call.
    """

    def __init__(self) -> None:
        self.blocked = 0.0
        """The seconds of all calls together."""
        self.blockers = 0
        """How many calls have blocked."""
        self._loop = asyncio.get_running_loop()
        self._call_soon = self._loop.call_soon
        self._started = False

    def start(self) -> None:
        if not self._started:
            self._started = True
            vars(self._loop)["call_soon"] = self._schedule

    def close(self) -> None:
        if self._started:
            vars(self._loop).pop("call_soon", None)

    def _schedule(self, callback: Callable[..., Any], *arguments: Any, context: Context | None = None) -> Any:
        if context is not None and (call := context.get(current_call)):
            return self._call_soon(self._timed, call, callback, arguments, context=context)
        return self._call_soon(callback, *arguments, context=context)

    def _timed(self, call: TargetCall, callback: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        started = time.perf_counter()
        try:
            callback(*arguments)
        finally:
            if (seconds := time.perf_counter() - started) >= _BLOCKING:
                self.blockers += not call.blocked
                call.blocked += seconds
                self.blocked += seconds


class WorkingFolder:
    """All threads share one working folder. Once calls have moved it under each other, they are made one at a time."""

    moves = 0
    """How often any call in this process has changed the folder."""

    def __init__(self) -> None:
        _count_moves()
        self.contested = False
        self._start, self._moves_at_start = Path.cwd(), WorkingFolder.moves
        self._running = 0
        self._alone = asyncio.Lock()
        self._repaired = False

    def moved_under(self, call: TargetCall, moves_before: int) -> bool:
        """Whether another call changed the folder during this one. A single change, as in a set-up, does not count."""
        moved = WorkingFolder.moves - moves_before > call.moves and WorkingFolder.moves - self._moves_at_start > 1
        self.contested |= moved
        return moved

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wrap one call. Once the folder is contested, wait until no other call is running."""
        if not self.contested:
            self._running += 1
            try:
                yield
            finally:
                self._running -= 1
            return
        async with self._alone:
            while self._running:
                await asyncio.sleep(0.01)
            if not self._repaired:  # A call may have restored a folder that was really another call's.
                self._repaired = True
                os.chdir(self._start)
            yield


@cache
def _count_moves() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.chdir" and (call := current_call.get()):
            with suppress(OSError, ValueError):
                if not os.path.samestat(os.stat(arguments[0]), os.stat(".")):  # noqa: PTH116
                    call.moves += 1
                    WorkingFolder.moves += 1

    sys.addaudithook(hook)
