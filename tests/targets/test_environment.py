import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput
from eval_assets.graders.tool_results import first_calls_after_results

KIT = """
    def note(env, text):
        env.db.execute("INSERT INTO notes VALUES (?)", [text])
        with (env.folder / "log.txt").open("a") as log:
            log.write(text)
        return len(env.db.execute("SELECT * FROM notes").fetchall())
    async def peek(env, name):
        return (env.folder / name).read_text()
"""
OWN = """
    import contextlib, pathlib, sqlite3
    from eval_assets.targets import Environment
    @contextlib.{decorator}
    {kind} shop(ctx):
        db = sqlite3.connect(":memory:")
        db.execute("CREATE TABLE sold (item)")
        def sell(item: str):
            db.execute("INSERT INTO sold VALUES (?)", [item])
        yield Environment(tools=[sell], state=lambda: {{"sold": db.execute("SELECT * FROM sold").fetchall()}})
        pathlib.Path(__file__).with_name(ctx.case_id + ".closed").touch()
"""


@pytest.fixture
def built_in(project):
    project.write("kit.py", KIT)
    project.write("seed.sql", "CREATE TABLE notes (text); INSERT INTO notes VALUES ('seed');")
    project.write("seed/log.txt", "seed ")
    return {"folder": "seed", "sqlite": "seed.sql", "tools": ["kit:note", "kit:peek"]}


def own(project, kind="def"):
    project.write(
        "world.py", OWN.format(kind=kind, decorator="contextmanager" if kind == "def" else "asynccontextmanager")
    )
    return "world:shop"


def calls(trial):
    return [(call.name, call.arguments) for message in trial.transcript for call in message.tool_calls]


@pytest.mark.slow
def test_100_trials_at_once_share_no_state(project, built_in):
    source = """
        import threading
        all_here = threading.Barrier(100)
        def handle(text, ctx):
            count = ctx.tools["note"](f"trial {ctx.trial}")
            all_here.wait(60)
            return [count, ctx.tools["peek"]("log.txt"), str(ctx.environment.folder)]
    """
    trials = project.run(project.agent(source, environment=built_in), "x", trials=100, concurrency=100)
    for number, trial in enumerate(trials):
        assert trial.output[:2] == [2, f"seed trial {number}"]
        assert trial.state["files"] == {"log.txt": f"seed trial {number}"}
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript(trial.state["database"])
            assert database.execute("SELECT * FROM notes").fetchall() == [("seed",), (f"trial {number}",)]
        assert not Path(trial.output[2]).exists()
    assert (project.root / "seed/log.txt").read_text() == "seed "


@pytest.mark.parametrize(
    "ending",
    [
        "raise ValueError",
        "time.sleep(30)",
        "while True: ctx.environment.db.execute('SELECT 1'); time.sleep(0.01); ctx.tools['note']('')",
    ],
)
def test_calls_and_state_outlive_a_crash(project, built_in, ending):
    source = f"import time\ndef handle(text, ctx):\n ctx.tools['note']('x')\n {ending}"
    trial = project.one(project.agent(source, environment=built_in), timeout=0.5)
    assert (trial.status, calls(trial)[0], trial.state["files"]) == (
        "crashed",
        ("note", {"text": "x"}),
        {"log.txt": "seed x"},
    )


def test_the_targets_own_account_neither_hides_nor_invents_calls(project, built_in):
    source = """
        def claim(id, name): return [
            {"type": "function_call", "call_id": id, "name": name, "arguments": "{}"},
            {"type": "function_call_output", "call_id": id, "output": "claimed"},
        ]
        async def handle(text, ctx):
            if text == "hide":
                ctx.tools["note"]("x")
                await ctx.tools["peek"]("log.txt")
            last = {"role": "assistant", "content": "done"}
            ctx.report(transcript=[*claim("1", "note"), *claim("2", "search"), last])
            return "done"
    """
    hidden, invented = project.run(project.agent(source, environment=built_in), "hide", "invent")
    assert calls(hidden) == [("note", {"text": "x"}), ("search", {}), ("peek", {"name": "log.txt"})]
    assert [message.text for message in hidden.transcript if message.text] == ["2", "claimed", "seed x", "done"]
    assert calls(invented) == [("search", {})]


def test_a_tools_error_is_recorded_and_raised(project, built_in):
    trial = project.one(project.agent("def handle(_, ctx): return ctx.tools['peek']('nothing')", environment=built_in))
    assert (trial.status, trial.transcript[-1].is_error) == ("crashed", True)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_tool_that_forgets_to_await_its_work_has_failed(project):
    source = """
        async def transfer(): return "paid"
        async def pay(): return transfer()
        def handle(_, ctx): return bool(ctx.tools["pay"]())
    """
    trial = project.one(project.agent(source, environment={"tools": ["agent:pay"]}))
    (result,) = [each for each in trial.transcript if each.role == "tool"]
    assert (result.is_error, result.text) == (True, "the tool returned a call of transfer that it did not await")


def test_a_link_is_not_followed_and_a_large_state_is_a_crash(project):
    project.write("outside.txt", "not the trial's")
    source = """
        def handle(path, ctx):
            file = ctx.environment.folder / "file"
            file.symlink_to(path) if path else file.write_bytes(bytes(17 * 2**20))
            return 1
    """
    linked, large = project.run(
        project.agent(source, environment={"folder": True}), str(project.root / "outside.txt"), ""
    )
    assert (linked.state["files"]["file"][:8], linked.transcript) == ("[link to", None)
    assert (large.status, large.state) == ("crashed", None)


def test_a_database_file_as_the_seed(project):
    with closing(sqlite3.connect(project.root / "seed.db")) as seed:
        seed.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (41);")
        source = "def handle(_, ctx): return ctx.environment.db.execute('UPDATE t SET x = x + 1').rowcount"
        trial = project.one(project.agent(source, environment={"sqlite": "seed.db"}))
        assert seed.execute("SELECT x FROM t").fetchall() == [(41,)]
    assert list(trial.state) == ["database"]
    assert "VALUES(42)" in trial.state["database"]


@pytest.mark.parametrize(("manager", "agent"), [("def", "def"), ("def", "async def"), ("async def", "async def")])
def test_an_environment_of_ones_own(project, manager, agent):
    source = f"{agent} handle(item, ctx): ctx.tools['sell'](item); return 1 / len(item)"
    good, crashed = project.run(project.agent(source, environment=own(project, manager)), "tea", "")
    assert (good.error, good.state) == (None, {"sold": [["tea"]]})
    assert (crashed.status, crashed.state) == ("crashed", {"sold": [[""]]})
    assert len(list(project.root.glob("*.closed"))) == 2


def test_a_model_uses_an_environment_of_ones_own(project):
    with ModelServer([Answer(tool_calls=[("sell", {"item": "tea"})]), "sold"]) as server:
        assert project.one({"chat": server.spec(), "environment": own(project)}).state == {"sold": [["tea"]]}


def test_tear_down_follows_a_time_out_and_an_interruption(project):
    source = "import pathlib, time\ndef handle(_): pathlib.Path(__file__).with_name('began').touch(); time.sleep(30)"
    config = project.agent(source, environment=own(project))

    async def interrupted():
        task = asyncio.create_task(project.running(config, "x"))
        while not (project.root / "began").exists():
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(interrupted())
    (project.root / "c0.closed").unlink()
    assert project.one(config, timeout=0.2).error.startswith("timed out")
    assert (project.root / "c0.closed").exists()


@pytest.mark.parametrize(
    ("body", "status", "error"),
    [
        ("1 / 0; yield", "unreached", "could not be set up"),
        ("yield {'state': lambda: 1 / 0}", "completed", "gave no final state"),
        ("yield {'tools': []}; 1 / 0", "completed", "could not be torn down"),
    ],
)
def test_a_fault_of_the_environment_is_not_the_targets(project, body, status, error):
    trial = project.one(project.agent(f"def handle(_): return 1\ndef world(): {body}", environment="agent:world"))
    assert (trial.status, trial.state) == (status, None)
    assert error in trial.error


def test_a_retry_gets_a_fresh_environment(project, built_in):
    source = """
        import openai
        def handle(url, ctx):
            ctx.tools["note"]("x")
            ctx.report(usd=1)
            client = openai.OpenAI(base_url=url, api_key="none", max_retries=0)
            return client.chat.completions.create(model="m", messages=[]).id
    """
    with ModelServer([Answer(status=503), "ok"]) as server:
        trial = project.one(project.agent(source, environment=built_in), server.url)
    assert (trial.state["files"], trial.usage.usd, trial.spent_usd) == ({"log.txt": "seed x"}, 1, 2)
    assert [call.name for call in trial.retried_calls] == ["note"]


@pytest.mark.parametrize(
    "environment",
    [{"folder": "none"}, {"sqlite": "none.sql"}, {"sqlite": "bad.sql"}, {"sqlite": "agent.py"}, "agent:world"],
)
def test_a_bad_environment_is_refused(project, environment):
    project.write("bad.sql", "CREATE TABEL t (x);")
    with pytest.raises(BadInput, match="environment"):
        project.one(project.agent("def handle(_): return 1\ndef world(): return {}", environment=environment))


@pytest.mark.parametrize(
    ("body", "next_calls"),
    [("await check(); await pay()", [1, 2]), ("await asyncio.gather(check(), pay())", [2, 2])],
)
def test_a_tool_that_starts_before_another_has_returned_does_not_come_after_it(project, body, next_calls):
    project.write("kit.py", "import asyncio\nasync def check(): await asyncio.sleep(0)\nasync def pay(): pass\n")
    source = f"""
        import asyncio
        async def handle(text, ctx):
            check, pay = ctx.tools["check"], ctx.tools["pay"]
            {body}
            return "paid"
    """
    [trial] = project.run(project.agent(source, environment={"tools": ["kit:check", "kit:pay"]}), "x")
    assert first_calls_after_results(trial.transcript) == next_calls


def test_an_exception_that_a_tool_returns_is_its_failure(project):
    project.write("kit.py", "def pay(): return ValueError('declined')")
    target = project.agent("def handle(text, ctx): return str(ctx.tools['pay']())", environment={"tools": ["kit:pay"]})
    [trial] = project.run(target, "x")
    [result] = [each for each in trial.transcript if each.role == "tool"]
    assert (trial.output, result.is_error, result.text) == ("declined", True, "ValueError: declined")


@pytest.mark.parametrize(
    ("body", "reading", "results"),
    [
        ("pass", "list", [(False, '["ok"]')]),
        ("raise ValueError('no')", "list", [(True, "ValueError: no")]),
        ("pass", "id", []),
    ],
)
def test_a_generator_has_a_result_only_once_it_is_read(project, body, reading, results):
    project.write("kit.py", f"def verify():\n    {body}\n    yield 'ok'")
    source = "import contextlib\ndef handle(text, ctx):\n"
    source += f"    with contextlib.suppress(ValueError): {reading}(ctx.tools['verify']())\n    return 'done'"
    [trial] = project.run(project.agent(source, environment={"tools": ["kit:verify"]}), "x")
    assert [(each.is_error, each.text) for each in trial.transcript if each.role == "tool"] == results
