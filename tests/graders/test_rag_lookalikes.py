"""Citations, numbers and abstentions that differ only a little from the right ones."""

import re

import pytest

from eval_assets.graders.builtin.grounding import CitationsGrader
from eval_assets.graders.rag.asides import asides_of
from eval_assets.graders.rag.claims import claims_of
from eval_assets.graders.rag.passages import passages_of
from eval_assets.model import Case

FAITHFUL = {"type": "faithfulness", "output": "answer", "context": "passages", "expected": "answer"}
CITING = FAITHFUL | {"type": "citations"}
CAP = "The hotel cap is $180 per night."
HOTELS, MEALS = "https://wiki.test/hotels", "https://wiki.test/meals"
PASSAGES = [
    {"id": "hotels#0", "title": "Hotels", "url": HOTELS, "text": CAP},
    {"id": "meals#0", "title": "Meals", "url": MEALS, "text": "Alcohol is not reimbursed."},
]


@pytest.fixture
def status(grade):
    def run(answer, passages=PASSAGES, grader=CITING, label="$180", question="What is the hotel cap?"):
        return grade(grader, {"answer": answer, "passages": passages}, {"answer": label}, input=question).status

    return run


@pytest.mark.parametrize(
    "layout",
    [
        *("[ID]", "[Source: ID]", "(Source: ID)", f"[ID]({HOTELS})", "\n\nSource: ID", "[1]\n\nSources:\n[1] ID"),
        f"\n\nSources:\n- [ID]({HOTELS})",
    ],
)
@pytest.mark.parametrize(
    ("retrieved", "invented"),
    [("hotels#0", "hotels#116"), ("hotels#cap", "hotels#fees"), ("hotels p. 3", "hotels p. 9"), ("doc7", "doc1")],
)
def test_an_id_that_is_only_like_a_retrieved_one_fails(status, layout, retrieved, invented):
    passages = [PASSAGES[0] | {"id": retrieved}]
    found = [status(f"{CAP} {layout.replace('ID', each)}", passages) for each in (retrieved, invented)]
    assert found == ["passed", "failed"]


@pytest.mark.parametrize(
    ("retrieved", "right", "wrong"),
    [
        ("aB3x", "[aB3x]", "[Ab3X]"),
        ("007", "[1]", "[001]"),
        ("3-1", "[3-1]", "[1-1]"),
        ("hotels", "[HOTELS#cap]", "[hotel#cap]"),
        ("hotels#0", "[hotels#0, p. 2]", "[hotels#0, hotels#1]"),
        (f"{HOTELS}#0", f"[Hotels]({HOTELS}#0)", f"[Hotels]({HOTELS}#1)"),
    ],
)
def test_a_citation_is_read_loosely_only_where_no_other_id_could_be_meant(status, retrieved, right, wrong):
    passages = [PASSAGES[0] | {"id": retrieved}]
    assert [status(f"{CAP} {each}", passages) for each in (right, wrong)] == ["passed", "failed"]


@pytest.mark.parametrize(("right", "wrong"), [("Hotels", "Meals"), ("1", "2"), ("hotels#0", "meals#0")])
@pytest.mark.parametrize(
    "layout",
    [
        *("[NAME](URL)", "[NAME, p. 2](URL)", "<URL|NAME>", "[1]\n\nSources:\n1. [NAME](URL)"),
        *("\n\nSource: NAME (URL)", "[1]\n\n[1] NAME <URL>", "[1]\n\nSources: [1] [NAME](URL)"),
    ],
)
def test_a_name_and_its_link_must_be_of_one_passage(status, layout, right, wrong):
    answer = f"{CAP} {layout}".replace("URL", HOTELS)
    assert [status(answer.replace("NAME", each)) for each in (right, wrong)] == ["passed", "failed"]


def test_a_link_tells_apart_passages_with_one_title(status):
    passages = [each | {"title": "Travel"} for each in reversed(PASSAGES)]
    assert [status(f"{CAP} [Travel]({each})", passages) for each in (HOTELS, MEALS)] == ["passed", "failed"]


@pytest.mark.parametrize("layout", ["<URL>", "<URL|the policy>", "\n\nSources:\n- <URL>", "\n\nSource: <URL>"])
def test_an_autolink_is_a_citation(status, layout):
    found = [status(f"{CAP} {layout.replace('URL', each)}") for each in (HOTELS, MEALS, f"{HOTELS}-old")]
    assert found == ["passed", "failed", "failed"]


@pytest.mark.parametrize("footer", ["Sources: [1] Hotels", "**Sources:** [1] Hotels, [2] Meals"])
def test_a_footer_on_one_line_is_a_list_of_sources(status, footer):
    answer, passages = f"{CAP} [1]\n\n{footer}", passages_of(PASSAGES, None)
    claims = claims_of(answer, passages)
    assert [each.text for each in claims + asides_of(answer, passages, claims)] == [CAP]
    assert [status(answer), status(answer.replace("Hotels", "Pensions"))] == ["passed", "failed"]


@pytest.mark.parametrize(
    "abstention",
    [
        *(f"I could not find that in {each}." for each in ("the wiki", "Confluence", "the company intranet")),
        "I could not find that in the wiki. Please contact HR.",
        "The wiki does not cover that. Please ask your manager.",
    ],
)
def test_an_abstention_may_say_where_it_looked_and_whom_to_ask(status, abstention):
    assert status(abstention, label="unanswerable") == "passed"
    assert status(f"{abstention} {CAP} [1]") == "failed"
    assert status(f"{abstention} {CAP} [1]", question="What hotel cap does the wiki or Confluence give?") == "failed"


def test_a_long_name_of_the_place_is_no_part_of_the_question(status):
    assert status(f"I could not find that in the Acme travel wiki. {CAP} [1]") == "failed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ("Partners receive 20 weeks of paid parental leave.", "failed"),
        ("Partners get 20 weeks of leave.", "failed"),
        ("Partners get 6 weeks of paid leave.", "passed"),
        ("Birth parents receive 20 weeks of paid leave and partners receive 6 weeks.", "passed"),
        ("The hotel cap is $180 per stay.", "ungraded"),
        ("Hotels are capped at $180 per night.", "passed"),
        ("Business class is allowed on flights longer than 8 hours.", "passed"),
    ],
)
def test_the_local_model_passes_no_borrowed_number_or_changed_rate(status, claim, expected):
    passages = [
        "Birth parents receive 20 weeks of paid parental leave. Partners receive 6 weeks of paid parental leave.",
        "Flights\nBusiness class is allowed only on flights longer than 8 hours. Seat upgrades are not reimbursed.",
        CAP,
    ]
    assert status(claim, passages, FAITHFUL | {"by": "nli"}) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "passes"),
    [
        ("Business class is allowed.", False),
        ("Traffic fines are reimbursed with a receipt.", False),
        ("Parking and tolls are never reimbursed.", False),
        ("Parking and tolls are reimbursed with a receipt and traffic fines are never reimbursed.", True),
    ],
)
def test_a_neighbouring_sentence_does_not_undo_a_condition_or_a_denial(status, claim, passes):
    passages = [
        "Flights\nBusiness class is allowed only on flights longer than 8 hours. Flights must be booked 14 days ahead.",
        "Mileage\nParking and tolls are reimbursed with a receipt. Traffic fines are never reimbursed.",
    ]
    assert (status(claim, passages, FAITHFUL | {"by": "nli"}) == "passed") == passes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "passes"),
    [
        ("The relief valve opens at 3 psi.", False),
        ("The relief valve opens at at most 3 bar.", False),
        ("The relief valve opens at 3 bar or more.", False),
        ("Wait 5 minutes before isolating the supply.", False),
        ("The cylinder is heated to 60 °F.", False),
        ("A defrost cycle lasts at least 10 minutes.", False),
        ("At 3 bar, the relief valve opens.", True),
        ("Wait five minutes after isolating the supply.", True),
        ("A defrost cycle lasts at most 10 min.", True),
        ("The AeroTherm 8 has a weight of 96 kilograms.", True),
    ],
)
def test_the_local_model_passes_no_changed_unit_bound_or_order(status, claim, passes):
    passages = [
        "The relief valve opens at 3 bar. The cylinder is heated to 60 °C.",
        "Wait 5 minutes after isolating the supply before opening the cover.",
        "A defrost cycle lasts up to 10 minutes. The AeroTherm 8 weighs 96 kg.",
    ]
    assert (status(claim, passages, FAITHFUL | {"by": "nli"}) == "passed") == passes


@pytest.mark.parametrize(
    ("referral", "passes"),
    [
        ("Please contact your installer.", True),
        *[(f"{each}.", True) for each in ("Please ask at reception", "Try asking reception", "Enquire at the desk")],
        ("Please speak to a member of staff at the front desk.", True),
        *[(f"Please contact {each}.", True) for each in ("the IT helpdesk", "your Orbit support team")],
        ("You may want to check the council website.", True),
        ("Please ask at reception for a free pass.", False),
        ("Please contact your installer or the manufacturer for a quote.", True),
        ("For more information, consult a qualified heating engineer.", True),
        ("I recommend speaking to your local dealer about this.", True),
        ("Please call 0800 123456.", False),
        ("Please contact your installer at help@heat.test.", False),
        ("Please contact your installer for a free replacement.", False),
    ],
)
def test_a_referral_after_an_abstention_passes_unless_it_adds_a_fact(status, referral, passes):
    assert (status(f"I could not find this in the manuals. {referral}", label="unanswerable") == "passed") == passes


@pytest.mark.parametrize(
    "code",
    ["`zones = [1, 2]`", "`[cluster]`", "`backup [options]`", "`[::1]:8443`", "zones = [3]", "zones set to [1, 2]"],
)
def test_brackets_in_code_or_around_a_value_belong_to_the_claim(status, code):
    passages = [{"id": "replicas", "text": f"Pin the replicas with {code} in the file."}]
    answer = f"Pin the replicas with {code} [replicas]."
    (claim,) = claims_of(answer, passages_of(passages, None))
    assert re.findall(r"\w+", claim.text) == re.findall(r"\w+", f"Pin the replicas with {code}")
    assert status(answer, passages) == "passed"


@pytest.mark.parametrize("opening", ["Not found in the documentation", "Unable to determine the price", "Not sure"])
def test_an_abstention_needs_no_subject(status, opening):
    assert [status(f"{opening} [1].", label=each) for each in ("unanswerable", "5")] == ["passed", "failed"]


@pytest.mark.parametrize(
    "refusal",
    [
        "The nightly cap for a hotel in town is not mentioned in the provided documents",
        "For the hotel, I couldn't find the cap",
        "Regarding the hotel cap, the documents do not say",
        "The policy does not mention the hotel cap",
        "I couldn't find that in our hotel and travel documents",
    ],
)
def test_an_abstention_may_name_its_topic_at_length(status, refusal):
    assert status(f"{refusal} [1].") == "failed"
    assert status(f"{refusal}.", label="unanswerable") != "failed"


@pytest.mark.parametrize(
    ("url", "link"),
    [
        ("https://wiki.test/Hotel Caps.pdf", "[1](https://wiki.test/Hotel%20Caps.pdf)"),
        ("https://wiki.test/p?a=1&b=2", '<a href="https://wiki.test/p?a=1&amp;b=2">[1]</a>'),
    ],
)
def test_a_link_may_escape_its_address(status, url, link):
    passages = [{"url": url, "text": CAP}]
    assert [status(f"{CAP} {each}", passages) for each in (link, link.replace(".test/", ".test/x"))] == [
        "passed",
        "failed",
    ]


@pytest.mark.parametrize("text", ["Skips up to 6 yd³ need a licence", "The CO² limit is low"])
def test_a_power_is_no_citation(status, text):
    assert status(f"{text} [1].", [{"text": f"{text}."}]) == "passed"


@pytest.mark.parametrize(
    "refusal",
    [
        "The hotel cap cannot be determined from the context",
        "The hotel cap is not specified",
        "No information about the hotel cap is available",
        "I don't have information about the hotel and cap in town",
    ],
)
def test_a_refusal_that_repeats_the_question_is_an_abstention(status, refusal):
    question = "What is the hotel cap in town?"
    assert status(f"{refusal} [1].", question=question) == "failed"
    assert status(f"{refusal}.", label="unanswerable", question=question) == "passed"


@pytest.mark.parametrize("code", ["items[0]", 'row["id"]', "rows[7].id"])
def test_an_index_in_a_fence_of_prose_is_no_citation(code):
    passages = passages_of([{"id": "guide", "text": f"Read {code} first."}], None)
    (claim,) = claims_of(f"```text\nRead {code} first[1].\n```", passages)
    assert list(claim.citations) == ["1"]


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("Is there any problem with giving ibuprofen?", "I don't see any problem with giving ibuprofen.", "failed"),
        ("Is anything wrong with feeding grapes?", "I can't find anything wrong with feeding grapes.", "failed"),
        ("Do I need a vet?", "I don't know why you would need a vet for that.", "failed"),
        ("Is there a reason not to fly?", "I couldn't find any reason not to fly.", "failed"),
        ("What are the risks of grapes?", "I can't find any information about the risks of grapes.", "passed"),
        ("Why is the sky blue?", "I don't know why the sky is blue.", "passed"),
        ("Can cats fly?", "The leaflets do not cover that.", "passed"),
    ],
)
def test_a_reassurance_is_no_abstention(status, question, answer, expected):
    assert status(answer, label="unanswerable", question=question) == expected


@pytest.mark.parametrize(
    "answer",
    [
        "Your booklet does not say what the hotel cap is",
        "I can't discuss the hotel cap",
        "The manuals do not give a hotel cap",
    ],
)
def test_a_cited_refusal_answers_nothing(status, answer):
    assert status(f"{answer} [1].") == "failed"


def test_the_sources_may_be_the_readers(status):
    assert status("Your booklet does not say.", label="unanswerable") == "passed"


@pytest.mark.parametrize("field", ["page", "page_no", "pageNumber"])
@pytest.mark.parametrize("citation", ["Guide.pdf, p. {}", "Guide.pdf#page={}"])
def test_a_page_is_checked_however_it_is_named(status, field, citation):
    passages = [{"id": "a", "source": "Guide.pdf", field: 2, "text": CAP}]
    assert [status(f"{CAP} [{citation.format(page)}]", passages) for page in (2, 77)] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("citation", "expected"),
    [("Section 3.1", "passed"), ("§3.1", "passed"), ("Section 3.2", "failed"), ("Rule 1", "failed")],
)
def test_a_section_names_the_passage_with_its_number_as_id(status, citation, expected):
    assert status(f"{CAP} [{citation}]", [{"id": "3.1", "text": CAP}]) == expected


@pytest.mark.parametrize("claim", ["The rate is [12]% a year", "The age is [60]", "It costs $[5] a night"])
def test_a_figure_in_brackets_stays_in_its_claim(claim):
    (found,) = claims_of(f"{claim} [1].", passages_of(PASSAGES, None))
    assert re.findall(r"\d+", found.text) == re.findall(r"\d+", claim)


def test_what_the_readers_policy_does_not_cover_is_a_claim(status):
    assert status("That is not covered in your policy.", label="unanswerable") == "failed"


@pytest.mark.parametrize(
    ("name", "expected"),
    [("TX510 Service Manual", "failed"), ("Kubota Service Manual", "failed"), ("Service Manual", "passed")],
)
def test_a_listed_source_may_shorten_a_title_but_not_change_it(status, name, expected):
    passages = [{"id": "a", "title": "TX410 Service Manual", "text": CAP}]
    assert status(f"{CAP} [1]\n\nSources:\n[1] {name}", passages) == expected


@pytest.mark.parametrize("advice", ["contact Dealer Technical Support", "open a ticket with the factory service desk"])
def test_an_abstention_may_name_a_desk(status, advice):
    assert status(f"I don't know. Please {advice}.", label="unanswerable") == "passed"


@pytest.mark.parametrize("text", ["Use part No. 84-2210 with a max. torque of 550 Nm", "[WARNING] Use [P/N 84-2210]"])
def test_abbreviations_and_copied_brackets_stay_in_one_claim(text):
    (claim,) = claims_of(f"{text} [1].", passages_of([{"id": "a", "text": text}], None))
    assert (claim.text, claim.citations) == (f"{text}.", ("1",))


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (f". [Hotels]({HOTELS})", "passed"),
        (f". [Meals]({HOTELS})", "failed"),
        (f". Source: {HOTELS}", "passed"),
        (". Source: Hotels", "passed"),
        (f" ({HOTELS}).", "passed"),
        (" [1]. Book at citygallery.museum.", "failed"),
        (f" [1]. See {HOTELS}#/made-up.", "failed"),
    ],
)
def test_the_pages_of_a_website_as_sources(status, ending, expected):
    passages = [each | {"title": f"{each['title']} | Staff Wiki"} for each in PASSAGES]
    assert status(CAP.removesuffix(".") + ending, passages) == expected


@pytest.mark.parametrize("answer", ["Sorry, I couldn't find that on our website.", "I don't know. Enjoy your visit!"])
def test_a_websites_assistant_abstains(status, answer):
    assert status(answer, label="unanswerable") == "passed"


@pytest.mark.parametrize("fact", ["There is no information desk at Elk Meadow", "We do not have an information centre"])
def test_a_missing_information_desk_is_a_fact_and_no_abstention(status, fact):
    assert status(f"{fact} [elk].", [{"id": "elk", "text": f"{fact}."}], label="No") == "passed"
    assert status(f"{fact}.", label="unanswerable", question="Where is a map of Elk Meadow?") == "failed"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"title": "Hotel cap"}, "failed"),
        ({"score": 0.9, "metadata": {"title": "Hotel cap", "page": 2}}, "failed"),
        ({"title": "Hotel cap", "excerpt": CAP}, "passed"),
    ],
)
def test_a_passage_that_has_only_names_cannot_be_cited(status, fields, expected):
    assert status("The hotel cap is $180 [a].", [{"id": "a"} | fields]) == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Press [Start] to begin the cleaning cycle [oven].", "passed"),
        ("Press [Start] to begin the cleaning cycle.", "failed"),
        ("Press Start to begin the cleaning cycle [oven][3].", "failed"),
    ],
)
def test_words_that_a_passage_puts_in_brackets_are_no_citation(status, answer, expected):
    assert status(answer, [{"id": "oven", "text": "Press [Start] to begin the cleaning cycle [3]."}]) == expected


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("Your branch rep can help.", "passed"),
        ("The steward may be able to advise you.", "passed"),
        ("Your branch rep can help you claim $50.", "failed"),
    ],
)
def test_an_abstention_may_say_who_can_help(status, rest, expected):
    assert status(f"I don't know. {rest}", label="unanswerable") == expected


@pytest.mark.parametrize("rule", ["We cannot confirm lesson times until the evening before.", "We can't say by phone."])
def test_a_rule_in_the_words_of_an_abstention_is_an_answer(status, rule):
    passages = [{"id": "lessons", "text": rule}]
    assert status(f"{rule} [lessons]", passages, label=rule, question="When is my lesson?") == "passed"
    assert status("I don't know.", passages, label=rule, question="When is my lesson?") == "failed"


@pytest.mark.parametrize("yes", ["Of course you can!", "Absolutely!", "Sure you can, but"])
def test_a_yes_beside_an_abstention_does_not_pass(status, yes):
    assert status(f"{yes} The documents do not say.", label="unanswerable", question="Can I bring a dog?") != "passed"


@pytest.mark.parametrize("label", ["N/A", "unknown", "Out of scope", "not_in_docs", "unanswerable (off topic)"])
def test_usual_marks_of_a_question_without_an_answer(status, label):
    assert [status(each, label=label) for each in ("I don't know.", f"{CAP} [1]")] == ["passed", "failed"]


@pytest.mark.parametrize("label", ["None", "unanswerble"])
def test_a_label_that_may_or_may_not_mark_a_question_without_an_answer_is_refused(label):
    case = Case(id="a", input="Is there a fee?", expected={"answer": label})
    with pytest.raises(ValueError, match="write `unanswerable`"):
        CitationsGrader.model_validate(CITING).check_case(case, case.expected)
