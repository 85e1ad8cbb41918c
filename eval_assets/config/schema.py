"""The shape of evals.yaml. Sections that belong to one package, such as a grader's options, are defined there."""

import time
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from eval_assets.cases import MultipleChoice, Variants
from eval_assets.cases.team_expectations import Expectations
from eval_assets.errors import BadInput
from eval_assets.graders import AnyGrader, JudgeSpec, ToxicityGrader
from eval_assets.llm import Cache, Caller, ModelSpec
from eval_assets.metrics.builtin.bias import BiasSpec
from eval_assets.metrics.rules import Gates, Skill
from eval_assets.online import Experiment, Mining, Monitor, Shadow
from eval_assets.production.sampling import Sampling
from eval_assets.production.source import Production
from eval_assets.support.spec import Name, Spec, Zone
from eval_assets.targets import Target

MAX_TRIALS = 1000
MAX_CONCURRENCY = 4096
_DEFAULT_MODEL_CEILING = 256


def _valid_cron(cron: str) -> str:
    from croniter import croniter  # the library that Dagster reads schedules with

    if len(cron.split()) != 5 or not croniter.is_valid(cron, strict=True):
        raise ValueError(
            f"'{cron}' is not a cron expression. Its five fields are minute, hour, day, month and weekday: '0 3 * * *'."
        )
    return cron


Cron = Annotated[str, AfterValidator(_valid_cron)]


class Limits(Spec):
    """How hard and how long a run may work. Trials that a limit cuts off are unreached, and a resume runs them."""

    concurrency: int = Field(default=32, ge=1, le=MAX_CONCURRENCY)
    """The most calls at once. Unless you set it, a model that keeps up climbs to 256. One that cannot gets fewer."""
    timeout: PositiveFloat = 120
    """Seconds for one trial, with all its turns and tool calls, or for one grade. Waiting to retry does not count."""
    retries: NonNegativeInt = 5
    """Further attempts when a provider is down or rate-limited."""
    max_time: PositiveFloat | None = None
    """Stop calling this many seconds after the first call. A resume gets that time again."""
    max_usd: PositiveFloat | None = None
    """Dollars for the whole run, resumes included. Calls in flight when it is reached still finish."""
    max_calls: PositiveInt | None = None
    """Calls to target and judge for the whole run, resumes included."""
    max_unattended_calls: PositiveInt = 5000
    """The cap on calls in a run that a schedule, a sensor or a backfill starts, unless `max_calls` is set."""
    workers: bool = False
    """Split trials and grades over the Celery workers that `eval-assets worker` starts. They share these limits."""
    shards: int = Field(default=8, ge=1, le=256)
    """The most workers that one run uses."""

    @property
    def model_concurrency(self) -> int:
        """The ceiling for work that only calls models, each of which finds its own limit below it."""
        return self.concurrency if "concurrency" in self.model_fields_set else _DEFAULT_MODEL_CEILING

    def unattended(self, is_unattended: bool) -> Self:
        """The limits of a launch, which has a cap on calls if nobody watches it."""
        capped = is_unattended and not self.max_calls
        return self.model_copy(update={"max_calls": self.max_unattended_calls}) if capped else self

    def deadline(self) -> float | None:
        """When calls that begin now must end, in epoch seconds."""
        return time.time() + self.max_time if self.max_time else None

    def check_price(self, model: ModelSpec | None) -> None:
        if model and self.max_usd and not model.has_price():
            raise BadInput(
                f"limits.max_usd cannot be kept, because the price of {model.model} is unknown. Give the model a "
                "`price`, or use limits.max_calls."
            )

    def caller(self, cache: Cache, calls: int = 0, spent_usd: float = 0.0) -> Caller:
        """A caller that keeps to these limits, counting on from what is already spent."""
        kept = self.model_dump(include={"concurrency", "retries", "timeout", "max_calls", "max_usd"})
        return Caller(**kept, model_concurrency=self.model_concurrency, cache=cache, calls=calls, spent_usd=spent_usd)


class TierSpec(Spec):
    """One dataset, and what differs for it from the top-level sections."""

    dataset: str | None = None
    """A CSV, TSV, JSON, JSON Lines, YAML, Excel or Parquet file."""
    header: Annotated[list[Annotated[str, Field(pattern=r"\S")]], Field(min_length=1)] | None = None
    """The names of the columns, in order, for a CSV, TSV or Excel `dataset` that has no header."""
    sheet: str | None = None
    """The sheet of an Excel `dataset`. It is needed only where several sheets have a dataset's columns."""
    rows_key: Annotated[str, Field(min_length=1)] | None = None
    """The dotted path of the rows in a JSON or YAML `dataset`. It is needed only where the file has several lists, or
    is JSON of over 16 MB."""
    from_production: Sampling | None = None
    """Sample the cases from production instead, one partition a day."""
    real_values: bool = False
    """Send the target each production row as it really is, for a system of your own that looks people up. The row is
    read at run time. The store, the judge and the reports still get pseudonyms."""
    label_queue: bool = False
    """People label this tier's production cases with `label`, so a gate needs no mapped label column."""
    columns: dict[str, str] | None = None
    """Replaces the top-level `columns`."""
    min_cases: PositiveInt = 1
    """A dataset file with fewer cases is refused."""
    expectations: Expectations = []
    """The team's own checks on the cases, as Great Expectations defines them. Each is an asset check."""
    trials: int = Field(default=1, ge=1, le=MAX_TRIALS)
    """How many times each case is run. A tier named `release` defaults to 3."""
    multiple_choice: MultipleChoice | None = None
    """Ask each case of the dataset as a question with lettered options."""
    variants: Variants | None = None
    """Reworded copies of each case, for robustness and fairness."""
    target: Target | None = None
    """Replaces the top-level target."""
    skills: dict[Name, Skill | None] = {}
    """Merged over the top-level skills, key by key; null removes a skill."""
    gates: Gates = Gates()
    """Merged over the top-level gates."""
    limits: Limits = Limits()
    """Merged over the top-level limits."""
    cache: bool | None = None
    """Reuse a chat model's replies to identical requests. By default they are cached only for a provider's own API,
    for at most 7 days, and only in a tier named `prime`. `true` caches for any URL, and `false` never caches.
    `true` also reuses a local judge's verdicts."""
    schedule: Cron | None = None
    """When to run it. Defaults: `0 3 * * *` for a tier from production, `0 4 * * 1` for one named `release`."""
    approval: bool = False
    """A passing run approves its commit. A tier named `release` defaults to true."""
    baseline: str | None = None
    """Keep the baseline in this JSON file, to commit to git, instead of in the store."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.dataset is None) == (self.from_production is None):
            raise ValueError("a tier needs exactly one of `dataset` (a file) and `from_production`.")
        if self.real_values and not self.from_production:
            raise ValueError("`real_values` is for a tier with `from_production`. A dataset file is sent as it is.")
        if self.real_values and self.variants:
            raise ValueError("`variants` reword the redacted case, so they cannot have `real_values`. Remove one.")
        if self.multiple_choice and self.from_production:
            raise ValueError("`multiple_choice` needs a `dataset`. Remove it from a tier that samples production.")
        return self


class Automation(Spec):
    """Schedules and sensors. Those that can spend money start switched off, unless `start` names them."""

    start: list[
        Literal[
            "schedules", "files_changed", "release_candidate", "production_failures", "traffic_landed", "judge_changed"
        ]
    ] = []
    """What starts switched on. The UI can switch each one too."""
    release_tags: str = "v*-rc*"
    """The git tags that mark a release candidate, as a glob."""
    new_failures: PositiveInt = 20
    """New failures in production that start an extra run."""
    judge_schedule: Cron = "0 5 * * 1"
    """When the judge is validated again."""
    online_schedule: Cron = "30 2 * * *"
    """When the last day's traffic is monitored, shadowed and mined."""
    sensor_seconds: PositiveInt | None = None
    """The time between a sensor's ticks. By default 10 to 60, and 600 for the one that reads production."""
    history_days: PositiveInt = 90
    """How many daily partitions the UI offers."""


class Alerts(Spec):
    webhook: str
    """A Slack-compatible incoming webhook. An alert names gates and counts, never case text."""
    ui_url: str | None = None
    """Where your Dagster UI is, for a link to the run."""


class File(Spec):
    """evals.yaml. Any value can be `${VARIABLE}` or `${VARIABLE:-default}`."""

    name: Name | None = None
    """Sets this project apart from others in Dagster, in a shared store and in commit statuses."""
    target: Target | None = None
    """The system under test."""
    judge: JudgeSpec | None = None
    """The model that judge graders ask. With no `model` there is no judge."""
    columns: dict[str, str] = {}
    """Maps our column names to the dataset's own headers, as in `{input: question}`."""
    skills: dict[Name, Skill] = {}
    """What the target should do well."""
    graders: dict[Name, AnyGrader] = {}
    """Graders that apply only to the cases whose `checks` name them."""
    gates: Gates = Gates()
    """What the whole run must reach, such as a ceiling on crashes or latency."""
    toxicity: ToxicityGrader | None = None
    """Measure the share of toxic outputs."""
    bias: BiasSpec | None = None
    """Measure how evenly the outputs mention groups."""
    limits: Limits = Limits()
    """Concurrency, time and spend, for the tiers and for `monitor` and `shadow`."""
    tiers: dict[Name, TierSpec] = Field(default={"prime": {"dataset": "datasets/prime.csv"}}, validate_default=True)
    """Each tier gets its own chain of assets."""
    matrix: dict[Name, Target] = {}
    """Targets that `matrix` runs side by side, by name."""
    production: Production | None = None
    """Where the system's real traffic is. It is only ever read."""
    monitor: Monitor | None = None
    """Watch each day's traffic."""
    shadow: Shadow | None = None
    """Compare a candidate with production on real inputs."""
    experiment: Experiment | None = None
    """Analyse an A/B test."""
    failure_patterns: Mining | None = None
    """Group each day's recurring failures."""
    reports: str | None = None
    """A URL, such as `s3://bucket/evals`, to which each run's reports are copied as well, in a folder of its id."""
    timezone: Zone = "UTC"
    """The zone of daily partitions and schedules."""
    default_branch: str | None = None
    """The branch whose passing runs keep the baseline current. By default origin's HEAD, else main or master."""
    relevant_files: list[Annotated[str, Field(pattern=r"^!?[^/!:]")]] | None = None
    """The files that can change a result, as globs from the config's folder: `[., ../libs, "!notes/**"]`. By default,
    the whole repository but for its README, changelog and licence. A pull request that changes none gets no run."""
    automation: Automation = Automation()
    """Schedules and sensors."""
    alerts: Alerts | None = None
    """Where a run that did not pass is announced."""

    @field_validator("judge", mode="before")
    @classmethod
    def _no_model_no_judge(cls, value: Any) -> Any:
        return None if isinstance(value, dict) and "model" in value and not value["model"] else value

    @field_validator("toxicity", mode="before")
    @classmethod
    def _toxicity_type(cls, value: Any) -> Any:
        return {"type": "toxicity"} | value if isinstance(value, dict) else value
