import json

import pytest
from helpers.project import CASES
from production.importers.logs import claude, result, use

from eval_assets.cases import read_cases
from eval_assets.judge import label_store
from eval_assets.judge.labels import Item, Label
from eval_assets.store import open_store

MAIL = "ada.byron@realmail.test"
COLUMNS = {"id": "id", "time": "time", "input": "body", "output": "team", "expected": "fixed", "handled": "seen"}
PRODUCTION = {"files": "traffic.jsonl", "columns": COLUMNS, "uncorrected_is_confirmed": True}
TIERS = {"prime": {"dataset": "cases.csv"}, "release": {"dataset": "new.jsonl"}, "nightly": {"from_production": {}}}
ROWS = {"wrong": {"fixed": "it", "seen": True}, "confirmed": {"seen": True}, "unseen": {}, "gone": {}}


def write_traffic(project, rows):
    plain = {"time": "2026-03-01", "team": "ops"}
    lines = (json.dumps(plain | {"id": id, "body": f"ops {id} {MAIL}"} | row) for id, row in rows.items())
    project.write("traffic.jsonl", "\n".join(lines))


@pytest.fixture(autouse=True)
def production(project):
    write_traffic(project, ROWS)
    project.configure(production=PRODUCTION, tiers=TIERS)


def promoted(project, name="cases.csv"):
    assert "byron" not in (project.root / name).read_text()
    return {case.source_id: case for case in read_cases(project.root / name) if case.source_id}


def label(project, row, value):
    item = Item(id=row, kind="expected", name="expected", about=row, question="?")
    given = Label(item=item, value=value, labeller="test", made_by="model")
    label_store.save(open_store(project.root / ".evals"), [given])


def refused(project, *arguments):
    result = project.cli("promote", *arguments)
    assert result.code == 2 and (project.root / "cases.csv").read_text() == CASES
    return result.err


@pytest.mark.slow
def test_a_nightly_case_is_copied_as_it_was_run_and_stays_out_of_the_comment(project):
    project.cli("--tier", "nightly", "--date", "2026-03-01", "--job-id", "night", "--out", "night")
    ran = {
        row["source_id"]: row for row in map(json.loads, (project.root / "night/trials.jsonl").read_text().splitlines())
    }
    assert "Did you mean 'row-wrong'" in refused(project, "row-wrang")
    assert "none for 2026-03-02" in refused(project, "row-wrong", "--date", "2026-03-02")
    assert "nothing in prime would grade it" in refused(project, "row-wrong", "row-unseen")

    label(project, "unseen", "hr")
    assert "Added 2 cases" in project.cli("promote", "row-wrong", "row-unseen", "--run", "night").out
    assert "Added 0 cases" in project.cli("promote", "row-wrong").out
    assert "Added 0 cases" in project.cli("promote", "--trace", "wrong").out
    cases = promoted(project)
    assert (cases["wrong"].input, cases["wrong"].expected, cases["unseen"].expected) == (
        ran["wrong"]["input"],
        "it",
        "hr",
    )
    assert "traffic.jsonl line 1" in cases["wrong"].source and "nightly 2026-03-01" in cases["wrong"].reason

    assert project.cli("--out", "out").code == 0
    comment = (project.root / "out/report.md").read_text()
    assert "row-wrong" in comment and "its text is left out" in comment and "`hr`" not in comment

    # A label names the real address or its pseudonym, while the row is there and after it is gone.
    pseudonym = ran["wrong"]["input"].split()[-1]
    write_traffic(project, {id: row for id, row in ROWS.items() if id != "gone"})
    for given in (MAIL, pseudonym):
        assert project.cli("promote", "row-unseen", "row-gone", "--to", "release", "--expected", given).code == 0
        assert [case.expected for case in promoted(project, "new.jsonl").values()] == [pseudonym] * 2
        (project.root / "new.jsonl").unlink()


def test_productions_answer_is_never_a_reported_failures_label(project):
    for row in ("confirmed", "unseen"):
        assert "--expected TEXT" in refused(project, "--trace", row)
    label(project, "unseen", "hr")
    project.cli("promote", "--trace", "wrong", "--trace", "unseen")
    project.cli("promote", "--trace", "confirmed", "--expected", MAIL)
    cases = promoted(project)
    assert [case.expected for case in cases.values()] == ["it", "hr", cases["confirmed"].input.split()[-1]]
    assert cases["wrong"].reason == "reported failure: corrected"


def test_a_dry_run_shows_the_case_and_writes_nothing(project):
    assert "ops wrong" in project.cli("promote", "--trace", "wrong", "--dry-run").out
    assert (project.root / "cases.csv").read_text() == CASES


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "name what to promote"),
        (("row-wrong",), "there is none"),
        (("--trace", "absent"), "no trace 'absent'"),
        (("--pattern", "0123456789"), "`mine` lists the ids"),
        (("--trace", "wrong", "--to", "nightly"), "has no dataset file"),
        (("--trace", "wrong", "--expected", '{"team": ops}'), "not valid JSON"),
        (("--trace", "wrong", "--run", "x"), "Leave the rest out"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(project, arguments, message):
    assert message in refused(project, *arguments)


def test_a_label_must_be_one_that_the_graders_can_read(project):
    graders = [{"type": "match", "expected": "team"}, {"type": "fields", "expected": "fields", "missing": "empty"}]
    project.configure(production=PRODUCTION, tiers=TIERS, skills={"all": {"graders": graders}})
    for given, message in {
        "it": '{"team": ..., "fields": ...}',
        '{"taem": "it", "fields": {}}': "Did you mean 'team'",
        '{"team": "it"}': "would be graded as empty",
        '{"fields": "none"}': "cannot use it",
    }.items():
        assert message in refused(project, "--trace", "unseen", "--expected", given)


def test_a_case_that_the_target_would_refuse_is_not_added(project):
    chat = {"provider": "openai", "model": "m", "base_url": "http://127.0.0.1:1/v1", "prompt": "{{ input.subject }}"}
    project.configure(production=PRODUCTION, tiers=TIERS, target={"chat": chat})
    assert "the target cannot take it" in refused(project, "--trace", "wrong")


@pytest.mark.parametrize("source", [("logs.jsonl",), ("--date", "2026-03-02")])
def test_a_patterns_traces_become_cases(project, source):
    def session(id, request, error):
        turns = [("user", request), ("assistant", use("c", command="make")), ("user", result("c", error, True))]
        return [json.dumps(claude(*turn, session=id)) for turn in turns]

    logs = [line for n in range(3) for line in session(f"s{n}", f"Build {n} for {MAIL}", f"no rule at line {n}")]
    project.write(
        "logs.jsonl", "\n".join([*logs, *session("mute", "", "no rule at line 9"), *session("x", "Go", "full")])
    )
    project.configure(production={"files": "logs.jsonl"})
    (pattern,) = json.loads(project.cli("mine", "logs.jsonl", "--json").out)["patterns"]
    arguments = ("--pattern", pattern["id"], *source)
    assert "nothing in prime would grade it" in refused(project, *arguments)
    assert "has 4 traces" in project.cli("promote", *arguments, "--expected", "Built", "--limit", 2).out
    assert "row-mute: it has no input" in project.cli("promote", *arguments, "--expected", "Built").err
    assert {id: case.reason for id, case in promoted(project).items()} == {
        f"s{n}": f"failure pattern {pattern['id']}" for n in range(3)
    }


def test_a_secret_in_a_trace_reaches_neither_the_dataset_nor_the_screen(project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "correcthorsebattery")
    write_traffic(project, {"leak": {"body": "ops, deploy with correcthorsebattery", "fixed": "correcthorsebattery"}})
    printed = project.cli("promote", "--trace", "leak").text
    assert promoted(project)["leak"].input == "ops, deploy with [secret:SHOP_TOKEN]"
    assert "correcthorse" not in printed + (project.root / "cases.csv").read_text()
