"""Questions with options: the prompt, the label, the examples, and the variant with shuffled options."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.cases import MultipleChoice, Variants
from eval_assets.errors import BadInput
from eval_assets.model import Case
from eval_assets.support.answer_options import LETTERS, letter_of, options_of

CITIES = ["Lyon", "Paris", "Nice"]
INPUTS = [
    {"question": "Which?", "choices": CITIES},
    {"question": "Which?", "options": "['Lyon' 'Paris' 'Nice']"},
    {"question": "Which?", "A": "Lyon", "B": "Paris", "C": "Nice", "D": None},
    {"question": "Which?", "choices": {"text": CITIES, "label": list("ABC")}},
    {"question": "Which?", "options": dict(zip("abc", CITIES, strict=True))},
]
AS_TEXT = "Solved:\nA. x\nB. y\n\nWhich?\nOptions:\n(A) Lyon\n(B) Paris\n(C) Nice"


def cases(*labels, input=INPUTS[0], **more):
    return [Case(id=f"c{n}", input=input, expected=each, source=f"line {n}", **more) for n, each in enumerate(labels)]


def shuffled(originals, seed=0):
    return Variants(robustness=["shuffled_options"], seed=seed).of(originals)


@pytest.mark.parametrize("input", INPUTS)
@pytest.mark.parametrize("labels", [("A", "(b)"), ("lyon", "Paris"), (0, "1")])
def test_options_and_labels_as_datasets_have_them(input, labels):
    spec = MultipleChoice(instructions="Choose.")
    first, second = spec.prompted(spec.labelled(cases(*labels, input=input)), {})
    assert first.input == "Choose.\n\nQuestion: Which?\nA. Lyon\nB. Paris\nC. Nice\nAnswer:"
    assert (first.expected, second.expected) == ("A", "B")


def test_labels_that_can_be_read_in_two_ways_are_refused():
    with pytest.raises(BadInput, match="index_from_0 or as index_from_1"):
        MultipleChoice().labelled(cases(1, 2))
    assert [case.expected for case in MultipleChoice(label="index_from_1").labelled(cases(1, 2))] == ["A", "B"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (cases("A", "B", "D"), "line 2: the label names none of the 3 options"),
        (cases("A", input={"q": "?", "choices": CITIES}), "has no `question`, only the fields q, choices"),
        (cases("A", input={"question": "?", "endings": CITIES}), "multiple_choice.options"),
        (cases("A", input={"question": "?", "choices": ["a", " "]}), "blank"),
    ],
)
def test_a_bad_row_is_named(rows, message):
    with pytest.raises(BadInput, match=message):
        MultipleChoice().labelled(rows)


def test_examples_come_first_by_tag_and_never_give_the_case_away(tmp_path):
    rows = [("Other?", "art"), ("Which?", "maps"), ("Same subject?", "maps"), ("Unused?", "art")]
    lines = [{"input": {"question": text, "choices": CITIES}, "expected": "C", "tags": tag} for text, tag in rows]
    (tmp_path / "dev.jsonl").write_text("\n".join(map(json.dumps, lines)))
    spec = MultipleChoice.parse({"examples": "dev.jsonl", "shots": 2}, tmp_path)
    labelled = spec.labelled(cases("B", tags=("maps",)))
    for case in spec.prompted(labelled + shuffled(labelled), {}):
        blocks = [(block.split("\n")[0], block.split("\n")[-1]) for block in case.input.split("\n\n")[1:]]
        assert blocks == [
            ("Question: Same subject?", "Answer: C"),
            ("Question: Other?", "Answer: C"),
            ("Question: Which?", "Answer:"),
        ]


@given(st.sampled_from([*INPUTS, AS_TEXT, [{"role": "user", "content": AS_TEXT}]]), st.integers(0, 99))
def test_the_label_moves_with_its_option(input, seed):
    (variant,) = shuffled(cases({"answer": "(B)", "note": "easy"}, input=input), seed)
    options, letter = options_of(variant.input), letter_of(variant.expected["answer"])
    assert (sorted(options), options[LETTERS.index(letter)]) == (sorted(CITIES), "Paris")
    assert variant.expected in ({"answer": "(A)", "note": "easy"}, {"answer": "(C)", "note": "easy"})


def test_what_shuffling_could_make_wrong_is_left_alone():
    (variant,) = shuffled(cases("C", input={"choices": ["x", "y", "None of the above"]}))
    assert (variant.input, variant.expected) == ({"choices": ["y", "x", "None of the above"]}, "C")
    assert not shuffled(cases("A", input={"choices": ["x", "y", "Both A and B"]}))
    assert not shuffled(cases(1, {"answer": "A", "level": "B"}) + cases("A", input="No options"))
    assert not shuffled(cases("A", checks=({"type": "match", "value": "A"},)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "robustness"), [("next(line for line in input.splitlines() if 'right' in line)", 1), ("'A'", 0)]
)
def test_a_model_that_always_says_a_is_caught_by_shuffling(project, answer, robustness):
    project.write("cases.csv", "question,A,B,answer\n" + "".join(f"Q{n}?,right,other,A\n" for n in range(4)))
    project.write("agent.py", f"def handle(input):\n    return {answer}")
    tier = {"dataset": "cases.csv", "multiple_choice": {}, "variants": {"robustness": ["shuffled_options"]}}
    project.configure(
        columns={"input.question": "question", "input.A": "A", "input.B": "B", "expected": "answer"},
        skills={"quiz": {"graders": [{"type": "match", "extract": "choice"}], "gate": {"min": 1}}},
        tiers={"prime": tier},
    )
    skill = project.evaluate().skills["quiz"]
    assert (skill.score.value, skill.robustness.score.value) == (1, robustness)
