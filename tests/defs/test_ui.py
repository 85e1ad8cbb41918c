"""The real UI and daemon on Postgres, with two named projects beside a team's own assets."""

import contextlib
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest
from helpers.postgres import free_port
from helpers.production import add_rows, use_production
from helpers.project import CHECKOUT, Project, wait_for
from playwright.sync_api import expect

from eval_assets.config import load_project
from eval_assets.defs.instance import open_instance

pytestmark = pytest.mark.slow

AGENT = """
from pathlib import Path

def handle(input):
    return "wrong" if Path({switch!r}).exists() else input.split()[0]
"""
LOCATION = """
from pathlib import Path

import dagster as dg

from eval_assets import build_definitions

HERE = Path(__file__).parent


@dg.asset(deps=[dg.AssetKey(["triage", "release", "approval"])], automation_condition=dg.AutomationCondition.eager())
def deployment(): ...


deploys = dg.AutomationConditionSensorDefinition(
    "deploys", target=[deployment], minimum_interval_seconds=2, default_status=dg.DefaultSensorStatus.RUNNING
)
projects = [build_definitions(HERE / name) for name in ("evals.yaml", "other.yaml")]
defs = dg.Definitions.merge(dg.Definitions(assets=[deployment], sensors=[deploys]), *projects)
"""


@pytest.fixture
def broken(project, tmp_path):
    """The file whose presence makes the target answer wrongly, with no change to the commit."""
    project.write("agent.py", AGENT.format(switch=str(tmp_path / "broken")))
    return tmp_path / "broken"


@contextlib.contextmanager
def serving(command, project, log):
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output, cwd=project.root, start_new_session=True)
    try:
        yield
    finally:
        server.send_signal(signal.SIGTERM)
        try:
            server.wait(90)
        finally:
            print(log.read_text()[-4000:])
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def test_a_downstream_asset_runs_on_an_approval_and_not_on_a_withdrawn_one(
    project, broken, postgres_url, tmp_path, monkeypatch
):
    other, tiers = Project(project.root), {"release": {"dataset": "cases.csv", "trials": 1}}
    other.config = project.root / "other.yaml"
    project.configure(name="triage", tiers=tiers)
    other.configure(name="search", tiers=tiers)
    project.write("location.py", LOCATION)
    project.commit()
    project.git("tag", "v1-rc1")
    (home := tmp_path / "dagster").mkdir()
    (home / "dagster.yaml").write_text((CHECKOUT / "deploy/dagster.yaml").read_text())
    for name, value in {"EVALS_DATABASE_URL": postgres_url, "DAGSTER_HOME": str(home), "EVALS_DAGSTER_URL": ""}.items():
        monkeypatch.setenv(name, value)
    daemon = [Path(sys.executable).with_name("dagster-daemon"), "run", "-f", "location.py"]

    with open_instance(load_project(project.config)) as instance:
        with serving(daemon, project, tmp_path / "log"):
            let_it_tick(instance)
            assert other.cli("--tier", "release").code == 0
            assert project.cli("approved").code == 1
            assert project.cli("candidate", "v1-rc1").code == 0
            wait_for(lambda: deployments(instance) == [dg.DagsterRunStatus.SUCCESS], 300)
            let_it_tick(instance)

        # The next commit is approved, and that is withdrawn, between two of the daemon's ticks.
        project.write("README.md", "A change.")
        project.commit()
        assert project.cli("--tier", "release").code == project.cli("approved").code == 0
        broken.touch()
        assert project.cli("--tier", "release").code == 1
        with serving(daemon, project, tmp_path / "log"):
            let_it_tick(instance)
        assert deployments(instance) == [dg.DagsterRunStatus.SUCCESS]


def deployments(instance):
    return [run.status for run in instance.get_runs(dg.RunsFilter(tags={"dagster/sensor_name": "deploys"}))]


def let_it_tick(instance):
    """Wait until the automation has been evaluated, from start to end, after this moment."""
    mark = datetime.now(UTC).timestamp()

    def ticks():
        for state in instance.all_instigator_state():
            if state.instigator_name == "deploys":
                yield from instance.get_ticks(state.instigator_origin_id, state.selector_id, after=mark)

    wait_for(lambda: any(tick.end_timestamp for tick in ticks()), 300)


def test_a_failure_and_a_missing_approval_can_be_understood_in_the_browser(project, broken, browser, tmp_path):
    use_production(project)
    yesterday = datetime.now(UTC) - timedelta(days=1)
    add_rows(project, [yesterday] * 10)
    commit, port = project.commit(), free_port()
    broken.touch()
    assert project.start("--tier", "nightly").wait() == 1  # in its own process, as the browser holds our event loop
    command = [sys.executable, "-m", "eval_assets", "ui", "--port", str(port)]
    with (
        serving(command, project, tmp_path / "log"),
        browser.new_context(base_url=f"http://127.0.0.1:{port}") as context,
    ):
        context.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        page = context.new_page()
        wait_for(lambda: is_up(context), 300)

        page.goto("/assets/nightly/scorecard")
        expect(page.get_by_text("below the floor of 0.8").first).to_be_visible()
        expect(page.get_by_role("cell", name="row-3", exact=True)).to_be_visible()
        assert "ops request" not in page.inner_text("body")
        with context.expect_page() as opened:
            page.get_by_role("link", name="/eval-reports/").click()
        opened.value.get_by_text("row-3").first.click()
        expect(opened.value.get_by_text("messages row 3").first).to_be_visible()
        page.goto("/assets/nightly/scorecard?view=partitions")
        expect(page.get_by_text("Failed (1)")).to_be_visible()
        assert context.request.get("/eval-reports/latest", headers={"Host": "other.example"}).status == 403

        page.goto("/locations/evals/jobs/release/playground")
        expect(page.get_by_text("provisional").first).to_be_visible()
        options = "resources: {eval_options: {config: {job_id: from-ui, trials: 4}}}"
        page.locator(".CodeMirror").first.evaluate("(editor, text) => editor.CodeMirror.setValue(text)", options)
        wait_for(lambda: "from-ui" in page.evaluate("JSON.stringify(localStorage)"))
        page.get_by_role("button", name="Launch Run").click()
        expect(page.get_by_text("RUN_FAILURE").first).to_be_attached(timeout=300_000)
        assert project.card("from-ui")["trials"]["planned"] == 40

        page.goto("/assets/release/approval")
        # The page shows the newest reason, which is the run's own until the sensor has ticked.
        by_run = page.get_by_text("No approval: the verdict of run from-ui is fail")
        expect(by_run.or_(page.get_by_text("is not approved. Run from-ui failed on it.")).first).to_be_visible()
        expect(page.get_by_text(commit).first).to_be_visible()


def is_up(context):
    with contextlib.suppress(Exception):
        return context.request.get("/server_info").ok
