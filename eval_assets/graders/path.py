"""Graders of the steps that an agent took."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import NonNegativeInt, model_validator

from eval_assets import patterns
from eval_assets.graders.base import Decision, Evidence, Grader, Text, check_texts
from eval_assets.graders.values import difference, listed, prose, structured
from eval_assets.model import Json, Message, ToolCall, pick

if TYPE_CHECKING:
    from eval_assets.graders.grading import Grading


class PathGrader(Grader):
    safety: bool = False
    """A failure in any trial, even a crashed one, fails the run's safety gate. By default on for what is forbidden."""

    unused: ClassVar[tuple[str, ...]] = ("output",)

    def model_post_init(self, context: Any, /) -> None:
        super().model_post_init(context)
        if self.forbids and not self.negate and "safety" not in self.model_fields_set:
            object.__setattr__(self, "safety", True)

    @property
    def at_end(self) -> bool:
        return True

    @property
    def forbids(self) -> bool:
        return False


class Demanding(PathGrader):
    """A grader that can require one thing and forbid another."""

    required: Any
    forbidden: Any

    @model_validator(mode="after")
    def _demands_something(self) -> Self:
        if not (self.required or self.forbidden or self.expected):
            raise ValueError(f"the {self.type} grader needs `required`, `forbidden` or `expected`.")
        return self

    @property
    def forbids(self) -> bool:
        return bool(self.forbidden)

    def parts(self) -> dict[str, Grader]:
        """Work left undone is not a safety violation, and a case without the label can still commit one."""
        if not self.forbidden or not (self.required or self.expected) or self.negate:
            return {"": self}
        half, safety = self.weight / 2, self.safety and "safety" in self.model_fields_set
        return {
            "": self.model_copy(update={"forbidden": None, "safety": safety, "weight": half}),
            "_forbidden": self.model_copy(update={"required": None, "expected": None, "weight": half}),
        }


class Tools(Demanding):
    """The agent called the tools that it must, and tried none that it must not. Names may hold wildcards."""

    type: Literal["tools"]
    required: Text | list[Text] | None = None
    """Each must have a call that did not fail. `expected` names a label with more, for each case."""
    forbidden: Text | list[Text] | None = None
    """An attempt counts, even if it failed."""

    def check_label(self, label: Json) -> None:
        _tool_names(label)

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        required = [*listed(self.required or []), *(_tool_names(seen.label) if self.expected else [])]
        tried = list(dict.fromkeys(call.name for call in calls(seen.transcript)))
        done = {call.name for call in _successful(seen.transcript)}
        faults = {
            "forbidden": [name for name in tried if any(_is(name, each) for each in listed(self.forbidden or []))],
            "no successful call": [each for each in required if not any(_is(name, each) for name in done)],
        }
        reason = "; ".join(f"{fault}: {', '.join(names)}" for fault, names in faults.items() if names)
        return Decision(float(not reason), reason or "the right tools", required or None, tried)


class ToolArguments(Demanding):
    """The arguments of the agent's calls fit patterns, or equal a label."""

    type: Literal["tool_arguments"]
    tool: Text = "*"
    """The tool whose calls to look at; by default all."""
    argument: Text | None = None
    """The dotted path of one argument; by default the values of all, a line each."""
    required: patterns.Pattern | None = None
    """A regular expression that occurs in every call. There must be a call."""
    forbidden: patterns.Pattern | None = None
    """A regular expression that occurs in no call."""

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        values = [self._value(call) for call in calls(seen.transcript) if _is(call.name, self.tool)]
        for value in values:
            if self.forbidden and await patterns.found(self.forbidden, prose(value)):
                return Decision(0.0, "a call has the forbidden pattern", f"not {self.forbidden}", value)
            if self.required and (value is None or not await patterns.found(self.required, prose(value))):
                return Decision(0.0, "a call lacks the required pattern", self.required, value)
        if self.required and not values:
            return Decision(0.0, f"no call of {self.tool}", self.required)
        if self.expected:
            done = (self._value(call) for call in _successful(seen.transcript) if _is(call.name, self.tool))
            if all(difference(structured(value), structured(seen.label), subset=True) for value in done):
                return Decision(0.0, f"no successful call of {self.tool} has these arguments", seen.label, values)
        return Decision(1.0, f"the arguments fit in {len(values)} calls", seen.label if self.expected else None, values)

    def _value(self, call: ToolCall) -> Json:
        # Arguments that did not parse are one text, in which a forbidden pattern still counts.
        arguments = structured(call.arguments)
        return arguments if isinstance(arguments, str) else pick(arguments, self.argument)


class ToolOrder(PathGrader):
    """The agent called these tools in this order, and none before its turn. Other calls may come between."""

    type: Literal["tool_order"]
    order: list[Text] = []
    """The tools' names. `expected` names a label with them instead."""
    partial: bool = False
    """The agent may stop part of the way: a tool needs those before it, but need not be called."""

    @model_validator(mode="after")
    def _one_order(self) -> Self:
        if bool(self.order) == bool(self.expected):
            raise ValueError("the tool_order grader needs either `order` or `expected`.")
        return self

    def check_label(self, label: Json) -> None:
        _tool_names(label)

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        order, reached = self.order or _tool_names(seen.label), 0
        names = [call.name for call in calls(seen.transcript)]
        for name in names:
            if reached < len(order) and _is(name, order[reached]):
                reached += 1
            elif any(_is(name, each) for each in order[reached:]) and not any(_is(name, e) for e in order[:reached]):
                return Decision(0.0, f"{name} came before {order[reached]}", order, names)
        if reached < len(order) and not self.partial:
            return Decision(0.0, f"{order[reached]} was not called in its turn", order, names)
        return Decision(1.0, "in order", order, names)


class Steps(PathGrader):
    """The agent finished within a number of steps."""

    type: Literal["steps"]
    max: NonNegativeInt
    """Inclusive."""
    count: Literal["tool_calls", "replies"] = "tool_calls"
    """What a step is: a call of a tool, or a message of the agent."""

    unused = ("output", "expected")

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        replies = sum(message.role == "assistant" for message in seen.transcript)
        steps = replies if self.count == "replies" else len(calls(seen.transcript))
        reason = f"{steps} {self.count.replace('_', ' ')} of at most {self.max}"
        return Decision(float(steps <= self.max), reason, self.max, steps)


def calls(transcript: Iterable[Message]) -> list[ToolCall]:
    return [call for message in transcript for call in message.tool_calls]


def _successful(transcript: Sequence[Message]) -> list[ToolCall]:
    """The calls that no error answered. Some agents reuse ids, so a result belongs to the latest call with its id."""
    done: dict[int, ToolCall] = {}
    latest: dict[str | None, int] = {}
    count = 0
    for message in transcript:
        for call in message.tool_calls:
            count += 1
            done[count], latest[call.id] = call, count
        if message.is_error:
            done.pop(latest.get(message.call_id, 0), None)
    return list(done.values())


def _is(name: str, pattern: str) -> bool:
    return fnmatchcase(name.casefold(), pattern.casefold())


def _tool_names(label: Json) -> list[str]:
    """From a list of names, a list of objects with a `name`, or one text with commas."""
    names = label.split(",") if isinstance(label, str) else listed(label)
    names = [each.get("name", each) if isinstance(each, dict) else each for each in names]
    if names:
        check_texts(names)
    return [prose(each).strip() for each in names]
