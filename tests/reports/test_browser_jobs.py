"""The everyday jobs with the pages, on a laptop and on a phone."""

import json
import re

import pytest
from helpers.model_server import Answer, ModelServer
from helpers.project import Project

from eval_assets.model import Case, Message, ToolCall, Trial
from eval_assets.targets.state_changes import state_changes

pytestmark = pytest.mark.slow

SCREENS = pytest.mark.parametrize("size", [(1280, 720), (390, 844)], ids=["laptop", "phone"])
LONG = "\n".join(f"Step {number}: we check the order and write back." for number in range(60))


def ids(page):
    return page.locator(".case .title b").all_inner_texts()


def fits(page, size):
    return page.evaluate("document.documentElement.scrollWidth") <= size[0]


def model(request):
    """With the new prompt, it misroutes ticket 1 and is rude in ticket 2."""
    if request.body["model"] == "judge":
        rude = "Not our problem" in request.prompt
        return {"reasoning": "It is rude." if rude else "It is kind.", "verdict": "incorrect" if rude else "correct"}
    number, is_new = int(re.search(r"\d+", request.prompt)[0]), "new" in request.body["messages"][0]["content"]
    reply = ("Not our problem" if is_new and number == 2 else "Thank you") + (f".\n{LONG}" if number == 2 else ".")
    team = "sales" if is_new and number == 1 else "billing"
    return Answer({"team": team, "reply": reply, "confidence": 0.9}, input_tokens=200 if is_new else 100)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The folder of a chat target's runs with a judge: `old`, `new`, their comparison, and the matrix `both`."""
    project = Project(tmp_path_factory.mktemp("chat"))
    rows = [
        {"id": f"t{n}", "input": f"Ticket {n} from the café", "expected": {"team": "billing"}, "tenant": "az"[n % 2]}
        for n in range(24)
    ]
    project.write("cases.jsonl", "\n".join(map(json.dumps, rows)))
    routing = {"type": "match", "output": "team", "expected": "team"}
    skills = {
        "routing": {"graders": [routing], "confidence": "confidence", "gate": {"slices": {"tenant": 0.95}}},
        "tone": {"graders": [{"type": "judge", "output": "reply", "rubric": "It is kind."}], "gate": {"min": 0.5}},
    }

    def output_of(*arguments):  # in a process of its own, since Playwright keeps an event loop running in this one
        return project.start(*arguments).communicate()[0]

    with ModelServer(model) as server, pytest.MonkeyPatch.context() as patch:
        for name in ("EVALS_DATABASE_URL", "DAGSTER_HOME"):
            patch.delenv(name, raising=False)
        patch.setenv("EVALS_HOME", str(project.root / ".evals"))
        patch.setenv("OPENAI_API_KEY", "made-up-key")
        price = {"input": 1, "output": 1}
        targets = {name: {"chat": server.spec("openai") | {"system": name, "price": price}} for name in ("old", "new")}
        for name, target in targets.items():
            tiers = {"prime": {"dataset": "cases.jsonl", "variants": {"robustness": True}}}
            judge = server.spec("openai") | {"model": "judge"}
            project.configure(target=target, judge=judge, skills=skills, tiers=tiers, matrix=targets)
            assert f"run {name}" in output_of("run", "--job-id", name)
        assert "compare.html" in output_of("compare", "old", "new")
        assert "matrix.html" in output_of("matrix", "--job-id", "both")
    return project.root / ".evals" / "runs"


@SCREENS
def test_the_first_screen_has_the_verdict_and_five_figures_with_their_change(visit, runs, size):
    page = visit(name=runs / "new/report.html", size=size)
    figures = {each.locator("h2").inner_text(): each for each in page.locator(".figure").all()}
    assert list(figures) == ["Accuracy", "Calibration error", "Robustness", "Cost", "Latency"]
    assert page.inner_text("#verdict") == "FAIL" and fits(page, size)
    for each in figures.values():
        assert each.bounding_box()["y"] + each.bounding_box()["height"] <= size[1]
        assert "is better" in each.inner_text() and each.locator("circle").count() == 2
    assert re.search(r"95.8%\s+▼ worse, was 100%", figures["Accuracy"].inner_text())
    assert re.search(r"\$0.000205\s+▲ worse, was \$0.000105", figures["Cost"].inner_text())
    assert page.locator("#cases").bounding_box()["y"] < page.locator("#skills").bounding_box()["y"]
    assert [each.locator("circle.fail").count() for each in page.locator("#trend figure").all()[:2]] == [1, 0]
    assert page.locator("#slices .fail").all_inner_texts() == ["0.917 [0.646, 0.985] n=12, under its floor of 0.95"]
    page.click("#slices a")
    assert ids(page)[0] == "t1" and page.input_value("#group") == "tenant: z"


@SCREENS
def test_a_changed_case_shows_both_outputs_and_a_long_one_appears_once(visit, runs, size):
    for file in ("report.html", "compare.html"):
        page = visit(name=runs / "new" / file, size=size)
        page.click("text=2 now fail")
        assert ids(page) == ["t1", "t2"]
        assert page.locator(".glimpse del").all_inner_texts() == ["billing", "Thank you"]
        assert page.locator(".glimpse ins").all_inner_texts() == ["sales", "Not our problem"]
        page.click(".case >> nth=1 >> summary")
        assert page.inner_text(".case[open]").count("Step 59") == 2  # before, and now
        folded = page.locator(".case[open]").bounding_box()["height"]
        page.click("text=/Show all .* characters/")
        assert page.locator(".case[open]").bounding_box()["height"] > folded + 500 and fits(page, size)


@SCREENS
def test_the_matrix_sets_the_differing_outputs_side_by_side(visit, runs, size):
    page = visit(name=runs / "both/matrix.html", size=size)
    assert ids(page)[:2] == ["t1", "t2"] and page.inner_text("#found").startswith("2 of 2 cases")
    assert page.locator(".case >> nth=0 >> mark").all_inner_texts() == ["billing", "sales"] and fits(page, size)
    page.click(".case > summary")
    page.click(".whole >> text=new")
    assert page.inner_text("#verdict") == "FAIL" and page.inner_text(".case[open] b") == "t1"


@pytest.fixture(scope="module")
def large(report_of):
    """5,000 cases. The last is wrong in both skills, and its id is a part of other ids and inputs."""
    cases = [Case(id=f"c1-{n}", input=f"about c1, order {n}", expected={"a": "x", "b": "y"}) for n in range(4998)]
    cases += [Case(id=name, input="Crème brûlée for Søren", expected={"a": "x", "b": "y"}) for name in ("é &#?", "c1")]
    outputs = {"c1": {"a": "wrong a", "b": "wrong b"}} | {f"c1-{n}": {"a": "", "b": ""} for n in range(40)}
    trials = [
        Trial(case_id=case.id, trial=0, status="completed", output=outputs.get(case.id, case.expected))
        for case in cases
    ]
    skills = {name: {"graders": [{"type": "match", "output": name, "expected": name}]} for name in "ab"}
    return report_of(cases, trials, skills)


@SCREENS
def test_a_case_among_thousands_can_be_found_and_sent(visit, large, size):
    page = visit(large, size=size)
    page.fill("#search", "soren CREME")
    assert ids(page) == ["c1", "é &#?"]
    page.fill("#search", "c1")
    assert ids(page)[0] == "c1"
    page.select_option("#skill", "b")
    assert page.inner_text(".case .actual") == "actual wrong b"
    page.click(".case > summary")

    page.reload()
    assert (page.input_value("#search"), page.input_value("#skill")) == ("c1", "b")
    assert page.inner_text(".case[open] b") == "c1"
    page.go_back()
    assert page.locator(".case[open]").count() == 0
    page.go_back()
    assert page.inner_text(".case .actual") == "actual wrong a"
    page.go_back()
    assert page.input_value("#search") == "" and page.inner_text("#found").startswith("5,000 of 5,000 cases")

    page.fill("#search", "é &#?")
    page.click(".case > summary")
    sent = visit(name="report.html" + page.get_attribute(".share a", "href"), size=size)
    assert sent.inner_text(".case[open] b") == "é &#?" and fits(sent, size)
    assert 0 <= sent.locator(".case[open]").bounding_box()["y"] < size[1] / 2
    assert "no case gone" in visit(name="report.html#cases?case=gone").inner_text("#missing")


@SCREENS
def test_a_traceback_the_step_that_broke_a_rule_and_the_changed_state_can_be_read(visit, report_of, size):
    steps = []
    for name in ("renew", "wipe_loan", "mail"):
        steps.append(Message(role="assistant", tool_calls=(ToolCall(id=name, name=name, arguments={"loan": 2}),)))
        steps.append(Message(role="tool", text="done", call_id=name))
    before, after = {"due": "<b>May</b>", "shelf": "untouched"}, {"due": "<b>June</b>", "shelf": "untouched"}
    left_behind = {"transcript": tuple(steps), "state": after, "state_changes": state_changes(before, after)}
    traceback = f'Traceback (most recent call last):\n  File "desk.py", line 9, in <module>\n    {"x" * 200}\nKeyError'
    trials = [
        Trial(case_id="rule", trial=0, status="completed", output="Renewed.", **left_behind),
        Trial(case_id="crash", trial=0, status="crashed", error="KeyError", traceback=traceback),
    ]
    skills = {"conduct": {"graders": [{"type": "tools", "forbidden": "wipe_*"}]}}
    report = report_of([Case(id=trial.case_id, input="?") for trial in trials], trials, skills)

    def beside(page, label):
        return page.locator(f".case[open] dt:text-is('{label}') + dd")

    page = visit(report, "report.html#cases?case=rule", size)
    calls = beside(page, "tool call")
    assert ["broke conduct/tools" in text for text in calls.all_inner_texts()] == [False, True, False]
    first, marked, last = calls.evaluate_all("all => all.map(each => getComputedStyle(each).backgroundColor)")
    assert first == last != marked
    assert beside(page, "state before").inner_text().split() == ["<b>May</b>", "due"]
    assert beside(page, "state after").inner_text().split() == ["<b>June</b>", "due"]
    assert "untouched" not in page.inner_text(".case[open]") and fits(page, size)

    page = visit(name="report.html#cases?case=crash", size=size)
    assert beside(page, "traceback").is_visible() and beside(page, "traceback").inner_text() == traceback
    assert fits(page, size)
