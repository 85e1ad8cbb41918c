from contextlib import suppress
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.llm import parse_messages
from eval_assets.model import Message, ToolCall

EXPECTED = (
    Message(role="user", text="Where is it?"),
    Message(role="assistant", tool_calls=(ToolCall(id="1", name="find", arguments={"order": 7}),)),
    Message(role="tool", text="shipped", call_id="1"),
    Message(role="assistant", text="On its way."),
)
STEPS = {
    "chat": [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": '{"order": 7}'}}]},
        {"role": "tool", "tool_call_id": "1", "content": "shipped"},
    ],
    "responses": [
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "1", "name": "find", "arguments": '{"order": 7}'},
        {"type": "function_call_output", "call_id": "1", "output": "shipped"},
    ],
    "anthropic": [
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm."},
                {"type": "tool_use", "id": "1", "name": "find", "input": {"order": 7}},
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "shipped"}]}],
        },
    ],
    "stored": [asdict(message) for message in EXPECTED[1:3]],
}


@pytest.mark.parametrize("form", STEPS)
def test_every_form_gives_the_same_transcript(form):
    last = {"role": "assistant", "content": [{"type": "text", "text": "On its way."}]}
    assert parse_messages([{"role": "user", "content": "Where is it?"}, *STEPS[form], last]) == EXPECTED


@pytest.mark.parametrize("arguments", ['{"order": ', '{"order": NaN}'])
def test_broken_arguments_stay_as_written(arguments):
    (message,) = parse_messages([{"type": "function_call", "call_id": "1", "name": "find", "arguments": arguments}])
    assert message.tool_calls[0].arguments == arguments


@pytest.mark.parametrize("raw", ["hello", ["hello"], [{"role": "robot", "content": ""}], [{"role": "user"}]])
def test_anything_else_is_refused(raw):
    with pytest.raises(ValueError, match="Anthropic"):
        parse_messages(raw)


words = st.sampled_from(["role", "content", "type", "text", "user", "tool", "tool_calls", "tool_use", "name", "id"])
values = st.recursive(
    st.none() | st.integers() | words, lambda inner: st.lists(inner) | st.dictionaries(words, inner), max_leaves=6
)


@given(
    st.lists(st.fixed_dictionaries({"role": st.just("assistant"), "content": values, "tool_calls": values}), max_size=2)
)
def test_no_input_raises_anything_but_a_value_error(raw):
    with suppress(ValueError):
        assert all(isinstance(message.text, str) for message in parse_messages(raw))


def test_an_empty_function_call_is_no_call():
    entry = {"role": "assistant", "content": "Paris", "function_call": {"name": "", "arguments": ""}}
    assert parse_messages([entry]) == (Message(role="assistant", text="Paris"),)
