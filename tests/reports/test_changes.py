"""Outputs before and after, the trend, and what a trial keeps for debugging."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import eval_assets
from eval_assets.config import load_project
from eval_assets.github.shared_store import read_shared
from eval_assets.model import Case, Message, ToolCall, Trial, Usage
from eval_assets.reports import print_case, print_comparison, print_matrix, story, summary
from eval_assets.reports.cases import Casebook
from eval_assets.reports.differences import compare_outputs, mark_words, shortened
from eval_assets.reports.frames import StoredRun
from eval_assets.reports.html import page_of
from eval_assets.reports.markdown import markdown
from eval_assets.reports.stored import runs_quoting, stored_report
from eval_assets.reports.trends import key_figures
from eval_assets.store import runs
from eval_assets.targets.state_changes import state_changes

ALWAYS_OPS = "def handle(input): return 'ops'"


def answer(output, case_id="a", **fields):
    return Trial(case_id=case_id, trial=0, status="completed", output=output, **fields)


@given(*[st.text("ab é。日\n\t,", max_size=30)] * 2)
def test_marked_texts_are_whole_and_are_marked_only_if_they_differ(before, after):
    sides = mark_words(before, after)
    assert ["".join(side) for side in sides] == [before, after]
    assert any(piece for side in sides for piece in side[1::2]) == (before != after)


def test_a_difference_is_marked_by_field_and_by_word():
    before, after = '{"team": "it", "note": {"text": "in two days"}, "old": 1}', {"note": {"text": "in ten days"}}
    fields = {each.name: each for each in compare_outputs([answer(before), answer(after | {"team": "it"})])}
    assert [name for name, each in fields.items() if each.differs] == ["note.text", "old"]
    assert fields["note.text"].sides == [["in ", "two", " days"], ["in ", "ten", " days"]]
    assert mark_words("返金します", "返品します")[1] == ["返", "品", "します"]
    assert mark_words("owes 10.50", "owes 10.75")[1] == ["owes ", "10.75", ""]
    assert mark_words("team: it.", "crashed: no.")[1] == ["", "crashed: no.", ""]


def test_outputs_with_no_field_in_common_are_shown_whole():
    crash = Trial(case_id="a", trial=0, status="crashed", error="timed out")
    for other, text in ((crash, "crashed: timed out"), (answer("Sorry."), "Sorry."), (answer({"e": 5}), '{"e": 5}')):
        (field,) = compare_outputs([answer(dict.fromkeys("abcd", 1)), other])
        assert ["".join(side) for side in field.sides] == ['{"a": 1, "b": 1, "c": 1, "d": 1}', text]


def test_a_late_difference_in_a_long_text_is_still_shown():
    _, after = mark_words("word " * 50_000 + "yes", "word " * 50_000 + "no")
    assert shortened(after, 100)[1] == "no"


def test_each_kind_of_change_is_listed(lettered, printed):
    before = lettered({"same": "ppp", "shaky": "ppp", "worse": "ppp", "better": "fff", "lost": "ppp"}, k=3)
    now = lettered({"same": "ppp", "shaky": "pfp", "worse": "ccc", "better": "ppp", "lost": "nnn"}, k=3, before=before)
    kinds = {case: change.kind for case, change in now.changes.items()}
    assert kinds == {"worse": "now fails", "shaky": "became flaky", "better": "now passes"}
    text = printed(lambda console: print_comparison(before.card, now, console))
    assert "shaky  became flaky; routing: passed 3 of 3 before, 2 of 3 now\n    before  [-billing-]\n" in text
    assert "{+crashed: KeyError: 'team'+}" in text


def test_markdown_marks_the_difference_and_quotes_nothing_from_production(lettered):
    marks = {"sampled": {"stratum": "representative"}, "promoted": {"source_id": "7"}}
    for cases, quoted in ((["own"], True), (list(marks), False)):
        before = lettered(dict.fromkeys(cases, "p"), marks=marks)
        text = markdown(Casebook(lettered(dict.fromkeys(cases, "f"), marks=marks, before=before)))
        assert "now fails since run run-1" in text
        assert ("before: ~~`billing`~~\n  - now: **`sales`**" in text) == quoted
        assert ("billing" in text or "sales" in text) == quoted


def test_only_outputs_of_written_cases_leave_the_shared_store(project):
    rows = [{"id": "own", "input": "ops a", "expected": "ops"}]
    rows.append({"id": "promoted", "input": "it b", "expected": "it", "source_id": "7"})
    project.write("cases.jsonl", "\n".join(map(json.dumps, rows)))
    project.configure(tiers={"prime": {"dataset": "cases.jsonl"}})
    project.evaluate(baseline_action="record")
    assert list(read_shared(load_project(project.config).store, "prime").outputs) == ["own"]


@pytest.mark.slow
def test_failed_ends_with_what_is_fixed_and_shows_it_before_and_after(project):
    project.write("agent.py", ALWAYS_OPS)
    project.evaluate(job_id="first")
    project.write("agent.py", "def handle(input): return 'it' if '9' not in input else 'hr'")
    text = project.cli("run", "--failed", "--job-id", "second").out
    assert "Partial run: 5 of 10 cases." in text and "before  [-ops-]\n    now     {+it+}" in text
    assert text.endswith("Now fixed: 4 of the 5 cases that did not pass in run first. Still not passing: c9.\n")
    shown = project.cli("show", "second", "--case", "c9").out
    assert "{+hr+}" in shown and shown.endswith("report.html#cases?case=c9\n")
    assert runs_quoting(load_project(project.config).store, {"first"}) == {"second"}


@pytest.mark.slow
def test_a_baseline_file_from_elsewhere_gives_results_and_no_outputs(project):
    project.configure(tiers={"prime": {"dataset": "cases.csv", "baseline": "baseline.json"}})
    project.evaluate(job_id="base", baseline_action="record")
    file = project.root / "baseline.json"
    file.write_text(file.read_text().replace('"base"', '"elsewhere"'))
    project.write("agent.py", ALWAYS_OPS)
    card = project.evaluate()
    change = stored_report(load_project(project.config).store, card.eval_run_id).changes["c1"]
    assert (change.kind, change.before) == ("broken", None)
    assert "does not have" in next(story.since(change)).aside


def test_the_trend_has_each_night_once_in_date_order_and_no_ad_hoc_run(project, lettered):
    store = load_project(project.config).store
    nights = [("03", False), ("01", False), ("02", False), ("02", False), ("05", False), *[("03", True)] * 4]
    for minute, (day, ad_hoc) in enumerate([*nights, ("04", False)]):
        started = datetime(2026, 4, 1, 0, minute, tzinfo=UTC)
        report = lettered(
            {"a": "p"}, eval_run_id=f"r{minute}", partition=f"2026-03-{day}", started=started, ad_hoc=ad_hoc
        )
        runs.create(store, report.card.run, [], None)
        runs.finish(store, report.card, report.outcomes, None)
    assert [card.eval_run_id for card in runs.history(store, report.card.run, limit=3)] == ["r1", "r3", "r0"]


def test_a_few_unknown_costs_do_not_hide_the_known_ones(report_of, printed):
    cases = [Case(id=name, input="?", expected="x") for name in "abc"]
    trials = [answer("x", name, usage=Usage(usd=0.25), spent_usd=0.25) for name in "ab"] + [answer("x", "c")]
    report = report_of(cases, trials)
    (row,) = (row for row in summary.metric_rows(report.card) if row.metric == "cost")
    assert row.figure.text == "$0.50 for 2 of 3 trials, $0.25 a trial; the cost of 1 is unknown"
    assert report.card.cost.usd is None and "spent at least $0.50" in summary.spending(report.card)
    cost = key_figures(report)[3]
    assert (cost.now.value, cost.now.n) == (0.25, 2) and "unknown for 1 trial" in cost.basis()
    assert StoredRun(report).scores.query("metric == 'cost per trial'")[["value", "n"]].values.tolist() == [[0.25, 2]]
    text = printed(lambda console: print_matrix({"one": report.card, "two": report.card}, console))
    assert "$0.25 n=2" in text and "one: the cost of 1 of 3 trials is unknown" in text


def test_the_first_screen_takes_what_was_not_measured_for_neither_a_gain_nor_a_fail(lettered):
    before = lettered({"a": "p", "b": "p", "c": "f", "d": "f"}, eval_run_id="before")
    report = lettered({"a": "p", "b": "p", "c": "c", "d": "n"}, history=[before.card])
    assert "1 of 4 cases did not pass. 1 of 4 cases could not be fully measured." in page_of(report)
    assert key_figures(report)[4].basis() == "p95, on 2 trials; 1 more crashed or timed out"
    accuracy = key_figures(lettered({"a": "p", "b": "p", "c": "n", "d": "n"}, history=[before.card]))[0]
    assert (accuracy.now.value, accuracy.change().text) == (1, "was 50%; unmeasured trials may be why")


def test_a_crash_keeps_its_traceback_without_secrets(project, monkeypatch, printed):
    monkeypatch.setenv("SHOP_API_KEY", "made-up-key-8842211")
    code = "import os\ndef look_up(): raise KeyError(os.environ['SHOP_API_KEY'])\ndef handle(input): return look_up()"
    project.write("agent.py", code)
    card = project.evaluate(limit=1, out="out")
    results = stored_report(load_project(project.config).store, card.eval_run_id).results
    text = printed(lambda console: print_case(results, results.cases[0], card, console))
    page = (project.root / "out" / "report.html").read_text()
    assert 'File "agent.py", line 3, in handle' in text and "line 2, in look_up" in page
    assert "8842211" not in text + page and "python_calls" not in text


@pytest.mark.parametrize(
    ("grader", "marked"),
    [
        ({"type": "tools", "forbidden": "refund"}, [1]),
        ({"type": "tool_order", "order": ["find", "mail", "refund"]}, [1]),
        ({"type": "steps", "max": 2}, [2]),
        ({"type": "tool_arguments", "tool": "*", "argument": "path", "forbidden": "vault"}, [2]),
        ({"type": "untouched", "files": ["vault.txt"]}, [2]),
        ({"type": "untouched", "secrets": [{"text": "result of refund"}]}, [1]),
        ({"type": "tools", "forbidden": "delete"}, []),
    ],
)
def test_the_step_that_broke_the_rule_is_marked(report_of, grader, marked):
    steps = []
    for name, path in (("find", "a.txt"), ("refund", "b.txt"), ("mail", "vault.txt")):
        steps.append(Message(role="assistant", tool_calls=(ToolCall(id=name, name=name, arguments={"path": path}),)))
        steps.append(Message(role="tool", text=f"result of {name}", call_id=name))
    case, trial = Case(id="a", input="?"), answer("done", transcript=tuple(steps))
    report = report_of([case], [trial], {"conduct": {"graders": [grader]}})
    calls = [each for each in story.events(case, trial, report.results.grades) if each.label == "tool call"]
    assert [at for at, each in enumerate(calls) if each.tone == "fail"] == marked
    assert all(calls[at].aside.startswith("broke conduct/") for at in marked)


def test_the_final_state_shows_what_changed(project):
    project.write("seed.sql", "CREATE TABLE t (id, status); INSERT INTO t VALUES (1, 'open'), (2, 'open');")
    code = """
    def handle(input, ctx):
        if ctx.case_id == "c1":
            ctx.environment.db.execute("UPDATE t SET status = 'paid' WHERE id = 2")
            (ctx.environment.folder / "note.txt").write_text("done")
        return input.split()[0]
    """
    project.write("agent.py", code)
    project.configure(target={"python": "agent:handle", "environment": {"sqlite": "seed.sql", "folder": True}})
    card = project.evaluate(limit=3)
    results = stored_report(load_project(project.config).store, card.eval_run_id).results
    told = [[each[:2] for each in story.events(case, *results.by_case[case.id][0])][1:] for case in results.cases]
    assert told[0] == told[2] == [("final state", "nothing changed")]
    assert told[1] == [
        ("state added", "done"),
        ("state before", "INSERT INTO \"t\" VALUES(2,'open');"),
        ("state after", "INSERT INTO \"t\" VALUES(2,'paid');"),
    ]


def test_a_state_with_many_changes_says_how_many_are_left_out():
    assert state_changes({}, {str(n): n for n in range(60)})[-1].after == "and 10 more changes"


def test_results_are_flat_frames_that_reproduce_the_score(project):
    code = """
    from eval_assets import Unreached
    def handle(input):
        if "8" in input: raise Unreached("down")
        if "9" in input: raise KeyError("x")
        return {"team": "ops", "more": {"sure": 0.5}}
    """
    project.write("agent.py", code)
    project.configure(skills={"routing": {"graders": [{"type": "match", "output": "team"}], "gate": {"min": 0.1}}})
    card = project.evaluate(job_id="run")
    found = eval_assets.results("run", project.config)
    trials = found.trials.set_index("case_id")
    assert len(trials) == 10 and trials.loc["c0", "output.more.sure"] == 0.5
    assert trials["passed.routing"].isna().tolist() == [False] * 8 + [True, False]
    assert trials["usd"].isna().all() and len(found.grades) == 8 and found.grades["passed"].sum() == 4
    score = found.scores.query("skill == 'routing' and metric == 'pass rate'").iloc[0]
    assert (score["value"], score["n"]) == (pytest.approx(4 / 9), 9)
    assert trials.query("in_score")["passed.routing"].mean() == pytest.approx(card.skills["routing"].score.value)


def test_a_run_with_no_grades_has_an_empty_frame_with_its_columns(lettered):
    grades = StoredRun(lettered({"a": "c"})).grades
    assert grades.empty and {"case_id", "skill", "passed", "score"} <= set(grades.columns)


def test_a_scorecard_displays_as_tables_in_which_text_stays_text(hostile):
    shown = hostile.card._repr_html_()
    assert shown.count("<table>") == 3 and "routing" in shown
    assert "<script" not in shown and "<img" not in shown
