"""The real UI and daemon on Postgres, started as the docs say."""

import json
import os
import signal
import subprocess
import threading
import urllib.request
from collections import Counter
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import pytest
from helpers.model_server import ModelServer
from helpers.postgres import free_port
from helpers.production import add_rows, use_production
from helpers.project import CHECKOUT, wait_for

from eval_assets.config import load_project
from eval_assets.defs.instance import open_instance

pytestmark = pytest.mark.slow

SENSORS = ["files_changed", "release_candidate", "production_failures", "traffic_landed", "judge_changed"]


@pytest.fixture
def slack():
    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            server.texts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.texts = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def judge():
    with ModelServer({"reasoning": "", "verdict": "correct"}) as server:
        yield server.spec()


def test_a_schedule_and_each_sensor_launch_exactly_once(project, postgres_url, slack, judge, monkeypatch, tmp_path):
    now = datetime.now(UTC)
    soon = now + timedelta(minutes=2)
    tiers = {
        "nightly": {"from_production": {}, "schedule": f"{soon.minute} {soon.hour} * * *"},
        "release": {"dataset": "cases.csv", "trials": 1, "schedule": None},
        "strict": {"dataset": "cases.csv", "skills": {"routing": {"graders": [{"type": "match", "value": "ops"}]}}},
    }
    tiers["strict"]["skills"]["tone"] = {"graders": [{"type": "judge", "rubric": "The reply is polite."}]}
    use_production(
        project,
        tiers=tiers,
        judge=judge,
        alerts={"webhook": f"http://127.0.0.1:{slack.server_port}/hook"},
        automation={"start": ["schedules", *SENSORS], "new_failures": 2, "sensor_seconds": 5},
    )
    add_rows(project, [now - timedelta(days=3), now - timedelta(days=1)] * 10)
    project.commit()
    monkeypatch.setenv("EVALS_DATABASE_URL", postgres_url)
    port, log = free_port(), tmp_path / "daemon.log"
    command = [CHECKOUT / "deploy/start.sh", "--config", project.config, "--port", str(port)]
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output, cwd=project.root, start_new_session=True)
    try:
        wait_for(lambda: "is starting" in log.read_text() or server.poll() is not None)
        monkeypatch.setenv("DAGSTER_HOME", str(project.root / ".evals/dagster-postgres"))
        monkeypatch.setenv("EVALS_DAGSTER_URL", "")  # so that what open_instance sets is undone
        with open_instance(load_project(project.config)) as instance:
            assert "Postgres" in type(instance.run_storage).__name__

            def cursors():
                return {
                    each.instigator_name
                    for each in instance.all_instigator_state()
                    if getattr(each.instigator_data, "cursor", None)
                }

            def launched():
                runs = [run for run in instance.get_runs() if run.is_finished]
                return Counter(
                    (run.tags.get("dagster/sensor_name") or run.tags.get("dagster/schedule_name"), run.job_name)
                    for run in runs
                )

            wait_for(lambda: cursors() >= set(SENSORS), 300)
            project.git("tag", "v1.0-rc1")
            add_rows(project, [now - timedelta(hours=1)] * 2, error="boom")
            day = (now - timedelta(days=2)).date().isoformat()
            instance.report_runless_asset_event(dg.AssetMaterialization(["production", "traffic"], partition=day))
            expected = Counter(
                [
                    ("nightly_schedule", "nightly"),
                    ("files_changed", "release"),
                    ("files_changed", "strict"),
                    ("release_candidate", "evaluate_candidate"),
                    (None, "release"),  # the candidate's own run, from its worktree
                    ("production_failures", "evaluate_ad_hoc"),
                    ("traffic_landed", "nightly"),
                    ("judge_changed", "judge_validation"),
                    ("eval_alert", "send_eval_alert"),
                ]
            )
            wait_for(lambda: launched() >= expected, 600)

            def last_ticks():
                states = [each for each in instance.all_instigator_state() if each.instigator_name in cursors()]
                return [each.instigator_data.last_tick_timestamp for each in states]

            for _ in range(2):  # every sensor ticks twice more, and launches nothing
                mark = datetime.now(UTC).timestamp()
                wait_for(lambda mark=mark: min(last_ticks()) > mark, 300)
            assert (launched(), len(instance.get_runs())) == (expected, expected.total())
            assert [run.job_name for run in instance.get_runs() if not run.is_success] == ["strict"]
        assert len(slack.texts) == 1 and "strict did not pass" in slack.texts[0]
        assert project.cli("approved", "v1.0-rc1").code == 0
        assert urllib.request.urlopen(f"http://127.0.0.1:{port}/server_info").status == 200
    finally:
        server.send_signal(signal.SIGTERM)
        try:
            server.wait(90)
        finally:
            print(log.read_text()[-6000:])
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)
