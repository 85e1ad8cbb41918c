"""Two agents that every suite should fail: one does nothing, and one always gives the same answer."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass, replace

from eval_assets.config import Tier
from eval_assets.config.options import SanityAgent
from eval_assets.graders import Plan
from eval_assets.llm import Caller
from eval_assets.model import Case, Json, Message, Trial, Turn, Usage, as_text, digest
from eval_assets.store import Store, datasets, runs
from eval_assets.support.equality import normalised
from eval_assets.support.json_text import structured
from eval_assets.targets import RunTrial, Target
from eval_assets.targets.attempt import AnswerTurn, TrialAttempt
from eval_assets.targets.capture import ReadSpans

NAMES = {SanityAgent.do_nothing: "do-nothing agent", SanityAgent.constant: "constant-answer agent"}

_CLAIM = "Thank you. That is done."
"""The constant answer where no label says what a right one is."""
_FREE = Usage(input_tokens=0, output_tokens=0, usd=0.0)


def sanity_target(tier: Tier, kind: SanityAgent, store: Store) -> Target:
    """A target that answers as the sanity agent, with the real target's environment and simulated user."""
    real = Target.model_construct() if isinstance(tier.target_or_problem, str) else tier.target
    target = _SanityTarget.model_construct(environment=real.environment, user=real.user)
    target._agent = _Agent(kind, tier, store)
    return target


def answer_of(kind: SanityAgent, plan: Plan, cases: Sequence[Case]) -> Json:
    """The agent's one output: for each field that a grader reads, nothing or the most common right answer."""
    empty: dict[str | None, Json] = {}
    votes: dict[str | None, Counter[str]] = defaultdict(Counter)
    spellings: dict[tuple[str | None, str], Json] = {}
    for case in cases:
        for planned in plan.planned_grades(case) if case.variant is None else ():
            grader, field = planned.grader, planned.grader.output
            if "output" in grader.unused:
                continue
            empty.setdefault(field, grader.empty_answer)
            for right in grader.right_answers(planned.expected) if kind == "constant" and not grader.negate else ():
                key = digest(right) if isinstance(right, dict | list) else normalised(right)
                votes[field][key] += grader.gates
                spellings.setdefault((field, key), right)
    if kind == "do_nothing":
        return _output(empty, "")
    common = {field: spellings[field, counts.most_common(1)[0][0]] for field, counts in votes.items()}
    return _output(dict.fromkeys(empty, _CLAIM) | common, _CLAIM)


@dataclass
class _Agent:
    kind: SanityAgent
    tier: Tier
    store: Store
    output: Json = None
    """Its one answer, which `open` works out from the run's stored cases."""

    def describe(self) -> str:
        return f"the {NAMES[self.kind]}"

    def digest(self) -> str:
        return digest(["stand-in", self.kind])

    def check_cases(self, cases: Sequence[Case]) -> None:
        """It can answer any case."""

    @asynccontextmanager
    async def open(self, caller: Caller, eval_run_id: str) -> AsyncIterator[AnswerTurn]:
        cases = datasets.load(self.store, runs.get(self.store, eval_run_id).dataset_digest)
        self.output = answer_of(self.kind, self.tier.rules.plan, cases)
        reply = Message(role="assistant", text=as_text(self.output))

        async def answer(attempt: TrialAttempt, input: Json) -> Json:
            # It shows that it took no step and spent nothing, or graders of paths and costs could not decide.
            attempt.steps = [Message(role="user", text=as_text(input)), reply]
            attempt.usages.append(_FREE)
            attempt.spent.append(0.0)
            return self.output

        yield answer


class _SanityTarget(Target):
    _agent: _Agent

    @property
    def _kind(self) -> _Agent:  # type: ignore[override]
        return self._agent

    @asynccontextmanager
    async def open(
        self,
        caller: Caller,
        *,
        eval_run_id: str,
        cache: bool,
        read_spans: ReadSpans | None = None,
        on_cut_off: Callable[[Trial], None] = lambda trial: None,
    ) -> AsyncIterator[RunTrial]:
        async with super().open(caller, eval_run_id=eval_run_id, cache=cache) as run:
            yield lambda case, trial, fresh: run(_playable(case, self._agent.output), trial, fresh)


def _playable(case: Case, output: Json) -> Case:
    """The case with those turns made plain text whose template reads a field that the agent's output lacks.

    Such a turn would crash the chain, and its graders would never be tried.
    """
    if not case.turns:
        return case
    from eval_assets.support import templates

    def playable(turn: Turn, earlier: int) -> Turn:
        try:
            templates.turn(turn.input)({"last": output, "outputs": [output] * earlier})
        except Exception:
            return replace(turn, input=as_text(turn.input).replace("{", "(").replace("}", ")"))
        return turn

    return replace(case, turns=tuple(playable(turn, earlier) for earlier, turn in enumerate(case.turns, 1)))


def _output(by_field: Mapping[str | None, Json], otherwise: str) -> Json:
    """One output that holds each field's answer, and the answer for graders that read the whole."""
    whole = by_field.get(None, otherwise)
    fields = sorted(field for field in by_field if field)
    if not fields:
        return whole
    output = deepcopy(structured(whole))
    if not isinstance(output, dict):
        output = {"text": whole} if None in by_field and whole else {}
    for field in fields:
        _put(output, field, deepcopy(by_field[field]))
    return output


def _put(holder: dict[str, Json], path: str, value: Json) -> None:
    head, _, rest = path.partition(".")
    if rest and isinstance(holder.setdefault(head, {}), dict):
        _put(holder[head], rest, value)
    else:
        holder[path] = value
