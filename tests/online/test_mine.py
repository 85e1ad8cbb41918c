import gzip
import json
import re
from collections import Counter

import pytest
from pydantic import ValidationError

from eval_assets.model import Message, ToolCall, Trace
from eval_assets.online import Mining
from eval_assets.online import mine as mining
from eval_assets.online.error_text import headline, normalise
from eval_assets.online.mine import MiningReport, mine, pattern_ids
from eval_assets.online.remedies import Observation, Recovery
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.importers import SUBAGENT, import_traces

REPLY = [Message(role="assistant", text="Done")]
USER = [Message(role="user", text="Go on")]


def ask(name="api", id="c", **arguments):
    return [Message(role="assistant", tool_calls=(ToolCall(id=id, name=name, arguments=arguments),))]


def answer(error=None, id="c"):
    return [Message(role="tool", text=error or "ok", call_id=id, is_error=bool(error))]


def ok(name="api", id="c", **arguments):
    return ask(name, id, **arguments) + answer(id=id)


def bad(error="boom", name="api", id="c", **arguments):
    return ask(name, id, **arguments) + answer(error, id)


def trace(messages, id="t", **fields):
    return Trace(id=id, time=None, source=f"log {id}", transcript=(*USER, *messages), **fields)


@pytest.mark.parametrize(
    ("ending", "traced"),
    [
        ("completed", trace(REPLY)),
        ("completed", trace(ok())),
        ("completed", trace(bad() + bad() + ok() + REPLY)),
        ("completed", trace(ok() + ok() + bad() + REPLY)),
        ("completed", trace(ask(id="lost") + USER + ok() + REPLY)),
        ("completed", trace(ask(id="a") + ask(id="b") + answer(id="a") + answer(id="b"))),
        ("completed", trace(ask(id="task") + bad(id=SUBAGENT) * 3 + ask(id=SUBAGENT) + answer(id="task") + REPLY)),
        ("gave_up", trace(ok() + ask())),
        ("gave_up", trace(bad() + bad() + ask(), error="exit 1")),
        ("gave_up", trace(ask(id="a") + ask(id="b") + answer(id="b"))),
        ("gave_up", trace(ask(id="task") + ok(id=SUBAGENT))),
        ("errored", trace(ok() + bad() + bad() + REPLY)),
        ("errored", trace(bad(command="cd x && pytest") * 2 + ok(command="ls") + REPLY)),
        ("errored", trace([], error="overloaded")),
        ("interrupted", trace(bad() + ask(), interrupted=True)),
        (None, trace([])),
        (None, Trace(id="row", time=None, output="billing")),
    ],
)
def test_how_a_trace_ended(redactor, ending, traced):
    report = mine([traced], redactor)
    assert list(report.outcomes) == ["completed", "gave_up", "errored", "interrupted"]
    assert [name for name, count in report.outcomes.items() if count] == ([ending] if ending else [])
    assert (report.total, report.unclassified) == (1, ending is None)


@pytest.mark.parametrize(
    ("text", "format", "failures"),
    [
        ("Error: no seats", None, 1),
        ('{"error": "no seats"}', None, 1),
        ('{"error": null, "seats": 2}', None, 0),
        ('{"error": "", "seats": 2}', None, 0),
        ("Errors found: 0", None, 0),
        ("Error: a line of the log that was read", "claude_code", 0),
    ],
)
def test_text_marks_a_failure_only_where_the_format_has_no_flag(redactor, text, format, failures):
    messages = [*ask(), Message(role="tool", text=text, call_id="c")]
    assert mine([trace(messages, extra={"format": format})], redactor).failures == failures


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("Error: flight HAT030 not available on 2024-05-13", "Error: flight <id> not available on <date>"),
        ("total is 1,203.50, but paid 833", "total is <n>, but paid <n>"),
        ("HTTP 404 from https://shop.test/a?b=1", "HTTP 404 from <url>"),
        ("Exit code 1\ncat: /home/ann/a.txt: No such file", "cat: <path>: No such file"),
        ("Exit code 1\ncat: notes.txt: No such file", "cat: <path>: No such file"),
        ("Exit code 2\nall sorts of output", "Exit code 2"),
        (
            "Traceback (most recent call last):\n  File 'a.py'\n    raise KeyError(k)\nKeyError: 'k'",
            "KeyError: <value>",
        ),
        ("<tool_use_error>File doesn't exist, can't read</tool_use_error>", "File doesn't exist, can't read"),
        ('{"error": {"message": "user ann@shop.test is locked"}}', "user <email> is locked"),
        ("job 550e8400-e29b-41d4-a716-446655440000 timed out after 30s", "job <id> timed out after <id>"),
        ("", "no message"),
    ],
)
def test_what_an_error_is_reduced_to(error, expected):
    assert normalise(headline(error)) == expected


def test_a_pattern_with_its_counts_and_remedies(redactor):
    traces = [
        trace(bad("order 1 is locked") + ok("fix_order") + ok() + REPLY, "a"),
        trace(bad("order 2 is locked") + ok("fix_order") + bad("order 2 is locked") + REPLY, "b"),
        trace(bad("order 3 is locked", n=1) + ok(n=2) + bad("rare") + bad("order 4 is locked", "other"), "c"),
    ]
    spec = Mining(known_fixes=[{"tool": "api", "error": "IS LOCKED", "fix": "Unlock it first."}])
    report = mine(traces, redactor, spec, Counter({"cut-off": 1}))
    (pattern,) = report.patterns
    assert (pattern.tool, pattern.error, pattern.failures, pattern.calls) == ("api", "order <n> is locked", 4, 7)
    assert [(each.tier, each.text[:12], each.failed, each.resolved) for each in pattern.remedies] == [
        ("known_fix", "Unlock it fi", 1, 2),
        ("recovery", "Another tool", 1, 1),
        ("recovery", "The call was", 0, 1),
        ("observation", "It was resol", 1, 2),
    ]
    assert [each.source for each in pattern.examples] == ["log a", "log b", "log c"]
    assert (report.failures, report.other_failures, report.skipped) == (6, 2, {"cut-off": 1})
    assert MiningReport.model_validate_json(report.model_dump_json()) == report
    assert pattern_ids(traces[1]) == {pattern.id} == {mine(traces[1:], Redactor(b"other")).patterns[0].id}


def test_a_parallel_call_that_worked_resolves_nothing(redactor):
    both = trace(ask(id="a") + ask(id="b") + answer("boom", "a") + answer(id="b"))
    (pattern,) = mine([both, both], redactor).patterns
    assert [(each.tier, each.resolved) for each in pattern.remedies] == [("observation", 0)]


@pytest.mark.parametrize("tier", [Recovery, Observation])
def test_only_a_rule_can_speak_of_a_fix(tier):
    assert "fix" not in json.dumps(tier.model_json_schema()["properties"]["text"]).lower()
    with pytest.raises(ValidationError):
        tier(text="Retrying is the fix.", failed=0, resolved=1)


def test_the_report_holds_no_personal_data_or_secret(redactor, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "correcthorsebattery")
    people = ["Ann Quillon", "Bo Zervas"]
    traces = [trace(bad(f"{name} <x@mail.com> denied, correcthorsebattery"), personal=(name,)) for name in people]
    report = mine(traces, redactor)
    assert report.patterns[0].failures == 2
    assert not re.search("Quillon|Zervas|x@mail.com|correcthorse", report.model_dump_json())


def test_endless_kinds_of_error_do_not_push_out_a_recurring_one(redactor, monkeypatch):
    monkeypatch.setattr(mining, "MAX_KINDS", 10)
    report = mine((trace(bad("x" * n) + bad("again")) for n in range(1, 60)), redactor)
    assert ([each.failures for each in report.patterns], report.other_failures) == ([59], 59)


def test_a_rule_that_is_no_regular_expression_is_refused():
    with pytest.raises(ValidationError, match="not a regular expression"):
        Mining(known_fixes=[{"error": "(", "fix": "x"}])


def test_tau_bench_against_a_separate_count(public_data, redactor):
    path = public_data / "taubench" / "gpt-4o-airline.json.gz"
    tools = [m for run in json.loads(gzip.decompress(path.read_bytes())) for m in run["traj"] if m["role"] == "tool"]
    errors = Counter(
        (m["name"], re.sub(r"\S*\d\S*", "", m["content"])) for m in tools if m["content"].startswith("Error")
    )

    report = mine(import_traces([path]), redactor)
    assert (report.total, report.calls, report.failures) == (200, len(tools), errors.total())
    assert sum(report.outcomes.values()) == 200
    assert {(each.tool, re.sub(r"<\w+>,?", "", each.error)): each.failures for each in report.patterns} == {
        key: count for key, count in errors.items() if count > 1
    }
