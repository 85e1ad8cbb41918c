"""Analyses of production's own traffic: `monitor`, `shadow`, `ab` and `mine`, each in the module of that name."""

from eval_assets.online.specs import Experiment, Mining, Monitor, Shadow

__all__ = ["Experiment", "Mining", "Monitor", "Shadow"]
