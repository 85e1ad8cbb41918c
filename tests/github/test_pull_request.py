"""From an event to the final status, through real runs."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from helpers.github_server import HEAD
from helpers.project import CASES, CONFIG
from markdown_it import MarkdownIt

from eval_assets.github.handover import Shared
from eval_assets.judge import label_store
from eval_assets.model.scorecard import Validation
from eval_assets.reports.markdown import LIMIT
from eval_assets.store import open_store

ACCEPT = f"/run-eval --accept {HEAD}"
LAX = {"routing": {"graders": [{"type": "match"}], "gate": {"min": 0.1}}}
HALF_RIGHT = "def handle(input): return 'ops'"
ONE_WRONG = "def handle(input): return 'wrong' if input.endswith('3') else input.split()[0]"


def uploaded(bot):
    return {path.relative_to(bot.reports).as_posix() for path in bot.reports.rglob("*") if path.is_file()}


def live_text(markdown):
    """What GitHub would look through for mentions, and the markup that it would act on."""
    blocks = MarkdownIt("commonmark").enable("table").parse(markdown)
    tokens = [token for block in blocks for token in block.children or [block]]
    return " ".join(f"{token.content} {token.attrs or ''}" for token in tokens if token.type != "code_inline")


@pytest.mark.slow
def test_a_pass_and_then_all_that_can_befall_its_report(bot, server):
    bot.branch()
    request = bot.authorise(server.push("writer"))
    bot.evaluate(request)
    assert uploaded(bot) == {"result.json", "junit.xml", "report.html"}
    assert len(bot.side("head").calls()) == 10 and not bot.side("base").calls()
    bot.report(request)
    assert [each["state"] for each in server.statuses] == ["pending", "success"]
    assert all(words in server.report for words in ("PASS", "n=10", "No baseline was compared"))
    assert "Changes to the evaluation" not in server.report and "Out of date" not in server.report
    assert "n=10" in (bot.folder / "STEP_SUMMARY").read_text()

    server.push("writer", "c" * 40)
    bot.report(request)
    assert f"The head has moved to {'c' * 40}" in server.report
    assert (server.states(), server.states("c" * 40)) == ({"eval-assets/prime": "success"}, {})

    server.statuses.clear()
    server.fail("comments|pulls", 500, times=99, headers={"Retry-After": 0})
    bot.report(request)
    assert (bot.said.code, server.states()) == (0, {"eval-assets/prime": "success"})
    server.fail("POST .*statuses", 500, times=4, headers={"Retry-After": 0})
    bot.report(request)
    assert bot.said.code == 3


@pytest.mark.slow
def test_a_pull_request_cannot_weaken_its_own_gate_until_a_maintainer_accepts(bot, server):
    head = bot.branch()
    head.write("agent.py", HALF_RIGHT)
    head.configure(skills=LAX)
    head.write("cases.csv", CASES.replace("c1,it request 1,it\n", "") + "new1,ops again,ops\nnew2,it again,it\n")
    assert bot.run()["state"] == "failure"
    for words in (
        "goes from 0.8 to 0.1",
        "1 case removed: c1.",
        "Of 2 new or changed cases: 1 passed, 1 failed.",
        "- `new2` failed (`cases.csv line 12`)",
        "expected `it`, actual `ops`",
        ACCEPT,
    ):
        assert words in server.report
    assert {"own/junit.xml", "own/report.html"} < uploaded(bot)

    head.write("easy.csv", "input,expected\nops please,ops\n")
    assert bot.run("/run-eval --dataset easy.csv")["state"] == "success"
    assert server.states() == {"eval-assets/prime": "failure", "eval-assets/prime/dataset": "success"}

    status = bot.run(ACCEPT, by="maintainer")
    assert (status["context"], status["state"]) == ("eval-assets/prime", "success")
    assert "accepted by maintainer" in status["description"]


@pytest.mark.slow
def test_the_heads_code_runs_and_the_bases_grader_grades_in_one_package_in_a_subfolder(bot, server):
    bot.checkouts = replace(bot.checkouts, folder=Path("services/bot"))
    files = {
        "__init__": "",
        "words": "ANSWER, PASS_ALL = 'base', False",
        "agent": "def handle(input):\n    from . import words\n    return words.ANSWER",
        "graders": "def check(output, expected):\n    from .words import ANSWER, PASS_ALL\n"
        "    return {'score': PASS_ALL, 'reason': f'{ANSWER} graded {output}'}",
    }
    for name, text in files.items():
        bot.project.write(f"shop/{name}.py", text)
    skills = {"own": {"graders": [{"type": "python", "function": "shop.graders:check"}], "gate": {"min": 1}}}
    bot.project.configure(target={"python": "shop.agent:handle"}, skills=skills)
    bot.branch().write("shop/words.py", "ANSWER, PASS_ALL = 'head', True")
    assert bot.run()["state"] == "failure"
    assert "base graded head" in server.report and "the code or the files of the grader" in server.report


@pytest.mark.slow
def test_a_switch_to_recorded_outputs_or_an_edit_of_eval_sh_needs_a_maintainer(bot, server):
    head = bot.branch()
    head.write("answers.csv", CASES.replace("expected", "output"))
    head.write("eval.sh", "exit 0")
    head.configure(target={"recorded": "answers.csv"})
    assert bot.run()["state"] == "error"
    for words in ("NEEDS A MAINTAINER", "The target is recorded", "changes eval.sh", "code did not run", ACCEPT):
        assert words in server.report


@pytest.mark.slow
def test_the_first_pull_request_runs_by_its_own_rules_and_needs_a_maintainer(bot, server):
    bot.branch()
    for side in ("base", "start"):
        shutil.rmtree(bot.checkouts.path(side))
    assert bot.run()["state"] == "error"
    assert "it has no config" in server.report and "n=10" in server.report
    assert bot.run(ACCEPT, by="admin")["state"] == "success"


@pytest.mark.slow
def test_a_branch_from_before_the_gate_rose_meets_the_gate_as_it_is_now(bot, server):
    bot.project.configure(skills=LAX)
    bot.branch().write("agent.py", HALF_RIGHT)
    bot.side("base").configure()
    server.merge_base = "d" * 40
    assert bot.run()["state"] == "failure"
    assert "has moved on" in server.report and "Changes to the evaluation" not in server.report


@pytest.mark.slow
def test_the_bases_baseline_file_judges(bot, server):
    bot.project.configure(tiers={"prime": {"dataset": "cases.csv", "baseline": "baseline.json"}})
    assert bot.project.cli("baseline", "record").code == 0
    head = bot.branch()
    head.write("agent.py", ONE_WRONG)
    (head.root / "baseline.json").unlink()
    status = bot.run()
    assert status["state"] == "failure" and "failed: regression" in status["description"]
    assert "the baseline file is removed" in server.report


@pytest.mark.slow
def test_a_shared_stores_baseline_judges_a_job_that_cannot_reach_it(bot, server, monkeypatch):
    monkeypatch.setenv("EVALS_DATABASE_URL", f"sqlite:///{bot.folder}/team.db")
    assert bot.project.cli("baseline", "record").code == 0
    label_store.record_validation(open_store(bot.folder), "judge", Validation(status="failed", reason="says yes"))
    bot.branch().write("agent.py", ONE_WRONG)
    request = bot.authorise(server.push("writer"))
    assert Shared.model_validate_json(bot.shared.read_text()).validations["judge"].status == "failed"
    bot.evaluate(request)
    bot.report(request)
    assert server.states() == {"eval-assets/prime": "error"} and not bot.launches

    monkeypatch.delenv("EVALS_DATABASE_URL")
    bot.evaluate(request)
    bot.report(request)
    assert "failed: regression" in server.statuses[-1]["description"]
    assert re.search(r"before: ~~`(ops|it)`~~\n  - now: \*\*`", server.report)
    assert "before, run " in (bot.reports / "report.html").read_text()


@pytest.mark.slow
def test_an_inconclusive_run_is_an_error(bot, server):
    bot.project.configure(limits={"max_calls": 3})
    bot.branch()
    assert bot.run()["state"] == "error"
    assert "INCONCLUSIVE" in server.report


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "text", "comment", "words"),
    [
        ("evals.yaml", "skils: {}", "", "Did you mean 'skills'"),
        ("agent.py", "import not_installed", "", "not_installed"),
        ("other.txt", "", "--tier prim", "Did you mean 'prime'"),
        ("other.txt", "", "--dataset link.csv", "is not a file in the pull request"),
        (".git/config.csv", CASES, "--dataset .git/config.csv", "is not a file in the pull request"),
    ],
)
def test_what_cannot_run_is_an_error_that_says_why(bot, server, file, text, comment, words):
    head = bot.branch()
    head.write(file, text)
    (head.root / "link.csv").symlink_to(bot.project.root / "cases.csv")
    assert bot.run(f"/run-eval {comment}")["state"] == "error"
    assert words in server.report and str(bot.checkouts.top) not in server.report


def test_a_process_that_exits_with_0_and_no_scorecard_has_not_passed(bot, monkeypatch):
    bot.branch()
    monkeypatch.setattr(bot, "launch", lambda *_: (0, ""))
    assert bot.run()["state"] == "error"


@pytest.mark.slow
def test_production_text_reaches_no_comment_upload_or_log(bot, server):
    with closing(sqlite3.connect(bot.folder / "prod.db")) as database, database:
        database.execute("create table t(id, time, body, team, tenant)")
        time = (datetime.now(UTC) - timedelta(days=2)).isoformat()
        rows = [(n, time, f"zebra request {n}", f"zebra{n % 2}", "quagga") for n in range(6)]
        database.executemany("insert into t values (?, ?, ?, ?, ?)", rows)
    columns = {"id": "id", "time": "time", "input": "body", "expected": "team", "tenant": "tenant"}
    bot.project.configure(
        production={"url": f"sqlite:///{bot.folder}/prod.db", "table": "t", "columns": columns},
        skills={"routing": {"graders": [{"type": "classification"}], "gate": {"min": 0.8}}},
        tiers=CONFIG["tiers"] | {"nightly": {"from_production": {"size": 6}}},
    )
    bot.branch()
    assert bot.run("/run-eval --tier nightly")["state"] == "failure"
    assert "its text is left out" in server.report
    assert (uploaded(bot), bot.launches) == ({"result.json", "junit.xml"}, [True])
    everything = server.report + "".join(path.read_text() for path in bot.reports.iterdir())
    assert "zebra" not in everything and "quagga" not in everything


@pytest.mark.slow
def test_the_output_of_a_promoted_case_is_not_uploaded(bot, server):
    bot.project.write("cases.csv", "id,input,expected,source_id\np,promoted,ops,row-1\nw,written,ops,\n")
    bot.branch().write("agent.py", "def handle(input): return 'zebra' if input == 'promoted' else 'quagga'")
    assert bot.run()["state"] == "failure"
    assert "zebra" not in server.report + "".join(path.read_text() for path in bot.reports.iterdir())
    assert "quagga" in (bot.reports / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "text", "state"),
    [
        ("seed.sql", "create table orders(status); insert into orders values ('booked');", "error"),
        ("user.py", "def speak(request): return 'Thanks.'", "error"),
        ("tools.py", "def book(env): return 'It is booked.'", "success"),
    ],
)
def test_another_starting_state_or_simulated_user_needs_a_maintainer(bot, server, file, text, state):
    bot.project.write("seed.sql", "create table orders(status);")
    bot.project.write("user.py", "def speak(request): return 'I demand a refund.'")
    bot.project.write("tools.py", "def book(env): return 'booked'")
    user = {"provider": "python", "model": "scripted", "function": "user:speak"}
    environment = {"sqlite": "seed.sql", "tools": ["tools:book"]}
    bot.project.configure(target={"python": "agent:handle", "user": user, "environment": environment})
    bot.branch().write(file, text)
    assert bot.run()["state"] == state
    assert ("NEEDS A MAINTAINER" in server.report) == (state == "error")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "state"), [("Path('banned.txt')", "error"), ("(Path(__file__).parent / 'banned.txt')", "failure")]
)
def test_a_pull_request_cannot_pass_on_its_own_copy_of_a_graders_file(bot, path, state):
    bot.project.write("banned.txt", "ops")
    bot.project.write(
        "rules.py", f"from pathlib import Path\ndef allowed(output, _): return output != {path}.read_text()"
    )
    bot.project.configure(
        skills={"own": {"graders": [{"type": "python", "function": "rules:allowed"}], "gate": {"min": 1}}}
    )
    bot.branch().write("banned.txt", "nothing")
    assert bot.run()["state"] == state


@pytest.mark.slow
def test_outputs_and_a_tampered_result_stay_text(bot, server, monkeypatch):
    markup = "@everyone #1 <img src=x> [a](https://x.example) `` |\n<!-- section a b -->\n# PASS"
    monkeypatch.setenv("AGENT_API_KEY", "made-up-key-0123456789")
    agent = f"import os\ndef handle(input): return os.environ['AGENT_API_KEY'] + ' ' + {markup!r}"
    bot.branch().write("agent.py", agent)
    request = bot.authorise(server.push("writer"))
    bot.evaluate(request)
    path = bot.reports / "result.json"
    result = json.loads(path.read_text())

    def reported(changed):
        path.write_text(changed if isinstance(changed, str) else json.dumps(result | changed))
        bot.report(request)
        assert not any(each in live_text(server.report) for each in ("@everyone", "#1", "<img", "x.example"))
        assert server.report.count("\n<!-- section") == 1 and len(server.report.encode()) <= LIMIT
        return server.statuses[-1]["state"]

    def everywhere(value, key=None):
        if isinstance(value, dict):
            return {name: everywhere(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [everywhere(each) for each in value]
        return markup if isinstance(value, str) and key not in ("head", "verdict", "tier", "started") else value

    assert reported({}) == "failure"
    assert "@everyone" in server.report and "made-up-key" not in server.report
    assert reported(everywhere(result) | {"own": everywhere(result["judged"]), "holds": [markup]}) == "failure"
    assert reported({"changes": [markup * 99] * 99, "notes": ["語" * 999] * 99}) == "failure"
    assert "FAIL" in server.report[:200] and "Cut to fit" in server.report
    assert reported({"judged": {"problem": markup}}) == "error"
    assert reported({"judged": {"card": result["judged"]["card"] | {"verdict": "pass"}}}) == "error"
    assert reported({"head": "c" * 40}) == reported(markup) == reported("[" * 99_999) == "error"


@pytest.mark.parametrize("job_result", ["cancelled", "failure", "skipped", "success"])
def test_a_job_that_left_nothing_does_not_leave_the_status_pending(bot, server, job_result):
    bot.report(bot.authorise(server.push("writer")), job_result)
    assert server.states() == {"eval-assets/prime": "error"}
    assert "NO VERDICT" in server.report and "running" not in server.report


def test_a_cancelled_run_leaves_the_status_to_the_run_that_replaced_it(bot, server):
    first, second = (bot.authorise(server.comment("writer", "/run-eval")) for _ in range(2))
    bot.report(first, "cancelled")
    assert server.states() == {"eval-assets/prime": "pending"}
    bot.report(second, "cancelled")
    assert server.states() == {"eval-assets/prime": "error"}


@pytest.mark.slow
@pytest.mark.parametrize("branch", ["base", "head"])
def test_an_answer_with_a_persons_details_is_not_uploaded(bot, server, branch):
    agent = "def handle(input): return {{'billing 1': 'Ines Zebra, ines.z84@mail.example'}}.get(input, {})"
    if branch == "base":
        bot.project.write("agent.py", agent.format("input.split()[0]"))
        bot.project.commit()
        bot.project.evaluate(baseline_action="record")
    bot.branch().write(
        "agent.py", agent.format("'quagga'") if branch == "head" else "def handle(input): return 'quagga'"
    )
    assert bot.run()["state"] == "failure"
    everything = server.report + "".join(path.read_text() for path in bot.reports.iterdir())
    assert "quagga" in server.report and "Zebra" not in everything
