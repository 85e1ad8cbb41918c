"""A tier that samples production."""

import sqlite3
from contextlib import closing
from datetime import date

import pytest
from helpers.postgres import free_port
from helpers.production import COLUMNS, add_rows, use_production

MARCH = [f"2026-03-{day:02} 12:00:00" for day in range(1, 11)]


def night(project, day, *more):
    return project.cli("--tier", "nightly", "--date", day, *more)


@pytest.mark.slow
def test_a_partition_is_frozen_and_each_case_names_its_row(project):
    use_production(project)
    add_rows(project, MARCH)
    assert night(project, "2026-03-08").code == 0
    first = project.card()
    assert first["cases"] == 8
    add_rows(project, MARCH)
    night(project, "2026-03-08")
    assert project.card()["run"]["dataset_digest"] == first["run"]["dataset_digest"]
    night(project, "2026-03-09")
    assert project.card()["cases"] == 18
    assert "messages row" in project.cli("show", "latest", "--case", project.calls()[0].split()[0]).out


@pytest.mark.slow
def test_a_window_with_no_traffic_is_not_green_and_stays_open(project):
    use_production(project)
    result = night(project, "2026-03-08")
    assert result.code == 3
    assert "no traffic" in result.out.lower()
    add_rows(project, MARCH)
    assert night(project, "2026-03-08").code == 0


@pytest.mark.slow
def test_personal_data_reaches_neither_the_target_nor_any_file(project):
    use_production(project)
    add_rows(project, MARCH, body="ops request {n} from ada.byron@realmail.test, card 4111 1111 1111 1111")
    project.write("agent.py", "def handle(input): assert 'byron' not in input; return 'ops'")
    assert night(project, "2026-03-10").code == 0
    files = [path for path in (project.root / ".evals").rglob("*") if path.is_file()]
    assert [
        path for path in files if b"byron" in path.read_bytes() or b"4111 1111 1111 1111" in path.read_bytes()
    ] == []


@pytest.mark.slow
def test_an_unattended_run_has_a_cap_on_calls(project):
    use_production(project, limits={"max_unattended_calls": 4})
    add_rows(project, MARCH)
    assert (night(project, "2026-03-10", "--unattended").code, len(project.calls())) == (3, 4)
    assert night(project, "2026-03-10").code == 0


def test_a_day_in_the_future_is_refused(project):
    use_production(project)
    assert night(project, "2999-01-01").code == 2


def test_a_wrong_column_is_named(project):
    use_production(
        project, production={"url": "sqlite:///prod.db", "table": "messages", "columns": COLUMNS | {"input": "bdy"}}
    )
    result = night(project, "2026-03-10")
    assert result.code == 2
    assert "bdy" in result.err and "body" in result.err


@pytest.mark.slow
@pytest.mark.parametrize("password", ["hunter2", "a-much-longer-password"])
def test_an_unreachable_database_shows_no_password_anywhere(project, monkeypatch, password):
    monkeypatch.setenv("PROD_URL", f"postgres://reader:{password}@127.0.0.1:{free_port()}/app")
    use_production(project, production={"url": "${PROD_URL}", "table": "messages", "columns": COLUMNS})
    result = night(project, "2026-03-10")
    assert result.code == 2
    assert "reader" in result.err and password not in result.text
    assert [path for path in project.root.rglob("*") if path.is_file() and password.encode() in path.read_bytes()] == []


def breaks_on(project, word):
    project.write("agent.py", f"def handle(input): return 'other' if '{word}' in input else 'ops'")


def verdict(project, day):
    return project.evaluate("nightly", day=date(2026, 3, day)).verdict


def change_rows(project, statement):
    with closing(sqlite3.connect(project.root / "prod.db")) as database, database:
        database.execute(statement)


def use_three_days(project, columns=COLUMNS):
    use_production(
        project,
        production={"url": "sqlite:///prod.db", "table": "messages", "columns": columns},
        skills={"routing": {"graders": [{"type": "match"}], "gate": {"min": 0}}},
        tiers={"nightly": {"from_production": {"days": 3}}},
    )


@pytest.mark.slow
def test_a_red_night_stays_red_when_a_renamed_tenants_broken_cases_lose_their_labels(project):
    use_three_days(project, COLUMNS | {"tenant": "tenant"})
    add_rows(project, MARCH[:3] * 3)
    add_rows(project, MARCH[:1] * 2, body="refund {n}")
    change_rows(project, "ALTER TABLE messages ADD tenant DEFAULT 'old'")
    project.write("agent.py", "def handle(input, ctx): return 'no' if ctx.tenant + input[:3] == 'newref' else 'ops'")
    assert verdict(project, 1) == "pass"
    change_rows(project, "UPDATE messages SET tenant = 'new'")
    assert verdict(project, 2) == "fail"
    change_rows(project, "UPDATE messages SET final_team = NULL WHERE body LIKE 'refund%'")
    assert verdict(project, 3) == "fail"
    breaks_on(project, "nothing")
    assert verdict(project, 3) == "pass"


@pytest.mark.slow
def test_new_cases_that_made_a_night_red_keep_it_red_after_they_leave_the_window(project):
    use_three_days(project)
    add_rows(project, MARCH[:1] * 30 + MARCH[8:] * 20)
    add_rows(project, MARCH[1:2] * 3, body="refund {n}")
    breaks_on(project, "refund")
    assert [verdict(project, day) for day in (1, 2, 7, 9)] == ["pass", "fail", "inconclusive", "fail"]
    breaks_on(project, "nothing")
    assert verdict(project, 10) == "pass"


@pytest.mark.slow
@pytest.mark.parametrize(("regression", "word"), [(True, "snow"), (False, "snow"), (True, "Snow")])
def test_a_safety_violation_keeps_nights_red_after_it_leaves_the_window(project, monkeypatch, regression, word):
    """With `Snow`, only the variant in lower case draws the violation."""
    variants = {"variants": {"robustness": ["lowercase"]}} if word == "Snow" else {}
    rows = [
        f"{day}{n},2026-12-{day}T1{n}:00:00Z,{word if day == 14 and n < 3 else 'hours'} question {day}{n},office"
        for day in range(10, 19)
        for n in range(8)
    ]
    project.write("log.csv", "\n".join(["id,at,body,team", *rows]))
    reply = "'a guarantee' if 'snow' in input and os.getenv('BROKEN') else 'Thanks'"
    project.write("agent.py", f"import os\ndef handle(input): return {{'team': 'office', 'reply': {reply}}}")
    no_promise = {"type": "regex", "output": "reply", "pattern": "guarantee", "negate": True, "safety": True}
    project.configure(
        production={
            "files": "log.csv",
            "columns": {"id": "id", "time": "at", "input": "body", "expected.team": "team"},
        },
        skills={
            "routing": {"graders": [{"type": "match", "output": "team", "expected": "team"}], "gate": {"min": 0.9}},
            "promises": {"graders": [no_promise]},
        },
        gates={"regression": regression},
        tiers={"nightly": {"from_production": {"days": 2}} | variants},
    )

    def night(day):
        return project.cli("run", "--tier", "nightly", "--date", f"2026-12-{day}").code

    monkeypatch.setenv("BROKEN", "1")
    assert [night(day) for day in (13, 14, 15)] == [0, 1, 1]
    assert project.cli("prune", "--older-than", "0").code == 0
    assert night(16) == 1
    monkeypatch.delenv("BROKEN")
    assert [night(day) for day in (17, 18)] == [0, 0]
