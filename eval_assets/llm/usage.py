"""Reads the token counts of a reply, under any provider's names."""

from collections.abc import Iterable, Mapping

from eval_assets.llm.messages import Reply
from eval_assets.model import Json, Message, Usage

_NAMES_OF_CACHED = ("cache_read_input_tokens", "cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens")
_BYTES_A_TOKEN, _TOKENS_AROUND_A_MESSAGE = 3, 4
"""English has about four bytes to a token, so an estimate of its text errs on the high side."""


def parse_usage(raw: Mapping[str, Json]) -> tuple[Usage, int]:
    """Every billed token, under OpenAI's, Anthropic's or our own names.

    Also returns how many of the input tokens were written to the provider's prompt cache, which costs extra.
    """
    details = raw.get("prompt_tokens_details") or raw.get("input_tokens_details")
    counts = {**(details if isinstance(details, dict) else {}), **raw}
    given = _first_count(raw, "prompt_tokens", "input_tokens")
    output = _first_count(raw, "completion_tokens", "output_tokens")
    cached = _first_count(counts, *_NAMES_OF_CACHED)
    written = _first_count(counts, "cache_creation_input_tokens", "cache_write_tokens") or 0
    if given is not None and "prompt_tokens" not in raw:  # Anthropic counts the cache's tokens apart from the input.
        given += sum(
            _first_count(raw, name) or 0 for name in ("cache_read_input_tokens", "cache_creation_input_tokens")
        )
    # Gemini leaves thinking out of the output's count, although it is billed as output and is in the total.
    if given is not None and (total := _first_count(raw, "total_tokens")) is not None and total > given + (output or 0):
        output = total - given
    for step in _steps_apart(raw):
        if given is not None and output is not None:
            more, more_written = parse_usage(step | {"iterations": None})
            given, output = given + (more.input_tokens or 0), output + (more.output_tokens or 0)
            cached, written = (cached or 0) + (more.cached_tokens or 0), written + more_written
    return Usage(input_tokens=given, output_tokens=output, cached_tokens=cached), written


def hour_writes(raw: Mapping[str, Json]) -> int:
    """How many of the tokens that were written to Anthropic's prompt cache are kept for an hour."""
    writes = raw.get("cache_creation")
    own = _first_count(writes, "ephemeral_1h_input_tokens") if isinstance(writes, dict) else None
    return (own or 0) + sum(hour_writes(step | {"iterations": None}) for step in _steps_apart(raw))


def estimated_usage(sent: Iterable[Message], received: Iterable[Message | Reply]) -> Usage:
    """A guess from the length of the messages. It lets a budget count a call whose reply gave no tokens."""
    return Usage(input_tokens=_estimated_tokens(sent), output_tokens=_estimated_tokens(received))


def stated_cost(raw: Mapping[str, Json]) -> float | None:
    """The dollars that OpenRouter says it charged. With a key of one's own behind it, that is only its fee."""
    cost = raw.get("cost") if "cost_details" in raw and not raw.get("is_byok") else None
    return float(cost) if isinstance(cost, int | float) and 0 <= cost < 2**53 else None


def _steps_apart(raw: Mapping[str, Json]) -> list[Json]:
    """The usage of a compaction and of an advisor's calls, which Anthropic leaves out of the reply's own counts."""
    steps = raw["iterations"] if isinstance(raw.get("iterations"), list) else ()
    return [step for step in steps if isinstance(step, dict) and step.get("type") in ("compaction", "advisor_message")]


def _estimated_tokens(messages: Iterable[Message | Reply]) -> int:
    texts = (f"{each.text}{each.reasoning}{[call.arguments for call in each.tool_calls]}" for each in messages)
    return sum(_TOKENS_AROUND_A_MESSAGE + len(text.encode(errors="replace")) // _BYTES_A_TOKEN for text in texts)


def _first_count(raw: Mapping[str, Json], *names: str) -> int | None:
    for name in names:
        value = raw.get(name)
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**53:
            return int(value)
    return None
