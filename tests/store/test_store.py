import json
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from helpers.project import wait_for
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select, text

from eval_assets.errors import BadInput
from eval_assets.model import Case, Grade, Message, Run, ToolCall, Trial, Turn, Usage
from eval_assets.store import connection, datasets, open_store, results, runs, tables
from eval_assets.store.documents import decode, encode

RUN = Run(
    eval_run_id="r",
    tier="prime",
    started=datetime(2026, 3, 1, tzinfo=UTC),
    dataset="d.csv",
    dataset_digest="d",
    target="t",
    target_digest="t",
    graders_digest="g",
    config_digest="c",
    trials=1,
)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def store(request, tmp_path, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv(
            "EVALS_DATABASE_URL", request.getfixturevalue("postgres_url").replace("postgresql", "postgres")
        )
    opened = open_store(tmp_path)
    runs.create(opened, RUN, [], None)
    return opened


def test_the_migrations_give_the_tables_that_the_code_uses(store):
    with store.engine.connect() as open_connection:
        context = MigrationContext.configure(open_connection, opts={"version_table": tables.VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == tables.REVISION


def test_a_store_from_a_newer_version_is_refused(store, tmp_path):
    store.execute(text(f"UPDATE {tables.VERSION_TABLE} SET version_num = '9999'"))
    connection._open.cache_clear()
    with pytest.raises(BadInput, match="newer"):
        open_store(tmp_path)


def test_a_settled_row_is_never_overwritten_and_an_open_one_is(store):
    write = results.writer(store, "r", Trial)
    first = [Trial(case_id=status, trial=0, status=status) for status in ("completed", "crashed", "unreached")]
    write(first, 3, 0.25)
    write([replace(trial, status="completed", output="again") for trial in first], 3, 0.25)
    assert {trial.case_id: trial.output for trial in results.read(store, "r", Trial)} == {
        "completed": None,
        "crashed": None,
        "unreached": "again",
    }
    assert runs.spending(store, "r") == (6, 0.5)


@pytest.mark.slow
def test_any_number_of_cases_can_be_picked_out(store):
    trials = [Trial(case_id=f"c{number:06}", trial=0, status="completed") for number in (3, 150_001, 150_002, 299_999)]
    results.writer(store, "r", Trial)(trials, 0, 0)
    odd = {f"c{number:06}" for number in range(1, 600_000, 2)}
    assert results.read(store, "r", Trial, case_ids=odd) == [trials[0], trials[1], trials[3]]
    assert results.settled(store, "r", Trial, ["c150002"]) == {("c150002", 0)}
    assert results.read(store, "r", Trial, case_ids=[]) == []


def test_awkward_text_survives(store):
    transcript = (Message(role="assistant", tool_calls=(ToolCall(id="1", name="f", arguments={"a": [1]}),)),)
    trial = Trial(case_id="é", trial=0, status="completed", output={"a": "x\x00\n日本"}, transcript=transcript)
    results.writer(store, "r", Trial)([trial, replace(trial, trial=1, output="cut \ud83d")], 0, 0)
    assert results.read(store, "r", Trial) == [trial, replace(trial, trial=1, output="cut ?")]


def test_a_key_is_not_stored_but_a_grader_still_sees_it(store, monkeypatch):
    key = 'sk-live-"0123456789abcdef'
    monkeypatch.setenv("VENDOR_API_KEY", key)
    results.writer(store, "r", Trial)([Trial(case_id="a", trial=0, status="completed", output=f"it is {key}")], 0, 0)
    assert "0123456789" not in store.value(select(tables.trials.c.document))
    assert results.read(store, "r", Trial)[0].output == "it is [secret:VENDOR_API_KEY]"
    assert results.read(store, "r", Trial, with_secrets=True)[0].output == f"it is {key}"


def test_each_version_of_a_dataset_is_kept(store):
    one = [Case(id="b", input="x"), Case(id="a", input={"k": 1}, turns=(Turn(input="more"),), tags=("t",))]
    two = [replace(one[0], expected="007")]
    digests = [datasets.save(store, cases) for cases in (one, two, one)]
    assert digests[0] == digests[2] != digests[1]
    assert [datasets.load(store, digest) for digest in digests] == [one, two, one]


def test_the_first_version_frozen_for_a_day_stands(store):
    first, second = (datasets.DatasetVersion(digest=name, name=name) for name in "ab")
    assert [datasets.freeze(store, "nightly", "2026-03-01", version) for version in (first, second)] == [first, first]


@pytest.mark.slow
def test_one_process_at_a_time_holds_a_run_and_a_dead_one_lets_go(store, tmp_path):
    script = "import sys, pathlib; from eval_assets.store import open_store\n"
    script += "with open_store(pathlib.Path(sys.argv[1])).hold('r'): print('held', flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        assert other.stdout.readline() == b"held\n"
        with pytest.raises(BadInput, match="another process"), store.hold("r"):
            pass
        assert not store.is_held("another run")
        other.kill()
    assert wait_for(lambda: not store.is_held("r"))


_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(_json, _json)
def test_documents_read_back_as_they_were(expected, actual):
    grade = Grade(
        case_id="c",
        trial=0,
        skill="s",
        grader="g",
        status="failed",
        score=0.0,
        expected=expected,
        actual=actual,
        counts={"x": (1, 0, 2)},
        usage=Usage(usd=0.0),
    )
    back = decode(encode(grade), Grade)
    assert back == grade
    assert json.dumps([back.expected, back.actual]) == json.dumps([expected, actual])
