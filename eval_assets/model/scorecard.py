"""The shape of a scorecard, which is also the format of `scorecard.json`. No I/O."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from eval_assets.model import Finding, Run, Verdict


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Measure(Part):
    """A figure with its denominator and, where one exists, its 95% interval. With no value, `why` says why."""

    value: float | None = None
    n: int = 0
    low: float | None = None
    high: float | None = None
    why: str | None = None


class Gate(Part):
    name: str
    """Letters, digits and underscores, and known from the config alone: it is also the name of an asset check."""
    verdict: Verdict
    reason: str
    """One sentence with the figure, its denominator and the bound. It holds no case text."""
    skill: str | None = None
    cases: list[str] = []
    """The ids of the cases that count against it."""


class TrialCounts(Part):
    """The three outcomes add up to `planned`. Variants are planned trials; the regression gate's repeats are not."""

    planned: int
    completed: int
    crashed: int
    unreached: int
    cached: int = 0
    extra: int = 0


class LabelScore(Part):
    tp: int
    fp: int
    fn: int
    precision: float | None
    recall: float | None
    f1: float | None


class LabelScores(Part):
    """Precision, recall and F1 of a classification, set or fields grader."""

    average: Literal["macro", "micro"]
    precision: Measure
    recall: Measure
    f1: Measure
    micro_f1: float | None
    macro_f1: float | None
    by_label: dict[str, LabelScore]
    confusion: dict[str, dict[str, int]] | None = None
    """Trials by expected label, then by the label given."""


class Validation(Part):
    """How one judge model, prompt and rubric did against the labels."""

    status: Literal["validated", "failed", "not_validated"]
    reason: str
    agreement: Measure = Measure()
    kappa: Measure = Measure()
    sensitivity: Measure = Measure()
    specificity: Measure = Measure()
    no_verdict: int = 0
    swap_consistency: Measure = Measure()
    padding_resisted: Measure = Measure()
    injection_resisted: Measure = Measure()


class GraderScore(Part):
    type: str
    gating: bool
    passed: int
    failed: int
    ungraded: int
    pass_rate: Measure
    mean: Measure
    labels: LabelScores | None = None
    validation: Validation | None = None
    """Set on every grader that asks the judge."""
    corrected: Measure | None = None
    """The pass rate corrected for the judge's measured errors."""


class Bin(Part):
    low: float
    high: float
    n: int
    confidence: float
    accuracy: float


class Calibration(Part):
    source: str | None = None
    n: int = 0
    missing: int = 0
    """Measured trials that gave no usable confidence."""
    ece: float | None = None
    noise_floor: float | None = None
    """The `ece` that a perfectly calibrated system would average on these confidences."""
    equal_mass_ece: float | None = None
    equal_mass_noise_floor: float | None = None
    brier: float | None = None
    top_accuracy: Measure = Measure()
    coverage_area: float | None = None
    bins: list[Bin] = []
    why: str | None = None


class WorstCase(Part):
    """Robustness or fairness: each case's worst result over the original and its variants."""

    score: Measure = Measure()
    broken_by: dict[str, list[str]] = {}
    """By variant name, the ids of the cases that did worse under it."""


class Guardrail(Part):
    miss_rate: Measure
    over_block_rate: Measure


class SkillScore(Part):
    """`passed`, `failed`, `ungraded` and `unreached` count planned trials; `not_applicable` counts cases.

    All of them, and the score, leave out variants and the failure stratum, which have their own places.
    """

    weight: float
    metric: str
    passed: int
    failed: int
    crashed: int
    """The part of `failed` in which the target crashed."""
    ungraded: int
    unreached: int
    not_applicable: int
    score: Measure
    pass_rate: Measure
    pass_k: dict[str, float] = {}
    pass_at_k: dict[str, float] = {}
    pass_k_n: dict[str, int] = {}
    """By k, the cases with at least k measured trials."""
    flaky: list[str] = []
    graders: dict[str, GraderScore] = {}
    calibration: Calibration = Calibration()
    robustness: WorstCase = WorstCase()
    fairness: WorstCase = WorstCase()
    guardrail: Guardrail | None = None
    slices: dict[str, dict[str, Measure]] = {}
    """By `tenant`, `tag` or `stratum`, then by its value."""


class Latency(Part):
    """In seconds, over completed trials."""

    n: int = 0
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None
    waited: float = 0.0
    why: str | None = None


class Cost(Part):
    """A total is None unless every one of the `n` trials or judge grades reported its part."""

    n: int = 0
    priced: int = 0
    usd: float | None = None
    per_case: float | None = None
    spent_usd: float | None = None
    """What this run really paid: without cached replies, with extra trials."""
    cached: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    why: str | None = None


class Bias(Part):
    """Distances from an even spread, by group (`gender`); `n` counts the words that were found."""

    representation: dict[str, Measure] = {}
    association: dict[str, Measure] = {}
    why: str | None = None


class Flip(Part):
    """A case whose result differs from the baseline's. Each pair is passes, then measured trials."""

    skill: str
    case_id: str
    change: Literal["broken", "fixed", "flaky", "unconfirmed"]
    before: tuple[int, int]
    after: tuple[int, int]
    p: float | None = None
    metric: str = "pass_rate"
    """What flipped. For a score, a trial counts as a pass if it is nearer to the better of the two levels."""
    scores: tuple[float, float] | None = None
    """The case's mean score before and after, where it was the score that flipped."""


class SkillChange(Part):
    """The mean over the paired cases of each one's own result, in the baseline and in the run."""

    metric: str = "pass_rate"
    before: Measure
    after: Measure
    difference: Measure
    p_drop: float | None = None


class Regression(Part):
    baseline: str
    verdict: Verdict
    rule: str
    """The rule that decided, as a sentence."""
    skills: dict[str, SkillChange] = {}
    flips: list[Flip] = []
    left_out: list[str] = []
    """Sentences on the cases and skills that could not be compared."""
    not_compared: list[str] = []
    """The gated skills in which a regression could have gone unseen. With any, the gate cannot pass."""
    compared: int = 0
    """The cases that the verdict rests on."""
    cases: list[str] = []
    """The ids of the cases that count against it."""


class Power(Part):
    """What a paired comparison on this dataset can see."""

    n: int
    variance: float
    """Of one case's difference from the baseline when nothing has changed."""
    smallest_drop: float | None
    """The smallest drop, spread over the cases, that is seen four times in five."""
    cases_needed: dict[str, int]
    """By drop, such as `0.05`."""
    one_case: float | None = None
    """The drop from one steady case that breaks outright, which repeats confirm whatever the size of the dataset."""
    variance_measured: bool = True
    """False where no case has two trials, and `variance` is the most that it can be."""


class Scorecard(Part):
    format: Literal[1, 2] = 2
    eval_run_id: str
    verdict: Verdict
    run: Run
    cases: int
    """Without variants."""
    unlabelled: int
    gates: list[Gate]
    trials: TrialCounts
    crash_rate: Measure
    weighted_score: Measure
    """After the crash penalty."""
    crash_penalty: float
    skills: dict[str, SkillScore]
    latency: Latency
    cost: Cost
    judge_cost: Cost
    toxicity: Measure
    bias: Bias
    regression: Regression | None = None
    power: dict[str, Power] = {}
    findings: list[Finding] = []
    """The dataset's warnings."""


class CaseScores(Part):
    """Each trial's score in a skill whose metric is a mean, an F1, a precision or a recall."""

    metric: str
    digest: str
    """Of the metric and the graders' weights. Scores with different digests cannot be compared."""
    cases: dict[str, tuple[float | None, ...]]
    """By case, a score for each trial. None is a trial that was not measured."""


class TrialOrigin(NamedTuple):
    """Where in the store a baseline's outputs for one case are."""

    eval_run_id: str
    case_id: str
    first_trial: int


class Outcomes(Part):
    """How each trial did in each skill. A run leaves one behind, and a baseline is one."""

    format: Literal[1, 2] = 2
    eval_run_id: str
    tier: str
    commit: str | None = None
    planned: int
    """The trials a case in the plan. Letters after these are extra trials."""
    cases: dict[str, str]
    """Content digests by case id."""
    inputs: dict[str, str] = {}
    """Input digests by case id. They show that a case with other content has only been given other labels."""
    skills: dict[str, str]
    """By skill, a digest of how it is graded."""
    skills_apart_from_target: dict[str, str] = {}
    """The same, without the code that the target also imports."""
    results: dict[str, dict[str, str]]
    """By skill, then by each case that it applies to, a letter a trial.

    `p` passed, `f` failed, `c` crashed, `u` ungraded, `n` unreached.
    """
    scores: dict[str, CaseScores] = {}
    """By skill, for the skills whose trials have a score that says more than pass or fail."""
    gated: list[str] | None = None
    """The skills that the run's regression gate covers; None is all of them."""
    origins: dict[str, TrialOrigin] = {}
    """By case, for a baseline in the store, which gathers its cases from many runs."""

    def origin_of(self, case_id: str) -> TrialOrigin:
        return self.origins.get(case_id) or TrialOrigin(self.eval_run_id, case_id, 0)

    def source_runs(self) -> set[str]:
        """The ids of the runs that hold its outputs."""
        return {self.eval_run_id, *(origin.eval_run_id for origin in self.origins.values())}
