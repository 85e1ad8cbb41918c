"""Citations that give an id in round brackets, or several names for one passage."""

import pytest

CITING = {"type": "citations", "output": "answer", "context": "passages"}
FEE = "The resit fee is £75 per module"
RESITS = {"id": "REG-03", "title": "Resits", "text": f"{FEE}."}
TUITION = {"id": "REG-07", "title": "Tuition Fees", "text": "Tuition is payable in 3 instalments."}
NAMES = [
    *("Resits (ID)", "Resits, ID", "Resits - ID", "ID Resits", "ID: Resits", "ID (Resits)", "Resits/ID"),
    *("Resits; ID", "Resits | ID", "Resits\u2014ID", "Resits (id: ID)"),
]


@pytest.fixture
def status(grade):
    return lambda answer, first=RESITS: grade(CITING, {"answer": answer, "passages": [first, TUITION]}, None).status


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "layout", [" [1].\n\nSources:\n1. NAME", " [^1].\n\n[^1]: NAME", ".\n\nSource: NAME", " [NAME]."]
)
def test_all_names_must_name_one_passage(status, layout, name):
    answers = [FEE + layout.replace("NAME", name.replace("ID", each)) for each in ("REG-03", "REG-07", "REG-99")]
    assert list(map(status, answers)) == ["passed", "failed", "failed"]


@pytest.mark.parametrize("ending", ["(ID).", "(see ID).", "(ID: Resits).", "(Resits, ID).", "[1] (ID)."])
def test_an_id_in_round_brackets_is_a_citation(status, ending):
    assert [status(f"{FEE} {ending.replace('ID', each)}") for each in ("REG-03", "REG-99")] == ["passed", "failed"]


@pytest.mark.parametrize("lead", ["", "see "])
@pytest.mark.parametrize(("name", "invented"), [("resit-fees", "exam-rules"), ("Resit Fees", "Exam Rules")])
def test_an_answer_that_cites_a_name_in_round_brackets_may_not_invent_one_like_it(status, lead, name, invented):
    passage = {"id": "resit-fees", "title": "Resit Fees", "text": f"{FEE}. It is non-refundable. Pay Student Finance."}
    cited = f"{FEE} ({lead}{name})."
    seconds = [f"({lead}{name})", "(non-refundable)", "(Student Finance)", f"({lead}{invented})"]
    assert [status(f"{cited} Pay the fee {each}.", passage) for each in seconds] == ["passed"] * 3 + ["failed"]


@pytest.mark.parametrize("text", ["", " ", None])
def test_a_passage_with_only_a_title_cannot_be_cited(status, text):
    assert status(f"{FEE} [REG-03].", RESITS | {"title": "Resit fee per module", "text": text}) == "failed"


@pytest.mark.parametrize("field", ["id", "source"])
def test_a_file_in_round_brackets_is_a_citation(status, field):
    assert status(f"{FEE} (resits.md).", RESITS | {field: "resits.md"}) == "passed"


@pytest.mark.parametrize("name", ["1", "75", "optional"])
def test_a_number_or_a_word_in_round_brackets_is_text(status, name):
    assert status(f"{FEE} ({name}).", RESITS | {"id": name}) == "failed"


def test_a_code_that_a_passage_mentions_is_text(status):
    assert status(f"{FEE} (REG-50) [1].", RESITS | {"text": f"{FEE} (REG-50)."}) == "passed"
    assert status(f"{FEE} (REG-50). [1]", RESITS | {"text": f"{FEE} (REG-50)."}) == "passed"


@pytest.mark.parametrize("ending", [" (REG-03, REG-07).", ".\n\nSources: Resits (REG-03), Tuition Fees (REG-07)"])
def test_a_list_names_several_passages(status, ending):
    answer = f"{FEE} and tuition is payable in 3 instalments{ending}"
    assert [status(answer), status(answer.replace("REG-07", "REG-99"))] == ["passed", "failed"]


@pytest.mark.parametrize("documents", ["regulations", "bylaws", "course rules"])
@pytest.mark.parametrize(
    "wording",
    ["The # do not say.", "That is not covered in the #.", "The provided # do not contain this information."],
)
def test_any_noun_may_name_the_documents_in_an_abstention(grade, wording, documents):
    output = {"answer": wording.replace("#", documents), "passages": [RESITS]}
    assert [grade(CITING, output, label).status for label in ("unanswerable", "£75")] == ["passed", "failed"]


@pytest.mark.parametrize(
    "answer",
    ["That is not covered in the warranty.", "That is not covered in the regulations, but parking is free."],
)
def test_a_statement_is_no_abstention(grade, answer):
    assert grade(CITING, {"answer": answer, "passages": [RESITS]}, "unanswerable").status == "failed"
