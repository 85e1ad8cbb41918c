"""Real workers on a real Postgres. Each start costs seconds, so a test follows one pair through several runs."""

import os
import signal
from collections import Counter

import dagster as dg
import psycopg2
import pytest
from helpers.model_server import Answer, ModelServer
from helpers.postgres import PASSWORD
from helpers.project import CHECKOUT, Project, wait_for

from eval_assets.definitions import build_definitions
from eval_assets.defs.workers import coordinator
from eval_assets.defs.workers.heartbeats import live_heartbeats
from eval_assets.store import open_store

pytest.importorskip("dagster_celery", reason="needs the celery extra")
pytestmark = pytest.mark.slow

# Wrong on every fifth case, and crashes on one. While the file `hold` exists, second trials do not end.
AGENT = """
import asyncio, os
import celery
from pathlib import Path

own_app = celery.Celery()

async def handle(input, ctx):
    here = Path(__file__).parent
    with (here / "calls.log").open("a") as log:
        print(ctx.eval_run_id, os.getpid(), ctx.case_id, ctx.trial, file=log)
    while ctx.trial and (here / "hold").exists():
        await asyncio.sleep(0.05)
    while ctx.eval_run_id == "spread" and len(set((here / "calls.log").read_text().split()[1::4])) < 2:
        await asyncio.sleep(0.05)  # or one worker may be quick enough to take both shards
    team, number = input.split()
    if number == "7":
        raise ValueError("no seven")
    return team if int(number) % 5 else "nobody"
"""
CASES = "id,input,expected\n" + "".join(f"c{n},{team} {n},{team}\n" for n, team in enumerate(["ops", "it"] * 10))
PLAN = {(f"c{n}", str(trial)) for n in range(20) for trial in range(2)}
COUNTED = {"planned": 40, "completed": 38, "crashed": 2, "unreached": 0}
ROUTING = {"graders": [{"type": "match"}], "gate": {"min": 0.7}}
TIERS = {"prime": {"dataset": "cases.csv", "trials": 2}}


@pytest.fixture
def start(project, postgres_url, monkeypatch):
    """Starts a command in the background. A worker's output is kept in `worker.log`."""
    monkeypatch.setenv("EVALS_DATABASE_URL", postgres_url)
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://")  # the target's own application may have set these
    monkeypatch.setenv("CELERY_RESULT_BACKEND", "cache+memory://")
    project.write("agent.py", AGENT)
    project.write("cases.csv", CASES)
    project.configure(skills={"routing": ROUTING}, tiers=TIERS, limits={"concurrency": 5})
    log_file, started = project.write("worker.log", ""), []

    def start(*arguments, checkout=project):
        with log_file.open("a") as log:
            started.append(checkout.start(*arguments, **({"stdout": log} if arguments == ("worker",) else {})))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
    print(log_file.read_text())


def names(project):
    return live_heartbeats(open_store(project.root / ".evals"))


def wait_until_idle(project, workers):
    wait_for(lambda: names(project) == ["worker idle"] * workers)


def calls(project, run):
    """The process, case and trial of each call."""
    return [(int(pid), case, trial) for id_, pid, case, trial in map(str.split, project.calls()) if id_ == run]


def held(project, run):
    return [call for call in calls(project, run) if call[2] == "1"]


def query(url, statement):
    connection = psycopg2.connect(url)
    try:
        cursor = connection.cursor()
        cursor.execute(statement)
        return cursor.fetchall()
    finally:
        connection.close()


def test_two_workers_give_the_scorecard_of_one_process_within_its_limits(project, start, postgres_url):
    def judge(request):
        verdict = "incorrect" if "nobody" in request.prompt else "correct"
        return Answer({"reasoning": "read", "verdict": verdict}, delay=0.3)

    workers = [start("worker"), start("worker")]
    with ModelServer(judge) as server:
        skills = {"routing": ROUTING, "tone": {"graders": [{"type": "judge", "rubric": "It names a team."}]}}
        sections = {"skills": skills, "tiers": TIERS, "judge": server.spec()}
        project.configure(**sections, limits={"concurrency": 5, "workers": True})
        wait_until_idle(project, 2)
        spread = project.cli("run", "--job-id", "spread")
        assert spread.code == 0, spread.text
        assert server.requests and server.peak <= 5
        assert project.cli("run", "--job-id", "alone", "--no-workers").code == 0

        # A verdict costs a cent. Judging stops at ten, and the graders in code are not held up.
        server.requests.clear()
        skills["tone"]["graders"][0]["rubric"] = "It names one team."
        sections["judge"] = server.spec(price={"input": 1000, "output": 0})
        project.configure(**sections, limits={"max_usd": 0.1, "workers": True})
        project.cli("regrade", "spread", "--job-id", "dollars")
        assert len(server.requests) == 10
        assert project.card("dollars")["skills"]["routing"]["ungraded"] == 0

    one, two = project.card("alone"), project.card("spread")
    assert two["trials"].items() >= COUNTED.items()
    for part in ("verdict", "trials", "skills", "gates"):
        assert two[part] == one[part]
    assert Counter(pid for pid, *_ in calls(project, "spread")) == {worker.pid: 20 for worker in workers}
    assert {pid for pid, *_ in calls(project, "alone")} == {os.getpid()}

    # Shards of 11 and 10 cases need 22 and 20 calls, and get 21 each at first.
    project.write("cases.csv", CASES + "c20,ops 21,ops\n")
    project.configure(skills={"routing": ROUTING}, tiers=TIERS, limits={"max_calls": 42})
    assert project.cli("run", "--job-id", "budget", "--workers").code == 0
    assert (len(calls(project, "budget")), project.card("budget")["trials"]["unreached"]) == (42, 0)

    for worker in workers:
        worker.terminate()
    assert [worker.wait(60) for worker in workers] == [0, 0]
    tables = [name for (name,) in query(postgres_url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    assert {"kombu_message", "celery_taskmeta", "event_logs", "runs"} <= set(tables)
    stored = str([query(postgres_url, f"SELECT t::text FROM {table} t") for table in tables])
    for text in (stored, spread.text, (project.root / "worker.log").read_text()):
        assert PASSWORD not in text and PASSWORD.encode().hex() not in text


def test_a_run_finishes_after_a_worker_is_killed(project, start, postgres_url):
    hold = project.write("hold", "")
    doomed, survivor = start("worker"), start("worker")
    wait_until_idle(project, 2)
    run = start("run", "--job-id", "r", "--workers")
    wait_for(lambda: len(held(project, "r")) == 5)
    in_flight = [(case, trial) for pid, case, trial in held(project, "r") if pid == doomed.pid]
    doomed.kill()
    hold.unlink()
    output, _ = run.communicate(timeout=180)

    assert run.returncode == 0, output
    assert "Launching again" in output
    assert project.card("r")["trials"].items() >= COUNTED.items()
    assert in_flight and Counter(call[1:] for call in calls(project, "r")) == Counter([*PLAN, *in_flight])
    assert query(postgres_url, "SELECT calls >= 40 + 2 FROM eval_runs") == [(True,)]
    assert survivor.poll() is None


def test_shards_stop_with_their_launch_and_a_run_outlasts_a_restart_of_postgres(project, start, postgres, postgres_url):
    hold = project.write("hold", "")
    worker = start("worker")
    wait_until_idle(project, 1)

    # A second run's task waits behind the first run's, and is never started once its coordinator is dead.
    first = start("run", "--job-id", "first", "--workers")
    wait_for(lambda: len(held(project, "first")) == 5)
    queued = start("run", "--job-id", "queued", "--workers")
    wait_for(lambda: query(postgres_url, "SELECT 1 FROM kombu_message WHERE visible"))
    queued.kill()
    first.send_signal(signal.SIGTERM)
    assert "--job-id first" in first.communicate(timeout=60)[0]
    assert first.returncode == 3
    wait_for(lambda: query(postgres_url, "SELECT count(*) FROM celery_taskmeta WHERE status != 'STARTED'") == [(2,)])
    wait_until_idle(project, 1)
    assert (len(calls(project, "first")), calls(project, "queued")) == (25, [])

    timed = project.cli("run", "--job-id", "first", "--workers", "--max-time", "6")
    assert timed.code == 3, timed.text
    assert project.card("first")["trials"]["unreached"] == 20
    assert project.card("first")["skills"]["routing"]["passed"] == 15
    assert query(postgres_url, "SELECT count(*) FROM runs WHERE status = 'STARTED'") == [(0,)]

    before = len(held(project, "first"))
    resumed = start("run", "--job-id", "first", "--workers")
    wait_for(lambda: len(held(project, "first")) == before + 5)
    postgres.stop()
    postgres.start()
    hold.unlink()
    output, _ = resumed.communicate(timeout=180)
    assert resumed.returncode == 0, output
    assert project.card("first")["trials"].items() >= COUNTED.items()
    assert worker.poll() is None


def test_a_run_is_refused_with_no_worker_or_one_on_other_code(project, start, tmp_path, monkeypatch):
    project.write("dagster.yaml", (CHECKOUT / "deploy" / "dagster.yaml").read_text())
    project.configure(skills={"routing": ROUTING}, tiers=TIERS, alerts={"webhook": "http://127.0.0.1:9/hook"})
    other = Project(tmp_path / "other")
    other.write("agent.py", AGENT.replace("nobody", "somebody"))
    other.configure(skills={"routing": {"graders": [{"type": "match", "negate": True}]}}, tiers=TIERS)
    from eval_assets.defs.workers.broker import shard_instance

    definitions, cursor = build_definitions(project.config), [None]

    def alerts_of_one_tick(instance):
        context = dg.build_sensor_context(instance, cursor=cursor[0], definitions=definitions)
        result = definitions.resolve_sensor_def("eval_alert").evaluate_tick(context)
        cursor[0] = result.cursor
        return result.run_requests

    with shard_instance(open_store(project.root / ".evals")) as instance:
        assert alerts_of_one_tick(instance) == []
    with monkeypatch.context() as patch:
        patch.setattr(coordinator, "_WORKER_WAIT_SECONDS", 0)
        nobody = project.cli("run", "--workers")
    assert nobody.code == 2 and "no worker is running" in nobody.err

    worker = start("worker", checkout=other)
    wait_until_idle(project, 1)
    refused = project.cli("run", "--workers")
    assert refused.code == 2, refused.text
    assert f"worker {worker.pid} on" in refused.err and "in: target, graders." in refused.err
    assert project.calls() == other.calls() == []

    with shard_instance(open_store(project.root / ".evals")) as instance:
        failed = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]))
        alerts = [alert for _ in failed for alert in alerts_of_one_tick(instance)]
    assert Counter(run.job_name for run in failed) == {"prime": 2, "eval_assets_shards": 1}
    assert {alert.run_key for alert in alerts} == {run.run_id for run in failed if run.job_name == "prime"}
    assert not any(run.tags.get("dagster/will_retry") == "true" for run in failed)


def test_a_worker_grades_with_the_file_that_its_checkout_has_now(project, start):
    source = "import pathlib\nTEAMS = pathlib.Path(__file__).with_name('teams.yaml').read_text().split()\n"
    project.write("rules.py", source + "def known(output, expected): return output in TEAMS\n")
    project.write("replies.csv", CASES.replace("expected", "output", 1))
    skill = {"graders": [{"type": "python", "function": "rules:known"}], "gate": {"min": 1}}
    project.configure(target={"recorded": "replies.csv"}, skills={"routing": skill})
    start("worker")
    wait_until_idle(project, 1)
    for teams, code in (("ops it", 0), ("ops", 1)):
        project.write("teams.yaml", teams)
        ran = project.cli("run", "--workers")
        assert ran.code == code, ran.text
