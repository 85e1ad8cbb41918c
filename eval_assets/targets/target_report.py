"""Reads what a target reports about one turn, from `ctx.report`, an HTTP reply, or a row of a table or file."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from eval_assets.llm import Caller, CallFailed, price
from eval_assets.llm.usage import hour_writes, parse_usage
from eval_assets.model import Json, Message, Usage, as_text
from eval_assets.privacy.secrets import excerpt
from eval_assets.support.failure_reports import is_error
from eval_assets.tables.cells import parse_cell
from eval_assets.targets.attempt import TrialAttempt
from eval_assets.targets.outputs import to_json, to_output
from eval_assets.targets.transcripts import read_transcript

_TOKENS = ("input_tokens", "output_tokens", "cached_tokens")
_UNKNOWN = ("", "na", "n/a", "nan", "null")
FIELDS = ("output", "error", "latency", "usage", *_TOKENS, "usd", "model", "version", "transcript", "state")


@dataclass(frozen=True, kw_only=True, slots=True)
class TargetReport:
    """One turn as the target reports it: its output or its error, and what that took."""

    output: Any
    error: str | None
    latency: float | None
    usage: Usage
    version: str | None
    transcript: list[Message] | None
    state: Json

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> "TargetReport":
        """Read values under the names in FIELDS. Any may be text. Raises CallFailed for one that makes no sense."""
        transcript, state = parse_cell(values.get("transcript")), values.get("state")
        error = to_json(values.get("error") or "", "the error")
        return cls(
            output=values.get("output"),
            error=excerpt(as_text(error).strip(), 2000) if is_error(error) else None,
            latency=_number(values, "latency"),
            usage=usage_in(values) or Usage(),
            version=None if values.get("version") is None else str(values["version"]).strip()[:200] or None,
            transcript=None if transcript in (None, "") else read_transcript(transcript),
            state=None if state in (None, "") else to_json(parse_cell(state), "the final state"),
        )

    def apply_to(self, attempt: TrialAttempt, payer: Caller | None) -> Json:
        """Record the report in the attempt, and return the output. Raises CallFailed if it reports an error.

        The cost is charged to `payer`. That is None for a recorded output, which costs this run nothing.
        """
        attempt.usages.append(self.usage)
        attempt.spent.append(self.usage.usd if payer else 0.0)
        if payer:
            payer.charge(self.usage.usd)
        if self.version or not self.error:
            attempt.add_version(self.version)
        attempt.steps = None if self.transcript is None else attempt.new_steps(self.transcript)
        attempt.state = self.state  # An earlier turn's state is not the final one.
        if self.error:
            raise CallFailed(self.error)
        return to_output(self.output)


def usage_in(values: Mapping[str, Any]) -> Usage | None:
    """The tokens and the cost among the reported values, or None if they have neither."""
    raw = {} if values.get("usage") in (None, "") else to_json(parse_cell(values["usage"]), "usage")
    if not isinstance(raw, dict):
        raise CallFailed("usage must be a mapping of token counts")
    raw |= {name: count for name in _TOKENS if (count := _number(values, name)) is not None}
    usd = _number(raw if values.get("usd") in (None, "") else values, "usd")
    if not raw and usd is None:
        return None
    usage, written = parse_usage(raw)
    if usd is None and values.get("model"):
        usd = price(str(values["model"]), usage, None, written, hour_writes(raw))
    return replace(usage, usd=usd)


def _number(values: Mapping[str, Any], name: str) -> float | None:
    if (value := values.get(name)) is None or (isinstance(value, str) and value.strip().lower() in _UNKNOWN):
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)) and number >= 0:
            return number
    raise CallFailed(f"{name} is {str(value)[:40]!r}, where a plain number of 0 or more belongs, such as 0.5 or 1200")
