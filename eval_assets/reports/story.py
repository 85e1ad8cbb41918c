"""One case and its trials as labelled passages, for `show --case` and the HTML report."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from eval_assets.model import Case, Grade, Json, Message, StateChange, Trial, Usage, as_text, leaves
from eval_assets.reports.changes import KINDS, CaseChange
from eval_assets.support.json_text import structured
from eval_assets.support.table import Tone
from eval_assets.support.wording import dollars, seconds, shown, tokens

_MOST_STATE_CHARACTERS = 2000
_LONG = 120
_RECOGNISED_BY = 4000
"""A grade keeps no more than this of a value, so a text is known by its start."""
_PLACES = {"input": "the input", "output": "the output", "assistant": "the reply", "expected": "the expected answer"}


class Passage(NamedTuple):
    """A labelled piece of text in the account of a case."""

    label: str
    text: str
    tone: Tone = ""
    aside: str = ""
    """A short remark that is set below the text."""
    is_code: bool = False
    """Whether it is set in a fixed-width font, as a tool call is."""


class Once:
    """Lets a long text appear once in the account of a trial. Where it comes again, it says where to find it."""

    def __init__(self, above: Iterable[Passage], output_shown: Trial | None = None) -> None:
        self._places: dict[str, str] = {}
        for each in above:
            self._remember(each.text, each.label)
        if output_shown:
            self._remember_output(output_shown)

    def text(self, text: str) -> str:
        place = self._places.get(text[:_RECOGNISED_BY]) if len(text) > _LONG else None
        return f"(see {place}, above)" if place else text

    def passages(self, told: Iterable[Passage], trial: Trial) -> list[Passage]:
        kept = []
        for each in told:
            kept.append(each._replace(text=text) if (text := self.text(each.text)) is not each.text else each)
            self._remember(each.text, each.label)
        self._remember_output(trial)
        return kept

    def _remember_output(self, trial: Trial) -> None:
        for output in (trial.output, *(exchange.output for exchange in trial.exchanges)):
            for text in (shown(output), readable(output)):
                self._remember(text, "the output")
            for path, value in leaves(structured(output)).items():
                self._remember(shown(value), f"{path} in the output")

    def _remember(self, text: str, place: str) -> None:
        if len(text) > _LONG:
            self._places.setdefault(text[:_RECOGNISED_BY], _PLACES.get(place, place))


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


def since(change: CaseChange) -> Iterator[Passage]:
    """How the case's result differs from before."""
    if change.results:
        aside = f"since run {change.since}" + ("" if change.before else ", whose outputs this store does not have")
        yield Passage(change.kind, "\n".join(change.results), KINDS[change.kind], aside)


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
    for call in trial.retried_calls:
        yield Passage("tool call", f"{call.name}({as_text(call.arguments)})", "muted", "before a retry", is_code=True)
    yield from _transcript(messages, grades)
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
    if trial.traceback:
        yield Passage("traceback", trial.traceback, is_code=True)
    if trial.state_changes is not None:
        yield from _state_changes(trial.state_changes)
    elif trial.state is not None:
        # It may be the dump of a whole database, and each grade shows the part that it read.
        yield Passage("final state", abridged(readable(trial.state), _MOST_STATE_CHARACTERS))


def readable(value: Json) -> str:
    """A value for reading: a mapping gets a line a key, so that long texts in it keep their line breaks."""
    if isinstance(value, str) and "\\n" in value and isinstance(written := structured(value), dict):
        value = written
    if not isinstance(value, dict) or not value:
        return shown(value)
    return "\n".join(f"{key}: {shown(each)}".replace("\n", "\n  ") for key, each in value.items())


def abridged(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n... and {len(text) - limit:,} more characters, in trials.jsonl"


def _state_changes(changes: Sequence[StateChange]) -> Iterator[Passage]:
    if not changes:
        yield Passage("final state", "nothing changed", "muted")
    for change in changes:
        if change.before is not None:
            yield Passage("state before", change.before, "muted", change.path, is_code=True)
        after = "(removed)" if change.after is None else change.after
        yield Passage("state added" if change.before is None else "state after", after, "", change.path, is_code=True)


def _transcript(messages: Sequence[Message], grades: Sequence[Grade]) -> Iterator[Passage]:
    call_numbers = count()
    tools: dict[str | None, str] = {}
    for message in messages:
        aside = ", ".join(_costs(message.seconds, message.usage))
        if message.role == "tool":
            aside = ", ".join(filter(None, [tools.get(message.call_id), aside]))
            label = "tool error" if message.is_error else "tool result"
            yield Passage(label, shown(message.text), "fail" if message.is_error else "muted", aside, is_code=True)
            continue
        if message.reasoning:
            yield Passage("reasoning", message.reasoning, "muted", "not graded")
        if message.text or not message.tool_calls:
            yield Passage(message.role, readable(message.text), "muted" if message.role == "system" else "", aside)
            aside = ""
        for call in message.tool_calls:
            tools[call.id] = call.name
            text, at = f"{call.name}({as_text(call.arguments)})", next(call_numbers)
            broke = [f"broke {each.skill}/{each.grader}: {each.reason}" for each in grades if at in each.faulty_calls]
            aside = "; ".join(filter(None, [*broke, aside]))
            yield Passage("tool call", text, "fail" if broke else "", aside, is_code=True)
            aside = ""


def _costs(took: float | None, usage: Usage | None) -> list[str]:
    parts = [] if took is None else [seconds(took)]
    if usage:
        parts += tokens(usage.input_tokens, usage.output_tokens)
        parts += [] if usage.usd is None else [dollars(usage.usd)]
    return parts
