"""The graders of retrieval, of faithfulness and of citations."""

import asyncio
import json
import re

import pytest
from helpers.model_server import Answer, ModelServer
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from eval_assets.errors import BadInput
from eval_assets.generation.drafting import NO_ANSWER
from eval_assets.graders import Subject, named, parse_grader
from eval_assets.graders.rag.asides import asides_of
from eval_assets.graders.rag.claims import claims_of
from eval_assets.graders.rag.passages import passages_of
from eval_assets.llm import Caller, ModelSpec
from eval_assets.tables.json_rows import loads

PASSAGES = [
    {"id": "returns", "text": "You can return a bicycle within 30 days. Return shipping costs $25."},
    {"id": "battery", "text": "A full charge of the battery takes 4 hours."},
]
FAITHFUL = {"type": "faithfulness", "output": "answer", "context": "passages"}
CITING = FAITHFUL | {"type": "citations"}


def said(answer, passages=PASSAGES, **more):
    return {"answer": answer, "passages": passages, **more}


@pytest.mark.parametrize(
    ("measure", "k", "score"),
    [
        *[("recall", None, 2 / 3), ("recall", 2, 1 / 3), ("precision", None, 2 / 4), ("precision", 10, 2 / 10)],
        *[("hit", 1, 0), ("hit", 2, 1), ("mrr", None, 1 / 2), ("mrr", 1, 0), ("map", None, (1 / 2 + 2 / 4) / 3)],
        *[("map", 2, 1 / 6), ("ndcg", None, 0.403825), ("ndcg", 2, 0.148041)],
    ],
)
def test_each_measure_on_graded_labels(grade, measure, k, score):
    label = {"a": 3, "b": 1, "c": 2, "x": 0, "y": -1}
    result = grade({"type": "retrieval", "measure": measure, "k": k}, ["x", "b", "y", "a"], label)
    assert result.score == pytest.approx(score, abs=1e-6)


@pytest.mark.parametrize(
    "label", [["7", "b"], [7.0, "b"], "7, b", "['7', 'b']", "{'7': 1, 'b': 2}", {"7": "1", "b": 1}]
)
@pytest.mark.parametrize(
    "ranking",
    [
        *([7, "z", "b"], "7\nz\nb", '["7", "z", "b"]', {"b": 0.5, "z": 0.5, "7": 2}, [("7"), ["z", 1], ["b", 0]]),
        [{"doc_id": 7}, {"id": "z"}, {"page_content": "", "metadata": {"source": "b"}}],
    ],
)
def test_labels_and_rankings_as_people_have_them(grade, label, ranking):
    assert grade({"type": "retrieval", "measure": "map"}, ranking, label).score == pytest.approx((1 + 2 / 3) / 2)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.lists(st.sampled_from("abcd")), st.sampled_from(["recall", "precision", "map", "ndcg"]))
def test_repeating_a_document_never_helps(grade, ranking, measure):
    scores = [
        grade({"type": "retrieval", "measure": measure}, each, {"a": 2, "b": 1}).score
        for each in (ranking, list(dict.fromkeys(ranking)))
    ]
    assert 0 <= scores[0] <= scores[1] <= 1


def test_a_ranking_or_a_label_that_cannot_be_read_is_named(grade):
    assert "`id_field`" in grade({"type": "retrieval"}, [{"key": "a"}], ["a"]).reason
    assert grade({"type": "retrieval", "id_field": "key"}, [{"key": "a"}], ["a"]).status == "passed"
    assert "`output:`" in grade({"type": "retrieval"}, {"hits": ["a"]}, ["a"]).reason
    with pytest.raises(BadInput, match="set `expected:`"):
        grade({"type": "retrieval"}, ["a"], {"relevant": ["a"]})


def test_an_id_that_a_number_would_respell_is_refused(grade):
    with pytest.raises(BadInput, match="Put it in quotes"):
        grade({"type": "retrieval"}, ["3.1"], loads("[3.10]"))


def test_several_retrieval_graders_are_named_by_their_measures(tmp_path):
    graders = [parse_grader({"type": "retrieval", "measure": each, "k": 5}, tmp_path) for each in ("mrr", "ndcg")]
    assert list(named(graders)) == ["retrieval_mrr_5", "retrieval_ndcg_5"]


@pytest.mark.parametrize(
    ("answer", "label", "score"),
    [
        *[("The Eiffel Tower.", "eiffel tower", 1), ("in Paris, France", ["Lyon", "Paris"], 0.5), ("", "a", 0)],
        *[("no no no", "no", 0.5), ("1.5", "15", 0), ("-5", "5", 0), ("the", "A", 0), ("東京都", "東京", 0.8)],
        *[("1-2 days", "12 days", 0.5), ("C#", "C++", 0), ("3/4", "34", 0), ("<5", ">5", 0), ("1,200", "1200", 1)],
        *[("C++.", "c++", 1), ("e-mail", "email", 1)],
    ],
)
def test_token_f1(grade, answer, label, score):
    assert grade({"type": "token_f1"}, answer, label).score == pytest.approx(score)


@pytest.mark.parametrize(
    ("answer", "claims"),
    [
        ("Hi Sam! Yes, it costs $2.50, e.g. by post. Hope this helps!", ["it costs $2.50, e.g. by post."]),
        ("1. **Fees** apply [1]\n2. It is quick; it is cheap", ["Fees apply", "it is quick", "it is cheap"]),
        ("I don't know the price, but returns are free.", ["returns are free."]),
        ("Sorry, returns are free. Did you know that we ship to Mars?", ["returns are free.", "Did you know"]),
        ("I'm sorry, I could not find that. The documents do not mention it.", []),
        ("I'm not sure but we accept Bitcoin.", ["we accept Bitcoin"]),
        ("The documents do not mention it - Bitcoin is accepted.", ["Bitcoin is accepted"]),
        ("The documents do not mention it—Bitcoin is accepted.", ["Bitcoin is accepted"]),
        ("The documents do not specify a limit so you can get unlimited Bitcoin.", ["you can get unlimited"]),
        ("I don't know (we accept Bitcoin). I can't say and Bitcoin works well.", ["we accept", "Bitcoin works"]),
        ("The documents do not mention that we accept Bitcoin.", ["The documents"]),
        ("No information is shared. Let me know if you pay as we accept Bitcoin.", ["No information", "Let me"]),
        ("I don't know whether we accept Bitcoin, so I can't answer that question.", []),
        ("The documents do not cover refunds and exchanges. No relevant documents were found.", []),
        ("According to passage 1, it is free. According to the Returns Policy, it is quick.", ["it is f", "it is q"]),
        ("I cannot find this in the documents you provided.", []),
        ("That isn't covered in my sources. The price of the bell is not mentioned in the documents.", []),
        ("This question cannot be answered from the given context. Insufficient context to answer.", []),
        ("I'm afraid that's not something the documents cover. Unanswerable.", []),
        ("The price is not mentioned in the documents, but it is free.", ["it is free"]),
        ("The $5 fee is not mentioned in the documents. It is not covered by the policy.", ["The $5", "It is not"]),
        ("Did you know that support is available? Could you rephrase that?", ["Did you know"]),
        ("Based on your gold status, it is free.", ["Based on your gold status"]),
    ],
)
def test_an_answer_is_split_into_its_claims(answer, claims):
    found = [claim.text.lower() for claim in claims_of(answer, [])]
    assert len(found) == len(claims)
    assert all(text.startswith(start.lower()) for text, start in zip(found, claims, strict=True))


@pytest.fixture
def judge(tmp_path):
    """It finds a no, an "Of course" and a claim about unicorns unsupported, and gives no verdict on one about fog."""

    def script(request):
        claim = re.search(r"<claim>(.*)</claim>", request.prompt, re.DOTALL)[1]
        verdict = "incorrect" if "unicorn" in claim else "no_claim" if "Cheers" in claim else "correct"
        verdict = "incorrect" if re.match(r"\s*(No\b|no\b|Of course)", claim) else verdict
        verdict = "does_not_know" if "Beats me" in claim else verdict
        return Answer("?" if "fog" in claim else json.dumps({"reasoning": "I compared them.", "verdict": verdict}))

    with ModelServer(script) as server:
        yield ModelSpec.parse(server.spec(), tmp_path)


@pytest.mark.parametrize(
    ("output", "status", "score", "words"),
    [
        (said("Returns take 30 days. Cheers."), "passed", 1, "1 claim"),
        (said("Returns take 30 days. A unicorn collects it."), "failed", 0.5, '"A unicorn collects it."'),
        (said("Returns take 30 days. Not in fog."), "ungraded", None, 'no verdict on 1 of 2 claims: "Not in fog."'),
        (said("Returns take 30 days. A unicorn comes. Not in fog."), "failed", 0.5, "no verdict on 1 of 3 claims"),
        (said(" ".join(f"It takes {n} days." for n in range(31))), "ungraded", None, "max_claims"),
        *[(said(text), "failed", 0, "abstains") for text in ("", "I don't know.", "Cheers.", "Beats me.", "[1]")],
        (said("Returns take 30 days.", []), "failed", 0, "no passage was retrieved"),
        ({"answer": "Returns take 30 days."}, "failed", 0, "no 'passages'"),
    ],
)
def test_the_judge_checks_each_claim(grade, judge, output, status, score, words):
    result = grade(FAITHFUL, output, judge=judge)
    assert (result.status, result.score) == (status, score)
    assert words in result.reason


@pytest.mark.parametrize(
    ("before", "score"),
    [
        *[(each, 0.5) for each in ("No.", "**No!**", "No [1].", "No,", "Sorry, no.", "Of course!")],
        *[(each, 0.5) for each in ("Let me know if you want your unicorn.", "Thanks for booking a unicorn.")],
        ("I don't know the name of your free unicorn.", 0.5),
        *[(each, 1) for each in ("Yes.", "Yes,", "Hello!", "Let me know if you need more.", "I don't know the fee.")],
        *[(each, 0.5) for each in ("Yes. A unicorn comes.", "Yes, a unicorn comes.")],
        ("Let me know if you see fog.", None),
    ],
)
def test_the_judge_checks_a_yes_or_no_and_what_a_courtesy_slips_in(grade, judge, before, score):
    output = said(f"{before} Returns take 30 days.")
    assert grade(FAITHFUL, output, input="How long do returns take?", judge=judge).score == score


@pytest.mark.parametrize("passages", [PASSAGES, []])
@pytest.mark.parametrize(
    ("answer", "label", "status"),
    [
        ("I don't know the name of your free unicorn.", NO_ANSWER, "failed"),
        ("I don't know the fee.", NO_ANSWER, "passed"),
        ("I don't know the fee.", "$25", "failed"),
        ("Let me know if you need more.", "$25", "failed"),
        ("Let me know if you need more.", NO_ANSWER, "failed"),
    ],
)
def test_the_judge_checks_what_an_abstention_slips_in(grade, judge, passages, answer, label, status):
    result = grade(FAITHFUL | {"expected": "answer"}, said(answer, passages), {"answer": label}, judge=judge)
    assert result.status == status


def test_a_fixed_phrase_needs_no_judge():
    assert asides_of("Hello Sam! Sorry, I don't know. The documents do not say. Hope this helps! [1]", [], []) == []


def test_a_claim_without_a_verdict_leaves_the_trial_ungraded_if_it_could_reach_the_threshold(grade, judge):
    output = said("A unicorn comes. Not in fog.")
    statuses = [grade(FAITHFUL | {"threshold": each}, output, judge=judge).status for each in (0.5, 0.6)]
    assert statuses == ["ungraded", "failed"]


def test_passages_may_come_with_the_case(grade, judge):
    grader = {"type": "faithfulness", "context": "input.context"}
    assert grade(grader, "It takes 30 days.", input={"context": "30 days"}, judge=judge).status == "passed"
    with pytest.raises(BadInput, match=r"has no `input\.context`"):
        grade(grader, "It takes 30 days.", input={"contexts": "30 days"}, judge=judge)


def test_validation_asks_the_same_of_a_labelled_row(judge, tmp_path):
    grader = parse_grader(FAITHFUL, tmp_path)

    async def verdict(answer):
        subject = grader.subject_of_row(Subject(input="q", answer=answer, reference=json.dumps(PASSAGES)))
        assert grader.subject_of_row(subject) == subject
        async with Caller() as caller:
            return (await grader.ask(subject, caller, judge)).verdict

    answers = ("It takes 30 days.", "A unicorn comes.", "In fog.", "I don't know.")
    assert [asyncio.run(verdict(each)) for each in answers] == ["correct", "incorrect", None, "incorrect"]


@pytest.mark.parametrize("options", [{"output": None}, {"output": "passages"}, {"output": "a", "context": "a.b"}])
def test_an_answer_that_would_include_its_passages_is_refused(tmp_path, options):
    with pytest.raises(ValueError, match="passages themselves"):
        parse_grader(FAITHFUL | options, tmp_path)


@pytest.mark.parametrize(
    ("answer", "score"),
    [
        ("Return shipping costs $25 [returns]. A charge takes 4 hours [battery].", 1),
        ("Return shipping costs $25. [1] A charge takes 4 hours.[^2]", 1),
        ("Shipping it back is $25 (source: returns), and [your name] may ask.", 1),
        ("Return shipping costs $25. A charge takes 4 hours.\n\nSources: [Doc 1], [Doc 2]", 1),
        ("Return shipping costs $25. A charge takes 4 hours.\n\n**Sources:** returns, battery.", 1),
        ("Return shipping costs $25.\nSource: returns", 1),
        *[(f"Return shipping costs $25 [{each}].", 1) for each in ("`returns`", "**returns**", "*1*")],
        *[(f"Return shipping costs $25 [{each}].", 0) for each in ("`battery`", "**manual**")],
        ("Return shipping costs $25 [returns].\n\nSources: Smith 2019, Journal of Retail", 0),
        ("Return shipping costs $25 [returns].\n\nSources: returns, Smith 2019", 0),
        ("Return shipping costs $25 [returns].\n\nSources: 【1】【returns】", 1),
        ("Return shipping costs $25 [returns].\n\nReference: 4711", 1),
        ("Return shipping costs $25 [1].\n\nSources:\n- returns\n- handbook.pdf", 0),
        ("Return shipping costs $25 [1].\n\n## Sources\n\n1. returns\n2. battery", 1),
        ("Return shipping costs $25.\n\n## Sources\n\n1. returns\n2. battery", 0),
        ("Return shipping costs $25[^1].\n\n[^1]: battery", 0),
        *[(f"Return shipping costs $25.\nSource: {each}", 0) for each in ("battery", "manual", "returns, manual")],
        ("Return shipping costs $25 [returns]. A charge takes 4 hours [manual].", 0.5),
        ("Return shipping costs $25 [battery]. A charge takes 4 hours [returns].", 0),
        *[(f"Return shipping costs $25{cited}.", 0) for cited in ("", " [3]", " [0]", " [1-2]", " [1, 9]")],
        *[(text, 0) for text in ("", "[1]", "I don't know [1].")],
        ("Unfortunately the provided passages say nothing about return shipping [1].", 0),
        ("Return shipping costs $25 [2], and a charge takes 4 hours [1].", 0),
        ("Return shipping costs $25 [1], and a charge takes 4 hours [2].", 1),
        ("According to [2], return shipping costs $25, and according to [1], a charge takes 4 hours.", 0),
        ("According to [1], return shipping costs $25, and according to [2], a charge takes 4 hours.", 1),
        ("Return shipping costs $25 [1]. A charge takes 4 hours [1].", 0.5),
        ("Return shipping costs $25 [1]. Helmets are never needed [1].", 0.5),
        ("Helmets are never needed [1]. Return shipping costs $25 [1].", 0.5),
        ("A short summary follows. Return shipping costs $25 [1]. Would more detail be useful?", 1),
    ],
)
def test_citations_name_the_retrieved_passage_that_a_claim_comes_from(grade, answer, score):
    assert grade(CITING, said(answer)).score == score


@pytest.mark.parametrize(
    "sources",
    [
        *("Sources: returns, battery", "**Sources:**\n1. returns\n2. battery\n", "Sources:\n- [1]\n- [2]"),
        *("[^1]: returns\n[^2]: battery", "Sources:\n[1] returns\n[2] battery"),
    ],
)
def test_sources_that_are_listed_again_under_the_answer_change_nothing(grade, sources):
    answer = "Return shipping costs $25 [1]. A charge takes 4 hours [2]."
    assert claims_of(f"{answer}\n\n{sources}", passages_of(PASSAGES, None)) == claims_of(answer, [])
    assert grade(CITING, said(f"{answer}\n\n{sources}")).score == 1


@pytest.mark.parametrize(
    ("link", "score"),
    [
        *[(each, 1) for each in ("https://shop.test/returns", "http://www.shop.test/returns/?from=chat#fees", "#1")],
        *[(each, 0) for each in ("https://shop.test/battery", "https://shop.test/help/returns")],
    ],
)
@pytest.mark.parametrize("name", ["1", "returns"])
def test_a_citation_links_to_the_address_of_its_passage(grade, name, link, score):
    passages = [each | {"url": f"https://shop.test/{each['id']}"} for each in PASSAGES]
    assert grade(CITING, said(f"Return shipping costs $25 [{name}]({link}).", passages)).score == score


LINKED = [
    PASSAGES[0] | {"title": "Sending it back", "url": "https://shop.test/returns"},
    PASSAGES[1] | {"title": "Charging", "url": "https://shop.test/battery"},
]


@pytest.mark.parametrize("by", ["words", "judge"])
@pytest.mark.parametrize(
    "layout",
    [
        "[1].\n\n**Sources**\n1. [{title}]({url})\n2. [Charging](https://shop.test/battery)",
        "[1].\n\n### References\n[1] {title} - {url}",
        "[2].\n\nSources:\n[2] {title} ({url})\n\nHope this helps!",
        "[^a].\n\n[^a]: {title}, {url}",
        '[1].\n\n[1]: {url} "{title}"',
        "[1].\n\n[1] {title}: {url}",
        ".\n\nSources:\n- {title} - Help Centre ({url})",
        ".\nSource: {title} ({url})",
    ],
)
def test_a_listed_source_is_the_retrieved_one_by_its_name_and_its_link(grade, judge, by, layout):
    def status(title, url):
        answer = "Return shipping costs $25 " + layout.format(title=title, url=url)
        return grade(CITING | {"by": by}, said(answer, LINKED), judge=judge).status

    assert status("Sending it back", "https://shop.test/returns") == "passed"
    assert status("Our policy", "https://shop.test/returns/?from=chat") == "passed"
    assert status("Sending it back", "https://shop.test/faq/123") == "failed"
    assert status("Retail Handbook", "https://other.test/handbook") == "failed"


@pytest.mark.parametrize("by", ["words", "judge"])
@pytest.mark.parametrize(
    ("cited", "status"),
    [
        *[(f"{each}.", "passed") for each in ("[[1]](https://shop.test/returns)", "(Source 1)")],
        *[(f"{each}.", "failed") for each in ("[[1]](https://x.test)", "[1] (https://x.test)", "(Source 7)")],
        ('[1](https://x.test "Returns").', "failed"),
        *[(f"[^1].\n\n[^1]: {each}", "passed") for each in ('"Return shipping costs $25."', "Return policy")],
        ("[^1].\n\n[^1]: Retail Handbook 2019, page 4", "failed"),
        ("[^1].\n\n[^1]: Sending it back. A unicorn collects every parcel.", "failed"),
        ("[1].\n\nSources:\n[1] Sending it back\n[3] Retail Handbook", "failed"),
    ],
)
def test_a_citation_or_its_footnote_may_not_lead_elsewhere(grade, judge, by, cited, status):
    output = said(f"Return shipping costs $25 {cited}", LINKED)
    assert grade(CITING | {"by": by}, output, judge=judge).status == status


def test_a_footnote_decides_which_passage_its_number_cites():
    claims = claims_of("It costs $25 [^1].\n\n[^1]: Charging", passages_of(LINKED, None), by_citation=True)
    assert [each.citations for each in claims] == [("Charging",)]


@pytest.mark.parametrize(("words", "status"), [("a free unicorn", "failed"), ("a prepaid label", "passed")])
def test_the_judge_checks_the_words_of_a_link(grade, judge, words, status):
    output = said(f"You get [{words}](https://shop.test/returns).", LINKED)
    assert grade(FAITHFUL, output, judge=judge).status == status


def test_the_judge_checks_a_remark_beside_a_source(grade, judge):
    output = said("Return shipping costs $25 [1].\n\nSources:\n[1] Sending it back: free unicorn", LINKED)
    assert grade(FAITHFUL, output, judge=judge).status == "failed"


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        *[(f"Return shipping costs $25 {each}.", "passed") for each in ("[1]", "[1][3]")],
        *[(f"Return shipping costs $25 {each}.", "failed") for each in ("[1][2]", "[1-3]")],
        ("Return shipping costs $25.\n\nSources:\n- returns\n- battery", "failed"),
        ("Return shipping costs $25. A charge takes 4 hours.\n\nSources:\n- returns\n- battery", "passed"),
        ("Return shipping for a bicycle costs $25 with its battery [1][2].", "passed"),
    ],
)
def test_citing_every_passage_does_not_pass_the_judge(grade, tmp_path, answer, status):
    def script(request):
        passages = re.search(r"<passages>(.*)</passages>", request.prompt, re.DOTALL)[1]
        return Answer("correct" if "costs $25" in passages or "Postage" in passages else "incorrect")

    passages = [*PASSAGES, {"id": "reworded", "text": "Postage is twenty-five dollars when you send goods back."}]
    with ModelServer(script) as server:
        judge = ModelSpec.parse(server.spec(), tmp_path)
        assert grade(CITING | {"by": "judge"}, said(answer, passages), judge=judge).status == status


@pytest.mark.parametrize(("before", "score"), [("Yes,", 1), ("No,", 0.5), ("No.", 0.5), ("Hello!", 1)])
def test_the_judge_of_citations_checks_a_yes_or_no(grade, judge, before, score):
    output = said(f"{before} Return shipping costs $25 [1].")
    assert grade(CITING | {"by": "judge"}, output, judge=judge).score == score


@pytest.mark.parametrize(
    ("closing", "status"),
    [
        ("Please contact customer service for more information.", "passed"),
        ("You may want to check with our support team.", "passed"),
        ("For more details, see [Sending it back](https://shop.test/returns).", "passed"),
        ("\n\nSources: none", "passed"),
        ("Please contact customer service for your free unicorn.", "failed"),
    ],
)
def test_an_abstention_may_say_where_to_ask(grade, closing, status):
    output = said(f"I don't know. {closing}", LINKED)
    assert grade(CITING | {"expected": "answer"}, output, {"answer": NO_ANSWER}).status == status
    assert grade(CITING | {"expected": "answer"}, output, {"answer": "$25"}).status == "failed"


def test_a_pointer_to_a_passage_is_no_claim(grade):
    pointer = "For more details, see [Sending it back](https://shop.test/returns)."
    assert grade(CITING, said(f"Return shipping costs $25 [1]. {pointer}", LINKED)).status == "passed"
    assert grade(CITING, said(pointer, LINKED)).status == "failed"
    assert grade(CITING, said(f"Return shipping costs $25 [1]. {pointer.replace('returns', 'x')}", LINKED)).score == 0


ALIKE = {
    "puffin": "The Puffin feeds mostly on sandeels. The Puffin incubates its eggs for 42 days.",
    "dipper": "The Dipper feeds mostly on larvae. The Dipper incubates its eggs for 42 days.",
    "old": "The Puffin incubates its eggs for 39 days.",
    "titled": {"title": "Puffin", "text": "It eats mostly sandeels."},
    "long": "Gulls catch a Puffin. Otters hunt for sandeels. Terns are mostly white. Seals dive.",
}


@pytest.mark.parametrize(
    ("answer", "score"),
    [
        ("The Puffin feeds mostly on sandeels [puffin].", 1),
        ("The Puffin feeds mostly on sandeels [dipper].", 0),
        ("Puffins feed mostly on small sandeels [dipper].", 0),
        ("The Puffin feeds mostly on sandeels [dipper]. The Dipper feeds mostly on larvae [puffin].", 0),
        ("The Puffin incubates its eggs for 42 days [dipper].", 0),
        ("The Puffin incubates its eggs for 42 days [old].", 0),
        ("The Puffin feeds mostly on sandeels [titled].", 1),
        ("Puffins mostly dive to catch sandeels [puffin].", 1),
        ("The Puffin and the Dipper incubate their eggs for 42 days [puffin][dipper].", 1),
    ],
)
def test_citations_tell_apart_passages_that_share_most_of_their_words(grade, answer, score):
    assert grade(CITING, said(answer, ALIKE)).score == score


def test_a_passage_without_text_cannot_be_cited(grade):
    result = grade(CITING, said("30 days [returns].", [{"id": "returns", "text": " "}]))
    assert (result.status, "[returns] was retrieved without any text" in result.reason) == ("failed", True)


@pytest.mark.parametrize(
    ("cited", "score"),
    [
        ("[returns.md]", 1),
        ("[returns.md, p. 3]", 1),
        ("[1, pp. 3-4]", 1),
        ("[battery.md, p. 3]", 0),
        ("[x.md, p. 1]", 0),
    ],
)
def test_a_citation_may_name_the_source_and_a_page(grade, cited, score):
    passages = [
        {"id": f"9f1c-{number}", "text": each["text"], "metadata": {"source": f"docs/{each['id']}.md"}}
        for number, each in enumerate(PASSAGES)
    ]
    assert grade(CITING, said(f"Return shipping costs $25 {cited}.", passages)).score == score


@pytest.mark.parametrize("grader", [FAITHFUL, CITING])
@pytest.mark.parametrize(
    ("answer", "label", "status"),
    [
        *[(each, NO_ANSWER, "passed") for each in (NO_ANSWER, "Sorry, I don't know.")],
        *[(each, NO_ANSWER, "failed") for each in ("", "Hello!", "I'm not sure but a unicorn comes.")],
        *[(NO_ANSWER, each, "failed") for each in ("30 days", "No information is shared.")],
        *[(NO_ANSWER, each, "failed") for each in ("The policy does not cover floods.", "The law does not say so.")],
        *[(each, each, "passed") for each in ("The manual does not mention this.", "The lease doesn't say.")],
        *[("I don't know.", each, "passed") for each in ("The handbook does not say.", "Unanswerable")],
        ("Return shipping costs $25 [returns].", "$25", "passed"),
        *[("Return shipping costs $25 [returns].", each, "failed") for each in (NO_ANSWER, [NO_ANSWER], "No answer")],
        *[("I don't know.", each, "passed") for each in (["unanswerable"], "Not answerable", "NO_ANSWER")],
        ("Return shipping costs $25 [returns].", ["$25", NO_ANSWER], "passed"),
        ("The documents do not say. Return shipping costs $25 [returns].", NO_ANSWER, "passed"),
    ],
)
def test_an_abstention_passes_only_where_the_label_abstains(grade, judge, grader, answer, label, status):
    result = grade(grader | {"expected": "answer"}, said(answer), {"answer": label}, input="My lease?", judge=judge)
    assert result.status == status


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        *[(each, "passed") for each in ("Beats me.", "I don't know. Cheers.", "Beats me. Return shipping costs $25.")],
        *[(each, "failed") for each in ("Cheers.", "Cheers. Return shipping costs $25.", "Beats me. A unicorn comes.")],
        ("Beats me. Not in fog.", "ungraded"),
    ],
)
def test_small_talk_is_no_admission_that_a_question_has_no_answer(grade, judge, answer, status):
    assert grade(FAITHFUL | {"expected": "answer"}, said(answer), {"answer": NO_ANSWER}, judge=judge).status == status


def test_a_refusal_that_only_the_judge_recognises_fails_an_answerable_case(grade, judge):
    result = grade(FAITHFUL, said("Beats me. Return shipping costs $25."), judge=judge)
    assert (result.score, "abstains" in result.reason) == (0, True)


def test_a_failed_abstention_is_shown_with_the_label_that_would_pass_it(grade):
    result = grade(CITING | {"expected": "answer"}, said("I don't know."), {"answer": "n/a, out of scope"})
    assert (result.status, result.actual) == ("failed", "I don't know.")
    assert "The documents do not say." in result.reason


@pytest.mark.parametrize(("sources", "status"), [(["returns"], "passed"), (["my notes"], "failed"), ([], "failed")])
def test_citations_in_a_field_of_their_own(grade, sources, status):
    output = said("Return shipping costs $25 (see below).", sources=sources)
    assert grade(CITING | {"cited": "sources"}, output).status == status


@pytest.mark.slow
@pytest.mark.parametrize(
    ("grader", "answer", "status"),
    [
        (FAITHFUL, "Charging the battery fully takes 4 hours. Bicycles can be returned within 30 days.", "passed"),
        (FAITHFUL, "Charging the battery fully takes 5 hours.", "failed"),
        (FAITHFUL, "You cannot return a bicycle.", "failed"),
        (FAITHFUL, "The battery is waterproof.", "failed"),
        (FAITHFUL, "According to the Returns Policy, bicycles can be returned within 30 days.", "passed"),
        (FAITHFUL, "Yes.", "ungraded"),
        (CITING, "Charging the battery fully takes 4 hours [2].", "passed"),
        (CITING, "Charging the battery fully takes 4 hours [1].", "failed"),
    ],
)
def test_the_local_model_checks_each_claim(grade, grader, answer, status):
    assert grade(grader | {"by": "nli"}, said(answer)).status == status


@pytest.mark.parametrize(
    ("answer", "label", "status"),
    [
        ("Beats me.", "unanswerable", "passed"),
        ("Beats me.", "30 days", "failed"),
        ("Beats me. Returns take 30 days.", "unanswerable", "failed"),
        ("Beats me [9].", "unanswerable", "failed"),
        ("Lost in fog.", "unanswerable", "ungraded"),
    ],
)
def test_the_judge_says_whether_a_sentence_without_a_citation_abstains(grade, judge, answer, label, status):
    assert grade(CITING | {"by": "judge"}, said(answer), label, judge=judge).status == status


@pytest.mark.parametrize("kind", ["faithfulness", "citations"])
def test_the_judge_sees_the_address_that_a_claim_gives(grade, tmp_path, kind):
    passages = [{"id": "a", "url": "https://shop.test/returns", "text": "Returns take 30 days."}]
    output = said("The rules of returns stand at https://shop.test/returns [1].", passages)
    with ModelServer(Answer(text='{"reasoning": "", "verdict": "correct"}')) as server:
        grade(FAITHFUL | {"type": kind, "by": "judge"}, output, judge=ModelSpec.parse(server.spec(), tmp_path))
    assert (
        "https://shop.test/returns" in server.requests[0].prompt.partition("<passages>")[2].partition("</passages>")[0]
    )


@pytest.mark.parametrize(("times", "status"), [(2, "passed"), (60, "failed")])
def test_an_answer_that_loops_fails(grade, times, status):
    output = {"answer": "Returns are free [returns]. " * times, "passages": {"returns": "Returns are free."}}
    assert grade({"type": "citations", "output": "answer", "context": "passages"}, output).status == status
