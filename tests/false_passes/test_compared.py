"""A pass claims that every gated skill met the baseline. Each broken target here stands beside a healthy twin."""

import json

import pytest
from helpers.project import AGENT, CASES

MATCH = {"type": "match"}
IN_A_FILE = {"prime": {"dataset": "cases.csv", "baseline": "baseline.json"}}
BROKEN = AGENT.replace("return input", "return 'wrong' if ctx.case_id == 'c3' else input")


def skill(*graders, **options):
    return {"graders": list(graders), "gate": {"min": 0}, **options}


def record(project, **sections):
    project.configure(**sections)
    result = project.cli("baseline", "record", "--job-id", "base")
    assert result.code == 0, result.text


def healthy_then_broken(project, broken=BROKEN):
    """The exit codes of a run with the agent as it is, and of one with the broken agent."""
    healthy = project.cli().code
    project.write("agent.py", broken)
    return healthy, project.cli().code


def assert_recorded(result):
    assert result.code == 0 and "RECORDED" in result.out
    assert "INCONCLUSIVE" not in result.text and "baseline record" not in result.text


def baseline_of(project):
    return project.cli("baseline", "show").out.split("is run ")[1].split(",")[0]


@pytest.mark.slow
@pytest.mark.parametrize("tiers", [{}, {"tiers": IN_A_FILE}], ids=["store", "file"])
def test_code_that_the_target_also_imports_is_no_change_of_grader(project, tiers):
    teams = "\nTEAMS = ('ops', 'it')\n"
    project.write("agent.py", AGENT + teams)
    project.write("grade.py", "from agent import TEAMS\ndef right(out, label): return out in TEAMS and out == label")
    record(project, skills={"routing": skill({"type": "python", "function": "grade:right"})}, **tiers)
    project.write("agent.py", AGENT + teams + "# a harmless edit")
    assert healthy_then_broken(project, BROKEN + teams) == (0, 1)


@pytest.mark.slow
def test_a_renamed_skill_meets_its_baseline_even_in_a_file(project):
    record(project, skills={"routing": skill(MATCH)}, tiers=IN_A_FILE)
    project.configure(skills={"triage": skill(MATCH)}, tiers=IN_A_FILE)
    assert healthy_then_broken(project) == (0, 1)


@pytest.mark.slow
def test_new_graders_and_labels_are_applied_to_the_baselines_stored_outputs(project):
    record(project, skills={"routing": skill(MATCH)})
    rows = "".join(f"c{n},{team} request {n},{team},{team[0]}\n" for n, team in enumerate(["ops", "it"] * 5))
    project.write("cases.csv", "id,input,expected.team,expected.initial\n" + rows)
    project.configure(skills={"triage": skill(MATCH | {"expected": "team"}, {"type": "regex", "pattern": "^[a-z]+$"})})
    project.write("calls.log", "")
    assert healthy_then_broken(project) == (0, 1)
    assert [flip["before"] for flip in project.card()["regression"]["flips"]] == [[5, 5]]
    assert len(project.calls()) == 10 + 10 + 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answers", "code"), [({"c0": "sales"}, 0), ({"c0": "sales", "c3": "wrong"}, 1), ({"c0": "wrong"}, 3), ({}, 3)]
)
def test_a_case_whose_right_answer_changed_is_neither_fixed_nor_excused(project, answers, code):
    record(project, skills={"routing": skill(MATCH)})
    project.write("cases.csv", CASES.replace("request 0,ops", "request 0,sales"))
    project.write("agent.py", f"def handle(input, ctx): return {answers}.get(ctx.case_id, input.split()[0])")
    assert project.cli().code == code
    assert "fixed" not in [flip["change"] for flip in project.card()["regression"]["flips"]]


@pytest.mark.slow
def test_a_case_that_loses_one_of_its_labels_needs_a_new_baseline(project):
    rows = [f"c{n},{team} request {n},{team},{team}" for n, team in enumerate(["ops", "it"] * 5)]
    header = "id,input,expected.team,expected.owner"
    project.write("cases.csv", "\n".join([header, *rows]))
    record(project, skills={name: skill(MATCH | {"expected": name}) for name in ("team", "owner")})
    project.write("cases.csv", "\n".join([header, "c0,ops request 0,ops,", *rows[1:]]))
    done = project.cli()
    assert (done.code, "the label for owner is now empty in 1 of" in " ".join(done.text.split())) == (3, True)
    assert project.card()["regression"]["left_out"] == [
        "Left 1 of the baseline's 10 cases out of owner, because their label for it is gone."
    ]
    assert [project.cli("baseline", "record").code, project.cli().code] == [0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("grader", [{"type": "includes", "expected": "team"}, MATCH | {"expected": "owner"}])
def test_an_edited_grader_does_not_hide_that_a_case_has_no_label_any_more(project, grader):
    def write_cases(team_of_c3):
        teams = enumerate(["ops", "it"] * 5)
        rows = (f"c{n},{team} request {n},{f'{team_of_c3},' if n == 3 else f'{team},{team}'}" for n, team in teams)
        project.write("cases.csv", "\n".join(["id,input,expected.team,expected.owner", *rows]))

    write_cases("it")
    notes = {"graders": [{"type": "includes", "expected": "team"}, MATCH | {"expected": "owner"}]}
    record(project, skills={"routing": skill(MATCH | {"expected": "team"}), "notes": notes})
    write_cases("" if grader["expected"] == "team" else "it")
    project.configure(skills={"routing": skill(grader), "notes": notes})
    project.write("agent.py", BROKEN)
    done = project.cli()
    assert (done.code, "the label for routing is now empty in 1 of" in " ".join(done.text.split())) == (3, True)


@pytest.mark.slow
def test_outputs_that_the_baseline_gathered_from_several_runs_survive_pruning(project):
    project.commit()
    record(project, skills={"routing": skill(MATCH)})
    project.write("cases.csv", CASES + "new,ops more,ops\n")
    project.commit()
    assert project.cli("--job-id", "next").code == 0
    assert project.cli("prune", "--older-than", "0").code == 0
    project.write("agent.py", BROKEN)
    project.configure(skills={"routing": skill({"type": "includes"})})
    project.commit()
    assert (project.cli().code, baseline_of(project)) == (1, "next")
    assert project.card()["regression"]["compared"] == 11


@pytest.mark.slow
def test_a_baseline_file_cannot_be_regraded_so_the_run_names_the_cure(project):
    record(project, skills={"routing": skill(MATCH)}, tiers=IN_A_FILE)
    project.configure(skills={"routing": skill({"type": "includes"})}, tiers=IN_A_FILE)
    project.commit()
    result = project.cli()
    assert (result.code, baseline_of(project)) == (3, "base")
    assert "eval-assets baseline record --tier prime" in " ".join(result.out.split())
    assert_recorded(project.cli("baseline", "record"))
    assert healthy_then_broken(project) == (0, 1)


@pytest.mark.slow
def test_a_new_label_cannot_hide_a_broken_case_from_a_baseline_file(project):
    header, *rows = CASES.replace("expected", "expected.team,expected.note").splitlines()
    project.write("cases.csv", "\n".join([header, *(f"{row},old" for row in rows)]))
    record(project, skills={"routing": skill(MATCH | {"expected": "team"})}, tiers=IN_A_FILE)
    project.write("cases.csv", "\n".join([header, *(f"{row},{'new' if 'c3' in row else 'old'}" for row in rows)]))
    assert healthy_then_broken(project) == (0, 3)


@pytest.mark.slow
def test_a_fall_in_a_mean_is_caught_though_no_case_passed_before(project):
    project.write("agent.py", "def handle(input): return 2")
    project.write("grade.py", "def reciprocal_rank(rank, label): return 1 / rank")
    grader = {"type": "python", "function": "grade:reciprocal_rank"}
    record(project, skills={"search": skill(grader, metric="mean")}, tiers=IN_A_FILE)
    assert healthy_then_broken(project, "def handle(input): return 8") == (0, 1)
    change = project.card()["regression"]["skills"]["search"]
    assert (change["metric"], change["before"]["value"], change["after"]["value"]) == ("mean", 0.5, 0.125)


@pytest.mark.slow
def test_a_fall_in_one_cases_f1_is_caught_though_it_failed_before(project):
    cases = [{"id": f"c{n}", "input": str(n), "expected": list("abcdefghij")} for n in range(10)]
    project.write("tags.jsonl", "\n".join(map(json.dumps, cases)))
    project.write("agent.py", "def handle(input): return list('abcdefghi')")
    tiers = {"prime": {"dataset": "tags.jsonl"}}
    record(project, skills={"tags": skill({"type": "set_match"}, metric="f1")}, tiers=tiers)
    assert healthy_then_broken(project, "def handle(input): return list('abcdefghi' * (input != '3'))") == (0, 1)
    (flip,) = project.card()["regression"]["flips"]
    assert (flip["case_id"], flip["change"], flip["scores"]) == ("c3", "broken", [pytest.approx(0.9474), 0])


@pytest.mark.slow
def test_a_mistyped_baseline_path_is_inconclusive(project):
    record(project, tiers=IN_A_FILE)
    assert project.cli().code == 0
    project.configure(tiers={"prime": {"dataset": "cases.csv", "baseline": "baselines.json"}})
    result = project.cli()
    assert (result.code, project.gates()["regression"]) == (3, "inconclusive")
    assert "baselines.json does not exist" in " ".join(result.out.split())


@pytest.mark.slow
def test_a_run_that_was_not_compared_does_not_move_the_baseline(project):
    project.commit()
    record(project)
    project.configure(gates={"regression": False})
    project.write("agent.py", BROKEN)
    project.commit()
    result = project.cli()
    assert (result.code, baseline_of(project)) == (0, "base")
    assert "No baseline was compared." in " ".join(result.out.split())


@pytest.mark.slow
def test_with_no_gate_and_no_baseline_nothing_could_fail(project):
    project.configure(skills={"routing": {"graders": [MATCH]}})
    result = project.cli()
    assert result.code == 3 and "gate: {min: 0}" in " ".join(result.out.split())
    assert_recorded(project.cli("baseline", "record"))
    assert healthy_then_broken(project) == (0, 1)


def write_numbers(project, with_ids, spell=str, more=()):
    """Twenty cases, of which the last ten have their input spelt by `spell`. The right answer is always `ok`."""
    inputs = [*map(str, range(10)), *map(spell, range(10, 20)), *more]
    rows = [f'c{n},"{text}",ok' if with_ids else f'"{text}",ok' for n, text in enumerate(inputs)]
    project.write("cases.csv", "\n".join(["id,input,expected" if with_ids else "input,expected", *rows]))


def answer_ok_below(project, limit):
    code = f"'ok' if float(str(input).strip('#')) < {limit} else 'wrong'"
    project.write("agent.py", f"def handle(input): return {code}")


def record_numbers(project, with_ids, **sections):
    write_numbers(project, with_ids)
    answer_ok_below(project, 20)
    project.configure(skills={"routing": skill(MATCH)}, **sections)
    project.commit()
    project.evaluate(job_id="base", baseline_action="record")


@pytest.mark.slow
@pytest.mark.parametrize("with_ids", [True, False])
@pytest.mark.parametrize(
    ("spelling", "tiers", "verdict"),
    [("{} ", {}, "fail"), ("{}.0", {"tiers": IN_A_FILE}, "fail"), ("#{}", {}, "inconclusive")],
)
def test_an_edited_input_cannot_hide_a_broken_case(project, with_ids, spelling, tiers, verdict):
    record_numbers(project, with_ids, **tiers)
    write_numbers(project, with_ids, spelling.format)
    assert project.evaluate().verdict == "pass"
    answer_ok_below(project, 10)
    project.commit()
    card = project.evaluate()
    assert (card.verdict, len(card.regression.cases), baseline_of(project)) == (verdict, 10, "base")
    assert verdict == "fail" or "eval-assets baseline record --tier prime" in card.regression.rule


@pytest.mark.slow
@pytest.mark.parametrize("with_ids", [True, False])
def test_a_new_case_that_fails_is_the_floors_matter(project, with_ids):
    record_numbers(project, with_ids)
    write_numbers(project, with_ids, more=["20"])
    card = project.evaluate()
    assert (card.verdict, card.skills["routing"].failed) == ("pass", 1)


def test_the_gate_names_an_ungated_skill_that_fell(project):
    project.configure(
        skills={"shape": skill({"type": "regex", "pattern": "^[a-z]+$"}), "routing": {"graders": [MATCH]}}
    )
    project.evaluate(baseline_action="record")
    assert "fell" not in project.evaluate().regression.rule
    project.write("agent.py", "def handle(input): return 'wrong'")
    card = project.evaluate()
    assert card.verdict == "pass" and card.regression.rule.startswith("No gated skill has")
    assert "routing fell from 1.000 to 0.000 on 10 cases" in card.regression.rule


@pytest.mark.slow
def test_a_comment_in_a_grader_is_no_change_of_it(project):
    grader = "def right(out, label):\n    return out == label\n"
    project.write("grade.py", grader)
    project.configure(skills={"routing": skill({"type": "python", "function": "grade:right"})}, tiers=IN_A_FILE)
    project.evaluate(baseline_action="record")
    project.write("grade.py", "# Compares the two.\n\n" + grader)
    assert project.evaluate().verdict == "pass"
    project.write("agent.py", BROKEN)
    assert project.evaluate().verdict == "fail"
    project.write("grade.py", grader.replace("out == label", "True"))
    assert project.evaluate().verdict == "inconclusive"


GIVES_UP_ON_ONE = """
def same(output, expected, ctx):
    if ctx.input == "ops unreadable":
        raise ValueError("no verdict")
    return output == expected
"""


@pytest.mark.slow
def test_a_case_that_a_new_grader_cannot_grade_is_inconclusive_until_the_baseline_is_recorded(project):
    project.write("cases.csv", CASES + "odd,ops unreadable,ops\n")
    project.commit()
    assert project.cli("baseline", "record").code == 0
    project.write("rules.py", GIVES_UP_ON_ONE)
    project.configure(
        skills={"routing": {"graders": [{"type": "python", "function": "rules:same"}], "gate": {"min": 0.8}}}
    )
    project.commit()
    assert project.cli().code == 3
    assert project.gates() == {"routing": "pass", "crash_rate": "pass", "regression": "inconclusive"}
    assert project.card()["regression"]["cases"] == ["odd"]
    assert project.cli("baseline", "record").code == 0
    assert project.cli().code == 0
    assert project.card()["regression"]["left_out"] == [
        "Left out 1 of 11 cases of routing: the baseline has no result."
    ]
