"""evals.yaml, read, validated and resolved into tiers."""

from eval_assets.config.options import RunOptions
from eval_assets.config.project import Project, load_project
from eval_assets.config.tier import Tier

__all__ = ["Project", "RunOptions", "Tier", "load_project"]
