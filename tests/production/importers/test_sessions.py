import json
from datetime import UTC, datetime

import pytest
from production.importers.logs import claude, codex, result, rollout, said, use

from eval_assets.production.importers import SUBAGENT, import_traces
from eval_assets.production.importers.content import Transcript


def calls(trace):
    return [call.id for message in trace.transcript for call in message.tool_calls]


def results(trace):
    return [(message.text, message.is_error) for message in trace.transcript if message.role == "tool"]


def test_lines_of_one_reply_count_once_and_keep_all_its_calls(imported):
    lines = [
        claude("assistant", use(f"c{at}"), id="m", usage={"input_tokens": 10, "output_tokens": output})
        for at, output in enumerate([1, 1, 50])
    ]
    trace = imported(claude("user", "go"), *lines)
    assert (trace.usage.input_tokens, trace.usage.output_tokens) == (10, 50)
    assert [call.id for call in trace.transcript[1].tool_calls] == ["c0", "c1", "c2"]


def test_a_session_gives_its_first_request_and_the_reply_to_it(imported, skipped):
    trace = imported(
        {"type": "summary", "summary": "Tests", "leafUuid": "u"},
        claude("user", "Caveat: local commands", isMeta=True),
        claude("user", "<command-name>/model</command-name>"),
        claude("user", "Run the tests", at=2),
        claude("assistant", [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "On it"}], at=3),
        claude("assistant", use("a", command="pytest"), at=4),
        claude("user", result("a", [{"type": "text", "text": "1 failed"}], error=True), at=5),
        claude("assistant", [{"type": "text", "text": "One fails"}], at=9),
        {"type": "hologram"},
        claude("user", "Thanks", at=600),
        claude("assistant", "Welcome", at=601),
    )
    assert (trace.id, trace.input, trace.output, trace.latency) == ("s1", "Run the tests", "One fails", 7)
    assert trace.time == datetime(2026, 3, 1, 9, tzinfo=UTC)
    assert results(trace) == [("1 failed", True)]
    assert skipped == {"records of an unknown type": 1}


@pytest.mark.parametrize(
    ("after", "interrupted"),
    [
        ([], True),
        ([claude("user", "<command-name>/exit</command-name>")], True),
        ([claude("assistant", "No response requested.", model="<synthetic>")], True),
        ([claude("user", "Do it differently"), claude("assistant", "Done")], False),
    ],
)
def test_an_interruption_counts_unless_the_session_went_on(imported, after, interrupted):
    stop = claude("user", [{"type": "text", "text": "[Request interrupted by user for tool use]"}])
    assert imported(claude("user", "go"), claude("assistant", use("a")), stop, *after).interrupted is interrupted


def test_an_api_error_is_the_traces_error_and_not_its_output(imported):
    failure = claude("assistant", "API Error: 529", model="<synthetic>", isApiErrorMessage=True)
    trace = imported(claude("user", "go"), failure)
    assert (trace.error, trace.output, trace.usage.usd) == ("API Error: 529", None, None)


def test_a_subagent_joins_its_session_without_the_messages_that_it_replays(write, tmp_path):
    task = claude("assistant", use("task", "Task"), id="m1", at=1)
    write(
        "p/s1.jsonl",
        [claude("user", "go"), task, claude("user", result("task"), at=8), claude("assistant", "Done", at=9)],
    )
    side = [
        claude("assistant", use("task", "Task"), id="m1", at=2, usage={"input_tokens": 10, "output_tokens": 1}),
        claude("user", "Look around", at=2),
        claude("assistant", use("b"), at=3),
        claude("user", result("b", "boom", error=True), at=4),
    ]
    write("p/s1/subagents/agent-1.jsonl", [line | {"isSidechain": True} for line in side])
    (trace,) = import_traces([tmp_path])
    assert (trace.input, trace.output, calls(trace)) == ("go", "Done", ["task", f"{SUBAGENT}b"])
    assert (trace.usage.input_tokens, trace.usage.output_tokens) == (30, 15)


def test_interleaved_sessions_and_copied_files(write, tmp_path):
    lines = [claude(type, f"{type} {id}", session=id) for type in ("user", "assistant") for id in "ab"]
    write("one.jsonl", lines)
    write("copy.jsonl", lines)
    found = [(each.id, len(each.transcript), each.usage.input_tokens) for each in import_traces([tmp_path])]
    assert found == [("a", 2, 10), ("b", 2, 10)]


def test_a_session_too_long_for_memory_keeps_its_ends_and_its_errors(imported, skipped, monkeypatch):
    monkeypatch.setattr(Transcript, "MAX_TEXT", 5000)
    steps = [(claude("assistant", use(f"c{n}")), claude("user", result(f"c{n}", "x" * 900, True))) for n in range(50)]
    trace = imported(claude("user", "go"), *(line for step in steps for line in step), claude("assistant", "Done"))
    assert (trace.input, trace.output, len(calls(trace))) == ("go", "Done", 50)
    assert {len(text) for text, failed in results(trace) if failed} == {400, 900}
    assert skipped["texts shortened in very long traces"] > 50


def tokens(total, last=None):
    def usage(n):
        return n and {"input_tokens": 100 * n, "cached_input_tokens": 50 * n, "output_tokens": 10 * n}

    return codex(
        "event_msg", type="token_count", info={"total_token_usage": usage(total), "last_token_usage": usage(last)}
    )


def test_a_rollout_says_each_thing_once(write, tmp_path, skipped):
    lines = rollout(
        said("user", "<environment_context>cwd</environment_context>"),
        said("user", "# AGENTS.md instructions for /repo"),
        said("user", "Fix it", 1),
        codex("event_msg", 1, type="user_message", message="Fix it"),
        codex("event_msg", type="token_count", info=None),
        codex("response_item", type="reasoning", summary=[], content=None),
        codex("response_item", type="web_search_call", status="completed", action={"query": "q"}),
        tokens(1, 1),
        tokens(1, 1),
        codex("event_msg", 5, type="agent_message", message="Fixed"),
        said("assistant", "Fixed", 5),
        tokens(3),
        codex("event_msg", type="task_complete"),
        codex("response_item", type="novelty"),
    )
    write("sessions/rollout.jsonl", lines)
    write("archived_sessions/rollout.jsonl", lines)
    (trace,) = import_traces([tmp_path], skipped=skipped)
    assert (trace.id, trace.input, trace.output, trace.latency) == ("t1", "Fix it", "Fixed", 4)
    assert [each.role for each in trace.transcript] == ["system", "system", "user", "assistant", "tool", "assistant"]
    assert (trace.usage.input_tokens, trace.usage.cached_tokens, trace.usage.output_tokens) == (300, 150, 30)
    assert skipped == {"records of an unknown type": 2}


@pytest.mark.parametrize(
    ("output", "ended", "expected"),
    [
        ("Exit code: 2\nWall time: 0.1 seconds\nOutput:\nno", None, ("Exit code 2\nno", True)),
        (
            "Chunk ID: 1f\nWall time: 0 seconds\nProcess exited with code -1\nOutput:\nno",
            None,
            ("Exit code -1\nno", True),
        ),
        ("Exit code: 0\nOutput:\nProcess exited with code 1\n", None, ("Process exited with code 1\n", False)),
        (json.dumps({"output": "no", "metadata": {"exit_code": 1}}), None, ("Exit code 1\nno", True)),
        ("no", {"exit_code": 1}, ("no", True)),
        ("no", {"status": "failed"}, ("no", True)),
        ("fine", {"exit_code": 0, "status": "completed"}, ("fine", False)),
    ],
)
def test_a_commands_failure_is_read_from_its_frame_or_its_end_event(imported, output, ended, expected):
    lines = rollout(
        codex("response_item", type="function_call", name="shell", call_id="c", arguments='{"command": ["ls"]}'),
        codex("response_item", type="function_call_output", call_id="c", output=output),
        *([codex("event_msg", type="exec_command_end", call_id="c", **ended)] if ended else []),
    )
    trace = imported(*lines)
    assert trace.transcript[0].tool_calls[0].arguments == {"command": ["ls"]}
    assert results(trace) == [expected]


def test_an_aborted_turn_and_a_subagents_rollout(imported):
    parent = rollout(said("user", "go"), tokens(1), codex("event_msg", type="turn_aborted", reason="interrupted"))
    child = rollout(said("user", "look"), said("assistant", "seen"), tokens(2), id="t2", parent_thread_id="t1")
    trace = imported(*parent, *child)
    assert (trace.id, trace.interrupted, trace.output, trace.usage.input_tokens) == ("t1", True, None, 300)
