"""Keeps batches within `max_calls` and `max_usd`, although a batch's cost is known only when all of it has run."""

from collections.abc import Sequence

from eval_assets.llm.budget import Budget
from eval_assets.llm.model_spec import ModelSpec
from eval_assets.model import Json, Usage
from eval_assets.model.batches import BATCH_PRICE_SHARE, Submission

_NAMES_OF_LIMIT = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_LONGEST_REPLY = 32_000
"""The tokens that are reckoned with for a request that sets no limit on its reply."""


class BatchBudget:
    """Money is held back for each request from the moment that it is put into a batch until that batch is charged."""

    def __init__(self, budget: Budget, model: ModelSpec, earlier: Sequence[Submission]) -> None:
        self._budget, self._model = budget, model
        budget.held_usd = sum(each.estimated_usd for each in earlier if not each.is_charged)
        self._answers = 0
        self._highest_usd = 0.0
        self._largest_request = 1

    def estimate(self, body: Json, size: int) -> float:
        """A cautious guess at the cost of a request of `size` bytes.

        After n answers, the next is the costliest so far with a chance of 1 in n + 1. The guess gives that chance to
        the worst case, in which each byte is a token and the reply reaches its limit, and the rest to the costliest
        answer so far. So the first batch cannot overspend, and the later ones grow quickly.
        """
        if self._budget.max_usd is None:
            return 0.0
        limit = next((body[name] for name in _NAMES_OF_LIMIT if isinstance(body.get(name), int)), _LONGEST_REPLY)
        worst = (self._model.cost(Usage(input_tokens=size, output_tokens=limit)) or 0.0) * BATCH_PRICE_SHARE
        usual = self._highest_usd * max(size / self._largest_request, 1)
        return (self._answers * usual + worst) / (self._answers + 1)

    def learn(self, size: int, usd: float | None) -> None:
        if usd is not None:
            self._answers += 1
            self._highest_usd, self._largest_request = max(self._highest_usd, usd), max(self._largest_request, size)

    def take(self, estimate: float, *, is_alone: bool) -> bool:
        """Count a request and hold its money back, if the limits allow it.

        A request that `is_alone` at the provider may go while any money is left, as a direct call may.
        """
        budget = self._budget
        if budget.limit_reached() or not (is_alone or round(estimate, 9) <= budget.usd_left()):
            return False
        budget.batched_calls += 1
        budget.held_usd += estimate
        return True

    def settle(self, submission: Submission, usd: float, calls_returned: int = 0) -> None:
        """Put a batch's real cost in the place of what was held back for it."""
        self._budget.held_usd -= submission.estimated_usd
        self._budget.batched_usd += usd
        self._budget.batched_calls -= calls_returned
