"""The `monitor`, `shadow`, `experiment` and `failure_patterns` sections of the config."""

from datetime import date, datetime, timedelta
from typing import Annotated, Literal, Self, TypeAlias, get_args

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from eval_assets.errors import suggest
from eval_assets.graders import AnyGrader
from eval_assets.model import digest
from eval_assets.support.patterns import Pattern
from eval_assets.support.spec import Share, Spec
from eval_assets.targets import Target

MonitorCheck: TypeAlias = Literal[
    "traffic", "graders", "error_rate", "feedback", "corrections", "latency", "cost", "drift"
]
"""The names of the monitor's findings."""

_BOUNDS = {
    "graders": "min_pass_rate",
    "error_rate": "max_error_rate",
    "feedback": "max_complaint_rate",
    "latency": "max_p95_latency",
    "cost": "max_cost_per_trace",
    "drift": "max_drift",
}
"""The option that bounds each check."""

Days = Annotated[int, Field(ge=1, le=3660)]
Floor = Annotated[float, Field(ge=0, lt=1)]


class Monitor(Spec):
    """What is watched in each day's traffic."""

    graders: list[AnyGrader] = []
    """Graders that need no label. They run on the sample."""
    size: PositiveInt = 200
    """How many of the day's traces are graded."""
    seed: int = 0
    """Picks the sample."""
    trailing_days: Days = 7
    """The days before, with which the day is compared."""
    compare_from: date | None = None
    """Accepts a lasting rise in errors, complaints or corrections that began on this day: earlier days are ignored."""
    min_pass_rate: Share = 0.9
    """The floor for each gating grader. A safety grader allows no failure."""
    max_error_rate: Share = 0.1
    """The ceiling on the share of traces with an error."""
    max_complaint_rate: Share | None = None
    """The ceiling on complaints, as a share of the traces with feedback."""
    max_p95_latency: PositiveFloat | None = None
    """In seconds."""
    max_cost_per_trace: NonNegativeFloat | None = None
    """In dollars, on average."""
    max_rise: PositiveFloat = 0.5
    """How far errors, complaints, corrections, latency and cost may rise over the trailing days: 0.5 is by half."""
    max_drift: Share = 0.2
    """How far a distribution may move from the trailing days': 0 is the same, 1 is nothing in common."""
    ignore: list[MonitorCheck] = []
    """Checks to leave out, such as `cost` where production records none."""

    @property
    def checks(self) -> tuple[MonitorCheck, ...]:
        """The findings of every report under this spec."""
        left_out = [*self.ignore, *([] if any(each.gates or each.safety for each in self.graders) else ["graders"])]
        return tuple(name for name in get_args(MonitorCheck) if name not in left_out)

    def since(self, start: datetime) -> datetime:
        """Where to begin reading for the day that begins at `start`."""
        return start - timedelta(days=self.trailing_days)

    @model_validator(mode="after")
    def _can_be_measured(self) -> Self:
        for index, grader in enumerate(self.graders):
            if grader.needs_label or (grader.assumes_label and grader.uses_judge):
                raise ValueError(
                    f"graders[{index}] compares with `expected`, and live traffic has no labels. Use a grader that "
                    "reads the output alone, or move this one to `skills`."
                )
        if "traffic" in self.ignore:
            raise ValueError("`traffic` cannot be ignored, or a day with no traffic would be green. Remove it.")
        for check, bound in _BOUNDS.items():
            if check not in self.checks and bound in self.model_fields_set and getattr(self, bound) is not None:
                why = f"`ignore` lists {check}" if check in self.ignore else "no grader gates"
                raise ValueError(f"`{bound}` would never be checked, because {why}. Change that, or remove the bound.")
        return self


class Shadow(Spec):
    """A candidate that answers production's inputs and serves nobody."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    candidate: Target | None = None
    """The system to run. Without it, the `candidate` and `candidate_error` columns of `production` are read."""
    version: str = ""
    """Change it when the candidate changes in a way that the config does not show, so that the count starts afresh."""
    fields: list[str] = []
    """The output fields to compare, as dotted paths; by default all."""
    size: PositiveInt = 500
    """The most rows a day."""
    seed: int = 0
    """Picks the rows on a day with more."""
    min_success: Floor = 0.95
    """The share of the candidate's runs that must succeed, judged by the low end of its confidence interval."""
    min_agreement: Floor = 0.9
    """The share of rows that must agree with production in every field, judged in the same way."""
    confidence_cap: Share = 0.85
    """The highest confidence that agreement can give a field until labels calibrate it."""

    def digest(self) -> str:
        """Days with the same digest are pooled."""
        return digest([self.candidate and self.candidate.digest(), self.version, sorted(self.fields)])


class Experiment(Spec):
    """An A/B test, read from the `variant` and `outcome` columns of `production`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    split: dict[str, PositiveFloat] = {}
    """The planned shares by arm, in any unit: `{control: 90, new: 10}`. By default the arms that occur, evenly."""
    control: str | None = None
    """The arm to compare with. By default one such as `control` or `old`, else the first in `split`."""
    success: list[str] = []
    """The outcomes that count as 1, where outcomes are words such as `resolved`. Any other counts as 0."""
    higher_is_better: bool = True
    """False for an outcome such as handling time."""
    days: Days = 30
    """The days that are read, ending with the date."""

    @model_validator(mode="after")
    def _arms(self) -> Self:
        arms = {name.strip().casefold() for name in self.split}
        if self.split and len(arms) < max(2, len(self.split)):
            raise ValueError("`split` needs two or more arms that differ by more than letter case: {a: 50, b: 50}.")
        if arms and self.control is not None and self.control.strip().casefold() not in arms:
            raise ValueError(f"the control '{self.control}' is not in `split`. {suggest(self.control, self.split)}")
        return self


class FixRule(Spec):
    """A failure whose fix is known."""

    error: Pattern
    """A regular expression that is searched for in the tool's error, in any letter case."""
    tool: str | None = None
    """The tool's name; by default any."""
    fix: str = Field(min_length=1)
    """What to do about it."""


class Mining(Spec):
    """How failures are grouped into patterns."""

    known_fixes: list[FixRule] = []
    """Your own rules, which are tried before the built-in ones."""
    min_failures: PositiveInt = 2
    """How often an error must occur to be a pattern."""
    max_patterns: PositiveInt = 100
    """How many patterns are listed."""
    examples: PositiveInt = 20
    """How many traces are named for each pattern."""
