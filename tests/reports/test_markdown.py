import base64
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from eval_assets.model import Case, Grade, Trial, Usage, Variant
from eval_assets.model.scorecard import Measure, Validation
from eval_assets.reports import dashboard, print_case, print_report, write_reports
from eval_assets.reports.cases import Casebook
from eval_assets.reports.markdown import cut, markdown, prose, tables
from eval_assets.support.table import table

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
ACTIVE = re.compile(r"@|#\d|GH-\d|www\.|://|:\w+:|[<>]", re.IGNORECASE)


def inlines(text):
    return [child for token in PARSER.parse(text) for child in token.children or ()]


def assert_inert(text):
    assert not [token for token in PARSER.parse(text) if token.type in ("html_block", "fence", "code_block")]
    for token in inlines(text):
        assert token.type in ("text", "code_inline", "softbreak")
        assert token.type != "text" or not ACTIVE.search(token.content)


def test_users_text_stays_text_and_mentions_nobody(hostile):
    text = markdown(Casebook(hostile))
    assert text.startswith("## ❌ FAIL")
    assert_inert(text)
    assert "@octocat" in text
    assert "\x1b" not in text
    assert {token.tag for token in PARSER.parse(text) if token.type == "heading_open"} == {"h2", "h3"}


@given(
    st.lists(st.sampled_from([*"`\\|*_~[]()!<>&#@:$ \na1.", "www.", "http://", "[0.5,", "0.5]", "`a a`"])).map("".join)
)
def test_any_text_stays_in_its_cell(text):
    drawn = "\n".join(tables([table("T", ["a", "b"], [[f"x {text}", "end"]])]))
    assert_inert(drawn)
    assert inlines(drawn)[-1].content == "end"


def test_ordinary_words_stay_readable_in_the_raw_file():
    text = "crash_rate of order-7 (größe) is 0.900 [0.744, 0.965] n=30, $0.01; set `confidence`. Run `show --full`."
    assert prose(text) == text


@pytest.mark.parametrize("limit", [100, 700, 2000, 3000])
def test_a_cut_keeps_the_verdict_and_leaves_nothing_open(hostile, limit):
    text = cut(markdown(Casebook(hostile)), limit, rest="report.html")
    assert len(text.encode()) <= limit
    assert "FAIL" in text[:20]
    assert text.endswith("report.html has the rest._\n")
    assert_inert(text.replace("_Cut", "Cut"))


@pytest.mark.parametrize("mark", [{"stratum": "representative"}, {"stratum": "failure"}, {"source_id": "8841"}])
def test_production_text_is_left_out_of_what_may_be_posted(report_of, tmp_path, mark):
    variant = Variant(of="wrong", family="robustness", name="lower_case")
    cases = [
        Case(id="wrong", input="PRIVATE in", expected=["PRIVATE label"], reason="PRIVATE why", **mark),
        Case(id="crash", input="PRIVATE in", expected=["PRIVATE label"], **mark),
        Case(id="reworded", input="private in", expected=["PRIVATE label"], variant=variant),
        Case(id="written", input="in", expected=["public label"]),
    ]
    trials = [
        Trial(case_id="wrong", trial=0, status="completed", output="PRIVATE out"),
        Trial(case_id="crash", trial=0, status="crashed", error="PRIVATE error"),
        Trial(case_id="reworded", trial=0, status="crashed", error="PRIVATE error"),
        Trial(case_id="written", trial=0, status="completed", output="public out"),
    ]
    report = report_of(cases, trials, {"routing": {"graders": [{"type": "set_match"}], "gate": {"min": 1}}})
    write_reports(report, tmp_path)
    for text in ((tmp_path / "report.md").read_text(), (tmp_path / "junit.xml").read_text()):
        assert "private" not in text.lower()
        assert all(part in text for part in ("wrong", "from production", "public out"))
    assert not re.search("private|public", dashboard(report.card), re.IGNORECASE)


def test_the_dashboard_has_tables_and_whole_images(report_of):
    cases = [Case(id=str(n), input="?", expected="a", tenant="<acme>") for n in range(10)]
    trials = [Trial(case_id=str(n), trial=0, status="completed", output={"x": "a", "sure": n / 10}) for n in range(10)]
    skills = {"routing": {"graders": [{"type": "match", "output": "x"}], "confidence": "sure"}}
    text = dashboard(report_of(cases, trials, skills).card)
    images = re.findall(r"data:image/svg\+xml;base64,([^)]+)", text)
    dots = [len(ElementTree.fromstring(base64.b64decode(each)).findall("{*}circle")) for each in images]
    assert dots == [1, 9]
    assert "| `<acme>` | 1.000 [0.722, 1.000] n=10 |" in text


MEASURED = {
    "agreement": Measure(value=0.9, n=200),
    "sensitivity": Measure(value=0.9, n=100),
    "specificity": Measure(value=0.9, n=100),
}


@pytest.mark.parametrize(
    ("validation", "marks"),
    [
        (None, ["tone/judge is NOT VALIDATED"]),
        (Validation(status="failed", reason="Kappa is 0.1."), ["tone/judge FAILED VALIDATION: Kappa is 0.1."]),
        (Validation(status="validated", reason="Kappa is 0.8.", **MEASURED), ["rate 0.700", "its errors 0.750"]),
    ],
)
def test_every_report_says_how_far_the_judge_can_be_trusted(report_of, printed, tmp_path, validation, marks):
    cases = [Case(id=str(n), input="?") for n in range(10)]
    trials = [Trial(case_id=case.id, trial=0, status="completed", output="Hello") for case in cases]
    grades = [
        Grade(case_id=str(n), trial=0, skill="tone", grader="judge", status=status, usage=Usage(usd=0.002))
        for n, status in enumerate(["passed"] * 7 + ["failed"] * 3)
    ]
    skills = {"tone": {"graders": [{"type": "judge", "rubric": "Polite."}], "gate": {"min": 0.5}}}
    report = report_of(cases, trials, skills, grades=grades, validation=validation)
    write_reports(report, tmp_path)
    for_people = [
        printed(lambda console: print_report(report, console, None)),
        dashboard(report.card),
        (tmp_path / "report.md").read_text(),
        (tmp_path / "report.html").read_text(),
    ]
    for text in [*for_people, (tmp_path / "junit.xml").read_text()]:
        assert all(mark in text for mark in marks)
    for text in for_people:
        assert "judge cost" in text
        assert "$0.02 for 10 grades" in text
    traced = printed(lambda console: print_case(report.results, cases[0], report.card, console))
    assert ("NOT VALIDATED" in traced, "FAILED VALIDATION" in traced) == (not validation, "FAILED" in marks[0])
    assert "may not be validated" in printed(lambda console: print_case(report.results, cases[0], None, console))
