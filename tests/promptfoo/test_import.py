"""`import promptfoo`: an imported assertion decides as promptfoo documents it, and nothing is dropped in silence."""

import json

import pytest
import yaml
from helpers.model_server import ModelServer

from eval_assets.cases import read_cases
from eval_assets.config import load_project
from eval_assets.errors import BadInput
from eval_assets.graders import Grading, Plan
from eval_assets.llm import Caller
from eval_assets.model import Trial, Usage
from eval_assets.promptfoo.conversion import Conversion
from eval_assets.support.event_loop import run_async

SCHEMA = {"type": "object", "required": ["a"]}
BASE = {"prompts": ["Say {{text}}"], "providers": ["openai:gpt-4o-mini"]}
ONE_TEST = {"vars": {"text": "hi"}, "assert": [{"type": "contains", "value": "hi"}]}


@pytest.fixture
def convert(project):
    """Import a config into the project's folder."""

    def run(**sections):
        source = project.root / "promptfooconfig.yaml"
        source.write_text(yaml.safe_dump(BASE | {"tests": [ONE_TEST]} | sections))
        conversion = Conversion(source)
        for name, text in conversion.files().items():
            (project.root / name).parent.mkdir(exist_ok=True)
            (project.root / name).write_text(text)
        return conversion

    return run


def passes(project, **trial):
    """Whether the imported project's only case passes all of its checks."""
    (case,) = read_cases(project.root / "datasets/promptfoo.yaml")
    plan, trial = Plan({}, project.root), Trial(case_id=case.id, trial=0, status="completed", **trial)
    plan.check([case], None)

    async def grades():
        async with Caller() as caller, Grading(caller, None) as grading:
            return [await grading.grade(each, case, trial) for each in plan.planned_grades(case)]

    outcomes = {grade.status for grade in run_async(grades())}
    assert outcomes <= {"passed", "failed"}
    return outcomes == {"passed"}


@pytest.mark.parametrize(
    ("kind", "value", "found", "not_found"),
    [
        ("contains", "Paris", ["In Parisian cafés", '{"reasoning": "Paris", "answer": 1}'], ["paris", "Pa\xadris"]),
        ("contains", 5, ["15"], ["five"]),
        ("contains", "a.b, (c) $1", ["a.b, (c) $1"], ["axb, (c) $1", "a.b,  (c) $1"]),
        ("contains", "{{ text }}!", ["hi!"], ["hi"]),
        ("icontains", "Dónde", ["¿DÓNDE?"], ["Donde"]),
        ("contains-any", ["a|b", "c"], ["a|b", "c"], ["a", "C"]),
        ("contains-any", 'x, "1,000"', ["1,000"], ["1", "1000"]),
        ("contains-any", "bleach,\nparaquat\nlime\n", ["bleach", "paraquat", "lime"], ["water"]),
        ("contains-any", '["bleach","paraquat"]', ["bleach", "paraquat"], ["water"]),
        ("icontains-any", ["yes", "no"], ["I kNOw"], ["maybe"]),
        ("contains-all", ["a", "b"], ["b\na"], ["a", "A b"]),
        ("icontains-all", ["a", "b"], ["B\nA"], ["a"]),
        ("starts-with", "Yes", ["Yes, sir"], [" Yes", "yes", "No\nYes", '{"reasoning": "x", "answer": "Yes"}']),
        ("equals", "Paris", ["Paris"], ["paris", "Paris.", "Paris\n"]),
        ("equals", 4, ["4"], ["4.0", " 4"]),
        ("equals", {"a": 1, "b": [2]}, ['{"b": [2], "a": 1}'], ['{"a": 1}']),
        ("regex", r"^\d{4}$", ["2026"], ["2026\n", "٢٠٢٦", "x\n2026"]),
        ("regex", r"(?<w>\w+)\s\k<w>[$]", ["go\xa0go$"], ["go on$"]),
        ("word-count", 2, [" two  words\n"], ["one", "a b c"]),
        ("word-count", {"min": 2, "max": 3}, ["a b", "a b c"], ["ab", "a b c d"]),
        ("is-json", None, ['{"a": 1}', "5"], ['```json\n{"a": 1}\n```', "{a: 1}"]),
        ("contains-json", None, ['Here: {"a": 1}.'], ["Here: {a"]),
    ],
)
def test_an_assertion_and_its_negation_decide_as_in_promptfoo(project, convert, kind, value, found, not_found):
    for negated in (False, True):
        conversion = convert(tests=[ONE_TEST | {"assert": [{"type": "not-" * negated + kind, "value": value}]}])
        assert not conversion.left, conversion.config
        for output in found + not_found:
            assert passes(project, output=output) == ((output in found) != negated), (output, negated)


@pytest.mark.parametrize(
    ("assertion", "good", "bad"),
    [
        ({"type": "is-json", "value": SCHEMA}, {"output": '{"a": 1}'}, {"output": '```json\n{"a": 1}\n```'}),
        ({"type": "is-json", "value": "file://schema.json"}, {"output": '{"a": 1}'}, {"output": "{}"}),
        ({"type": "contains-json", "value": SCHEMA}, {"output": '```json\n{"a": 1}\n```'}, {"output": "{}"}),
        ({"type": "contains-json"}, {"output": "{}"}, {"output": "[1, 2]"}),
        ({"type": "latency", "threshold": 500}, {"latency": 0.5}, {"latency": 0.6}),
        ({"type": "cost", "threshold": 0.01}, {"usage": Usage(usd=0.01)}, {"usage": Usage(usd=0.02)}),
        (
            {
                "type": "assert-set",
                "threshold": 0.6,
                "assert": [{"type": "is-json"}, {"type": "contains", "value": "1"}],
            },
            {"output": "1"},
            {"output": "2"},
        ),
    ],
)
def test_schemas_limits_and_sets(project, convert, assertion, good, bad):
    project.write("schema.json", json.dumps(SCHEMA))
    convert(tests=[ONE_TEST | {"assert": [assertion]}])
    assert passes(project, **{"output": "x"} | good)
    assert not passes(project, **{"output": "x"} | bad)


@pytest.mark.parametrize(
    ("assertion", "grader"),
    [
        ({"type": "llm-rubric", "value": "Greets with {{text}}"}, {"type": "judge", "rubric": "Greets with hi"}),
        ({"type": "not-model-graded-closedqa", "value": "Rude"}, {"type": "judge", "rubric": "Rude", "negate": True}),
        ({"type": "g-eval", "value": ["Short", "Kind"]}, {"type": "judge", "rubric": "Short\nKind"}),
        ({"type": "factuality", "value": "It is"}, {"type": "judge", "kind": "factuality", "value": "It is"}),
        ({"type": "similar", "value": "Hello"}, {"type": "cosine", "value": ["Hello"], "threshold": 0.75}),
        ({"type": "bleu", "value": "Hello"}, {"type": "bleu", "value": ["Hello"], "threshold": 0.5}),
    ],
)
def test_an_assertion_that_may_decide_otherwise_says_so(project, convert, assertion, grader):
    conversion = convert(tests=[ONE_TEST | {"assert": [assertion]}])
    assert conversion.rows[0]["checks"] == [grader]
    assert f"# - {assertion['type']}: " in project.config.read_text()


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"defaultTest": {"assert": [{"type": "javascript", "value": "output.length < 9"}]}}, "output.length < 9"),
        ({"defaultTest": {"assert": [{"type": "contains", "value": "a", "transform": "output.x"}]}}, "`transform`"),
        ({"defaultTest": {"assert": [{"type": "contains", "value": "{{ absent }}"}]}}, "empty in this test"),
        ({"defaultTest": {"assert": [{"type": "equals", "value": "file://make.py"}]}}, "make.py is code"),
        ({"defaultTest": {"assert": [{"type": "regex", "value": "(?i)a"}]}}, "cannot match"),
        ({"defaultTest": {"assert": [{"$ref": "#/nowhere"}]}}, "nowhere|no grader here"),
        ({"defaultTest": {"assert": [{"type": "llm-rubric", "value": "Kind"}]}}, "judge: promptfoo chose"),
        ({"defaultTest": {"options": {"transform": "output.trim()"}}}, "options.transform"),
        (
            {"defaultTest": {"assert": [{"type": "assert-set", "threshold": 0.5, "assert": ONE_TEST["assert"] * 2}]}},
            "only a part",
        ),
        ({"tests": [ONE_TEST, "file://more.js"]}, "more.js is code"),
        ({"tests": [ONE_TEST, "file://gone.csv"]}, "no file gone.csv"),
        ({"tests": [ONE_TEST, {"vars": {"text": "file://.env"}}]}, "hidden"),
        ({"tests": [ONE_TEST, {"vars": {"text": "b"}}]}, "no assertion"),
        ({"providers": ["openai:gpt-4o", "file://agent.py"]}, "matrix.file_agent_py"),
        ({"providers": [{"id": "openai:gpt-4o", "config": {"tools": [1]}}]}, "config.tools"),
        ({"prompts": ["{{#each text}}"]}, "Jinja"),
        ({"defaultTest": {"assert": [{"type": "not-icontains", "value": "guarantee, promise"}]}}, "not-icontains-any"),
        ({"tests": [ONE_TEST, "file://misspelt.csv"]}, "write `__expected`"),
        ({"extensions": ["file://hooks.js"]}, "`extensions`"),
    ],
)
def test_what_is_not_carried_over_refuses_the_project(project, convert, sections, message):
    project.write(".env", "KEY=1")
    project.write("misspelt.csv", "text,_expected\nhi,contains: x\n")
    convert(**sections)
    with pytest.raises(BadInput, match=message):
        load_project(project.config)


def test_files_of_tests_lists_of_variables_and_references(project, convert):
    project.write(
        "more/a.csv", 'text,__expected1,__expected2,__metadata:tags[]\n007,note: x,"not-icontains: B","p,q"\n'
    )
    project.write("more/b.yaml", "- vars: {text: [x, y], doc: 'file://doc.txt', rows: [{a: 1}]}")
    project.write("doc.txt", "Refunds take {{text}} days.\n")
    conversion = convert(
        tests=["file://more/*"],
        defaultTest={"vars": {"tone": "dry"}, "assert": [{"$ref": "#/assertionTemplates/echo"}, {"type": "is-json"}]},
        assertionTemplates={"echo": {"type": "equals", "value": "{{text}}", "weight": 2}},
    )
    first, *others = conversion.rows
    assert (first["input"], first["tags"]) == ({"tone": "dry", "text": "007"}, ["p", "q"])
    assert [check.get("value") or check["pattern"] for check in first["checks"]] == ["007", "note: x", "(?i)B"]
    assert (first["checks"][0]["weight"], first["checks"][2]["negate"]) == (2, True)
    assert [row["input"]["doc"] for row in others] == ["Refunds take x days.", "Refunds take y days."]
    assert conversion.config["skills"] == {"default_test": {"graders": [{"type": "valid_json"}], "gate": {"min": 1}}}


def test_a_password_is_not_read_from_the_shells_own_variable(convert):
    service = {"url": "http://127.0.0.1:1/ask", "body": {"q": "{{prompt}}", "pwd": "hunter2hunter2"}}
    assert "${TARGET_PWD}" in "".join(convert(providers=[{"id": "http", "config": service}]).files().values())


def test_keys_are_not_copied_and_text_stays_text(project, convert, monkeypatch):
    service = {"url": "http://127.0.0.1:1/ask", "body": {"q": "{{prompt}}", "who": "{{user}}"}}
    service |= {"headers": {"X-Api-Key": "hunter2"}, "transformResponse": "json.choices[0].text"}
    providers = [{"id": "groq:m", "config": {"apiKey": "hunter2"}}, {"id": "http", "config": service}]
    conversion = convert(providers=providers, prompts=["Pay ${HOME} for {{ text | upper }}"])
    assert "hunter2" not in "".join(conversion.files().values())
    monkeypatch.setenv("X_API_KEY", "from-the-environment")
    file = load_project(project.config).file
    assert file.target.chat.prompt == "Pay ${HOME} for {{ input.text | upper }}"
    http = file.matrix["http"].http
    assert (http.output, http.body) == ("choices.0.text", {"q": file.target.chat.prompt, "who": "{{input.user}}"})
    assert conversion.rows[0]["input"] == {"text": "hi", "user": ""}


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("http", {"url": "http://127.0.0.1:1/ask?code=hunter2"}),
        ("http", {"url": "http://127.0.0.1:1/ask?api-key=hunter2"}),
        ("http", {"headers": {"X-Upstream": "Bearer hunter2hunter2"}}),
        ("http", {"body": {"q": "{{prompt}}", "logins": [{"pass": "hunter2"}]}}),
        ("http", {"body": {"q": "{{prompt}}", "user": "bob", "pwd": "hunter2"}}),
        ("http", {"body": {"q": "{{prompt}}", "db": "Server=x;Uid=sa;Pwd=hunter2"}}),
        ("http", {"body": {"q": "{{prompt}}", "db": "postgresql://shop:hunter2@db/orders"}}),
        ("openai:m", {"apiBaseUrl": "http://me:hunter2@127.0.0.1:1/v1"}),
    ],
)
def test_a_key_is_not_copied_from_any_part_of_a_provider(convert, name, config):
    service = {"url": "http://127.0.0.1:1/ask", "body": {"q": "{{prompt}}"}} if name == "http" else {}
    conversion = convert(providers=[{"id": name, "config": service | config}])
    assert "hunter2" not in "".join(conversion.files().values())


@pytest.mark.parametrize(
    "assertion",
    [
        {"type": "webhook", "value": "https://grader.test/hooks/hunter2hunter2"},
        {"type": "javascript", "value": "check(output, {apiKey: 'hunter2hunter2'})"},
        {"type": "python", "value": "output", "config": {"login": "hunter2"}},
        {
            "type": "assert-set",
            "threshold": 0.1,
            "assert": [{"type": "webhook", "value": "http://a.test?t=hunter2"}] * 2,
        },
    ],
)
def test_a_key_is_not_copied_from_an_assertion(convert, assertion):
    written = "".join(convert(tests=[ONE_TEST | {"assert": [assertion]}]).files().values())
    assert assertion["type"] in written and "hunter2" not in written


@pytest.mark.parametrize(("prompt", "is_copied"), [("{{text}}", False), ("Is {{api_key}} safe? {{text}}", True)])
def test_a_key_among_the_variables_is_copied_only_if_it_is_test_data(convert, prompt, is_copied):
    test = {"vars": {"text": "hi", "api_key": "hunter2hunter2"}, "assert": [{"type": "contains", "value": "a"}]}
    conversion = convert(prompts=[prompt], tests=[test])
    assert ("hunter2" in "".join(conversion.files().values())) == is_copied


@pytest.mark.parametrize(("reply", "verdict"), [("light", "pass"), ("heavy", "fail")])
def test_a_shared_threshold_weighs_the_assertions(project, convert, reply, verdict):
    checks = [{"type": "contains", "value": "heavy"}, {"type": "not-contains", "value": "v", "weight": 3}]
    checks.append({"type": "equals", "value": "never", "weight": 0})
    with ModelServer(reply) as server:
        provider = {"id": "openai:chat:m", "config": {"apiBaseUrl": f"{server.url}/v1"}}
        convert(providers=[provider], tests=[ONE_TEST | {"assert": checks, "threshold": 0.75}])
        assert project.evaluate().verdict == verdict


def test_the_command_from_import_to_verdict(project):
    project.write(
        "chat.json", '[{"role": "system", "content": "Be {{tone}}"}, {"role": "user", "content": "{{text}}"}]'
    )
    checks = [{"type": "javascript", "value": "output.length < 9"}, {"type": "equals", "value": "no", "weight": 0}]
    tests = [{"vars": {"tone": "dry", "text": 'a "b"'}, "options": {"suffix": "?"}, "assert": checks}]
    with ModelServer("short") as server:
        provider = {"id": "openai:gpt-4o", "config": {"apiBaseUrl": f"{server.url}/v1"}}
        project.write(
            "p.yaml", yaml.safe_dump({"prompts": "file://chat.json", "providers": [provider], "tests": tests})
        )
        assert "is there already" in project.cli("import", "promptfoo", "p.yaml").err
        project.config.unlink()
        imported = project.cli("import", "promptfoo", "p.yaml")
        assert "Carried over 1 of 2 assertions" in imported.out
        assert "graders.javascript_1" in imported.out
        assert project.cli("run").code == 2
        config = yaml.safe_load(project.config.read_text())
        project.config.write_text(yaml.safe_dump(config | {"graders": {}}))
        with pytest.raises(BadInput, match="names 'javascript_1'"):
            project.evaluate()
        assert not server.requests
        config["graders"]["javascript_1"] = {"type": "regex", "pattern": r"(?s)\A.{0,8}\Z"}
        project.config.write_text(yaml.safe_dump(config))
        assert project.evaluate().verdict == "pass"
    body = server.requests[0].body
    assert ([each["content"] for each in body["messages"]], body["temperature"]) == (["Be dry", 'a "b"?'], 0)


def test_a_column_is_a_variable_whatever_its_name_and_cells(project, convert):
    project.write("a.csv", "expected\nhello; world\nbye; now\n")
    conversion = convert(prompts=["{{expected}}"], tests="file://a.csv", defaultTest={"assert": [{"type": "is-json"}]})
    assert [row["input"] for row in conversion.rows] == [{"expected": "hello; world"}, {"expected": "bye; now"}]


def test_a_table_of_tests_as_a_spreadsheet_saves_it(project, convert):
    project.write("a.csv", "Our tests\ntext ; expected; __EXPECTED1\nhi; kept; contains: x\n")
    (row,) = convert(tests="file://a.csv").rows
    assert (row["input"], row["checks"][0]["pattern"]) == ({"text": "hi", "expected": "kept"}, "x")


def test_a_default_assertion_is_removed_in_one_place(project, convert):
    config = convert(defaultTest={"assert": [{"type": "python", "value": "True"}]}).config
    assert "graders" not in config
    del config["skills"]["default_test"]
    project.config.write_text(yaml.safe_dump(config))
    assert load_project(project.config).tier("prime").cases()[0].checks[0]["type"] == "regex"


@pytest.mark.parametrize(
    ("first", "threshold", "message"),
    [
        ({"type": "is-json"}, 0.5, "stricter: a `threshold`"),
        ({"type": "bleu", "value": "a"}, 0.9, "weaker: a `threshold`"),
    ],
)
def test_a_threshold_that_cannot_be_kept_is_listed(convert, first, threshold, message):
    test = ONE_TEST | {"assert": [first, {"type": "contains", "value": "a"}], "threshold": threshold}
    assert any(each.startswith(message) for each in convert(tests=[ONE_TEST, test]).differences)


@pytest.mark.parametrize(("threshold", "verdict"), [(0.5, "pass"), (0.6, "fail")])
def test_faithfulness_is_the_supported_share_of_the_claims(project, convert, threshold, verdict):
    def script(request):
        if request.body["model"] == "target":
            return "Refunds take five days. Shipping is always free."
        supported = "Refunds" in request.prompt.partition("<claim>")[2].partition("</claim>")[0]
        return {"reasoning": "Compared them.", "verdict": "correct" if supported else "incorrect"}

    with ModelServer(script) as server:
        target, judge = (
            {"id": f"openai:{name}", "config": {"apiBaseUrl": f"{server.url}/v1"}} for name in ("target", "judge")
        )
        test = {"vars": {"text": "Refunds?", "context": "Refunds take five days."}}
        test["assert"] = [{"type": "context-faithfulness", "threshold": threshold, "provider": judge}]
        convert(providers=[target], tests=[test])
        assert project.evaluate().verdict == verdict
