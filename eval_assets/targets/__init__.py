"""The system under test: a Python function, a chat model, an HTTP endpoint, a webhook or a recorded file.

`Target.open` gives one function that runs a trial, whatever the kind. Start reading at target.py, then trials.py.
"""

from eval_assets.targets.context import Context
from eval_assets.targets.environment import Environment
from eval_assets.targets.target import RunTrial, Target
from eval_assets.targets.workspace import Workspace

__all__ = ["Context", "Environment", "RunTrial", "Target", "Workspace"]
