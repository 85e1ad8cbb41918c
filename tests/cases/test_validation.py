import gc
import logging

import pytest

from eval_assets.cases import CHECKS, expectations, validate
from eval_assets.model import Case, Turn


def failures(*rows, min_cases=1, labels=None, should_not=()):
    cases = [
        Case(**{"id": str(line), "input": f"text {line}", "source": f"a.csv line {line}", **row})
        for line, row in enumerate(rows, 2)
    ]
    findings = validate(cases, min_cases=min_cases, labels=labels or {}, should_not=should_not)
    assert [(finding.name, finding.blocking) for finding in findings] == list(CHECKS.items())
    return {finding.name: finding.message for finding in findings if not finding.passed}


def test_a_sound_dataset_passes_in_silence(capfd):
    rows = {"expected": {"team": "ops"}}, {"expected": {"team": "None"}}, {"input": 0}
    assert failures(*rows, min_cases=3, labels={"routing": "team"}, should_not=["team"]) == {}
    assert capfd.readouterr() == ("", "")
    assert gc.isenabled()


def test_too_few_cases_are_counted():
    assert "2 cases found" in failures({}, {}, min_cases=3)["enough_cases"]
    empty = failures(min_cases=0, labels={"routing": None})
    assert "0 cases found" in empty["enough_cases"]
    assert "labels_present" in empty


def test_faults_name_rows_and_quote_no_cell():
    same = {"id": "SECRET", "input": "SECRET", "expected": "SECRET", "source": "a.csv line 2, from SECRET"}
    found = failures(
        same,
        {**same, "source": "a.csv line 3"},
        {"input": "SECRET ", "expected": "SECRET too"},
        {"input": {"subject": None, "body": " "}},
        {"input": [{"role": "user", "content": ""}]},
        should_not=[None],
    )
    assert "a.csv line 2 and a.csv line 3." in found["unique_ids"]
    assert "a.csv line 2 and a.csv line 3." in found["no_duplicates"]
    assert "a.csv line 3 and a.csv line 4." in found["no_conflicting_labels"]
    assert "a.csv line 5; a.csv line 6." in found["no_empty_input"]
    assert "has_should_not_cases" in found
    assert "SECRET" not in str(found)


@pytest.mark.slow
@pytest.mark.parametrize("early", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_process_of_its_own_finds_the_same(monkeypatch, early):
    rows = {"id": "a"}, {"input": " "}, {"id": "a", "expected": {"team": "ops"}}
    asked = {"min_cases": 4, "labels": {"routing": "team", "tone": "tone"}}
    here = failures(*rows, **asked)
    if early:
        expectations.start_early()
    else:
        monkeypatch.setattr(expectations, "_OWN_PROCESS_FROM", 3)
    monkeypatch.setattr(expectations, "_validate", None)
    assert failures(*rows, **asked) == here
    assert set(here) == {name for name, blocking in CHECKS.items() if blocking}


def test_a_misspelt_label_gets_the_nearest_name():
    message = failures({"expected": {"team": "ops"}}, labels={"skills.routing.graders[0]": "taem"})["labels_present"]
    assert "skills.routing.graders[0]" in message
    assert "Did you mean 'expected.team'?" in message


def test_a_label_in_a_later_turn_counts():
    assert failures({"turns": (Turn(input="b", expected={"team": "ops"}),)}, labels={"routing": "team"}) == {}


def test_labels_that_agree_or_add_to_each_other_do_not_conflict():
    rows = [{"input": "a", "expected": label} for label in ({"x": ["p", "q"]}, {"x": ["Q", "p"], "y": "1"}, None)]
    assert failures(*rows, {"input": "a", "expected": {"x": "r"}, "turns": (Turn(input="b"),)}) == {}


@pytest.mark.parametrize(
    ("label", "should_not", "warned"),
    [
        ([], [None], False),
        ("Out of scope", [None], False),
        ("chat", [None], True),
        ("chat", {None: ["chat"]}, False),
        (None, [None], True),
        (None, {None: [None]}, False),
    ],
)
def test_should_not_cases(label, should_not, warned):
    assert bool(failures({"expected": "refund"}, {"expected": label}, should_not=should_not)) == warned


def test_a_long_list_of_rows_is_cut_short():
    assert failures(*[{"input": ""}] * 500)["no_empty_input"].endswith("line 11 and 490 more. Fill it in.")


def test_no_cell_reaches_a_log_even_at_debug_level(caplog, capfd):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "great_expectations")
    row = {"id": "SECRET", "input": "SECRET", "expected": {"team": "SECRET"}}
    assert set(failures(row, row, labels={"routing": "team"})) == {"unique_ids", "no_duplicates"}
    assert "SECRET" not in caplog.text + "".join(capfd.readouterr())


@pytest.mark.parametrize("column", ["input", "absent"])
def test_an_expectation_that_cannot_be_evaluated_is_an_error_that_quotes_no_cell(column, caplog):
    suite = {"mean": {"type": "expect_column_mean_to_be_between", "kwargs": {"column": column, "min_value": 1}}}
    with pytest.raises(RuntimeError, match="expect_column_mean_to_be_between could not be evaluated") as raised:
        expectations.run_suite(suite, {"input": ["SECRET"]})
    assert "SECRET" not in str(raised.value) + caplog.text


def test_odd_inputs_are_told_apart():
    inputs = ["a\0b", "a\0c", "half \ud83d", "half \ud83e", 1, "1", 1.5, True, {"a": 1}, '{"a": 1}', 10**30]
    assert failures(*({"input": each} for each in inputs)) == {}
    assert set(failures({"input": {"a": 1, "b": 2}}, {"input": {"b": 2, "a": 1}})) == {"no_duplicates"}
