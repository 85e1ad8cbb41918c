import pytest
from helpers.project import CASES, CONFIG

from eval_assets.github.changes import compare


def changes(bot):
    return compare(bot.checkouts.project("base"), bot.checkouts.project("head"), "prime")


def routing(**keys):
    return {"skills": {"routing": CONFIG["skills"]["routing"] | keys}}


def test_an_edit_of_the_agent_and_another_way_to_save_the_cases_change_nothing(bot):
    head = bot.branch()
    head.write("agent.py", "def handle(input): return 'ops'")
    header, *rows = CASES.replace(",", ";").splitlines()
    head.write("cases.csv", "\ufeff" + "\r\n".join([header, *reversed(rows)]))
    assert changes(bot).sentences == []


@pytest.mark.parametrize(
    ("sections", "sentence"),
    [
        (routing(gate={"min": 0.5}), "skills.routing.gate.min goes from 0.8 to 0.5."),
        (routing(gate=None), "skills.routing.gate is removed."),
        (routing(graders=[{"type": "match", "negate": True}]), "skills.routing.graders.match.negate goes from false"),
        ({"gates": {"regression": False}}, "gates.regression goes from true to false."),
        ({"limits": {"timeout": 900}}, "limits.timeout goes from 120"),
        ({"tiers": {"other": {"dataset": "cases.csv"}}}, "the tier is removed."),
        ({"tiers": {"prime": {"dataset": "gone.csv"}}}, "it cannot be compared"),
        ({"target": {"python": "other:handle"}}, "the target goes from agent:handle to other:handle."),
    ],
)
def test_a_change_of_the_config_is_named(bot, sections, sentence):
    bot.branch().configure(**sections)
    assert f"prime: {sentence}" in "\n".join(changes(bot).sentences)


@pytest.mark.parametrize("header", ["input,expected,must_pass", "id,input,expected,must_pass"])
def test_cases_are_followed_with_or_without_ids(bot, header):
    def table(*rows):
        return "\n".join([header, *(f"{row[0]},{row}" if header.startswith("id") else row for row in rows)])

    bot.project.write("cases.csv", table("a,1,", "b,2,", "c,3,true", "d,4,"))
    bot.branch().write("cases.csv", table("e,5,", "a,1,", "b,9,", "c,3,"))
    found = changes(bot)
    assert [each.split(": ")[1] for each in found.sentences] == [
        "1 case removed",
        "1 case with other labels or checks",
        "1 case with another must_pass, tenant or tags",
        "1 case added",
    ]
    assert len(found.fresh) == 2


def test_files_behind_the_config_are_compared(bot):
    bot.project.write("grade.py", "from limit import LIMIT\ndef check(output, expected): return LIMIT")
    files = {"limit.py": "LIMIT = 1", "baseline.json": "{}", "seed.sql": "create table t(x);"}
    for name, text in files.items():
        bot.project.write(name, text)
    bot.project.configure(
        target={"python": "agent:handle", "environment": {"sqlite": "seed.sql"}},
        tiers={"prime": {"dataset": "cases.csv", "baseline": "baseline.json"}},
        **routing(graders=[{"type": "python", "name": "own", "function": "grade:check"}]),
    )
    head = bot.branch()
    for name, text in files.items():
        head.write(name, f"{text} ")
    said = " ".join(changes(bot).sentences)
    assert all(
        words in said for words in ("grader routing/own changed", "baseline file changed", "environment changed")
    )


def test_another_tiers_gate_is_pointed_out_and_text_values_are_not_shown(bot):
    def tiers(value):
        skills = {"routing": {"graders": [{"type": "regex", "pattern": value}]}}
        return CONFIG["tiers"] | {"release": {"dataset": "cases.csv", "skills": skills}}

    bot.project.configure(tiers=tiers("old-secret"))
    bot.branch().configure(tiers=tiers("new-secret"))
    found = changes(bot)
    assert (found.sentences, found.in_tier) == (["release: skills.routing.graders.regex.pattern changed."], False)
