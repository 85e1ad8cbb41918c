"""The ways in which a call fails, sorted by whether another attempt can help."""

import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from eval_assets.errors import describe
from eval_assets.privacy.secrets import excerpt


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


class Transient(Exception):
    """The other side is down or busy, so `Caller.retrying` tries again."""

    def __init__(self, message: str, *, throttled: bool = False, wait: float = 0.0, general: bool = False) -> None:
        super().__init__(message)
        self.throttled = throttled
        self.wait = wait
        """The seconds that Retry-After asked for."""
        self.general = general
        """Whether every request would fail in the same way, as when the connection is refused."""

    @classmethod
    def from_status(cls, status: int, headers: Mapping[str, str], text: str) -> "Transient":
        return cls(status_message(status, text), throttled=status in (429, 529), wait=retry_after(headers))


def status_message(status: int, text: str) -> str:
    return f"HTTP {status}: {' '.join(excerpt(text, 2000).split())[:500]}".removesuffix(": ")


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


def transient_from_sdk(error: BaseException) -> Transient | None:
    """The error as a Transient, if it is one of those that the openai and anthropic SDKs would themselves retry."""
    failure: Any = error
    for sdk in filter(None, map(sys.modules.get, ("openai", "anthropic"))):
        if isinstance(error, getattr(sdk, "APIConnectionError", ())):  # absent while the SDK is being imported
            root = error
            while root.__cause__ is not None and not isinstance(root, ConnectionRefusedError):
                root = root.__cause__
            return Transient(f"no connection: {describe(root)}", general=isinstance(root, ConnectionRefusedError))
        if isinstance(error, getattr(sdk, "APIStatusError", ())) and (
            failure.status_code in (408, 409, 429) or failure.status_code >= 500
        ):
            return Transient.from_status(failure.status_code, failure.response.headers, sdk_message(error))
    return None


def sdk_message(error: Any) -> str:
    """The provider's own words in an SDK's status error."""
    body = error.body
    if isinstance(body, dict):
        body = body.get("error", body)
    return str(body.get("message", body) if isinstance(body, dict) else body or "")
