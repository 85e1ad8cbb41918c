"""A Python grader may say that it does not apply, which is neither a pass nor a fail."""

import pytest


def evaluate(project, returns, trials=1, **options):
    project.write(
        "grader.py",
        f"""
        import itertools
        from eval_assets import NOT_APPLICABLE
        calls = itertools.count()
        def check(output, expected):
            return {returns}
        """,
    )
    project.configure(
        skills={"routing": {"graders": [{"type": "python", "function": "grader:check"}], "gate": {"min": 0.8}}},
        tiers={"prime": {"dataset": "cases.csv", "trials": trials}},
    )
    return project.evaluate(**options)


@pytest.mark.parametrize(
    ("returns", "verdict", "counts"),
    [
        ("NOT_APPLICABLE if expected == 'it' else True", "pass", (5, 0, 0, 5)),
        ("{'score': NOT_APPLICABLE, 'reason': 'no sum'} if expected == 'it' else False", "fail", (0, 5, 0, 5)),
        ("None if expected == 'it' else True", "inconclusive", (5, 0, 5, 0)),
        ("NOT_APPLICABLE", "inconclusive", (0, 0, 0, 10)),
    ],
)
def test_the_counts_stay_apart(project, returns, verdict, counts):
    card = evaluate(project, returns)
    skill = card.skills["routing"]
    assert (card.verdict, (skill.passed, skill.failed, skill.ungraded, skill.not_applicable)) == (verdict, counts)


def test_a_trial_is_not_dropped_from_a_case_whose_other_trials_are_graded(project):
    skill = evaluate(project, "NOT_APPLICABLE if next(calls) == 0 else True", trials=2).skills["routing"]
    assert (skill.passed, skill.ungraded, skill.not_applicable) == (19, 1, 0)


def test_a_target_does_not_pass_its_baseline_by_making_the_grader_decline(project):
    returns = "NOT_APPLICABLE if output == '?' else output == expected"
    assert evaluate(project, returns, baseline_action="record").verdict == "pass"
    project.write("agent.py", "def handle(input):\n    return 'ops' if input.startswith('ops') else '?'")
    assert project.evaluate().verdict == "inconclusive"


def test_reports_show_the_grade_as_no_fault(project):
    card = evaluate(project, "{'score': NOT_APPLICABLE, 'reason': 'no sum'} if expected == 'it' else True")
    shown = project.cli("show", card.eval_run_id, "--case", "c1").out
    assert ("n/a" in shown, "no sum" in shown) == (True, True)
