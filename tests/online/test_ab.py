import random
from dataclasses import replace

import pytest
from pydantic import ValidationError

from eval_assets.errors import BadInput
from eval_assets.model import Trace
from eval_assets.online import Experiment
from eval_assets.online.ab import AbReport, ab


def row(variant, outcome, user=None):
    return Trace(id="r", time=None, source="row 3", user=user, extra={"variant": variant, "outcome": outcome})


def arm(name, good, n):
    return [row(name, index < good) for index in range(n)]


def failed(report):
    return [finding.name for finding in report.findings if not finding.passed and finding.name != "effect"]


def test_the_interval_of_two_rates_is_newcombes(redactor):
    report = ab(arm("new", 56, 70) + arm("control", 48, 80), Experiment(), redactor)
    effect = report.effects["new"]
    figures = (effect.difference.value, effect.difference.low, effect.difference.high)
    assert figures == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)
    assert (report.verdict, effect.result, report.unit, failed(report)) == ("pass", "better", "row", [])
    assert AbReport.model_validate_json(report.model_dump_json()) == report


def test_three_arms_share_the_error_budget(redactor):
    report = ab(arm("new", 56, 70) + arm("control", 48, 80) + arm("old", 45, 75), Experiment(), redactor)
    by = report.effects["new"].difference
    assert (by.low, by.high) == pytest.approx((0.0309, 0.3515), abs=1e-4)


def test_a_number_for_which_lower_is_better(redactor):
    rows = [row(name, str(base + n % 5)) for name, base in (("A", 10), ("B", 13)) for n in range(50)]
    report = ab(rows, Experiment(split={"A": 1, "B": 1}, higher_is_better=False), redactor)
    effect = report.effects["B"]
    assert (effect.difference.value, effect.result, report.verdict) == (3, "worse", "fail")
    assert effect.difference.high == pytest.approx(3.57, abs=0.01)


def test_many_rows_of_few_users_are_few_units(redactor):
    rows = [row(name, user < good, f"{name}{user}") for name, good in (("a", 4), ("b", 6)) for user in range(10)] * 100
    report = ab(rows, Experiment(), redactor)
    assert (report.unit, report.effects["b"].difference.n, report.effects["b"].result) == ("user", 20, "unclear")


def test_an_a_a_test_with_clustered_rows_is_rarely_called(redactor):
    rng = random.Random(1)
    called = 0
    for _ in range(100):
        users = [(str(n), "ab"[n % 2], rng.betavariate(1, 1), rng.randint(1, 8)) for n in range(80)]
        rows = [row(name, rng.random() < chance, user) for user, name, chance, times in users for _ in range(times)]
        called += ab(rows, Experiment(), redactor).verdict != "inconclusive"
    assert called <= 9


def test_a_split_that_is_not_as_planned_voids_the_effect(redactor):
    rows = arm("control", 450, 900) + arm("new", 90, 100)
    assert ab(rows, Experiment(split={"control": 90, "new": 10}), redactor).effects["new"].result == "better"
    report = ab(rows, Experiment(), redactor)
    assert (report.verdict, report.effects["new"].result, failed(report)) == ("fail", "untrusted", ["split"])


def test_outcomes_missing_from_one_arm_void_the_effect(redactor):
    report = ab(arm("a", 50, 100) + arm("b", 50, 50) + [row("b", None)] * 50, Experiment(), redactor)
    assert (report.effects["b"].result, failed(report)) == ("untrusted", ["outcomes"])


def test_every_row_is_accounted_for(redactor):
    odd = [row("A ", "yes", "both"), row("b", "no", "both"), row("a", " "), row(None, 1), row("c", 1)]
    report = ab(arm("a", 9, 20) + arm("B", 9, 20) + odd, Experiment(split={"a": 1, "b": 1}), redactor)
    assert (report.rows, report.rows_without_variant, report.users_in_several_arms) == (45, 1, 1)
    counts = {name: (each.rows, each.rows_without_outcome, each.outcome.n) for name, each in report.arms.items()}
    assert counts == {"a": (22, 1, 20), "b": (21, 0, 20), "c": (1, 0, 1)}
    assert failed(report) == ["split", "crossover"]


def test_words_as_outcomes_must_be_explained(redactor):
    rows = [row("a", "Resolved"), row("b", "escalated")]
    with pytest.raises(BadInput, match=r"row 3.*experiment\.success"):
        ab(rows, Experiment(), redactor)
    assert ab(rows, Experiment(success=["resolved"]), redactor).effects["b"].difference.value == -1


@pytest.mark.parametrize("rows", [[], arm("a", 5, 9), [row("a", None), row("b", None)]])
def test_nothing_to_compare_is_not_green(redactor, rows):
    report = ab(rows, Experiment(), redactor)
    assert (report.verdict, failed(report)[0]) == ("inconclusive", "traffic")


def test_the_control_must_be_an_arm(redactor):
    with pytest.raises(ValidationError, match="Did you mean 'control'"):
        Experiment(split={"control": 1, "new": 1}, control="contrl")
    with pytest.raises(BadInput, match="no row is in the arm 'old'"):
        ab(arm("a", 1, 2) + arm("b", 1, 2), Experiment(control="old"), redactor)
    assert ab(arm(0, 1, 2) + arm(1.0, 1, 2), Experiment(split={0: 1, 1: 1}, control=1), redactor).control == "1"


def test_the_order_of_the_rows_does_not_choose_the_control(redactor):
    assert ab(arm("new", 20, 100) + arm("old", 80, 100), Experiment(), redactor).verdict == "fail"
    with pytest.raises(BadInput, match="no arm is named like a control"):
        ab(arm("blue", 20, 100) + arm("green", 80, 100), Experiment(), redactor)


@pytest.mark.parametrize(("errors", "verdict"), [(15, "fail"), (1, "pass")])
def test_an_arm_with_better_outcomes_fails_if_it_has_more_errors(redactor, errors, verdict):
    new = [replace(each, error="timeout") if at < errors else each for at, each in enumerate(arm("new", 56, 70))]
    report = ab(new + arm("control", 48, 80), Experiment(), redactor)
    assert (report.verdict, report.effects["new"].result) == (verdict, "better")
    assert (f"in {errors} of 70 units, against 0 of 80" in report.findings[-1].message) == (verdict == "fail")
