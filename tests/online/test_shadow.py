import asyncio
import json

import pytest
from helpers.model_server import Answer, ModelServer
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.errors import BadInput
from eval_assets.llm import Caller
from eval_assets.model import Trace
from eval_assets.online import Shadow
from eval_assets.online.promotion import bar
from eval_assets.online.shadow import ShadowReport, shadow
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.source import Production


def run(traces, spec=None, **options):
    async def main():
        async with Caller(retries=0) as caller:
            return await shadow(traces, spec or Shadow(), redactor=Redactor(b"key"), caller=caller, **options)

    return asyncio.run(main())


def row(id, output="a", candidate="a", candidate_error=None, **fields):
    extra = {"candidate": candidate, "candidate_error": candidate_error}
    return Trace(id=str(id), time=None, output=output, extra=extra, **{"input": "question"} | fields)


@pytest.mark.parametrize("reply", ["Sorry, something went wrong. Please try again later.", {"reply": "Error: timeout"}])
def test_a_candidate_that_only_reports_a_fault_fails_though_production_agrees(reply):
    report = run([row(number, reply, reply) for number in range(90)])
    assert (report.verdict, report.success.value) == ("fail", 0)


def test_rows_side_by_side():
    ours, theirs = {"team": "ops", "n": 1}, {"team": "billing", "n": "1"}
    report = run(
        [
            row("same", ours, ours),
            row("unlabelled", ours, theirs),
            row("better", ours, theirs, expected={"team": "billing", "n": 1}),
            row("crashed", ours, None, "timeout", expected={"team": "ops"}),
            row("rescued", None, theirs, error="500"),
            row("not run", ours, None),
        ]
    )
    assert {each.trace_id: (each.matching, each.fields, each.accuracy_delta, each.winner) for each in report.rows} == {
        "same": (2, 2, None, "tie"),
        "unlabelled": (1, 2, None, "unknown"),
        "better": (1, 2, 0.5, "candidate"),
        "crashed": (0, 0, -1, "production"),
        "rescued": (0, 0, None, "candidate"),
    }
    better = next(each for each in report.rows if each.trace_id == "better")
    assert better.model_dump()["diff"] == {"team": {"production": "ops", "candidate": "billing"}}
    assert better.merged.fields["n"].confidence == 0.85
    assert (report.traces, report.not_shadowed, sorted(report.review)) == (6, 1, ["better", "unlabelled"])
    assert (report.success.value, report.success.n, report.agreement.n, report.accuracy_delta.n) == (0.8, 5, 3, 2)
    assert report.field_agreement["n"].value == 1
    assert ShadowReport.model_validate_json(report.model_dump_json()) == report


@pytest.mark.parametrize(
    ("passed", "n", "unreached", "verdict", "needed"),
    [
        (73, 73, 0, "pass", 0),
        (72, 72, 0, "inconclusive", 1),
        (0, 0, 0, "inconclusive", 73),
        (94, 100, 0, "inconclusive", None),
        (80, 100, 0, "fail", None),
        (100, 100, 1, "inconclusive", 9),
        (8, 10, 90, "inconclusive", None),
    ],
)
def test_the_rule_is_on_the_lower_bound(passed, n, unreached, verdict, needed):
    found = bar("Runs", passed, n, unreached, 0.95)
    assert (found.verdict, found.rows_needed) == (verdict, needed)


@given(st.integers(1, 400))
def test_the_rows_that_it_asks_for_are_just_enough(n):
    total = n + bar("Runs", n, n, 0, 0.99).rows_needed
    assert bar("Runs", total, total, 0, 0.99).verdict == "pass"
    assert total == n or bar("Runs", total - 1, total - 1, 0, 0.99).verdict == "inconclusive"


def test_days_pool():
    monday = run(map(row, range(40)))
    assert (monday.promotion.verdict, monday.promotion.rows_needed) == ("inconclusive", 33)
    tuesday = run(map(row, range(40, 80)), earlier=[monday])
    assert (tuesday.promotion.verdict, tuesday.promotion.success.rate.n, tuesday.success.n) == ("pass", 80, 40)
    assert Shadow(size=9, min_agreement=0.5).digest() == Shadow().digest() != Shadow(version="2").digest()


def test_no_traffic_is_not_green():
    report = run([])
    assert (report.promotion.verdict, report.success.value) == ("inconclusive", None)
    assert not any(finding.passed for finding in report.findings)


def test_the_size_caps_the_rows_whatever_their_order():
    rows = list(map(row, range(30)))
    assert len(run(rows, Shadow(size=5)).rows) == 5
    assert run(rows, Shadow(size=5)).rows == run(rows[::-1], Shadow(size=5)).rows


def test_only_the_named_fields_are_compared():
    rows = [row(1, {"team": "ops", "reply": "Hi"}, {"team": "ops", "reply": "Hello"})]
    assert run(rows, Shadow(fields=["team"])).agreement.value == 1
    for fields in (["taem"], ["reply", "taem"]):
        with pytest.raises(BadInput, match="Did you mean 'team'"):
            run(rows, Shadow(fields=fields))


def test_a_label_that_names_no_field_is_not_a_tie():
    (only,) = run([row(1, {"team": "ops"}, {"team": "billing"}, expected="billing")]).rows
    assert (only.accuracy_delta, only.winner) == (None, "unknown")


def chat(server):
    return Shadow(candidate={"chat": server.spec(prompt="{{ input }}")})


def test_the_candidate_sees_pseudonyms_and_still_agrees():
    trace = row(1, {"email": "ann.berg@mail.com"}, input="Write to ann.berg@mail.com")
    with ModelServer(lambda request: {"email": request.prompt.split()[-1]}) as server:
        report = run([trace], chat(server))
    assert report.agreement.value == 1
    assert "ann.berg" not in json.dumps(server.requests[0].body) + report.model_dump_json()


def test_personal_data_that_the_candidate_adds_is_redacted():
    with ModelServer("Ask bo.zervas@mail.com") as server:
        report = run([row(1)], chat(server))
    assert report.rows[0].candidate.startswith("Ask ")
    assert "zervas" not in report.model_dump_json()


def test_an_unreached_call_is_not_measured():
    statuses = {"up": 200, "down": 503, "bad": 413}
    with ModelServer(lambda request: Answer("a", status=statuses[request.prompt])) as server:
        report = run([row(name, input=name) for name in statuses], chat(server))
    assert (report.success.value, report.success.n, report.promotion.success.unreached) == (0.5, 2, 1)
    assert {each.trace_id: each.winner for each in report.rows} == {"up": "tie", "down": "unknown", "bad": "production"}


def test_rows_that_share_an_id_all_count():
    report = run([row("thread", candidate_error="boom"), row("thread")], earlier=[run([row("thread")])])
    assert (report.success.value, report.success.n, report.promotion.success.rate.n) == (0.5, 2, 3)


def test_good_days_do_not_hide_a_day_that_fails_by_itself():
    monday = run(map(row, range(500)))
    tuesday = run((row(n, candidate="b") for n in range(30)), earlier=[monday])
    assert (monday.verdict, tuesday.verdict, tuesday.promotion.agreement.rate.n) == ("pass", "fail", 30)


def test_production_cannot_be_its_own_candidate():
    with pytest.raises(ValueError, match="would always agree"):
        Production(files="log.csv", columns={"time": "at", "output": "answer", "candidate": "Answer"})
