import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.errors import BadInput
from eval_assets.graders import parse_grader
from eval_assets.model import Trace
from eval_assets.model.production import AnswerTally
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.sampling import CHECKS, Sampling, case_from, is_failure, sample, window

START, END = window(date(2026, 3, 31), 30)
PLAIN = Redactor(b"", enabled=False)
TEAM = parse_grader({"type": "match", "output": "team", "expected": "team"}, Path())


def traffic(count, make=lambda n: {}):
    step = (END - START) / count
    return [Trace(**{"id": str(n), "time": START + step * n, "input": f"row {n}"} | make(n)) for n in range(count)]


def draw(traces, redactor=PLAIN, labels={}, graders=(), **spec):  # noqa: B006
    spec = Sampling(**{"size": 50, "failure_share": 0.4} | spec)
    return sample(iter(traces), spec, start=START, end=END, redactor=redactor, labels=labels, graders=graders)


def stratum(drawn, name):
    return [case for case in drawn.cases if case.stratum == name]


def finding(drawn, name):
    return next(each for each in drawn.findings if each.name == name)


def corrected(right="b"):
    return {"output": {"team": "a"}, "expected": {"team": right}, "corrected": right != "a"}


def test_windows_follow_the_local_clock():
    days = [window(date(2026, 3, day), 1, "America/New_York") for day in (7, 8, 9)]
    assert days[0][1] == days[1][0] and days[1][1] == days[2][0]
    assert [(end - start) / timedelta(hours=1) for start, end in days] == [24, 23, 24]
    start, end = window(date(2026, 3, 8), 30, "America/New_York")
    assert (start, end - start) == (datetime(2026, 2, 7, 5, tzinfo=UTC), timedelta(hours=719))


def test_an_empty_window_is_not_green_and_says_so():
    drawn = draw([])
    assert drawn.cases == [] and drawn.rows == 0
    assert {each.name: each.blocking for each in drawn.findings} == CHECKS
    assert not finding(drawn, "has_traffic").passed and "no traffic" in finding(drawn, "has_traffic").message


def test_rows_without_an_input_are_counted_and_not_drawn():
    drawn = draw(traffic(6, lambda n: {"input": [None, " ", {"body": None}, [], "text", 0][n]}))
    assert {case.source_id for case in drawn.cases} == {"4", "5"}
    assert drawn.rows == 6 and "4 more rows have no input" in finding(drawn, "has_traffic").message


def test_failures_take_their_share_and_a_flood_of_one_kind_hides_no_other():
    drawn = draw(traffic(3000, lambda n: {"confidence": 0.1 if n % 2 else 0.9, "complaint": n % 1000 == 0}))
    assert len(stratum(drawn, "representative")) == 30
    assert Counter(case.reason for case in stratum(drawn, "failure")) == {
        "failure: low confidence": 17,
        "failure: complaint": 3,
    }


def test_places_that_failures_do_not_need_are_representative():
    drawn = draw(traffic(3000, lambda n: {"error": "boom" if n < 4 else None}))
    assert len(drawn.cases) == 50 and {"0", "1", "2", "3"} <= {case.source_id for case in drawn.cases}


@pytest.mark.slow
def test_the_representative_stratum_has_its_share_of_failures_and_small_tenants():
    def row(n):
        return corrected("b" if n % 10 < 3 else "a") | {"tenant": f"small {n // 4}" if n >= 240 else "large"}

    traces = traffic(400, row)
    cases = [case for seed in range(60) for case in stratum(draw(traces, seed=seed), "representative")]
    assert sum(case.expected == {"team": "b"} for case in cases) / len(cases) == pytest.approx(0.3, abs=0.025)
    assert sum(case.tenant != "large" for case in cases) / len(cases) == pytest.approx(0.4, abs=0.025)


@pytest.mark.parametrize("seed", range(4))
def test_tenants_and_labels_have_their_shares_in_every_draw(seed):
    traces = traffic(1000, lambda n: {"tenant": "aaaaaabbbc"[n % 10], "expected": {"team": n // 10 % 2, "order": n}})
    drawn = draw(traces, seed=seed, size=170, failure_share=0.1)
    cases = stratum(drawn, "representative")
    shares = {"a": 0.6 * len(cases), "b": 0.3 * len(cases), "c": 0.1 * len(cases)}
    assert Counter(case.tenant for case in cases) == pytest.approx(shares, abs=1.2)
    assert sum(case.expected["team"] for case in cases) == pytest.approx(len(cases) / 2, abs=1.5)
    assert {case.tenant for case in stratum(drawn, "supplement")} == {"c"}
    assert (len(drawn.cases), sum(case.tenant == "c" for case in drawn.cases)) == (170, 32)


def test_a_tiny_tenant_gets_cases_of_its_own():
    drawn = draw(traffic(10_000, lambda n: {"tenant": "large" if n % 500 else "tiny"}), size=170, failure_share=0.1)
    assert sum(case.tenant == "tiny" for case in drawn.cases) == 20
    assert sum(case.tenant == "tiny" for case in stratum(drawn, "representative")) <= 1


def test_places_go_to_the_rows_that_a_gating_grader_can_score():
    traces = traffic(4000, lambda n: {"expected": {"team": "a"} if n % 10 == 0 else {"note": "x"} if n % 2 else None})
    cases = draw(traces, graders=[TEAM], size=100).cases
    assert Counter("team" in (case.expected or {}) for case in cases) == {True: 95, False: 5}
    # A gating grader that needs no label scores every row, and its score must not lean towards the labelled ones.
    drawn = draw(traces, graders=[TEAM, parse_grader({"type": "regex", "pattern": "."}, Path())], size=100)
    assert sum("team" in (case.expected or {}) for case in stratum(drawn, "representative")) <= 12
    assert all("team" in case.expected for case in stratum(drawn, "supplement")) and stratum(drawn, "supplement")


def test_unlabelled_rows_take_the_spare_places_and_a_label_from_the_queue_wins_none():
    traces = traffic(1000, lambda n: {"expected": {"team": "a"} if n < 10 else None})
    cases = draw(traces, graders=[TEAM]).cases
    assert (len(cases), sum(case.expected is not None for case in cases)) == (50, 10)
    labels = {str(n): {"team": "b"} for n in range(500, 600)}
    assert {case.id for case in draw(traces, labels=labels, graders=[TEAM]).cases} == {case.id for case in cases}


def test_a_score_on_the_labelled_rows_is_unbiased_although_a_small_tenant_does_badly():
    def row(n):
        small = n % 10 == 0
        answer = corrected("b" if small and n % 50 else "a") if n % 3 else {"output": {"team": "a"}}
        return answer | {"tenant": "small" if small else "large"}

    traces = traffic(1500, row)
    drawn = (draw(traces, graders=[TEAM], seed=seed, size=100, failure_share=0.1) for seed in range(12))
    labels = [case.expected["team"] for each in drawn for case in stratum(each, "representative") if case.expected]
    assert labels.count("b") / len(labels) == pytest.approx(0.08, abs=0.01)


def test_productions_own_answers_are_counted_over_all_rows_and_kept_with_each_case():
    def row(n):
        answer = corrected("b" if n % 10 == 0 else "a") if n % 4 < 3 else {"output": {"team": "a"}}
        return answer | {"tenant": "ada@mail.test" if n % 2 else "acme"}

    drawn = draw(traffic(1200, row), Redactor(b"key"))
    record, (pseudonym,) = drawn.production, {case.tenant for case in drawn.cases} - {"acme"}
    assert record.by_tenant == {"acme": AnswerTally(600, 600, 120), pseudonym: AnswerTally(600, 300, 0)}
    assert (len(record.by_day), record.by_day["2026-03-31"]) == (30, AnswerTally(40, 30, 4))
    for case in drawn.cases:
        assert case.production_right == (case.expected and {"team": case.expected["team"] == "a"})


@pytest.mark.parametrize(
    ("silent_days", "stopped_after"),
    [([29], None), ([28, 29], "2026-03-29"), ([21, 22, 28, 29], None), ([*range(2, 9), *range(24, 30)], "2026-03-25")],
)
def test_traffic_has_stopped_after_more_silence_than_the_window_has_seen(silent_days, stopped_after):
    traces = [trace for n, trace in enumerate(traffic(720)) if n // 24 not in silent_days]
    assert draw(traces).production.stopped_after == stopped_after
    assert draw(traces, fresh_hours=200).production.stopped_after is None


def test_labels_that_are_all_corrections_never_reach_a_floor():
    drawn = draw(traffic(1000, lambda n: corrected() if n % 4 == 0 else {"output": {"team": "a"}}))
    assert any(case.reason == "representative (corrected)" for case in drawn.cases)
    assert all(case.expected is None for case in stratum(drawn, "representative"))
    assert [case.expected for case in stratum(drawn, "failure")] == [{"team": "b"}] * 20
    coverage = finding(drawn, "label_coverage")
    assert not coverage.passed and "0 of 30" in coverage.message and "uncorrected_is_confirmed" in coverage.message


def test_that_holds_field_by_field():
    def row(n):
        expected = {"team": "a"} | ({"urgent": "yes"} if n % 4 == 0 else {})
        return {"output": {"team": "a", "urgent": "no"}, "expected": expected, "corrected": n % 4 == 0}

    assert all(case.expected == {"team": "a"} for case in stratum(draw(traffic(1000, row)), "representative"))


def test_a_small_window_keeps_its_few_corrections():
    drawn = draw(traffic(10, lambda n: corrected() if n < 3 else {}))
    assert len(drawn.cases) == 10 and [case.expected for case in stratum(drawn, "failure")] == [{"team": "b"}] * 3


def test_duplicates_give_one_case_from_a_labelled_row():
    spellings = ["Where is it?", "where  is it? ", "WHERE IS\nIT?"]
    (case,) = draw(traffic(90, lambda n: {"input": spellings[n % 3], "expected": "x" if n == 40 else None})).cases
    assert (case.id, case.source_id, case.expected) == ("row-40", "40", "x")


def test_most_cases_last_a_night_and_a_seed_draws_others():
    traces = traffic(6200, lambda n: {"tenant": str(n % 7), "expected": n % 5, "error": "x" if n % 11 == 0 else None})
    tonight, tomorrow = ({case.id for case in draw(part).cases} for part in (traces[:6000], traces[200:]))
    assert len(tonight & tomorrow) >= 42
    assert len(tonight & {case.id for case in draw(traces[:6000], seed=1).cases}) < 10


@pytest.mark.slow
@given(
    st.lists(st.tuples(*[st.integers(0, n) for n in (25, 2, 2, 3, 30)]), max_size=40), st.integers(1, 12), st.randoms()
)
def test_any_traffic_in_any_order_gives_one_sound_sample(rows, size, chance):
    traces = [
        Trace(id=str(id), time=START + timedelta(hours=n), input=text, tenant=str(tenant), error="x" * (not fault))
        for n, (text, tenant, _, fault, id) in enumerate(rows)
    ]
    traces = [replace(t, **corrected()) if not row[2] else t for t, row in zip(traces, rows, strict=True)]
    graders = [TEAM] * (size % 2)
    drawn = draw(traces, size=size, graders=graders)
    assert draw(chance.sample(traces, len(traces)), size=size, graders=graders) == drawn
    distinct = min(size, len({trace.input for trace in traces}))
    assert len({c.id for c in drawn.cases}) == len({c.input for c in drawn.cases}) == len(drawn.cases) == distinct
    assert len(stratum(drawn, "failure")) <= 0.4 * size


def test_output_is_never_the_label_and_stored_labels_overlay_mapped_ones():
    traces = traffic(2, lambda n: {"output": {"team": "a"}, "expected": {"team": "a", "urgent": 1} if n else None})
    cases = draw(traces, labels={"1": {"team": "c"}}).cases
    assert {case.source_id: case.expected for case in cases} == {"0": None, "1": {"team": "c", "urgent": 1}}


def test_a_stored_label_matches_the_redacted_input_whichever_text_the_labeller_saw():
    redactor = Redactor(b"key")
    traces = traffic(1, lambda n: {"input": "anna@mail.com +14155552671"})
    seen = draw(traces, redactor).cases[0].input.split()
    assert seen[0].endswith("@example.com")
    for label in (seen, ["anna@mail.com", "+14155552671"]):
        assert draw(traces, redactor, {"0": label}).cases[0].expected == seen


def test_a_case_leads_back_to_its_row():
    trace = Trace(id="<a/b c>", time=None, source="messages row <a/b c>", input="hi", confidence=0.5)
    case = case_from(trace, PLAIN, reason="reported")
    assert (case.source_id, case.source, case.reason, case.stratum) == (trace.id, trace.source, "reported", None)
    assert case.id.removeprefix("row-").isalnum()
    assert is_failure(trace, Sampling()) is None and is_failure(trace, Sampling(low_confidence=0.6)) == "low confidence"


def test_freshness():
    traces = traffic(720)
    assert finding(draw(traces), "traffic_is_fresh").passed
    stale = finding(draw(traces[:-47]), "traffic_is_fresh")
    assert not stale.passed and "48.0 hours" in stale.message


@pytest.mark.parametrize(
    ("has_note", "warns"),
    [(lambda n: n < 660, True), (lambda n: True, False), (lambda n: n < 660 and n % 2, False)],
    ids=["emptied", "filled", "optional"],
)
def test_a_field_of_the_input_that_has_gone_empty_is_named(has_note, warns):
    drawn = draw(traffic(720, lambda n: {"input": {"form": n, "note": "hi" if has_note(n) else None}}))
    fresh = finding(drawn, "traffic_is_fresh")
    assert fresh.passed != warns and not drawn.production.stopped_after
    assert ("`input.note` is empty in all of the newest 48 rows, while 648 of 648 earlier" in fresh.message) == warns


@pytest.mark.parametrize(
    ("is_empty", "stopped"),
    [(lambda n: n >= 660, ["b"]), (lambda n: n >= 710, []), (lambda n: n % 200 != 1, [])],
    ids=["emptied", "a few rows", "nearly always empty"],
)
def test_a_tenant_whose_rows_have_lost_their_input_is_named(is_empty, stopped):
    rows = traffic(720, lambda n: {"tenant": "ab"[n % 2], "input": None if n % 2 and is_empty(n) else f"row {n}"})
    drawn = draw(rows)
    assert drawn.production.tenants_without_input == stopped
    assert finding(drawn, "traffic_is_fresh").passed == (not stopped)


def labelled_days(share_by_day, a_day, seed):
    chance = random.Random(seed)
    return traffic(30 * a_day, lambda n: {"expected": ["secret", "other"][chance.random() > share_by_day[n // a_day]]})


def test_drift_is_found_and_names_no_label():
    drift = finding(draw(labelled_days([0.2] * 23 + [0.45] * 7, 50, 0)), "label_drift")
    assert not drift.passed and "secret" not in drift.message and "labelled rows" in drift.message


def test_rows_with_a_date_and_no_hour_count_for_their_own_day():
    traces = traffic(600, lambda n: {"time": START + timedelta(days=n // 20), "expected": n % 2})
    assert "the 140 of the last 7" in finding(draw(traces), "label_drift").message


@pytest.mark.slow
def test_chance_and_days_that_differ_are_not_drift():
    for seed in range(10):
        chance = random.Random(seed)
        assert finding(draw(labelled_days([0.5] * 30, 3, seed)), "label_drift").passed
        restless = [chance.uniform(0.1, 0.9) for _ in range(30)]
        assert finding(draw(labelled_days(restless, 60, seed)), "label_drift").passed


def test_labels_that_never_recur_have_no_drift_to_measure():
    for count in (200, 1500):
        assert "Not measured" in finding(draw(traffic(count, lambda n: {"expected": n})), "label_drift").message


def test_rows_that_have_lost_their_input_are_no_traffic():
    assert draw(traffic(720, lambda n: {"input": None} if n >= 600 else {})).production.stopped_after == "2026-03-26"


def test_labels_that_stopped_a_week_ago_are_a_warning():
    def coverage(days):
        traces = traffic(720, lambda n: {"expected": {"team": "a"}} if n < 24 * days else {})
        return finding(draw(traces, graders=[TEAM]), "label_coverage")

    assert coverage(27).passed
    assert not coverage(18).passed and "last 12 days" in coverage(18).message
    assert "should" not in coverage(18).message and "At least 50% should" in coverage(0).message


@pytest.mark.parametrize("prompts", [1, 4])
def test_a_system_prompt_that_is_mapped_as_the_input_is_refused(prompts):
    with pytest.raises(BadInput, match=r"300 rows.*columns\.input"):
        draw(traffic(300, lambda n: {"input": f"prompt {n % prompts}", "expected": f"team {n % 3}"}))


def test_a_few_inputs_that_decide_their_labels_are_sampled():
    assert len(draw(traffic(300, lambda n: {"input": f"button {n % 3}", "expected": f"team {n % 3}"})).cases) == 3
