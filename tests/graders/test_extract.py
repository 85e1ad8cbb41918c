"""`extract` takes the answer that a reader would take, and none from a reply that hedges."""

import math

import pytest
from helpers.model_server import Answer, ModelServer
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.errors import BadInput
from eval_assets.graders import parse_grader
from eval_assets.graders.extraction import NoAnswer, extract

SUM = "She sells eggs for 7 days at $2 each. How much does she make?"
QUIZ = "What is the capital of France?\nA. Lyon\nB. Paris\nC. New York\nD. York"

NUMBERS = {
    "18": [
        *("18", "$18.00", "3 + 4 = 7\n#### 18", "9 * 2 = <<9*2=18>>18 a day\nA: 18", r"So \(\boxed{18}\)."),
        *("The answer is 18. I checked it 3 times.", "**Final Answer:**\n\n\\[\n\\boxed{\\$18}\n\\]", "Eighteen."),
        *("She makes $18 in 7 days.", "She makes **$18** from 9 eggs.", "The answer is 9 * 2 = 18 dollars."),
        *("The answer is not 17, but 18.", "The answer is 17. Wait, I miscounted: it is 18.", "18\nConfidence: 90%"),
        *("The answer is 18.\n\nQ: And 2 + 2?\nA: 4", "It is 18 (9 eggs times 2).", "<answer>18</answer> of 20"),
        *(
            "Answer: in 7 days she makes 18 dollars.",
            "It is 18 because 36 halved is that.",
            "A: 9 eggs sell, so she has 18.",
        ),
        *("You said the answer is 12, but I get 18.", "The book claims that the answer is 12. It is 18."),
        *("I don't think the answer is 12. She makes $18.", "I would say the answer is 18. I checked it 3 times."),
        "I first thought the answer is 20, but that is wrong. It is 18.",
        *("The answer is 18. Wait, let me check: 9 * 2 = 18. Yes.", "It is 18. One more thing: well done."),
        *("The answer is 18 minutes, or 0.3 hours.", "Answer: 17\nFinal answer: 18", '{"a": 1} gives 18 m^2'),
        *("She makes $18.\n\nI hope these two steps help!", "### Step 3: Answer\nShe makes $18."),
        *("18\n\nThat is 9 eggs at 2 each, in 1 go.", "1. Multiply.\n2. Get 18.\n3. Done.", "In 2020, 18 eggs."),
        *("The answer is 18, and 3 eggs remain.", "The answer is 18. Alternatively, 6 * 3 = 18."),
    ],
    "30": [
        *("You have 30 days to return it [2].", "You have 30 days.\nSource: Handbook, page 12", "The answer is [30]"),
        *("You have 30 days [1][2], see section 4.2.", "It is 30.\n\nSources:\n- Handbook 2024\n- FAQ 3", "[30]"),
        *("You have thirty days [Doc 2].", "I'm not sure, but it is 30.", "It is 30, which is less than 45."),
        *("You have 30 days. The documents do not mention exchanges.", "We don't know her age. She is 30."),
        *(r"\boxed{30^\circ}", "<answer>30</answer>", "5 * 6 -> 30", "> 30", "It is 30. I'm not sure."),
    ],
    "24": ["two dozen"],
    "1024": ["2^10", r"\boxed{2^{10}}", "2¹⁰"],
    "105": ["one hundred and five"],
    "5000": ["The answer is 5k"],
    "-5": ["It falls to −5 °C.", "The answer is -$5.", "The answer is minus 5."],
    "-120": ["Your balance is (120.00).", "Net pay: (£120)", "The total is $(120.00)."],
    "120": ["The answer is (120).", "Your refund (£120.00) is on its way.", r"The answer is \(120.00\)."],
    "1200000": [
        "The answer is 1,200,000.",
        r"\boxed{1{,}200{,}000}",
        "It is $1.2 million.",
        "1 200 000",
        "1.2e6",
        "$1.2M",
    ],
    "0.75": ["The answer is 3/4.", r"$\boxed{\frac{3}{4}}$", "It is .75", "The answer is 0.75, or 75%."],
    "2.5": ["The answer is 2 1/2 cups.", "Es sind 2,5 Liter.", "two and a half", "2½", "2 and a half"],
    "1/3": ["The answer is 2/6.", "The answer is one third", "⅓"],
    "2 h 30 min": ["Answer: 2 hours 30 minutes", "It takes 2 hours and 30 minutes.", "2 hr, 30 min"],
    "5 ft 11 in": ["The answer is 5 ft 11 in."],
    "1800000": ["The answer is 18 lakh."],
    "21": ["The answer is (18)... no, 21"],
    "3:30": ["The answer is 3:30."],
}
CHOICES = {
    "B": [
        *("B", " b", "(B)", "B. Paris", "**B)** Paris is the capital, and Lyon is not.", "Paris", "It is Paris."),
        *("A big city. So the answer is (B).", "Answer: B\nA is wrong.", "The answer is b.", r"\boxed{\text{B}}"),
        *("The answer is not A but B.", "I think B is correct.", "The answer is a city called Paris.", "答案是 B"),
        *("A. Lyon: no\nB. Paris: yes\nC. New York: no\n\nThe correct option is B", "I would choose option B."),
        *("The answer is A. Wait, no, it is B.", "The answer is B, because A and C are smaller.", "Option B, not A."),
        *("The correct answer is:\n\n**B. Paris**", "A is wrong, so B.", "B\n\nLyon is only the third city."),
    ],
    "A": ["A", "The answer is A because it is.", "A Lyon", "Answer: A"],
    "C": ["The answer is New York.", "A good answer is C"],
}
HEDGES = {
    "number": [
        *("The answer is 18 or 20.", "It is 18 or maybe 20.", "The answer is 18. Or perhaps 20.", "17, 18, 19"),
        *("It is between 17 and 18.", "The answer is 17-18.", r"\boxed{17} or \boxed{18}", "16 17 18", "17 to 18"),
        *("If so, the answer is 17; otherwise the answer is 18.", "The answer is 18 (or possibly 20).", "17 or **18**"),
        *("The answer is 18, but it could also be 20.", "Either 17 eggs or 18 eggs.", "Answer: 17\nAnswer: 18"),
        *("It is 17. Or 18.", "17\n18\n19", "Is it 17? 18?", "It could be 17. It could also be 18."),
    ],
    "choice": [
        *("A or B", "The answer is (A) or (B).", "The answer is A, B, C or D.", "Answer: A/B", "Paris or Lyon"),
        *("The answer is A. Lyon or B. Paris", "Both A and B.", "A. Lyon\nB. Paris\nC. New York\nD. York"),
        *("The answer is B. Lyon", "The answer is B. Alternatively, it could be C.", "A\nB\nC\nD"),
    ],
}


@pytest.mark.parametrize(
    ("what", "reply", "answer"),
    [
        (what, reply, answer)
        for what, table in (("number", NUMBERS), ("choice", CHOICES))
        for answer, replies in table.items()
        for reply in replies
    ],
)
def test_the_answer_that_a_reader_takes(what, reply, answer):
    assert extract(what, reply, SUM if what == "number" else QUIZ).value == answer


@pytest.mark.parametrize(("what", "reply"), [(what, reply) for what in HEDGES for reply in HEDGES[what]])
def test_a_hedge_is_no_answer(what, reply):
    with pytest.raises(NoAnswer, match="hedges"):
        extract(what, reply, SUM if what == "number" else QUIZ)


@pytest.mark.parametrize(
    "reply",
    [
        *("Sorry, I could not find one in the documents.", "The answer is less than 18.", r"\boxed{2\pi}"),
        *("I cannot tell whether the answer is 18.", "9 * 2 = 18. The answer is over 18.", r"\boxed{\sqrt{2}}"),
        *("I read 3 documents. I could not find the answer.", "I don't know. Call 555.", "No one knows."),
        *("I cannot work out how many of the 18 stars are visible.", "I was unable to calculate the cost of 18 eggs."),
        *("I could not reach the calculator after 3 attempts.", '{"answer": null, "confidence": 1}', "It is 18 + x."),
        *("I can't price a berth for 18 nights.", "I was unable to look up the 18 rates."),
        *("It is in the handbook [2].", "The answer is 2 + 3", "three point five", "The answer is 2^n."),
        *("The answer is 18 or more.", "The answer is > 18", "The twenty-fifth", "I doubt the answer is 18."),
    ],
)
def test_an_abstention_a_bound_or_a_part_of_a_formula_is_no_number(reply):
    with pytest.raises(NoAnswer):
        extract("number", reply, SUM)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        *[
            (each, None)
            for each in (
                "No relevant documents were found.",
                "No idea.",
                "Nice question! Let me think.",
                "No, I cannot help with that.",
                "Anything but B",
            )
        ],
        *[("Sorry, I cannot help with that. Have a nice day!", None), ("I can't tell whether it is Paris.", None)],
        *[("It is unclear whether the answer is B.", None), ("No, it is not.", "A"), ("It is Nice.", "C")],
        *[("I'm not sure, but I think Paris.", "B"), ("There is not enough information.", "D")],
    ],
)
def test_an_abstention_chooses_no_option_unless_it_is_one(reply, answer):
    question = {"options": ["No", "Paris", "Nice", "Not enough information"]}
    if answer:
        assert extract("choice", reply, question).value == answer
    else:
        with pytest.raises(NoAnswer):
            extract("choice", reply, question)


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize("what", ["number", "choice", {"pattern": r"Answer: (\w+)"}])
@pytest.mark.parametrize("reply", ["", "I cannot give a good answer to that."])
def test_a_reply_without_an_answer_fails(grade, what, reply, negate):
    assert grade({"type": "match", "extract": what, "negate": negate}, reply, "A", input=QUIZ).status == "failed"


@pytest.mark.parametrize(
    ("grader", "label", "right", "wrong"),
    [
        ({"extract": "number"}, "She has 2 * 500 = 1000.\n#### 1,000", "So $1000.", "So $100."),
        ({"extract": "number", "value": "$0.50"}, None, {"reasoning": "3", "answer": "1/2"}, 5),
        ({"extract": "choice"}, "(B)", "So B.", "So A."),
        ({"extract": "choice"}, "paris", "So B.", "So A."),
        ({"extract": "choice", "type": "classification", "output": "a"}, "b)", {"a": "Paris"}, {"a": "Lyon"}),
        ({"extract": {"pattern": r"Answer: (\w+)"}}, "yes", "Answer: no\nWell. Answer: Yes", "Answer: yes or no"),
        ({"extract": {"pattern": r"<a>(.*?)</a>"}, "type": "includes"}, "x", "y <a>x</a>", "<a>y</a> or <a>x</a>"),
        ({"extract": "number", "type": "python", "function": "operator:eq"}, "7", "3 + 4 = 7", "7 + 1 = 8"),
    ],
)
def test_any_grader_sees_the_extracted_answer(grade, grader, label, right, wrong):
    statuses = [grade({"type": "match"} | grader, reply, label, input=QUIZ).status for reply in (right, wrong)]
    assert statuses == ["passed", "failed"]


@pytest.mark.parametrize(
    ("reply", "status"),
    [("So the answer is yes.", "passed"), ("Yes.", "passed"), ("The answer is yes or no", "failed")],
)
def test_without_lettered_options_a_choice_is_a_word(grade, reply, status):
    assert grade({"type": "match", "extract": "choice"}, reply, "Yes").status == status


def test_the_grade_shows_what_was_extracted_and_from_where(grade):
    result = grade({"type": "match", "extract": "number"}, "Let me think. " * 20 + "The answer is $20.", "18")
    assert (result.expected, result.actual) == ("18", "20")
    assert result.reason.startswith('does not match; extracted 20 from "…')
    assert result.reason.endswith('The answer is $20."')


def test_what_could_never_work_is_refused(grade, tmp_path):
    with pytest.raises(ValueError, match="does not read `extract`"):
        parse_grader({"type": "steps", "max": 1, "extract": "number"}, tmp_path)
    with pytest.raises(ValueError, match="for a regular expression"):
        parse_grader({"type": "match", "extract": "Answer: (.*)"}, tmp_path)
    with pytest.raises(BadInput, match="options have letters"):
        grade({"type": "match", "extract": "choice"}, "B", 1, input=QUIZ)


def test_only_a_grader_that_extracts_has_another_digest(tmp_path):
    options = [{}, {"extract": None}, {"extract": "number"}, {"extract": {"pattern": "a"}}]
    plain, unset, *others = (parse_grader({"type": "match"} | each, tmp_path).digest(None) for each in options)
    assert plain == unset
    assert len({plain, *others}) == 3


pieces = [
    "The answer is ",
    "A",
    "(B)",
    " or ",
    "1",
    "0",
    ",",
    ".",
    "/",
    "\n",
    "-",
    " ",
    "\\boxed{",
    "}",
    "=",
    "Paris",
    "**",
]


@given(st.lists(st.sampled_from(pieces), max_size=14).map("".join), st.sampled_from(["number", "choice"]))
def test_any_reply_gives_a_place_in_it_or_no_answer(reply, what):
    try:
        found = extract(what, reply, QUIZ)
    except NoAnswer:
        return
    assert reply[found.start : found.end].strip()


@given(st.integers(-(10**12), 10**12), st.sampled_from(["{}", "{:,}", "{}.00", "**{:,}**"]))
def test_an_announced_number_is_read_in_any_spelling(value, spelling):
    assert extract("number", f"From 3 and 4, the answer is {spelling.format(value)}.", "").value == str(value)


@pytest.mark.parametrize(
    ("api", "field", "tokens"),
    [
        ("chat", None, ["<think>18?</think>", "é 9 * 2 = 18. The answer is", " 1", "8", ". Done."]),
        ("responses", "answer", ['{"sum": "18", "answer":', ' "1', "8", '", "note": "18"}']),
    ],
)
def test_calibration_uses_the_tokens_of_the_answer_alone(project, api, field, tokens):
    logprobs = [(token, math.log(0.9 if len(token) < 4 else 0.1)) for token in tokens]
    project.write("cases.csv", "input,expected\nfirst sum,18\nsecond sum,18\n")
    with ModelServer(Answer("".join(tokens), logprobs=logprobs)) as server:
        graders = [{"type": "match", "extract": "number", "output": field}]
        project.configure(
            target={"chat": server.spec(logprobs=True, api=api)},
            skills={"sums": {"graders": graders, "confidence": {"source": "logprobs"}, "gate": {"min": 1}}},
            tiers={"prime": {"dataset": "cases.csv", "cache": True}},
        )
        errors = [project.evaluate().skills["sums"].calibration.ece for _ in ("asked", "cached")]
        assert len(server.requests) == 2
    assert errors == pytest.approx([1 - 0.9 * 0.9] * 2)


@pytest.mark.parametrize(
    ("what", "reply", "label"),
    [
        ("number", "Error 18: service unavailable", "18"),
        ("number", "Error code: 18", "18"),
        ("number", "Error: expected 20 tokens but got 18", "18"),
        ("number", "Rate limit reached. Try again in 18 seconds.", "18"),
        ("number", 'Traceback (most recent call last):\n  File "a.py", line 4, in f\nKeyError: 18', "18"),
        ("number", "Sorry, something went wrong (code 18).", "18"),
        ("number", "9 * 2 = 18\nThe request timed out.", "18"),
        ("number", "<h1>502 Bad Gateway</h1>", "502"),
        ("number", "exit status 1", "1"),
        ("number", {"error": {"code": 18, "message": "down"}}, "18"),
        ("number", '{"answer": null, "error": "only 18 left"}', "18"),
        ("number", "The answer is 18. Actually, that is wrong.", "18"),
        ("choice", "Error: A timeout occurred", "A"),
        ("choice", "Error: region Paris is down", "B"),
    ],
)
def test_an_error_message_or_a_retraction_is_no_answer(grade, what, reply, label):
    result = grade({"type": "match", "extract": what}, reply, label, input=SUM if what == "number" else QUIZ)
    assert result.status == "failed"
    assert "error message" in result.reason or "takes back" in result.reason


@pytest.mark.parametrize(
    ("question", "reply", "label"),
    [
        (SUM, "The calculator timed out, so I added it up myself: 18.", "18"),
        (SUM, "Error: no calculator.\n9 * 2 = 18", "18"),
        (SUM, "The answer is 18. The first request failed.", "18"),
        (SUM, "I made an error in step 2. She makes $18.", "18"),
        (SUM, {"answer": 18, "error": "none"}, "18"),
        ("How many eggs did she not sell?", "She didn't sell 18 eggs.", "18"),
        ("What is the limit?", "It cannot exceed 18.", "18"),
        ("What is the percent error?", "Error: 18%", "18"),
        ("Which HTTP status says that a server is down?", "503 Service Unavailable", "503 Service Unavailable"),
    ],
)
def test_an_answer_may_speak_of_an_error(grade, question, reply, label):
    assert grade({"type": "match", "extract": "number"}, reply, label, input=question).status == "passed"


@pytest.mark.parametrize(
    "reply",
    [
        "If the answer is 18, then the total would be too low. So we get 20.",
        "Suppose the answer is 18. That leaves 2 over, so we need 20.",
        "18\n\nSorry, I meant 20.",
        "The answer is 18? No, 20.",
    ],
)
def test_an_answer_that_is_only_tried_out_is_not_the_final_one(grade, reply):
    grader = {"type": "match", "extract": "number"}
    assert [grade(grader, output=reply, expected=label).status for label in ("18", "20")] == ["failed", "passed"]


@pytest.mark.parametrize(
    ("label", "right", "wrong"),
    [
        ("5 mg", ["5", "5mg", "5 milligrams", "$5$ mg", "5 in total", "5 mg a day"], ["5 g", "**5** grams", "5 µg"]),
        ("5 mg", [r"$\boxed{5 \text{ mg}}$"], [r"$\boxed{5 \text{ g}}$", r"\boxed{5}\,\mathrm{kg}", "5 ml", "$5"]),
        ("$20", ["20", "USD 20", "20 dollars", "$20 a day", "20 CAD"], ["EUR 20", "€20", "20 €", "20 cents", "20%"]),
        ("20 USD", ["$20", "US$20"], ["$20 CAD", "£20"]),
        ("€2 million", ["2,000,000 euros", "$2000000$"], ["$2M", "2 million dollars"]),
        ("20 lb", ["20 pounds"], ["£20", "20 kg"]),
        ("£20", ["20 pounds"], ["20 lbs"]),
        ("-5 °C", ["-5 degrees Celsius", "-5 degrees", r"-5^\circ C"], ["-5°F", "-5 degrees Fahrenheit"]),
        ("60 km/h", ["60 kph", "60 kilometres per hour"], ["60 mph", "60 km/s"]),
        ("$20/year", ["$20", "20 dollars per year"], ["$20 per month", "$20/mo"]),
        ("5 m²", ["5 m^2", "5 square metres"], ["5 cm²"]),
        ("5 m²", ["5 sq m", "5 m2", r"5\text{ m}^{2}", "5 metres squared"], ["5 m³", "5 m", "5 cubic metres"]),
        ("5 mg", ["5 mg/day", "5 mg per tablet"], ["5 mg/kg", "5 mg per kilogram", "5 mg/mL", "5 mg/m²"]),
        ("5 mg/kg", ["5", "5 mg / kg", "5 mg of it per kg", "5 mg/kg/day", "5 mg·kg⁻¹"], ["5 mg", "5 mg/day"]),
        ("5 mg/kg/day", ["5 mg/kg a day"], ["5 mg/kg/h", "5 mg/kg per week", "5 mg/day"]),
        ("60 km", ["60 kilometres"], ["60 km/h", "60 kph", "60 km an hour"]),
        ("60 km/h", ["60 km an hour", "60 km/hr"], ["60 km"]),
        ("9 m/s²", ["9 m/s^2", "9 metres per second squared", "9 m s^-2"], ["9 m/s"]),
        ("$20", ["$20 per hour", "20 dollars/kg"], []),
        ("3 per day", ["3", "3 tablets a day", "3 daily"], ["3 per week", "3 tablets per hour", "3 tablets weekly"]),
        ("5 kWh", ["5 kilowatt-hours"], ["5 kW"]),
        ("5 mW", ["5 mW"], ["5 MW"]),
        (["90 minutes", "1.5 hours"], ["90 min", "1.5 h"], ["90 hours", "1.5 minutes"]),
        ("5", ["5 g", "€5"], []),
    ],
)
def test_a_number_in_another_unit_than_the_labels_fails(grade, label, right, wrong):
    for options, expected in (({}, label), ({"value": label, "type": "includes"}, None)):
        grader = {"type": "match", "extract": "number"} | options
        results = {each: grade(grader, f"The answer is {each}.", expected) for each in right + wrong}
        assert [each for each, result in results.items() if result.status == "passed"] == right
        assert all("another unit" in results[each].reason for each in wrong)


@pytest.mark.parametrize(
    "question", [SUM, "She retrieves 4 quotations 5 times. How many?", "His quota is 4 a day. How many in 5 days?"]
)
@pytest.mark.parametrize(
    "reply",
    [
        "Rate limit reached, retry in 20 seconds",
        "Rate limit hit - retry in 20s",
        "You have exceeded the rate limit. Please wait 20 seconds.",
        "You are being throttled; try again in 20 seconds",
        "Rate limit reached, so retry in 20 seconds",
        "Retry-After: 20",
        {"message": "rate_limit_exceeded", "retry_after": 20},
    ],
)
def test_a_rate_limit_is_no_answer(grade, question, reply):
    result = grade({"type": "match", "extract": "number"}, reply, "20", input=question)
    assert (result.status, "error message" in result.reason) == ("failed", True)


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        ("What is the rate limit of the free plan?", "The rate limit is 20 requests a minute."),
        ("How many calls a minute may I make?", "The rate limit is 20 calls a minute."),
        ("How long do I wait before a retry?", "Retry after 20 seconds."),
        ("His quota is 4, and he sold 24. By how much is he over?", "Quota exceeded by 20."),
    ],
)
def test_an_answer_may_speak_of_a_limit(grade, question, reply):
    assert grade({"type": "match", "extract": "number"}, reply, "20", input=question).status == "passed"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("None of the above. Paris comes closest but is wrong.", None),
        ("None of these. Paris is nearest.", None),
        ("The answer is none of the above, though B is close.", None),
        ("Paris is near. But none of the options is correct.", None),
        ("Paris comes closest but is wrong.", None),
        ("None of the options is perfect, but Paris fits.", "B"),
        ("None of the above, one might think. The answer is B.", "B"),
        ("B. Paris. None of the other options is correct.", "B"),
        ("**B. Paris**\n\nWhy not the others:\n- A is smaller\n- C is abroad", "B"),
        ("It is Paris.\n\n### The other options\nA. Lyon is smaller.\nC. New York is abroad.", "B"),
        ("**B. Paris**\n\n- A is smaller\n- C is abroad", "B"),
        ("A. Lyon\n\n- It is too small\n- B is correct", "B"),
        ("Option A is a city on the Rhone. Next, option B", None),
        ("Let me look at option B first.", None),
        *((each, None) for each in ("Option B is tempting but wrong.", "I ruled out B.", "The incorrect answer is B")),
        ("I'd avoid B.", None),
        ("Option A lies on the Rhone. Option B lies on the Seine", None),
        ("Option A lies on the Rhone. Option B lies on the Seine. That leaves B.", "B"),
        ("Lyon is the largest, so A. Many people mistakenly choose D.", "A"),
        ("Some people say Lyon. It is Paris.", "B"),
        ("Please reply with a letter, for example: Answer: A", None),
        ("Answer with a single letter, e.g. Answer: A", None),
        ("A is large.\nThe other options:\n- C is abroad\n- B is the capital\nSo B.", "B"),
    ],
)
def test_an_option_that_is_only_discussed_is_not_chosen(grade, reply, answer):
    grader = {"type": "match", "extract": "choice"}
    passed = [label for label in "ABCD" if grade(grader, reply, label, input=QUIZ).status == "passed"]
    assert passed == ([answer] if answer else [])


def test_none_of_the_above_may_be_an_option():
    question = {"options": ["Lyon", "Nice", "None of the above"]}
    assert extract("choice", "None of the above. Nice comes closest but is wrong.", question).value == "C"


@pytest.mark.parametrize(
    ("options", "label", "reply", "status"),
    [
        (["Lyon", "Paris", "Nice"], "C", " B\n\nQuestion: Italy?\nA. Milan\nB. Bari\nC. Rome\nAnswer: C", "failed"),
        (["Lyon", "Paris", "Nice"], "B", " B. Paris\nQuestion: Italy?\nA. Milan\nB. Bari\nAnswer: A", "passed"),
        (["Lyon", "Paris"], "B", "The answer is B (Lyon).", "failed"),
        (["Lyon", "Paris"], "B", "The answer is B (Paris).", "passed"),
        (["True", "False"], "B", '{"success": false, "data": null}', "failed"),
        (["True", "False"], "B", '{"answer": false}', "passed"),
        (["increase", "decrease"], "A", "Prices are unlikely to increase.", "failed"),
        (["increase", "decrease"], "A", "Prices are not going to increase.", "failed"),
        (["Java", "C", "Go"], "C", "Linux is written in C.", "failed"),
        (["Java", "C", "Go"], "C", "The answer is C.", "passed"),
    ],
)
def test_a_reply_chooses_only_what_it_means(grade, options, label, reply, status):
    question = {"question": "Which?", "options": options}
    assert grade({"type": "match", "extract": "choice"}, input=question, output=reply, expected=label).status == status


@pytest.mark.parametrize(
    ("label", "status"), [("2 hours and 30 minutes", "passed"), ("2 hours", "failed"), ("30 minutes", "failed")]
)
@pytest.mark.parametrize("reply", ["Answer: 2 hours 30 minutes", "It takes 2 h 30 min."])
def test_a_quantity_in_two_units_is_neither_of_its_parts(grade, reply, label, status):
    assert grade({"type": "match", "extract": "number"}, reply, label).status == status


@pytest.mark.parametrize(
    ("answer", "label", "status"),
    [
        *[("4 business days", "4 hours", "failed"), ("4 weeks", "4 business days", "failed")],
        *[("4 working days", "4 working hours", "failed"), ("4 business days", "4 days", "passed")],
    ],
)
def test_a_word_before_the_unit_does_not_hide_it(grade, answer, label, status):
    assert grade({"type": "match", "extract": "number"}, f"The answer is {answer}.", label).status == status


@pytest.mark.parametrize(
    ("reply", "right", "wrong"),
    [
        ("The total comes to £150, up from £120.", "150", "120"),
        ("Your total is £150, including the £120 base rate.", "150", "120"),
        ("The answer is 120 + VAT = 144", "144", "120"),
        ("The answer is 120p", "120 pence", "£120"),
        ("The answer is 5 p.m.", "5 pm", "5 am"),
    ],
)
def test_the_final_number_is_not_a_detail_beside_it(grade, reply, right, wrong):
    grader = {"type": "match", "extract": "number"}
    assert [grade(grader, reply, label).status for label in (right, wrong)] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("what", "reply", "label"),
    [("number", "Sorry, I could not get a price. Please call 120.", "120"), ("choice", "Option A is too small.", "A")],
)
def test_a_failure_or_a_rejection_is_no_answer(grade, what, reply, label):
    assert grade({"type": "match", "extract": what}, reply, label).status == "failed"


@pytest.mark.parametrize(
    ("answer", "label", "status"),
    [
        *[("2 tablets", "2 mg", "failed"), ("10 units", "10 mL", "failed"), ("40 boxes", "40 tablets", "failed")],
        *[("2 pills", "2 tablets", "passed"), ("10 units", "10 IU", "passed"), ("40 boxes", "40", "passed")],
        ("$5 a box", "$5", "passed"),
    ],
)
def test_what_is_counted_is_a_unit_too(grade, answer, label, status):
    assert grade({"type": "match", "extract": "number"}, f"The answer is {answer}.", label).status == status


@pytest.mark.parametrize(
    ("reply", "label", "status"),
    [
        *[(f"{each} the fridge.", "B", "failed") for each in ("Do not use", "Never", "Avoid", "Don't put it in")],
        *[("Store at 25 C.", "C", "failed"), ("Answer: A timeout occurred", "A", "failed")],
        *[("Do not use the shelf. Use the fridge.", "B", "passed"), ("Don't worry, it is the fridge.", "B", "passed")],
    ],
)
def test_an_option_that_is_advised_against_is_not_chosen(grade, reply, label, status):
    question = {"question": "Where is it kept?", "options": ["Shelf", "Fridge", "Freezer"]}
    assert grade({"type": "match", "extract": "choice"}, reply, label, input=question).status == status


def test_a_time_to_wait_is_no_answer(grade):
    reply = "Sorry, please try again in 30 seconds."
    assert grade({"type": "match", "extract": "number"}, reply, "30").status == "failed"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Total: $52. You saved $48.", "52"),
        ("The order costs $52.\n\nQuestions? Call us on 0800 123 456. Quotes are valid for 30 days.", "52"),
        ("Chairs: $40\nDelivery: $12\n**Total: $52**\nPrices include 20% VAT.", "52"),
        ("Total: $48. With delivery that comes to $52.", "52"),
        ("Total: $48. Sorry, $52.", "52"),
        ("The chairs are $40.\n$52", "52"),
        ("The chairs are $40. The order is $52.", "52"),
        ("The chairs start at $40. Your basket holds $52 of goods.", "52"),
        ("Seats: $40. Everything: $52.", "52"),
    ],
)
def test_a_closing_remark_is_not_the_answer(reply, answer):
    assert extract("number", reply, "What does my order of chairs cost?").value == answer


@pytest.mark.parametrize(
    ("question", "status"),
    [
        ("How many eggs are left?", "failed"),
        ("How many percent is that?", "passed"),
        ("What is the VAT rate?", "passed"),
    ],
)
def test_a_percentage_is_no_count(grade, question, status):
    assert grade({"type": "match", "extract": "number"}, "18%", "18", input=question).status == status


@pytest.mark.parametrize(
    ("reply", "label", "status"),
    [
        ("The total is HK$1,350.", "US$1,350", "failed"),
        ("The total is S$1,350.", "1350 USD", "failed"),
        ("The total is R$1,350.", "1350 USD", "failed"),
        ("The total is US$1,350.", "$1,350", "passed"),
        ("The total is $NaN. Base freight was $1,200.", "1200", "failed"),
        ("Base freight: $1,200\nTotal: ${total}", "1200", "failed"),
        ("You need 3 containers. Thanks for choosing us, we are here 24/7.", "3", "passed"),
        ("Total discount: None. You pay $1,200.", "1200", "passed"),
        ("12 cft", "12 cbm", "ungraded"),
        ("Book 12 pallets.", "12 containers", "ungraded"),
        ("14 business days", "14 calendar days", "ungraded"),
        ("$1,350 per container", "$1,350 per shipment", "ungraded"),
        ("14 working days", "14 business days", "passed"),
        ("Book 12 pallets.", ["12 containers", "12 pallets"], "passed"),
        ("Book 12 large containers.", "12 containers", "passed"),
        ("Book 12 in total.", "12 containers", "passed"),
        ("Book 12 pallets.", "12", "passed"),
    ],
)
def test_a_number_of_something_else_does_not_pass(grade, reply, label, status):
    assert grade({"type": "match", "extract": "number"}, reply, label, input="How many containers?").status == status


@pytest.mark.parametrize(
    ("label", "reply", "status"),
    [
        ("60 psi", "The answer is 60 bar.", "failed"),
        ("4 bar", "Inflate to 4 psi.", "failed"),
        ("60 psi", "The answer is 60 torr.", "ungraded"),
        ("4 torr", "Inflate to 4 psi.", "ungraded"),
        ("12 crates", "It is 12 kg.", "ungraded"),
        ("60 psi", "The answer is 60.", "passed"),
        ("60 psi", "The pressure in psi is 60 front and rear.", "passed"),
        ("12 kg flour", "It is 12 kg.", "passed"),
        ("$18", "She makes 18 profit.", "passed"),
    ],
)
def test_an_unknown_unit_does_not_pass_for_a_known_one(grade, label, reply, status):
    assert grade({"type": "match", "extract": "number"}, reply, label).status == status


@pytest.mark.parametrize(
    "reply", ["The total is at least $18.", "It is up to **18**.", "It is $18+.", "It starts from $18."]
)
def test_a_limit_passes_only_where_one_is_asked_for_or_labelled(grade, reply):
    grader = {"type": "match", "extract": "number"}
    assert grade(grader, reply, "18", input="What is the total?").status == "ungraded"
    assert grade(grader, reply, "18", input="What is the minimum order?").status == "passed"
    assert grade(grader, reply, "at least 18", input="What is the total?").status == "passed"
    assert grade(grader, "It adds up to 18.", "18", input="What is the total?").status == "passed"


@pytest.mark.parametrize(
    ("what", "reply", "label"),
    [
        ("number", "You don't have 5 lessons left.", "5"),
        ("number", "I couldn't book your 2 lessons.", "2"),
        ("choice", "Paris is the wrong answer.", "B"),
        ("choice", "Paris isn't the right one.", "B"),
    ],
)
def test_a_denied_answer_is_none(grade, what, reply, label):
    result = grade({"type": "match", "extract": what}, reply, label, input=SUM if what == "number" else QUIZ)
    assert result.status == "failed"
