"""The templates that targets use. They are defined in `eval_assets.templates`, which the judge's rubrics share."""

from eval_assets.templates import Render, body, prompt, turn, uses

__all__ = ["Render", "body", "prompt", "turn", "uses"]
