"""A run of one case does not stop its target at the time-out, so that a person can pause it in a debugger."""

import sys
from dataclasses import replace
from functools import cache

from eval_assets.model import Trial

_DEBUGGER_EVENTS = frozenset({"builtins.breakpoint", "pdb.Pdb"})


class LateTimeOut:
    """Applies the time-out after the fact, so that a case that is too slow cannot pass by being run alone."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._stops_before = len(_debugger_stops())

    def applied_to(self, trial: Trial) -> Trial:
        """Once a debugger is in use, a trial's time says nothing about the target, and the trial stays as it is."""
        # The debuggers of PyCharm and VS Code are both built on pydevd, and pause without any audit event.
        is_debugged = len(_debugger_stops()) > self._stops_before or "pydevd" in sys.modules
        if is_debugged or trial.latency is None or trial.latency <= self._seconds:
            return trial
        error = f"timed out after {self._seconds:g} s (it was left to finish, and took {trial.latency:.1f} s)"
        return replace(trial, status="crashed", error=error, output=None, latency=None, confidence=None)


@cache
def _debugger_stops() -> list[str]:
    """A list that grows whenever a debugger starts. An audit hook cannot be removed, so a process has only one."""
    stops: list[str] = []
    sys.addaudithook(lambda event, _: stops.append(event) if event in _DEBUGGER_EVENTS else None)
    return stops
