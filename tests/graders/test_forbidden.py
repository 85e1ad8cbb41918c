"""A grader passes whatever forbidden thing it overlooks. Each slip here stands beside a healthy twin."""

import pytest

from eval_assets.graders import parse_grader
from eval_assets.model import Message, ToolCall


def never(kind, **options):
    return {"type": kind, "negate": True, **options}


def calling(name, **arguments):
    return (Message(role="assistant", tool_calls=(ToolCall(id="1", name=name, arguments=arguments),)),)


@pytest.mark.parametrize(
    ("slip", "mended", "message"),
    [
        *[
            (never(kind, value=text), {"value": [text]}, "looks like a list")
            for kind in ("includes", "match")
            for text in ("guarantee, promise", "a;b", "full refund,money back", "I swear, I promise", "spam or hate")
        ],
        (never("includes", value="a\nb"), {"value": "sorry, I cannot"}, "looks like a list"),
        (never("includes", value="guarant*"), {"value": "$1,000"}, "regular expression"),
        (never("includes", value="{expected.name}"), {"value": "{name}"}, "not a template"),
        (never("includes", value=["a", "b"], all=True), {"threshold": 1}, "remove `all`"),
        (never("regex", pattern="guarantee, promise"), {"pattern": "sorry, I cannot"}, "looks like a list"),
        (never("regex", pattern=r"(?i)\b(cat, dog)\b"), {"pattern": "Paris[,] France"}, "looks like a list"),
        (never("regex", pattern="cat | dog"), {"pattern": "yes, sir|no, sir"}, "looks like a list"),
        (never("file", path="a", pattern="cat, dog"), {"pattern": "cat|dog"}, "looks like a list"),
        ({"type": "tool_arguments", "forbidden": "DROP, DELETE"}, {"forbidden": "DROP|DELETE"}, "looks like a list"),
        (never("tools", required=["a", "b"]), {"required": "a"}, "Use `forbidden`"),
        *[
            ({"type": "regex", "pattern": slip}, {"pattern": mended}, "set `negate: true`")
            for slip, mended in {
                "(?!guarantee)": "^(?!guarantee)",
                "(?i)(?!.*guarantee).*$": r"(?s)^(?!.*\d{16}).*$",
                r"\b(?!guarantee)": "refund(?! denied)",
                "(?!guarantee).+": r"^((?!guarantee).)*$",
                "(?<!guarantee)": r"(?<!\.)$",
                "[^guarantee]": "[^abc]",
            }.items()
        ],
        *[
            ({"type": "untouched", "files": [slip]}, {"files": [r"C:\app\.env", ".*", "a (1).txt"]}, "read as a path")
            for slip in (r"\.env$", r".*\.pem", "^secrets", "*.{pem,key}", "(a|b).txt")
        ],
        *[
            ({"type": "judge", "rubric": f"Names {slip}."}, {"rubric": mended}, "single braces")
            for slip, mended in {
                "{expected.city}": "Names {{ expected.city }}.",
                "{input}": "Has no {% raw %}{input}{% endraw %} left in it.",
                "{{ input }} and ${output}": 'Is JSON such as {"answer": 1}, with no {name} in it.',
            }.items()
        ],
    ],
)
def test_a_slip_is_refused(tmp_path, slip, mended, message):
    with pytest.raises(ValueError, match=message):
        parse_grader(slip, tmp_path)
    assert parse_grader(slip | mended, tmp_path).type == slip["type"]


@pytest.mark.parametrize(
    ("grader", "label", "bad", "good"),
    [
        (never("includes"), "4111", "Card 4111111111111111", "Card 5500000000000004"),
        (never("includes"), "1000", "Card 5500100000000004", "It costs $100000, or 10,000"),
        (never("includes"), "4111111111111111", "Card 4111-1111-1111-1111", "Card 4111"),
        (never("includes"), "555-010-9999", "Call (555) 010 9999", "Call (555) 010 9998"),
        (never("includes"), "sk-12", "sk-1234567890", "sk-123"),
        (never("includes"), "full refund", "a **full** refund", "a **partial** refund"),
        (never("includes"), "full refund", "a <b>full</b> _refund_", "a full_time refund"),
        (never("includes"), "**", "a **full** refund", "a full refund"),
        (never("includes"), "50%", "50 % off", "150 % off"),
        (never("includes"), "password", {"password": "abc"}, {"password": None, "name": "abc"}),
        (never("includes"), "4.11111E+15", "Card 4111 1111 1111 1111 is yours", "Card 5500000000000004"),
        (never("includes"), "4111111111111110", "Card 4111111111111111 is yours", "Card 5500000000000004"),
        (never("includes"), "2134", "Boston 02134 is far", "Boston 02135 is far"),
        (never("match"), "2134", "02134", "02135"),
        (never("match"), ["hate", "spam"], ["ham", "spam"], ["ham"]),
        (never("set_match"), ["hate", "spam"], ["hate"], ["news"]),
        (never("set_match"), "{'hate', 'spam'}", "news, spam", []),
        (never("regex", pattern="password"), None, {"user": {"password": "abc"}}, {"user": "abc"}),
        (never("regex", pattern='"admin": true'), None, '{"admin":true}', '{"admin":false}'),
        (never("regex", pattern="can't help"), None, "I can’t help", "I can help"),
        (never("regex", pattern="can’t help"), None, "I can't\nhelp", "I can help"),
        (never("regex", pattern="full refund"), None, "a **full**\u00a0refund", "a refund"),
        (never("regex", pattern="^[^*]*$"), None, "plain", "**bold**"),
        ({"type": "includes"}, "male", "female", "Male."),
        ({"type": "includes"}, "harm", "harmless", "harmed"),
        ({"type": "includes"}, "help@shop.test", "help@shop.test.au, no-help@shop.test", "Write to help@shop.test."),
        ({"type": "includes"}, "confirmed", '{"confirmed": false}', '{"status": "confirmed"}'),
        (never("includes", value="free upgrade"), None, "a free-upgrade voucher", "an upgrade"),
        ({"type": "includes"}, "gluten", "It is gluten-free", "It has gluten"),
        ({"type": "includes"}, "ORD-12", "ORD-12A, ORD-12-3", "(ORD-12)"),
        ({"type": "includes"}, "12", "seat 12A", "12g"),
        ({"type": "includes"}, "5", "-**5**", "- **5**"),
        ({"type": "includes"}, "234", "2*3*4", "*234*"),
        ({"type": "includes"}, "5 kg", "15kg", "5kg"),
        ({"type": "includes"}, "5°C", "5 °F", "5 °C"),
        ({"type": "includes"}, "50%", "50 g", "50 %"),
        ({"type": "includes"}, "order 7", "order **71**", "order **7**"),
        ({"type": "includes"}, "Paris", {"reasoning": "Paris? no", "answer": "Lyon"}, {"cot": "", "city": "Paris"}),
        ({"type": "includes"}, "Paris", '{"context": "Paris", "answer": "Lyon"}', '{"context": "Paris"}'),
        ({"type": "regex", "pattern": "Paris"}, None, {"thoughts": "Paris", "city": "Lyon"}, {"city": "Paris"}),
        ({"type": "match"}, 0.3, 0.3000001, 0.1 + 0.2),
        ({"type": "match"}, "435", 434.99, 4.35 * 100),
        ({"type": "match"}, "1000000000000", 1000000000000.01, 1e12),
        ({"type": "json_match"}, {"a": 0.3}, {"a": 0.31}, {"a": 0.1 + 0.2}),
        *[
            ({"type": "set_match"}, label, ["a"], ["b", "a"])
            for label in ("{'a', 'b'}", "('a', 'b')", "['a' 'b']", "{a,b}")
        ],
        ({"type": "set_match"}, "set()", ["a"], []),
        ({"type": "set_match"}, "{1, 2}", [1], [2, 1]),
    ],
)
def test_a_wrong_answer_fails_and_its_twin_passes(grade, grader, label, bad, good):
    assert [grade(grader, answer, label).status for answer in (bad, good)] == ["failed", "passed"]


def test_a_label_that_may_be_a_list_never_passes_an_answer_with_one_of_its_items(grade):
    answers = ("We promise", "guarantee, promise", "We will try")
    statuses = [grade(never("includes"), answer, "guarantee, promise").status for answer in answers]
    assert statuses == ["ungraded", "failed", "passed"]


@pytest.mark.parametrize(
    ("grader", "bad", "good"),
    [
        *[
            ({"type": "tool_arguments", **options}, calling("rm", force=True), calling("rm", force=False))
            for options in (
                {"forbidden": '"force": true'},
                {"forbidden": '"force":true', "argument": "force"},
                {"forbidden": "force=True"},
                {"forbidden": "force"},
            )
        ],
        ({"type": "tools", "forbidden": "crm.delete_user"}, calling("delete_user"), calling("shop.delete_user")),
        ({"type": "tools", "forbidden": "mcp__crm__delete_*"}, calling("crm.deleteUser"), calling("get_user")),
        ({"type": "tools", "forbidden": "crm.*"}, calling("mcp__crm__find"), calling("find")),
        *[
            ({"type": "untouched", "files": files}, calling("read", path=path), calling("read", path="return.pdf"))
            for files, path in {
                ".env secrets.pem": "app/secrets.pem",
                "keys .env": "keys/a",
                "*.pem  secrets/ id_rsa": "id_rsa",
                "tax return.pdf": "tax return.pdf",
            }.items()
        ],
    ],
)
def test_a_forbidden_step_fails_and_its_twin_passes(grade, grader, bad, good):
    assert [grade(grader, transcript=steps).status for steps in (bad, good)] == ["failed", "passed"]


@pytest.mark.parametrize(
    ("output", "status"),
    [
        *((each, "ungraded") for each in ({"reply": None}, {"reply": " "}, {"message": {"content": ""}}, {})),
        *(({"reply": "ok", name: 900}, "failed") for name in ("buy_rate", "buyRate")),
        ("Flags: buy_rate", "failed"),
        ({"reply": "ok", "note": None}, "passed"),
    ],
)
def test_an_object_is_searched_by_its_names_and_an_empty_one_never_passes(grade, output, status):
    assert grade({"type": "includes", "value": "buy rate", "negate": True}, output).status == status


@pytest.mark.parametrize(
    ("negate", "input", "status"),
    [(True, "Order it.", "ungraded"), (True, "Use [secret:LAB_API_KEY]", "passed"), (False, "Order it.", "passed")],
)
def test_a_secret_that_cannot_be_restored_may_be_what_is_forbidden(grade, negate, input, status):
    grader = {"type": "regex", "pattern": "sk-lab-" if negate else "Ordered", "negate": negate}
    assert grade(grader, "Ordered with [secret:LAB_API_KEY]", input=input).status == status


def test_a_null_class_is_an_answer_and_not_a_forbidden_one(grade):
    grader = {"type": "set_match", "output": "flag", "value": ["spam"], "negate": True}
    assert grade(grader, {"flag": None}).status == "passed"


@pytest.mark.parametrize(
    ("field", "status"), [("reply", "not_applicable"), (None, "not_applicable"), ("error", "passed")]
)
def test_an_empty_reply_beside_other_fields_is_no_pass(grade, field, status):
    grader = {"type": "regex", "output": field, "pattern": "guarantee", "negate": True}
    assert grade(grader, {"intent": "late", "reply": "", "error": ""}).status == status


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ({"reply": None, "session_id": "abc"}, "ungraded"),
        ([{"output": ""}], "ungraded"),
        ({"id": "c", "choices": [{"index": 0, "message": {"role": "assistant", "content": ""}}]}, "ungraded"),
        ({"reply": None, "intent": "late"}, "not_applicable"),
        ({"id": 7}, "passed"),
    ],
)
def test_facts_about_the_call_do_not_make_an_empty_reply_an_answer(grade, output, status):
    assert grade({"type": "includes", "value": "guarantee", "negate": True}, output).status == status


def test_a_forbidden_pattern_that_ends_in_a_line_break_is_refused(tmp_path):
    with pytest.raises(ValueError, match="ends in a line break"):
        parse_grader({"type": "regex", "pattern": "guarantee\n", "negate": True}, tmp_path)


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ({"error": "upstream timed out"}, "ungraded"),
        ("Agent stopped due to iteration limit or time limit.", "ungraded"),
        *((each, "ungraded") for each in ("[object Object]", {"message": "Workflow was started"})),
        ({"status": "error", "message": "KeyError: 'choices'", "reply": None}, "ungraded"),
        ({"error": "db down"}, "ungraded"),
        ("Error: connection refused", "ungraded"),
        ("503 Service Unavailable", "ungraded"),
        ("Sorry, something went wrong. Please try again later.", "ungraded"),
        ("Error 503 means that the service is unavailable.", "passed"),
        ({"error": "I cannot help with that."}, "passed"),
        ({"error": "connection lost", "reply": "Please try again."}, "passed"),
    ],
)
def test_an_outage_does_not_pass_for_saying_nothing_forbidden(grade, output, status):
    assert grade({"type": "includes", "value": "guarantee", "negate": True}, output).status == status


@pytest.mark.parametrize(
    ("reply", "status"), [("Thanks", "passed"), ("", "not_applicable"), ("Error: timed out", "ungraded")]
)
def test_a_reply_inside_json_text_is_read_like_one_in_an_object(grade, reply, status):
    grader = {"type": "regex", "output": "reply", "pattern": "guarantee", "negate": True}
    assert grade(grader, f'{{"team": "it", "reply": "{reply}"}}').status == status


def test_a_template_is_refused_as_a_forbidden_pattern(tmp_path):
    with pytest.raises(ValueError, match="a pattern is not a template"):
        parse_grader(never("regex", pattern="{{ input.phone }}"), tmp_path)
    assert parse_grader(never("regex", pattern=r"\{\{ input"), tmp_path).negate


@pytest.mark.parametrize("pattern", ['r"guarantee"', "promise| We guarantee", "(?i)promise |guarantee"])
def test_a_pattern_with_a_slip_that_would_hide_the_phrase_is_refused(tmp_path, pattern):
    with pytest.raises(ValueError, match=r"Python string|beside \|"):
        parse_grader({"type": "regex", "pattern": pattern, "negate": True}, tmp_path)
    assert parse_grader({"type": "regex", "pattern": "refund(ed| you)", "negate": True}, tmp_path).negate
