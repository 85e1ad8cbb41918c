"""Numbers, units, letters and words count as a reader counts them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.graders import parse_grader
from eval_assets.graders.mentions import AnswerText
from eval_assets.graders.resaved_labels import resaving_doubt
from eval_assets.graders.typos import ParsedText, change_of_meaning
from eval_assets.support.equality import accepted, grouping_key, same
from eval_assets.support.json_text import python_list
from eval_assets.support.patterns import compiled

# Each label, with answers that include it and answers that do not.
INCLUDES = {
    "$120.00": (
        ["$120", "US$120.00", "your refund ($120.00) is sent", "- $120.00", "$100-$120", "$ 120.00", "Total—$120"],
        ["-$120.00", "−$120.00", "–$120", "$-120", "($120.00)", "Balance: ($120.00)", "$(120.00)", "$120.00-"],
    ),
    "$5": (["$5/month", "$5 more"], ["€5", "A$5", "CA$5", "$5M", "$5k", "$5 million", "$5bn", "$5.50", "minus $5"]),
    "-120": (["-$120.00", "it is (120.00)", "−120", "120.00-", "minus 120", "− 120"], ["120", "100-120"]),
    "5": (
        ["3–5 days", "5%", "5kg", "(5)", "10 minus 5", "1%-5%", "5- or 6-day", "10 − 5", "5/10", "at 5:00", "是5个"],
        [
            *(f"it is {dash}5" for dash in "-‐‑‒–—―−﹣－"),
            "negative 5",
            "1/5",
            "5/8",
            "5:30",
            "5²",
            "5½",
            "是-5度",
            "5e3",
        ],
    ),
    "100": (
        ["100\n200", "In 2020 100 people came", "100, 200", "call +1 100 555 0143", "100.0"],
        ["100 000", "100\u00a0000", "100\u202f000", "100'000", "100,000", "1 100", "100 thousand", "100k", "1,100"],
    ),
    "100000": (["100 000", "100’000", "1,00,000", "100,000.00"], ["100 0000", "1 100 000"]),
    "1234.5": (["1.234,50 €", "1 234,5", "$1,234.50"], ["1234.55", "(1,234.50)"]),
    "555 014": (["+1 202 555 014"], ["555 015"]),
    "3.10": (["Python 3.10", "it costs 3.1"], ["Python 3.1", "v3.1", "3.10.2", "section 3.1"]),
    "3.1": (["Python 3.1", "it costs 3.10"], ["Python 3.10"]),
    "5 m": (["5 metres", "5 m."], ["5 mg", "5 million", "5 miles", "5 m²", "5 m/s", "5 min"]),
    "5 mg": (["5 mg/day", "5 MG daily"], ["5 mg/kg", "0.5 mg", "5 g"]),
    "5 mW": (["5 mw"], ["5 MW", "5 mWh"]),
    "3 day": (["3 days"], ["13 days"]),
    "B": (
        [
            "B",
            "b",
            "(B)",
            "**B**",
            "The answer is B.",
            "B) Paris",
            "B - Paris",
            "B—Paris",
            "答案是B",
            "the answer is b",
        ],
        ["The answer is C, because", "B+", "B-", "B2", "B-52", "AB", "4B", "B minus"],
    ),
    "A": (
        ["A", "a", "A is right", "The answer is A because", "Answer: A", "A. Paris", "I pick A here", "(a) Paris"],
        ["A-", "A–", "A+", "C is a good one", "A good answer is C", "N/A", "at 9 a.m.", "Q&A", "The answer: C"],
    ),
    "D": (["It's D"], ["I'd say C"]),
    "I": (["Type I."], ["I think it is II"]),
    "A+": (["an A+!"], ["AA+", "A++", "A-"]),
    "AA": (["rated AA."], ["AAA", "AA-", "AA+"]),
    "no": (["No.", "no, never"], ["I know", "not now", "casino"]),
    "yes": (["Yes!"], ["eyes", "yesterday"]),
    "pay": (["payment"], ["spay"]),
    "correct": (["Correct", "correctly"], ["incorrect", "non-correct"]),
    "sk-": (["key sk-12345"], ["key"]),
    "cooperate": (["co\u00adoperate", "\ufeffcoop\u200berate\u2060"], ["co operate"]),
}

CHANGED = """
    turn it on | turn it off;
    $100|€100; US$100|CA$100; 100 USD|100 EUR; 100 dollars|100; 5 million|5 billion; 5 million|5; 5k|5m;
    five million|five billion; sixty|sixth; 5 mg daily|5 g daily; 5 mg daily|5 daily; 5 milligrams|5 micrograms;
    5 mW|5 MW; 20 °C|20 °F; 3 days|3 weeks; 5 km/h|5 km/s; 5 mg and 10 g|5 g and 10 mg; 50%|50; 10:30 am|10:30 pm;
    10:30 a.m.|10:30 p.m.; 10:30am|10:30pm; A+|A-; A+|A; AA-|AA; grade A|grade B; type II|type III; >= 10|<= 10;
    > 10|>= 10; ≥ 10|≤ 10; == 10|!= 10; more than 10|less than 10; at least 10|at most 10; approved|unapproved;
    approved|unaproved; legal|illegal; compliant|non-compliant; typical|atypical; enabled|disabled; increase|decrease;
    import|export; hypertension|hypotension; harmful|harmless; male|female; with sugar|without sugar;
    for days|forty days; the pasta that we serve has gluten|the pasta that we serve has gluten-free;
    approved|rejected; Monday|Sunday; June|July; Austria|Australia; –5|5; is: (5.00)|is: 5.00; 100 000|100;
    silk shirt|silk skirt; Southampton|Northampton; weekly|biweekly
"""
SLIPS = """
    receive|recieve; accommodation|acomodation; approved|aproved; approved|pproved; unapproved|unaproved; the|teh;
    5 million|5 milion; 5 mg daily|5mg dialy; 5 milligrams|5 miligrams; 10:30 am|10:30 a.m.; >= 10|≥ 10; $100|$100.00;
    New York|NewYork; e-mail|email; Zürich|Zurich; John Smith|Smith, Jon; John F. Smith|John Smith;
    Acme Ltd|Acme Limited;
    colour|color; a refund|the refund; the refund|refund; information|informaton; 1,200 items|1200 itmes; A+|a+;
    insurance|insurence; interest|intrest; 3 days|3 day; delivery|delivry; immediately|imediately; address|adress;
    grey|gray; licence|license; judgement|judgment; ticket|tickets; cancelled|canceled
"""


def pairs(table):
    return [[side.strip() for side in pair.split("|")] for pair in table.split(";")]


@pytest.mark.parametrize("label", INCLUDES)
def test_a_label_is_found_where_a_reader_finds_it(label):
    right, wrong = INCLUDES[label]
    found = [text for text in right + wrong if AnswerText(text, exact=False, whole_words=False).mentions(label)]
    assert found == right
    assert not [text for text in wrong if AnswerText(text, exact=True, whole_words=False).mentions(label)]


@pytest.mark.parametrize(("one", "other"), pairs(CHANGED))
def test_fuzzy_match_fails_a_change_of_meaning_however_long_the_text(grade, one, other):
    one, other = (f"Our customer service team has confirmed {each} yesterday" for each in (one, other))
    assert [grade({"type": "fuzzy_match"}, *sides).score for sides in ((one, other), (other, one))] == [0, 0]


@pytest.mark.parametrize(("one", "other"), pairs(SLIPS))
def test_fuzzy_match_passes_a_slip(grade, one, other):
    one, other = (f"Our customer service team has confirmed {each} yesterday" for each in (one, other))
    assert {grade({"type": "fuzzy_match"}, *sides).status for sides in ((one, other), (other, one))} == {"passed"}


@pytest.mark.parametrize(
    "label",
    [
        *("14/03/2026", "3/14/2026", "3/14/26", "14.03.2026", "14 Mar 2026", "14-Mar-26", "March 14, 2026"),
        *("2026/03/14", "46095", 46095, "2026-03-14 00:00:00", "3/14/2026 12:00 AM"),
    ],
)
def test_a_resaved_date_accepts_that_iso_date_alone(label):
    assert accepted("2026-03-14", label)
    assert not accepted("2026-03-15", label)
    assert not accepted(label, "2026-03-14")


@pytest.mark.parametrize(
    ("answer", "label"),
    [(-8.75, "(8.75)"), (-8.75, "8.75-"), (-5, "–5"), (31.2, "3.12E+01"), (1234.5, "1'234.50"), ("ab", "a\u00adb")],
)
def test_the_same_value_in_another_format(answer, label):
    assert same(answer, label)
    assert grouping_key(answer) == grouping_key(label)


@pytest.mark.parametrize(
    ("label", "right", "wrong", "cause"),
    [
        ("02/04/2026", "2026-04-02", "2026-04-03", "both ways"),
        ("31.20 kg", 31.2, "31.20 g", "unit"),
        ("-$1,200.00", -1200, 1200, "currency"),
        ("50%", 0.5, 5, "percentage"),
        ("1.23E+15", "1234567890123456", "1334567890123456", "scientific"),
        ("1234567890123450", "1234567890123456", "2234567890123456", "15 digits"),
        ("501", "00501", "00502", "leading zeros"),
        ("1.234", 1234, 1235, "thousands"),
        ("WAHR", True, False, "language"),
        ("2-Jan", "1-2", "one", "into a date"),
        ("2:30:00 PM", "14:30", "02:30", "time"),
    ],
)
def test_a_label_that_may_be_the_answer_resaved_is_named(label, right, wrong, cause):
    assert cause in resaving_doubt(right, label)
    assert resaving_doubt(wrong, label) is None


@pytest.mark.parametrize(("answer", "status"), [("+4420794603", "passed"), ("+4420794604", "failed")])
def test_a_label_that_lost_its_plus_sign_is_the_same_number(grade, answer, status):
    assert grade({"type": "match"}, answer, "4420794603").status == status


def test_only_a_list_of_texts_as_python_prints_it_is_read():
    assert python_list("['a, b', \"it's\"]") == python_list("['a, b'\n \"it's\"]") == ["a, b", "it's"]
    for text in ("[urgent]", "['a'] or ['b']", '["kept as text"]', "[]"):
        assert python_list(text) == text


@pytest.mark.parametrize(
    ("grader", "message"),
    [
        *[({"type": kind, "threshold": 0}, "threshold: 0") for kind in ("match", "includes", "fuzzy_match", "bleu")],
        *[
            ({"type": "regex", "pattern": pattern}, "every text")
            for pattern in (".*", "yes|", r"\d*", "(sorry)?", "^", "^.*", "^a$|", "(?s)^.*$", "[^$]*", "(?i)")
        ],
        ({"type": "regex", "pattern": "\bsorry\b"}, "single quotes"),
        ({"type": "regex", "pattern": r"\\bsorry\\b"}, "doubled"),
        ({"type": "regex", "pattern": "/sorry/i"}, "slashes"),
        ({"type": "regex", "pattern": r"$\d+"}, "dollar sign"),
        ({"type": "regex", "pattern": "[REDACTED]"}, "each bracket"),
        ({"type": "includes", "value": "\u200b"}, "invisible"),
        ({"type": "includes", "value": "sorry|apologise", "negate": True}, "regular expression"),
        ({"type": "includes", "value": r"\bsorry\b", "negate": True}, "regular expression"),
        ({"type": "includes", "value": "{{ input.secret }}", "negate": True}, "not a template"),
        ({"type": "evaluate", "module": "wer", "threshold": 0.2}, "error rate"),
    ],
)
def test_a_grader_that_could_not_fail_is_refused(tmp_path, grader, message):
    with pytest.raises(ValueError, match=message):
        parse_grader(grader, tmp_path)


@pytest.mark.parametrize(
    "pattern", ["^$", r"^\d*$", "^(?!.*sorry)", "^[^!]*$", "^.{0,200}$", r"\$\d+", "[$]5", ".+", "[ABCD]", "/v1/users"]
)
def test_a_pattern_that_tells_texts_apart_is_accepted(tmp_path, pattern):
    assert parse_grader({"type": "regex", "pattern": pattern}, tmp_path).pattern == pattern
    assert len({bool(compiled(pattern).search(text)) for text in ("", "sorry! $5 A /v1/users " * 20)}) == 2


def test_an_answer_of_another_shape_does_not_pass_a_negated_match(grade):
    result = grade({"type": "match", "value": "spam", "negate": True}, {"team": "spam"})
    assert (result.status, "`output:`" in result.reason) == ("failed", True)


def test_an_invisible_character_hides_no_forbidden_word_and_is_named_where_it_counts(grade):
    text = "guar\u00adantee"
    assert grade({"type": "regex", "pattern": "guarantee", "negate": True}, text).status == "failed"
    for exact in ({"type": "regex", "pattern": "guarantee"}, {"type": "match", "normalise": False}):
        result = grade(exact, text, "guarantee")
        assert (result.status, "invisible" in result.reason) == ("failed", True)


awkward_texts = st.text("0123456789 .,-–−()$%'/:+#aAeEkmB\n\u00ad", min_size=1, max_size=12)


@given(awkward_texts.filter(lambda text: text.replace("\u00ad", "").strip()))
def test_every_text_includes_itself_and_means_the_same(text):
    assert AnswerText(text, exact=False, whole_words=False).mentions(text)
    assert change_of_meaning(ParsedText.of(text), ParsedText.of(text), None) is None


@given(st.integers(-(10**9), 10**9), st.integers(-(10**9), 10**9), st.sampled_from(",' \u202f"), st.sampled_from("-−–"))
def test_a_number_is_found_in_itself_alone(label, number, separator, sign):
    for each in (label, number, -label, label * 1000):
        written = f"{each:,}".replace(",", separator).replace("-", sign)
        assert AnswerText(f"It is {written}.", exact=False, whole_words=False).mentions(str(label)) == (each == label)


@given(awkward_texts | st.text(), awkward_texts | st.text())
def test_any_two_texts_can_be_compared(answer, label):
    assert resaving_doubt(answer, label) != ""
    assert change_of_meaning(ParsedText.of(answer), ParsedText.of(label), None) != ""


@pytest.mark.parametrize(
    ("label", "answer"),
    [
        *(("approved", each) for each in ("not approved", "It was not approved.", "It isn’t approved", "NOT_APPROVED")),
        *(("approved", f"It has {each} approved") for each in ("not yet been", "never been", "**not** been")),
        *(
            ("approved", each)
            for each in ("It cannot be approved", "no longer approved", "not really approved", "It was not\napproved")
        ),
        ("approved", "It is neither approved nor rejected."),
        ("refund", "There is no refund."),
        ("washable", "The cover is not machine washable."),
        ("Monday", "Your clean is on Tuesday, not on Monday."),
        ("safe", "The lid isn't dishwasher-safe."),
        ("ready", "Your order is not quite ready."),
        ("entitled", "You are not legally entitled to it."),
        ("covered", "That is not always fully covered."),
        ("bug", 'This is not a "bug".'),
        ("$20", "It is $30, not $20."),
        ("B", "It is C, not B."),
        *(("booked", each) for each in ("I was unable to get it booked.", "We couldn't get your table booked.")),
        ("allowed", "No barbecues are allowed."),
        ("£32", "It costs ~~£32~~ £40."),
    ],
)
def test_a_label_that_is_only_negated_is_not_found_unless_it_is_forbidden(grade, label, answer):
    result = grade({"type": "includes"}, answer, label)
    assert (result.status, "only after a negation" in result.reason) == ("failed", True)
    assert grade({"type": "includes", "negate": True}, answer, label).status == "failed"


@pytest.mark.parametrize(
    ("label", "answer"),
    [
        ("not approved", "It was not approved."),
        ("no refund", "There is no\nrefund."),
        ("approved", "It was not approved at first, but is approved now."),
        ("approved", "It was not only approved, but paid."),
        ("approved", "It is not rejected but approved."),
        ("approved", "No, approved."),
        ("billing", {"urgent": "no", "team": "billing"}),
        ("4711", "Order no 4711"),
        ("ORD-4711", "Order no ORD-4711"),
        ("tied", "The knot tied"),
        ("allowed", "No worries dogs are allowed."),
        ("£40", "It costs ~~£32~~£40."),
        ("washable", "It is not only washable but light."),
        ("washable", "It is not cheap but washable."),
        ("passport", "Do not forget passport and tickets."),
        ("online", "Please do not apply online."),
        ("Sundays", "We are not open Sundays."),
        ("30 days", "It takes not more than 30 days."),
    ],
)
def test_a_negation_of_something_else_does_not_hide_a_label(grade, label, answer):
    assert grade({"type": "includes"}, answer, label).status == "passed"


SWAPPED = """
    from London to Paris|from Paris to London; from London to Paris|from Pariss to London;
    from London to Paris|to London from Paris; Alice paid Bob|Bob paid Alice; the dog bit the man|the man bit the dog;
    from Paris, France to Rome, Italy|from Rome, Italy to Paris, France; Alice 5, Bob 6|Bob 5, Alice 6;
    gold > silver|silver > gold; London → Paris|Paris → London; Ann is older than Bob|Bob is older than Ann;
    Ann won and Bob lost|Bob won and Ann lost; approved, not rejected|rejected, not approved
"""
REORDERED = """
    from London to Paris|to Paris from London; John Paul Smith|Smith, John Paul; salt and pepper|pepper and salt;
    The colours are red, green and blue|The colours are blue, green and red; on Monday in Paris|in Paris on Monday;
    New York, Los Angeles, San Diego|San Diego, Los Angeles, New York; Ann won and Bob lost|Bob lost and Ann won;
    Paris is the capital of France|The capital of France is Paris; I saw the cat and the dog|I saw the dog and the cat
"""


@pytest.mark.parametrize(("one", "other"), pairs(SWAPPED))
def test_fuzzy_match_fails_swapped_roles(grade, one, other):
    assert [grade({"type": "fuzzy_match"}, *sides).score for sides in ((one, other), (other, one))] == [0, 0]


@pytest.mark.parametrize(("one", "other"), pairs(REORDERED))
def test_fuzzy_match_passes_another_order_that_keeps_the_roles(grade, one, other):
    assert {grade({"type": "fuzzy_match"}, *sides).status for sides in ((one, other), (other, one))} == {"passed"}
