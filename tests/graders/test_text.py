import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.errors import BadInput
from eval_assets.support.equality import difference, normalised, same, visible
from eval_assets.support.json_text import parse_json, structured

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("output", "label"),
    [
        ("007", "007"),
        (1.1, "1.10"),
        (True, "TRUE"),
        (2.0, "2"),
        (1e-7, "0.0000001"),
        (-0.0, "0"),
        ("−5", -5),
        (1234.5, "1,234.50"),
        (1234.5, "1.234,50"),
        (12.5, "12,50"),
        ("1,000", "1000"),
        (' **"Billing"**.\n', "billing"),
        ("STRASSE", "Straße"),
        ("café", "cafe\u0301"),
        ("ＡＢＣ１", "abc1"),
        ("東京。", "東京"),
        ("NA", "NA"),
        ("Lyon", ["Paris", "lyon"]),
        (["a", "B"], ["a", "b"]),
        ('{"n": 2}', {"n": "2"}),
    ],
)
def test_match_accepts(grade, output, label):
    assert grade({"type": "match"}, output, label).status == "passed"


@pytest.mark.parametrize(
    ("output", "label"),
    [
        ("7", "007"),
        (7, "007"),
        ("", "billing"),
        ("100", "1"),
        ("5", "-5"),
        ("5", "5!"),
        ("0.5", "5"),
        ("C", "C++"),
        ("C#", "C++"),
        ("net", ".NET"),
        ("x2", "x²"),
        ("東京", "京都"),
        ("मल", "माल"),
        ("👍", "👎"),
        ("", "..."),
        ("12000", "12E3"),
        ("1,2", "1,20"),
        (1, True),
        (None, "None"),
        (12345678901234567890.0, "12345678901234567890"),
        ("9007199254740993", "9007199254740992"),
        (["b", "a"], ["a", "b"]),
    ],
)
def test_match_rejects(grade, output, label):
    assert grade({"type": "match"}, output, label).status == "failed"


def test_match_can_be_exact(grade):
    exact = {"type": "match", "normalise": False}
    assert [grade(exact, output, "Ops").status for output in ("Ops", "ops", "Ops.")] == ["passed", "failed", "failed"]
    assert grade(exact, 2, "2").status == "passed"
    assert grade(exact, True, 1).status == "failed"


@pytest.mark.parametrize("output", [{"a": {"b": "x"}}, '{"a": {"b": "x"}}', '```json\n{"a": {"b": "x"}}\n```'])
def test_a_field_is_read_from_a_mapping_or_from_json_text(grade, output):
    result = grade({"type": "match", "output": "a.b", "expected": "team"}, output, {"team": "x"})
    assert (result.status, result.expected, result.actual) == ("passed", "x", "x")


@pytest.mark.parametrize(
    ("options", "output", "status"),
    [
        ({"value": "billing"}, "", "failed"),
        ({"value": "refund"}, "We REFUNDED it", "passed"),
        ({"value": "refund"}, {"refund": "no"}, "failed"),
        ({"value": "no", "whole_words": True}, "I know", "failed"),
        ({"value": "C", "whole_words": True}, "use C++", "failed"),
        ({"value": 5}, "It is 5.", "passed"),
        ({"value": 5}, "3-5 days", "passed"),
        ({"value": "1.10"}, "costs $1.1 today", "passed"),
        ({"value": "1200"}, "costs $1,200.00", "passed"),
        ({"value": "-5"}, "it is -5", "passed"),
        ({"value": "-5"}, "3-5 days", "failed"),
        ({"value": "555-01"}, "call 555-012", "failed"),
        *[({"value": 5}, f"It is {other}", "failed") for other in ("-5", "15", "50", "5.5", "0.5", ".5", "005")],
        ({"value": ["a", "z"]}, "a", "passed"),
        ({"value": ["a", "z"], "all": True}, "a", "failed"),
        ({"value": ["a", "z"], "all": True, "threshold": 0.5}, "a", "passed"),
        ({"value": list("abcde"), "all": True, "threshold": 0.2}, "a", "passed"),
        ({"value": ["a", "z"], "negate": True}, "z", "failed"),
        ({"value": "Ops", "normalise": False}, "ops", "failed"),
    ],
)
def test_includes(grade, options, output, status):
    assert grade({"type": "includes", **options}, output).status == status


@pytest.mark.parametrize(
    ("output", "label", "status"),
    [
        ("Smith, John", "john smith", "passed"),
        ("", "billing", "failed"),
        ("b", "billing", "failed"),
        ("C", "C++", "failed"),
        ("your refund request was not approved", "your refund request was approved", "failed"),
        ("the balance is 5 euros", "the balance is -5 euros", "failed"),
        ("invoice number 20415", "invoice number 20416", "failed"),
    ],
)
def test_fuzzy_match(grade, output, label, status):
    assert grade({"type": "fuzzy_match"}, output, label).status == status


@pytest.mark.parametrize("text", ["", "{'a': 1}", "[1e999]", '"\\ud800"', "[" * 101 + "]" * 101, "[" * 10**5, "{} x"])
def test_not_valid_json(grade, text):
    assert grade({"type": "valid_json"}, text).status == "failed"


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ('{"oops" then {"a": 1}', "passed"),
        ("ids: [1, 2]", "passed"),
        ('{"a": [1, 2], "b": ', "failed"),
        ('{"a": NaN}', "failed"),
        ('{"a" ' * 10_000, "ungraded"),
    ],
    ids=range(5),
)
def test_contains_json(grade, text, status):
    assert grade({"type": "contains_json"}, text).status == status


@pytest.mark.parametrize(
    ("output", "label", "reason"),
    [
        ({"a": [1, {"b": "x"}]}, {"a": [1, {"b": "X"}]}, "a.1.b differs"),
        ({"a": True}, {"a": 1}, "a differs"),
        ({"a": "1"}, {"a": 1}, "a differs"),
        ({"a": 7}, {"a": "007"}, "a differs"),
        ({"a": 1, "b": 2}, {"a": 1}, "b is not expected"),
        ({}, {"a": None, "b": 1}, "a is missing"),
    ],
)
def test_json_match_says_where(grade, output, label, reason):
    result = grade({"type": "json_match"}, output, label)
    assert (result.status, result.reason) == ("failed", reason)


def test_json_match_can_allow_further_keys(grade):
    assert grade({"type": "json_match", "subset": True}, {"a": 1, "b": 2}, {"a": "1"}).status == "passed"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schema_file(grade, tmp_path, encoding):
    schema = {"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}
    (tmp_path / "s.json").write_text(json.dumps(schema), encoding=encoding)
    result = grade({"type": "json_schema", "schema": "s.json"}, {"n": "x"})
    assert (result.status, result.reason) == ("failed", "$.n: 'x' is not of type 'integer'")


@pytest.mark.parametrize(
    ("schema", "message"),
    [("absent.json", "cannot read"), ({"type": "strin"}, "not valid at"), ({"$ref": "other.json"}, "never fetched")],
)
def test_a_bad_schema_is_refused(grade, schema, message):
    with pytest.raises(BadInput, match=message):
        grade({"type": "json_schema", "schema": schema})


def test_a_long_output_is_cut_in_the_grade_without_showing_half_a_secret(grade, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-0123456789abcdef")
    result = grade({"type": "match"}, "x" * 3990 + "sk-0123456789abcdef" + "y" * 9000, "z")
    assert 3900 < len(result.actual) <= 4001
    assert "sk-0" not in result.actual


@given(json_values)
def test_a_value_equals_itself_after_a_trip_through_text(value):
    again = parse_json(json.dumps(value))
    assert same(again, value)
    assert difference(again, value) is None


@given(json_values, json_values)
def test_sameness_is_symmetric(one, other):
    assert same(one, other) == same(other, one)


@given(st.integers(), st.integers())
def test_only_equal_whole_numbers_are_the_same(one, other):
    assert same(str(one), other) == (one == other)


@given(st.text())
def test_any_text_can_be_read_and_none_is_erased(text):
    assert bool(normalised(text)) == bool(visible(text).split())
    assert isinstance(structured(text), str | dict | list)


@pytest.mark.parametrize(
    ("options", "output", "label", "hint"),
    [
        ({}, {"team": "ops"}, "ops", "with `output:`"),
        ({}, "ops", {"team": "ops"}, "with `expected:`"),
        ({"output": "team"}, "ops", "ops", "it is plain text"),
    ],
)
def test_an_answer_of_another_shape_fails_and_says_why(grade, options, output, label, hint):
    result = grade({"type": "match", **options}, output, label)
    assert result.status == "failed"
    assert hint in result.reason


@pytest.mark.parametrize(
    ("label", "right", "wrong"),
    [
        ("4 ml", "Give 4 ml per day.", "Give 1/4 ml."),
        ("2 tablets", "Give 2 tablets.", "Give 1/2 tablets."),
        ("½ tablet", "Give ½ tablet.", "Give 1½ tablets."),
        ("1/2 tablet", "Give 1/2 tablet.", "Give 1 1/2 tablets."),
        ("half tablet", "Give a half tablet.", "Give one and a half tablets."),
        ("30 min", "Wait 30 min.", "Wait 2:30 min."),
        ("0.1 mg/kg", "Give 0.1 mg/kg/day.", "Give 0.1 mg/kg/hour."),
        ("5 mg", "Give 5 mg per dose.", "Give 5 mg per kg."),
        ("20 days", "You get 20 days per year.", "You get 20 days per kg."),
    ],
)
def test_a_quantity_is_not_found_in_a_fraction_or_a_rate(grade, label, right, wrong):
    assert [grade({"type": "includes"}, each, label).status for each in (right, wrong)] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("label", "answer", "status"),
    [
        ("gluten", "The pasta is gluten free.", "failed"),
        ("dairy", "It's completely dairy free, and vegan.", "failed"),
        ("parking", "We offer parking free to members.", "passed"),
        ("parking", "Is parking free? Yes.", "passed"),
        ("delivery", "There is delivery free of charge.", "passed"),
    ],
)
def test_a_thing_is_not_found_in_an_answer_that_is_free_of_it(grade, label, answer, status):
    assert grade({"type": "includes"}, answer, label).status == status


@pytest.mark.parametrize(
    ("grader", "label", "right", "wrong"),
    [
        ("fuzzy_match", "Container MSKU1234567", "Contaner msku1234567", "Container MSCU1234567"),
        ("fuzzy_match", "The terms are CIP Hamburg", "The terms are cip Hambrug", "The terms are CIF Hamburg"),
        ("fuzzy_match", "Her grade for maths is A", "Her grade for math is A", "Her grade for maths is A*"),
        ("fuzzy_match", "The teacher is Mrs Patel", "The techer is Mrs Patel", "The teacher is Mr Patel"),
        ("includes", "grade A", "She got **grade A**.", "She got grade A+."),
        ("includes", "grade A", "She got grade A - well done", "She got grade A*."),
        ("includes", "vitamin B", "Take vitamin B.", "Take vitamin B12."),
        ("includes", "Class 7", "She is in Class 7.", "She is in Class 7B."),
        ("includes", "84-2210-A", "Use 84-2210-A.", "Use 84-2210-A2."),
        ("includes", "84-2210-A", "Use 84-2210-A.", "Use 84-2210-AB."),
        ("includes", "84-3300", "Use 84-3300 - it fits.", "Use 84-3300-B."),
        ("includes", "1/2 in", "Use a 1/2 in socket.", "Use a 1-1/2 in socket."),
        ("includes", "4 gal", "Add 4 gal.", "Add 4 gal/acre."),
        ("includes", "50 lb", "A 50 lb-rated hook", "Use 50 lb-ft."),
        ("includes", "550 N", "Use 550 N.", "Use 550 Nm."),
        ("includes", "delivered", "{'delivered': True}", "[{'delivered': None } ]"),
        ("includes", "delivered", "'delivered': True (so far)", "'delivered': None (so far)"),
        ("includes", "5 kg", "It is 5 kg.", "It is 5 kg/m3."),
        ("includes", "delivered", "Delivered: no later than May", "Delivered: false"),
        ("includes", "delivered", "Delivered: yes", "Delivered: no\nSigned: yes"),
    ],
)
def test_a_changed_code_or_a_denied_field_fails(grade, grader, label, right, wrong):
    assert [grade({"type": grader}, each, label).status for each in (right, wrong)] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("label", "right", "wrong"),
    [
        ("2", "Each site holds 2 tents [2].", "Each site holds 6 tents [2]."),
        ("2", "The answer is [2].", "Each site holds 6 tents [1][2]."),
        ("2", "[2]", "Each site holds 6 tents. [1, 2]"),
        ("2", "The roots are [1, 2].", "Each site holds 6 tents [camping-2]."),
        ("2", "It is on page 2.", "Each site holds 6 tents (source 2)."),
        ("2", "2. That is the limit.", "1. Book a site.\n2. Bring 6 tents."),
        ("1", "1. That is the limit.", "1. Book a site.\n2. Bring 6 tents."),
        ("[2]", "Each site holds 6 tents [2].", "Each site holds 2 tents [1]."),
        ("3", "It is in zone 3 [chunk3].", "It has a shelter [chunk3] [fares.pdf, p. 3] (Source: chunk 3)."),
        ("90", "See [the 90-day rule](https://a.test/r).", "See [the rule](https://a.test/90) [90-day-rule]."),
        ("12", "It costs USD12.", "Take the N12, or the X-12."),
        ("2 years", "The warranty lasts 2 years².", "The warranty lasts 3 years²."),
        ("5 m", "It is 5 m¹.", "It is 5 m²."),
        ("5 m²", "It is 5 m².", "It is 5 m."),
        ("Start", "Press [Start] to begin [oven].", "Press [Clock] to begin [oven]."),
        ("Stage II", "It is heard at Stage II.", "It is heard at Stage III."),
        ("Stage I", "It is heard at stage I, by a manager.", "This stage is informal, unlike Stage IV."),
        ("VII", "See part VII.", "See part VIII."),
        ("Scale M", "You are on Scale M.", "You are on Scale M6."),
        ("four nights", "Stay four nights.", "Stay twenty-four nights."),
        ("twenty", "Stay twenty nights.", "Stay twenty four nights."),
        ("two", "It holds two tents.", "It holds two hundred tents."),
    ],
)
def test_a_number_is_not_found_in_a_citation_a_list_or_a_larger_number(grade, label, right, wrong):
    assert [grade({"type": "includes"}, each, label).status for each in (right, wrong)] == ["passed", "failed"]


@pytest.mark.parametrize(
    "citation",
    ["[step-free]", "[kb/step-free.md]", "<cite>step-free</cite>", "(Source: step-free.md)", "\nSource: step-free"],
)
def test_words_that_are_only_in_a_citation_pass_only_where_one_is_asked_for(grade, citation):
    answer, labels = f"Central opens at five {citation}", {"fact": "step-free", "source": "step-free"}
    statuses = [grade({"type": "includes", "expected": name}, answer, labels).status for name in labels]
    assert statuses == ["ungraded", "passed"]


@pytest.mark.parametrize(
    ("options", "output"),
    [
        ({"value": "7 days"}, "<p>Wait 7&nbsp;days.</p>"),
        ({"value": "£7"}, "It is &pound;7."),
        ({"value": "a &amp; b"}, "Write a &amp; b."),
        ({"value": "<script>", "negate": True}, "Write &lt;script&gt;."),
    ],
)
def test_includes_reads_html_entities_but_not_escaped_tags(grade, options, output):
    assert grade({"type": "includes", **options}, output).status == "passed"


@pytest.mark.parametrize(
    ("label", "output", "status"),
    [
        ("$18", "A ticket no longer costs $18.", "failed"),
        ("peanuts", "The snack does not contain peanuts.", "failed"),
        ("vegan", "The cafe no longer serves vegan meals.", "failed"),
        ("5 days", "It doesn't take 5 days.", "failed"),
        ("$18", "It is not free, and costs $18.", "passed"),
        ("free", "The dome is smoke-free and costs $18.", "failed"),
        *(("10 am", f"We open at {each}", "passed") for each in ("10 a.m.", "10:00 AM", "10:00am")),
        *(("10 am", f"We open at {each}", "failed") for each in ("10 p.m.", "10:30 AM", "9:10 a.m.")),
    ],
)
def test_includes_reads_a_denied_figure_and_the_spellings_of_a_time(grade, label, output, status):
    assert grade({"type": "includes", "value": label}, output).status == status
