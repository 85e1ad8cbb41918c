"""One case and its trials as labelled passages, for `show --case` and the HTML report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from eval_assets.model import Case, Grade, Json, Message, Trial, Usage, as_text
from eval_assets.support.table import Tone
from eval_assets.support.wording import dollars, seconds, shown, tokens

_MOST_STATE_CHARACTERS = 2000


class Passage(NamedTuple):
    """A labelled piece of text in the account of a case."""

    label: str
    text: str
    tone: Tone = ""
    aside: str = ""
    """A short remark that is set below the text."""
    is_tool_use: bool = False


def about(case: Case) -> Iterator[Passage]:
    """Where the case came from, what it asks and what it expects."""
    variant = case.variant and f"{case.variant.name} ({case.variant.family}) of {case.variant.of}"
    facts = {
        "source": case.source,
        "source row": case.source_id,
        "stratum": case.stratum,
        "picked for": case.reason,
        "variant": variant,
        "tenant": case.tenant,
        "tags": ", ".join(case.tags),
        "must pass": "yes" if case.must_pass else "",
    }
    for label, fact in facts.items():
        if fact:
            yield Passage(label, fact, "muted")
    yield Passage("input", readable(case.input))
    if case.expected is not None:
        yield Passage("expected", readable(case.expected))


def heading(trial: Trial, grades: Sequence[Grade], planned: int) -> str:
    wrong = [grade.status.replace("_", " ") for grade in grades if grade.status != "passed"]
    parts: list[str] = [trial.status]
    parts += [f"{wrong.count(status)} of {len(grades)} grades {status}" for status in dict.fromkeys(wrong)]
    parts += _costs(trial.latency, trial.usage)
    parts += ["cached"] if trial.cached else []
    parts += [f"waited {seconds(trial.waited)}"] if trial.waited else []
    parts += [f"target at {trial.version}"] if trial.version else []
    return f"Trial {trial.trial}{' (extra, not in the score)' if trial.trial >= planned else ''}: {', '.join(parts)}"


def events(case: Case, trial: Trial, grades: Sequence[Grade]) -> Iterator[Passage]:
    """What happened in the trial, in order."""
    messages = trial.transcript or ()
    yield from _transcript(messages)
    for turn, exchange in enumerate(trial.exchanges):
        failed = [f"{each.skill}/{each.grader}" for each in grades if each.turn == turn and each.status == "failed"]
        yield Passage(f"turn {turn + 1} input", readable(exchange.input))
        aside = f"failed {', '.join(failed)}" if failed else ""
        yield Passage(f"turn {turn + 1} output", readable(exchange.output), "fail" if failed else "", aside)
    output_is_last_message = bool(messages) and messages[-1].role == "assistant" and messages[-1].text == trial.output
    if not trial.exchanges and not output_is_last_message and (trial.status == "completed" or trial.output is not None):
        yield Passage("output", readable(trial.output))
    if trial.error:
        crashed = trial.status == "crashed"
        aside = f"in turn {len(trial.exchanges) + 1}" if case.turns and crashed else ""
        yield Passage("error", trial.error, "fail" if crashed else "inconclusive", aside)
    if trial.state is not None:
        # It may be the dump of a whole database, and each grade shows the part that it read.
        yield Passage("final state", abridged(readable(trial.state), _MOST_STATE_CHARACTERS))


def readable(value: Json) -> str:
    """A value for reading: a mapping gets a line a key, so that long texts in it keep their line breaks."""
    if not isinstance(value, dict) or not value:
        return shown(value)
    return "\n".join(f"{key}: {shown(each)}".replace("\n", "\n  ") for key, each in value.items())


def abridged(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n... and {len(text) - limit:,} more characters, in trials.jsonl"


def _transcript(messages: Sequence[Message]) -> Iterator[Passage]:
    tools: dict[str | None, str] = {}
    for message in messages:
        aside = ", ".join(_costs(message.seconds, message.usage))
        if message.role == "tool":
            aside = ", ".join(filter(None, [tools.get(message.call_id), aside]))
            label = "tool error" if message.is_error else "tool result"
            yield Passage(label, shown(message.text), "fail" if message.is_error else "muted", aside, is_tool_use=True)
            continue
        if message.reasoning:
            yield Passage("reasoning", message.reasoning, "muted", "not graded")
        if message.text or not message.tool_calls:
            yield Passage(message.role, shown(message.text), "muted" if message.role == "system" else "", aside)
            aside = ""
        for call in message.tool_calls:
            tools[call.id] = call.name
            yield Passage("tool call", f"{call.name}({as_text(call.arguments)})", aside=aside, is_tool_use=True)
            aside = ""


def _costs(took: float | None, usage: Usage | None) -> list[str]:
    parts = [] if took is None else [seconds(took)]
    if usage:
        parts += tokens(usage.input_tokens, usage.output_tokens)
        parts += [] if usage.usd is None else [dollars(usage.usd)]
    return parts
