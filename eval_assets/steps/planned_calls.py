"""Counts the calls that a run of a tier will make, before it makes any."""

from collections.abc import Sequence
from dataclasses import dataclass

from eval_assets.config import Tier
from eval_assets.graders import PlannedGrade, as_judged
from eval_assets.model import Case
from eval_assets.support.wording import count


@dataclass(frozen=True, kw_only=True)
class PlannedCalls:
    """The calls that a run will make. Retries add to these figures; cached replies and crashes take from them."""

    cases: int
    variants: int
    later_turns: int
    """The turns of chains after their first, over cases and variants."""
    trials: int
    """The number of trials of each case and variant."""
    target: int
    """Calls to the target, one for each turn of each trial. A recorded target is not called."""
    steps: int
    """The most requests in one turn: above 1 for a chat target with tools."""
    user: int
    """Calls to the model that plays the user."""
    judge: int
    """Calls to the judge, at most: `fields` asks only about the values that differ."""
    repeats: bool
    """The regression gate is on, so a case that flips against a baseline runs again."""

    @property
    def total(self) -> int:
        return self.target + self.user + self.judge

    def __str__(self) -> str:
        rows = count(self.cases, "case") + (f" and {count(self.variants, 'variant')}" if self.variants else "")
        turns = f" with {count(self.later_turns, 'later turn')}" if self.later_turns else ""
        calls = [
            count(self.target, "target call") + (f" of up to {self.steps} requests each" if self.steps > 1 else ""),
            *([count(self.user, "call") + " to the user's model"] if self.user else []),
            f"up to {count(self.judge, 'judge call')}" if self.judge else "no judge calls",
        ]
        repeats = "; a case that flips against a baseline is repeated" if self.repeats else ""
        return f"{rows}{turns}, {count(self.trials, 'trial')} each: {', '.join(calls)}{repeats}"


def planned_calls(tier: Tier, cases: Sequence[Case]) -> PlannedCalls:
    """`cases` includes the variants, as a stored dataset does."""
    trials, rules = tier.spec.trials, tier.rules
    target = None if isinstance(tier.target_or_problem, str) else tier.target
    variants = sum(case.variant is not None for case in cases)
    later_turns = sum(len(case.turns) for case in cases)
    judged = (case for case in cases if tier.uses_judge or case.checks or case.turns) if rules.judge else ()
    return PlannedCalls(
        cases=len(cases) - variants,
        variants=variants,
        later_turns=later_turns,
        trials=trials,
        target=0 if target and target.recorded else trials * (len(cases) + later_turns),
        steps=target.chat.max_steps if target and target.chat and target.environment else 1,
        user=trials * sum(bool(turn.user) for case in cases for turn in case.turns),
        judge=trials * sum(_judge_calls(planned) for case in judged for planned in rules.plan.planned_grades(case)),
        repeats=rules.gates.regression,
    )


def _judge_calls(planned: PlannedGrade) -> int:
    grader = as_judged(planned.grader)
    return grader.judge_calls(planned.expected) if grader else 0
