"""Graders decide on trials: in code, against a reference, by a judge, and on an agent's outcome and path."""

from eval_assets.graders.base import Grader, PlannedGrade
from eval_assets.graders.catalog import AnyGrader, parse_grader
from eval_assets.graders.grading import Grading
from eval_assets.graders.judge import JudgeSpec
from eval_assets.graders.judging import Judged, Ruling, Subject
from eval_assets.graders.plan import CHECKS, TOXICITY, Plan, named
from eval_assets.graders.toxicity import Toxicity

__all__ = [
    "CHECKS",
    "TOXICITY",
    "AnyGrader",
    "Grader",
    "Grading",
    "JudgeSpec",
    "Judged",
    "Plan",
    "PlannedGrade",
    "Ruling",
    "Subject",
    "Toxicity",
    "named",
    "parse_grader",
]
