"""No pattern that a grader runs can hang a run."""

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.errors import BadInput
from eval_assets.model import Message, ToolCall
from eval_assets.support import json_schemas, patterns

ENDLESS, TEXT = "^(a|aa)+$", "a" * 80 + "b"
BY_KEY = {"patternProperties": {ENDLESS: {}}}
DRAFT_7, DRAFT_2019 = "http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2019-09/schema"


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.02)


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize(
    "grader",
    [
        {"type": "regex", "pattern": ENDLESS},
        {"type": "guardrail", "pattern": ENDLESS, "value": "block"},
        {"type": "file", "path": "a.txt", "pattern": ENDLESS},
        {"type": "tool_arguments", "required": ENDLESS},
        {"type": "tool_arguments", "forbidden": ENDLESS},
    ],
)
def test_a_pattern_that_would_never_finish_is_ungraded(grade, hasty, grader, negate):
    transcript = (Message(role="assistant", tool_calls=(ToolCall(id="1", name="t", arguments={"a": TEXT}),)),)
    result = grade({**grader, "negate": negate}, TEXT, state={"files": {"a.txt": TEXT}}, transcript=transcript)
    assert (result.status, "simplify" in result.reason) == ("ungraded", True)


@pytest.mark.parametrize(
    "schema",
    [
        {"additionalProperties": {"pattern": ENDLESS}},
        {"propertyNames": {"pattern": ENDLESS}},
        {"not": BY_KEY},
        {"$schema": DRAFT_7, "propertyNames": {"$ref": "#/definitions/a"}, "definitions": {"a": {"pattern": ENDLESS}}},
        # The first keyword is the one that searches.
        {"additionalProperties": False, **BY_KEY},
        {"unevaluatedProperties": False, **BY_KEY},
        {"unevaluatedProperties": False, "$ref": "#/$defs/keys", "$defs": {"keys": BY_KEY}},
        {"$schema": DRAFT_2019, "unevaluatedProperties": False, **BY_KEY},
        {"additionalProperties": {"$schema": DRAFT_7, "pattern": ENDLESS}},
    ],
)
def test_so_is_one_anywhere_in_a_schema(grade, hasty, schema):
    result = grade({"type": "json_schema", "schema": schema}, {TEXT: TEXT})
    assert (result.status, "simplify" in result.reason) == ("ungraded", True)


def test_the_searches_in_one_answer_share_a_limit(grade, monkeypatch):
    monkeypatch.setattr(json_schemas, "SECONDS", -1)
    assert grade({"type": "json_schema", "schema": {"items": {"pattern": "a"}}}, ["a"]).status == "ungraded"


@pytest.mark.parametrize("others", ["additionalProperties", "unevaluatedProperties"])
def test_timed_patterns_still_decide(grade, others):
    grader = {"type": "json_schema", "schema": {"patternProperties": {r"^\p{Lu}": {"type": "integer"}}, others: False}}
    assert [grade(grader, each).status for each in ({"É": 1}, {"É": "x"}, {"é": 1})] == ["passed", "failed", "failed"]


@pytest.mark.parametrize(("pattern", "message"), [("(", "not a regular"), ("((a{999}){999}){999}", "counted repeats")])
def test_a_schema_with_an_unusable_pattern_is_refused(grade, pattern, message):
    with pytest.raises(BadInput, match=message):
        grade({"type": "json_schema", "schema": {"patternProperties": {pattern: {}}}})


def test_other_users_of_jsonschema_have_no_limit(monkeypatch):
    monkeypatch.setattr(json_schemas, "SECONDS", -1)
    assert json_schemas.first_fault(json_schemas.validator_of({"pattern": "^a"}), 1) is None
    validator = jsonschema.Draft202012Validator({"pattern": "^a"})
    assert (validator.is_valid("a"), validator.is_valid("b")) == (True, False)


@given(st.dictionaries(st.sampled_from(["a", "ab", "b", "c"]), st.sampled_from([1, 9, "x", {"ab": 1}, {"ab": "x"}])))
@pytest.mark.parametrize("others", ["additionalProperties", "unevaluatedProperties"])
def test_timed_patterns_decide_as_jsonschemas_own_do(others, value):
    by_key = {
        "^a": {"type": ["integer", "object"]},
        "b$": {"maximum": 5, "anyOf": [{"type": "integer"}, {"$ref": "#"}]},
    }
    schema = {"properties": {"a": {"minimum": 2}}, "patternProperties": by_key, others: False}
    accepted = json_schemas.first_fault(json_schemas.validator_of(schema), value) is None
    assert accepted == jsonschema.Draft202012Validator(schema).is_valid(value)
