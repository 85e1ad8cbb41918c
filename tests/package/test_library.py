import asyncio
import importlib
import signal
import subprocess
import sys

import dagster as dg
import pytest
from helpers.project import wait_for

import eval_assets
from eval_assets import BadInput, Scorecard, assert_passed, build_definitions, run


def test_every_public_name_resolves_and_none_is_imported_for_help():
    found = {name: getattr(eval_assets, name) for name in eval_assets.__all__}
    assert all((each.name if name.isupper() else each.__name__) == name for name, each in found.items())
    script = "import sys, eval_assets.cli as c; c.invoke(['-h']); print({'dagster', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.endswith("set()\n")


@pytest.mark.slow
def test_a_run_is_stored_where_the_command_finds_it(project, tmp_path):
    card = run(project.config, "prime", job_id="mine", trials=2, out=tmp_path / "out")
    assert_passed(card)
    assert card
    assert card == Scorecard.model_validate_json((tmp_path / "out/scorecard.json").read_text())
    assert project.cli("run", "--job-id", "mine").code == 2
    assert len(project.calls()) == 20


@pytest.mark.slow
@pytest.mark.parametrize(("body", "verdict"), [("return 'it'", "fail"), ("raise Unreached('down')", "inconclusive")])
def test_neither_a_failed_nor_an_inconclusive_run_passes(project, body, verdict):
    project.write("agent.py", f"from eval_assets import Unreached\ndef handle(input): {body}\n")
    card = run(project.config)
    assert not card
    with pytest.raises(AssertionError, match=rf"is {verdict}\n  routing \({verdict}\): .* Cases: c0, "):
        assert_passed(card)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"tier": "nope"},
        {"trials": 0},
        {"trials": 1.5},
        {"max_time": float("nan")},
        {"date": "May"},
        {"dataset": "no.csv"},
    ],
)
def test_a_mistake_is_bad_input(project, options):
    with pytest.raises(BadInput):
        run(project.config, **options)
    assert project.calls() == []


def test_a_refused_config_leaves_no_older_verdict_in_out(project):
    stale = project.write("out/scorecard.json", '{"verdict": "pass"}')
    project.config.write_text("broken: [")
    with pytest.raises(BadInput):
        run(project.config, out=stale.parent)
    assert not stale.exists()


@pytest.mark.slow
def test_a_file_that_is_read_at_import_is_read_again_for_each_run(project):
    agent = """
        from pathlib import Path
        WORD = int(Path(__file__).with_name("word.dat").read_text())
        def handle(input): return input.split()[WORD]
    """
    project.write("agent.py", agent)
    verdicts = []
    for word in "01":
        project.write("word.dat", word)
        verdicts.append(run(project.config).verdict)
    assert verdicts == ["pass", "fail"]


@pytest.mark.slow
@pytest.mark.parametrize("package", ["regular", "namespace"])
def test_a_run_neither_uses_nor_replaces_the_modules_that_the_caller_imported(project, monkeypatch, package):
    name = f"{package}_rules"
    if package == "regular":
        project.write(f"{name}/__init__.py", "")
    project.write(f"{name}/words.py", "WORD = 0")
    project.write("agent.py", f"from {name} import words\ndef handle(input): return input.split()[words.WORD]")
    project.configure(tiers={"release": {"dataset": "cases.csv", "trials": 1}})
    monkeypatch.syspath_prepend(project.root)
    monkeypatch.delitem(sys.modules, "agent", raising=False)  # an earlier test's
    words = importlib.import_module(f"{name}.words")
    project.write(f"{name}/words.py", "WORD = 1")
    project.commit()
    assert run(project.config, "release").verdict == "fail"
    assert not eval_assets.approved("HEAD", project.config)
    assert sys.modules[f"{name}.words"] is sys.modules[name].words is words
    assert "agent" not in sys.modules


@pytest.mark.slow
def test_runs_inside_an_event_loop_share_one_loop_of_their_own(project, monkeypatch):
    monkeypatch.setattr(sys, "loops_seen", set(), raising=False)  # outlives the project's modules
    agent = """
        import asyncio
        from sys import loops_seen as loops

        async def handle(input):
            loops.add(asyncio.get_running_loop())
            assert len(loops) == 1
            return input.split()[0]
    """
    project.write("agent.py", agent)

    async def notebook():
        return [run(project.config).verdict for _ in range(2)]

    assert asyncio.run(notebook()) == ["pass", "pass"]


@pytest.mark.slow
def test_an_interrupt_inside_an_event_loop_stops_the_run(project):
    agent = """
        import asyncio, pathlib

        async def handle(input):
            pathlib.Path("started").touch()
            await asyncio.sleep(100)
            pathlib.Path("went on").touch()
    """
    project.write("agent.py", agent)
    script = """if True:
        import asyncio, signal, eval_assets
        signal.signal(signal.SIGINT, signal.default_int_handler)
        async def cell(): eval_assets.run()
        asyncio.new_event_loop().run_until_complete(cell())
    """
    with subprocess.Popen([sys.executable, "-c", script], cwd=project.root, stderr=subprocess.PIPE) as process:
        wait_for((project.root / "started").exists)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate()[1]
    assert not (project.root / "went on").exists()


def test_the_definitions_merge_into_a_teams_own_and_run_there(project):
    @dg.io_manager
    def warehouse():
        class Warehouse(dg.IOManager):
            def handle_output(self, context, obj):
                written.append(context.asset_key.to_user_string())

            def load_input(self, context):
                raise AssertionError("nothing is loaded")

        return Warehouse()

    @dg.asset(deps=[dg.AssetKey(["prime", "scorecard"])])
    def summary():
        return project.card()["verdict"]

    written = []
    everything = dg.define_asset_job("everything", executor_def=dg.in_process_executor)
    theirs = dg.Definitions(assets=[summary], jobs=[everything], resources={"io_manager": warehouse})
    merged = dg.Definitions.merge(theirs, build_definitions(project.config))
    dg.Definitions.validate_loadable(merged)
    result = merged.resolve_job_def("everything").execute_in_process()
    assert result.output_for_node("summary") == "pass"
    assert written == ["summary"]
