import pytest

from eval_assets.model import Case, Message, ToolCall, Trial
from eval_assets.reports import listing, write_matrix, write_reports

pytestmark = pytest.mark.slow


def ids(page):
    return page.locator(".case .title b").all_inner_texts()


def test_a_failing_run_leads_from_its_gate_to_its_cases(visit, lettered):
    marks = {"fine": {"tenant": "acme"}}
    before = lettered({"fine": "ppppp", "known": "fffff", "broke": "ppppp"}, marks=marks, k=5, eval_run_id="old")
    now = {"fine": "p", "known": "f", "broke": "f" * 17, "new": "c"}
    page = visit(lettered(now, marks=marks, before=before, history=[before.card]))
    assert page.inner_text("#verdict") == "FAIL"
    assert page.locator("#trend figure").first.locator("circle").count() == 2
    assert ids(page) == ["broke", "new", "known", "fine"]

    page.click("[data-gate=regression]")
    assert ids(page) == ["broke"]
    assert (page.inner_text(".expected"), page.inner_text(".actual")) == ("expected billing", "actual sales")
    page.click(".case > summary")
    assert "passed 5 of 5 before, 0 of 17" in page.inner_text(".detail")
    assert "wrong label" in page.inner_text(".trial[open] .grades")

    page.select_option("#gate", "")
    for control, value, found in [
        ("#status", "not passed", ["broke", "new", "known"]),
        ("#status", "crashed", ["new"]),
        ("#change", "broken", ["broke"]),
        ("#group", "tenant: acme", ["fine"]),
    ]:
        page.select_option(control, value)
        assert ids(page) == found
        page.select_option(control, "")
    page.fill("#search", "keyerror")
    assert ids(page) == ["new"]


def test_a_passing_run_follows_the_readers_colour_scheme(visit, lettered):
    page = visit(lettered({"a": "p"}))
    assert page.inner_text("#verdict") == "PASS"
    grounds = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        grounds.append(page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"))
    assert grounds[0] > 200 > 50 > grounds[1]


def test_users_text_stays_text_and_fits_a_phone(visit, hostile):
    page = visit(hostile)
    page.set_viewport_size({"width": 360, "height": 700})
    for summary in page.locator(".case > summary").all():
        summary.click()
    assert len(ids(page)) == 3
    assert "<script>window.hit=1</script>" in page.locator(".detail").first.inner_text()
    assert page.evaluate("[window.hit, document.images.length, document.scripts.length]") == [None, 0, 3]
    assert page.locator("a:not([href^='#'])").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_policy_stops_a_script_that_is_not_the_pages_own(browser, lettered, tmp_path):
    write_reports(lettered({"a": "p"}), tmp_path)
    file = tmp_path / "report.html"
    file.write_text(file.read_text().replace("<main>", "<main><script>window.hit = 1</script>"))
    page = browser.new_page()
    page.goto(file.as_uri())
    assert ids(page) == ["a"]
    assert page.evaluate("window.hit") is None


def test_each_trial_of_a_flaky_agent_keeps_its_transcript(visit, report_of):
    def trial(number, output):
        call = Message(role="assistant", tool_calls=(ToolCall(id="1", name="refund", arguments={"try": number}),))
        steps = (call, Message(role="tool", text="ok", call_id="1"), Message(role="assistant", text=output))
        return Trial(case_id="a", trial=number, status="completed", output=output, transcript=steps)

    trials = [trial(0, "done"), trial(1, "no"), trial(2, "done")]
    page = visit(report_of([Case(id="a", input="Refund me", expected="done")], trials, k=3))
    assert "passed 2 of 3 in routing" in page.inner_text(".title")
    page.click(".case > summary")
    assert page.locator(".trial").count() == 3
    assert page.locator(".trial[open] dt").all_inner_texts() == ["tool call", "tool result", "assistant"]
    assert 'refund({"try": 1})' in page.inner_text(".trial[open]")


def test_twenty_thousand_cases_can_all_be_found(visit, lettered):
    page = visit(lettered({f"case-{n}": "pppf"[n % 4] for n in range(20_000)}))
    assert page.inner_text("#found").startswith("20,000 of 20,000")
    assert page.locator("#cases .notice").count() == 0
    page.click("#more")
    assert len(ids(page)) == 65
    page.fill("#search", "case-19998")
    page.click(".case > summary")
    assert "question of case-19998" in page.inner_text(".detail")


def test_the_page_says_what_it_leaves_out(visit, lettered, monkeypatch):
    monkeypatch.setattr(listing, "MAX_CASES", 3)
    monkeypatch.setattr(listing, "MAX_DETAIL", 1)
    page = visit(lettered({"a": "p", "b": "p", "c": "p", "d": "f", "e": "f"}))
    assert ids(page) == ["d", "e", "a"]
    assert "leaves out 2 cases (2 passed)" in page.inner_text("#cases .notice")
    page.locator(".case > summary").last.click()
    assert "detail is left out" in page.inner_text(".case[open]")


def test_the_matrix_links_to_each_targets_report(visit, lettered, tmp_path):
    reports = {"weak #1": lettered({"a": "f"}), "strong": lettered({"a": "p"})}
    for name, report in reports.items():
        write_reports(report, tmp_path / name)
    write_matrix({name: report.card for name, report in reports.items()}, reports, tmp_path)
    page = visit(name="matrix.html")
    assert page.locator("td a").all_inner_texts() == ["strong", "weak #1"]
    assert page.locator("figure circle").count() == 2
    page.click("td >> text=weak #1")
    assert page.inner_text("#verdict") == "FAIL"
