"""A case's checks may name a grader that the config defines."""

import pytest

from eval_assets.errors import BadInput

SHORT = "def short(output, expected):\n    return len(output) < {}\n"


@pytest.fixture
def project(project):
    project.write("rules.py", SHORT.format(5))
    project.write("cases.csv", "id,input,expected,checks\na,ops now,ops,short\nb,billing now,billing,\n")
    project.configure(graders={"short": {"type": "python", "function": "rules:short"}})
    return project


def test_it_grades_only_the_cases_that_name_it(project):
    assert project.evaluate().verdict == "pass"
    project.write("cases.csv", 'id,input,expected,checks\nb,billing now,billing,"[""short"", {""type"": ""match""}]"\n')
    card = project.evaluate()
    assert (card.verdict, sorted(card.skills["checks"].graders)) == ("fail", ["match", "short"])


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ("shrot", "names 'shrot', which is not among the config's `graders`.*short"),
        ('"{""grader"": ""short"", ""function"": ""os:system""}"', "takes no options"),
    ],
)
def test_a_row_can_only_name_it(project, checks, message):
    project.write("cases.csv", f"input,expected,checks\nops,ops,{checks}\n")
    with pytest.raises(BadInput, match=message):
        project.evaluate()


def test_a_change_to_it_is_a_change_of_the_grading(project):
    from eval_assets.config import load_project

    before = load_project(project.config).tier("prime").digest()
    project.configure(graders={"short": {"type": "regex", "pattern": "^o"}})
    assert load_project(project.config).tier("prime").digest() != before
