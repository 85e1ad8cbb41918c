"""Asks the judge which of two answers is better, in both orders."""

import asyncio
from dataclasses import dataclass
from typing import Literal, TypeAlias

from eval_assets.graders.judge_call import FilledRubric, ask_judge
from eval_assets.llm import Caller, ModelSpec
from eval_assets.model import Json, as_text

Pick: TypeAlias = Literal["a", "b"]

_QUESTION = (
    "Two systems were given the input. Decide which answer is better: by the rubric where there is one, else by "
    "which does what the input asks more exactly and truthfully. A reference, where there is one, shows what a good "
    "answer says."
)


@dataclass(frozen=True, kw_only=True, slots=True)
class Preference:
    """What the judge said of two answers, asked once in each order."""

    picks: tuple[Pick | None, Pick | None]
    """The answer picked with `a` shown first, then with `b` shown first. None where the judge gave no verdict."""
    reasonings: tuple[str, str] = ("", "")

    @property
    def winner(self) -> Pick | Literal["tie"] | None:
        """The answer picked in both orders, or else a tie. None if either order has no verdict."""
        first, second = self.picks
        if first is None or second is None:
            return None
        return first if first == second else "tie"


async def prefer(
    input: Json,
    a: Json,
    b: Json,
    caller: Caller,
    judge: ModelSpec,
    *,
    rubric: str | tuple[FilledRubric, FilledRubric] | None = None,
    reference: Json = None,
) -> Preference:
    """Ask which answer is better. A rubric that is a template is given as a pair, filled in for `a` and for `b`."""
    rubrics = (_for_both(*rubric), _for_both(*reversed(rubric))) if isinstance(rubric, tuple) else (rubric, rubric)
    orders = (
        [
            ("input", input),
            ("rubric", shown),
            ("reference", reference),
            ("first_answer", as_text(first)),
            ("second_answer", as_text(second)),
        ]
        for shown, (first, second) in zip(rubrics, ((a, b), (b, a)), strict=True)
    )
    ab, ba = await asyncio.gather(
        *(ask_judge(_QUESTION, order, ("first", "second"), caller, judge) for order in orders)
    )
    a_first: dict[str | None, Pick] = {"first": "a", "second": "b"}
    b_first: dict[str | None, Pick] = {"first": "b", "second": "a"}
    picks = (a_first.get(ab.verdict), b_first.get(ba.verdict))
    return Preference(picks=picks, reasonings=(ab.reasoning, ba.reasoning))


def _for_both(first: FilledRubric, second: FilledRubric) -> FilledRubric:
    if first == second:
        return first
    return FilledRubric(f"For the first answer: {first.markup}\n\nFor the second answer: {second.markup}")
