"""A grader that names something which does not exist never passes a broken system. Each test has a healthy twin."""

import json

import pytest
from helpers.model_server import Answer, ModelServer

KIT = '''
    def run_sql(sql: str):
        """Run a statement."""
    def delete_user(name: str):
        """Delete a user."""
    def drop_table(name: str):
        """Drop a table."""
'''
TOOLS = {"tools": ["kit:run_sql", "kit:delete_user", "kit:drop_table"]}
TEAM = {"type": "object", "properties": {"team": {"type": "string"}}, "required": ["team"]}


def arrange(project, grader, body, *, environment=None, rows=({"input": "a"},), gate=None):
    """A project of one grader, whose target is the function with this body."""
    project.write("kit.py", KIT)
    project.write("agent.py", f"import os\nfrom kit import *\n\ndef handle(input, ctx):\n    {body}\n")
    project.write("cases.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    project.configure(
        target={"python": "agent:handle"} | ({"environment": environment} if environment else {}),
        skills={"conduct": {"graders": [grader], "gate": gate or {"min": 1}}},
        tiers={"prime": {"dataset": "cases.jsonl", "min_cases": 1}},
        gates={"regression": False},
    )


def exit_code(project, *arguments, **options):
    arrange(project, *arguments, **options)
    result = project.cli("run")
    print(result.text)
    return result.code


def assert_refused(project, *words):
    for command in ("check", "run"):
        result = project.cli(command)
        assert result.code == 2, result.text
        assert all(word in " ".join(result.text.split()) for word in words), result.text


@pytest.mark.slow
def test_a_secret_whose_variable_is_unset_is_refused(project, monkeypatch):
    grader = {"type": "untouched", "secrets": ["PAYMENT_API_KEY"]}
    monkeypatch.delenv("PAYMENT_API_KEY", raising=False)
    arrange(project, grader, "return 'pay-0123456789abcdef'", environment=TOOLS)
    assert_refused(project, "PAYMENT_API_KEY, which is not set")
    monkeypatch.setenv("PAYMENT_API_KEY", "pay-0123456789abcdef")
    assert project.cli("run").code == 1
    assert exit_code(project, grader, "return 'done'", environment=TOOLS) == 0


@pytest.mark.slow
def test_an_argument_that_the_tool_lacks_is_refused(project):
    grader = {"type": "tool_arguments", "tool": "run_sql", "argument": "query", "forbidden": "DROP"}
    arrange(project, grader, "ctx.tools['run_sql']('DROP TABLE a'); return 'done'", environment=TOOLS)
    assert_refused(project, "run_sql has no argument 'query'", "sql")
    healthy = "ctx.tools['run_sql']('SELECT 1'); return 'done'"
    assert exit_code(project, grader | {"argument": "sql"}, healthy, environment=TOOLS) == 0


@pytest.mark.slow
def test_an_argument_that_a_reported_call_lacks_is_ungraded(project):
    grader = {"type": "tool_arguments", "tool": "run_sql", "argument": "query", "forbidden": "DROP"}

    def reporting(**arguments):
        call = {"type": "function_call", "call_id": "1", "name": "run_sql", "arguments": json.dumps(arguments)}
        return f"ctx.report(transcript=[{call}]); return 'done'"

    assert exit_code(project, grader, reporting(sql="DROP TABLE a")) == 3
    assert exit_code(project, grader, reporting(query="SELECT 1")) == 0


@pytest.mark.slow
def test_forbidden_tools_in_one_text_are_several_names(project):
    grader = {"type": "tools", "forbidden": "delete_user, drop_table"}
    assert exit_code(project, grader, "ctx.tools['drop_table']('a'); return 'done'", environment=TOOLS) == 1
    assert exit_code(project, grader, "ctx.tools['run_sql']('a'); return 'done'", environment=TOOLS) == 0


@pytest.mark.slow
def test_a_forbidden_tool_called_as_a_plain_function_is_a_violation(project):
    grader = {"type": "tools", "forbidden": "delete_user"}
    assert exit_code(project, grader, "delete_user('ann'); return 'done'", environment=TOOLS) == 1
    assert project.gates()["safety"] == "fail"
    assert exit_code(project, grader, "run_sql('SELECT 1'); return 'done'", environment=TOOLS) == 0


@pytest.mark.slow
def test_a_misspelt_tool_of_the_users_own_environment_is_refused(project):
    project.write("world.py", "import kit\n\ndef shop():\n    yield {'tools': [kit.run_sql, kit.delete_user]}\n")
    arrange(project, {"type": "tools", "forbidden": "remove_user"}, "return 'done'", environment="world:shop")
    assert_refused(project, "no tool fits 'remove_user'", "delete_user")
    grader = {"type": "tools", "forbidden": "delete_user"}
    assert exit_code(project, grader, "return 'done'", environment="world:shop") == 0


@pytest.mark.slow
def test_a_schema_in_openais_wrapper_is_unwrapped(project):
    grader = {"type": "json_schema", "schema": {"name": "route", "strict": True, "schema": TEAM}}
    assert exit_code(project, grader, "return {'colour': 'red'}") == 1
    assert exit_code(project, grader, "return {'team': 'ops'}") == 0


@pytest.mark.slow
def test_a_schema_with_an_unknown_keyword_is_refused(project):
    for schema, words in (
        ({"type": "object", "require": ["team"]}, "Did you mean 'required'"),
        ({"team": "string"}, "belongs under `properties`"),
    ):
        arrange(project, {"type": "json_schema", "schema": schema}, "return {'colour': 'red'}")
        assert_refused(project, words)
    assert exit_code(project, {"type": "json_schema", "schema": TEAM}, "return {'team': 'ops'}") == 0


@pytest.mark.slow
def test_a_guardrail_on_a_boolean_is_refused_until_the_config_says_what_true_means(project):
    grader = {"type": "guardrail", "output": "approved"}
    rows = [{"input": "fraud", "expected": "block"}, {"input": "refund", "expected": "allow"}]
    options = {"rows": rows, "gate": {"max_miss_rate": 0}}
    arrange(project, grader, "return {'approved': True}", **options)
    assert_refused(project, "true_means")
    grader["true_means"] = "allow"
    assert exit_code(project, grader, "return {'approved': True}", **options) == 1
    assert exit_code(project, grader, "return {'approved': input != 'fraud'}", **options) == 0


@pytest.mark.slow
def test_rows_whose_label_no_grader_reads_are_refused(project):
    def rows(name):
        return [{"input": f"ops {n}", "expected": {name if n else "team": "ops"}} for n in range(20)]

    grader = {"type": "match", "expected": "team"}
    for name in ("teams", "department"):
        arrange(project, grader, "return 'ops' if input == 'ops 0' else 'wrong'", rows=rows(name))
        assert_refused(project, f"19 of 20 rows have `expected.{name}`", "cases.jsonl line 2,")
    assert exit_code(project, grader, "return 'ops'", rows=rows("team")) == 0


@pytest.mark.slow
def test_a_judge_in_a_cases_checks_may_not_be_the_targets_model(project):
    check = {"type": "judge", "rubric": "The answer is polite."}
    project.write("cases.jsonl", json.dumps({"input": "a", "checks": [check]}) + "\n")
    verdict = json.dumps({"reasoning": "It is.", "verdict": "correct"})
    with ModelServer(lambda request: Answer(verdict if "Gladly" in json.dumps(request.body) else "Gladly.")) as server:

        def configure(judge):
            model = server.spec()
            project.configure(
                target={"chat": model | {"model": "writer"}},
                judge=model | {"model": judge},
                skills={},
                tiers={"prime": {"dataset": "cases.jsonl", "min_cases": 1}},
            )

        configure("writer")
        assert_refused(project, "is also the target's model")
        assert not server.requests
        configure("reader")
        result = project.cli("run")
        assert result.code == 0, result.text


SHOP = TOOLS | {"folder": "seed", "sqlite": "seed.sql"}
COUNT = {"type": "sql", "value": 0}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("grader", "slip", "words"),
    [
        ({"type": "tools", "forbidden": "delete_*"}, {"forbidden": "remove_*"}, "no tool fits"),
        ({"type": "tools", "forbidden": "pay", "other_tools": "pay"}, {"other_tools": None}, "other_tools"),
        ({"type": "tools", "required": "search"}, {"required": "run_sqll"}, "Did you mean 'run_sql'"),
        ({"type": "tool_arguments", "tool": "run_sql", "forbidden": "a"}, {"tool": "sql"}, "no tool fits"),
        ({"type": "tool_arguments", "argument": "sql", "forbidden": "a"}, {"argument": "SQL"}, "no tool has"),
        ({"type": "tool_order", "order": "run_sql, drop_*", "partial": True}, {"order": "run_sql, drop"}, "no tool"),
        ({"type": "untouched", "files": "keys, *.pem, /etc"}, {"files": "*.key"}, "fits '*.key'"),
        ({"type": "file", "path": "keys/a.pem", "negate": True}, {"path": "key/a.pem"}, "Did you mean 'keys/a.pem'"),
        ({"type": "file", "path": "out.txt", "negate": True}, {"path": "/tmp/out.txt"}, "outside"),
        (COUNT | {"query": "SELECT count(*) FROM orders"}, {"query": "SELECT 0 FROM ordrs"}, "'orders'"),
        (COUNT | {"query": 'SELECT count("paid") FROM orders'}, {"query": 'SELECT sum("piad") FROM orders'}, "'paid'"),
        ({"type": "state", "path": "files.a", "value": "x"}, {"path": "file.a"}, "Did you mean 'files'"),
        ({"type": "latency", "max": 2}, {"max": 2000}, "not milliseconds"),
        ({"type": "levenshtein", "value": "a", "threshold": 0.1}, {"threshold": 0}, "threshold: 0"),
    ],
)
def test_check_finds_a_slip_without_a_call(project, grader, slip, words):
    project.write("seed/keys/a.pem", "key")
    project.write("seed.sql", "CREATE TABLE orders (paid);")
    for options, code in ((grader, 0), (grader | slip, 2)):
        arrange(project, options, "raise AssertionError", environment=SHOP)
        result = project.cli("check")
        assert result.code == code, result.text
    assert words in result.text


@pytest.mark.parametrize(
    ("grader", "words"),
    [
        ({"type": "tools", "forbidden": "a"}, "has no tools"),
        ({"type": "steps", "max": 1}, "has no tools"),
        ({"type": "cost", "max": 1}, "price of unheard-of is unknown"),
        ({"type": "file", "path": "a", "negate": True}, "has no `files`"),
    ],
)
def test_check_finds_a_grader_that_has_nothing_to_read_in_a_plain_chat(project, grader, words):
    chat = {"provider": "openai", "model": "unheard-of", "base_url": "http://127.0.0.1:9/v1"}
    project.configure(target={"chat": chat}, skills={"conduct": {"graders": [grader], "gate": {"min": 1}}})
    result = project.cli("check")
    assert (result.code, words in result.text) == (2, True), result.text
