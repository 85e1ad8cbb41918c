"""The main job, through the real command."""

import json
import re
import sqlite3
import subprocess
import sys
import xml.etree.ElementTree as ET
from contextlib import closing

import pytest
from helpers.project import AGENT, CASES


@pytest.mark.slow
def test_a_passing_run_writes_every_report(project):
    result = project.cli("cases.csv", "--max-time", "300", "--job-id", "123X", "--out", "out")
    assert result.code == 0, result.text
    assert result.err == ""
    out = project.root / "out"
    card = json.loads((out / "scorecard.json").read_text())
    assert (card["eval_run_id"], card["verdict"], card["run"]["ad_hoc"]) == ("123X", "pass", False)
    assert card["trials"].items() >= {"planned": 10, "completed": 10, "crashed": 0, "unreached": 0}.items()
    routing = card["skills"]["routing"]
    assert (routing["passed"], routing["failed"], routing["ungraded"], routing["score"]["n"]) == (10, 0, 0, 10)
    assert card["cost"]["usd"] is None
    lines = [json.loads(line) for line in (out / "trials.jsonl").read_text().splitlines()]
    assert {(line["case_id"], line["trial"], line["output"]) for line in lines} >= {("c0", 0, "ops"), ("c1", 0, "it")}
    assert ET.parse(out / "junit.xml").find(".//testcase") is not None
    assert (out / "report.md").exists() and (out / "report.html").exists()


@pytest.mark.slow
def test_a_failed_gate_exits_1_and_names_skill_and_cases(project):
    project.write("agent.py", "def handle(input): return 'ops'")
    result = project.cli()
    assert result.code == 1
    assert "routing" in result.out and "c1" in result.out


@pytest.mark.slow
def test_what_was_not_measured_exits_3(project):
    project.write("grader.py", "def grade(output, expected): raise KeyError('x')")
    project.configure(skills={"s": {"graders": [{"type": "python", "function": "grader:grade"}], "gate": {"min": 0.5}}})
    result = project.cli()
    assert result.code == 3
    skill = project.card()["skills"]["s"]
    assert (skill["passed"], skill["failed"], skill["ungraded"], skill["score"]["value"]) == (0, 0, 10, None)


@pytest.mark.slow
def test_a_custom_grader_with_impossible_scores_is_ungraded_and_the_json_stays_valid(project):
    project.write("cases.csv", "input\n1\n0\nnan\ninf\n-1.5\n")
    project.write("grader.py", "def grade(output, expected): return float(output)")
    project.configure(skills={"s": {"graders": [{"type": "python", "function": "grader:grade"}]}})
    project.cli("--out", "out")
    card = json.loads((project.root / "out/scorecard.json").read_text(), parse_constant=pytest.fail)
    assert [card["skills"]["s"][count] for count in ("passed", "failed", "ungraded")] == [1, 1, 3]


@pytest.mark.slow
def test_crashes_and_a_function_that_never_returns_count_as_crashed(project):
    project.write(
        "agent.py",
        """
        import threading
        def handle(input, ctx):
            if ctx.case_id == "c0": raise ValueError("boom")
            if ctx.case_id == "c1": threading.Event().wait()
            return input.split()[0]
        """,
    )
    project.configure(limits={"timeout": 2})
    with project.start() as process:
        assert process.wait(120) == 1
    assert project.card()["trials"]["crashed"] == 2
    assert project.gates() == {"routing": "pass", "crash_rate": "fail"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("cases.csv", "id,input,expected\n", ["cases.csv", "0"]),
        ("cases.csv", CASES.replace("expected", "answer"), ["expected", "skills.routing"]),
        ("cases.csv", CASES + "c0,again,ops\n", ["line 12", "line 2"]),
        ("cases.csv", CASES + "c99,,ops\n", ["line 12"]),
        ("cases.csv", CASES + 'c99,x,{"team":"ops","n":2}\n', ["cases.csv", "line 12", "quot"]),
        ("agent.py", "import no_such_module", ["cannot import 'agent'", "no_such_module"]),
        ("evals.yaml", "target: {pyton: 'agent:handle'}", ["line 1", "Did you mean 'python'"]),
    ],
)
def test_bad_input_exits_2_before_any_call(project, file, text, words):
    project.write(file, text)
    result = project.cli()
    assert result.code == 2, result.text
    assert all(word in result.err for word in words), result.err
    assert "Traceback" not in result.text
    assert project.calls() == []
    assert "No runs" in project.cli("runs").out


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["missing.csv"],
        ["--tier", "prim"],
        ["--job-id", "../up"],
        ["--max-time", "nan"],
        ["--trials", "1001"],
        ["--trials", "0"],
        ["--date", "2026-01-01"],
        ["--baseline", "nope"],
        ["--config", "nope.yaml"],
        ["--out", "agent.py"],
        ["--no-such-flag"],
        ["rnus"],
        ["show", "nope"],
    ],
    ids=" ".join,
)
def test_bad_arguments_exit_2(project, arguments):
    result = project.cli(*arguments)
    assert (result.code, project.calls()) == (2, []), result.text


@pytest.mark.slow
def test_a_refused_run_leaves_no_older_verdict_in_out(project):
    project.cli("--out", "out")
    project.write("cases.csv", "input,expected\n")
    assert project.cli("--out", "out").code == 2
    assert not (project.root / "out/scorecard.json").exists()


@pytest.mark.slow
def test_a_fault_of_the_harness_exits_neither_0_nor_1(project):
    project.cli("runs")
    with closing(sqlite3.connect(project.root / ".evals/results.db")) as database:
        database.execute("DROP TABLE eval_grades")
    result = project.cli()
    assert result.code == 3
    assert "no verdict" in result.err


@pytest.mark.slow
def test_paths_resolve_from_the_configs_folder(project, tmp_path):
    command = [sys.executable, "-m", "eval_assets", "--config", project.config]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


@pytest.mark.slow
def test_reading_results_traces_a_case_and_does_not_import_dagster(project):
    commit = project.commit()
    project.cli("--job-id", "first")
    project.config.write_text("broken: [")
    assert re.search(r"first +pass +1\.000 n=10 +prime", project.cli("runs").out)
    script = "import sys; from eval_assets.cli import invoke\n"
    commands = ("runs", "show first", "show first --case c3", "compare first first")
    script += f"codes = [invoke(line.split()) for line in {commands}]\n"
    script += "print(codes[:3], 'dagster' in sys.modules)"
    shown = subprocess.run([sys.executable, "-c", script], cwd=project.root, capture_output=True, text=True).stdout
    assert shown.endswith("[0, 0, 0] False\n")
    for part in ("cases.csv line 5", commit[:8], project.card("first")["run"]["dataset_digest"][:8], "match"):
        assert part in shown


@pytest.mark.slow
def test_an_async_client_of_the_users_keeps_its_event_loop(project):
    project.write(
        "agent.py",
        """
        import asyncio
        loops = set()
        async def handle(input):
            loops.add(asyncio.get_running_loop())
            assert len(loops) == 1
            return input.split()[0]
        """,
    )
    assert project.cli("baseline", "record").code == 0
    assert "50/50" in project.cli("baseline", "show").out


@pytest.mark.slow
def test_a_leaked_key_fails_its_grader_and_reaches_no_file(project, monkeypatch):
    key = "sk-test-9f8e7d6c5b4a3210"
    monkeypatch.setenv("VENDOR_API_KEY", key)
    project.write("agent.py", AGENT.replace("input.split()[0]", "__import__('os').environ['VENDOR_API_KEY']"))
    grader = {"type": "includes", "value": "${VENDOR_API_KEY}", "negate": True}
    project.configure(skills={"discreet": {"graders": [grader], "gate": {"min": 1}}})
    result = project.cli()
    assert result.code == 1
    assert key not in result.text
    assert [path for path in project.root.rglob("*") if path.is_file() and key.encode() in path.read_bytes()] == []


@pytest.mark.slow
def test_a_teams_own_datasets_package_does_not_break_reference_metrics(project):
    project.write("datasets/__init__.py", "TEAMS = ['ops', 'it']")
    project.write("evaluate.py", "raise SystemExit('a script of the team')")
    project.write("agent.py", "import datasets\ndef handle(input): return datasets.TEAMS[int(input[-1]) % 2]")
    project.configure(skills={"close": {"graders": [{"type": "rouge_l", "threshold": 1}], "gate": {"min": 1}}})
    with project.start() as process:
        assert process.wait(300) == 0, process.stdout.read()


@pytest.mark.slow
def test_one_column_mapping_serves_a_tier_whose_file_has_our_names(project):
    project.configure(columns={"input": "text", "expected": "domain"})
    assert project.cli().code == 0
    project.write("cases.csv", CASES.replace("expected", "domain"))
    assert "no column 'text'" in project.cli().err


def test_a_file_name_that_is_not_utf8_is_bad_input(project):
    result = project.cli("run", "donn\udce9es.csv")
    assert (result.code, "not UTF-8" in result.err) == (2, True)
