"""Graders of the time and the money that one trial took."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat

from eval_assets.errors import BadInput, Ungraded
from eval_assets.graders.base import Grader
from eval_assets.graders.evidence import Decision, Evidence
from eval_assets.graders.grading import Grading
from eval_assets.graders.target_facts import TargetFacts


class LimitGrader(Grader):
    """A grader of what the whole trial took, whatever it answered."""

    unused = ("output", "expected")

    @property
    def at_end(self) -> bool:
        return True


class LatencyGrader(LimitGrader):
    """The target answered in time."""

    type: Literal["latency"]
    max: PositiveFloat
    """In seconds, inclusive."""

    @property
    def reads_latency(self) -> bool:
        return True

    def check_target(self, facts: TargetFacts) -> None:
        if facts.timeout is not None and self.max > facts.timeout:
            raise BadInput(
                f"`max` is {self.max:g} seconds, and a trial is stopped after {facts.timeout:g}, so none can exceed "
                "it. Write it in seconds, not milliseconds, or raise `limits.timeout`."
            )

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        if (seconds := seen.trial.latency) is None:
            raise Ungraded("the trial has no latency")
        return Decision(float(seconds <= self.max), f"{seconds:.3g} s of at most {self.max:g}", self.max, seconds)


class CostGrader(LimitGrader):
    """The trial was cheap enough. A cached reply counts at its original cost."""

    type: Literal["cost"]
    max: NonNegativeFloat
    """In dollars, inclusive."""

    def check_target(self, facts: TargetFacts) -> None:
        if facts.unpriced_model:
            fault = f"the price of {facts.unpriced_model} is unknown, so no trial has a cost. Give the model a `price`."
            if self.gates:
                raise BadInput(fault)
            facts.warnings.append(fault)

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        if (usd := seen.trial.usual_usd) is None:
            raise Ungraded("the target reported no cost, and its model has no known price")
        # In floating point, 0.1 + 0.2 is just over 0.3, and must still be within a limit of 0.3.
        return Decision(float(round(usd, 12) <= self.max), f"${usd:g} of at most ${self.max:g}", self.max, usd)
