"""Feedback in a second table, and a view that gives a request several rows."""

import csv
import json
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import date
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from eval_assets.errors import BadInput
from eval_assets.production.feedback import Feedback, merged
from eval_assets.production.sampling import window
from eval_assets.production.source import Production

DAY = window(date(2026, 3, 14), 1)
REQUESTS = {"id": "id", "time": "at", "input": "body", "output.team": "team"}
REVIEWS = {"id": "request", "expected.team": "fixed", "handled": "seen", "feedback": "thumb"}
JOINED = REQUESTS | {"expected.team": "fixed", "handled": "seen"}


def request(n, **cells):
    return {"id": n, "at": "2026-03-14T12:00:00Z", "body": f"question {n}", "team": "ops"} | cells


def review(n, fixed=None, at=None, seen=1, thumb=None):
    return {"request": n, "at": at, "fixed": fixed, "seen": seen, "thumb": thumb}


@pytest.fixture(params=["database", "files"])
def source(request, tmp_path):
    """Builds a source over these rows, kept in SQLite or in CSV files."""

    def save(name, rows):
        keys = list(rows[0])
        if request.param == "files":
            with (tmp_path / f"{name}.csv").open("w", newline="") as file:
                csv.writer(file).writerows([keys, *(row.values() for row in rows)])
            return {"files": f"{name}.csv"}
        with closing(sqlite3.connect(tmp_path / "prod.db")) as database, database:
            database.execute(f"drop table if exists {name}")
            database.execute(f"create table {name} ({', '.join(keys)})")
            database.executemany(f"insert into {name} values (:{', :'.join(keys)})", rows)
        return {"table": name}

    def make(requests, reviews=None, columns=REQUESTS, review_columns=REVIEWS, confirms=True):
        settings = save("requests", requests) | {"columns": columns, "uncorrected_is_confirmed": confirms}
        if reviews:
            settings["feedback"] = save("reviews", reviews) | {"columns": review_columns}
        return Production.parse(settings | ({"url": "sqlite:///prod.db"} if "table" in settings else {}), tmp_path)

    return make


def labels(production, skipped=None):
    return sorted((t.id, t.expected and t.expected["team"], t.corrected) for t in production.read(*DAY, skipped))


def test_feedback_is_joined_to_its_request(source):
    reviews = [review(1), review(2), review(2, "sales"), review(3, seen=0, thumb="down"), review(99, "sales")]
    production, skipped = source([request(n) for n in range(1, 5)], reviews), Counter()
    assert labels(production, skipped) == [
        ("1", "ops", False),
        ("2", "sales", True),
        ("3", None, False),
        ("4", None, False),
    ]
    assert [trace.complaint for trace in production.read(*DAY)] == [None, None, True, None] and not skipped
    assert production.find("2").expected == {"team": "sales"} and production.label_paths() == {"team"}


def test_the_newest_feedback_wins_however_late_it_came(source):
    reviews = [review(1, "sales", "2026-03-14", thumb="down"), review(1, "hr", "2026-05-01", thumb="up")]
    for order in permutations([*reviews, review(1, None, "2026-06-01")]):
        (trace,) = source([request(1)], order, review_columns=REVIEWS | {"time": "at"}).read(*DAY)
        assert (trace.expected, trace.complaint) == ({"team": "hr"}, False)


def test_an_id_matches_as_a_number_or_as_text(source):
    production = source([request(1), request(2), request("3")], [review("1", "a"), review(2, "b"), review(3, "c")])
    assert [label for _, label, _ in labels(production)] == ["a", "b", "c"]


@pytest.mark.parametrize("unchanged", [None, "ops"])
def test_in_a_joined_view_the_correction_wins_in_either_order(source, unchanged):
    rows = [request(1, fixed=unchanged, seen=1), request(2, fixed=None, seen=1), request(1, fixed="sales", seen=None)]
    for order in permutations(rows):
        assert labels(source(order, columns=JOINED)) == [("1", "sales", True), ("2", "ops", False)]


def test_with_no_id_rows_that_look_alike_share_their_correction_and_are_all_kept(source):
    rows = [request(1, fixed=None, seen=1), request(1, fixed="sales", seen=1)]
    columns = {name: column for name, column in JOINED.items() if name != "id"}
    assert [label for _, label, _ in labels(source(rows, columns=columns))] == ["sales", "sales"]


def test_with_no_id_different_outcomes_at_one_time_are_different_requests(source):
    production = source(
        [request(1, bought=0), request(2, bought=1)], columns={"time": "at", "outcome": "bought"}, confirms=False
    )
    assert [int(trace.extra["outcome"]) for trace in production.read(*DAY)] == [0, 1]


def test_the_turns_of_a_conversation_stay_apart_under_one_id(source):
    rows = [request(1, fixed=None, seen=1), request(1, body="another turn", fixed="sales", seen=1)]
    assert labels(source(rows, columns=JOINED)) == [("1", "ops", False), ("1", "sales", True)]


def test_contradicting_rows_are_counted_and_named_and_confirm_nothing(source):
    reviews = [review(1, "sales"), review(1, "hr"), review(1), review(2, "sales"), review(2, " Sales")]
    skipped = Counter()
    assert labels(source([request(1), request(2)], reviews), skipped) == [("1", None, True), ("2", " Sales", True)]
    assert skipped == {"the `expected` of requests whose rows contradict each other (id 1)": 1}


def test_many_contradictions_are_refused_since_the_rest_would_flatter_the_target(source):
    rows = [request(n, fixed=None, seen=1) for n in range(20)]
    rows += [request(n, fixed=team, seen=1) for n in range(7) for team in ("sales", "hr")]
    with pytest.raises(BadInput, match=r"7 of 20 requests.*id 0, 1, 2, 3, 4 and 2 more") as refusal:
        labels(source(rows, columns=JOINED))
    assert "sales" not in str(refusal.value)


def test_wrong_feedback_columns_are_refused(source):
    with pytest.raises(BadInput, match=r"production\.feedback.*no column 'fixd'.*Did you mean 'fixed'"):
        labels(source([request(1)], [review(1)], review_columns=REVIEWS | {"expected.team": "fixd"}))
    with pytest.raises(BadInput, match="no value of 'fixed' is the 'id' of a request"):
        labels(source([request(1)], [review(1, "hr")], review_columns=REVIEWS | {"id": "fixed"}))
    with pytest.raises(BadInput, match=r"reviews.*request 1: 'thumb' is neither up nor down"):
        labels(source([request(1)], [review(1, thumb="sideways")]))


def test_exported_feedback_beside_a_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "prod.db")) as database:
        database.execute("create table requests as select 7 id, '2026-03-14' at, 'hi' body, 'ops' team")
    feedback = {"files": "reviews.csv", "columns": {"id": "request", "expected.team": "fixed"}}
    settings = {"url": "sqlite:///prod.db", "table": "requests", "columns": REQUESTS, "feedback": feedback}
    production = Production.parse(settings, tmp_path)
    (tmp_path / "reviews.csv").write_text("request,fixed\n7.0,hr\n")
    assert labels(production) == [("7", "hr", True)]
    for text, message in (("request,fixed\n8,hr\n", "no value of 'request'"), ("", "is empty")):
        (tmp_path / "reviews.csv").write_text(text)
        with pytest.raises(BadInput, match=message):
            labels(production)


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_a_night_on_a_joined_view_fails_the_target_that_was_corrected(project, order):
    with closing(sqlite3.connect(project.root / "prod.db")) as database, database:
        database.execute("create table joined (id, at, body, team, fixed, seen)")
        for fixed in sorted(["", "sales"], reverse=order == "desc"):
            rows = [(n, f"ops request {n}", fixed) for n in range(20)]
            database.executemany("insert into joined values (?, '2026-03-14 12:00', ?, 'ops', ?, 1)", rows)
    columns = {"id": "id", "time": "at", "input": "body", "output": "team", "expected": "fixed", "handled": "seen"}
    production = {"url": "sqlite:///prod.db", "table": "joined", "columns": columns, "uncorrected_is_confirmed": True}
    project.configure(production=production, tiers={"nightly": {"from_production": {}}})
    card = project.evaluate("nightly", day=date(2026, 3, 14))
    assert (card.verdict, card.cases) == ("fail", 20)


def test_a_window_may_have_no_feedback(source):
    assert labels(source([request(1), request(2, at="2025-01-01")], [review(2)])) == [("1", None, False)]


@pytest.mark.parametrize("path", ["body.messages.-1.content", "body.messages[-1].content", "body.messages[1].content"])
def test_a_path_reaches_the_last_message(source, path):
    body = json.dumps({"messages": [{"content": "first"}, {"content": "last"}]})
    (trace,) = source([request(1, body=body)], columns=REQUESTS | {"input": path}, confirms=False).read(*DAY)
    assert trace.input == "last"


def test_a_path_may_start_with_an_index(source):
    rows = [request(1, body='[{"content": "only"}]'), request(2, body="[]")]
    traces = source(rows, columns=REQUESTS | {"input": "body[-1].content"}, confirms=False).read(*DAY)
    assert [trace.input for trace in traces] == ["only", None]


@pytest.mark.parametrize("name", ["input", "expected.team"])
@pytest.mark.parametrize("path", ["body.messages.-1.contnt", "body.messages[5].content", "body.messages[last].content"])
def test_a_path_that_no_row_has_is_refused(source, name, path):
    rows = [request(1, body='{"messages": [{"content": "hi"}]}')]
    with pytest.raises(BadInput, match=r"no column 'body\.messages.*Did you mean 'body\.messages"):
        labels(source(rows, columns=REQUESTS | {name: path}, confirms=False))


def test_a_path_that_only_rows_outside_the_window_have_is_right(source):
    rows = [request(1, meta="{}"), request(2, at="2025-01-01", meta='{"fixed": "hr"}')]
    production = source(rows, columns=REQUESTS | {"expected.team": "meta.fixed"}, confirms=False)
    assert labels(production) == [("1", None, False)]


@given(
    st.lists(st.tuples(st.none() | st.integers(1, 3), st.sampled_from([None, "ops", "hr", "HR", "it"])), min_size=2),
    st.randoms(),
)
def test_the_order_of_rows_never_matters(said, chance):
    rows = [Feedback(day and date(2026, 3, day), team and {"team": team}, None, None, None) for day, team in said]
    assert merged(rows, {"team": "ops"}) == merged(chance.sample(rows, len(rows)), {"team": "ops"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"feedback": {"table": "f", "columns": {"expected": "x"}}}, "the request's `id`"),
        ({"feedback": {"table": "f", "columns": REVIEWS | {"input": "x"}}}, "unknown key 'input'"),
        ({"feedback": {"columns": REVIEWS}}, "one of `table`, `query` and `files`"),
        ({"feedback": {"table": "f", "columns": REVIEWS}, "columns": {"time": "at"}}, "requests' own `id`"),
        ({"query": "select 1"}, "one of `table` and `query`"),
        ({"table": None, "query": "delete from t"}, "must be a SELECT"),
        ({"table": None, "query": "select 1; drop table t"}, "more than one statement"),
    ],
)
def test_refused_settings(tmp_path, change, message):
    with pytest.raises(ValidationError, match=message):
        Production.parse({"url": "sqlite:///prod.db", "table": "t", "columns": REQUESTS} | change, tmp_path)


def test_unset_options_stay_out_of_a_reports_version(tmp_path):
    plain = {"url": "sqlite:///prod.db", "table": "t", "columns": REQUESTS}
    released = {"table", "format", "columns", "personal", "uncorrected_is_confirmed", "complaint_below", "timezone"}
    assert Production.parse(plain, tmp_path).meaning().keys() == released | {"date_order", "redact"}
    assert "feedback" in Production.parse(plain | {"feedback": {"table": "f", "columns": REVIEWS}}, tmp_path).meaning()


def test_a_join_that_repeats_a_request_counts_it_once(source):
    rows = [request(1), request(2), request(1), request(2, at="2026-03-14T13:00:00Z")]
    assert [id for id, *_ in labels(source(rows, [review(1), review(2, "hr")]))] == ["1", "2", "2"]


def test_the_feedbacks_own_key_is_refused_under_any_name(tmp_path):
    with closing(sqlite3.connect(tmp_path / "prod.db")) as database:
        database.execute("create table orders (ref integer primary key, at)")
        database.execute("create table reviews (serial integer primary key, ref, fixed)")
    feedback = {"table": "reviews", "columns": {"id": "serial", "expected": "fixed"}}
    settings = {"url": "sqlite:///prod.db", "table": "orders", "columns": {"id": "ref", "time": "at"}}
    with pytest.raises(BadInput, match=r"'serial' is the feedback's own id.*Map it to 'ref'"):
        labels(Production.parse(settings | {"feedback": feedback}, tmp_path))
