import asyncio
import json

import pytest
import sqlalchemy as sql
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput
from eval_assets.model import Case, Turn
from eval_assets.tables.database import engine_for


class System:
    """A webhook that writes its row a moment after it has accepted the case."""

    def __init__(self, url, root):
        self.url, self.engine = url, engine_for(url, root)
        self.execute(
            "CREATE TABLE answers (eval_run_id TEXT, case_id TEXT, trial INTEGER, turn INTEGER, output TEXT, "
            "error TEXT, version TEXT, usd NUMERIC)"
        )

    def execute(self, statement, **values):
        with self.engine.begin() as connection:
            connection.execute(sql.text(statement), values)

    def write(self, body, output, error=None):
        statement = "INSERT INTO answers VALUES (:eval_run_id, :case_id, :trial, :turn, :output, :error, 'abc', 0.5)"
        self.execute(statement, **body, output=output, error=error)

    def handle(self, request):
        body = request.body
        if body["input"] == "breaks":
            self.write(body, None, "it broke")
        elif body["input"] != "lost":
            self.write(body, None)  # a row that is still being worked on
            output = json.dumps({"run": body["eval_run_id"], "said": body["input"]})
            asyncio.get_running_loop().call_later(0.02, self.write, body, output)
        return Answer(status=202)

    def config(self, server, **results):
        results = {"url": self.url, "table": "answers"} | results
        return {
            "webhook": {"url": server.url, "side_effects_suppressed": True, "results": results, "poll_interval": 0.02}
        }


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def system(request, project):
    url = "sqlite:///system.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    system = System(url, project.root)
    yield system
    system.engine.dispose()


@pytest.mark.slow
def test_rows_are_read_back_and_one_that_never_comes_is_a_crash(project, system):
    with ModelServer(system.handle) as server:
        good, broken, lost = project.run(system.config(server), "it's", "breaks", "lost", timeout=1.5)
    assert (good.output, good.version, good.spent_usd) == ({"run": "run", "said": "it's"}, "abc", 0.5)
    assert (broken.status, broken.error) == ("crashed", "it broke")
    assert (lost.status, lost.error) == ("crashed", "no row came to answers within 1.5 s")


@pytest.mark.parametrize(("columns", "status"), [({}, "crashed"), ({"error": None}, "completed")])
@pytest.mark.parametrize("sign", ["error_message", "status"])
def test_a_failure_in_a_column_that_no_field_reads_is_a_crash(project, system, columns, status, sign):
    def handle(request):
        statement = "INSERT INTO mails VALUES (:eval_run_id, :case_id, :trial, 'Sent', NULL, 'Failed')"
        system.execute(statement, **request.body)
        return Answer(status=202)

    key = "eval_run_id TEXT, case_id TEXT, trial INTEGER"
    system.execute(f"CREATE TABLE mails ({key}, output TEXT, error TEXT, {sign} TEXT)")
    with ModelServer(handle) as server:
        (trial,) = project.run(system.config(server, table="mails", columns=columns), "hi")
    assert trial.status == status


def test_a_trial_with_two_different_rows_is_not_measured(project, system):
    def handle(request):
        system.write(request.body, "right")
        system.write(request.body, request.body["input"])
        return Answer(status=202)

    with ModelServer(handle) as server:
        trials = project.run(system.config(server), "right", "wrong")
    assert [each.status for each in trials] == ["completed", "unreached"]


def test_two_runs_at_once_read_only_their_own_rows(project, system):
    async def both(config):
        others = [type(project)(project.root) for _ in "ab"]
        runs = (
            each.running(config, *"xyz", trials=2, eval_run_id=name) for each, name in zip(others, "ab", strict=True)
        )
        return await asyncio.gather(*runs)

    with ModelServer(system.handle) as server:
        runs = asyncio.run(both(system.config(server)))
    for name, trials in zip("ab", runs, strict=True):
        assert [trial.output for trial in trials] == [{"run": name, "said": said} for said in "xxyyzz"]


def test_one_query_serves_all_pending_cases(project, system):
    queries = []

    def note(connection, cursor, statement, parameters, *_):
        if " IN (" in statement and "FROM answers" in statement:
            queries.append(len(parameters) - 1)
            for request in server.requests if queries[-1] == 20 else ():  # no row comes until all are asked for at once
                system.write(request.body, "done")

    sql.event.listen(sql.Engine, "before_cursor_execute", note)
    try:
        with ModelServer(system.handle) as server:
            trials = project.run(system.config(server), *["lost"] * 20, timeout=30)
    finally:
        sql.event.remove(sql.Engine, "before_cursor_execute", note)
    assert [trial.output for trial in trials] == ["done"] * 20
    assert queries == sorted(queries)


def test_a_resume_replays_only_what_has_no_row(project, system):
    system.write({"eval_run_id": "run", "case_id": "c0", "trial": 0, "turn": 0}, "from before")
    with ModelServer(system.handle) as server:
        old, _ = project.run(system.config(server), "a", "b")
    assert (old.output, old.latency) == ("from before", None)
    assert [request.body["case_id"] for request in server.requests] == ["c1"]


def test_a_case_that_was_accepted_before_the_connection_broke_is_not_replayed(project, system):
    with ModelServer(lambda request: system.write(request.body, "done") or Answer(reset=True)) as server:
        assert project.one(system.config(server)).output == "done"
    assert len(server.requests) == 1


def test_a_chain_with_mapped_columns(project, system):
    case = Case(id="a", input="one", turns=(Turn(input="after {{ last.text }}"),))
    with ModelServer(system.handle) as server:
        trial = project.one(system.config(server, columns={"output.text": "output.said", "usd": None}), case)
    assert (trial.output, trial.usage.usd) == ({"text": "after one"}, None)
    assert server.requests[1].body["history"] == [{"input": "one", "output": {"text": "one"}}]


def test_a_table_that_goes_away_leaves_trials_unreached(project, system):
    with ModelServer(lambda request: system.execute("DROP TABLE answers") or "ok") as server:
        assert project.one(system.config(server), timeout=0.5).status == "unreached"
    assert "cannot be read" in project.caller.exhausted.message


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ({"table": "answer"}, "Did you mean 'answers'"),
        ({"columns": {"output": "outpt"}}, "Did you mean 'output'"),
        ({"url": "sqlite:///missing.db"}, "there is no SQLite file"),
    ],
)
def test_a_wrong_table_is_refused_before_any_replay(project, system, results, message):
    with ModelServer(system.handle) as server, pytest.raises(BadInput, match=message):
        project.one(system.config(server, **results))
    assert not server.requests


def test_an_unreachable_database_is_named_without_its_password(project):
    with ModelServer() as closed:
        results = {"url": closed.url.replace("http://", "postgresql://me:hunter2@") + "/db", "table": "answers"}
    with pytest.raises(BadInput) as raised:
        project.one({"webhook": {"url": closed.url, "side_effects_suppressed": True, "results": results}})
    assert "hunter2" not in str(raised.value)


def test_side_effects_must_be_declared_suppressed(project):
    with pytest.raises(ValueError, match="real mail"):
        project.target({"webhook": {"url": "http://localhost", "results": {"url": "sqlite://", "table": "t"}}})
