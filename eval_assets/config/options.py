"""The options of one launch, as the command line, the library and Dagster's Launchpad give them."""

from collections.abc import Callable
from enum import StrEnum, auto
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from eval_assets.config.schema import MAX_CONCURRENCY, MAX_TRIALS
from eval_assets.errors import BadInput
from eval_assets.regression import BaselineAction


class SanityAgent(StrEnum):
    """The agents that `sanity` runs. Dagster's config spells an enum by its members' names, hence the lower case."""

    do_nothing = auto()
    constant = auto()


class RunOptions(BaseModel):
    """What differs from the tier's config in one launch. Paths are text, because Dagster's config has no path type."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    job_id: str | None = Field(
        default=None, description="The run's id. The id of a run that has work left resumes it. By default a new one."
    )
    dataset: str | None = Field(default=None, description="A file of cases to use in place of the tier's own.")
    cases: list[str] | None = Field(default=None, description="Run only the cases with these ids.")
    tags: list[str] | None = Field(default=None, description="Run only the cases with any of these tags.")
    failed: bool = Field(
        default=False, description="Run only the cases that did not pass in the tier's newest run of all its cases."
    )
    limit: int | None = Field(default=None, ge=1, description="Run only the first so many of the chosen cases.")
    fail_fast: bool = Field(
        default=False, description="Stop once a gate fails whatever the remaining trials give. The run can be resumed."
    )
    max_time: float | None = Field(default=None, gt=0, lt=10**8, description="Stop calling after this many seconds.")
    concurrency: int | None = Field(default=None, ge=1, le=MAX_CONCURRENCY, description="The most calls at once.")
    trials: int | None = Field(default=None, ge=1, le=MAX_TRIALS, description="Trials for each case.")
    baseline: str | None = Field(default=None, description="The id of a stored run to compare with.")
    baseline_action: BaselineAction | None = Field(
        default=None, description="Make this run the baseline: `record` if it passes, `accept` whatever its verdict."
    )
    regrade: str | None = Field(
        default=None, description="The id of a stored run to grade again. Select only `grades` and `scorecard`."
    )
    out: str | None = Field(default=None, description="The folder to write the reports to.")
    matrix_target: str | None = Field(default=None, description="Evaluate this target of the config's `matrix`.")
    target_from: str | None = Field(
        default=None, description="Evaluate the target of this other config file by this config's cases and gates."
    )
    sanity_agent: SanityAgent | None = Field(
        default=None, description="Evaluate an agent that should fail, in place of the target."
    )
    fresh: bool = Field(default=False, description="Ask a chat target and the judge even where a reply is cached.")
    provisional: bool = Field(
        default=False, description="Sample production as it is now. The day's stored sample is neither used nor set."
    )
    unattended: bool = Field(
        default=False, description="Run as a schedule does: with no cached replies, and with a cap on calls."
    )
    batch: bool | None = Field(
        default=None,
        description="Use the batch API of each model with `batch: true`. By default only a scheduled tier's unattended "
        "runs do.",
    )
    workers: bool | None = Field(
        default=None, description="Split the work over Celery workers. By default `limits.workers` decides."
    )

    @property
    def is_partial(self) -> bool:
        """Whether the options pick only some of the cases."""
        return bool(self.cases or self.tags or self.failed or self.limit)

    @classmethod
    def checked(cls, spelling: Callable[[str], str] = str, /, **given: Any) -> Self:
        """Options from a user's values. `spelling` gives an option's name as that user wrote it, for the error."""
        try:
            return cls(**given)
        except ValidationError as error:
            first = error.errors()[0]
            raise BadInput(f"{spelling(str(first['loc'][0]))} is {first['input']!r}. {first['msg']}.") from None
