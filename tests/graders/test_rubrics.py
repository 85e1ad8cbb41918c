import asyncio
import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from eval_assets.errors import BadInput, Ungraded, Unreached
from eval_assets.graders import JudgeSpec, Plan, Subject, parse_grader
from eval_assets.graders.rubrics import Rubric
from eval_assets.model import Case, digest


def filled(source, **variables):
    rubric = Rubric(source)
    return rubric.fill(rubric.values(**variables)).markup


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{% for c in output.hits %}{{ loop.index }}{{ c }}{% endfor %}", "[1][a][2][b]"),
        (
            "{{ output.hits | join(', ') }} {{ output['hits'][-1] }} {{ output.hits | map('upper') }}",
            '[a, b] [b] [["A", "B"]]',
        ),
        ("{{ output.items }} {{ output.source }}", "[2] [null]"),
        ("{{ expected.note | default('none') }}{% if expected is defined %}!{% endif %}", "[none]"),
        ("No {% raw %}{{name}}{% endraw %} & no <b>", "No {{name}} &amp; no &lt;b&gt;"),
    ],
)
def test_what_a_rubric_can_hold(source, text):
    output = '{"hits": ["a", "b"], "items": 2, "source": null}'
    assert filled(source, output=output, expected=None).replace("<data>", "[").replace("</data>", "]") == text


@given(st.text(alphabet="<>/&;{}%data "), st.sampled_from(["", "| safe", "| trim", "~ ''"]))
def test_no_value_can_leave_its_tags(value, change):
    markup = filled(f"{{{{ output.text {change} }}}}", output={"text": value})
    assert html.unescape(re.fullmatch(r"<data>([^<>]*)</data>", markup)[1]).strip() == value.strip()


@pytest.mark.parametrize(
    "source",
    [
        "{{ output.title }}",
        "{% if output.flagg %}It apologises.{% endif %}",
        "{% for hit in output.hits %}{{ hit.txet }}{% endfor %}",
        "{% for hit in output.hits %}{{ hit.items }}{% endfor %}",
        "{{ output.hits | map(attribute='txet') | join }}",
        "{{ output.hits * 1000000000 }}",
    ],
)
def test_a_part_that_the_output_lacks_is_never_left_blank(source):
    with pytest.raises(Ungraded):
        filled(source, output={"hits": [{"text": "a"}]})


@pytest.mark.parametrize("source", ["{{ answer }}", "{{ output", "{{ output | shout }}", "{{ output.keys() }}"])
def test_a_template_that_no_trial_could_fill_is_refused(source, tmp_path):
    with pytest.raises(ValidationError, match="rubric"):
        parse_grader({"type": "judge", "rubric": source}, tmp_path)


def test_a_blank_label_needs_a_default_or_a_condition():
    with pytest.raises(ValueError, match="blank"):
        Rubric("{{ expected.note }}").check(expected={"note": None})
    for source in ("{% if expected.note %}{{ expected.note }}{% endif %}", "{{ expected.note | default('-', true) }}"):
        Rubric(source).check(expected={"note": None})
        with pytest.raises(BadInput, match="no case has that label"):
            Rubric(source).check_spelling([{"notes": "a"}])


def test_a_dataset_may_fill_a_rubric_but_not_loop_in_one(tmp_path):
    def planned_grades(rubric):
        return Plan({}, tmp_path).planned_grades(
            Case(id="a", input="hi", checks=({"type": "judge", "rubric": rubric},))
        )

    assert len(planned_grades("It answers {{ input }}.")) == 1
    with pytest.raises(BadInput, match="a dataset may not"):
        planned_grades("{% for a in output %}{{ a | center(999999999) }}{% endfor %}")


def test_an_unlabelled_production_row_is_not_due_a_rubric_that_reads_its_label(tmp_path):
    plan = Plan({"s": [parse_grader({"type": "judge", "rubric": "It says {{ expected }}."}, tmp_path)]}, tmp_path)
    due = [
        len(plan.planned_grades(Case(id="a", input="hi", expected=each, stratum="representative")))
        for each in (None, "x")
    ]
    assert due == [0, 1]


def test_a_rubric_in_plain_words_keeps_the_digests_and_the_cache_key_of_release_0_1_0(tmp_path):
    requests = []

    class Recorder:
        renews_verdicts = False

        async def complete(self, model, messages, *, schema, cache_as, **_):
            requests.append(digest([[message.text for message in messages], schema, cache_as]))
            raise Unreached("only recording")

    judge = JudgeSpec(provider="openai", model="m")
    grader = parse_grader({"type": "judge", "rubric": "Polite & {short} <b>."}, tmp_path)
    asyncio.run(grader.ask(Subject(input="i<", answer={"a": 1}, reference="r"), Recorder(), judge))
    assert grader.digest(judge) == "cd813e048d3379dd5a46453bd89c3094"
    assert grader.question_digest() == "883b004e727a2cfeea135ab38fd6c4e9"
    assert requests == ["0f4b24745cef86f56d8a5bf236ac5ff4"]
