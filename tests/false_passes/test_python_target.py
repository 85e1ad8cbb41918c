"""A Python target behaves as it does alone, cannot choose the exit code, and loses nothing of its output."""

import json
import os
import pty
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from faults.launching import Launched
from helpers.project import wait_for

import eval_assets

RIGHT, WRONG = "input.split()[0]", "'nobody'"
twins = pytest.mark.parametrize(("answer", "code"), [(RIGHT, 0), (WRONG, 1)], ids=["healthy", "broken"])


def agent(project, body="pass", *, top="", answer=RIGHT, kind="def"):
    lines = [
        "import asyncio, atexit, contextlib, ctypes, io, multiprocessing, os, pathlib, signal, sqlite3, sys",
        "import tempfile, threading, time",
        "HERE = pathlib.Path(__file__).parent",
        textwrap.dedent(top),
        f"{kind} handle(input, ctx):",
        textwrap.indent(textwrap.dedent(body), "    "),
        f"    return {answer}",
    ]
    project.write("agent.py", "\n".join(lines))


def trials(project):
    (file,) = project.root.glob(".evals/runs/*/trials.jsonl")
    return [json.loads(line) for line in file.read_text().splitlines()]


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    try:
        return stat.read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("top", "body", "cause"),
    [
        ("", "os._exit(0)", "exited with code 0"),
        ("", "os._exit(1)", "exited with code 1"),
        ("os._exit(0)", "pass", "exited with code 0"),
        # C's `exit` tears down libraries that other threads still use, so the process may crash on its way out.
        ("", "ctypes.CDLL(None).exit(0)", "before it had finished"),
        ("", "threading.Thread(target=os._exit, args=[0]).start(); time.sleep(60)", "exited with code 0"),
        ("", "os.execvp('true', ['true'])", "exited with code 0"),
        ("", "ctypes.string_at(0)", "signal 11"),
        ("", "os.abort()", "signal 6"),
        ("", "os.kill(os.getpid(), signal.SIGKILL)", "signal 9"),
    ],
)
def test_a_process_that_dies_gives_no_verdict(project, top, body, cause):
    agent(project, body, top=f"import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n{top}")
    died = Launched(project, "run", "--job-id", "j")
    assert died.code == 3, died.text
    assert cause in died.text and (top or "--job-id j" in died.text)


@pytest.mark.slow
def test_a_run_whose_process_died_resumes(project):
    agent(project, "if ctx.case_id == 'c9' and (HERE / 'die').exists(): os._exit(0)")
    die = project.write("die", "")
    with project.start("--job-id", "j", "--concurrency", "1") as process:
        assert process.wait() == 3
    die.unlink()
    Launched(project, "run", "--job-id", "j").expect(0)
    assert project.card("j")["trials"]["completed"] == 10


@pytest.mark.slow
@twins
def test_an_exit_hook_cannot_change_the_verdict(project, answer, code):
    agent(project, top=f"atexit.register(os._exit, {1 - code})", answer=answer)
    with project.start() as process:
        printed = process.communicate()[0]
    assert process.returncode == code, printed


@pytest.mark.slow
def test_a_grader_cannot_choose_the_exit_code_either(project):
    project.write("grader.py", "import os\ndef grade(output, expected): os._exit(0)")
    project.configure(skills={"s": {"graders": [{"type": "python", "function": "grader:grade"}], "gate": {"min": 1}}})
    Launched(project, "run").expect(3)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["kill -9", "Ctrl-C", "SIGTERM to the group"])
def test_stopping_the_command_stops_the_target(project, how):
    agent(project, "(HERE / 'tmp').write_text(str(os.getpid())); (HERE / 'tmp').rename(HERE / 'pid'); time.sleep(300)")
    ours, theirs = pty.openpty()
    with project.start(
        "--concurrency", "1", stdin=theirs, stdout=theirs, preexec_fn=lambda: os.login_tty(0)
    ) as process:
        wait_for((project.root / "pid").exists)
        if how == "kill -9":
            process.kill()
        elif how == "Ctrl-C":
            os.write(ours, b"\x03")
        else:
            os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(60) == (-9 if how == "kill -9" else 3)
    wait_for(lambda: not is_running(int((project.root / "pid").read_text())), 20)
    os.close(ours)
    os.close(theirs)


@pytest.mark.slow
def test_in_the_users_own_process_an_exit_crashes_the_trial(project):
    real = os._exit
    agent(project, "os._exit(0)")
    card = eval_assets.run(project.config)
    assert (card.verdict, card.trials.crashed, os._exit) == ("fail", 10, real)


@pytest.mark.slow
@pytest.mark.parametrize(("top", "code"), [("", 0), ("os._exit(0)", 3), ("atexit.register(os._exit, 0)", 3)])
def test_in_the_users_own_process_an_exit_outside_a_trial_is_code_3(project, top, code):
    agent(project, top=top)
    script = [sys.executable, "-c", "import eval_assets as e; e.assert_passed(e.run())"]
    assert subprocess.run(script, cwd=project.root, capture_output=True).returncode == code


NEEDS_THE_MAIN_THREAD = """
    db.execute("SELECT 1")
    signal.signal(signal.SIGALRM, signal.signal(signal.SIGALRM, print))
    asyncio.run(asyncio.sleep(0.03 * (ctx.case_id == "c1")))
"""
SQLITE = "db = sqlite3.connect(':memory:')"


@pytest.mark.slow
@twins
def test_at_concurrency_1_the_target_and_the_grader_are_on_the_main_thread(project, answer, code):
    agent(project, NEEDS_THE_MAIN_THREAD, top=SQLITE, answer=answer)
    graders = [{"type": "python", "function": "grader:grade"}, {"type": "match"}]
    project.write("grader.py", f"import sqlite3\n{SQLITE}\ndef grade(a, b): return bool(db.execute('SELECT 1'))")
    project.configure(skills={"s": {"graders": graders, "gate": {"min": 1}}}, limits={"concurrency": 1})
    result = project.cli("run")
    assert result.code == code, result.text
    assert project.card()["trials"]["completed"] == 10


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_at_concurrency_1_the_environment_and_its_tools_are_there_too(project, kind):
    environment = f"""
        {SQLITE}
        def world():
            def look(): return db.execute("SELECT 1").fetchall()
            look()
            yield {{"tools": [look], "state": look}}
    """
    agent(project, "ctx.tools['look'](); db.execute('SELECT 1')", top=environment, kind=kind)
    project.configure(target={"python": "agent:handle", "environment": "agent:world"}, limits={"concurrency": 1})
    result = project.cli("run")
    assert result.code == 0, result.text
    assert [trial["error"] for trial in trials(project)] == [None] * 10


@pytest.mark.slow
@pytest.mark.parametrize("body", ["db.execute('SELECT 1')", "signal.signal(signal.SIGALRM, print)"])
def test_at_a_higher_concurrency_the_cure_is_named(project, body):
    agent(project, body, top=SQLITE)
    result = project.cli("run")
    assert result.code == 2 and "limits.concurrency: 1" in result.err, result.text


@pytest.mark.slow
@pytest.mark.parametrize(
    "hang",
    [
        "time.sleep(600)",
        pytest.param("while True: pass", marks=pytest.mark.slow),
        pytest.param("while True:\n  try: time.sleep(600)\n  except BaseException: pass", marks=pytest.mark.slow),
    ],
)
def test_on_the_main_thread_the_time_out_still_holds(project, hang):
    agent(project, f"db.execute('SELECT 1')\nif ctx.case_id == 'c3':\n {hang}", top=SQLITE)
    project.configure(limits={"concurrency": 1, "timeout": 0.5})
    assert project.cli("run").code == 0
    assert [trial["error"] for trial in trials(project) if trial["error"]] == ["timed out after 0.5 s"]


@pytest.mark.slow
def test_a_call_that_is_stuck_in_native_code_ends_the_command_and_the_run_resumes(project):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    agent(project, f"db.execute({endless!r} if ctx.case_id == 'c3' else 'SELECT 1')", top=SQLITE)
    project.configure(limits={"concurrency": 1, "timeout": 0.5})
    assert "stuck in native code" in Launched(project, "run", "--job-id", "j").expect(3).text
    Launched(project, "run", "--job-id", "j").expect(0)
    assert project.card("j")["trials"]["crashed"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "concurrency", "answer", "code"),
    [("fork", 1, RIGHT, 0), ("fork", 32, RIGHT, 0), ("fork", 32, WRONG, 1), ("spawn", 1, RIGHT, 0)],
)
def test_a_target_may_use_a_pool_of_processes(project, method, concurrency, answer, code):
    body = f"""
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            pool.apply_async(time.sleep, [600])
            assert pool.map(double, [1, 2]) == [2, 4]
    """
    agent(project, body, top="def double(n): return 2 * n", answer=answer)
    with project.start("--concurrency", concurrency) as process:
        printed = process.communicate(timeout=300)[0]
    assert process.returncode == code, printed
    assert project.card()["trials"]["completed"] == 10


@pytest.mark.slow
@twins
def test_a_target_that_changes_folder_keeps_it_and_moves_nothing_else(project, answer, code, monkeypatch):
    project.write("data/deeper/marker", "")
    body = "assert os.path.exists('deeper') or os.path.exists('marker'); os.chdir(HERE / 'data/deeper')"
    agent(project, body, top="os.chdir('data')", answer=answer)
    monkeypatch.setenv("EVALS_HOME", "state")
    result = project.cli("run", "--config", "evals.yaml", "--out", "out", "--concurrency", "1")
    assert result.code == code and "routing" in result.out, result.text
    assert json.loads((project.root / "out/scorecard.json").read_text())["trials"]["completed"] == 10
    assert [path.name for path in (project.root / "data").rglob("*")] == ["deeper", "marker"]


@pytest.mark.slow
def test_calls_that_each_work_in_their_own_folder_do_not_mix(project):
    body = """
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            pathlib.Path("input").write_text(input)
            time.sleep(0.05)
            input = pathlib.Path("input").read_text()
    """
    agent(project, body)
    result = project.cli("run")
    assert result.code == 0 and "one at a time" in result.err, result.text
    assert project.card()["skills"]["routing"]["passed"] == 10


@pytest.mark.slow
@twins
def test_calls_at_once_each_capture_their_own_stdout(project, answer, code):
    body = f"""
        with contextlib.redirect_stdout(io.StringIO()) as captured:
            all_here.wait(60)
            print({answer})
            all_here.wait(60)
    """
    agent(project, body, top="all_here = threading.Barrier(10)", answer="captured.getvalue().strip()")
    result = project.cli("run")
    assert result.code == code and "routing" in result.out, result.text
    assert project.card()["skills"]["routing"]["passed"] == (0 if code else 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("sys.stdout = open(HERE / 'log', 'w')", "print('noise', flush=True)"),
        ("os.dup2(os.open(HERE / 'log', os.O_WRONLY | os.O_CREAT), 1)", "print('noise', flush=True)"),
        ("sys.stdout = io.TextIOWrapper(sys.stdout.detach())", "print()"),
        ("", "sys.stdout = sys.stderr = None"),
        ("", "sys.stdout.close(); sys.stderr.close()"),
        ("os.close(1)", "pass"),
    ],
)
def test_the_scorecard_is_printed_whatever_the_target_does_to_stdout(project, top, body):
    agent(project, body, top=top)
    printed = Launched(project, "run").expect(0).text
    assert "routing" in printed and "noise" not in printed
    assert "log" not in top or (project.root / "log").read_text().count("noise") == 10


@pytest.mark.slow
@twins
@pytest.mark.parametrize("block", ["time.sleep(0.2)", "await asyncio.gather(block())"])
def test_an_async_target_that_blocks_has_its_own_latency_and_no_time_out(project, block, answer, code):
    body = f"await asyncio.sleep(0.01); {block}; await asyncio.sleep(0.01)"
    agent(project, body, top="async def block(): time.sleep(0.2)", answer=answer, kind="async def")
    project.configure(limits={"timeout": 1})
    result = project.cli("run")
    assert result.code == code and "blocks the event loop" in result.err, result.text
    assert [0.2 < trial["latency"] < 1 for trial in trials(project)] == [True] * 10


@pytest.mark.slow
@pytest.mark.parametrize(("last_digit", "code"), [(9, 0), (8, 1)])
def test_an_output_is_graded_with_all_its_names_and_digits(project, last_digit, code):
    top = "import collections, datetime, decimal, pandas\nBill = collections.namedtuple('Bill', 'id due parts tip')"
    answer = (
        f"Bill(decimal.Decimal('123456789012345678{last_digit}'), datetime.timedelta(days=2), "
        "pandas.Series({'tea': 2}), float('nan'))"
    )
    agent(project, top=top, answer=answer)
    expected = {"id": 1234567890123456789, "due": "P2D", "parts": {"tea": 2}, "tip": None}
    project.write("cases.jsonl", json.dumps({"id": "a", "input": "x", "expected": expected}))
    project.configure(tiers={"prime": {"dataset": "cases.jsonl"}})
    result = project.cli("run")
    assert result.code == code, result.text
    assert trials(project)[0]["output"] == expected | {"id": 1234567890123456780 + last_digit}


@pytest.mark.parametrize(("report", "verdict"), [("ctx.report(input_tokens=9)", "pass"), ("pass", "inconclusive")])
def test_a_target_that_has_stopped_calling_its_model_is_not_measured(project, report, verdict):
    agent(project, "ctx.report(input_tokens=40, output_tokens=5)")
    project.evaluate(baseline_action="record")
    agent(project, report)
    assert project.evaluate().verdict == verdict
