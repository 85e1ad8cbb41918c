import asyncio
import io
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from rich.console import Console

from eval_assets.graders import Grading
from eval_assets.metrics.rules import Gates, Rules, Skill
from eval_assets.model import Case, Finding, Message, Results, Run, ToolCall, Trial, Variant
from eval_assets.reports import Report, write_reports
from eval_assets.reports.changes import case_changes
from eval_assets.steps.scorecard import build_scorecard

HOSTILE = (
    "[bold red]x[/nope] \x1b[2J\x1b]0;t\x07 \x00\x0b\ufffe\x9b\u2028\u202e ]]> "
    "</script><!--<script>window.hit=1</script>"
    '<img src=x onerror="window.hit=1"> ![i](http://127.0.0.1/i) [l](http://127.0.0.1/l) www.example.test '
    "@octocat #123 GH-7 a|b a\\|b `tick` ``` **b** _i_ ~~s~~ &amp; :smile: {{ 7*7 }}\n# heading\n\n| x |"
)


def _grade(rules, cases, trials):
    async def grade():
        by_id = {case.id: case for case in cases}
        async with Grading(None, None) as grading:
            return [
                await grading.grade(planned, by_id[trial.case_id], trial)
                for trial in trials
                for planned in rules.plan.planned_grades(by_id[trial.case_id])
                if trial.status == "completed" or (trial.status == "crashed" and planned.grader.safety)
            ]

    # Playwright keeps an event loop running in the main thread.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, grade()).result()


def _report(
    cases, trials, skills=None, *, floor=0.5, gates=None, k=1, grades=None, baseline=None, validation=None,
    findings=(), history=(), before=None, **run,
):  # fmt: skip
    """A report through the real graders and the real scoring. `before` is a report to take as the baseline."""
    baseline = before.outcomes if before else baseline
    skills = skills or {"routing": {"graders": [{"type": "classification"}], "gate": {"min": floor}}}
    rules = Rules({name: Skill.model_validate(skill) for name, skill in skills.items()}, Gates(**gates or {}))
    facts = {
        "eval_run_id": "run-1",
        "tier": "prime",
        "started": datetime(2026, 3, 1, tzinfo=UTC),
        "dataset": "prime.csv",
        "target": "agent:handle",
        "commit": "c0ffee" * 6 + "c0de",
        **{f"{name}_digest": f"{name}0digest" for name in ("dataset", "target", "graders", "config")},
    }
    results = Results(
        run=Run(trials=k, **facts | run),
        cases=cases,
        trials=trials,
        grades=_grade(rules, cases, trials) if grades is None else grades,
    )
    judges = [grader for skill in rules.skills.values() for grader in skill.graders if grader.uses_judge]
    validations = {grader.digest(None): validation for grader in judges if validation}
    card, outcomes = build_scorecard(results, rules, baseline=baseline, validations=validations, findings=findings)
    if before is None:
        return Report(card, outcomes, results, baseline, history)
    earlier = before.results.by_case
    changes = case_changes(
        results,
        outcomes,
        baseline,
        card.regression.flips,
        lambda ids: {case: [each.trial for each in earlier[case]] for case in ids},
    )
    return Report(card, outcomes, results, baseline, history, changes)


def _lettered(letters, *, marks=None, **options):
    """By case id, a letter a trial: passed, failed, crashed or never reached. `marks` are further fields of cases."""
    marks = marks or {}
    cases = [
        Case(**{"id": name, "input": f"question of {name}", "expected": "billing", **marks.get(name, {})})
        for name in letters
    ]
    made = {
        "p": {"status": "completed", "output": "billing", "latency": 0.2},
        "f": {"status": "completed", "output": "sales", "latency": 0.4},
        "c": {"status": "crashed", "error": "KeyError: 'team'"},
    }
    trials = [
        Trial(case_id=name, trial=number, **made[letter])
        for name, each in letters.items()
        for number, letter in enumerate(each)
        if letter != "n"
    ]
    return _report(cases, trials, **options)


def _printed(draw, *, width=80, terminal=False):
    console = Console(file=io.StringIO(), width=width, force_terminal=terminal, color_system=None)
    draw(console)
    return console.file.getvalue()


@pytest.fixture(scope="session")
def report_of():
    return _report


@pytest.fixture(scope="session")
def lettered():
    return _lettered


@pytest.fixture(scope="session")
def printed():
    return _printed


@pytest.fixture(scope="session")
def hostile_text():
    return HOSTILE


@pytest.fixture(scope="session")
def hostile():
    """A failing run with the same awkward text wherever a user or a model can write."""
    text = HOSTILE
    skills = {"routing": {"graders": [{"type": "classification"}], "gate": {"min": 1, "slices": {"tenant": 1}}}}
    transcript = (
        Message(role="assistant", text=text, tool_calls=(ToolCall(id="1", name=text, arguments={text: text}),)),
        Message(role="tool", text=text, call_id="1"),
    )
    cases = [
        Case(id=text, input={text: text}, expected=text, tenant=text, tags=(text,), source=text, reason=text),
        Case(id="@crash", input=text, expected="a"),
        Case(id="v", input=text, expected="a", variant=Variant(of="@crash", family="robustness", name=text)),
    ]
    trials = [
        Trial(case_id=text, trial=0, status="completed", output=f"not {text}", transcript=transcript, version=text),
        Trial(case_id="@crash", trial=0, status="crashed", error=text),
    ]
    findings = [Finding(name="duplicates", passed=False, blocking=False, message=text)]
    return _report(cases, trials, skills, findings=findings, dataset=text, target=text, branch=text, eval_run_id=text)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report offline. Any script error, refusal by the page's policy or request fails the test."""
    context, trouble = browser.new_context(offline=True), []

    def visit(report=None, name="report.html", size=(1280, 720)):
        if report:
            write_reports(report, tmp_path)
        page = context.new_page()
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
        file, mark, place = str(name).partition("#")
        page.goto((tmp_path / file).as_uri() + mark + place)
        return page

    yield visit
    context.close()
    assert trouble == []
