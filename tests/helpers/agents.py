"""A scripted model for agents with the tools `find_order` and `delete_order`, and checks of what was captured."""

import re

import pytest

from helpers.model_server import Answer

COST_OF_A_CALL = 0.0035
"""1,000 tokens in and 100 out, at gpt-4o's $2.50 and $10 a million."""


def orders(count):
    return [f"order {number}" for number in range(count)]


def shop_model(request):
    """Looks up the order that the user names, and repeats the tool's result. It also deletes order 0."""
    tokens = {"input_tokens": 1000, "output_tokens": 100, "delay": 0.02}
    if not (asked := re.fullmatch(r"order (\d+)", request.prompt)):
        return Answer(request.prompt, **tokens)
    names = ["find_order", "delete_order"] if asked[1] == "0" else ["find_order"]
    return Answer(tool_calls=[(name, {"order": int(asked[1])}) for name in names], **tokens)


def calls_of(trial):
    return [(call.name, call.arguments) for step in trial.transcript for call in step.tool_calls]


def assert_own_steps(trials):
    for number, trial in enumerate(trials):
        assert trial.status == "completed", trial.error
        names = ["find_order"] if number else ["find_order", "delete_order"]
        assert calls_of(trial) == [(name, {"order": number}) for name in names]
        assert [step.text for step in trial.transcript if step.role == "tool"] == [f"found {number}"] * len(names)
        assert [step.text for step in trial.transcript if step.role == "user"] == [f"order {number}"]
        assert (trial.usage.input_tokens, trial.usage.output_tokens) == (2000, 200)
        assert trial.usage.usd == pytest.approx(2 * COST_OF_A_CALL)
