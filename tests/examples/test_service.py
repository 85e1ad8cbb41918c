import json
import re
import sqlite3
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import closing

import pytest
from helpers.project import wait_for

MESSAGE = {"tenant": "fernway", "input": {"sender": "Ada", "body": "Where is my parcel FW-12345?"}}


@pytest.fixture
def service(checkout, monkeypatch):
    """The running service's URL. It starts from a commit."""
    checkout.write(".gitignore", ".evals/\n__pycache__/\nout-*/\n")
    checkout.git("init", "-b", "main")
    checkout.commit()
    checkout.config = checkout.root / "examples/inbox/webhook.yaml"
    command = [sys.executable, "-m", "examples.inbox.service", "--port", "0"]
    with subprocess.Popen(command, cwd=checkout.root, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            monkeypatch.setenv("INBOX_URL", url)
            yield url
        finally:
            process.terminate()


def query(checkout, sql):
    with closing(sqlite3.connect(checkout.root / ".evals/inbox.db")) as database:
        return database.execute(sql).fetchall()


def post(url, body, content_type="application/json"):
    request = urllib.request.Request(url, body.encode(), {"Content-Type": content_type})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


@pytest.mark.slow
def test_two_replays_at_once_read_only_their_own_rows_and_send_nothing(checkout, service):
    # The same case ids in both, with answers that differ, so that a row of the other run would fail its case.
    mail = {"a": ("I want a refund.", "refund", "returns"), "b": ("Where is my parcel?", "delivery", "dispatch")}
    for name, (body, kind, team) in mail.items():
        rows = "".join(f"c{n},fernway,{body} ({n}),{kind},{team}\n" for n in range(20))
        checkout.write(f"out-{name}/cases.csv", f"id,tenant,input.body,expected.kind,expected.team\n{rows}")

    runs = [checkout.start(f"out-{name}/cases.csv", "--job-id", name) for name in mail]

    for name, run in zip(mail, runs, strict=True):
        output = run.communicate()[0]
        assert run.returncode == 0, output
        assert checkout.card(name)["skills"]["routing"]["passed"] == 20
    commit = checkout.git("rev-parse", "HEAD")
    by_run = query(checkout, "SELECT eval_run_id, version, count(*) FROM messages GROUP BY 1, 2")
    assert by_run == [("a", commit, 20), ("b", commit, 20)]
    assert query(checkout, "SELECT * FROM outbox") == []


@pytest.mark.slow
def test_a_chain_is_replayed_with_its_history_and_approves_the_services_commit(checkout, service):
    result = checkout.cli("run", "--tier", "release")

    assert result.code == 0, result.text
    assert query(checkout, "SELECT turn, count(*) FROM messages GROUP BY 1") == [(0, 150), (1, 150), (2, 150)]
    assert checkout.cli("approved", checkout.git("rev-parse", "HEAD")).code == 0


def test_only_a_well_formed_untagged_message_reaches_the_outbox(checkout, service):
    malformed = ["{", "[]", '{"tenant": "fernway"}', json.dumps(MESSAGE | {"history": [1]})]
    assert [post(service, body) for body in malformed] == [400] * 4
    assert post(service, json.dumps(MESSAGE), "text/plain") == 400
    assert post(service, json.dumps(MESSAGE | {"tenant": "nobody"})) == 202
    assert post(service, json.dumps(MESSAGE)) == 202

    [(reply,)] = wait_for(lambda: query(checkout, "SELECT reply FROM outbox"))
    assert "FW-12345" in reply
    assert query(checkout, "SELECT error FROM messages ORDER BY rowid") == [("KeyError: 'nobody'",), (None,)]


def test_the_version_is_marked_when_the_checkout_has_changes(checkout, python):
    commit = checkout.commit()
    checkout.write("datasets/prime.csv", "changed")

    assert python("-c", "from examples.inbox.messages import version; print(version())") == f"{commit}-dirty\n"
