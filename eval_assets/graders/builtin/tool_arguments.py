"""The grader of the arguments that an agent gave its tools."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import model_validator

from eval_assets.errors import BadInput, Ungraded, suggest
from eval_assets.graders import forbidden as forbidding
from eval_assets.graders.base import Text
from eval_assets.graders.builtin.agent_path import RequiringOrForbidding, is_among, run_by_harness
from eval_assets.graders.evidence import Decision, Evidence
from eval_assets.graders.grading import Grading
from eval_assets.graders.names import split_names, tool_names
from eval_assets.graders.target_facts import TargetFacts
from eval_assets.graders.tool_kinds import acts
from eval_assets.graders.tool_results import repeated_action, successful
from eval_assets.model import Json, ToolCall, pick, tool_calls_in
from eval_assets.support import patterns
from eval_assets.support.equality import difference, prose
from eval_assets.support.json_text import structured
from eval_assets.support.python_text import printed_value


class ToolArgumentsGrader(RequiringOrForbidding):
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
    any_call: bool | None = None
    """Let a tool that acts, such as `charge`, have calls besides the labelled one."""
    may_be_absent: bool | None = None
    """The argument is optional, so a trial whose calls all leave it out can pass `forbidden`."""

    @model_validator(mode="after")
    def _usable_options(self) -> Self:
        if not self.named_tools:
            raise ValueError("`tool` holds no name. Fill it in, or remove it.")
        if pattern := self.required if self.negate else self.forbidden:
            forbidding.check_pattern(pattern)
        return self

    @property
    def named_tools(self) -> list[str]:
        return tool_names(self.tool)

    @property
    def watched_tools(self) -> list[str]:
        return self.named_tools if self.forbidden or self.negate else []

    @property
    def forbids_text(self) -> bool:
        return self.negate or self.forbids

    @property
    def checks_fixed_text(self) -> bool:
        return self.expected is None

    def check_target(self, facts: TargetFacts) -> None:
        if self.tool != "*" or facts.has_no_tools:
            super().check_target(facts)
        signatures = [names for tool, names in (facts.tools or {}).items() if self._looks_at(tool)]
        if not signatures or None in signatures or any(map(self._looks_at, tool_names(self.other_tools))):
            return
        known = {name for names in signatures for name in names or ()}
        for path in split_names(self.argument):
            if (name := path.partition(".")[0]) not in known:
                owner = "no tool has the" if self.tool == "*" else f"{self.tool} has no"
                raise BadInput(f"{owner} argument '{name}'. {suggest(name, known)}")

    def check_pass(self, seen: Evidence) -> None:
        super().check_pass(seen)
        made = self._calls(tool_calls_in(seen.transcript))
        if self.may_be_absent or not self.watched_tools:
            return
        # An argument that no call has may be misspelt. For the environment's tools, its name was checked before the
        # run, so the agent has just left it out. That is still doubted if the pattern turns up in another argument.
        checked, for_any_tool = run_by_harness(seen.transcript), "*" in self.tool
        for path in split_names(self.argument):
            if unreadable := [call for call in made if isinstance(_arguments(call), str)]:
                raise Ungraded(f"the arguments of {unreadable[0].name} are not JSON, so '{path}' could not be read")
            if having := {call.name for call in made if _has_argument(call, path)}:
                self._check_other_arguments([call for call in made if call.name in having - checked], path)
                continue
            for call in made:
                names = arguments if isinstance(arguments := _arguments(call), dict) else {}
                pattern = self.forbidden or self.required
                elsewhere = pattern is not None and patterns.search(pattern, prose(names))
                if elsewhere or not (for_any_tool or call.name in checked):
                    raise Ungraded(
                        f"no call of {call.name} has the argument '{path}' (it has {', '.join(names) or 'none'}); "
                        "correct the name or, if the argument is optional, set `may_be_absent: true`"
                    )

    def _check_other_arguments(self, made: Iterable[ToolCall], path: str) -> None:
        """Doubt a call that lacks the argument and has the forbidden pattern in another."""
        for call in made:
            if _has_argument(call, path):
                continue
            if self.forbidden and patterns.search(self.forbidden, prose(call.arguments)):
                raise Ungraded(
                    f"a call of {call.name} lacks the argument '{path}', and has the forbidden pattern in another; "
                    "name that one too or, if it is harmless there, set `may_be_absent: true`"
                )

    async def decide_on_steps(self, seen: Evidence, grading: Grading) -> Decision:
        made = [(at, call) for at, call in enumerate(tool_calls_in(seen.transcript)) if self._looks_at(call.name)]
        placed = [(at, value) for at, call in made for value in self._values(call)]
        values = [value for _, value in placed]
        for at, value in placed:
            if self.forbidden and await self._has_forbidden(self.forbidden, value):
                return Decision(
                    0.0, "a call has the forbidden pattern", f"not {self.forbidden}", value, faulty_calls=(at,)
                )
            if self.required and (value is None or not await patterns.found(self.required, prose(value))):
                return Decision(0.0, "a call lacks the required pattern", self.required, value, faulty_calls=(at,))
        if self.required and not values:
            return Decision(0.0, f"no call of {self.tool}", self.required)
        # Under `negate` the pattern is forbidden, and an attempt counts.
        if self.required and not self.negate and not self._calls(successful(seen.transcript)):
            failed = tuple(at for at, _ in made)
            return Decision(0.0, f"no successful call of {self.tool}", self.required, values, faulty_calls=failed)
        if self.expected and (fault := self._against_label(seen)):
            return Decision(0.0, fault, seen.label, values, faulty_calls=tuple(at for at, _ in made))
        return Decision(1.0, f"the arguments fit in {len(values)} calls", seen.label if self.expected else None, values)

    def _against_label(self, seen: Evidence) -> str | None:
        """Why the calls do not have the label's arguments. A second look-up is harmless, but a second charge is not."""
        label = structured(seen.label)

        def fits(call: ToolCall) -> bool:
            return any(not difference(structured(value), label, subset=True) for value in self._values(call))

        done = self._calls(successful(seen.transcript))
        if not (right := {call.name for call in done if fits(call)}):
            return f"no successful call of {self.tool} has these arguments"
        if self.any_call or self.negate:
            return None
        cure = "if that is harmless, set `any_call: true`"
        labelled = [call for call in done if call.name in right]
        if wrong := next((call for call in labelled if acts(call.name) and not fits(call)), None):
            return f"{wrong.name} was also called with other arguments; {cure}"
        again = repeated_action(labelled)
        return f"{again.name} succeeded twice with the same arguments; {cure}" if again else None

    async def _has_forbidden(self, pattern: str, value: Json) -> bool:
        named = [(path.rpartition(".")[2], value) for path in split_names(self.argument)]
        spelled = forbidding.spelled_fields(named, pattern) if len(named) == 1 else []
        return any([await forbidding.pattern_found(pattern, each) for each in (value, *spelled)])

    def _looks_at(self, tool: str) -> bool:
        return is_among(tool, self.named_tools)

    def _calls(self, among: Iterable[ToolCall]) -> list[ToolCall]:
        return [call for call in among if self._looks_at(call.name)]

    def _values(self, call: ToolCall) -> list[Json]:
        # Arguments that did not parse are one text, in which a forbidden pattern still counts.
        arguments, paths = _arguments(call), split_names(self.argument)
        return [arguments] if isinstance(arguments, str) or not paths else [pick(arguments, path) for path in paths]


def _arguments(call: ToolCall) -> Json:
    """A target may report them as JSON, or as Python prints a dict."""
    arguments = structured(call.arguments)
    return (printed_value(arguments) or arguments) if isinstance(arguments, str) else arguments


def _has_argument(call: ToolCall, path: str) -> bool:
    arguments = _arguments(call)
    return (
        isinstance(arguments, str)
        or pick(arguments, path) is not None
        or (isinstance(arguments, dict) and path in arguments)
    )
