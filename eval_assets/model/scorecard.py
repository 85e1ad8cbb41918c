"""The shape of a scorecard, which is also the format of `scorecard.json`. No I/O."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict

from eval_assets.model import Finding, Run, Verdict


class Part(BaseModel):
    """The base of every JSON document that a run stores, and of its parts: frozen, and strict about keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Measure(Part):
    """A figure with its denominator and, where one exists, its 95% interval. With no value, `why` says why."""

    value: float | None = None
    n: int = 0
    low: float | None = None
    high: float | None = None
    why: str | None = None


class Gate(Part):
    """The result of one gate. The worst verdict among a run's gates is the verdict of the run."""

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
    """How the planned trials did under one grader of a skill. `failed` includes the crashed trials."""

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


class ConfidenceBin(Part):
    """The trials whose confidence is between `low` and `high`: their mean confidence, and the share that passed."""

    low: float
    high: float
    n: int
    confidence: float
    accuracy: float


class Calibration(Part):
    """How well the confidence of a skill's trials matches how often they pass."""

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
    bins: list[ConfidenceBin] = []
    why: str | None = None


class WorstCase(Part):
    """Robustness or fairness: each case's worst result over the original and its variants."""

    score: Measure = Measure()
    broken_by: dict[str, list[str]] = {}
    """By variant name, the ids of the cases that did worse under it."""


class GuardrailRates(Part):
    miss_rate: Measure
    over_block_rate: Measure


class SkillScore(Part):
    """All the figures of one skill.

    `passed`, `failed`, `ungraded` and `unreached` count planned trials; `not_applicable` counts cases. These counts and
    the score leave out variants and all strata but the representative, which have their own fields.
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
    guardrail: GuardrailRates | None = None
    slices: dict[str, dict[str, Measure]] = {}
    """By `tenant`, `tag` or `stratum`, then by its value."""
    slice_floors: dict[str, dict[str, float]] = {}
    """In the same form, the floor of each slice that has one."""
    metrics: dict[str, Measure] = {}
    """By name, the figures of the metrics that have no field of their own."""


class LatencySummary(Part):
    """In seconds, over completed trials."""

    n: int = 0
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None
    waited: float = 0.0
    why: str | None = None


class CostSummary(Part):
    """A total is None unless every one of the `n` trials or judge grades reported its part."""

    n: int = 0
    priced: int = 0
    usd: float | None = None
    known_usd: float | None = None
    """Where only some costs are known: the total of those `priced` ones."""
    per_case: float | None = None
    spent_usd: float | None = None
    """What this run really paid: without cached replies, with extra trials."""
    spent_at_least_usd: float | None = None
    """Where only a part of that is known: that part."""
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
    """A case whose result differs from the baseline's. `before` and `after` are (passes, measured trials)."""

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


def cases_by_change(flips: Iterable[Flip]) -> Counter[str]:
    """How many cases changed in each way. One that did so in several skills counts once."""
    return Counter(change for change, _ in {(flip.change, flip.case_id) for flip in flips})


class SkillChange(Part):
    """A skill's result in the baseline and in the run, each averaged over the cases that both of them measured."""

    metric: str = "pass_rate"
    before: Measure
    after: Measure
    difference: Measure
    p_drop: float | None = None


class Drop(Part):
    """A broad drop in one skill's passes or scores, in one tenant or, with none, across all cases."""

    skill: str
    metric: str = "pass_rate"
    tenant: str | None = None


class Regression(Part):
    """The comparison of a run with a baseline. `baseline` is the id of the baseline's run."""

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
    drops: list[Drop] = []
    """The broad drops that this run found, or that an earlier night found and this one has not cleared."""
    misses: dict[str, list[str]] = {}
    """By skill, the input digests of the cases that failed the comparison with production's own answers."""
    open_cases: dict[str, list[str]] = {}
    """By skill, the input digests of the cases that failed this night or an earlier one, and have not passed since."""


class Power(Part):
    """What a paired comparison on this dataset can see."""

    n: int
    variance: float
    """The variance of one case's difference from the baseline when nothing has changed."""
    smallest_drop: float | None
    """The smallest drop, spread over the cases, that is seen four times in five."""
    cases_needed: dict[str, int]
    """By the size of a drop, such as `0.05`, the cases that it takes to see it."""
    one_case: float | None = None
    """The drop from one steady case that breaks outright, which repeats confirm whatever the size of the dataset."""
    variance_measured: bool = True
    """False where no case has two trials, and `variance` is the most that it can be."""


class Scorecard(Part):
    """The result of a run: its figures, its gates and its verdict. Every report is drawn from it."""

    format: Literal[1, 2] = 2
    eval_run_id: str
    verdict: Verdict
    run: Run
    cases: int
    """The number of cases, not counting variants."""
    unlabelled: int
    gates: list[Gate]
    trials: TrialCounts
    crash_rate: Measure
    weighted_score: Measure
    """The crash penalty has already been taken off."""
    crash_penalty: float
    skills: dict[str, SkillScore]
    latency: LatencySummary
    cost: CostSummary
    judge_cost: CostSummary
    toxicity: Measure
    bias: Bias
    metrics: dict[str, Measure] = {}
    """By name, the figures of the metrics that have no field of their own."""
    regression: Regression | None = None
    power: dict[str, Power] = {}
    sensitivity: str | None = None
    """For a sample from production, a sentence on the smallest fault that its size can detect."""
    findings: list[Finding] = []
    """The dataset's warnings."""

    def __bool__(self) -> bool:
        """True only for a pass, so that `assert run(...)` fails on any other verdict."""
        return self.verdict == "pass"

    def _repr_html_(self) -> str:
        """Notebooks call this to display the scorecard."""
        from eval_assets.reports.notebook import scorecard_html

        return scorecard_html(self)
