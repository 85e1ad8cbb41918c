"""A tier's own `expectations`."""

import logging
import subprocess
import sys

import pytest
from helpers.production import add_rows, use_production
from pydantic import ValidationError

from eval_assets.cases import expectations
from eval_assets.cases.team_expectations import Expectation, check_expectations
from eval_assets.config import load_project
from eval_assets.errors import BadInput
from eval_assets.model import Case

LABELS = [{"team": "ops", "total": "12.5", "paid": "true"}, {"team": "SECRET", "total": "7"}, None]
CASES = [
    Case(id=f"c{n}", input=f"text SECRET {n}", expected=label, tenant=tenant, source=f"a.csv line {n + 2}")
    for n, (label, tenant) in enumerate(zip(LABELS, ["acme", "acme", "bolt"], strict=True))
]
KNOWN_TEAMS = {"type": "expect_column_values_to_be_in_set", "kwargs": {"column": "expected", "value_set": ["ops"]}}


def check(type, cases=CASES, **kwargs):
    (finding,) = check_expectations(
        cases, [Expectation(type=f"expect_{type}", kwargs=kwargs)], {"expected.team": "dept"}
    )
    return finding


def where(column, operator, value):
    return {"type": "comparison", "column": {"name": column}, "operator": operator, "parameter": value}


@pytest.mark.parametrize(
    ("type", "kwargs", "good", "bad"),
    [
        ("column_values_to_be_in_set", {"column": "dept"}, {"value_set": ["ops", "SECRET"]}, {"value_set": ["ops"]}),
        ("column_values_to_be_in_set", {"column": "dept", "value_set": ["ops"]}, {"mostly": 0.5}, {"mostly": 0.6}),
        ("column_values_to_not_match_regex", {"column": "input"}, {"regex": "@"}, {"regex": r"\bSECRET\b"}),
        ("column_values_to_be_between", {"column": "expected.total"}, {"min_value": 0}, {"min_value": 10}),
        ("column_values_to_not_be_in_set", {"column": "expected.total"}, {"value_set": [8]}, {"value_set": [7]}),
        ("column_values_to_not_be_in_set", {"column": "expected.paid"}, {"value_set": [False]}, {"value_set": [True]}),
        ("column_mean_to_be_between", {"column": "expected.total"}, {"max_value": 10}, {"max_value": 9}),
        ("column_value_lengths_to_be_between", {"column": "expected.total"}, {"max_value": 4}, {"max_value": 3}),
        (
            "column_distinct_values_to_equal_set",
            {"column": "tenant"},
            {"value_set": ["acme", "bolt"]},
            {"value_set": ["x"]},
        ),
        (
            "compound_columns_to_be_unique",
            {},
            {"column_list": ["tenant", "id"]},
            {"column_list": ["tenant", "must_pass"]},
        ),
        ("table_row_count_to_be_between", {}, {"min_value": 3}, {"min_value": 4}),
        ("table_columns_to_match_set", {"exact_match": False}, {"column_set": ["tenant"]}, {"column_set": ["tags"]}),
        ("column_to_exist", {"column": "id"}, {}, {"column_index": 2}),
        (
            "column_values_to_be_in_set",
            {"column": "expected.team", "value_set": ["ops"]},
            {"row_condition": where("expected.total", ">", 10)},
            {"row_condition": where("expected.total", ">", 5)},
        ),
        (
            "column_values_to_be_in_set",
            {"column": "id", "value_set": ["c2"], "condition_parser": "pandas"},
            {"row_condition": 'tenant == "bolt"'},
            {"row_condition": 'tenant == "acme"'},
        ),
    ],
)
def test_each_kind_passes_and_fails(type, kwargs, good, bad):
    met, unmet = check(type, **kwargs | good), check(type, **kwargs | bad)
    assert met.passed, met.message
    assert unmet.measured and not unmet.passed and "SECRET" not in unmet.message, unmet.message


def test_a_failure_counts_and_names_its_rows():
    finding = check(
        "column_values_to_be_in_set", column="expected.team", value_set=["ops"], result_format="BOOLEAN_ONLY"
    )
    assert finding.name == "expect_column_values_to_be_in_set_expected_team" and finding.blocking
    assert finding.message.endswith("not met by 1 of 3 cases: a.csv line 3.")


@pytest.mark.parametrize(
    ("kwargs", "cause"),
    [
        ({"column": "expected.teem"}, "Did you mean 'expected.team'"),
        ({"column": "no_such"}, "has a value in `no_such`"),
        ({"column": "tags"}, "has a value in `tags`"),
        ({"column": "id", "row_condition": where("tenant", "==", "nobody")}, "row_condition"),
        ({"column": "id", "row_condition": where("tenent", "==", "acme")}, "Did you mean 'tenant'"),
        ({"column": "expected.team", "row_condition": where("tenant", "==", "bolt")}, "row_condition"),
        ({"column": "id", "cases": []}, "no cases"),
    ],
)
def test_an_expectation_with_nothing_to_judge_does_not_pass(kwargs, cause):
    finding = check("column_values_to_not_be_in_set", value_set=["x"], **kwargs)
    assert not finding.passed and not finding.measured and cause in finding.message


def test_an_error_in_the_library_is_no_pass_and_shows_no_cell(caplog, capfd, recwarn):
    with caplog.at_level(logging.DEBUG):
        findings = [
            check("column_values_to_be_between", column="input", min_value=1),
            check("column_mean_to_be_between", column="input", min_value=1),
            check("column_values_to_match_like_pattern", column="input", like_pattern="%"),
        ]
    assert [(each.passed, each.measured) for each in findings] == [(False, False)] * 3
    assert "SECRET" not in f"{findings} {caplog.text} {capfd.readouterr()} {[str(each) for each in recwarn]}"


def test_a_wrong_definition_is_refused():
    with pytest.raises(BadInput, match="Did you mean 'expect_column_values_to_be_unique'"):
        check("column_values_to_be_uniqe", column="id")
    with pytest.raises(BadInput, match="mostley"):
        check("column_values_to_be_unique", column="id", mostley=0.5)


@pytest.mark.parametrize(
    ("type", "kwargs", "message"),
    [
        ("column_mean_to_be_between", {"min_value": None}, "never fail"),
        ("column_values_to_match_regex", {}, "never fail"),
        ("column_values_to_be_unique", {"mostly": 0}, "never fail"),
        ("column_values_to_not_match_regex", {"regex": "\bword\b"}, "backspace"),
    ],
)
def test_a_definition_that_cannot_fail_is_refused(type, kwargs, message):
    with pytest.raises(ValidationError, match=message):
        check(type, column="id", **kwargs)


def test_each_check_needs_a_name_of_its_own(project):
    for items, message in (([KNOWN_TEAMS] * 2, "its own `name`"), ([KNOWN_TEAMS | {"name": "unique_ids"}], "built-in")):
        project.configure(tiers={"prime": {"dataset": "cases.csv", "expectations": items}})
        with pytest.raises(BadInput, match=message):
            load_project(project.config)


@pytest.mark.slow
def test_suites_share_the_librarys_own_process():
    expectations.start_early()
    (process,) = expectations._started
    with expectations.same_process():
        assert check("column_to_exist", column="id").passed and process.poll() is None
        assert not check("column_values_to_be_unique", column="tenant").passed
    assert process.poll() is not None


@pytest.mark.slow
def test_a_blocking_failure_stops_the_run_and_another_only_warns(project):
    project.configure(tiers={"prime": {"dataset": "cases.csv", "expectations": [KNOWN_TEAMS | {"name": "teams"}]}})
    result = project.cli("--tier", "prime")
    assert result.code == 2 and "teams: not met by 5 of 10 cases: cases.csv line 3" in result.text
    assert project.calls() == []
    saved = KNOWN_TEAMS | {"severity": "warning", "meta": {}, "id": "0a1b"}
    project.configure(tiers={"prime": {"dataset": "cases.csv", "expectations": [saved]}})
    result = project.cli("--tier", "prime")
    assert result.code == 0 and "not met by 5 of 10" in result.text


@pytest.mark.slow
def test_a_sample_of_production_is_checked_even_once_it_is_frozen(project):
    def night(*items):
        use_production(project, tiers={"nightly": {"from_production": {}, "expectations": list(items)}})
        return project.cli("--tier", "nightly", "--date", "2026-03-08")

    assert night(KNOWN_TEAMS).code == 3  # no traffic
    add_rows(project, ["2026-03-08 12:00:00"] * 10)
    assert night(KNOWN_TEAMS).code == 0
    result = night({"type": "expect_column_values_to_match_regex", "kwargs": {"column": "body", "regex": "[0-8]$"}})
    assert result.code == 2 and "1 of 10 cases: messages row 9." in result.text and "ops request" not in result.text


@pytest.mark.parametrize(("type", "regex"), [("regex", "^(a+)+$"), ("regex_list", ["b", "^(a+)+$"])])
def test_a_regex_has_a_time_limit(type, regex, monkeypatch):
    monkeypatch.setattr("eval_assets.support.patterns.SECONDS", 0.05)
    cases = [Case(id="c", input="a" * 60 + "!")]
    found = check(f"column_values_to_not_match_{type}", cases, column="input", **{type: regex})
    assert (found.passed, found.measured, found.blocking) == (False, False, True) and "took more than" in found.message


INTERRUPTED_IMPORT = """
import contextlib, sys
from eval_assets.cases import expectations

def interrupt(frame, event, _):
    if event == "return" and frame.f_code.co_name == "<module>" and frame.f_code.co_filename.endswith("/interfaces.py"):
        if "great_expectations" in frame.f_code.co_filename:
            raise KeyboardInterrupt

check = lambda: expectations.run_suite({"some": expectations.some_value_in("a")}, {"a": [None]})
sys.setprofile(interrupt)
with contextlib.suppress(KeyboardInterrupt):
    print("not interrupted", check())
print(check())
"""


@pytest.mark.slow
def test_a_dataset_is_checked_after_an_interrupt_left_the_library_half_imported():
    ran = subprocess.run([sys.executable, "-c", INTERRUPTED_IMPORT], capture_output=True, text=True)
    assert ran.stdout == "{'some': []}\n", ran.stderr
