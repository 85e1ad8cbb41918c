"""The one list of the metrics. The config's gates, the scorecard and every report follow it, in this order."""

from eval_assets.metrics.builtin.bias import BiasMetric
from eval_assets.metrics.builtin.calibration import CalibrationMetric
from eval_assets.metrics.builtin.consistency import ConsistencyMetric
from eval_assets.metrics.builtin.cost import CostMetric
from eval_assets.metrics.builtin.crash_rate import CrashRateMetric
from eval_assets.metrics.builtin.first_token import FirstTokenMetric
from eval_assets.metrics.builtin.grader_scores import GraderScoresMetric
from eval_assets.metrics.builtin.guardrail import GuardrailMetric
from eval_assets.metrics.builtin.latency import LatencyMetric
from eval_assets.metrics.builtin.score import ScoreMetric
from eval_assets.metrics.builtin.slices import SlicesMetric
from eval_assets.metrics.builtin.toxicity import ToxicityMetric
from eval_assets.metrics.builtin.weighted_score import WeightedScoreMetric
from eval_assets.metrics.builtin.worst_case import FairnessMetric, RobustnessMetric
from eval_assets.metrics.metric import RunMetric, SkillMetric

METRICS: tuple[SkillMetric | RunMetric, ...] = (
    ScoreMetric(),
    GraderScoresMetric(),
    SlicesMetric(),
    ConsistencyMetric(),
    CalibrationMetric(),
    RobustnessMetric(),
    FairnessMetric(),
    GuardrailMetric(),
    CrashRateMetric(),
    WeightedScoreMetric(),
    LatencyMetric(),
    FirstTokenMetric(),
    CostMetric(),
    ToxicityMetric(),
    BiasMetric(),
)

SKILL_METRICS = [metric for metric in METRICS if isinstance(metric, SkillMetric)]
RUN_METRICS = [metric for metric in METRICS if isinstance(metric, RunMetric)]
