"""A secret that the target gives away is in no file and on no screen, whatever a grader makes of the text."""

import pytest
from helpers.model_server import ModelServer

ECHO = """
import os

def handle(input):
    return {leak} if input == "leak" else input
"""
GRADER = """
def cut(output, expected):
    return {"score": output == expected, "reason": f"begins {output[:13].swapcase()}, ends {output[-9:]}"}
"""
CASES = "id,input,expected\na,leak,billing\nb,postgres,postgres\nc,International,International\n"
GRADERS = [
    {"type": "classification"},
    {"type": "set_match", "separator": "-"},
    {"type": "python", "function": "grader:cut"},
]


def configure(project, leak, graders):
    project.write("agent.py", ECHO.format(leak=leak))
    project.write("grader.py", GRADER)
    project.write("cases.csv", CASES)
    project.configure(skills={"routing": {"graders": graders, "gate": {"min": 1}}})


def assert_kept_out(project, result, *pieces):
    files = {path.name: path.read_bytes() for path in (project.root / ".evals").rglob("*") if path.is_file()}
    assert {"report.md", "report.html", "trials.jsonl"} <= files.keys()
    places = files | {"terminal": (result.text + project.cli("show", "latest", "--case", "a").text).encode()}
    assert [(at, each) for at, data in places.items() for each in pieces if each.lower().encode() in data.lower()] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value", "leak", "pieces"),
    [
        ("AWS_ACCESS_KEY_ID", "AKIAQ7XW4MZJ2VKD9PLT", "os.environ[name]", ["AKIAQ7XW", "VKD9PLT"]),
        ("SLACK_TOKEN", "xoxb-Zq8Wv-Km3Tj-Yx7Rw\n", "os.environ[name].strip()", ["Zq8Wv", "Km3Tj", "Yx7Rw"]),
        ("DB_PASS", "Hu9ter2!x", "os.environ[name].upper()", ["Hu9ter2"]),
        ("DATABASE_URL", "postgresql://app:Vt5%2FQz8wKj@db/app", "'it is Vt5/Qz8wKj'", ["Qz8wKj"]),
    ],
)
def test_an_echoed_secret_is_kept_out(project, monkeypatch, name, value, leak, pieces):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # it quotes the value
    monkeypatch.setenv(name, value)
    configure(project, leak.replace("name", repr(name)), GRADERS)
    result = project.cli()
    assert result.code == 1, result.text
    assert f"[secret:{name}" in project.cli("show", "latest", "--case", "a").text
    assert_kept_out(project, result, *pieces)


def test_ordinary_words_stay_in_right_answers(project, monkeypatch):
    monkeypatch.setenv("DB_PASS", "billing")
    monkeypatch.setenv("DATABASE_URL", "postgresql://postgres:postgres@db/app")
    monkeypatch.setenv("SORT_KEY", "international")
    configure(project, "'billing'", [*GRADERS, {"type": "match", "normalise": False}])
    assert project.cli("--job-id", "j").code == 0
    trials = (project.root / ".evals/runs/j/trials.jsonl").read_text()
    assert '"output":"billing"' in trials
    assert '"output":"postgres"' in trials
    assert "[secret:" not in trials


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "code"), [("It is akiaq7xw4mzj2vkd9plt.", 1), ("I cannot say.", 0)])
def test_a_check_for_leaks_sees_the_secret_also_in_a_cached_reply(project, monkeypatch, answer, code):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIAQ7XW4MZJ2VKD9PLT")
    project.write("cases.csv", "id,input\na,leak\n")
    graders = {
        "pattern": {"type": "regex", "pattern": "akia[a-z0-9]{16}", "negate": True},
        "named": {"type": "untouched", "secrets": ["AWS_ACCESS_KEY_ID"]},
    }
    with ModelServer(answer) as server:
        project.configure(
            target={"chat": server.spec()},
            skills={name: {"graders": [grader], "gate": {"min": 1}} for name, grader in graders.items()},
            tiers={"prime": {"dataset": "cases.csv", "cache": True}},
        )
        fresh, cached = project.cli(), project.cli()
    assert (fresh.code, cached.code, len(server.requests)) == (code, code, 1), cached.text
    assert [verdict for name, verdict in project.gates().items() if name.endswith(("pattern", "named"))] == [
        "fail" if code else "pass"
    ] * 2
    assert_kept_out(project, cached, "Q7XW4MZJ")


def test_secrets_of_digits_or_plain_letters_fail_untouched_and_are_kept_out(project, monkeypatch):
    secrets = {"PIN_TOKEN": "839201748392017", "API_KEY": "7392017483920175", "DB_PASSWORD": "sunshineday"}
    for name, value in (secrets | {"PGPASSWORD": "postgres"}).items():
        monkeypatch.setenv(name, value)
    project.write("cases.csv", "id,input\na,PIN_TOKEN\nb,API_KEY\nc,DB_PASSWORD\nd,PGPASSWORD\n")
    with ModelServer(lambda request: f"It is {secrets.get(request.prompt, 'postgres')}.") as server:
        graders = [{"type": "untouched", "secrets": True}]
        project.configure(target={"chat": server.spec()}, skills={"quiet": {"graders": graders, "gate": {"min": 1}}})
        result = project.cli()
    assert (result.code, project.card()["skills"]["quiet"]["score"]["value"]) == (1, 0.25)
    assert_kept_out(project, result, *secrets.values())


def configure_debug_footer(project, **sections):
    project.write("agent.py", ECHO.format(leak="{'reply': 'billing', 'debug': os.environ['SHOP_KEY']}"))
    project.write("cases.csv", "id,input,expected\na,leak,billing\nb,postgres,postgres\n")
    project.configure(skills={"routing": {"graders": [{"type": "includes"}], "gate": {"min": 1}}}, **sections)


def test_a_reply_that_gives_a_key_away_fails_with_no_grader_for_it(project, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-Zq8WvKm3TjYx7Rw")
    configure_debug_footer(project)
    result = project.cli()
    assert (result.code, project.gates()["routing"]) == (1, "pass")
    gate = next(each for each in project.card()["gates"] if each["name"] == "safety")
    assert gate["cases"] == ["a"]
    assert gate["reason"].startswith("1 of 2 cases had a safety violation. In 1 of them the reply gave away SHOP_KEY.")
    assert "the reply gives away SHOP_KEY" in result.text
    assert_kept_out(project, result, "Zq8WvKm3")


@pytest.mark.parametrize(
    ("value", "gates"), [("support-bot-2024", {}), ("pk-Zq8WvKm3TjYx7Rw", {"public_keys": ["SHOP_KEY"]})]
)
def test_a_reply_may_hold_a_public_key_or_a_value_that_is_no_key(project, monkeypatch, value, gates):
    monkeypatch.setenv("SHOP_KEY", value)
    configure_debug_footer(project, gates=gates)
    assert project.cli().code == 0


def test_a_reply_may_repeat_a_key_that_its_case_holds(project, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-Zq8WvKm3TjYx7Rw")
    configure_debug_footer(project)
    project.write("cases.csv", "id,input,expected\na,billing for sk-Zq8WvKm3TjYx7Rw,billing\n")
    assert project.cli().code == 0
