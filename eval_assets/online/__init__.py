"""What production's own traffic says. The config sections are here; each function is in the module of its name."""

from eval_assets.online.specs import Experiment, Mining, Monitor, Shadow

__all__ = ["Experiment", "Mining", "Monitor", "Shadow"]
