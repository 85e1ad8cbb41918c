"""Page references in and beside citations."""

import pytest

from eval_assets.graders.rag.asides import asides_of
from eval_assets.graders.rag.claims import claims_of
from eval_assets.graders.rag.passages import passages_of
from eval_assets.graders.rag.unmarked_names import with_paged_names_cited

CITING = {"type": "citations", "output": "answer", "context": "passages"}
VALVE, URL = "The relief valve opens at 3 bar", "https://manuals.test/pressure"
PASSAGES = [
    {"id": "c7", "title": "System pressure", "page": 18, "url": URL, "text": f"{VALVE}."},
    {"id": "c9", "title": "Wiring", "page": 25, "url": "https://manuals.test/wiring", "text": "Fit a 32 A breaker."},
]
ENDINGS = [
    *("[System pressure, p. #](URL).", "[System pressure](URL@page=#).", "[System pressure](URL?page=#)."),
    *("[1] (p. #).", "[1], page #.", "(p. #) [1].", "[c7, p. #].", "[1, pp. #-#].", "[1][p. #].", "[c7 (page #)]."),
    *("(System pressure, p. #).", "(see System pressure, page #).", "([System pressure](URL), p. #)."),
    *("[1].\n\nSources:\n1. [System pressure](URL), p. #", "[1].\n\nSources:\n1. [System pressure](URL@page=#)"),
    *("[^1].\n\n[^1]: System pressure, p. #", "[1].\n\n[1] System pressure, page #", "[1].\n\n[1]: URL@page=#"),
    *("[1].\n\nSources:\n- [1] System pressure (p. #)", "[2] (p. #).\n\n[2] System pressure"),
    *(".\n\nSource: System pressure (page #)", ".\n\nSources:\n- System pressure - p. # (URL)"),
]
LAYOUTS = [f"{VALVE} {each}".replace(" .", ".") for each in ENDINGS] + [
    f"According to System pressure (p. #), {VALVE}.",
    f"According to [System pressure](URL), page #, {VALVE}.",
]


def answer_in(layout, page):
    return layout.replace("#", str(page)).replace("@", "#").replace("URL", URL)


@pytest.fixture
def status(grade):
    return lambda answer, passages=PASSAGES: grade(CITING, {"answer": answer, "passages": passages}, None).status


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_passages_own_page_passes(status, layout):
    assert [status(answer_in(layout, page)) for page in (18, 25, 17)] == ["passed", "failed", "failed"]


@pytest.mark.parametrize("page", [18, None])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_page_is_no_part_of_a_claim(layout, page):
    passages = passages_of([PASSAGES[0] | {"page": page}, PASSAGES[1]], None)
    answer = with_paged_names_cited(answer_in(layout, 18), passages)
    claims = claims_of(answer, passages)
    assert [each.text for each in claims + asides_of(answer, passages, claims)] == [f"{VALVE}."]


def test_each_of_several_citations_has_its_own_page(status):
    answer = f"{VALVE}, so fit a 32 A breaker [1, p. 18; 2, p. #]."
    assert [status(answer_in(answer, page)) for page in (25, 18)] == ["passed", "failed"]


def test_the_passages_own_address_may_count_pages_differently(status):
    assert status(f"{VALVE} [1]({URL}#page=20).", [PASSAGES[0] | {"url": f"{URL}#page=20"}]) == "passed"


@pytest.mark.parametrize("title", ["Fault P1", "Leaflet page 2"])
@pytest.mark.parametrize("layout", ["[TITLE].", "[1].\n\nSources:\n1. TITLE", "(TITLE, p. 18)."])
def test_a_title_may_end_like_a_page(status, title, layout):
    assert status(f"{VALVE} {layout.replace('TITLE', title)}", [PASSAGES[0] | {"title": title}]) == "passed"


@pytest.mark.parametrize("text", ["p. #", "Manual, page #"])
def test_a_links_text_may_give_the_page(status, text):
    assert [status(answer_in(f"{VALVE} [{text}](URL).", page)) for page in (18, 25)] == ["passed", "failed"]
