"""What each step of a tier leaves for the next one. Steps may run in different processes, or days apart."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Literal, TypeAlias

from sqlalchemy import select

from eval_assets.store import tables
from eval_assets.store.connection import Store
from eval_assets.store.datasets import DatasetVersion
from eval_assets.store.documents import decode, encode

Step: TypeAlias = Literal["dataset", "trials", "grades", "scorecard"]


@dataclass(frozen=True, kw_only=True)
class StepResult:
    dataset: DatasetVersion | None = None
    eval_run_id: str | None = None
    called_target: bool = False
    """Whether the launch that left this ran the trials itself. Only such a launch may call the target again."""
    judged: bool = False
    """Whether that launch asked the judge about each trial as it ended."""
    deadline: float | None = None
    """When that launch's calls must end, in epoch seconds."""
    note: str | None = None
    """What happened to the baseline."""


@dataclass(frozen=True)
class StepLog:
    """The results of one tier's steps, for one partition, as one launch sees them."""

    store: Store
    launch_id: str
    tier: str
    day: date | None

    def record(self, step: Step, result: StepResult, *, ad_hoc: bool) -> None:
        row = {"launch_id": self.launch_id, "ad_hoc": ad_hoc, "created": datetime.now(UTC), "document": encode(result)}
        self.store.put(tables.steps, **self._key(step), **row)

    def of_this_launch(self, step: Step) -> StepResult | None:
        return self._newest(step, launch_id=self.launch_id)

    def of_the_tier(self, step: Step) -> StepResult | None:
        """The newest result of any launch that was the tier's own, and not ad hoc."""
        return self._newest(step, ad_hoc=False)

    def _key(self, step: Step) -> dict[str, str]:
        return {"tier": self.store.key(self.tier), "day": str(self.day or ""), "step": step}

    def _newest(self, step: Step, **where: object) -> StepResult | None:
        query = select(tables.steps.c.document).filter_by(**self._key(step), **where)
        text = self.store.value(query.order_by(tables.steps.c.created.desc()).limit(1))
        return decode(text, StepResult) if text else None
