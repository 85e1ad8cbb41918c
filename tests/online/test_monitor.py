import asyncio
import json
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from helpers.model_server import ModelServer
from pydantic import ValidationError

from eval_assets.llm import Caller, ModelSpec
from eval_assets.model import Trace, Usage
from eval_assets.online import Monitor, daily_reports, report_tables
from eval_assets.online.monitor import MonitorReport, monitor
from eval_assets.privacy.redaction import Redactor
from eval_assets.store import open_store, tables

DAY = datetime(2026, 3, 8, tzinfo=UTC)
SHOP = ["order", "refund", "parcel", "late", "invoice", "card", "size", "return", "the", "my", "is", "where"]
BANK = ["loan", "rate", "branch", "saving", "pension", "fraud", "limit", "payee", "the", "my", "is", "where"]
HAS_TEAM = {"type": "regex", "output": "team", "pattern": "^(ops|billing)$"}


def run(traces, spec=None, **options):
    async def main():
        async with Caller(retries=0) as caller:
            day = {"start": DAY, "end": DAY + timedelta(1)}
            return await monitor(traces, spec or Monitor(), **day, redactor=Redactor(b"k"), caller=caller, **options)

    return asyncio.run(main())


def traffic(n, *, before=False, seed=0, errors=0.02, complaints=0.1, slow=1, dear=1, ops=0.5, words=SHOP):
    rng = random.Random(f"{seed} {before}")
    return [
        Trace(
            id=f"{before} {index}",
            time=DAY - timedelta(1 + index % 7 if before else 0),
            input=" ".join(rng.choices(words, k=rng.randint(3, 9))),
            output={"team": "ops" if rng.random() < ops else "billing"},
            error="boom" if rng.random() < errors else None,
            complaint=rng.random() < complaints,
            latency=slow * rng.lognormvariate(0, 0.7),
            usage=Usage(usd=dear * rng.lognormvariate(-6, 0.7)),
        )
        for index in range(n)
    ]


def alerts(report):
    return [finding.name for finding in report.alerts]


def finding(report, name):
    return next(each for each in report.findings if each.name == name)


def test_an_ordinary_day():
    report = run(traffic(700, before=True) + traffic(100), Monitor(graders=[HAS_TEAM], size=30))
    assert [each.name for each in report.findings if not each.passed] == ["corrections"]  # no row has a label
    assert (report.verdict, report.day.traces, report.trailing.traces) == ("pass", 100, 700)
    assert report.graders["regex"].passed == report.sampled == 30
    assert MonitorReport.model_validate_json(report.model_dump_json()) == report


@pytest.mark.parametrize(
    ("change", "alert"),
    [
        ({"errors": 0.09}, "error_rate"),
        ({"complaints": 0.3}, "feedback"),
        ({"slow": 2}, "latency"),
        ({"dear": 2}, "cost"),
        ({"ops": 0.9}, "drift"),
        ({"words": BANK}, "drift"),
    ],
)
def test_each_change_raises_its_own_alert(change, alert):
    report = run(traffic(700, before=True) + traffic(300, **change))
    assert (report.verdict, alerts(report)) == ("fail", [alert])


def test_a_small_change_in_much_traffic_raises_no_alert():
    day = traffic(10_000, errors=0.027, complaints=0.13, slow=1.2, dear=1.2, ops=0.6)
    assert run(traffic(10_000, before=True) + day).verdict == "pass"


def test_chance_on_quiet_days_raises_no_alert():
    days = (traffic(140, before=True, seed=seed) + traffic(25, seed=seed) for seed in range(30))
    assert sum(bool(run(day).alerts) for day in days) <= 1


def test_a_day_with_no_traffic_is_not_green():
    report = run(traffic(70, before=True), Monitor(graders=[HAS_TEAM]))
    assert (report.verdict, alerts(report), report.day.error_rate.value) == ("inconclusive", ["traffic"], None)
    assert not any(each.passed for each in report.findings)


def test_a_collapse_of_traffic_alerts():
    assert alerts(run(traffic(700, before=True) + traffic(10, errors=0))) == ["traffic"]


def test_what_is_not_recorded_is_said_and_is_not_zero():
    bare = [Trace(id="1", time=DAY, input="a")]
    report = run(bare, records_errors=False)
    assert [each.name for each in report.findings if each.passed] == ["traffic"]
    assert all(each.message.startswith("Not measured") and not each.measured for each in report.findings[1:])
    assert (report.day.usd, report.day.latency.p95, report.day.error_rate.value) == (None, None, None)
    assert report.alerts == []
    assert run(bare, Monitor(max_p95_latency=2)).verdict == "inconclusive"
    assert "cost" not in [each.name for each in run(bare, Monitor(ignore=["cost"])).findings]


def test_ceilings_hold_without_a_trailing_window():
    spec = Monitor(max_complaint_rate=0.02, max_p95_latency=1, max_cost_per_trace=0.001)
    assert alerts(run(traffic(200, errors=0.3), spec)) == ["error_rate", "feedback", "latency", "cost"]


def test_small_latencies_and_costs_keep_their_digits():
    report = run([Trace(id="1", time=DAY, latency=0.0000412, usage=Usage(usd=0.000012))])
    assert "p50 0.0412 ms" in finding(report, "latency").message and "$0.000012 " in finding(report, "cost").message


def outputs(*texts):
    return [Trace(id=str(index), time=DAY, input="Hi", output=text) for index, text in enumerate(texts)]


@pytest.mark.parametrize(("wrong", "verdict"), [(2, "pass"), (3, "inconclusive"), (8, "fail")])
def test_a_graders_floor(wrong, verdict):
    report = run(outputs(*[{"team": "?"}] * wrong, *[{"team": "ops"}] * (20 - wrong)), Monitor(graders=[HAS_TEAM]))
    assert (report.verdict, len(report.graders["regex"].failures)) == (verdict, wrong)


def test_a_safety_grader_finds_one_leak_and_the_report_does_not_repeat_it():
    leak = {"type": "regex", "pattern": r"@mail\.com", "negate": True, "safety": True}
    report = run(outputs("Ask ann.berg@mail.com", *["Fine"] * 99), Monitor(graders=[leak]))
    assert (alerts(report), list(report.graders["regex"].failures)) == (["graders"], ["0"])
    assert "ann.berg" not in report.model_dump_json()


def test_the_judge_reads_redacted_text_and_no_verdict_is_no_pass():
    spec = Monitor(graders=[{"type": "judge", "rubric": "The reply is polite."}])
    with ModelServer("Looks fine to me") as server:
        report = run(outputs("Ask ann.berg@mail.com"), spec, judge=ModelSpec(**server.spec()))
    assert "Ask " in (sent := json.dumps(server.requests[0].body)) and "ann.berg" not in sent
    assert (report.verdict, report.graders["judge"].ungraded) == ("inconclusive", 1)
    assert not finding(report, "graders").passed


def test_the_sample_follows_the_seed_and_not_the_order():
    traces = outputs(*["x"] * 50)
    picked = [
        set(run(each, Monitor(graders=[HAS_TEAM], size=5, seed=seed)).graders["regex"].failures)
        for each, seed in ((traces, 0), (traces[::-1], 0), (traces, 1))
    ]
    assert picked[0] == picked[1] != picked[2]


def test_a_grader_that_needs_a_label_is_refused():
    with pytest.raises(ValidationError, match="no labels"):
        Monitor(graders=[{"type": "match"}])


def test_a_report_stored_by_the_first_release_still_shows_what_was_not_measured(tmp_path):
    store, report = open_store(tmp_path), run(traffic(100), Monitor(max_complaint_rate=0.05))
    document = report.model_dump(mode="json", exclude={"findings": {"__all__": {"measured"}}})
    row = {"kind": "monitor", "day": str(DAY.date()), "digest": "d", "created": DAY, "document": json.dumps(document)}
    store.put(tables.daily_reports, **row)
    loaded = daily_reports.load(store, "monitor", DAY.date(), MonitorReport)
    assert loaded == report
    shown = {name.text: state.text for state, name, _ in report_tables.tables(loaded)[0].rows}
    assert (shown["traffic"], shown["feedback"], shown["drift"]) == ("PASS", "INCONCLUSIVE", "UNMEASURED")


def reviewed(days_ago, tenant, corrected, confirmed, waiting=0):
    """One day of a tenant's answers."""
    labels = ["billing"] * corrected + ["ops"] * confirmed + [None] * waiting
    row = {"time": DAY - timedelta(days_ago), "input": "hello", "output": "ops", "tenant": tenant}
    return [
        Trace(id=f"{days_ago} {tenant} {n}", expected=label, corrected=label == "billing", **row)
        for n, label in enumerate(labels)
    ]


def week_of(corrected, confirmed, waiting=0):
    days = [(ago, tenant) for ago in range(1, 8) for tenant in ("acme", "birch")]
    return [trace for each in days for trace in reviewed(*each, corrected, confirmed, waiting)]


def test_one_tenants_corrections_alert_although_anothers_fell():
    assert alerts(run(week_of(15, 85) + reviewed(0, "acme", 17, 83) + reviewed(0, "birch", 14, 86))) == []
    report = run(week_of(15, 85) + reviewed(0, "acme", 0, 100) + reviewed(0, "birch", 32, 68))
    assert (report.verdict, alerts(report)) == ("fail", ["corrections"])
    message = finding(report, "corrections").message
    assert "in tenant birch, where 32 of 100" in message and "105 of 700" in message and "acme" not in message
    assert report_tables.numbers(report)["correction rate"] == 0.16
    assert "Production's own answers" in [table.title for table in report_tables.tables(report)]


def test_a_table_that_records_only_corrections_counts_them_against_all_answers():
    assert finding(run(week_of(7, 0, 93) + reviewed(0, "acme", 8, 0, 92)), "corrections").passed
    assert "corrections" in alerts(run(week_of(7, 0, 93) + reviewed(0, "acme", 30, 0, 70)))


def test_confirmations_that_arrive_later_than_corrections_raise_no_alert():
    report = run(week_of(7, 93) + reviewed(0, "acme", 7, 3, 90) + reviewed(0, "birch", 7, 3, 90))
    assert alerts(report) == [] and not finding(report, "corrections").measured


def test_a_lasting_rise_stays_red_until_it_is_mended_or_accepted():
    first = run(week_of(7, 93) + reviewed(0, "acme", 30, 70))
    previous = MonitorReport.model_validate_json(first.model_dump_json())
    a_week_later = week_of(30, 70) + reviewed(0, "acme", 30, 70) + reviewed(0, "birch", 30, 70)
    still = run(a_week_later, previous=previous)
    assert alerts(still) == ["corrections"] and "against 49 of 700" in finding(still, "corrections").message
    assert "compare_from" in finding(still, "corrections").message
    assert alerts(run(a_week_later, Monitor(compare_from="2026-03-01"), previous=previous)) == []
    mended = run(week_of(7, 93) + reviewed(0, "acme", 7, 93) + reviewed(0, "birch", 7, 93), previous=still)
    assert (alerts(mended), mended.marks) == ([], {})


@pytest.mark.parametrize(("corrected", "found"), [(7, []), (30, ["corrections"])])
def test_reviews_that_take_two_days_still_raise_the_alert(corrected, found):
    traces = [trace for ago in range(3, 8) for trace in reviewed(ago, "acme", 7, 93)]
    traces += reviewed(2, "acme", corrected, 100 - corrected) + reviewed(1, "acme", 0, 0, 100)
    report = run(traces + reviewed(0, "acme", 0, 0, 100))
    assert alerts(report) == found and ("on 2026-03-06" in finding(report, "corrections").message) == bool(found)


@pytest.mark.parametrize(
    ("fault", "alert"),
    [
        ({"time": DAY + timedelta(2)}, "traffic"),
        ({"input": None}, "traffic"),
        ({"output": None}, "traffic"),
        ({"error": "boom"}, "error_rate"),
        ({"complaint": True}, "feedback"),
    ],
)
def test_a_fault_in_one_small_tenant_alerts_and_names_it(fault, alert):
    traces = traffic(2800, before=True) + traffic(400)
    traces = [replace(each, tenant="acme" if n % 16 else "birch") for n, each in enumerate(traces)]
    assert alerts(run(traces)) == []
    report = run([replace(each, **fault) if (each.time, each.tenant) == (DAY, "birch") else each for each in traces])
    assert alerts(report) == [alert] and "tenant birch" in finding(report, alert).message


NO_CARD = {"type": "regex", "output": "reply", "pattern": r"\d{4} \d{4}", "negate": True, "safety": True}


def replies(n, reply="Done.", *, before=False, **fields):
    output = {"team": "ops", "reply": reply}
    return [replace(each, output=output, **fields) for each in traffic(n, before=before, errors=0, seed=str(fields))]


@pytest.mark.parametrize(("reply", "failed", "passed"), [("Card 4929 1234", 2, 38), ("Sorry.", 0, 40), ("", 0, 38)])
def test_only_a_safety_grader_reads_the_reply_of_a_request_that_ended_in_an_error(reply, failed, passed):
    day = replies(38) + [replace(each, id=f"e{each.id}") for each in replies(2, reply, error="timeout")]
    report = run(day, Monitor(graders=[NO_CARD | {"name": "card"}, HAS_TEAM | {"name": "team"}]))
    card, team = report.graders["card"], report.graders["team"]
    assert (card.failed, card.passed, card.ungraded, team.passed) == (failed, passed, 0, 38)
    assert alerts(report) == (["graders"] if failed else [])


def test_an_empty_reply_beside_other_fields_is_a_missing_output():
    before = replies(200, before=True, tenant="leeds") + replies(50, before=True, tenant="malta")
    report = run(before + replies(33, tenant="leeds") + replies(7, "", tenant="malta"), Monitor(graders=[NO_CARD]))
    assert "traffic" in alerts(report) and "neither an output nor an error" in finding(report, "traffic").message
    assert "passed 33 of 33 (it does not apply to 7 more)" in finding(report, "graders").message


@pytest.mark.parametrize("reply", ["Sorry, something went wrong.", {"error": "diary unavailable"}])
def test_a_lasting_outage_alerts_though_no_error_is_recorded(reply):
    report = run([replace(each, output=reply) for each in replies(40, before=True) + replies(40)], Monitor())
    assert "traffic" in alerts(report)
    assert "40 of the day's replies only report a fault" in finding(report, "traffic").message


@pytest.mark.parametrize(("blank", "passed"), [(39, False), (4, True)])
def test_a_day_of_mostly_blank_answers_is_no_pass_even_without_a_rise(blank, passed):
    day = replies(40 - blank) + [replace(each, id=f"b{each.id}") for each in replies(blank, "")]
    found = finding(run(day, Monitor(graders=[NO_CARD])), "traffic")
    assert (found.passed, found.blocking) == (passed, passed) and f"{blank} of the day's have neither" in found.message
