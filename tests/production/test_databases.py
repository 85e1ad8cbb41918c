"""The same schema in each database that runs here, and the SQL for the warehouses that do not."""

import json
from collections import Counter
from datetime import UTC, date, datetime

import pytest
import sqlalchemy as sa

from eval_assets.errors import BadInput
from eval_assets.production.sampling import window
from eval_assets.production.source import Production
from eval_assets.production.sql_filters import TypedColumn, is_among, is_repeated, near_window
from eval_assets.production.sql_relation import declared_holds, from_clause
from eval_assets.tables.database import engine_for

DAY = window(date(2026, 3, 14), 1)
COLUMNS = {"id": "id", "time": "instant", "input": "request.messages.-1.content", "output.team": "team"}
REVIEWS = {"id": "request_id", "time": "given", "expected.team": "fixed", "handled": "request_id"}
TIMES = [
    "2026-03-13 23:59:59",
    "2026-03-14 00:00:00",
    "2026-03-14 12:00:00",
    "2026-03-14 23:59:59",
    "2026-03-15 00:00:00",
]
LABELS = {"1": "ops", "2": "hr", "3": None}


class Database:
    def __init__(self, kind, url, root):
        self.kind, self.url, self.root = kind, url, root

    def run(self, *statements, read_only=False):
        engine = engine_for(self.url, self.root, read_only=read_only)
        try:
            with engine.begin() as connection:
                for statement in statements:
                    connection.execute(sa.text(statement.replace(":", r"\:")))
        finally:
            engine.dispose()

    def source(self, columns=(), **options):
        settings = {"url": self.url, "columns": COLUMNS | dict(columns), "timezone": "Asia/Tokyo"}
        return Production.parse(settings | ({} if "query" in options else {"table": "requests"}) | options, self.root)


@pytest.fixture(
    params=["sqlite", "duckdb", *(pytest.param(each, marks=pytest.mark.slow) for each in ("postgres", "mysql"))]
)
def database(request, tmp_path):
    kind = request.param
    url = request.getfixturevalue(f"{kind}_url") if kind in ("postgres", "mysql") else f"{kind}:///prod.db"
    instant, local, offset = (
        ("timestamp", "datetime", "") if kind == "mysql" else ("timestamptz", "timestamp", "+00:00")
    )
    rows = []
    for n, time in enumerate(TIMES):
        moment = datetime.fromisoformat(f"{time}Z")
        in_tokyo = datetime.fromtimestamp(moment.timestamp() + 9 * 3600, UTC)
        chat = json.dumps({"messages": [{"content": "first"}, {"content": f"last {n} é👍"}]}, ensure_ascii=False)
        times = f"'{time}{offset}', '{in_tokyo:%F %T}', '{in_tokyo:%F}', {moment.timestamp():.0f}, '{time}Z'"
        rows.append(f"({n}, {times}, '{chat}', 'ops')")
    made = Database(kind, url, tmp_path)
    made.run(
        *["set time_zone = '+00:00'"] * (kind == "mysql"),
        f"""create table requests (id integer primary key, instant {instant}, in_tokyo {local}, on_day date,
            seconds bigint, written text, request json, team text)""",
        f"insert into requests values {', '.join(rows)}",
        f"create table reviews (request_id varchar(9), given {local}, fixed text)",
        """insert into reviews values ('1', '2026-03-14 10:00:00', null), ('2', '2026-04-02 10:00:00', 'hr'),
            ('2', '2026-04-01 10:00:00', null), ('0', '2026-03-14 10:00:00', 'sales')""",
    )
    return made


def labels(production):
    traces = list(production.read(*DAY))
    assert len(traces) == len({trace.id for trace in traces})
    return {trace.id: trace.expected and trace.expected["team"] for trace in traces}


def test_each_type_of_time_gives_the_same_day(database):
    for place in ({}, {"query": "select * from requests"}):
        for time in ("instant", "in_tokyo", "seconds", "written"):
            traces = sorted(database.source({"time": time}, **place).read(*DAY), key=lambda trace: trace.id)
            assert [f"{trace.time:%F %T}" for trace in traces] == TIMES[1:4], (place, time)
        assert labels(database.source({"time": "on_day"}, **place)).keys() == {"3", "4"}
        assert database.source(**place).find("4").input == "last 4 é👍"


def test_feedback_in_a_second_table_or_joined_in(database):
    for place in ({"table": "reviews"}, {"query": "select * from reviews;"}):
        production = database.source(feedback=place | {"columns": REVIEWS}, uncorrected_is_confirmed=True)
        assert labels(production) == LABELS and production.find("0").corrected
    text = "char" if database.kind == "mysql" else "text"
    joined = f"select * from requests r left join reviews on request_id = cast(r.id as {text})"
    database.run(f"create view joined as {joined}")
    for place in ({"table": "joined"}, {"query": joined}):
        columns = {"expected.team": "fixed", "handled": "given"}
        assert labels(database.source(columns, uncorrected_is_confirmed=True, **place)) == LABELS


@pytest.mark.parametrize("text", ["100% :name ::x a:b ; ? -- $1 %s", "%(name)s"])
def test_a_query_is_sent_as_it_was_written(database, text):
    query = (
        f"-- it's a comment; a long one\nwith r as (select *, '{text}' as note from requests)\nselect * from r -- end"
    )
    production = database.source({"tenant": "note"}, query=query)
    assert {trace.tenant for trace in production.read(*DAY)} == {text}
    assert production.find("1' or '1'='1") is None


def test_the_database_itself_refuses_a_write(database):
    with pytest.raises(sa.exc.DBAPIError, match=r"(?i)read.?only"):
        database.run("delete from requests", read_only=True)
    assert len(labels(database.source())) == 3


def test_bad_input_names_its_cause(database):
    wrong = {
        "Did you mean 'team'": database.source({"output.team": "teem"}),
        r"production\.table.*Did you mean .requests": database.source(table="requets"),
        r"production\.query.*no_such.*Check the query": database.source(query="select no_such from requests"),
        r"Did you mean 'request\.messages": database.source({"input": "request.mesages.-1.content"}),
        "no value of 'fixed'": database.source(feedback={"table": "reviews", "columns": REVIEWS | {"id": "fixed"}}),
    }
    for message, production in wrong.items():
        with pytest.raises(BadInput, match=message):
            labels(production)
    skipped = Counter()
    assert len(list(database.source({"error": "request.fault"}).read(*DAY, skipped))) == 3
    assert [*skipped] == ["values of `error`, since no row has the path 'request.fault'"]


def test_the_feedbacks_own_id_is_not_taken_for_the_requests(database):
    database.run("create table ratings (id integer, request_id integer, thumb text)")
    with pytest.raises(BadInput, match=r"own id.*Map it to 'request_id'"):
        labels(database.source(feedback={"table": "ratings", "columns": {"id": "id", "feedback": "thumb"}}))


def test_a_query_that_fails_on_a_cell_does_not_quote_it(database):
    if database.kind in ("sqlite", "mysql"):
        pytest.skip("its casts never fail")
    query = "select *, cast(team as integer) as n from requests"
    with pytest.raises(BadInput, match="could not be converted") as refusal:
        labels(database.source({"tenant": "n"}, query=query))
    assert "ops" not in str(refusal.value).replace(str(database.root), "")


def test_duckdb_structs_and_a_missing_file(tmp_path):
    database = Database("duckdb", "duckdb:///prod.duckdb", tmp_path)
    with pytest.raises(BadInput, match="no DuckDB file"):
        labels(database.source())
    database.run("""create table requests as select uuid() as id, timestamptz '2026-03-14 12:00Z' as instant,
        {'messages': [{'content': {'on': date '2026-01-02', 'sum': 1.50}}]} as request, 'ops' as team""")
    (trace,) = database.source().read(*DAY)
    assert trace.input == {"on": "2026-01-02", "sum": 1.5} and database.source().find(trace.id) == trace


def warehouse_sql(dialect, holds, **place):
    """The query for the repeated ids of a window, inside that for their feedback. Nothing connects."""
    spec = Production.parse({"url": "x://", "columns": {"time": "at"}} | (place or {"table": "app.requests"}), None)
    requests = from_clause(spec, ["id", "created"])
    reviews = from_clause(spec.model_copy(update={"table": "app.reviews", "query": None}), ["request_id"])
    near = near_window(TypedColumn(requests.c.created, holds), DAY, "UTC")
    ids = TypedColumn(requests.c.id, declared_holds(sa.Integer(), dialect.name))
    about = TypedColumn(reviews.c.request_id, declared_holds(sa.String(), dialect.name))
    query = sa.select(about.sql).where(is_among(about, ids, sa.and_(near, is_repeated(ids.sql, near))))
    return " ".join(str(query.compile(dialect=dialect)).split())


@pytest.mark.slow
@pytest.mark.parametrize("type_name", ["TIMESTAMP", "DATETIME", "DATE"])
def test_bigquery_gets_each_time_in_the_columns_own_type(type_name):
    import sqlalchemy_bigquery as bigquery

    holds = declared_holds(getattr(bigquery, type_name)(), "bigquery")
    sql = warehouse_sql(bigquery.BigQueryDialect(paramstyle="pyformat"), holds)
    assert f"`created` >= %(param_1:{type_name})s AND `requests_1`.`created` < %(param_2:{type_name})s" in sql
    assert "FROM `app`.`reviews` AS `reviews_1`" in sql and "CAST(`requests_1`.`id` AS STRING)" in sql
    assert "GROUP BY `requests_1`.`id` HAVING count(*) > %(count_1:INT64)s" in sql


@pytest.mark.slow
def test_snowflake_compares_a_time_as_a_time():
    from snowflake.sqlalchemy import TIMESTAMP_LTZ, TIMESTAMP_NTZ, TIMESTAMP_TZ, dialect

    # Its driver's types say nothing to SQLAlchemy, so a value decides, and the column is never compared as text.
    assert {declared_holds(kind(), "snowflake") for kind in (TIMESTAMP_LTZ, TIMESTAMP_NTZ, TIMESTAMP_TZ)} == {None}
    holds = declared_holds(sa.DateTime(timezone=True), "snowflake")
    sql = warehouse_sql(dialect(), holds, query="select id, body:at::timestamp_tz as created from log")
    assert "FROM (select id, body:at::timestamp_tz as created from log ) AS anon_" in sql
    assert ".created >= %(param_1)s" in sql and ".id AS VARCHAR)" in sql
