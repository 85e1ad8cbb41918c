"""A commit is not approved on the strength of code or files that it lacks or does not name."""

import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from eval_assets import approved
from eval_assets.config import load_project
from eval_assets.support.opened_files import OpenedFiles, only_read

RELEASE = {"release": {"dataset": "cases.csv", "trials": 1}}
AGENT = """
import os, runpy, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
HERE = Path(__file__).parent
{at_import}
def handle(input):
    {in_trial}
    return input.split()[0]
"""
READS_ALL = "[path.read_bytes() for path in (HERE / 'local').rglob('*') if path.is_file()]"


def commit(project, files, in_trial="pass", at_import="", **sections):
    project.commit()
    project.write(".gitignore", "local\n")
    project.write("agent.py", AGENT.format(at_import=at_import, in_trial=in_trial))
    for name, text in files.items():
        project.write(name, text)
    project.configure(tiers=RELEASE, **sections)
    project.commit()


def refusal(project, **options):
    """Why a passing run gives no approval, or None if it gives one."""
    assert project.evaluate("release", **options).verdict == "pass"
    answer = approved("HEAD", project.config)
    return None if answer else answer.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("local/dinner.json", "meal = 'dinner'; open(f'{HERE}/local/{meal}.json').close()"),
        ("local/menus/dinner.xml", READS_ALL),
        ("local/dinner", "ThreadPoolExecutor().submit(Path.read_text, next(HERE.glob('local/*'))).result()"),
        ("local/bot.py", "subprocess.check_output([sys.executable, 'local/bot.py', 'x' * 300], cwd=HERE)"),
        ("local/bot.py", "subprocess.check_output([sys.executable, '-m', 'local.bot'], cwd=HERE)"),
        ("local/bot.sh", "subprocess.check_output('sh local/bot.sh', shell=True, cwd=HERE)"),
        ("local/bot.sh", "os.system(f'sh {HERE}/local/bot.sh')"),
        ("local/bot.py", "runpy.run_path(HERE / 'local' / 'bot.py')"),
    ],
)
@pytest.mark.parametrize("when", ["in_trial", "at_import"])
def test_an_ignored_file_that_the_target_uses_blocks_every_run(project, file, code, when):
    commit(project, {file: "# as on one machine"}, **{when: code})
    for _ in range(2):
        assert f"{file} decides the target's answers, but git ignores it" in refusal(project)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "file"), [("import local.words", "local/words.py"), ("open('local/words.csv')", "local/words.csv")]
)
def test_a_committed_script_needs_what_it_imports_and_names(project, script, file):
    commit(project, {"bot.py": script, file: ""}, "subprocess.check_call([sys.executable, 'bot.py'], cwd=HERE)")
    assert file in refusal(project)


@pytest.mark.slow
def test_what_each_machine_keeps_for_itself_does_not_block(project):
    names = [".env", "prod.env", "openai_key.txt", "secrets/openai", "ca.pem", "app.log", "cache/1.bin", ".hf/a.json"]
    names += ["bert/config.json", "bert/vocab.txt", "bert/model.safetensors", "bert/pooling/config.json"]
    names += ["env/pyvenv.cfg", "env/bin/tool.py"]
    files = {f"local/{name}": "text" for name in names} | {"local/index.faiss": "\0"}
    writes = "(HERE / 'local' / str(os.getpid())).write_text('made here')"
    commit(project, files, READS_ALL, at_import=f"{writes}; {READS_ALL}")
    assert refusal(project) is None


def test_a_module_that_the_target_might_import_but_does_not_is_no_obstacle(project):
    commit(project, {"local/debug.py": ""}, "if not input: import local.debug")
    assert refusal(project) is None


def test_what_a_grader_reads_is_not_the_targets(project):
    grader = AGENT.format(at_import=READS_ALL, in_trial="pass") + "def ok(output, expected): return True"
    skills = {"any": {"graders": [{"type": "python", "function": "grader:ok"}], "gate": {"min": 1}}}
    commit(project, {"grader.py": grader, "local/words": ""}, skills=skills)
    assert refusal(project) is None


def test_a_target_that_keeps_what_it_read_is_refused_again(project):
    commit(project, {"local/menu": ""}, f"KEPT or KEPT.extend({READS_ALL})", at_import="KEPT = []")
    for _ in range(2):
        assert "local/menu" in refusal(project)


@pytest.mark.slow
def test_a_resumed_run_remembers_what_its_first_trials_read(project, monkeypatch):
    code = f"if os.environ.get('FIRST'): {READS_ALL}\n    if os.environ.get('FIRST') and '9' in input: raise Unreached"
    commit(project, {"local/menu": ""}, code, at_import="from eval_assets.errors import Unreached")
    with monkeypatch.context() as patch:
        patch.setenv("FIRST", "1")
        with project.start("run", "--tier", "release", "--job-id", "rc") as first:
            first.communicate()
    assert project.card("rc")["trials"]["unreached"] == 1
    assert "local/menu" in refusal(project, job_id="rc")


@pytest.mark.parametrize(
    ("environment", "file", "text"),
    [({"sqlite": "local/seed.sql"}, "local/seed.sql", "create table t(a);"), ({"folder": "local"}, "local/a.txt", "")],
)
def test_an_environments_seed_must_be_the_commits(project, environment, file, text):
    commit(project, {file: text}, target={"python": "agent:handle", "environment": environment})
    assert file in refusal(project)


def test_a_variable_that_replaces_a_tool_blocks_the_approval(project, monkeypatch):
    tool = "def look(): 'Look.'"
    target = {"python": "agent:handle", "environment": {"tools": ["${TOOLS:-real}:look"]}}
    commit(project, {"real.py": tool, "stub.py": tool}, target=target)
    monkeypatch.setenv("TOOLS", "stub")
    assert "the variable TOOLS replaced" in refusal(project)


def chat(**options):
    return {"chat": {"provider": "openai", "model": "m", **options}}


def environment(section):
    return {"python": "agent:handle", "environment": section}


@pytest.mark.parametrize(
    ("target", "replaces"),
    [
        (chat(system_file="${X:-a.txt}"), True),
        (chat(system_file="${X:-}"), True),
        (chat(prompt_file="${X:-a.txt}"), True),
        (chat(schema="${X:-a.json}"), True),
        (chat() | {"user": {"provider": "python", "model": "m", "function": "${X:-a}:play"}}, True),
        ({"python": {"function": "agent:handle", "files": ["${X:-a.txt}"]}}, True),
        (environment("${X:-a}:make"), True),
        (environment({"function": "${X:-a}:make"}), True),
        (environment({"folder": "${X:-a}"}), True),
        (environment({"sqlite": "${X:-a}.sql"}), True),
        (environment({"mcp": {"command": ["python", "${X:-agent}.py"]}}), True),
        (environment({"mcp": [{"command": ["python", "-m", "${X:-agent}"]}]}), True),
        (environment({"mcp": {"command": ["python", "agent.py", "--url", "http://${X:-a}"]}}), False),
        (environment({"mcp": {"command": ["python", "agent.py"], "env": {"REGION": "${X:-a}"}}}), False),
        (chat(base_url="http://${X:-a}"), False),
        (chat(model="${X:-a}"), True),
        (chat(system="${X:-a}"), True),
        ({"recorded": "${X:-a}.jsonl"}, False),
    ],
)
def test_only_a_variable_in_a_setting_that_decides_what_runs_replaces_the_target(
    project, monkeypatch, target, replaces
):
    project.configure(target=target, tiers=RELEASE)
    monkeypatch.setenv("X", "other")
    assert load_project(project.config).variable_replacing_target("release") == ("X" if replaces else None)


def test_only_reads_inside_the_block_and_outside_python_are_noted(project):
    opened = OpenedFiles()
    (project.root / "agent.py").read_text()
    with opened.noting():
        (project.root / "cases.csv").read_text()
        with Path(pytest.__file__).open() as outside, open(outside.fileno(), closefd=False):
            pass
    project.config.read_text()
    assert only_read([opened]) == {project.root / "cases.csv"}


@pytest.mark.slow
@pytest.mark.parametrize("making", [["clone", "."], ["worktree", "add", "--detach"]])
@pytest.mark.parametrize(
    "code",
    ["Path(os.environ['OTHER'], 'wording.txt').read_text()", "runpy.run_path(os.environ['OTHER'] + '/rates.py')"],
)
def test_a_file_from_another_checkout_blocks_the_approval(project, tmp_path, monkeypatch, making, code):
    commit(project, {"wording.txt": "Be brief.", "rates.py": ""}, in_trial=code)
    project.git(*making, str(tmp_path / "other"))
    monkeypatch.setenv("OTHER", str(tmp_path / "other"))
    assert "which is in another checkout" in refusal(project)


@pytest.mark.slow
def test_a_module_from_another_clone_blocks_the_approval(project, tmp_path, monkeypatch):
    commit(project, {"lib/cloned_rates.py": ""}, at_import="import cloned_rates")
    project.git("clone", ".", str(tmp_path / "other"))
    monkeypatch.syspath_prepend(tmp_path / "other/lib")
    assert "cloned_rates.py decides the target's answers, but is outside" in refusal(project)
    monkeypatch.delitem(sys.modules, "cloned_rates", raising=False)


@pytest.mark.slow
@pytest.mark.parametrize(("file", "code"), [("wording.txt", 3), ("local/.env", 0)])
def test_a_candidate_may_read_only_keys_from_the_checkout(project, monkeypatch, file, code):
    commit(project, {file: "A=b"}, in_trial="Path(os.environ['FILE']).read_text()")
    monkeypatch.setenv("FILE", str(project.root / file))
    assert project.cli("candidate", "HEAD").code == code


@pytest.mark.slow
def test_a_candidate_may_not_use_a_tracked_database_of_the_checkout(project, monkeypatch):
    with closing(sqlite3.connect(project.root / "stock.db")) as database:
        database.execute("CREATE TABLE stock (name)")
    commit(project, {}, at_import="import sqlite3", in_trial="sqlite3.connect(os.environ['STOCK']).close()")
    monkeypatch.setenv("STOCK", str(project.root / "stock.db"))
    assert project.cli("candidate", "HEAD").code == 3
    assert "stock.db, which is in another checkout" in approved("HEAD", project.config).reason


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["backend", "backend/src"])
@pytest.mark.parametrize("installed", ["RATE = 1", "RATE = 2"])
def test_an_installed_copy_of_the_repositorys_package_must_be_the_commits(
    project, tmp_path, monkeypatch, folder, installed
):
    files = {"backend/pyproject.toml": "", f"{folder}/payroll/__init__.py": "RATE = 2"}
    commit(project, files, at_import="import payroll")
    (package := tmp_path / "site-packages/payroll").mkdir(parents=True)
    (package / "__init__.py").write_text(installed)
    monkeypatch.syspath_prepend(package.parent)
    try:
        reason = refusal(project)
    finally:
        sys.modules.pop("payroll", None)
    assert reason is None if installed == "RATE = 2" else f"differs from the commit's {folder}/payroll/" in reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "is_linked", "blocks"),
    [
        ("rates.json", True, True),
        ("system_prompt.txt", False, True),
        ("rates.json", False, True),
        ("rates.parquet", False, False),
        ("api_key.txt", True, False),
    ],
)
def test_a_prompt_or_a_linked_file_outside_the_repository_blocks_the_approval(
    project, tmp_path_factory, file, is_linked, blocks
):
    outside = tmp_path_factory.mktemp("outside") / file
    outside.write_text("Be brief.")
    if is_linked:
        (project.root / file).symlink_to(outside)
    commit(project, {}, in_trial=f"(HERE / {file if is_linked else str(outside)!r}).read_text()")
    assert ("is outside the repository" in (refusal(project) or "")) == blocks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "code", "blocks"),
    [
        ("outside_tariff.py", "sys.path.insert(0, str(Path(os.environ['FILE']).parent)); import outside_tariff", True),
        ("new.json", "open(os.environ.get('FILE', 'rates.json')).close()", True),
        ("new.json", "open(os.environ.get('FILE', HERE / 'rates.json')).close()", True),
        ("rates.json", "open(os.environ['FILE'] or os.path.join(HERE, 'rates.json')).close()", True),
        ("corpus.jsonl", "open(os.environ['FILE']).close()", False),
    ],
)
def test_nothing_from_outside_may_stand_in_for_the_commits(project, tmp_path_factory, monkeypatch, file, code, blocks):
    (outside := tmp_path_factory.mktemp("outside") / file).write_text("{}")
    monkeypatch.setenv("FILE", str(outside))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    commit(project, {"rates.json": "{}"}, at_import=code)
    assert ("is outside the repository" in (refusal(project) or "")) == blocks
    sys.modules.pop("outside_tariff", None)


def test_the_tables_of_a_folder_that_the_target_lists_must_be_the_commits(project):
    commit(project, {"local/lanes.csv": "a,b"}, "os.listdir(HERE / 'local')")
    assert "local/lanes.csv" in refusal(project)


@pytest.mark.parametrize(
    ("text", "blocks"), [('{"CNSHA": 1200}', True), ('{"crm": "a8Kd93jfLq02mZx7Yt"}', False), ("hunter2", False)]
)
def test_a_table_that_is_only_named_like_keys_must_be_the_commits(project, text, blocks):
    commit(project, {"local/port_keys.json": text}, READS_ALL)
    assert (refusal(project) is not None) == blocks


def test_an_input_file_must_be_the_commits(project):
    commit(project, {"local/a.txt": "billing 1", "cases.csv": "input_file,expected\nlocal/a.txt,billing\n"})
    assert "local/a.txt" in refusal(project)


def test_a_config_that_git_ignores_blocks_the_approval(project):
    commit(project, {".gitignore": "*.local.yaml\n"})
    project.config = project.write("evals.local.yaml", project.config.read_text())
    assert "git ignores the config evals.local.yaml" in refusal(project)


@pytest.mark.slow
def test_a_file_in_a_hidden_folder_may_not_stand_in_for_a_committed_one(project):
    files = {"menu.json": "{}", "local/.mine/menu.json": "{}"}
    commit(project, files, "open(next(HERE.glob('local/.m*/*'), 'menu.json')).close()")
    assert "local/.mine/menu.json decides the target's answers, but git ignores it" in refusal(project)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value", "blocks"),
    [
        ("USE_MOCK_LLM", "1", True),
        ("STUB", "true", True),
        ("DEMO_MODE", "1", True),
        ("LLM_PROVIDER", "fake", True),
        ("USE_MOCK_LLM", "0", False),
        ("MOCK_PAYMENTS", "1", False),
    ],
)
def test_a_run_on_a_stub_of_the_model_approves_nothing(project, monkeypatch, name, value, blocks):
    monkeypatch.setenv(name, value)
    commit(project, {}, in_trial=f"os.getenv({name!r})")
    assert ("puts a stub in place" in (refusal(project) or "")) == blocks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("read", "setting", "blocks"),
    [
        ("os.getenv('PRICE_FILE', 'prices.json')", "PRICE_FILE=new.json", True),
        ("os.getenv('PRICE_FILE', 'prices.json')", "PRICE_FILE=./prices.json", False),
        ("HERE / os.environ['PRICES'] if os.getenv('PRICES') else HERE / 'prices.json'", "PRICES=new.json", True),
        ("HERE / os.environ['PRICES']", "PRICES=new.json", False),
        ("os.environ.get('SHOP_MODEL') or 'small'", "SHOP_MODEL=large", True),
        ("os.getenv('SHOP_MODEL')", "SHOP_MODEL=large", False),
        ("os.getenv('SHOP_HOST', 'localhost')", "SHOP_HOST=staging", False),
    ],
)
def test_a_variable_may_not_replace_a_default_model_or_file_in_the_code(project, read, setting, blocks):
    files = {"prices.json": "{}", "new.json": "{}", "local/.env": setting}
    commit(project, files, read, at_import="import dotenv; dotenv.load_dotenv(HERE / 'local/.env')")
    with patch.dict(os.environ):
        assert ("replaces the model, prompt or file" in (refusal(project) or "")) == blocks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value", "blocks"),
    [("APP_ENV", "dev", True), ("APP_ENV", "test", True), ("DEBUG", "1", True), ("APP_ENV", "staging", False)],
)
def test_a_target_that_is_set_up_for_development_approves_nothing(project, monkeypatch, name, value, blocks):
    monkeypatch.setenv(name, value)
    commit(project, {}, in_trial=f"os.getenv({name!r})")
    assert ("up for development" in (refusal(project) or "")) == blocks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("read", "setting", "blocks"),
    [
        ("os.getenv('PRICE_YEAR', '2024')", "PRICE_YEAR=2025", True),
        ("os.getenv('PRICE_YEAR', '2024')", "PRICE_YEAR=2024", False),
        ("int(os.environ.get('TOP_K', 3))", "TOP_K=8", True),
        ("os.getenv('NEW_PRICES')", "NEW_PRICES=1", True),
        ("os.getenv('NEW_PRICES', 'true')", "NEW_PRICES=1", False),
        ("os.getenv('NEW_PRICES', '1')", "NEW_PRICES=off", True),
        ("os.environ['SHOP']", "SHOP=leeds", False),
        ("os.getenv('TEMPERATURE', '0')", "TEMPERATURE=0.0", False),
        ("os.getenv('RATE_' + input.split()[0].upper(), 3)", "RATE_OPS=30", True),
        ("os.getenv(f'SHOP_{input}')", "SHOP_DB_HOST=staging", False),
        ("os.getenv('HTTP_TIMEOUT', 5)", "HTTP_TIMEOUT=30", False),
        ("os.getenv('DRY_RUN')", "DRY_RUN=1", False),
        ("os.getenv('SHOP_API_KEY', 'none')", "SHOP_API_KEY=k8Jq2mZx7Yt0", False),
    ],
)
def test_a_variable_may_change_only_the_settings_of_a_machine(project, monkeypatch, read, setting, blocks):
    monkeypatch.setenv(*setting.split("="))
    commit(project, {}, in_trial=read)
    assert ("changes a setting" in (refusal(project) or "")) == blocks


@pytest.mark.slow
@pytest.mark.parametrize(
    "file", ["local/prices.db", "local/prices.PKL", "local/.mine/prices.json", "local/.cache/9f.json"]
)
def test_ignored_data_blocks_the_approval_though_it_is_binary_hidden_or_cached(project, file):
    commit(project, {file: "\0" * file.endswith(("db", "PKL"))}, READS_ALL)
    assert f"{file} decides the target's answers, but git ignores it" in refusal(project)


SETTINGS = """
SettingsConfigDict = dict
class BaseSettings:  # Of pydantic-settings, the approval sees only the class's text and that the file is opened.
    def __init__(self): self.model_config["env_file"].read_text()
class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SKIP_", env_file=HERE / "local/.env")
    use_stub: bool = False
    top_k: int = 3
Settings()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "setting", "blocks"),
    [
        (SETTINGS, "SKIP_USE_STUB=1", True),
        (SETTINGS, "SKIP_TOP_K=8", True),
        (SETTINGS, "SKIP_USE_STUB=false", False),
        (
            "import dotenv; {**dotenv.dotenv_values(HERE / 'local/.env'), **os.environ}.get('USE_STUB')",
            "USE_STUB=1",
            True,
        ),
    ],
)
@pytest.mark.parametrize("is_in_a_file", [True, False])
def test_a_variable_counts_however_it_is_read(project, monkeypatch, code, setting, blocks, is_in_a_file):
    if not is_in_a_file:
        monkeypatch.setenv(*setting.split("="))
    commit(project, {"local/.env": setting if is_in_a_file else ""}, at_import=code)
    assert (f"the variable {setting.partition('=')[0]}" in (refusal(project) or "")) == blocks


def test_an_answer_that_was_cached_outside_the_repository_blocks_the_approval(project, tmp_path_factory, monkeypatch):
    (entry := tmp_path_factory.mktemp("cache") / "9e107d9d372bb6826bd81d3542a419d6.json").write_text("{}")
    monkeypatch.setenv("FOLDER", str(entry.parent))
    commit(project, {}, "[path.read_text() for path in Path(os.environ['FOLDER']).iterdir()]")
    assert "Empty that cache" in refusal(project)


@pytest.mark.parametrize(("value", "blocks"), [("30", True), ("3", False)])
def test_a_committed_env_file_gives_defaults(project, monkeypatch, value, blocks):
    monkeypatch.setenv("BERBER", value)
    commit(project, {".env.shared": "BERBER=3"}, at_import="(HERE / '.env.shared').read_text()")
    assert ("the variable BERBER changes" in (refusal(project) or "")) == blocks


def test_a_table_that_native_code_reads_must_be_the_commits(project):
    commit(project, {"local/rates.parquet": "\0"}, at_import="RATES = HERE / 'local/rates.parquet'")
    assert "local/rates.parquet" in refusal(project)


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "code"), [("HERE", 0), ("Path.home()", 3), ("'/var/tmp/memo'", 3)])
def test_a_cache_on_disk_is_allowed_only_in_a_candidates_own_tree(project, folder, code):
    commit(project, {}, at_import=f"import shelve; FOLDER = {folder}")
    assert "keeps results with shelve" in refusal(project)
    assert project.cli("candidate", "HEAD").code == code


def test_a_failure_under_another_setting_withdraws_the_approval(project, monkeypatch):
    commit(project, {}, in_trial="if os.getenv('NEW_ROUTING'): return 'wrong'")
    assert refusal(project) is None
    monkeypatch.setenv("NEW_ROUTING", "1")
    assert project.evaluate("release").verdict == "fail"
    assert not approved("HEAD", project.config)
