"""The nouns that every other module shares. No I/O."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeAlias

Json: TypeAlias = Any
"""Text, a finite number, a boolean, None, or lists and text-keyed mappings of those."""

Verdict: TypeAlias = Literal["pass", "inconclusive", "fail"]
TrialStatus: TypeAlias = Literal["completed", "crashed", "unreached"]
GradeStatus: TypeAlias = Literal["passed", "failed", "ungraded"]
Stratum: TypeAlias = Literal["representative", "failure"]

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(value: Json) -> str:
    """A content hash that ignores the order of a mapping's keys."""
    return hashlib.sha256(_canonical(value).encode()).hexdigest()[:32]


def as_text(value: Json) -> str:
    """Text as it is, None as nothing, and any other value as JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def pick(value: Json, path: str | None) -> Json:
    """The part of `value` at a dotted path such as `fields.total` or `items.0`; None where there is no such part."""
    if path is None:
        return value
    if isinstance(value, Mapping) and path in value:
        return value[path]
    head, _, rest = path.partition(".")
    if isinstance(value, Mapping) and head in value:
        return pick(value[head], rest)
    if isinstance(value, list) and head.isdecimal() and int(head) < len(value):
        return pick(value[int(head)], rest or None)
    return None


def fields_of(value: Any) -> dict[str, Any]:
    """A slotted dataclass's fields, one level deep: `dataclasses.asdict` copies every value and is ten times slower."""
    return {name: getattr(value, name) for name in value.__slots__}


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The worst of the verdicts. With none to go by, nothing was shown to pass."""
    order: tuple[Verdict, ...] = ("pass", "inconclusive", "fail")
    return max(verdicts, key=order.index, default="inconclusive")


@dataclass(frozen=True, kw_only=True, slots=True)
class Usage:
    """What calls consumed. None is unknown, never zero. Cached tokens are a part of the input tokens."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    usd: float | None = None

    @staticmethod
    def total(parts: Iterable["Usage"]) -> "Usage":
        """The sum, in which a figure is unknown if it is unknown for any part."""
        usages = list(parts)

        def add(name: str) -> Any:
            values = [getattr(usage, name) for usage in usages]
            return None if not values or None in values else sum(values)

        return Usage(**{name: add(name) for name in ("input_tokens", "output_tokens", "cached_tokens", "usd")})


@dataclass(frozen=True, kw_only=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: Json = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Message:
    """One entry of a transcript. A tool's result has the role `tool` and the id of the call that it answers."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    reasoning: str = ""
    """What a model thought before it answered. It is kept for people to read, and never graded."""
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    is_error: bool = False
    usage: Usage | None = None
    seconds: float | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Turn:
    """A later turn of a chain: scripted (`input`, a template over the last output) or played by a model (`user`)."""

    input: Json = None
    user: str | None = None
    expected: Json = None
    checks: tuple[dict[str, Json], ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class Variant:
    """Marks a case as a rewording of another, with the same right answer."""

    of: str
    family: Literal["robustness", "fairness"]
    name: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Case:
    """One row of a dataset. In a chain, `input`, `expected` and `checks` are turn 0, and `turns` are those after it."""

    id: str
    input: Json
    expected: Json = None
    """None, or a key that is absent or None, means that there is no label."""
    tags: tuple[str, ...] = ()
    tenant: str | None = None
    must_pass: bool = False
    checks: tuple[dict[str, Json], ...] = ()
    """Built-in graders for this case alone, written as in the config."""
    turns: tuple[Turn, ...] = ()
    variant: Variant | None = None
    stratum: Stratum | None = None
    """Set on cases sampled from production, and on those alone."""
    source: str = ""
    """Where it came from, as a person would look it up: `prime.csv line 7`, `messages row 8841`."""
    source_id: str | None = None
    """The id of the production row."""
    reason: str = ""
    """Why it was sampled or promoted."""

    def content_digest(self) -> str:
        """Equal for two cases that ask the same and expect the same, whatever their ids, tags or places."""
        turns = [[turn.input, turn.user, turn.expected, turn.checks] for turn in self.turns]
        return digest([self.input, self.expected, self.checks, turns])

    def input_digest(self) -> str:
        """Equal for two cases that ask the same, so that an answer to one is an answer to the other."""
        return digest([self.input, [[turn.input, turn.user] for turn in self.turns]])[:16]


@dataclass(frozen=True, kw_only=True, slots=True)
class Finding:
    """The result of one check on a dataset or on a day's traffic. The message names rows and never quotes cells."""

    name: str
    passed: bool
    blocking: bool
    message: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Exchange:
    """One turn of a chain, as it happened."""

    input: Json
    output: Json


@dataclass(frozen=True, kw_only=True, slots=True)
class Trial:
    """One attempt of the target at one case. Numbers past the plan belong to the regression gate and the baseline."""

    case_id: str
    trial: int
    status: TrialStatus
    output: Json = None
    """In a chain, the last turn's output."""
    error: str | None = None
    latency: float | None = None
    """Seconds of the target's successful attempt, without queueing or back-off."""
    waited: float = 0.0
    """Seconds lost to failed attempts and back-off."""
    usage: Usage = Usage()
    """What the trial costs afresh; a cached reply keeps its original figures."""
    spent_usd: float | None = None
    """What this run really paid for it."""
    cached: bool = False
    confidence: float | None = None
    """The probability of the reply by its logprobs, where they were asked for."""
    version: str | None = None
    """The commit that a remote target reported."""
    transcript: tuple[Message, ...] | None = None
    """None where the target does not show its steps, which is not the same as taking none."""
    exchanges: tuple[Exchange, ...] = ()
    """Every finished turn of a chain, from turn 0. Empty for a case of one turn."""
    state: Json = None
    """What the environment held at the end."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Grade:
    """One grader's decision on one turn of one trial. A grader that does not apply to a case leaves no grade."""

    case_id: str
    trial: int
    skill: str
    grader: str
    turn: int = 0
    status: GradeStatus
    score: float | None = None
    """From 0 to 1, after negation; None when ungraded."""
    reason: str = ""
    expected: Json = None
    actual: Json = None
    counts: dict[str, tuple[int, int, int]] | None = None
    """True positives, false positives and false negatives by label or field, from graders that have an F1."""
    usage: Usage | None = None
    """The judge's, where one was asked."""
    cached: bool = False


@dataclass(frozen=True, kw_only=True, slots=True)
class Trace:
    """One request that production handled, from any source, with units and token conventions already converted."""

    id: str
    time: datetime | None
    """Aware of its zone."""
    source: str = ""
    input: Json = None
    output: Json = None
    """Production's own answer: never a label by itself."""
    expected: Json = None
    """From correction or outcome columns, or the output where a person confirmed it."""
    corrected: bool = False
    error: str | None = None
    complaint: bool | None = None
    """None where the user gave no feedback."""
    confidence: float | None = None
    tenant: str | None = None
    user: str | None = None
    latency: float | None = None
    usage: Usage = Usage()
    model: str | None = None
    transcript: tuple[Message, ...] | None = None
    interrupted: bool = False
    """The user stopped it, and it did not go on."""
    personal: tuple[str, ...] = ()
    """The values of the columns that are declared personal."""
    extra: dict[str, Json] = field(default_factory=dict)
    """The other mapped columns: `variant`, `outcome`, `candidate`."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Run:
    """What was evaluated. It is fixed when the run begins, and a resume must agree with it."""

    eval_run_id: str
    tier: str
    started: datetime
    dataset: str
    """The file's name or the production window, for people."""
    dataset_digest: str
    target: str
    """The target in a few words, for people."""
    target_digest: str
    graders_digest: str
    config_digest: str
    trials: int
    partition: str | None = None
    ad_hoc: bool = False
    """The dataset, target or trial count is not the tier's own, so the run never moves a baseline or an approval."""
    commit: str | None = None
    branch: str | None = None
    dirty: bool = False
    regraded_from: str | None = None
    code_digests: dict[str, str] = field(default_factory=dict)
    """Digests of the Python files in the project's folders, and of its uncommitted changes."""
    target_modules: tuple[str, ...] = ()
    """The project's modules that a Python target imports. An edit to one of them is no change of a grader."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Results:
    """Everything that the store holds of one run. A planned trial with no row is unreached."""

    run: Run
    cases: list[Case]
    trials: list[Trial]
    grades: list[Grade]
