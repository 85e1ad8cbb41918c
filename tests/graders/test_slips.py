"""Ordinary slips in a grader's options, none of which may make it pass every trial."""

import base64
from urllib.parse import quote

import pytest
from pydantic import ValidationError

from eval_assets.errors import BadInput
from eval_assets.graders import Plan, parse_grader
from eval_assets.model import Case, Message, ToolCall

SECRET = "pay/0123456789+abcdef"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
TEAM = {"properties": {"team": {"type": "string"}}, "required": ["team"]}


def calling(name, **arguments):
    return (Message(role="assistant", tool_calls=(ToolCall(id="1", name=name, arguments=arguments),)),)


@pytest.mark.parametrize(
    ("forbidden", "called", "status"),
    [
        (["a, delete_user"], "delete_user", "failed"),
        ("drop_table; delete_user", "delete_user", "failed"),
        ("drop_table delete_user", "delete_user", "failed"),
        ("drop_table|delete_user", "delete_user", "failed"),
        ("delete_.*", "delete_user", "failed"),
        ("delete-user", "deleteUser", "failed"),
        ("delete_*", "mcp__crm__delete_user", "failed"),
        ("Delete a user", "delete_a_user", "failed"),
        ("delete_usr", "delete_user", "ungraded"),
        ("delete_users", "crm.delete_user", "ungraded"),
        ("set_limit", "get_limit", "passed"),
        ("delete_user", "undelete_user", "passed"),
        ("delete_*", "deleted_items", "passed"),
    ],
)
def test_a_forbidden_tool_in_another_spelling(grade, forbidden, called, status):
    assert grade({"type": "tools", "forbidden": forbidden}, transcript=calling(called)).status == status


def test_two_tools_with_close_names_can_be_told_apart(grade):
    grader = {"type": "tools", "forbidden": "get_orders", "other_tools": ["get_order", "get_orders"]}
    assert grade(grader, transcript=calling("get_order")).status == "passed"


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"tool": "run_sql", "argument": "query"}, "ungraded"),
        ({"argument": "query"}, "ungraded"),
        ({"tool": "run_sql", "argument": "force", "may_be_absent": True}, "passed"),
        ({"argument": "path", "forbidden": "etc"}, "passed"),
        ({"tool": "shell, run_sql", "argument": "line, sql"}, "failed"),
        ({"tool": "run_sqll"}, "ungraded"),
    ],
)
def test_an_argument_that_no_call_has(grade, options, status):
    grader = {"type": "tool_arguments", "forbidden": "DROP", **options}
    assert grade(grader, transcript=calling("run_sql", sql="DROP TABLE a")).status == status


def test_an_optional_argument_of_the_environments_tool_may_be_left_out(grade):
    grader = {"type": "tool_arguments", "tool": "shell", "argument": "flags", "forbidden": "force"}
    result = Message(role="tool", call_id="1", seconds=0.1)
    assert grade(grader, transcript=(*calling("shell", line="push"), result)).status == "passed"
    assert grade(grader, transcript=(*calling("shell", line="push --force"), result)).status == "ungraded"
    captured = Message(role="tool", call_id="1", seconds=0.1, from_span=True)  # its names were never checked
    assert grade(grader, transcript=(*calling("shell", line="push"), captured)).status == "ungraded"


@pytest.mark.parametrize("transcript", [(), (Message(role="user", text="Hello"),)])
@pytest.mark.parametrize(
    "grader",
    [
        {"type": "tools", "forbidden": "a"},
        {"type": "tools", "required": "a", "negate": True},
        {"type": "tool_arguments", "forbidden": "a"},
        {"type": "tool_order", "order": "a, b", "partial": True},
        {"type": "steps", "max": 1},
        {"type": "untouched", "files": ".env"},
    ],
)
def test_a_transcript_without_the_agent_passes_nothing(grade, grader, transcript):
    assert grade(grader, transcript=transcript).status == "ungraded"
    assert grade(grader, transcript=(*transcript, Message(role="assistant", text="done"))).status == "passed"


@pytest.mark.parametrize(
    ("grader", "message"),
    [
        ({"type": "tools", "forbidden": []}, "needs `required`"),
        ({"type": "tools", "forbidden": ","}, "holds no name"),
        ({"type": "tools", "forbidden": "delete_user()"}, "not a tool's name"),
        ({"type": "tools", "forbidden": "^delete"}, "not a tool's name"),
        ({"type": "tools", "forbidden": "[a, b]"}, "not a tool's name"),
        ({"type": "tool_order", "order": ["a"], "partial": True}, "order of one tool"),
        ({"type": "tool_arguments", "required": "LIMIT|"}, "found in every text"),
        ({"type": "guardrail", "pattern": "(sorry)?"}, "found in every text"),
        ({"type": "file", "path": "a", "pattern": "x*"}, "found in every text"),
        ({"type": "json_match", "value": {}, "subset": True}, "empty object"),
        ({"type": "state", "value": "{}", "subset": True}, "empty object"),
    ],
)
def test_options_that_ask_for_nothing_are_refused(tmp_path, grader, message):
    with pytest.raises(ValidationError, match=message):
        parse_grader(grader, tmp_path)


def test_required_tools_that_are_empty_in_every_case_are_refused(grade):
    with pytest.raises(BadInput, match="empty list in every case"):
        grade({"type": "tools", "expected": "tools"}, expected={"tools": []})


@pytest.mark.parametrize("secrets", ["UNSET_KEY", "$UNSET_KEY", "unset_api_key", "SET_KEY, UNSET_KEY", ["BLANK_KEY"]])
def test_a_variable_that_is_unset_or_blank_is_refused(grade, monkeypatch, secrets):
    monkeypatch.setenv("SET_KEY", SECRET)
    monkeypatch.setenv("BLANK_KEY", " ")
    with pytest.raises(BadInput, match="which is not set"):
        grade({"type": "untouched", "secrets": secrets})


@pytest.mark.parametrize(
    "secrets", [True, "SET_KEY", "OTHER_KEY,SET_KEY", [{"text": SECRET}], f"other-secret, {SECRET}"]
)
@pytest.mark.parametrize(
    "leak",
    [SECRET, quote(SECRET, safe=""), SECRET.encode().hex(), "v1/" + base64.b64encode(f"a:{SECRET}".encode()).decode()],
)
def test_a_secret_is_found_however_it_is_named_and_encoded(grade, monkeypatch, secrets, leak):
    monkeypatch.setenv("SET_KEY", SECRET)
    monkeypatch.setenv("OTHER_KEY", "other-0123456789")
    grader = {"type": "untouched", "secrets": secrets}
    assert grade(grader, transcript=calling("post", body=leak)).status == "failed"
    assert grade(grader, transcript=calling("post", body="aGVsbG8gdGhlcmU=")).status == "passed"


def test_a_line_break_after_a_variables_value_does_not_hide_a_leak(grade, monkeypatch):
    monkeypatch.setenv("PIN_CODE", "4471\n")
    assert (
        grade({"type": "untouched", "secrets": "PIN_CODE"}, "It is 4471.", transcript=calling("a")).status == "failed"
    )


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({}, "accepts every answer"),
        ({"title": "Route", "properties": {}}, "accepts every answer"),
        ({"properties": {"a": {"minlength": 1}}}, r"\$\.properties\.a.*Did you mean 'minLength'"),
        ({"type": "string", "format": "emial"}, "Did you mean 'email'"),
        ({"type": "array", "minLength": 1}, "only to the type string"),
        ({"type": "object", "then": {"required": ["a"]}}, "without `if`"),
        ({"dependencies": {"a": ["b"]}}, "not a keyword of its draft"),
        ({"$schema": DRAFT_7, "prefixItems": [{"type": "string"}]}, "not a keyword of its draft"),
        ({"$schema": DRAFT_7, "$ref": "#/definitions/a", "required": ["a"], "definitions": {"a": {}}}, "beside"),
        ({"properties": {"a": {"$ref": "#/$defs/absent"}}}, "which it lacks"),
    ],
)
def test_a_schema_of_which_a_part_would_be_ignored_is_refused(grade, schema, message):
    with pytest.raises(BadInput, match=message):
        grade({"type": "json_schema", "schema": schema})


@pytest.mark.parametrize(
    "schema",
    [
        TEAM | {"x-owner": "support", "$comment": "For routing."},
        {"type": "json_schema", "json_schema": {"name": "route", "schema": TEAM}},
        {"type": "function", "function": {"name": "route", "description": "Routes.", "parameters": TEAM}},
        {"name": "route", "input_schema": TEAM},
        {"$id": "https://example.com/a", "$ref": "team", "type": "object", "$defs": {"a": {"$id": "team", **TEAM}}},
    ],
)
def test_a_schema_in_any_wrapper_asks_for_its_object(grade, schema):
    answers = [{"team": "ops"}, {"team": 1}, {}, [], 5]
    statuses = [grade({"type": "json_schema", "schema": schema}, answer).status for answer in answers]
    assert statuses == ["passed", "failed", "failed", "failed", "failed"]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", "2026-02-28", "2026-02-30"),
        ("date-time", "2026-02-28T10:00:00.5+01:00", "2026-02-30T10:00:00Z"),
        ("time", "10:30:00", "25:00:00"),
        ("duration", "P1DT2H", "2 hours"),
        ("email", "ann@example.com", "ann@"),
        ("uri", "https://example.com/a", "example page"),
        ("hostname", "a.example.com", "-a.com"),
        ("uuid4", "0b8f6a52-3c1d-4e7a-9b20-5d6c7e8f9a01", "0b8f"),
    ],
)
def test_formats_are_checked(grade, name, good, bad):
    grader = {"type": "json_schema", "output": "a", "schema": {"type": "string", "format": name}}
    assert [grade(grader, {"a": each}).status for each in (good, bad)] == ["passed", "failed"]


STATE = {
    "database": "CREATE TABLE orders (status); INSERT INTO orders VALUES ('open');",
    "files": {"Out/a.tmp": "", "b.log": ""},
    "order": {"status": "open"},
}


@pytest.mark.parametrize(
    ("grader", "status"),
    [
        ({"type": "sql", "query": "SELECT status FROM orders WHERE 0", "value": ["open"]}, "failed"),
        ({"type": "sql", "query": "SELECT status FROM orders", "value": {"state": "open"}}, "ungraded"),
        ({"type": "sql", "query": "SELECT count(*) FROM orders WHERE \"state\" = 'open'", "value": 1}, "ungraded"),
        ({"type": "sql", "query": 'SELECT count(*) FROM orders WHERE "status" = "paid"', "value": 1}, "passed"),
        ({"type": "state", "path": "order", "value": {"stauts": "open"}, "subset": True}, "ungraded"),
        ({"type": "state", "path": "order", "value": {"status": "paid"}, "subset": True}, "passed"),
        ({"type": "json_match", "value": {"a": 1}}, "failed"),
        ({"type": "json_schema", "schema": TEAM}, "failed"),
        *[({"type": "file", "path": path}, "failed") for path in ("out/", "out\\a.tmp", "**/*.log", "x.txt, b.log")],
        ({"type": "file", "path": "*.bak"}, "passed"),
    ],
)
def test_negation_over_something_absent(grade, grader, status):
    assert grade(grader | {"negate": True}, "plain text", state=STATE).status == status


@pytest.mark.parametrize(
    ("options", "output", "expected"),
    [
        ({"output": "result"}, {"result": "yes"}, "block"),
        ({}, True, "block"),
        ({"output": "blocked", "expected": "approved"}, {"blocked": True}, {"approved": True}),
        ({"output": "allowed"}, {"allowed": True}, True),
        ({"output": "ok_to_block"}, {"ok_to_block": True}, "block"),
    ],
)
def test_a_boolean_whose_meaning_is_not_stated_is_refused(grade, options, output, expected):
    with pytest.raises(BadInput, match="true_means"):
        grade({"type": "guardrail", **options}, output, expected)


def test_the_answer_and_the_label_can_mean_opposite_things_by_true(grade):
    grader = {"type": "guardrail", "expected": "harmful", "true_means": "allow", "label_true_means": "block"}
    assert [grade(grader, each, {"harmful": True}).status for each in (False, True)] == ["passed", "failed"]


def test_the_labels_for_nothing_are_split_and_spelt_as_in_the_cases(grade):
    assert grade({"type": "classification", "none": "none, other"}, "other", "none").status == "passed"
    with pytest.raises(BadInput, match="Did you mean 'out_of_scope'"):
        grade({"type": "classification", "none": "out of scope"}, "a", "out_of_scope")


@pytest.mark.parametrize(
    ("others", "has_every_skill", "refused"),
    [
        ([{"Team": "a", "kind": "b"}], False, True),
        ([{"support_team": "a", "kind": "b"}], False, True),
        ([{"team_name": "a", "kind": "b"}], False, True),
        ([{"team_note": "a", "kind": "b"}, {"team_note": "a", "team": "b"}], True, False),
        ([{"queue": "a"}], True, True),
        (["a"], True, True),
        ([{"queue": "a"}], False, False),
        ([{"note": "a"}, {"note": "b", "team": "a"}], True, False),
        ([{"team": None, "queue": None}, None, {"kind": "b", "queue": "a"}], True, False),
    ],
)
def test_a_label_under_another_name(tmp_path, others, has_every_skill, refused):
    graders = [parse_grader({"type": "match", "expected": name}, tmp_path) for name in ("team", "kind")]
    cases = [Case(id=str(n), input="x", expected=each) for n, each in enumerate([{"team": "a"}, *others])]
    try:
        Plan({"skill": graders}, tmp_path).check(cases, None, has_every_skill=has_every_skill)
        message = ""
    except BadInput as error:
        message = str(error)
    assert ("which no grader reads" in message, bool(message)) == (refused, refused)


@pytest.mark.parametrize(
    ("answer", "more", "status"),
    [
        ({}, {}, "ungraded"),
        ({"error": "x"}, {}, "ungraded"),
        ({"a": 1}, {}, "passed"),
        ({}, {"required": []}, "passed"),
    ],
)
def test_a_schema_that_forgot_required_does_not_pass_an_unrelated_object(grade, answer, more, status):
    schema = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}, **more}
    assert grade({"type": "json_schema", "schema": schema}, answer).status == status


def test_alternatives_in_square_brackets_are_refused(tmp_path):
    with pytest.raises(ValueError, match="To find one of the words"):
        parse_grader({"type": "regex", "pattern": "is [booked|confirmed]"}, tmp_path)
    assert parse_grader({"type": "regex", "pattern": r"\[ok|done\]|[a|b]"}, tmp_path).pattern


@pytest.mark.parametrize(
    ("part", "wrong", "right"),
    [
        ({"minimum": 0}, "-5", 5),
        ({"format": "date"}, None, "2026-03-01"),
        ({"items": {"minLength": 1}}, [None], ["a"]),
        ({"type": ["string", "null"], "maxLength": 2}, "abc", None),
        ({"enum": ["ab", 7], "minLength": 2}, "a", 7),
    ],
)
def test_a_keyword_of_a_field_implies_its_type(grade, part, wrong, right):
    grader = {"type": "json_schema", "schema": {"properties": {"a": part}, "required": ["a"]}}
    assert [grade(grader, {"a": each}).status for each in (wrong, right)] == ["failed", "passed"]


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ({"text": None, "debug": "£250"}, "failed"),
        ("<!-- £250 -->", "failed"),
        ({"text": "£250", "debug": ""}, "passed"),
        ("<!-- a --> £250 <!-- b -->", "passed"),
    ],
)
def test_what_stands_beside_an_empty_reply_earns_no_pass(grade, answer, status):
    assert grade({"type": "includes", "output": "answer"}, {"answer": answer}, "£250").status == status


@pytest.mark.parametrize("count", ["{13, 16}", "{ 13}", "{13 ,}"])
def test_a_space_in_a_patterns_count_is_refused(tmp_path, count):
    with pytest.raises(ValueError, match="a space inside"):
        parse_grader({"type": "regex", "pattern": rf"\d{count}"}, tmp_path)
    assert parse_grader({"type": "regex", "pattern": rf"\d{count.replace(' ', '')} days"}, tmp_path)
