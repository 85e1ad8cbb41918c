"""Is this change safe to merge or release? Each name is imported on first use, so that the command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from eval_assets.definitions import EvalAssetsComponent, build_definitions
    from eval_assets.errors import BadInput, Unreached
    from eval_assets.library import approved, assert_passed, results, run
    from eval_assets.model.results import NOT_APPLICABLE
    from eval_assets.model.scorecard import Scorecard
    from eval_assets.online.agreement import agreement
    from eval_assets.targets import Context, Environment

__all__ = [
    "NOT_APPLICABLE",
    "BadInput",
    "Context",
    "Environment",
    "EvalAssetsComponent",
    "Scorecard",
    "Unreached",
    "agreement",
    "approved",
    "assert_passed",
    "build_definitions",
    "results",
    "run",
]

_MODULES = {
    "NOT_APPLICABLE": "model.results",
    "BadInput": "errors",
    "Context": "targets",
    "Environment": "targets",
    "EvalAssetsComponent": "definitions",
    "Scorecard": "model.scorecard",
    "Unreached": "errors",
    "agreement": "online.agreement",
    "approved": "library",
    "assert_passed": "library",
    "build_definitions": "definitions",
    "results": "library",
    "run": "library",
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'eval_assets' has no attribute '{name}'")
        return getattr(import_module(f"eval_assets.{_MODULES[name]}"), name)

    def __dir__():
        return __all__
