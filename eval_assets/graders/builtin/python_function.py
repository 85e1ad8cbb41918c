"""A user's own function as a grader."""

import asyncio
import copy
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from eval_assets.errors import BadInput, Ungraded, suggest
from eval_assets.graders.base import Grader
from eval_assets.graders.evidence import Decision, Evidence, NotApplicable
from eval_assets.graders.grading import Grading
from eval_assets.llm import ModelSpec
from eval_assets.model import Json, Message, pick
from eval_assets.model.results import NOT_APPLICABLE
from eval_assets.privacy.setting_variables import variable_digests
from eval_assets.support import named_files, source_files, threads, used_code, usercode


@dataclass(frozen=True, kw_only=True, slots=True)
class GraderContext:
    """The third argument of a grader function."""

    input: Json
    tenant: str | None
    transcript: tuple[Message, ...] | None
    state: Json


class PythonGrader(Grader):
    """A function decides. With `expected` it grades the cases that have that label; without, every case."""

    type: Literal["python"]
    function: str
    """`module:function`, called with (output, expected) or (output, expected, ctx)."""
    final: bool = False
    """Grade a chain once, at its end, and not at every turn."""

    reads_null = True
    may_forbid = True
    may_read_files = True

    @property
    def at_end(self) -> bool:
        return self.final

    @property
    def needs_unredacted(self) -> bool:
        return self.safety

    @property
    def may_read_any_label(self) -> bool:
        return self.expected is None

    def right_answers(self, expected: Json) -> list[Json]:
        # Without `expected:` the function is handed all labels, and the one named like its field is the best guess.
        label = self.label(expected) if self.needs_label else pick(self.label(expected), self.output)
        return [] if label is None else [label]

    def sources(self, judge: ModelSpec | None) -> Json:
        return source_files.source_digest(self.function, self.root)

    def digest_apart_from(self, modules: Collection[str], judge: ModelSpec | None) -> str:
        return self._digest_with(used_code.digest_of_used_code(self.function, self.root, modules))

    def data_files(self, modules: Collection[str]) -> dict[str, str]:
        variables = variable_digests(self.function, self.root, modules)
        return named_files.data_file_digests(self.function, self.root, modules) | variables

    def outside_reference(self) -> str:
        return "a Python function"

    def check(self, judge: ModelSpec | None) -> None:
        self._load()

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        function, takes_context = grading.once(self.function, self._load)
        exchange, trial, label = seen.exchange, seen.trial, seen.label
        # No output is not a fail here, since an agent may do its work and say nothing.
        answer = exchange.output if self.output is None and self.extract is None else seen.answer
        # Copies, because other graders and later trials read the same values.
        arguments = copy.deepcopy([answer, label])
        if takes_context:
            context = GraderContext(
                input=exchange.input, tenant=seen.case.tenant, transcript=trial.transcript, state=trial.state
            )
            arguments.append(copy.deepcopy(context))
        try:
            async with asyncio.timeout(grading.caller.timeout) as limit:
                result = await threads.call(function, *arguments)
        except TimeoutError:
            if limit.expired():
                raise Ungraded(f"{self.function} did not return within {grading.caller.timeout:g} s") from None
            raise
        given = result if isinstance(result, Mapping) else {"score": result}
        if given.get("score") is NOT_APPLICABLE:
            raise NotApplicable(given.get("reason") or f"{self.function} does not apply to this case")
        score, reason = _score_and_reason(result)
        return Decision(score, reason or f"{self.function} gave {score:g}", label, answer)

    def _load(self) -> tuple[Callable[..., Any], bool]:
        """The function, and whether it takes the context as its third argument."""
        function = usercode.load_function(self.function, self.root)
        try:
            signature = inspect.signature(function)
            third = list(signature.parameters.values())[2:3]
            # A third parameter with a default, such as `tolerance=0.1`, is the function's own.
            takes_context = any(
                each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
                and (each.default is each.empty or each.name in ("ctx", "context"))
                for each in third
            )
            signature.bind(*[None] * (2 + takes_context))
        except (TypeError, ValueError) as error:
            raise BadInput(f"{self.function} must take (output, expected) or (output, expected, ctx).") from error
        return function, takes_context


def _score_and_reason(result: Any) -> tuple[float, str]:
    score, reason = result, ""
    if isinstance(result, Mapping):
        # A key such as `passed: False` must not be overlooked beside a high score.
        if unknown := [str(key) for key in result if key not in ("score", "reason")]:
            raise Ungraded(f"the function returned the key '{unknown[0]}'. {suggest(unknown[0], ['score', 'reason'])}")
        score, reason = result.get("score"), str(result.get("reason") or "")
    if getattr(score, "ndim", None) == 0:  # NumPy's boolean is not a number
        score = score.item()
    if not isinstance(score, Real) or not 0 <= float(score) <= 1:
        raise Ungraded(f"the function gave {score!r:.80}, not true, false or a number from 0 to 1. {reason}".strip())
    return float(score), reason
