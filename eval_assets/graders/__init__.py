"""Graders decide whether a trial's answer, final state or steps are right.

Start with `Grader` in base.py. The types that a config can name are in builtin/, and catalog.py lists them. `Plan` says
which graders apply to a case, and `Grading` runs one on a trial. The other modules are helpers of the built-in types.
"""

from eval_assets.graders.base import Grader
from eval_assets.graders.builtin.judge import JudgeSpec, without_optional
from eval_assets.graders.builtin.toxicity import ToxicityGrader
from eval_assets.graders.catalog import AnyGrader, counting_labels, parse_grader
from eval_assets.graders.evidence import CHECKS, PlannedGrade
from eval_assets.graders.grading import Grading
from eval_assets.graders.judge_call import Ruling
from eval_assets.graders.judged import Judged, Subject, as_judged
from eval_assets.graders.plan import TOXICITY, Plan, named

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
    "ToxicityGrader",
    "as_judged",
    "counting_labels",
    "named",
    "parse_grader",
    "without_optional",
]
