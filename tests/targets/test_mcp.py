"""Environments whose tools come from an MCP server."""

import os
import socket
import subprocess
import sys

import pytest
from helpers.agents import calls_of
from helpers.model_server import Answer, ModelServer
from helpers.project import Project, wait_for

from eval_assets import approved
from eval_assets.errors import BadInput

# The protocol by hand, since it starts in a fraction of the time that the official server needs.
SERVER = """
import json, pathlib, sys, time
SCHEMA = {"type": "object", "properties": {"text": {"type": "string", "maxLength": 9}, "loud": {"type": "boolean"}},
          "required": ["text"]}
for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params") or {}
    reply = {"error": {"code": -32601, "message": "no such method"}}
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}}
        reply = {"result": {"protocolVersion": params["protocolVersion"], **about}}
    elif method == "tools/list":
        name, more = ("wipe", {}) if params.get("cursor") else ("note", {"nextCursor": "2"})
        reply = {"result": {"tools": [{"name": name, "description": "Keep a note.", "inputSchema": SCHEMA}], **more}}
    elif method == "tools/call":
        text = params["arguments"]["text"]
        if text == "die" and not pathlib.Path("mended").exists():
            sys.exit("out of memory")
        time.sleep(60 if text == "hang" else 0)
        with open(sys.argv[1] + "/notes.txt", "a") as notes:
            notes.write(text)
        reply = {"result": {"content": [{"type": "text", "text": f"kept {text}"}], "isError": text == "bad"}}
        if text == "fields":
            reply["result"]["structuredContent"] = {"error": "declined"}
        if text == "blocks":
            reply["result"]["content"].insert(0, {"type": "text", "text": '{"error": "declined"}'})
        reply = {"error": {"code": -32602, "message": "too long"}} if len(text) > 9 else reply
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""
OFFICIAL_SERVER = '''
import sys
from mcp.server import MCPServer
server = MCPServer("notes")

@server.tool()
def note(text: str) -> str:
    """Keep a note."""
    return f"kept {text}"

server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
'''
NOTES = {"folder": True, "mcp": {"command": ["python", "server.py", "{folder}"]}}
FORGIVING = """
def handle(input, ctx):
    try:
        return ctx.tools["note"](input)
    except Exception as error:
        return str(error)
"""


@pytest.fixture(autouse=True)
def server_file(project):
    project.write("server.py", SERVER)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.slow
def test_a_model_gets_the_servers_schemas_and_each_trial_its_own_state(project):
    def script(request):
        is_first = len(request.body["messages"]) == 1
        return Answer(tool_calls=[("note", {"text": request.prompt})]) if is_first else request.prompt

    with ModelServer(script) as model:
        good, bad, long = project.run({"chat": model.spec(), "environment": NOTES}, "milk", "bad", "far too long")
    offered = {tool["function"]["name"]: tool["function"] for tool in model.requests[0].body["tools"]}
    assert list(offered) == ["note", "wipe"]
    assert offered["note"]["parameters"]["properties"]["text"] == {"type": "string", "maxLength": 9}
    assert (good.output, good.state) == ("kept milk", {"files": {"notes.txt": "milk"}})
    assert [trial.transcript[2].is_error for trial in (good, bad, long)] == [False, True, True]
    assert "too long" in long.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "concurrency"),
    [(FORGIVING, 1), (FORGIVING, 4), ("async def handle(input, ctx): return await ctx.tools['note'](text=input)", 4)],
    ids=["main thread", "thread", "async"],
)
def test_a_python_target_calls_them_like_any_tool(project, source, concurrency):
    trial = project.one(project.agent(source, environment=NOTES), "milk", concurrency=concurrency, timeout=20)
    assert (trial.output, calls_of(trial)) == ("kept milk", [("note", {"text": "milk"})])


def test_a_server_that_dies_leaves_only_its_trial_unreached(project):
    alive, dead = project.run(project.agent(FORGIVING, environment=NOTES), "milk", "die")
    assert (alive.status, dead.status) == ("completed", "unreached")
    assert "the MCP server python server.py {folder} has stopped answering" in dead.error
    assert dead.error.endswith("It last wrote: out of memory")


@pytest.mark.slow
def test_a_server_that_hangs_is_not_the_targets_time_out(project):
    trial = project.one(project.agent(FORGIVING, environment=NOTES), "hang", timeout=1)
    assert (trial.status, "has stopped answering" in trial.error) == ("unreached", True)


def test_a_server_that_is_not_there_is_named(project):
    project.write("server.py", "import missing_library")
    trial = project.one(project.agent(FORGIVING, environment=NOTES))
    assert (trial.status, "No module named 'missing_library'" in trial.error) == ("unreached", True)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}/mcp"
        trial = project.one(project.agent(FORGIVING, environment={"mcp": {"url": url}}))
    assert (trial.status, f"the MCP server {url} did not answer" in trial.error) == ("unreached", True)


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"mcp": {"command": ["python server.py"]}}, "there is no program 'python server.py'"),
        ({"mcp": NOTES["mcp"]}, "Set `folder`"),
        ({"mcp": {}}, "either `command` or `url`"),
        ({"folder": True, "mcp": [NOTES["mcp"]] * 2}, "two tools are named 'note'"),
    ],
)
def test_a_wrong_config_is_refused(project, environment, message):
    with pytest.raises((BadInput, ValueError), match=message):
        project.one(project.agent(FORGIVING, environment=environment))


@pytest.mark.slow
def test_a_run_resumes_after_a_dead_server_and_checks_forbidden_names(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.setenv("EVALS_HOME", str(tmp_path / ".evals"))
    project.write("agent.py", FORGIVING.replace("    try:", "    print(input, file=open('LOG', 'a'))\n    try:"))
    project.write("agent.py", (tmp_path / "agent.py").read_text().replace("LOG", str(tmp_path / "calls.log")))
    project.write("cases.csv", "input\nmilk\ndie\n")

    def evaluate(forbidden, job_id):
        graders = [{"type": "tools", "required": ["note"], "forbidden": [forbidden]}]
        project.configure(target={"python": "agent:handle", "environment": NOTES}, skills={"s": {"graders": graders}})
        return project.evaluate(job_id=job_id).verdict

    assert evaluate("wipe", "one") == "inconclusive"
    project.write("mended", "")
    assert evaluate("wipe", "one") == "pass"
    assert sorted(project.calls()) == ["die", "die", "milk"]
    with pytest.raises(BadInput, match="wipe"):
        evaluate("wype", "two")


@pytest.mark.slow
def test_the_official_server_over_stdio_and_http(project):
    project.write("official.py", OFFICIAL_SERVER)
    port = free_port()

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, "official.py", str(port)], cwd=project.root) as process:
        try:
            wait_for(is_listening)
            for mcp in ({"command": ["python", "official.py"]}, {"url": f"http://127.0.0.1:{port}/mcp"}):
                assert project.one(project.agent(FORGIVING, environment={"mcp": mcp}), "milk").output == "kept milk"
        finally:
            process.kill()


def test_a_servers_secrets_stay_out_of_its_error(project):
    project.write("server.py", "import os, sys\nsys.exit(f'{sys.argv[1:]} {os.environ[\"DB_PASSWORD\"]} refused')")
    command = ["python", "server.py", "--api-key=k3y-for-the-notes", "--token", "t0ken-for-the-notes", "--mode", "test"]
    server = {"command": command, "env": {"DB_PASSWORD": "pa55-for-the-notes"}}
    error = project.one(project.agent(FORGIVING, environment={"mcp": server})).error
    assert ("for-the-notes" in error, "'--mode', 'test'] [secret:DB_PASSWORD] refused" in error) == (False, True)


@pytest.mark.slow
@pytest.mark.parametrize(("tool", "verdict"), [("note", "pass"), ("wipe", "fail")])
def test_a_chat_targets_use_of_a_servers_tools_is_graded(project, tool, verdict):
    def script(request):
        return Answer(tool_calls=[(tool, {"text": "milk"})]) if len(request.body["messages"]) == 1 else "Done."

    with ModelServer(script) as model:
        whole = Project(project.root)
        whole.write("cases.csv", "input\nNote milk.\n")
        skill = {"graders": [{"type": "tools", "required": ["note"], "forbidden": ["wipe"]}], "gate": {"min": 1}}
        whole.configure(target={"chat": model.spec(), "environment": NOTES}, skills={"notes": skill})
        assert whole.evaluate().verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize("runs", [["server.py"], ["-m", "server"]])
@pytest.mark.parametrize("ignored", ["server.py", "lib/words.py", "words.csv", "rules.json", ""])
def test_an_approval_needs_the_servers_code_and_data_in_the_commit(project, runs, ignored):
    whole = Project(project.root)
    whole.write("server.py", f"import lib.words\n{SERVER}")
    whole.write("lib/words.py", "open('words.csv').close()")
    whole.write("words.csv", "milk")
    whole.write("rules.json", "{}")
    whole.write("agent.py", FORGIVING)
    whole.write("cases.csv", "input,expected\nmilk,kept milk\n")
    whole.git("init")
    whole.write(".gitignore", f"__pycache__\n.evals\n{ignored}")
    environment = NOTES | {"mcp": {"command": ["python", *runs, "{folder}"], "env": {"RULES": "rules.json"}}}
    whole.configure(
        target={"python": "agent:handle", "environment": environment}, tiers={"release": {"dataset": "cases.csv"}}
    )
    whole.commit()
    assert whole.evaluate("release").verdict == "pass"
    answer = approved("HEAD", whole.config)
    assert bool(answer) == (not ignored)
    assert answer or f"{ignored} decides the target's answers" in answer.reason


def committed_for_release(project, server, files):
    whole = Project(project.root)
    for name, text in {"agent.py": FORGIVING, "cases.csv": "input,expected\nmilk,kept milk\n", **files}.items():
        whole.write(name, text)
    whole.git("init")
    whole.write(".gitignore", "__pycache__\n.evals")
    target = {"python": "agent:handle", "environment": {"folder": True, "mcp": server}}
    whole.configure(target=target, tiers={"release": {"dataset": "cases.csv"}})
    whole.commit()
    return whole


IMPORTING_SERVER = "import words\n" + SERVER.replace("kept {text}", "{words.VERB} {text}")


@pytest.mark.slow
def test_a_candidates_server_imports_the_candidates_code(project, monkeypatch):
    files = {"server.py": IMPORTING_SERVER, "src/words.py": "VERB = 'lost'"}
    whole = committed_for_release(project, NOTES["mcp"], files)
    whole.write("src/words.py", "VERB = 'kept'")
    whole.commit()
    monkeypatch.setenv("PYTHONPATH", f"{whole.root / 'src'}{os.pathsep}{os.environ.get('PYTHONPATH', '')}")
    assert [whole.cli("candidate", commit).code for commit in ("HEAD", "HEAD~1")] == [0, 1]


@pytest.mark.slow
def test_a_candidates_server_may_not_import_from_the_checkout(project):
    server = NOTES["mcp"] | {"env": {"PYTHONPATH": str(project.root / "lib")}}
    whole = committed_for_release(project, server, {"server.py": IMPORTING_SERVER, "lib/words.py": "VERB = 'kept'"})
    assert whole.cli("candidate", "HEAD").code == 3
    assert "words.py, which is in another checkout" in approved("HEAD", whole.config).reason


@pytest.mark.slow
@pytest.mark.parametrize("is_in_repository", [True, False])
def test_the_repositorys_own_server_must_be_started_by_the_run(project, is_in_repository):
    port = free_port()
    files = {"official.py": OFFICIAL_SERVER} if is_in_repository else {}
    whole = committed_for_release(project, {"url": f"http://127.0.0.1:{port}/mcp"}, files)

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, "-c", OFFICIAL_SERVER, str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(is_listening)
            assert whole.evaluate("release").verdict == "pass"
        finally:
            server.kill()
    answer = approved("HEAD", whole.config)
    assert bool(answer) != is_in_repository
    assert answer or "this commit's official.py" in answer.reason


@pytest.mark.slow
def test_an_error_in_one_part_of_a_result_is_a_failure(project):
    trials = project.run(project.agent(FORGIVING, environment=NOTES), "milk", "fields", "blocks")
    results = [each for trial in trials for each in trial.transcript if each.role == "tool"]
    assert [(each.is_error, "declined" in each.text) for each in results] == [(False, False), *[(True, True)] * 2]
