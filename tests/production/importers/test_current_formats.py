"""What recent versions of the coding agents and of the tracing libraries write."""

import json

import pytest
from production.importers.logs import claude, codex, observation, otlp, rollout, said, span

from eval_assets.online.endings import answered_calls, ending
from eval_assets.production.importers import import_traces


def steps(trace):
    return [(m.role, m.text or [(call.name, call.arguments) for call in m.tool_calls]) for m in trace.transcript]


def errors(trace):
    return [message.text for message in trace.transcript if message.is_error]


WEATHER = [("user", "Rain?"), ("assistant", [("weather", {"city": "Oslo"})]), ("tool", "wet"), ("assistant", "Yes.")]


@pytest.mark.parametrize(
    "content",
    [
        [{"type": "text", "text": "<ide_selection>Lines 3 to 9</ide_selection>"}, {"type": "text", "text": "Why <b>?"}],
        "<system-reminder>a</system-reminder>\nWhy <b>?\n\n<system-reminder>b</system-reminder>\n",
    ],
)
def test_claude_codes_notes_are_not_part_of_the_request(imported, skipped, content):
    trace = imported(claude("user", content), claude("assistant", "Bold."), {"type": "ai-title", "sessionId": "s1"})
    assert trace.input == "Why <b>?" and trace.transcript[0].role == "system" and not skipped


def test_a_slash_command_is_the_request_only_if_the_model_answers_it(imported):
    trace = imported(
        claude("user", "<command-name>/model</command-name>\n<command-args>small</command-args>"),
        claude("user", "<local-command-stdout>Set.</local-command-stdout>"),
        claude(
            "user",
            "<command-message>x</command-message><command-name>/plan</command-name><command-args>a <b></command-args>",
        ),
        claude("user", "Make a plan for: a <b>", isMeta=True),
        claude("assistant", "Three steps."),
        claude("user", "Good"),
        claude("assistant", "Glad."),
    )
    assert (trace.input, trace.output) == ("/plan a <b>", "Three steps.")


@pytest.mark.parametrize(
    "records",
    [
        [said("user", "<a_new_note>\nx\n</a_new_note>"), said("user", "Build it")],
        [said("user", "<environment_context>x</environment_context>\nBuild it")],
        [said("user", "# Context from my IDE setup:\n\n## Open tabs: a.py\n\n## My request for Codex:\nBuild it\n")],
    ],
)
def test_codexs_notes_are_not_part_of_the_request(imported, records):
    assert imported(*rollout(*records, said("assistant", "Built."))).input == "Build it"


def test_tags_that_a_person_typed_into_codex_are_the_request(imported):
    typed = "<bug_report>It hangs</bug_report>"
    item = {"type": "UserMessage", "content": [{"type": "text", "text": typed}]}
    for event in ({"type": "user_message", "message": typed}, {"type": "item_completed", "item": item}):
        assert imported(*rollout(said("user", typed), codex("event_msg", **event))).input == typed


def script(id, status, *exit_codes):
    ran = [{"type": "CommandExecution", "id": f"{id}-{n}", "exit_code": code} for n, code in enumerate(exit_codes)]
    blocks = [
        {"type": "input_text", "text": text} for text in (f"Script {status}\nWall time 2.0 seconds\nOutput:\n", id)
    ]
    return [
        codex("response_item", type="custom_tool_call", call_id=id, name="exec", input="await run()"),
        *(codex("event_msg", type="item_completed", item=item) for item in ran),
        codex("response_item", type="custom_tool_call_output", call_id=id, output=blocks),
    ]


def test_a_codex_script_fails_if_it_threw_or_its_last_command_failed(imported):
    scripts = [*script("mended", "completed", 1, 0), *script("threw", "failed"), *script("red", "completed", 0, 2)]
    trace = imported(*rollout(said("user", "Build it"), *scripts, said("assistant", "No luck.")))
    assert errors(trace) == ["threw", "red"] and ending(trace, answered_calls(trace)) == "errored"


@pytest.mark.parametrize("error", [None, "No credit"])
def test_a_codex_turn_may_complete_with_an_error(imported, error):
    end = codex("event_msg", type="task_complete", error=error and {"message": error})
    assert imported(*rollout(said("user", "Build it"), said("assistant", "On it."), end)).error == error


def test_openinference_messages_and_tool_calls(imported):
    asked = {"llm.input_messages.0.message.role": "user", "openinference.span.kind": "LLM"}
    asked["llm.input_messages.0.message.contents.0.message_content.text"] = "Rain?"
    call = {"id": "c", "function.name": "weather", "function.arguments": '{"city": "Oslo"}'}
    calls = {f"llm.output_messages.0.message.tool_calls.0.tool_call.{key}": value for key, value in call.items()}
    result = {"role": "tool", "content": "wet", "tool_call_id": "c"}
    second = {f"llm.input_messages.1.message.{key}": value for key, value in result.items()}
    second |= {"llm.output_messages.0.message.content": "Yes.", "metadata": '{"variant": "b"}'}
    trace = imported(otlp(span("01", **asked, **calls), span("02", start=2, end=3, **asked, **second)))
    assert (trace.input, trace.output, steps(trace), trace.extra) == ("Rain?", "Yes.", WEATHER, {"variant": "b"})


def serialised(class_name, content):
    return {"lc": 1, "id": ["langchain", "schema", "messages", class_name], "kwargs": {"content": content}}


@pytest.mark.parametrize(
    "asked", [[serialised("HumanMessage", "Rain?")], {"type": "human", "data": {"content": "Rain?"}}, ["user", "Rain?"]]
)
def test_langchains_own_objects(imported, asked):
    reply = {"generations": [[{"text": "Yes.", "message": serialised("AIMessageChunk", "Yes.")}]]}
    values = {"input.value": json.dumps({"messages": [asked]}), "output.value": json.dumps(reply)}
    trace = imported(otlp(span("01", openinference__span__kind="CHAIN", **values)))
    assert (trace.input, trace.output) == ("Rain?", "Yes.")


@pytest.mark.parametrize("has_tool_span", [True, False])
def test_vercels_ai_sdk(imported, has_tool_span):
    call = {"toolCallId": "c", "toolName": "weather", "input": {"city": "Oslo"}}
    history = [
        {"role": "user", "content": [{"type": "text", "text": "Rain?"}]},
        {"role": "assistant", "content": [call | {"type": "tool-call"}]},
        {
            "role": "tool",
            "content": [{"type": "tool-result", "toolCallId": "c", "output": {"type": "text", "value": "wet"}}],
        },
    ]
    step = {"ai.operationId": "ai.streamText.doStream", "ai.usage.inputTokens": 10, "ai.usage.outputTokens": 2}
    whole = {"ai.prompt": '{"system": "Be brief", "prompt": "Rain?"}', "ai.telemetry.metadata.userId": "u"}
    tool = span("03", "01", start=2, ai__toolCall__name="weather", ai__toolCall__id="c", ai__toolCall__result='"wet"')
    trace = imported(
        otlp(
            span("01", end=5, ai__response__text="Yes.", ai__usage__inputTokens=20, **whole),
            span(
                "02",
                "01",
                start=1,
                ai__prompt__messages=json.dumps(history[:1]),
                ai__response__toolCalls=json.dumps([call]),
                **step,
            ),
            *[tool] * has_tool_span,
            span("04", "01", start=3, ai__prompt__messages=json.dumps(history), ai__response__text="Yes.", **step),
        )
    )
    assert (trace.input, trace.output, steps(trace)) == ("Rain?", "Yes.", WEATHER)
    assert (trace.user, trace.usage.input_tokens, trace.usage.output_tokens) == ("u", 20, 4)


def test_spans_as_the_console_exporter_prints_them(tmp_path):
    def printed(id, parent, status, attributes):
        times = {"start_time": "2026-03-01T09:00:00.000000Z", "end_time": "2026-03-01T09:00:02.000000Z"}
        ids = {"context": {"trace_id": "0xab", "span_id": id}, "parent_id": parent}
        return json.dumps({"name": "step", **ids, **times, "status": status, "attributes": attributes}, indent=4)

    tool = printed("0x02", "0x01", {"status_code": "ERROR", "description": "down"}, {"gen_ai.tool.name": "weather"})
    agent = printed("0x01", None, {}, {"openinference.span.kind": "AGENT", "input.value": "Rain?"})
    (tmp_path / "out.json").write_text(f"{tool}\n{agent}\n")
    (trace,) = import_traces([tmp_path / "out.json"])
    assert (trace.id, trace.input, trace.latency, errors(trace)) == ("ab", "Rain?", 2, ["down"])


def test_a_langfuse_span_that_is_named_after_a_call_is_that_tool(imported):
    call = {"id": "c", "function": {"name": "weather", "arguments": "{}"}}
    failing = {"start_time": "2026-03-01 09:00:01", "level": "ERROR", "status_message": "down"}
    trace = imported(
        observation("root", "SPAN", name="agent"),
        observation(
            "ask", parent_observation_id="root", input="Rain?", output={"role": "assistant", "tool_calls": [call]}
        ),
        observation("run", "SPAN", parent_observation_id="root", name="weather", **failing),
        observation("log", "SPAN", parent_observation_id="root", name="audit", **failing),
    )
    assert errors(trace) == ["down"] and trace.transcript[-1].seconds == 1.5
    assert ending(trace, answered_calls(trace)) == "errored"


def test_a_langfuse_span_whose_attributes_name_a_tool_is_that_tool(imported):
    metadata = json.dumps({"attributes": {"ai.toolCall.name": "weather"}})
    trace = imported(
        observation("run", "SPAN", name="ai.toolCall", metadata=metadata, input='{"city": "Oslo"}', output="wet")
    )
    assert steps(trace) == WEATHER[1:3]
