"""A run, and the trials and grades that it produces."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from functools import cached_property
from typing import Final, Literal, NamedTuple, Protocol, TypeAlias

from eval_assets.model.batches import BATCH_PRICE_SHARE
from eval_assets.model.case import Case
from eval_assets.model.logprobs import TokenLogprobs
from eval_assets.model.messages import NO_USAGE, Message, ToolCall, Usage, tool_calls_in
from eval_assets.model.production import ProductionRecord
from eval_assets.model.values import Json

Verdict: TypeAlias = Literal["pass", "inconclusive", "fail"]
TrialStatus: TypeAlias = Literal["completed", "crashed", "unreached"]
GradeStatus: TypeAlias = Literal["passed", "failed", "ungraded", "not_applicable"]


class _Marker(Enum):
    NOT_APPLICABLE = "not applicable"


NOT_APPLICABLE: Final = _Marker.NOT_APPLICABLE
"""What a Python grader returns for a case that it does not apply to."""


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The worst of the verdicts. With none to go by, nothing was shown to pass."""
    order: tuple[Verdict, ...] = ("pass", "inconclusive", "fail")
    return max(verdicts, key=order.index, default="inconclusive")


@dataclass(frozen=True, kw_only=True, slots=True)
class Finding:
    """The result of one check on a dataset or on a day's traffic. The message names rows and never quotes cells."""

    name: str
    passed: bool
    blocking: bool
    """Whether a failure of this check stops the run or raises an alert, rather than being a warning."""
    message: str
    measured: bool = True
    """False if the check had no data to decide on."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Exchange:
    """One turn of a chain, as it happened."""

    input: Json
    output: Json


@dataclass(frozen=True, kw_only=True, slots=True)
class StateChange:
    """One part of an environment's state that a trial changed, with the lines that went and those that came."""

    path: str
    before: str | None = None
    after: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Trial:
    """One attempt of the target at one case. Numbers past the plan belong to the regression gate and the baseline."""

    case_id: str
    trial: int
    status: TrialStatus
    output: Json = None
    """In a chain, the last turn's output."""
    error: str | None = None
    latency: float | None = None
    """Seconds of the target's successful attempt, without queueing or back-off."""
    first_token: float | None = None
    """Seconds from the first request to the first token of its reply. None unless that reply was streamed."""
    waited: float = 0.0
    """Seconds lost to failed attempts and back-off."""
    usage: Usage = NO_USAGE
    """What the trial costs afresh; a cached reply keeps its original figures."""
    spent_usd: float | None = None
    """What this run really paid for it."""
    cached: bool = False
    batched: bool = False
    """It was answered in a batch, so it cost half and has no latency."""
    confidence: float | None = None
    """The probability of the reply by its logprobs, where they were asked for."""
    token_logprobs: TokenLogprobs = ()
    """Those of the last reply, token by token."""
    version: str | None = None
    """The commit that a remote target reported."""
    transcript: tuple[Message, ...] | None = None
    """None where the target does not show its steps, which is not the same as taking none."""
    retried_calls: tuple[ToolCall, ...] = ()
    """The tool calls of attempts that an outage or a stop cut short. They earn nothing, but a forbidden one counts."""
    exchanges: tuple[Exchange, ...] = ()
    """Every finished turn of a chain, from turn 0. Empty for a case of one turn."""
    state: Json = None
    """What the environment held at the end."""
    state_changes: tuple[StateChange, ...] | None = None
    """How that differs from what it held at the start. None where the start is not known."""
    traceback: str | None = None
    """Where a Python target raised the error that crashed the trial."""
    disclosed_keys: tuple[str, ...] = ()
    """The names of the keys and passwords that its replies give away."""
    passed_unredacted: dict[str, bool] | None = None
    """Whether it passed each grader that saw it before it was redacted, by `PlannedGrade.key`. None if redaction
    replaced nothing."""
    erased: bool = False
    """Its text was removed, by `erase` or after the retention period."""

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The tool calls of all its attempts, in order."""
        return self.retried_calls + tuple(tool_calls_in(self.transcript or ()))

    @property
    def usual_usd(self) -> float | None:
        """The cost outside a batch. Limits on the target's cost go by this, so that a batch changes no verdict."""
        return self.usage.usd / BATCH_PRICE_SHARE if self.batched and self.usage.usd else self.usage.usd


@dataclass(frozen=True, kw_only=True, slots=True)
class Grade:
    """One grader's decision on one turn of one trial. A grader whose label the case lacks leaves no grade."""

    case_id: str
    trial: int
    skill: str
    grader: str
    turn: int = 0
    status: GradeStatus
    score: float | None = None
    """From 0 to 1, after negation; None when ungraded."""
    reason: str = ""
    expected: Json = None
    actual: Json = None
    counts: dict[str, tuple[int, int, int]] | None = None
    """True positives, false positives and false negatives by label or field, from graders that have an F1."""
    usage: Usage | None = None
    """The judge's, where one was asked."""
    faulty_calls: tuple[int, ...] = ()
    """The tool calls that broke the grader's rule, by their place among the transcript's calls, from 0."""
    cached: bool = False
    confidence: float | None = None
    """The probability of the answer that the grader extracted, by the logprobs of that answer's own tokens."""

    @property
    def is_fault(self) -> bool:
        """Whether a report should draw attention to it."""
        return self.status in ("failed", "ungraded")


@dataclass(frozen=True, kw_only=True, slots=True)
class Selection:
    """How the cases of a partial run were picked, and from what."""

    description: str
    """The options that picked them, for people: `--tag refunds --limit 5`."""
    whole_cases: int
    whole_digest: str
    previous_run: str | None = None
    """The newest run of the whole dataset, whose outputs are shown as those from before."""
    only_failed: bool = False


@dataclass(frozen=True, kw_only=True, slots=True)
class Run:
    """What was evaluated. It is fixed when the run begins, and a resume must agree with it."""

    eval_run_id: str
    tier: str
    started: datetime
    dataset: str
    """The file's name or the production window, for people."""
    dataset_digest: str
    target: str
    """The target in a few words, for people."""
    target_digest: str
    graders_digest: str
    config_digest: str
    trials: int
    partition: str | None = None
    ad_hoc: bool = False
    """The dataset, target or trial count is not the tier's own, so the run never moves a baseline or an approval."""
    why_ad_hoc: str | None = None
    selection: Selection | None = None
    """Set if the run has only a part of its dataset. Such a run is always ad hoc."""
    commit: str | None = None
    branch: str | None = None
    dirty: bool = False
    why_dirty: str | None = None
    """The first way in which the code was found not to be the commit's, with the file."""
    regraded_from: str | None = None
    erased: bool = False
    """Some of its text has been removed since, so it cannot be graded or scored again."""
    code_digests: dict[str, str] = field(default_factory=dict)
    """Digests of the Python files in the project's folders, and of its uncommitted changes."""
    production: ProductionRecord | None = None
    """How production itself did in the window, for a dataset that was sampled from it."""
    target_modules: tuple[str, ...] = ()
    """The project's modules that a Python target imports. An edit to one of them is no change of a grader."""
    target_models: tuple[str, ...] | None = None
    """The model that a `chat` target asks; empty for any other target. None in a run stored before it was recorded."""


class GradedTrial(NamedTuple):
    trial: Trial
    grades: list[Grade]


class ReadableResults(Protocol):
    """A run's results as the gates and the reports read them, whether they are all in memory or not."""

    @property
    def run(self) -> Run: ...

    @property
    def cases(self) -> list[Case]: ...

    @property
    def trials(self) -> Iterable[Trial]: ...

    @property
    def by_case(self) -> Mapping[str, list[GradedTrial]]:
        """Each case's trials with their grades: every planned trial in order, and then the extra ones that ran."""

    def read_ahead(self, cases: Iterable[Case]) -> Iterable[Case]:
        """The same cases. In a loop over them, `by_case` reads many from the store at once, and not each by itself."""


@dataclass(frozen=True, kw_only=True)
class Results:
    """Everything that the store holds of one run. A planned trial with no row is unreached."""

    run: Run
    cases: list[Case]
    trials: list[Trial]
    grades: list[Grade]
    is_pool: bool = False
    """Whether the trials come from several runs. Each case then has only those that are given, up to `run.trials`."""

    @cached_property
    def by_case(self) -> dict[str, list[GradedTrial]]:
        """Raises ValueError, a fault of the harness, unless each trial has a place of its own in the plan."""
        check_plan(self.cases, ((trial.case_id, trial.trial) for trial in self.trials))
        planned = 0 if self.is_pool else self.run.trials
        return join((case.id for case in self.cases), planned, self.trials, self.grades)

    def read_ahead(self, cases: Iterable[Case]) -> Iterable[Case]:
        return cases


def check_plan(cases: list[Case], trials: Iterable[tuple[str, int]]) -> None:
    """Raise ValueError unless each trial, given by its case's id and its number, belongs to exactly one case."""
    case_ids = {case.id for case in cases}
    if len(case_ids) != len(cases):
        raise ValueError("the plan holds two cases with one id")
    for case_id, number in trials:
        if case_id not in case_ids or number < 0:
            raise ValueError(f"the trials do not add up to the plan: it has no trial {number} of {case_id}")


def join(
    case_ids: Iterable[str], planned: int, trials: Iterable[Trial], grades: Iterable[Grade]
) -> dict[str, list[GradedTrial]]:
    """By case, its trials in order with their grades. Any of the first `planned` that is missing is unreached."""
    joined: dict[str, list[GradedTrial]] = {case_id: [] for case_id in case_ids}
    for trial in trials:
        joined[trial.case_id].append(GradedTrial(trial, []))
    for case_id, own in joined.items():
        numbers = {each.trial.trial for each in own}
        if len(numbers) != len(own):
            raise ValueError("the trials do not add up to the plan: one has two rows")
        for number in set(range(planned)) - numbers:
            own.append(GradedTrial(Trial(case_id=case_id, trial=number, status="unreached"), []))
        own.sort(key=_number_of)
    for grade in grades:
        own = joined.get(grade.case_id, [])
        at = bisect_left(own, grade.trial, key=_number_of)
        if at < len(own) and own[at].trial.trial == grade.trial:
            own[at].grades.append(grade)
    return joined


def _number_of(graded: GradedTrial) -> int:
    return graded.trial.trial
