"""Running a part of a tier, and debugging one case."""

import os
import pty
import select

import pytest
from helpers.project import wait_for

import eval_assets
from eval_assets.config import load_project
from eval_assets.errors import BadInput
from eval_assets.regression import baseline_store
from eval_assets.reports import rerun
from eval_assets.reports.cases import Casebook
from eval_assets.reports.stored import stored_report

TAGGED = """\
id,input,expected.team,expected.word,tags,tenant
a,ops one,ops,,refunds,acme
b,it two,it,,refunds,zeta
c,ops three,ops,three,login,acme
d,it four,it,four,,zeta
"""
SKILLS = {
    "routing": {
        "graders": [{"type": "match", "expected": "team"}],
        "gate": {"min": 0.9, "slices": {"tenant:zeta": 0.9}},
    },
    "echo": {"graders": [{"type": "includes", "expected": "word", "negate": True}], "gate": {"min": 0.9}},
}


@pytest.fixture
def tagged(project):
    project.write("cases.csv", TAGGED)
    project.configure(skills=SKILLS)
    return project


def called(project):
    cases = sorted({call.split()[0] for call in project.calls()})
    (project.root / "calls.log").unlink()
    return cases


@pytest.mark.slow
def test_the_options_pick_cases_and_narrow_each_other(tagged):
    for options, cases in [
        ({"cases": ["d", "a"]}, ["a", "d"]),
        ({"tags": ["refunds", "login"]}, ["a", "b", "c"]),
        ({"tags": ["refunds"], "cases": ["b", "c"]}, ["b"]),
        ({"tags": ["login", "refunds"], "limit": 2}, ["a", "b"]),
    ]:
        card = tagged.evaluate(**options)
        assert called(tagged) == cases
        assert card.run.ad_hoc and (card.cases, card.run.selection.whole_cases) == (len(cases), 4)


def test_a_skill_or_a_slice_with_no_case_in_the_part_is_left_out(tagged):
    card = tagged.evaluate(cases=["a"], job_id="part")
    assert (card.verdict, list(card.skills)) == ("pass", ["routing"])
    assert "routing_slices" not in {gate.name for gate in card.gates}
    assert tagged.evaluate(regrade="part").verdict == "pass"
    assert "routing_slices" in {gate.name for gate in tagged.evaluate(cases=["b"]).gates}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cases": ["A"]}, "no case 'A'. Did you mean 'a'"),
        ({"tags": ["refund"]}, "Did you mean 'refunds'"),
        ({"tags": ["login"], "cases": ["a"]}, "no case of cases.csv fits all of: --case a --tag login"),
        ({"failed": True}, "no finished run"),
    ],
)
def test_a_choice_of_nothing_is_refused_before_any_call(tagged, options, message):
    with pytest.raises(BadInput, match=message):
        tagged.evaluate(**options)
    assert tagged.calls() == []


def test_an_empty_list_does_not_mean_every_case(project):
    with pytest.raises(BadInput, match="cases is empty"):
        eval_assets.run(project.config, cases=[])


def test_a_case_brings_its_variants(project):
    project.configure(tiers={"prime": {"dataset": "cases.csv", "variants": {"robustness": True}}})
    card = project.evaluate(cases=["c1"])
    original, *variants = called(project)
    assert original == "c1" and variants and all(each.startswith("c1~") for each in variants)
    assert card.skills["routing"].robustness.score.n == 1
    project.evaluate(cases=variants[:1])
    assert called(project) == ["c1", variants[0]]


@pytest.mark.slow
def test_a_part_meets_its_own_cases_in_the_baseline_and_never_moves_it(project):
    project.commit()
    project.evaluate(job_id="base", baseline_action="record")
    card = project.evaluate(limit=3)
    assert (card.verdict, card.regression.compared, card.regression.left_out) == ("pass", 3, [])
    assert baseline_store.current(load_project(project.config).store, "prime").eval_run_id == "base"
    with pytest.raises(BadInput, match="ad hoc"):
        project.evaluate(limit=3, baseline_action="record")
    project.write("agent.py", "def handle(input): return 'ops'")
    assert project.evaluate(cases=["c0", "c1"]).regression.cases == ["c1"]


@pytest.mark.slow
def test_failed_keeps_to_the_cases_of_the_newest_whole_run(project):
    right = (project.root / "agent.py").read_text()
    project.write("agent.py", "def handle(input): return 'ops'")
    project.evaluate()
    project.write("agent.py", right)
    project.evaluate(cases=["c0"])
    called(project)
    for _ in range(2):
        project.evaluate(failed=True)
        assert called(project) == ["c1", "c3", "c5", "c7", "c9"]
    project.evaluate()
    with pytest.raises(BadInput, match="every case passed"):
        project.evaluate(failed=True)


@pytest.mark.slow
def test_breakpoint_stops_in_the_target_with_no_time_out_and_no_bar(project, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    project.write("agent.py", "def handle(input):\n    breakpoint()\n    return input.split()[0]\n")
    project.configure(limits={"timeout": 0.2})
    ours, theirs = pty.openpty()
    process = project.start("run", "--case", "c1", stdin=theirs, stdout=theirs, stderr=theirs)
    screen = b""

    def shows(text):
        nonlocal screen
        while select.select([ours], [], [], 0)[0]:
            screen += os.read(ours, 65536)
        return text in screen

    try:
        wait_for(lambda: shows(b"(Pdb)"))
        os.write(ours, b"__import__('time').sleep(0.5) or input.upper()\n")
        wait_for(lambda: shows(b"IT REQUEST 1"))
        os.write(ours, b"continue\n")
        wait_for(lambda: shows(b"Partial run: 1 of 10"))
        assert process.wait() == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
    assert b"0/1" not in screen


@pytest.mark.parametrize("options", [{"cases": ["c1"]}, {"limit": 1}])
def test_a_case_that_is_too_slow_does_not_pass_by_being_run_alone(project, options):
    project.write("agent.py", "import time\ndef handle(input):\n    time.sleep(0.1)\n    return input.split()[0]\n")
    project.configure(limits={"timeout": 0.05})
    card = project.evaluate(**options)
    assert (card.verdict, card.trials.crashed) == ("fail", 1)
    assert eval_assets.results(card, project.config).trials["error"][0].startswith("timed out after 0.05 s")


@pytest.mark.slow
def test_failed_does_not_call_a_case_fixed_for_luck_or_for_another_label(project):
    def now_fixed(**options):
        card = project.evaluate(failed=True, **options)
        return rerun.now_fixed(Casebook(stored_report(load_project(project.config).store, card.eval_run_id)))

    code = """
    from eval_assets import Unreached
    def handle(input, ctx):
        is_later = ctx.eval_run_id != "first"
        if input == "down" and is_later: raise Unreached("down")
        return "yes" if (input == "mended" and is_later) or (input == "flaky" and (is_later or ctx.trial)) else "no"
    """
    project.write("agent.py", code)
    rows = "".join(f"{name},{name},yes\n" for name in ("mended", "flaky", "down", "wrong", "edited", "blank"))
    project.write("cases.csv", "id,input,expected\n" + rows)
    project.evaluate(job_id="first", trials=2)
    project.write(
        "cases.csv", "id,input,expected\n" + rows.replace("edited,yes", "edited,no").replace("blank,yes", "blank,")
    )
    assert now_fixed() == (
        "Now fixed: 1 of the 6 cases that did not pass in run first. Still not passing: wrong. Not measured: down. "
        "No longer failing, but with other labels or graders: edited, blank. "
        "Passing, but flaky before (--trials 5 would tell): flaky."
    )
    assert now_fixed(trials=5).startswith("Now fixed: 2 of the 6")
    project.configure(skills={"routing": {"graders": [{"type": "includes"}], "gate": {"min": 0.8}}})
    assert now_fixed().startswith("Now fixed: 0 of the 6")


def test_show_and_compare_say_that_a_run_is_partial(project):
    project.write("agent.py", "def handle(input): return 'ops'")
    project.evaluate(job_id="whole")
    project.evaluate(job_id="part", cases=["c0", "c2"])
    text = project.cli("compare", "whole", "part", "--out", "out").out
    for each in (text, (project.root / "out/compare.html").read_text()):
        assert "Run part is partial: 2 of 10 cases" in each and "on other cases" in each
        assert "0.500 better" not in each and "gone or changed" not in each
    assert project.cli("compare", "whole", "whole").out.endswith("Run whole's own verdict is fail.\n")
    assert "left out 'c1'. Run whole had all the cases." in project.cli("show", "part", "--case", "c1").err
    assert "partial" in repr(eval_assets.results("part", project.config))


@pytest.mark.slow
def test_a_case_that_was_never_reached_is_not_called_fixed(project):
    code = """
    from eval_assets import Unreached
    def handle(input, ctx):
        if ctx.case_id < "c5" and ctx.eval_run_id == "first": raise Unreached("down")
        return input.split()[0]
    """
    project.write("agent.py", code)
    project.evaluate(job_id="first")
    stored = eval_assets.results("first", project.config)
    assert not stored
    with pytest.raises(AssertionError, match="inconclusive"):
        eval_assets.assert_passed(stored)
    said = " ".join(project.cli("run", "--failed").out.split())
    assert "Now fixed: 0 of the 5 cases" in said and "Passing, but not measured before: c0" in said
