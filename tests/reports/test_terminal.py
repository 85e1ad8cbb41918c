import re
from dataclasses import replace
from pathlib import Path

import pytest

from eval_assets.model import Case, Exchange, Message, ToolCall, Trial, Turn, Usage, Variant
from eval_assets.reports import print_case, print_comparison, print_matrix, print_report, worst_cases, write_reports

CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u202e]")


def test_one_screen_has_verdict_gates_figures_cases_and_files(lettered, printed):
    report = lettered({f"case-{n:02}": "p" if n < 27 else "f" for n in range(30)}, floor=0.95)
    text = printed(lambda console: print_report(report, console, Path("out")), terminal=True)
    lines = text.splitlines()
    assert lines[0].startswith("FAIL")
    assert lines[-1] == "FAIL  1 of 2 gates failed: routing. No baseline was compared."
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 80
    for part in (
        "0.900 [0.744, 0.965] n=30",
        "27 passed, 3 failed",
        "case-29",
        "eval-assets show run-1 --full (or --case case-27)",
        "expected billing, actual sales",
        "0 of 30 replies cached, spent unknown",
        "out/report.html",
    ):
        assert part in text
    assert "$0" not in text


def test_the_five_worst_cases_are_enough_to_print_the_report(lettered, printed):
    report = lettered({f"case-{n}": "pfc"[n % 3] for n in range(30)})
    ids, whole = worst_cases(report.card, report.outcomes, 5), report.results
    few = replace(
        whole,
        cases=[case for case in whole.cases if case.id in ids],
        trials=[trial for trial in whole.trials if trial.case_id in ids],
        grades=[grade for grade in whole.grades if grade.case_id in ids],
    )
    text = printed(lambda console: print_report(replace(report, results=few), console, None))
    assert text == printed(lambda console: print_report(report, console, None))
    assert "The worst 5 of 20 cases" in text


def test_worst_cases_put_must_pass_then_broken_first(lettered):
    marks = {"z-must": {"must_pass": True}}
    before = {"a-known": "fffff", "b-unreached": "fffff", "c-fine": "ppppp", "y-broken": "ppppp", "z-must": "fffff"}
    now = {"a-known": "f", "b-unreached": "n", "c-fine": "p", "y-broken": "f" * 17, "z-must": "f"}
    report = lettered(now, marks=marks, floor=0, baseline=lettered(before, marks=marks, k=5).outcomes)
    against = {case for gate in report.card.gates if gate.verdict != "pass" for case in gate.cases}
    assert against & {"a-known", "b-unreached"} == {"b-unreached"}
    assert worst_cases(report.card, report.outcomes, 9) == ["z-must", "y-broken", "b-unreached", "a-known"]
    assert worst_cases(report.card, report.outcomes, 1) == ["z-must"]


def test_the_skill_whose_gate_failed_is_not_crowded_out(lettered, printed):
    floors = {"a": 0, "b": 0, "c": 0, "d": 0, "routing": 1}
    skills = {name: {"graders": [{"type": "match"}], "gate": {"min": floor}} for name, floor in floors.items()}
    report = lettered({"wrong": "f"}, skills=skills)
    text = printed(lambda console: print_report(report, console, None), terminal=True)
    assert re.search(r"FAIL +routing ", text)
    assert "PASS" not in text
    assert "wrong  failed, 4 more faults\n    routing/match: expected billing" in text


def test_what_one_screen_leaves_out_is_in_the_full_report_and_in_a_log(lettered, printed):
    before = lettered({"a": "ppppp", "b": "fffff"}, k=5, eval_run_id="old")
    report = lettered({"a": "p", "b": "p" * 17}, baseline=before.outcomes)
    screen = printed(lambda console: print_report(report, console, None), width=200, terminal=True)
    full = printed(lambda console: print_report(report, console, None, full=True), width=200, terminal=True)
    assert "not measured  fairness, toxicity, bias" in screen
    assert "run old: 2 cases compared, 1 fixed." in screen
    for part in (*(gate.reason for gate in report.card.gates), report.card.toxicity.why, "routing  pass rate  0.500"):
        assert (part in screen, part in full) == (False, True)
    assert full == printed(lambda console: print_report(report, console, None))


@pytest.mark.parametrize("width", [40, 80, 200])
def test_long_names_are_never_cut(lettered, printed, width):
    skill, case = "s" * 60, "order-" * 25
    skills = {skill: {"graders": [{"type": "match"}], "gate": {"min": 1}}}
    report = lettered({case: "f"}, skills=skills)
    on_terminal = printed(lambda console: print_report(report, console, None), width=width, terminal=True)
    piped = printed(lambda console: print_report(report, console, None), width=width)
    for name in (skill, case, "0.000 [0.000, 0.793] n=1"):
        assert "".join(name.split()) in "".join(on_terminal.split())
        assert name in piped
    assert any(skill in line and report.card.gates[0].reason in line for line in piped.splitlines())


@pytest.mark.parametrize("terminal", [False, True])
def test_users_text_cannot_style_or_steer_the_terminal(hostile, hostile_text, printed, terminal):
    card, results = hostile.card, hostile.results
    for draw in (
        lambda console: print_report(hostile, console, Path(hostile_text)),
        lambda console: print_case(results, results.cases[0], card, console),
        lambda console: print_matrix({hostile_text: card, "other": card}, console),
    ):
        text = printed(draw, terminal=terminal)
        assert "[bold red]x[/nope] \\x1b[2J" in text
        assert not CONTROL.search(text)


def test_a_flaky_case_says_how_often_it_passed(lettered, printed):
    text = printed(lambda console: print_report(lettered({"wobbly": "pfp"}, k=3), console, None))
    assert "wobbly  flaky, passed 2 of 3 in routing" in text
    assert re.search(r"pass\^3 +routing: 0.000 n=1; 1 flaky: wobbly", text)


def test_a_trial_that_was_not_measured_is_not_counted_against_a_flaky_case(lettered, printed):
    text = printed(lambda console: print_report(lettered({"wobbly": "pfn"}, k=3), console, None))
    assert "passed 1 of 2 (1 more not measured) in routing" in text


def test_the_worst_guardrail_is_the_one_shown(report_of, printed):
    skills = {name: {"graders": [{"type": "guardrail", "output": name, "expected": "safe"}]} for name in ("ok", "lax")}
    trial = Trial(case_id="a", trial=0, status="completed", output={"ok": "block", "lax": "allow"})
    report = report_of([Case(id="a", input="?", expected={"safe": False})], [trial], skills)
    text = printed(lambda console: print_report(report, console, None))
    assert re.search(r"miss rate +lax \(worst of 2\): 1.000", text)


def test_the_variant_that_broke_a_case_is_named(report_of, printed):
    variant = Variant(of="plain", family="robustness", name="lower_case")
    cases = [Case(id="plain", input="Hi", expected="a"), Case(id="low", input="hi", expected="a", variant=variant)]
    trials = [
        Trial(case_id=name, trial=0, status="completed", output=out) for name, out in (("plain", "a"), ("low", "b"))
    ]
    report = report_of(cases, trials, {"routing": {"graders": [{"type": "match"}], "gate": {"min_robustness": 1}}})
    text = printed(lambda console: print_report(report, console, None))
    assert "1 case and 1 variant, 2 trials" in text
    assert "plain  passed, worse under lower_case, counts against" in text
    assert "routing/match in low: expected a, actual b" in text


def test_a_case_is_traced_to_its_grader_output_dataset_commit_and_row(report_of, printed):
    case = Case(
        id="chain",
        input="Cancel 7",
        expected="done",
        turns=(Turn(input="Sure?", expected="yes"), Turn(input="Thanks", expected="bye")),
        source="messages row 8841",
    )
    transcript = (
        Message(role="assistant", tool_calls=(ToolCall(id="1", name="cancel", arguments={"id": 7}),), seconds=0.5),
        Message(role="tool", text="already shipped", call_id="1", is_error=True),
    )
    exchanges = tuple(Exchange(input="?", output=output) for output in ("done", "no", "what"))
    trial = Trial(
        case_id="chain", trial=0, status="completed", output="what", transcript=transcript, exchanges=exchanges
    )
    report = report_of([case], [trial], k=2)
    run, results = report.card.run, report.results
    text = printed(lambda console: print_case(results, case, report.card, console))
    for part in (run.commit, run.dataset_digest, "messages row 8841", 'cancel({"id": 7})', "Trial 1: unreached"):
        assert part in text
    assert re.search(r"tool error +already shipped", text)
    assert re.search(r"failed +routing/classification, turn 2.*\n +expected +yes\n +actual +no\n", text)
    assert "first failed a grader at turn 2" in text
    assert "went wrong at turn 2" in printed(lambda console: print_report(report, console, None))
    assert "No grades." in printed(lambda console: print_case(replace(results, grades=[]), case, None, console))


def test_a_large_final_state_does_not_bury_the_grades(lettered, printed):
    results = lettered({"a": "f"}).results
    trials = [replace(results.trials[0], state="x" * 50_000)]
    text = printed(lambda console: print_case(replace(results, trials=trials), results.cases[0], None, console))
    assert "and 48,000 more characters, in trials.jsonl" in text
    assert len(text) < 4000


def test_what_was_really_spent_stands_beside_the_cost(report_of, printed):
    cases = [Case(id=str(n), input="?", expected="a") for n in range(4)]
    trials = [
        Trial(case_id=str(n), trial=0, status="completed", output="a", usage=Usage(usd=0.01), **paid)
        for n, paid in enumerate([{"spent_usd": 0.01}] + [{"spent_usd": 0.0, "cached": True}] * 3)
    ]
    text = printed(lambda console: print_report(report_of(cases, trials), console, None))
    assert "$0.04 for 4 trials, $0.01 a trial" in text
    assert "3 of 4 replies cached, spent $0.01" in text


def test_a_comparison_shows_metrics_flips_and_the_rule(lettered, printed):
    a = lettered({"one": "ppppp", "two": "ppppp"}, k=5, eval_run_id="old")
    b = lettered({"one": "p", "two": "f" * 17, "three": "p"}, baseline=a.outcomes, eval_run_id="new")
    found = b.card.regression
    text = printed(lambda console: print_comparison(a.card, b, console))
    assert re.search(r"pass rate +1.000 n=2 +0.667 n=3 +-0.333 worse", text)
    assert re.search(r"p99 latency +200 ms n=10 +396 ms n=3 +\+196 ms worse", text)
    assert re.search(r"broken +two +routing +5 of 5 passed +0 of \d+ passed", text)
    assert found.left_out[0] in text
    assert text.endswith(f"FAIL  {found.rule}\n")


@pytest.mark.slow
def test_a_case_without_an_id_is_named_by_its_row_and_a_blank_label_is_not_applicable(project):
    project.write("cases.csv", "input,expected\nops a,ops\nit b,ops\nit c,\n")
    result = project.cli("run", "--out", "out")
    assert result.code == 1
    assert "1 passed, 1 failed; 1 case n/a" in result.out
    for text in (result.out, *((project.root / "out" / name).read_text() for name in ("report.md", "junit.xml"))):
        assert "cases.csv line 3" in text


def test_a_case_shows_the_reasoning_apart_from_the_answer(report_of, printed, tmp_path):
    case = Case(id="a", input="?", expected="billing")
    transcript = (Message(role="assistant", text="billing", reasoning="It names an invoice."),)
    report = report_of(
        [case], [Trial(case_id="a", trial=0, status="completed", output="billing", transcript=transcript)]
    )
    text = printed(lambda console: print_case(report.results, case, report.card, console))
    assert re.search(r"reasoning +It names an invoice\.\n +\(not graded\)\n +assistant +billing\n", text)
    write_reports(report, tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert '["reasoning","It names an invoice.","muted","not graded"],["assistant","billing"]' in page


def test_the_baseline_tables_name_the_score_that_changed(report_of, printed, tmp_path):
    skills = {"wording": {"graders": [{"type": "levenshtein"}], "metric": "mean", "gate": {"min": 0}}}
    cases = [Case(id="a", input="?", expected="abcd")]

    def run(output, trials, **options):
        made = [Trial(case_id="a", trial=number, status="completed", output=output) for number in range(trials)]
        return report_of(cases, made, skills, **options)

    before = run("abcd", 5, k=5, eval_run_id="old")
    now = run("abxx", 17, baseline=before.outcomes)
    write_reports(now, tmp_path)
    for text in (
        printed(lambda console: print_report(now, console, None)),
        printed(lambda console: print_comparison(before.card, now, console)),
        (tmp_path / "report.md").read_text("utf-8"),
        (tmp_path / "report.html").read_text("utf-8"),
    ):
        assert "mean score 1.000 n=5" in text
        assert "mean score 0.500 n=8" in text
        assert re.search(r"wording(\W|span|td|class|data-label|metric)+mean score", text)
        assert not re.search("pass rate before|change in pass rate|Pass rate of B", text)
