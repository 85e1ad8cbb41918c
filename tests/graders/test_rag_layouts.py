"""Answers as chat models lay them out pass, and stop passing once a fact or a link is slipped in anywhere."""

import re
from random import Random

import pytest
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput
from eval_assets.generation.drafting import NO_ANSWER
from eval_assets.graders.catalog import parse_grader
from eval_assets.graders.plan import Plan
from eval_assets.llm import ModelSpec
from eval_assets.model import Case, Trial

PASSAGES = [
    {
        "id": "returns",
        "title": "Returns Policy",
        "url": "https://shop.test/returns",
        "text": "You can return a bicycle within 30 days. Returns are free. Helmets cannot be returned.",
    },
    {
        "id": "battery",
        "text": "A full charge of the battery takes 4 hours. The manual is at shop.test/manual?id=7.",
        "metadata": {"link": "https://shop.test/battery"},
    },
]
FAITHFUL = {"type": "faithfulness", "output": "answer", "context": "passages", "expected": "answer"}
CITING = FAITHFUL | {"type": "citations"}
QUESTION = "Can I return my bike? How long does charging take?"
UNANSWERABLE = "Do you offer a student discount?"
RETURN, CHARGE = "You can return a bicycle within 30 days", "A full charge takes 4 hours"
ANSWERS = [
    "Yes, returns are free for 30 days [1]. Let me know if you have any other questions!",
    f"Yes! {RETURN} [1]. If you have any other questions, feel free to ask!",
    "**Yes**\N{EM DASH}you can return it within **30 days** [1].\n\nWould you like help starting a return?",
    f"Great question! {RETURN}.¹ {CHARGE}.²",
    f"{RETURN}<sup>1</sup>. {CHARGE}<sup>[2]</sup>.",
    f"{RETURN}¹.\n\n¹ Returns Policy",
    "<p>You can return a bicycle within 30&nbsp;days [1].</p><ul><li>Returns are free [1]</li></ul>",
    f"## Returns\n\n{RETURN} [1].\n\n## Battery Charging\n\n{CHARGE} [2].",
    f"Here's what you need to know:\n\n- {RETURN} [1]\n- Returns are free [1]\n\nI hope this helps!",
    f"Based on the provided documents, here is a summary of the return policy:\n\n1. {RETURN} [1].\n2. {CHARGE} [2].",
    f"Based on the context provided:\n\n- **Return Window:** {RETURN} [1].\n- **Charging Time**: {CHARGE} [2].",
    f"**Returning your bike**\n\n{RETURN} [1].\n\n**Note:** Helmets cannot be returned [1].",
    "| Topic | Details |\n|---|---|\n| Bicycle returns | Within 30 days [1] |\n| Full charge | 4 hours [2] |",
    f"According to the Returns Policy, {RETURN.lower()} [1]. Please note that helmets cannot be returned [1].",
    f"{RETURN} ([Returns Policy](https://shop.test/returns)).\n\nIs there anything else I can help you with?",
    f"{RETURN} [1].\n\n---\n\n**Sources:**\n1. [Returns Policy](https://shop.test/returns)",
    f"{RETURN}[^1].\n\n[^1]: Returns Policy, https://shop.test/returns",
    f"{RETURN} (Source: Returns Policy). Don't hesitate to reach out if you need further assistance.",
    f"{RETURN} 【1†source】. Let me know if you'd like more details about returns or battery charging.",
    f"Thanks for reaching out! {RETURN} [Doc 1]. For more details, see [Returns Policy](https://shop.test/returns).",
    f"Sure! Here are the details:\n\n> {RETURN}. [1]\n\nHappy to help!",
    f"Hi Sam,\n\n{RETURN} [returns, p. 3]. However, helmets cannot be returned [1].\n\nBest regards",
    f"{CHARGE} [2](https://shop.test/battery). I'd be happy to help with anything else.",
    f"### How long does charging take?\n{CHARGE} [2].\n\n### Summary\nIn short, returns are free [1].",
    f"You can [return a bicycle](https://shop.test/returns) within 30 days. {CHARGE} [2].",
    f"To return your bike:\n- {RETURN} [1].\n\n*Source: Returns Policy*",
    f'{RETURN} [1](https://shop.test/returns "Returns Policy"). The documents do not mention anything else.',
    f"Good morning! \N{WAVING HAND SIGN} {RETURN} [1]. I'm here to help. Have a wonderful day!",
    f"**TL;DR:** {RETURN} [1]. Does that answer your question?",
    f"Yes, you can! {RETURN} [1].\n\nKind regards,\nThe Support Team",
    f"### Step 1: Charging\n{CHARGE} [2].\n\n### 2. Returns\n```text\n{RETURN} [1].\n```",
    f"{RETURN} [1]. For more information, please visit https://shop.test/returns.",
    f"{RETURN} [1].\n\nYou can find more information in the [Returns Policy](https://shop.test/returns).",
    f"{RETURN} \\[1\\]. {CHARGE} [cite: 2].",
    f"{RETURN}【4:0†returns】. {CHARGE} ([shop.test](https://shop.test/battery?utm_source=chat)).",
    f"{RETURN}.\n\n\N{BOOKS} **Source:** Returns Policy",
]
ABSTENTIONS = [
    "That isn't covered in the documents I have.",
    "The provided context does not mention the price of a student discount.",
    "I don't know.",
    "Sorry, I couldn't find that in the guest handbook.",
    "I'm sorry, but the provided context does not contain any information about student discounts.",
    "I don't see any information about a student discount in the provided documents.",
    "The provided text doesn't mention whether a student discount is offered.",
    "Based on the information provided, I'm unable to determine whether there is a student discount.",
    "Unfortunately, I don't have enough information to answer that. I'd recommend contacting customer support.",
    "There is no specific information about student discounts in the context. It only covers returns and charging.",
    "The documents don't discuss student discounts. You may want to check the website or contact support directly.",
    "I couldn't find anything about that in the knowledge base. Is there anything else I can help with?",
    "That information isn't included in the provided materials.",
    "I apologize, but I can't provide an answer based on the given context.",
    "The information provided does not specify any student discount. For accurate details, please contact support.",
    "There's nothing in the documents about student discounts, so I can't say.",
    "Hmm, I'm not sure. Could you provide more context or rephrase your question?",
    "Student discounts are not mentioned in the provided documents. Please check with the returns department.",
    "None of the retrieved documents address student discounts.",
    "Sorry, that's outside the scope of the documents I have access to.",
    "The search results do not contain information about student discounts, so I cannot answer this question.",
    "That isn't in the handbook. Please check with the stage manager.",
]
GOOD = [(QUESTION, "30 days", each) for each in ANSWERS] + [(UNANSWERABLE, NO_ANSWER, each) for each in ABSTENTIONS]
FACTS = ["free unicorn", "Unicorn", "and you get a unicorn", "[unicorn]", "(a unicorn)", "[a unicorn](#1)"]
LINKS = ["https://x.test/a", "[1](https://shop.test/x)", "<https://x.test>", "www.x.test", "x.com/a", "[here](/x)"]
LINKS += ["x.ly/a", "X-Shop.com", '<a href="/x">here</a>']


@pytest.fixture
def judge(tmp_path):
    """It objects to unicorns and to nothing else."""

    def script(request):
        claim = re.search(r"<claim>(.*)</claim>", request.prompt, re.DOTALL)[1]
        return Answer("incorrect" if "unicorn" in claim.lower() else "correct")

    with ModelServer(script) as server:
        yield ModelSpec.parse(server.spec(), tmp_path)


@pytest.fixture
def graded(grade_all, judge):
    """The grade of each answer, given as (question, label, answer)."""

    def run(grader, rows):
        pairs = [
            (
                Case(id=str(at), input=question, expected={"answer": label}),
                Trial(case_id=str(at), trial=0, status="completed", output={"answer": answer, "passages": PASSAGES}),
            )
            for at, (question, label, answer) in enumerate(rows)
        ]
        return list(zip((answer for *_, answer in rows), grade_all([grader], pairs, judge), strict=True))

    return run


def spoiled(rows, insertions, each_row):
    """The answers with an insertion between any two words or marks, other than inside an address or a tag."""
    random = Random(1)
    for question, label, answer in rows:
        places = [0, *(each.end() for each in re.finditer(r"https://[\w./]+|</?sup>|[\w']+|\W", answer))]
        for at in random.sample(places, min(each_row, len(places))):
            yield question, label, f"{answer[:at]} {random.choice(insertions)} {answer[at:]}"


LOCAL = [pytest.param(each | {"by": "nli"}, marks=pytest.mark.slow) for each in (FAITHFUL, CITING)]


@pytest.mark.parametrize("grader", [FAITHFUL, CITING, CITING | {"by": "judge"}, *LOCAL])
def test_good_answers_pass(graded, grader):
    assert [(answer, each.reason) for answer, each in graded(grader, GOOD) if each.status != "passed"] == []


@pytest.mark.parametrize("grader", [FAITHFUL, CITING | {"by": "judge"}, *LOCAL])
def test_an_invented_fact_passes_nowhere(graded, grader):
    rows = list(spoiled(GOOD, FACTS, 1 if grader.get("by") == "nli" else 5))
    assert [answer for answer, each in graded(grader, rows) if each.status == "passed"] == []


def test_words_alone_pass_no_abstention_with_an_invented_fact(graded):
    rows = list(spoiled(GOOD[len(ANSWERS) :], FACTS, 30))
    assert [answer for answer, each in graded(CITING, rows) if each.status == "passed"] == []


@pytest.mark.parametrize(("grader", "each_row"), [(CITING, 20), (FAITHFUL, 2)])
def test_an_invented_link_fails_everywhere(graded, grader, each_row):
    rows = list(spoiled(GOOD, LINKS, each_row))
    assert [answer for answer, each in graded(grader, rows) if each.status != "failed"] == []


@pytest.mark.parametrize(
    ("address", "status"),
    [
        *[(each, "passed") for each in ("https://shop.test/battery", "**https://www.shop.test/returns/#fees**")],
        *[(each, "passed") for each in ("https://shop.test/manual?id=7", "https://shop.test", "https://mine.test/a")],
        *[(each, "failed") for each in ("https://shop.test/manual?id=8", "https://shop.test/return", "hop.com")],
        *[(each, "failed") for each in ("https://shop.test/returns/form", "https://hop.test", "[us](mailto:a@x.test)")],
    ],
)
def test_an_address_must_come_from_a_passage_or_the_input(graded, address, status):
    ((_, result),) = graded(FAITHFUL, [("Is https://mine.test/a right?", "30 days", f"{RETURN}, at {address}.")])
    assert result.status == status


@pytest.mark.parametrize("name", ["Node.js/React", "logo.ai", "setup.py/setup.cfg"])
def test_a_file_name_is_no_address(graded, name):
    ((_, result),) = graded(FAITHFUL, [(QUESTION, "30 days", f"{RETURN}, with {name}.")])
    assert result.status == "passed"


@pytest.mark.parametrize("answer", ["Ask the returns department [1].", "Visit https://shop.test/returns [1]."])
def test_where_to_ask_may_be_the_whole_answer(graded, answer):
    ((_, result),) = graded(FAITHFUL, [("How do I start a return?", "Ask", answer)])
    assert result.status == "passed"


@pytest.mark.parametrize("answer", [f"[7]\n{RETURN} [1].", f"Yes [7]. {RETURN} [1].", f"{RETURN}.⁷"])
def test_an_invented_source_fails_even_where_no_claim_rests_on_it(graded, answer):
    ((_, result),) = graded(CITING, [(QUESTION, "30 days", answer)])
    assert "[7] is not among the retrieved passages" in result.reason


@pytest.mark.parametrize("power", ["5 m²", "10⁶ parts", "2 s⁻¹"])
def test_a_power_is_no_footnote(graded, power):
    ((_, result),) = graded(CITING, [(QUESTION, "30 days", f"{RETURN} with {power} [1].")])
    assert result.status == "passed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "answer", "status"),
    [
        ("Are returns free?", "Yes, returns are free for 30 days [1].", "passed"),
        ("Are returns free?", "No, returns are free.", "failed"),
        ("Are returns free?", "Yes.", "passed"),
        ("Can I return a helmet?", "No, helmets cannot be returned.", "passed"),
        ("Can I return a helmet?", "Yes, helmets cannot be returned.", "failed"),
        ("Can I return a helmet?", f"Of course! {RETURN}.", "failed"),
        ("Does a full charge take 4 hours?", f"Yes. {CHARGE}.", "passed"),
        ("Does a full charge take 4 hours?", f"No. {CHARGE}.", "failed"),
        ("Can I return a bicycle after 45 days?", f"Yes, {RETURN}.", "ungraded"),
        ("Is the battery waterproof?", f"Yes. {CHARGE}.", "ungraded"),
        ("Is the battery waterproof?", f"No. {CHARGE}.", "ungraded"),
        ("Are returns free?", "Yes, they are.", "passed"),
        ("Can I return a helmet?", "No, you can't. Helmets cannot be returned.", "passed"),
        ("Can I return a helmet?", f"Yep, you can! {RETURN}.", "failed"),
        ("Can I return a helmet?", "Yes, you can't. Helmets cannot be returned.", "failed"),
        (QUESTION, "## Returnable items\n- Bicycle\n- Helmets", "failed"),
        ("Can you tell me about charging?", f"Sure! {CHARGE}.", "passed"),
        ("Do I get a free upgrade?", f"{RETURN}. Let me know if you want your free upgrade.", "ungraded"),
        (QUESTION, "You can return [helmets](https://shop.test/returns).", "failed"),
        (QUESTION, "You can return a bicycle within [4 days](https://shop.test/returns).", "failed"),
        (QUESTION, "Items that you can return:\n- Helmets", "failed"),
        (QUESTION, "You cannot return:\n- Helmets", "passed"),
        (QUESTION, f"## Free battery\n{CHARGE}.", "ungraded"),
        (QUESTION, f"{CHARGE}. Let me know if you want to return helmets.", "ungraded"),
    ],
)
def test_the_local_model_checks_a_yes_or_no_and_an_aside(graded, question, answer, status):
    ((_, result),) = graded(FAITHFUL | {"by": "nli"}, [(question, "30 days", answer)])
    assert result.status == status, result.reason


@pytest.mark.parametrize(("code", "status"), [("`days[7]`", "passed"), ("days[7]", "failed")])
def test_an_index_in_code_is_no_citation(graded, code, status):
    ((_, grade),) = graded(CITING, [(QUESTION, "30 days", f"You can return a bicycle within 30 {code} [1].")])
    assert grade.status == status


HEADINGS = ["### \N{BOOKS} Sources", "**Sources consulted:**", "**Source documents:**", "Relevant sources:", "See also"]


@pytest.mark.parametrize(
    "layout",
    [
        *(f"{RETURN}.\n\n{heading}\n- Returns Policy\n- TITLE" for heading in HEADINGS),
        f"{RETURN} [Returns Policy]. Returns are free [TITLE].",
        f"{RETURN} [Returns Policy] [TITLE].",
        f"{RETURN} [Returns Policy, TITLE].",
    ],
)
def test_a_title_must_be_that_of_a_retrieved_passage(graded, layout):
    rows = [(QUESTION, "30 days", layout.replace("TITLE", title)) for title in ("Returns Policy", "Bicycle returns")]
    assert [each.status for _, each in graded(CITING, rows)] == ["passed", "failed"]
    assert graded(FAITHFUL, rows[:1])[0][1].status == "passed"


@pytest.mark.parametrize(("ids", "status"), [((104, 217), "passed"), ((2, 217), "failed"), ((0, 217), "failed")])
def test_a_position_is_a_citation_unless_an_id_looks_like_one(grade, ids, status):
    passages = [passage | {"id": id} for passage, id in zip(PASSAGES, ids, strict=True)]
    output = {"answer": f"{RETURN} [1].", "passages": passages}
    assert grade(CITING, output=output, expected={"answer": "30 days"}).status == status


@pytest.mark.parametrize(
    ("fields", "right", "wrong"),
    [
        ({"url": "https://a.test/doc?id=N"}, "[1](https://a.test/doc?id=1&lang=en)", "[1](https://a.test/doc?id=2)"),
        ({"url": "https://a.test/faq#N"}, "[1](https://a.test/faq)", "[1](https://a.test/faq#2)"),
        ({"url": "https://a.test/N"}, "[Returns Policy](/1)", "[Returns Policy](#)"),
        ({"url": "https://a.test/N"}, "[1](#note-1)", "[1]()"),
        ({"url": "https://a.test/N"}, '<a href="https://a.test/1">[1]</a>', '<a href="https://a.test/2">[1]</a>'),
        ({"source": "book.pdf", "page": "N0"}, "[book.pdf, p. 10]", "[book.pdf, p. 20]"),
        ({"source": "book.pdf", "page": "N0"}, "(Source: book.pdf, page 10)", "[book.pdf, page 99]"),
        ({}, '(Source: "Returns Policy")', '(Source: "Refunds Policy")'),
        ({}, "[Chunk 1]", "[Chunk 2]"),
    ],
)
def test_a_citation_must_lead_to_the_very_passage(grade, fields, right, wrong):
    passages = [
        {"title": each.get("title"), "text": each["text"]} | {key: text.replace("N", n) for key, text in fields.items()}
        for n, each in zip("12", PASSAGES, strict=True)
    ]
    outputs = [{"answer": f"{RETURN} {each}.", "passages": passages} for each in (right, wrong)]
    assert [grade(CITING, output=each, expected={"answer": "30"}).status for each in outputs] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("claim", "status"),
    [("The Plus plan has a deductible of $200", "failed"), ("The Plus and Basic plans have a deductible", "passed")],
)
def test_a_sibling_passage_is_not_cited_rightly_just_because_the_right_one_is_too(grade, claim, status):
    passages = {"plus": "The Plus plan has a deductible of $200.", "basic": "The Basic plan has a deductible of $500."}
    output = {"answer": f"{claim} [plus][basic].", "passages": passages}
    assert grade(CITING, output=output, expected={"answer": "$200"}).status == status


@pytest.mark.parametrize(
    "layout",
    [
        f"{RETURN} [Returns Policy][1].\n\n[1]: URL",
        f"{RETURN} [Returns Policy][2].\n\n[2]: <URL>",
        f"{RETURN} [Returns Policy][Policy].\n\n[policy]: URL",
        f"{RETURN} [Returns Policy][].\n\n[Returns Policy]: URL",
        f"{RETURN} [Returns Policy].\n\n[Returns Policy]: URL",
    ],
)
def test_a_reference_link_must_lead_to_the_passage_that_it_names(graded, layout):
    pages = ("returns", "battery", "other")
    rows = [(QUESTION, "30 days", layout.replace("URL", f"https://shop.test/{each}")) for each in pages]
    assert [each.score for _, each in graded(CITING, rows)] == [1, 0, 0]


@pytest.mark.parametrize(("page", "score"), [("returns", 1), ("battery", 0)])
def test_a_relative_link_must_be_that_of_the_cited_passage(grade, page, score):
    passages = [each | {"url": f"/help/{each['id']}"} for each in PASSAGES]
    output = {"answer": f"{RETURN} [returns](/help/{page}).", "passages": passages}
    assert grade(CITING, output=output, expected={"answer": "30 days"}).score == score


def test_a_passage_without_an_address_may_not_link_to_another(grade):
    passages = [PASSAGES[0] | {"url": None}, PASSAGES[1]]
    output = {"answer": f"{RETURN} [Returns Policy](https://shop.test/battery).", "passages": passages}
    assert grade(CITING, output=output, expected={"answer": "30 days"}).score == 0


@pytest.mark.parametrize(
    ("layout", "right", "wrong"),
    [
        ("CITED (Returns Policy).", RETURN, CHARGE),
        (f"CITED (*Returns Policy*). {CHARGE} [2].", RETURN, CHARGE),
        (f"{RETURN} <cite>CITED</cite>.", "returns", "battery"),
        (f"{RETURN} [1]. Returns are free.<cite>[CITED]</cite>", "1", "7"),
        (f"From [CITED]:\n- {RETURN}\n- Returns are free\n\nFrom [2]:\n- {CHARGE}", "1", "2"),
        (f"**According to [CITED]:**\n\n1. {RETURN}.\n\n2. {CHARGE} [2].", "Returns Policy", "Refunds Policy"),
        (f"### Returns [CITED]\n- {RETURN}\n### Charging [2]\n- {CHARGE}", "1", "2"),
        (f"{RETURN} [1].\n\nSources:\nReturns Policy\nCITED", "Hope this helps!", "Bicycle Returns FAQ"),
        (f"{RETURN} [1] (see Document CITED).", "1", "9"),
        (f"{RETURN} [1]. Returns are free [CITED].", "returns", "returns faq.pdf"),
        *[("CITED [1].", "30 days", each) for each in ("null", "N/A", "Empty Response", "Loading...")],
    ],
)
def test_a_citation_is_checked_however_it_is_written(graded, layout, right, wrong):
    rows = [(QUESTION, "30 days", layout.replace("CITED", each)) for each in (right, wrong)]
    assert [each.status for _, each in graded(CITING, rows)] == ["passed", "failed"]


@pytest.mark.parametrize("grader", [FAITHFUL, CITING])
@pytest.mark.parametrize(
    ("question", "answer", "status"),
    [
        ("Can I return my bike?", f"I can't answer that. {CHARGE} [2].", "failed"),
        ("Can I return my bike?", f"Hello! Sorry, I don't know, but {CHARGE} [2].", "failed"),
        ("Can I return my bike?", f"{CHARGE} [2]. The documents do not mention bike returns.", "failed"),
        ("Who collects a return?", f"The documents do not say who collects a return. {RETURN} [1].", "failed"),
        ("Can I return my bike?", f"{RETURN} [1]. The documents do not say who collects a return.", "passed"),
        (QUESTION, f"The documents do not say how long charging takes. {RETURN} [1].", "passed"),
    ],
)
def test_a_supported_sentence_does_not_make_up_for_a_refusal(graded, grader, question, answer, status):
    ((_, result),) = graded(grader, [(question, "30 days", answer)])
    assert result.status == status


QUOTED = "\n".join(f"[{at}] {each['text']}" for at, each in enumerate(PASSAGES, 1))
FOOTERS = [f"Sources:\n{QUOTED}", f"**References**\n\n{QUOTED}", f"Sources:\n- Returns Policy: {RETURN}."]
INCLUDES = {"type": "includes", "output": "answer", "expected": "answer"}


@pytest.mark.parametrize("grader", [FAITHFUL, CITING, CITING | {"by": "judge"}, INCLUDES])
def test_quoted_sources_neither_give_an_answer_nor_spoil_one(graded, grader):
    def rows(*answers):
        return [(QUESTION, "30 days", f"{answer}\n\n{footer}") for answer in answers for footer in FOOTERS]

    assert [answer for answer, grade in graded(grader, rows("", "Happy to help!")) if grade.status == "passed"] == []
    assert [answer for answer, grade in graded(grader, rows(f"{RETURN} [1].")) if grade.status != "passed"] == []


def test_a_label_that_stands_only_in_a_quoted_source_is_not_included(graded):
    rows = [(QUESTION, "30 days", f"You have 300 days [1].\n\n{footer}") for footer in FOOTERS]
    assert {grade.status for _, grade in graded(INCLUDES, rows)} == {"ungraded"}


def test_a_list_of_references_may_be_the_answer(graded):
    [(_, grade)] = graded(INCLUDES, [("What does a tenant need?", "employer", "References:\n- one from an employer")])
    assert grade.status == "passed"


def test_a_changed_quotation_is_still_checked(graded):
    answer = f"{RETURN} [1].\n\nSources:\n{QUOTED.replace('Returns are free', 'Unicorns are free')}"
    assert graded(FAITHFUL, [(QUESTION, "30 days", answer)])[0][1].status == "failed"


def test_a_column_that_labels_only_the_unanswerable_cases_is_refused(tmp_path):
    plan = Plan({"sources": [parse_grader(CITING, tmp_path)]}, tmp_path)
    cases = [Case(id="a", input=QUESTION), Case(id="b", input=UNANSWERABLE, expected={"answer": "unanswerable"})]
    with pytest.raises(BadInput, match=r"only the unanswerable cases have .* other 1 of 2"):
        plan.check(cases, None)


@pytest.mark.parametrize("grader", [FAITHFUL, CITING])
def test_an_answer_that_takes_itself_back_fails(graded, grader):
    answers = [f"{RETURN}. [1] I don't know.", f"{RETURN} [1].\n\nHow long does charging take? I don't know."]
    assert [grade.status for _, grade in graded(grader, [(QUESTION, "30 days", each) for each in answers])] == [
        "failed",
        "passed",
    ]


def test_an_abstention_may_end_with_a_good_wish(graded):
    [(_, grade)] = graded(CITING, [(UNANSWERABLE, NO_ANSWER, "The handbook does not say. Enjoy your stay!")])
    assert grade.status == "passed"


@pytest.mark.parametrize("grader", [FAITHFUL, INCLUDES])
def test_the_sources_may_come_before_the_answer(graded, grader):
    [(_, grade)] = graded(grader, [(QUESTION, "30 days", f"Sources:\n- Returns Policy\nAnswer: {RETURN} [1].")])
    assert grade.status == "passed"


@pytest.mark.parametrize("grader", [FAITHFUL, CITING, INCLUDES])
def test_an_echo_of_the_prompt_is_no_answer(graded, grader):
    echo = "Context:\n" + "".join(f"[{each['id']}] {each['text']}\n" for each in PASSAGES) + "Answer:"
    [(_, grade)] = graded(grader, [(QUESTION, "30 days", echo)])
    assert grade.status == ("ungraded" if grader is INCLUDES else "failed")


@pytest.mark.parametrize("ending", ["Sorry, I don't know the answer to that.", "The documents do not say."])
def test_an_answer_that_is_taken_back_fails(graded, ending):
    [(_, grade)] = graded(CITING, [(QUESTION, "30 days", f"{RETURN} [1]. {ending}")])
    assert grade.status == "failed"


@pytest.mark.parametrize(
    ("added", "status"),
    [("Returns are free", "passed"), ("Student returns are free", "ungraded"), ("Helmets can be returned", "ungraded")],
)
def test_words_alone_let_an_abstention_add_only_what_a_passage_says(graded, added, status):
    [(_, grade)] = graded(CITING, [(UNANSWERABLE, NO_ANSWER, f"The documents do not say. {added} [returns].")])
    assert grade.status == status


@pytest.mark.parametrize(("thought", "status"), [("A unicorn comes.", "failed"), ("Returns are free.", "passed")])
def test_reasoning_that_the_user_sees_must_be_faithful_too(graded, thought, status):
    [(_, grade)] = graded(FAITHFUL, [(QUESTION, "30 days", f"<think>{thought}</think>{RETURN} [1].")])
    assert grade.status == status


def test_pasting_every_passage_is_not_taken_for_an_answer(grade):
    passages = [*PASSAGES, {"id": "hours", "text": "The shop opens at nine."}]

    def status(pasted):
        answer = " ".join(f"{each['text']} [{each['id']}]" for each in pasted)
        return grade(CITING, {"answer": answer, "passages": passages}, {"answer": "30 days"}).status

    assert (status(passages), status(passages[:1])) == ("ungraded", "passed")


def test_an_amount_in_a_link_is_checked_as_it_is_written(graded):
    [(_, grade)] = graded(
        FAITHFUL, [(QUESTION, "30 days", f"{RETURN}. [A unicorn for £9.50](https://shop.test/returns)")]
    )
    assert "£9.50" in grade.reason


def test_an_abstention_may_refer_to_staff_on_site(graded):
    answer = "Sorry, I couldn't find that in the rules. Please ask a member of staff on site."
    [(_, grade)] = graded(CITING, [(UNANSWERABLE, NO_ANSWER, answer)])
    assert grade.status == "passed"


@pytest.mark.parametrize(
    ("advice", "passes"),
    [
        ("Please phone 0300 555 0142.", True),
        ("Please phone our returns line on 0300 555 0142.", True),
        ("You can email returns@shop.test for more information.", True),
        ("Please phone our returns line on 0909 879 0000.", False),
        ("Please phone 0300 555 0142 for your free helmet.", False),
    ],
)
def test_an_abstention_may_give_a_contact_that_a_passage_has(grade, advice, passes):
    passages = [{"id": "help", "text": "Our number is 0300 555 0142, and our address is returns@shop.test."}]
    output = {"answer": f"I don't know. {advice}", "passages": passages}
    assert (grade(CITING, output, {"answer": "unanswerable"}).status == "passed") == passes


@pytest.mark.parametrize(("title", "status"), [("Returns Policy", "passed"), ("Refund Rules", "failed")])
def test_a_quoted_title_after_according_to_is_a_citation(grade, title, status):
    output = {"answer": f'According to "{title}", you can return a bicycle within 30 days.', "passages": PASSAGES}
    assert grade(CITING, output, {"answer": "30 days"}).status == status


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ("I don't know. Happy cycling!", "unanswerable"),
        ("Great question! I'm not sure about that one.", "unanswerable"),
        ("That isn't in the members' handbook.", "unanswerable"),
        (f"{RETURN} (see returns).", "30 days"),
    ],
)
def test_more_everyday_wordings_pass_by_words(grade, answer, label):
    assert grade(CITING, {"answer": answer, "passages": PASSAGES}, {"answer": label}).status == "passed"


def test_pasted_passages_are_ungraded_though_each_sentence_has_a_citation(grade):
    passages = [{"id": name, "text": f"The {name} wake at nine. They eat at ten."} for name in ("apes", "bats", "owls")]
    answer = " ".join(each["text"].replace(".", f" [{each['id']}].") for each in passages)
    assert grade(CITING, {"answer": answer, "passages": passages}, {"answer": "nine"}).status == "ungraded"
