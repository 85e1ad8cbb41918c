"""Keeps a user's code from choosing the exit code.

The command forks once, as it starts. The child does all the work, and writes its exit code to memory that both share.
The parent runs no user code. It passes signals on, and exits with the code that was written, or with 3 if none was.
"""

import faulthandler
import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from eval_assets.errors import EXIT_INCONCLUSIVE

_PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
_PR_SET_PDEATHSIG = 1
_NO_CODE = 255
_SIZE = 256

_shared: mmap.mmap | None = None
"""The first byte is the exit code. The rest is the id of the run at hand, padded with zeros."""
_child = 0
_real_exit = os._exit


def supervise() -> None:
    """Fork, and return only in the child. Call it before any thread starts."""
    global _shared, _child
    shared, parent = mmap.mmap(-1, _SIZE), os.getpid()
    shared[0] = _NO_CODE
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if the caller ignores it, the child could not be waited for
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
    if child := os.fork():
        try:
            _exit_as_reported(_wait_for(child), shared)
        finally:
            _real_exit(EXIT_INCONCLUSIVE)
    _shared, _child = shared, os.getpid()
    _die_with(parent)
    with suppress(RuntimeError, ValueError, OSError):  # there may be no stderr
        faulthandler.enable(all_threads=False)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def report_exit_code(code: int) -> None:
    """From now on the command exits with this code, however this process ends."""
    if _shared is not None and os.getpid() == _child:
        _shared[0] = code


def report_run(eval_run_id: str) -> None:
    """Name the run to resume if this process dies."""
    if _shared is not None:
        _shared[1:] = eval_run_id.encode()[: _SIZE - 1].ljust(_SIZE - 1, b"\0")


def give_up(reason: str) -> None:
    """End the command with no verdict, from any thread. Does nothing under `eval_assets.run()`."""
    if _shared is not None:
        _say(f"{reason}{_how_to_resume(_shared)}")
        report_exit_code(EXIT_INCONCLUSIVE)
        _real_exit(EXIT_INCONCLUSIVE)


@contextmanager
def exit_guarded() -> Iterator[None]:
    """Keep `os._exit` from choosing the exit code of a run in the user's own process, which has no supervisor.

    Inside a trial the call raises SystemExit, which crashes that trial. Anywhere else the process exits with 3.
    """
    from eval_assets.support.process_state import current_call  # not needed to start the command

    before, process = os._exit, os.getpid()

    def guarded(status: int) -> NoReturn:
        if os.getpid() != process:  # this is how the workers of `multiprocessing` end
            _real_exit(status)
        if current_call.get():
            raise SystemExit(f"it called os._exit({status})")
        _say(f"Code that eval-assets ran called os._exit({status}), so there is no verdict.")
        _real_exit(EXIT_INCONCLUSIVE)

    if before is not _real_exit:  # a run on another thread has put its guard in place, and will take it away
        yield
        return
    os._exit = guarded
    try:
        yield
    finally:
        os._exit = before


def _wait_for(child: int) -> int:
    """Pass signals on until the child ends. Gives its exit code, or minus the signal that ended it."""
    awaited = {*_PASSED_ON, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, lambda *_: None)  # some systems discard a signal that has no handler
    while True:
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        if sys.platform == "linux":
            received = signal.sigwaitinfo(awaited)
            # The kernel sends a terminal's Ctrl-C to both processes, and a second one would cut the clean-up short.
            number, child_has_it = received.si_signo, received.si_code > 0 and received.si_signo == signal.SIGINT
        else:
            number, child_has_it = signal.sigwait(awaited), False
        if number != signal.SIGCHLD and not child_has_it:
            os.kill(child, number)


def _exit_as_reported(ending: int, shared: mmap.mmap) -> NoReturn:
    if shared[0] != _NO_CODE:
        _real_exit(shared[0])
    if ending < 0:
        what = f"was ended by signal {-ending} ({signal.strsignal(-ending)})"
        cause = "a crash in native code, a lack of memory, or a signal that was sent to it"
    else:
        what, cause = f"exited with code {ending}", "a call such as os._exit"
    _say(
        f"The process that runs the target, the graders and the environment {what} before it had finished, so there "
        f"is no verdict. Look for {cause}.{_how_to_resume(shared)}"
    )
    _real_exit(EXIT_INCONCLUSIVE)


def _die_with(parent: int) -> None:
    """End this process when its parent ends, because `kill -9` of the command reaches only the parent."""

    def watch() -> NoReturn:
        while os.getppid() == parent:
            time.sleep(0.1)
        _real_exit(EXIT_INCONCLUSIVE)

    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            _real_exit(EXIT_INCONCLUSIVE)
    else:
        threading.Thread(target=watch, daemon=True).start()


def _how_to_resume(shared: mmap.mmap) -> str:
    eval_run_id = shared[1:].rstrip(b"\0").decode(errors="replace")
    return f"\nTo resume, repeat the command with --job-id {eval_run_id}" if eval_run_id else ""


def _say(message: str) -> None:
    with suppress(OSError):
        os.write(2, f"{message}\n".encode())
