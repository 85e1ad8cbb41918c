"""Pure functions from trials and grades to metrics, intervals, comparisons and gates."""

from eval_assets.graders import TOXICITY
from eval_assets.scoring.rules import BiasSpec, Gates, Rules, Skill

__all__ = ["TOXICITY", "BiasSpec", "Gates", "Rules", "Skill"]
