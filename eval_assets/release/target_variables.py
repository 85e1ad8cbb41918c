"""Recognises an environment variable that makes a Python target answer with a stub, and not with its model."""

import os
import re

from eval_assets.support.used_code import variables_read
from eval_assets.targets import Target

_STUB = re.compile(r"(?:mock|stub+|fake|dummy|demo|canned)(?:s|e?d)?")
_MODEL = {"llm", "model", "ai", "agent", "gpt", "openai", "anthropic", "claude", "answers", "responses"}
_SWITCH = {"use", "enable", "enabled", "mode"}
_OFF = ("", "0", "false", "no", "off", "none")


def stub_switch(target: Target) -> str | None:
    """A variable that its code reads and that is set like `USE_MOCK_LLM=1`, `STUB=1` or `LLM_PROVIDER=fake`.

    One that mocks something else, such as `MOCK_PAYMENTS`, is a usual part of an evaluation.
    """
    read = variables_read(target.python.function, target.python.root, shared=()) if target.python else ()
    return next((name for name in sorted(read) if _switches_to_a_stub(name, os.environ.get(name, ""))), None)


def _switches_to_a_stub(name: str, value: str) -> bool:
    words, value = set(name.lower().split("_")), value.strip().lower()
    others = {word for word in words if not _STUB.fullmatch(word)}
    is_on = (others != words and value not in _OFF) or _STUB.fullmatch(value) is not None
    return is_on and bool(others & _MODEL or others <= _SWITCH)
