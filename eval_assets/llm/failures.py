"""The ways in which a call fails, sorted by whether another attempt can help."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto


class StopCause(Enum):
    """Why a caller makes no further call."""

    CALL_LIMIT = auto()
    COST_LIMIT = auto()
    TIME_LIMIT = auto()
    OUT_OF_CREDIT = auto()
    UNREACHABLE = auto()
    """A provider, a service or a table that the run needs has stopped answering."""


@dataclass(frozen=True, slots=True)
class StopReason:
    """Code decides by `cause`. The `message` is for people, and may quote a provider's own words."""

    cause: StopCause
    message: str

    @property
    def is_budget(self) -> bool:
        """Whether `max_calls` or `max_usd` was reached."""
        return self.cause in (StopCause.CALL_LIMIT, StopCause.COST_LIMIT)


class CallFailed(Exception):
    """Only this request failed, and a retry would not help. For a target's call, the trial has crashed."""


class TimedOut(CallFailed):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"timed out after {seconds:g} s")


class OutOfCredit(Exception):
    """The account cannot pay, which waiting does not mend."""


class Transient(Exception):
    """The other side is down or busy, so `Caller.retrying` tries again."""

    def __init__(self, message: str, *, throttled: bool = False, wait: float = 0.0, general: bool = False) -> None:
        super().__init__(message)
        self.throttled = throttled
        self.wait = wait
        """The seconds that Retry-After asked for."""
        self.general = general
        """Whether every request would fail in the same way, as when the connection is refused."""


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a reply asks to wait, given as milliseconds, seconds or a date; 0 if it does not say."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError):
        date = parsedate_to_datetime(headers["retry-after"])
        return max((date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0.0)
    return 0.0
