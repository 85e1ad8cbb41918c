"""One launch of a tier: the config, the store, and what the command line or a trigger asked for."""

from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from eval_assets.config import Project, Tier, load_project
from eval_assets.config.schema import MAX_CONCURRENCY, MAX_TRIALS
from eval_assets.errors import BadInput, suggest
from eval_assets.home import report_folder
from eval_assets.llm import Caller
from eval_assets.model import Case, Run
from eval_assets.runner.stand_ins import stand_in
from eval_assets.store import Store, datasets, open_store, runs
from eval_assets.store.cache import StoreCache


class Options(BaseModel):
    """What differs from the tier's config in one launch. Each field can be written as text, to travel as a run tag."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    dataset: Path | None = None
    max_time: float | None = Field(None, gt=0, lt=10**8)
    concurrency: int | None = Field(None, ge=1, le=MAX_CONCURRENCY)
    trials: int | None = Field(None, ge=1, le=MAX_TRIALS)
    baseline: str | None = None
    out: Path | None = None
    cell: str | None = None
    """Evaluate this target of the config's `matrix`."""
    target_from: Path | None = None
    """Evaluate the target of this other config, such as a pull request's, by this config's cases and gates."""
    stand_in: Literal["do_nothing", "constant"] | None = None
    """Evaluate an agent that should fail, in place of the target."""
    keep: Literal["record", "accept"] | None = None
    """Make this run the tier's baseline."""
    fresh: bool = False
    """Call a chat target even where a reply is cached."""
    provisional: bool = False
    """Sample production as it is now, and neither use nor freeze the partition's dataset."""
    unattended: bool = False
    """Nobody is watching: a schedule, a sensor or a backfill started it."""
    workers: bool | None = None
    """Overrides `limits.workers`."""

    @classmethod
    def checked(cls, spelt: Callable[[str], str] = str, /, **given: Any) -> Self:
        """From a user's values. `spelt` gives a field's name as that user wrote it."""
        try:
            return cls(**given)
        except ValidationError as error:
            first = error.errors()[0]
            raise BadInput(f"{spelt(str(first['loc'][0]))} is {first['input']!r}. {first['msg']}.") from None


@dataclass(frozen=True)
class Launch:
    project: Project
    tier_name: str
    options: Options
    day: date | None = None
    """The partition, for a tier from production."""

    @cached_property
    def store(self) -> Store:
        return open_store(self.project.home)

    @cached_property
    def tier(self) -> Tier:
        """The tier with the options applied."""
        tier, options = self.project.tier(self.tier_name), self.options
        given = options.model_dump(include={"concurrency", "max_time"}, exclude_none=True)
        tier = replace(
            tier,
            limits=tier.limits.unattended(options.unattended).model_copy(update=given),
            spec=tier.spec.model_copy(update={"trials": options.trials or tier.spec.trials}),
        )
        if options.stand_in:
            return replace(tier, target_or_problem=stand_in(tier, options.stand_in, self.store))
        if options.target_from:
            return replace(tier, target_or_problem=load_project(options.target_from).tier(tier.name).target_or_problem)
        if options.cell is None:
            return tier
        matrix = self.project.section("matrix")
        if options.cell not in matrix:
            raise BadInput(f"the matrix has no target '{options.cell}'. {suggest(options.cell, matrix)}")
        return replace(tier, target_or_problem=matrix[options.cell])

    @property
    def dataset(self) -> Path | None:
        """The file to read; None to sample production."""
        return self.options.dataset or self.tier.dataset

    @property
    def ad_hoc(self) -> bool:
        """Whether the options make this something other than the tier's own evaluation."""
        own, options = self.project.tier(self.tier_name), self.options
        other_dataset = options.dataset and (not own.dataset or options.dataset.resolve() != own.dataset.resolve())
        fewer_trials = self.tier.spec.trials < own.spec.trials
        other_target = options.cell or options.target_from or options.stand_in
        return bool(other_dataset or other_target or fewer_trials or options.baseline or options.provisional)

    @property
    def use_cache(self) -> bool:
        """Unattended runs exist to catch drift, so they never reuse a reply."""
        return self.tier.spec.cache is not False and not (self.options.fresh or self.options.unattended)

    @property
    def on_workers(self) -> bool:
        return self.tier.limits.workers if self.options.workers is None else self.options.workers

    def cases(self, run: Run, only: Collection[str] | None = None) -> list[Case]:
        cases = datasets.load(self.store, run.dataset_digest)
        return cases if only is None else [case for case in cases if case.id in only]

    def folder(self, eval_run_id: str) -> Path:
        """Where the reports go."""
        return self.options.out or report_folder(self.project.home, eval_run_id)

    def caller(self, eval_run_id: str) -> AbstractAsyncContextManager[Caller]:
        """A caller whose budget goes on from what the run has spent."""
        caller = self.tier.limits.caller(StoreCache(self.store), *runs.spending(self.store, eval_run_id))
        caller.caches_any_url = self.tier.spec.cache is True
        return caller


def last_full_day(project: Project, now: datetime | None = None) -> date:
    """Yesterday, in the project's zone."""
    zone = ZoneInfo(project.file.timezone)
    return (now.astimezone(zone) if now else datetime.now(zone)).date() - timedelta(days=1)
