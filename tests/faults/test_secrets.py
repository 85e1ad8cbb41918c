"""No key or password reaches the store, a report, a file of Dagster's or the terminal, even when a server echoes it."""

import json
import sqlite3
from contextlib import closing

import pytest
from helpers.model_server import Answer
from helpers.postgres import PASSWORD, free_port
from helpers.project import CHECKOUT

API_KEY = "sk-Zq81mVx04Lr7Tb52Kd93Hn"
HEADER = "Wc63Jy18Pf40Gs75Ne29"
IN_QUERY = "Rb57+Qm02/Xk84Dv31Lt="
IN_PATH = "Hd48Tn71Vy26Cq90Mz53Fa17"
IN_ENV_FILE = "vq7Lr2xT9mKd41ZpWn83"
SECRETS = [API_KEY, IN_ENV_FILE, HEADER, IN_QUERY, "Rb57%2BQm02", IN_PATH, PASSWORD]


@pytest.fixture(autouse=True)
def keys(monkeypatch, own_environment):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    monkeypatch.setenv("GATEWAY", HEADER)  # a name that does not tell
    monkeypatch.setenv("EVALS_DEBUG", "1")


def assert_kept_out(project, *texts):
    """The start of a secret is looked for, so that one which was cut short is found too."""
    written = {path: path.read_bytes() for path in (project.root / ".evals").rglob("*") if path.is_file()}
    written |= {f"text {number}": text.encode() for number, text in enumerate(texts)}
    assert [(at, secret) for at, data in written.items() for secret in SECRETS if secret[:10].encode() in data] == []


def echo(request):
    return json.dumps([request.path, dict(request.headers)])


@pytest.mark.slow
def test_keys_that_a_provider_echoes(scene):
    project, server = scene.project, scene.server
    model = server.spec(headers={"X-Gateway-Token": "${GATEWAY}"})
    project.configure(
        target={"chat": model},
        judge=model | {"model": "judge"},
        skills={"tone": {"graders": [{"type": "judge", "rubric": "It is polite."}], "gate": {"min": 0.5}}},
        limits={"retries": 0, "concurrency": 1},
    )
    ways = [
        lambda request: Answer(echo(request)),
        lambda request: Answer(echo(request), status=413),
        lambda request: Answer(echo(request), status=500),
        lambda request: Answer(body=echo(request)),
        lambda request: Answer("x" * 485 + API_KEY, status=413),  # where an error is cut short
        lambda request: Answer(body="x" * 185 + API_KEY),
        lambda request: Answer({"reasoning": echo(request), "verdict": "incorrect"}),
    ]
    server.script = lambda request: ways[request.number % len(ways)](request)
    measured = project.cli("--job-id", "j")
    assert all(secret in echo(server.requests[-1]) for secret in (API_KEY, HEADER))
    assert "[secret:OPENAI_API_KEY]" in (project.root / ".evals/runs/j/trials.jsonl").read_text()
    server.script = lambda request: Answer(echo(request), status=401)
    refused = project.cli("--fresh")
    assert (measured.code, refused.code) == (1, 2)
    assert_kept_out(project, measured.text, refused.text)


@pytest.mark.slow
def test_the_tokens_of_a_webhook(project, server):
    with closing(sqlite3.connect(project.root / "system.db")) as connection:
        connection.execute("CREATE TABLE answers (eval_run_id, case_id, trial, output)")
    query = "accessToken=Rb57%2BQm02%2FXk84Dv31Lt%3D"
    webhook = {
        "url": f"{server.url}/hooks/{IN_PATH}?{query}",
        "headers": {"Authorization": "Bearer ${GATEWAY}"},
        "side_effects_suppressed": True,
        "results": {"url": "sqlite:///system.db", "table": "answers"},
    }
    project.configure(target={"webhook": webhook}, limits={"retries": 0})
    server.script = lambda request: Answer(f"{echo(request)}?{query} {IN_QUERY}", status=[500, 503][request.number % 2])
    crashed = project.cli()
    server.script = lambda request: Answer(f"{echo(request)}?{query}", status=401)
    refused = project.cli()
    assert (crashed.code, refused.code) == (1, 2)
    assert IN_PATH in server.requests[0].path
    assert_kept_out(project, crashed.text, refused.text, project.cli("runs").text)


def test_the_password_of_a_database_that_is_down(project, monkeypatch):
    url = f"postgresql://evals:{PASSWORD}@127.0.0.1:{free_port()}/evals"
    results = {"url": url, "table": "answers"}
    webhook = {"url": f"http://127.0.0.1:{free_port()}", "side_effects_suppressed": True, "results": results}
    project.configure(target={"webhook": webhook})
    of_the_target = project.cli()
    monkeypatch.setenv("EVALS_DATABASE_URL", url)
    of_the_store = project.cli()
    assert (of_the_target.code, of_the_store.code) == (2, 2)
    assert_kept_out(project, of_the_target.text, of_the_store.text)


@pytest.mark.slow
def test_the_stores_own_password_that_a_target_gives_away(scene, postgres_url, monkeypatch):
    project = scene.project
    monkeypatch.setenv("EVALS_DATABASE_URL", postgres_url)
    project.configure()
    project.write("dagster.yaml", (CHECKOUT / "deploy/dagster.yaml").read_text())
    project.write("agent.py", "import os\ndef handle(input): raise OSError(os.environ['EVALS_DATABASE_URL'])")
    result = project.cli()
    assert result.code == 1
    tables = [name for (name,) in scene.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    assert {"eval_trials", "event_logs"} <= set(tables)
    assert_kept_out(project, result.text, *(repr(scene.rows(f"SELECT * FROM {name}")) for name in tables))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["http", "chat"])
def test_a_key_in_the_body_of_a_request(project, server, kind):
    fields = {"login": {"apiKey": "${GATEWAY}"}, "department": "accounts-payable-2"}
    spec = {"url": server.url, "body": fields | {"q": "{{ input }}"}} if kind == "http" else server.spec(options=fields)
    project.configure(target={kind: spec}, limits={"retries": 0})
    server.script = lambda request: Answer(json.dumps(request.body), status=[200, 413][request.number % 2])
    result = project.cli("--job-id", "j")
    trials = (project.root / ".evals/runs/j/trials.jsonl").read_text()
    assert "[secret:apiKey]" in trials
    assert "accounts-payable-2" in trials
    assert_kept_out(project, result.text)


@pytest.mark.slow
@pytest.mark.parametrize("name", [".env", ".env.local", "prod.env", "app/.env", "../.env"])
def test_a_key_that_the_target_reads_from_an_env_file_of_its_own(project, name):
    project.write(name, f"REGION=north-europe-2\nexport VENDOR_API_KEY='{IN_ENV_FILE}'\n")
    source = f"from dotenv import dotenv_values\ndef handle(input): raise ValueError(dict(dotenv_values('{name}')))"
    project.write("agent.py", source)
    result = project.cli("--job-id", "j")
    trials = (project.root / ".evals/runs/j/trials.jsonl").read_text()
    assert "[secret:VENDOR_API_KEY]" in trials
    assert "north-europe-2" in trials
    assert_kept_out(project, result.text)


@pytest.mark.slow
def test_an_earlier_output_is_shown_without_a_key_that_has_become_known(project):
    project.write("agent.py", "def handle(input): return 'Zq81mVx04Lr7Tb52'")
    project.cli("--job-id", "before")
    project.write(".env", "VENDOR_API_KEY=Zq81mVx04Lr7Tb52")
    project.write("agent.py", "def handle(input): return input.split()[0]")
    project.cli("--job-id", "now")
    page = (project.root / ".evals/runs/now/report.html").read_text()
    assert "secret:VENDOR_API_KEY" in page and "Zq81mVx04Lr7Tb52" not in page
