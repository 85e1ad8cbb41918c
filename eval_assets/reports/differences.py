"""Marks where outputs differ, by field and by word."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from eval_assets.model import Json, Trial, as_text, leaves, tool_calls_in
from eval_assets.support.json_text import structured
from eval_assets.support.wording import clipped, shown, side_by_side

MOST_CHARACTERS = 20_000
"""Of one text in a report."""

Marked: TypeAlias = list[str]
"""A text in pieces that alternate: the first is shared with the other text, the second is not, and so on."""

_TOOL_CALLS = "tool calls"
_NOT_RUN = "the run ended before this trial did"

# A number is one word. Chinese, Japanese and Thai have no spaces, so each of their characters stands alone.
_WORD = re.compile(r"(?:\d+(?:[.,]\d+)+|[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+|\S)\s*|\s+")


class Field(NamedTuple):
    """One part of an output, with its text in each of the trials that are compared."""

    name: str
    sides: list[Marked]

    @property
    def differs(self) -> bool:
        return any(len(side) > 1 for side in self.sides)


def compare_outputs(trials: Sequence[Trial]) -> list[Field]:
    """Each later trial is marked against the first, and the first against the first one that differs from it."""
    outputs = [fields_of(trial) for trial in trials]
    is_chain = any(trial.exchanges for trial in trials)
    if not is_chain and any((outputs[0].keys() & each.keys()) <= {_TOOL_CALLS} for each in outputs[1:]):
        # With no field in common, as between an answer and a crash, each field would only be set against "absent".
        outputs = [_in_one_piece(trial) for trial in trials]
    fields = []
    for name in dict.fromkeys(name for each in outputs for name in each):
        first, *others = (each.get(name, "") for each in outputs)
        pairs = [mark_words(first, other) for other in others]
        differing = next((own for own, _ in pairs if len(own) > 1), [clipped(first, MOST_CHARACTERS)])
        fields.append(Field(name, [differing, *(other for _, other in pairs)]))
    return fields


def fields_of(trial: Trial) -> dict[str, str]:
    """What the target did, as texts by name: each field of each turn's output, its tool calls, and its error."""
    fields: dict[str, str] = {}
    for turn, exchange in enumerate(trial.exchanges, 1):
        fields |= _flattened(exchange.output, f"turn {turn}")
    if trial.status == "completed" and not trial.exchanges:
        fields = _flattened(trial.output, "")
    fields |= _tool_calls(trial)
    if trial.status != "completed":
        fields[trial.status] = trial.error or _NOT_RUN
    return fields


def _in_one_piece(trial: Trial) -> dict[str, str]:
    text = shown(trial.output) if trial.status == "completed" else f"{trial.status}: {trial.error or _NOT_RUN}"
    return {"output": text} | _tool_calls(trial)


def _tool_calls(trial: Trial) -> dict[str, str]:
    calls = tool_calls_in(trial.transcript or ())
    return {_TOOL_CALLS: "\n".join(f"{call.name}({as_text(call.arguments)})" for call in calls)} if calls else {}


def mark_words(before: str, after: str) -> tuple[Marked, Marked]:
    if before == after:
        return [clipped(before, MOST_CHARACTERS)], [clipped(after, MOST_CHARACTERS)]
    from rapidfuzz.distance import Indel

    words = [_WORD.findall(text) for text in side_by_side(before, after, MOST_CHARACTERS)]
    bare = [[word.strip() for word in each] for each in words]
    # The space after a word counts only if nothing else differs.
    shared = Indel.opcodes(*(words if bare[0] == bare[1] else bare)).as_matching_blocks()
    if not any(word[:1].isalnum() for block in shared for word in bare[0][block.a : block.a + block.size]):
        shared = []  # texts that share only punctuation are easier to read when each is marked whole
    return (
        _marked(words[0], [(block.a, block.size) for block in shared]),
        _marked(words[1], [(block.b, block.size) for block in shared]),
    )


def shortened(marked: Marked, limit: int) -> Marked:
    """About `limit` characters around the differences, on one line."""
    pieces = [re.sub(r"\s+", " ", piece) for piece in marked]
    if sum(map(len, pieces)) <= limit:
        return pieces
    context = limit // 4
    kept: Marked = []
    for at, piece in enumerate(pieces):
        if at % 2 == 0 and len(pieces) > 1 and len(piece) > 2 * context:
            start, end = piece[:context] if at else "", piece[-context:] if at < len(pieces) - 1 else ""
            piece = f"{start}...{end}"
        if len(piece) >= limit:
            return [*kept, f"{piece[:limit]}..."]
        kept.append(piece)
        limit -= len(piece)
    return kept


def _marked(words: Sequence[str], shared: Sequence[tuple[int, int]]) -> Marked:
    """`shared` are the runs of words that the other text has too, each as its start and its length."""
    pieces, done = [""], 0
    for start, size in (*shared, (len(words), 0)):
        if own := "".join(words[done:start]):
            visible = own.rstrip() or own
            pieces += [visible, own[len(visible) :]]
        pieces[-1] += "".join(words[start : start + size])
        done = start + size
    return pieces if len(pieces) > 1 else [*pieces, ""]


def _flattened(output: Json, turn: str) -> dict[str, str]:
    """An object has its own fields, also when a model has written it as JSON text."""
    value = structured(output)
    if isinstance(value, dict) and (fields := leaves(value)):
        return {f"{turn} {path}".strip(): shown(each) for path, each in fields.items()}
    return {turn or "output": shown(output)}
