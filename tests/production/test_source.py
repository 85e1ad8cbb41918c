import json
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, date, datetime, timedelta, timezone

import psycopg2
import pytest
from helpers.postgres import PASSWORD, free_port
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from eval_assets.errors import BadInput
from eval_assets.model import Usage
from eval_assets.production import signals
from eval_assets.production.sampling import window
from eval_assets.production.source import Production
from eval_assets.production.times import read_time

DAY = window(date(2026, 3, 14), 1)
NOON = datetime(2026, 3, 14, 12, 30, tzinfo=UTC)
BASE = {"id": "id", "time": "at", "input": "body"}


@pytest.fixture
def table(tmp_path):
    def make(rows, columns=(), name="messages", **options):
        rows = [{"id": n, "at": NOON.isoformat(), "body": "hi"} | row for n, row in enumerate(rows)]
        keys = list({key: None for row in rows for key in row})
        quoted = ['"{}"'.format(each.replace('"', '""')) for each in (name, *keys)]
        with closing(sqlite3.connect(tmp_path / "prod.db")) as database, database:
            database.execute(f"drop table if exists {quoted[0]}")
            database.execute(f"create table {quoted[0]} ({', '.join(quoted[1:])})")
            values = [[row.get(key) for key in keys] for row in rows]
            database.executemany(f"insert into {quoted[0]} values ({', '.join('?' * len(keys))})", values)
        settings = {"url": "sqlite:///prod.db", "table": name, "columns": BASE | dict(columns)}
        return Production.parse(settings | options, tmp_path)

    return make


def ids(production, span=DAY, skipped=None):
    return sorted(trace.id for trace in production.read(*span, skipped))


def test_the_smallest_mapping(table):
    production = table([{"final_team": "ops"}, {"final_team": " "}], {"expected.team": "final_team"})
    one, other = production.read(*DAY)
    assert (one.id, one.time, one.input, one.source) == ("0", NOON, "hi", "messages row 0")
    assert (one.expected, one.corrected, other.expected) == ({"team": "ops"}, False, None)
    assert production.label_paths() == {"team"}
    assert production.find("1") == other and production.find("2") is None and production.find("1 or 1") is None


def test_every_column(table):
    row = {
        **{"tenant": 7, "user": "u", "error": "boom", "feedback": "Thumbs down", "confidence": "85%"},
        **{"latency_ms": 1500, "usd": "$0,25", "input_tokens": "1,200", "output_tokens": 30, "model": "m"},
        **{"variant": "b", "outcome": 0, "candidate.team": "ops", "candidate_error": "false", "output": '{"team": 1}'},
        "transcript": json.dumps([{"role": "user", "content": "hi"}]),
    }
    cells = {key.replace(".", "_"): value for key, value in row.items()} | {"meta": '{"name": ["Ann", "Berg"]}'}
    (trace,) = table([cells], {key: key.replace(".", "_") for key in row}, personal="meta.name").read(*DAY)
    assert (trace.tenant, trace.user, trace.error, trace.complaint, trace.confidence) == ("7", "u", "boom", True, 0.85)
    assert (trace.latency, trace.usage) == (1.5, Usage(input_tokens=1200, output_tokens=30, usd=0.25))
    assert (trace.model, trace.output, trace.personal) == ("m", {"team": 1}, ("Ann", "Berg"))
    assert trace.extra == {"variant": "b", "outcome": 0, "candidate": {"team": "ops"}, "candidate_error": None}
    assert trace.transcript[0].text == "hi"


def test_blank_and_json_cells(table):
    rows = [{"a": "x", "b": "y"}, {"a": '["x"] ', "b": " "}, {"a": 7}, {"a": "[sic]"}, {}]
    traces = table(rows, {"expected.a": "a", "expected.b": "b"}).read(*DAY)
    assert [t.expected for t in traces] == [{"a": "x", "b": "y"}, {"a": ["x"]}, {"a": 7}, {"a": "[sic]"}, None]


def test_a_name_that_looks_like_an_empty_cell_is_kept(table):
    rows = [{"name": "Nat", "region": "NA", "arm": "none"}, {"name": "NaN", "region": "N/A", "arm": "None"}]
    traces = table(rows, {"tenant": "region", "variant": "arm"}, personal="name").read(*DAY)
    assert [(t.personal, t.tenant, t.extra["variant"]) for t in traces] == [(("Nat",), "NA", "none"), ((), None, None)]


def test_a_cell_that_is_not_text_is_not_quoted(table, tmp_path):
    production = table([{"body": b"anna@mail.com\xff"}])
    with closing(sqlite3.connect(tmp_path / "prod.db")) as database, database:
        database.execute("update messages set body = cast(body as text)")
    with pytest.raises(BadInput, match="UTF-8") as refusal:
        ids(production)
    assert "anna" not in str(refusal.value)


def test_corrections_and_confirmations(table):
    rows = [
        {"team": "a", "fixed": "b", "seen": 1},
        {"team": "a", "fixed": " A", "seen": 1},
        {"team": "a", "seen": "2026-03-14"},
        {"team": "a", "seen": 0},
        {"team": "a", "seen": "pending"},
        {"team": "a", "seen": 1, "error": "boom"},
        {"fixed": "b", "seen": 1},
    ]
    columns = {"output.team": "team", "expected.team": "fixed", "handled": "seen", "error": "error"}
    traces = list(table(rows, columns, uncorrected_is_confirmed=True).read(*DAY))
    assert [t.expected and t.expected["team"] for t in traces] == ["b", " A", "a", None, None, None, "b"]
    assert [t.id for t in traces if t.corrected] == ["0", "6"]
    assert table(rows, columns).find("2").expected is None


def test_ratings_need_a_threshold(table):
    rows = [{"stars": stars} for stars in (1, 3, 5, None)]
    with pytest.raises(BadInput, match=r"messages row 1: 'stars'.*complaint_below"):
        ids(table(rows, {"feedback": "stars"}))
    traces = table(rows, {"feedback": "stars"}, complaint_below=3).read(*DAY)
    assert [trace.complaint for trace in traces] == [True, False, False, None]


@pytest.mark.parametrize(
    ("column", "mapping"), [("eval_run_id", {}), ("Eval_Run_Id", {}), ("run", {"eval_run_id": "run"})]
)
def test_replays_are_never_traffic(table, column, mapping):
    production, skipped = table([{column: "123X"}, {column: ""}, {column: None}], mapping), Counter()
    assert ids(production, skipped=skipped) == ["1", "2"] and skipped == {"replayed rows": 1}
    assert production.find("0") is None


@pytest.mark.parametrize(
    "spelling",
    [
        *("2026-03-14T12:30:00Z", "2026-03-14 12:30:00", "2026-03-15T01:30:00+13:00", "2026-03-14 07:30:00-05"),
        *("2026-03-14 12:30:00 UTC", "2026-03-14 13:30:00 +0100", "2026/03/14 12:30", "14.03.2026 12:30"),
        *("3/14/2026 12:30 PM", "3/14/26 12:30", "March 14, 2026 at 12:30 pm", "14-Mar-2026 12:30:00"),
        *("Sat, 14 Mar 2026 12:30:00 GMT", "Sat Mar 14 2026 13:30:00 GMT+0100 (CET)", "14/Mar/2026:12:30:00 +0000"),
        *(1773491400, 1773491400.0, "1773491400", 1773491400000, 1773491400 * 10**9, 46095.5208333333, 20260314123000),
    ],
)
def test_spellings_of_a_time(table, spelling):
    production = table([{"at": spelling}])
    assert [trace.time for trace in production.read(NOON, NOON + timedelta(seconds=1))] == [NOON]
    assert ids(production, (DAY[0], NOON)) == []


@given(st.datetimes(datetime(1990, 1, 2), datetime(2099, 1, 1)), st.integers(-48, 56))  # noqa: DTZ001
def test_any_time_reads_back(naive, quarters):
    moment = naive.replace(microsecond=0, tzinfo=timezone(timedelta(minutes=15 * quarters)))
    for text in (str(moment), f"{moment:%d/%m/%Y %I:%M:%S %p %z}", f"{moment:%b %d, %Y %H:%M:%S %z}"):
        assert read_time(text, UTC, "day_first") == moment
    assert read_time(moment.timestamp() * 1000, UTC, None) == moment


def test_the_repeated_hour_keeps_both_rows(table):
    times = ["2026-11-01T01:30-04:00", "2026-11-01T01:30-05:00", "2026-11-01 01:30 EDT", "2026-11-01 01:30 EST"]
    production = table([{"at": at} for at in [*times, "2026-11-01 23:59", "2026-11-02"]], timezone="America/New_York")
    traces = production.read(*window(date(2026, 11, 1), 1, "America/New_York"))
    assert [f"{trace.time:%d %H:%M}" for trace in traces] == [
        "01 05:30",
        "01 06:30",
        "01 05:30",
        "01 06:30",
        "02 04:59",
    ]


def test_an_ambiguous_date_needs_an_option(table):
    rows = [{"at": "01/02/2026"}]
    with pytest.raises(BadInput, match=r"messages row 0: 'at' holds 01/02/2026.*date_order"):
        ids(table(rows))
    assert table(rows, date_order="day_first").find("0").time.month == 2
    assert table(rows, date_order="month_first").find("0").time.month == 1


@pytest.mark.parametrize(
    "value", ["Ann Berg", "March 2026", "12:30", 7, "2026-03-14 25:00", "0000-00-00", "2026-13-45"]
)
def test_an_unreadable_time_is_refused_and_not_quoted(table, value):
    with pytest.raises(BadInput, match="messages row 1: 'at' is not a time") as refusal:
        ids(table([{}, {"at": value}]))
    assert "Berg" not in str(refusal.value)


def test_rows_with_no_time_are_counted(table):
    skipped = Counter()
    assert ids(table([{"at": None}, {"at": ""}, {}]), skipped=skipped) == ["2"] and skipped == {"rows with no time": 2}


def test_names_are_quoted_and_the_database_is_left_as_it_was(table, tmp_path):
    production = table([{'a"; drop %s :x': "x"}], {"tenant": 'a"; drop %s :x'}, name='select "x"; --')
    before = (tmp_path / "prod.db").read_bytes()
    assert production.find("0").tenant == "x" and (tmp_path / "prod.db").read_bytes() == before


def test_wrong_names_get_the_nearest(table, tmp_path):
    with pytest.raises(BadInput, match=r"no column 'bodyy'.*Did you mean 'body'"):
        ids(table([{}], {"input": "bodyy"}))
    with pytest.raises(BadInput, match="no column 'name', which `personal` names"):
        ids(table([{}], personal=["name"]))
    with pytest.raises(BadInput, match="Did you mean 'messages'"):
        ids(table([{}], table="mesages"))
    with pytest.raises(BadInput, match="no SQLite file"):
        ids(table([{}], url="sqlite:///absent.db"))
    assert not (tmp_path / "absent.db").exists()


def test_an_unreachable_database_shows_no_password(table):
    production = table([{}], url=f"postgresql://app:hunter2@127.0.0.1:{free_port()}/prod")
    with pytest.raises(BadInput, match=r"production\.url.*refused") as refusal:
        ids(production)
    assert "hunter2" not in f"{refusal.value} {production.describe()} {production!r}"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"columns": BASE | {"output.team": "team", "expected.team": "Team"}}, "own output"),
        ({"columns": BASE | {"expcted.team": "x"}}, "Did you mean 'expected.team'"),
        ({"columns": BASE | {"input.a": "x"}}, "whole and also in parts"),
        ({"columns": {"input": "body"}}, "`time`"),
        ({"uncorrected_is_confirmed": True}, "handled"),
        ({"uncorrected_is_confirmed": True, "columns": BASE | {"handled": "h", "expected": "e"}}, "an output and its"),
        ({"files": ["x.csv"]}, "either"),
        ({"personal": ["id"]}, "cannot be personal"),
        ({"timezone": "Mars"}, "unknown time zone"),
    ],
)
def test_refused_settings(tmp_path, change, message):
    with pytest.raises(ValidationError, match=message):
        Production.parse({"url": "sqlite:///prod.db", "table": "t", "columns": BASE} | change, tmp_path)


def test_exported_tables(tmp_path):
    (tmp_path / "1.csv").write_text("id,at,body,team,eval_run_id\n1,2026-03-14,hi,NULL,\\N\n2,2026-03-14,yo,NULL,\n")
    (tmp_path / "2.csv").write_text("Export\nID;At;Body;Team;Eval run id\n\n2;14.03.2026;yo;007;\n3;14.03.2026;x;;r\n")
    production = Production.parse({"files": "*.csv", "columns": BASE | {"expected": "team"}}, tmp_path)
    skipped = Counter()
    found = {trace.id: (trace.expected, trace.source) for trace in production.read(*DAY, skipped)}
    assert found == {"1": (None, "1.csv line 2"), "2": ("007", "2.csv line 4")}
    assert skipped == {"replayed rows": 1, "repeats of an exported row": 1}


def test_exported_json_may_leave_keys_out_but_not_everywhere(tmp_path):
    rows = [{"at": 1773491400, "request": {"text": "a"}}, {"at": 1773491400, "request": {"text": "b"}, "fault": "x"}]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def source(**columns):
        return Production.parse(
            {"files": ["."], "columns": {"time": "at", "input": "request.text"} | columns}, tmp_path
        )

    one, other = source(error="fault").read(*DAY)
    assert (one.input, one.error, other.error) == ("a", None, "x") and source(error="fault").find(other.id) == other
    with pytest.raises(BadInput, match="no column 'failure'"):
        ids(source(error="failure"))
    with pytest.raises(BadInput, match="nothing matches"):
        ids(Production.parse({"files": "*.csv"}, tmp_path))


def test_exported_traces(public_data, tmp_path):
    production = Production.parse({"files": str(public_data / "langfuse_traces"), "format": "langfuse"}, tmp_path)
    traces = sorted(production.read(*window(date(2030, 1, 1), 3660)), key=lambda trace: trace.time)
    assert ids(production, (traces[1].time, traces[2].time)) == [traces[1].id]
    assert production.find(traces[0].id) == traces[0]


@pytest.mark.slow
def test_postgres(postgres_url, tmp_path):
    with closing(psycopg2.connect(postgres_url)) as connection, connection, connection.cursor() as cursor:
        cursor.execute("""
            create schema "App";
            create table t as select n as id, md5(n::text)::uuid as key, 0.25::numeric as cost,
                jsonb_build_object('text', n) as body, interval '1.5 s' as took,
                timestamptz '2026-03-13 00:00Z' + n * interval '1 min' as aware from generate_series(0, 4319) n;
            create view "App".messages as select *, aware at time zone 'Asia/Tokyo' as naive, aware::text as written,
                extract(epoch from aware)::int as seconds, (extract(epoch from aware) * 1000)::bigint as millis,
                (select count(*) from pg_cursors) as cursors from t
        """)

    def source(url=postgres_url, **columns):
        settings = {"url": url, "table": "App.messages", "timezone": "Asia/Tokyo"}
        return Production.parse(settings | {"columns": BASE | {"time": "aware"} | columns}, tmp_path)

    for time in ("aware", "naive", "written", "seconds", "millis"):
        assert sorted(map(int, ids(source(time=time)))) == list(range(1440, 2880))
    trace = source(usd="cost", latency="took", outcome="cursors").find("7")
    assert (trace.input, trace.usage.usd, trace.latency, trace.extra) == ({"text": 7}, 0.25, 1.5, {"outcome": 1})
    assert source(id="key").find("8f14e45f-ceea-167a-5a36-dedd4bea2543").input == {"text": 7}
    assert source(id="key").find("7") is None and source().find("seven") is None
    for wrong in (source(input="bodyy"), source(postgres_url.replace(PASSWORD, "not-the-password"))):
        with pytest.raises(BadInput, match=r"Did you mean 'body'|authentication failed") as refusal:
            ids(wrong)
        assert PASSWORD not in str(refusal.value) and "not-the-password" not in str(refusal.value)


def test_a_number_typed_in_full_width_characters_is_read():
    assert signals.number("\uff11\uff0e\uff12\uff15") == 1.25


def test_a_good_http_status_is_no_error():
    assert [signals.error(each) for each in (200, "204", 200.0, "200 OK", 500)] == [None, None, None, None, "500"]
