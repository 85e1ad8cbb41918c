"""Trying again does not win an approval."""

import pytest
from helpers.project import CASES

from eval_assets.config import RunOptions, load_project
from eval_assets.erasure.removal import Removal
from eval_assets.evaluation import Evaluation
from eval_assets.steps.launch import Launch
from eval_assets.store import open_store, runs


def begin(releases, name, wrong):
    """An attempt that has its trials, and is stopped before any is graded."""
    releases.monkeypatch.setenv("WRONG", wrong)
    evaluation = Evaluation(Launch(load_project(releases.project.config), "release", RunOptions()), name, name)
    evaluation.dataset()
    evaluation.trials()
    return evaluation


@pytest.mark.slow
def test_three_runs_around_the_floor_are_judged_together(releases):
    releases.project.write("cases.csv", "input,expected\n" + "".join(f"ops {n},ops\n" for n in range(180)))
    releases.project.commit()
    runs = {"a": 28, "b": 29, "c": 27}  # 0.844, 0.839 and 0.850
    verdicts = [releases.attempt(name, " ".join(map(str, range(wrong)))) for name, wrong in runs.items()]
    assert verdicts == ["fail", "fail", "pass"]
    shown = releases.project.cli("approved")
    assert shown.code == 1
    assert "pooled with a, b, the gate routing fails: the pass rate is 0.844 on 180 cases" in shown.out
    assert [line.split()[0] for line in shown.out.splitlines()[2:]] == ["a", "b", "c"]
    assert releases.accept().code == 2


@pytest.mark.slow
def test_an_unlucky_failure_is_outweighed_and_a_later_one_withdraws(releases):
    releases.attempt("unlucky", "1 2")
    releases.attempt("good")
    assert releases.standing().reason == "Run good passed on it, also when pooled with unlucky."
    releases.attempt("bad", "1 2 3 4 5")
    assert releases.standing().reason == "Run bad failed on it, which withdrew the approval of run good."
    releases.attempt("again")
    assert not releases.standing()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "is_pooled"),
    [(None, True), ("README.md", True), ("docs/notes.md", True), ("prompt.md", False), ("docs/faq/pay.md", False)],
)
def test_a_new_commit_starts_afresh_only_if_a_relevant_file_changed(releases, file, is_pooled):
    agent = releases.project.root / "agent.py"
    agent.write_text(agent.read_text() + "KNOWLEDGE = os.path.join('docs', 'faq')  # see docs/notes.md\n")
    releases.project.commit()
    releases.attempt("red", "1 2 3")
    if file:
        releases.project.write(file, "Be kind.")
    releases.project.commit()
    releases.attempt("lucky", "1")
    assert releases.standing().approved != is_pooled
    assert len(releases.standing().attempts) == 1 + is_pooled


@pytest.mark.slow
@pytest.mark.parametrize("relevant", [["."], [".", "!VERSION"]])
def test_a_new_version_number_starts_afresh_unless_its_file_is_excluded(releases, relevant):
    config = releases.project.config
    config.write_text(f"{config.read_text()}relevant_files: {relevant}\n")
    for name, wrong in {"red": "1 2 3", "lucky": "1"}.items():
        releases.project.write("VERSION", name)
        releases.project.commit()
        releases.attempt(name, wrong)
    standing = releases.standing()
    failures = [each.eval_run_id for each in standing.earlier_failures]
    assert (standing.approved, failures) == ((False, []) if "!VERSION" in relevant else (True, ["red"]))


@pytest.mark.slow
def test_the_failures_since_the_approval_before_are_listed(releases):
    for name, wrong in {"old": "1 2 3", "first": "", "red": "1 2 3", "second": ""}.items():
        releases.project.write("prompt.md", name)
        releases.project.commit()
        releases.attempt(name, wrong)
    shown = releases.project.cli("approved")
    assert shown.code == 0
    assert [line.split()[0] for line in shown.out.partition("approval before:\n")[2].splitlines()] == ["red"]


@pytest.mark.slow
def test_pruning_forgets_no_attempt(releases):
    releases.attempt("red", "1 2 3")
    assert "it is an attempt at a release" in releases.project.cli("prune", "--older-than", 0).out
    releases.attempt("lucky", "1")
    assert not releases.standing()


@pytest.mark.slow
def test_regrading_a_lucky_run_does_not_count_it_again(releases):
    releases.attempt("red", "1 2 3 4")
    releases.attempt("lucky")
    for number, floor in enumerate(["0.851", "0.852"]):
        releases.monkeypatch.setenv("FLOOR", floor)
        assert releases.attempt(f"copy{number}", regrade="lucky") == "pass"
    assert "pooled with red, the gate routing fails: the pass rate is 0.8 " in releases.standing().reason


def test_a_run_that_was_stopped_before_grading_counts(releases):
    begin(releases, "stopped", "1 2 3")
    assert releases.standing().reason == "Run stopped has not finished."
    releases.attempt("lucky", "1")
    assert "pooled with stopped, the gate routing fails" in releases.standing().reason


@pytest.mark.slow
def test_a_failure_counts_although_the_tree_was_touched_before_it_ended(releases):
    evaluation = begin(releases, "red", "1 2 3")
    note = releases.project.write("note.txt", "")
    evaluation.grades()
    assert evaluation.scorecard()[0].run.why_dirty.startswith("note.txt is uncommitted")
    note.unlink()
    releases.attempt("lucky", "1")
    assert not releases.standing()


@pytest.mark.slow
@pytest.mark.parametrize("skill", [{}, {"metric": "mean"}, {"metric": "f1"}])
@pytest.mark.parametrize(("wrong", "is_approved"), [("", True), ("0 1 2 3", False)])
def test_a_run_that_was_cut_short_counts_with_the_trials_that_it_reached(releases, skill, wrong, is_approved):
    releases.configure({"limits": {"max_calls": "${CALLS:-99}", "concurrency": 1}}, **skill)
    releases.monkeypatch.setenv("CALLS", "4")
    assert releases.attempt("short", wrong) != "pass"
    releases.monkeypatch.delenv("CALLS")
    assert releases.attempt("whole") == "pass"
    assert releases.standing().deciding.review.pooled == ["short"]
    assert releases.standing().approved == is_approved


@pytest.mark.slow
def test_a_case_that_must_pass_has_to_pass_in_every_attempt(releases):
    header, first, *rest = CASES.splitlines()
    releases.project.write("cases.csv", "\n".join([f"{header},must_pass", f"{first},true", *(f"{r}," for r in rest)]))
    releases.project.commit()
    assert (releases.attempt("red", "0"), releases.attempt("lucky")) == ("fail", "pass")
    assert "the gate must_pass fails" in releases.standing().reason


@pytest.mark.slow
def test_a_confirmed_regression_stays_and_a_new_baseline_needs_accepting(releases):
    releases.attempt("base", baseline_action="record")
    releases.project.write("prompt.md", "Be brief.")
    releases.project.commit()
    assert (releases.attempt("red", "1"), releases.attempt("lucky")) == ("fail", "pass")
    assert "run red failed the regression gate" in releases.standing().reason

    releases.attempt("red", "1", baseline_action="accept")
    releases.project.write("prompt.md", "Be briefer.")
    releases.project.commit()
    assert releases.attempt("next", "1") == "pass"
    assert releases.weaker() == [
        "the baseline is worse: routing goes from 1 to 0.9 on 10 cases.",
        "the baseline that it failed against was replaced.",
    ]


@pytest.mark.slow
def test_an_outage_can_be_set_aside_and_that_stays_on_record(releases):
    releases.monkeypatch.setenv("DOWN", "1")
    releases.attempt("outage")
    releases.monkeypatch.delenv("DOWN")
    releases.attempt("good")
    assert not releases.standing()
    assert "Did you mean 'outage'" in releases.accept("--set-aside", "outgae").err
    assert releases.accept("--set-aside", "outage").code == 0
    shown = releases.project.cli("approved")
    assert shown.code == 0 and "set aside by Ada" in shown.out and "as agreed" in shown.out


@pytest.mark.slow
def test_an_attempt_on_other_labels_is_graded_again_by_todays(releases):
    releases.project.write("odd.csv", CASES.replace(",ops\n", ",wrong\n").replace("\nc", "\nother"))
    releases.configure({"dataset": "${FILE:-cases.csv}"})
    releases.monkeypatch.setenv("FILE", "odd.csv")
    assert releases.attempt("odd", "0 2 4 6 8") == "pass"
    releases.monkeypatch.delenv("FILE")
    assert releases.attempt("plain") == "pass"
    assert "the pass rate is 0.75 on 10 cases" in releases.standing().reason


@pytest.mark.slow
def test_erasing_a_case_does_not_take_its_failure_out_of_the_pool(releases):
    releases.project.write("cases.csv", "id,input,expected\n" + "".join(f"c{n},ops {n},ops\n" for n in range(3)))
    releases.project.commit()
    assert releases.attempt("first", "1") == "fail"
    store = open_store(releases.project.root / ".evals")
    Removal(store, "[erased]", cases={runs.get(store, "first").dataset_digest: {"c1"}}).apply()
    assert releases.attempt("second") == "pass"
    assert "when pooled with first, the gate routing fails: the pass rate is 0.833" in releases.standing().reason
    assert releases.weaker() == ["1 case erased from the earlier run, and so not comparable: c1."]
    assert releases.accept().code == 2


@pytest.mark.slow
def test_a_failure_counts_although_its_output_went_to_a_log_in_the_checkout(releases):
    releases.project.write("run.log", "")
    assert releases.attempt("logged", "1 2 3 4 5 6") == "fail"
    assert releases.attempt("lucky") == "pass" and "pooled with logged" in releases.standing().reason
