import json
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eval_assets.errors import BadInput
from eval_assets.model import Case, Trial, Variant
from eval_assets.model.outcomes import Outcomes
from eval_assets.model.scorecard import Scorecard
from eval_assets.reports import print_matrix, write_matrix, write_reports
from eval_assets.reports.cases import Casebook
from eval_assets.reports.junit import junit

FILES = {"scorecard.json", "trials.jsonl", "junit.xml", "report.md", "report.html"}


def rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def xml_of(report):
    return ElementTree.fromstring("".join(junit(Casebook(report))))


def test_each_planned_trial_has_a_line_and_extra_ones_have_their_own_file(lettered, tmp_path):
    report = lettered({"a": "pf", "b": "cn", "c": "nn", "d": "ppff"}, k=2)
    write_reports(report, tmp_path)
    lines = rows(tmp_path / "trials.jsonl")
    assert len(lines) == report.card.trials.planned == 8
    assert "".join(line["skills"]["routing"][0] for line in lines) == "pfcuuupp"
    assert [line["status"] for line in lines[1:4]] == ["completed", "crashed", "unreached"]
    assert lines[1].items() >= {"case_id": "a", "trial": 1, "input": "question of a", "output": "sales"}.items()
    assert lines[1]["grades"][0].items() >= {"status": "failed", "expected": "billing", "actual": "sales"}.items()
    assert [(line["case_id"], line["trial"]) for line in rows(tmp_path / "extra_trials.jsonl")] == [("d", 2), ("d", 3)]
    assert Scorecard.model_validate_json((tmp_path / "scorecard.json").read_text()) == report.card

    write_reports(lettered({"a": "p"}), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == FILES


def test_scikit_learn_finds_the_scorecards_figures_in_the_lines(report_of, tmp_path):
    from sklearn.metrics import accuracy_score, f1_score

    variant = Variant(of="0", family="robustness", name="lower_case")
    cases = [Case(id=str(n), input="?", expected="abc"[n % 3]) for n in range(40)]
    cases.append(Case(id="v", input="?", expected="a", variant=variant))
    trials = [
        Trial(case_id=case.id, trial=0, status="completed", output="abcacbb"[n % 7]) for n, case in enumerate(cases)
    ]
    report = report_of(cases, trials, {"intent": {"graders": [{"type": "classification"}], "metric": "f1"}})
    write_reports(report, tmp_path)
    *lines, last = rows(tmp_path / "trials.jsonl")
    assert last["variant"] == {"of": "0", "family": "robustness", "name": "lower_case"}
    assert {line["variant"] for line in lines} == {None}
    expected, given = ([line[key] for line in lines] for key in ("expected", "output"))
    skill = report.card.skills["intent"]
    assert accuracy_score(expected, given) == pytest.approx(skill.pass_rate.value)
    assert f1_score(expected, given, average="macro") == pytest.approx(skill.score.value)


def test_awkward_text_survives_json_and_keeps_xml_well_formed(hostile, hostile_text, tmp_path):
    write_reports(hostile, tmp_path)
    lines = rows(tmp_path / "trials.jsonl")
    assert [line["case_id"] for line in lines] == [hostile_text, "@crash", "v"]
    assert lines[0]["transcript"][0]["tool_calls"][0]["arguments"] == {hostile_text: hostile_text}
    names = [test.get("name") for test in ElementTree.parse(tmp_path / "junit.xml").iter("testcase")]
    assert any("\\x1b[2J" in name and "</script>" in name for name in names)


@pytest.mark.slow
def test_half_a_surrogate_pair_does_not_stop_the_reports(project):
    project.write("cases.jsonl", '{"input": "a \\ud83d", "expected": "x"}\n{"input": "b", "expected": "\\ud83d"}')
    project.write("agent.py", "def handle(input): return 'cut \\ud83d' if input == 'b' else getattr(input, '\\ud83d')")
    assert project.cli("cases.jsonl", "--out", "out").code == 1
    assert len(rows(project.root / "out/trials.jsonl")) == 2
    assert {path.name for path in (project.root / "out").iterdir()} == FILES


def test_a_failed_write_leaves_no_part_of_a_file_and_no_stale_scorecard(lettered, tmp_path):
    report = lettered({"a": "p", "b": "p"})
    write_reports(report, tmp_path)
    before = (tmp_path / "trials.jsonl").read_text()
    trials = [report.results.trials[0], replace(report.results.trials[1], output=object())]
    with pytest.raises(ValueError, match="Unable to serialize"):
        write_reports(replace(report, results=replace(report.results, trials=trials)), tmp_path)
    assert (tmp_path / "trials.jsonl").read_text() == before
    assert {path.name for path in tmp_path.iterdir()} == FILES - {"scorecard.json"}


def test_a_folder_that_is_a_file_is_the_users_mistake(lettered, tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(BadInput, match=r"cannot write .*out.*--out"):
        write_reports(lettered({"a": "p"}), tmp_path / "out")


@settings(max_examples=40)
@given(st.lists(st.text("pppfcn", min_size=2, max_size=2), min_size=1, max_size=6), st.sampled_from([0, 0.5, 1]))
def test_junit_is_red_exactly_when_the_verdict_is(lettered, letters, floor):
    report = lettered({f"case{n}": each for n, each in enumerate(letters)}, k=2, floor=floor)
    root = xml_of(report)
    failures, errors = root.findall(".//failure"), root.findall(".//error")
    assert report.card.verdict == ("fail" if failures else "inconclusive" if errors else "pass")
    for suite in (root, *root):
        for total, element in {
            "tests": "testcase",
            "failures": "failure",
            "errors": "error",
            "skipped": "skipped",
        }.items():
            assert int(suite.get(total)) == len(suite.findall(f".//{element}"))
    for n, each in enumerate(letters):
        assert (len(root.find(f".//testcase[@name='case{n}']")) == 0) == (each == "pp")


@pytest.mark.parametrize(("floor", "element"), [(0.5, "skipped"), (0.9, "failure")])
def test_a_wrong_answer_is_a_junit_failure_only_behind_a_failed_gate(lettered, floor, element):
    (found,) = xml_of(lettered({"a": "p", "b": "f"}, floor=floor)).find(".//testcase[@name='b']")
    assert found.tag == element
    assert found.get("message").startswith("failed in routing")
    assert "expected: billing\n  actual: sales" in found.text


@pytest.mark.parametrize("letters", ["n", "c"])
def test_a_run_in_which_nothing_completed_has_all_its_files(lettered, tmp_path, letters):
    write_reports(lettered({"a": letters}), tmp_path)
    assert "| latency | not measured: no completed trial was timed |" in (tmp_path / "report.md").read_text()
    assert {path.name for path in tmp_path.iterdir()} == FILES


def test_the_matrix_ranks_by_mean_win_rate(lettered, printed, tmp_path):
    right = {"weak": 5, "strong one": 9, "strong/two": 9}
    reports = {name: lettered({str(n): "pf"[n >= k] for n in range(10)}) for name, k in right.items()}
    cards = {name: report.card for name, report in reports.items()}
    write_matrix(cards, reports, tmp_path)
    targets = json.loads((tmp_path / "matrix.json").read_text())["targets"]
    rates = [(name, each["mean_win_rate"]["value"]) for name, each in targets.items()]
    assert rates == [("strong one", 0.75), ("strong/two", 0.75), ("weak", 0)]
    page = (tmp_path / "matrix.html").read_text()
    assert 'href="./strong%20one/report.html"' in page
    assert "Not measured for strong one, strong/two, weak." in page
    assert "weak        PASS     0.000 n=1" in printed(lambda console: print_matrix(cards, console))


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, eval_assets.reports; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"dagster", "sqlalchemy", "jinja2", "numpy", "eval_assets.store", "eval_assets.graders"} & set(loaded)


@pytest.fixture
def variant_within_threshold(report_of):
    """A case and its variant, which both fail one of two graders and still reach the skill's threshold."""
    graders = [{"type": "match"}, {"type": "regex", "pattern": "please"}]
    variant = Variant(of="a", family="robustness", name="lower_case")
    cases = [Case(id="a", input="?", expected="yes"), Case(id="v", input="?", expected="yes", variant=variant)]
    trials = [Trial(case_id=case.id, trial=0, status="completed", output="yes") for case in cases]
    return report_of(cases, trials, {"s": {"graders": graders, "threshold": 0.5, "gate": {"min_robustness": 1}}})


def test_junit_passes_a_variant_that_reaches_its_skills_threshold(variant_within_threshold):
    report = variant_within_threshold
    assert report.card.verdict == "pass"
    stored = Outcomes.model_validate_json(report.outcomes.model_dump_json())
    assert list(xml_of(replace(report, outcomes=stored)).find(".//testcase[@name='v']")) == []


def test_a_variant_of_an_older_run_is_listed_by_its_grades(variant_within_threshold):
    older = variant_within_threshold.outcomes.model_copy(update={"format": 1, "variants": None})
    test = xml_of(replace(variant_within_threshold, outcomes=older)).find(".//testcase[@name='v']")
    assert test.find("skipped").get("message") == "failed in s; does not change the verdict"
