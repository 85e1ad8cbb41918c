import csv
from collections import defaultdict

import pytest
from helpers.llmbar import counts, published
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from eval_assets.metrics.agreement import corrected, kappa, pairwise_validation, validation
from eval_assets.model.scorecard import Measure


@pytest.fixture(scope="module")
def llmbar(public_data):
    rows = defaultdict(list)
    for row in csv.DictReader((public_data / "llmbar/verdicts.csv").read_text().splitlines()):
        sides = tuple(int(row[key]) if row[key] else None for key in ("label", "winner_original", "winner_swapped"))
        rows[f"{row['subset']}/{row['judge']}/{row['prompt']}"].append(sides)
    return rows


def test_llmbar_gives_the_published_counts_in_all_configurations(llmbar, public_data):
    assert len(llmbar) == 136
    assert {key: counts(rows) for key, rows in llmbar.items()}.items() <= published(public_data).items()


def test_gpt4_on_natural_is_accepted_and_chatgpt_on_neighbor_rejected(llmbar):
    good, bad = llmbar["Natural/GPT-4/Vanilla"], llmbar["Neighbor/ChatGPT/Vanilla"]
    assert kappa((one, other) for _, one, other in good if one and other).value == pytest.approx(0.897709, abs=1e-6)
    assert (pairwise_validation(good).status, pairwise_validation(good).swap_consistency.value) == ("validated", 0.95)
    assert (pairwise_validation(bad).status, pairwise_validation(bad).agreement.value) == ("failed", 7 / 134)
    one_order = [validation((label == 1, first and first == 1) for label, first, _ in rows) for rows in (good, bad)]
    assert [each.status for each in one_order] == ["validated", "failed"]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc"))))
def test_kappa_is_scikit_learns(pairs):
    pairs = [("a", "a"), ("b", "b"), *pairs]
    found = kappa(pairs)
    assert found.value == pytest.approx(cohen_kappa_score(*zip(*pairs, strict=True)))
    assert -1 <= found.low < found.value <= found.high <= 1


def test_kappa_without_variety_has_no_value():
    assert (kappa([]).value, kappa([(1, 1)] * 5).value) == (None, None)


def test_validation_needs_enough_judged_labels_in_each_class():
    found = validation([(True, True)] * 50 + [(False, False)] * 14 + [(False, None)] * 9)
    assert (found.status, found.no_verdict, found.specificity.n) == ("not_validated", 9, 14)
    assert validation([], min_labels=0).status == "not_validated"


def test_a_kappa_of_exactly_the_floor_passes_and_a_judge_that_always_says_yes_fails():
    found = validation([(True, True)] * 16 + [(True, False)] * 4 + [(False, False)] * 16 + [(False, True)] * 4)
    assert (found.status, found.sensitivity.value, found.specificity.value) == ("validated", 0.8, 0.8)
    assert validation([(True, True)] * 80 + [(False, True)] * 15).status == "failed"


def test_rogan_gladen_vector():
    found = corrected(Measure(value=0.4, n=1000), Measure(value=0.9, n=200), Measure(value=0.7, n=200))
    assert (found.value, found.low, found.high) == pytest.approx((0.1667, 0.0564, 0.2627), abs=5e-5)


def test_a_corrected_rate_stays_a_rate_and_needs_a_judge_better_than_chance():
    assert corrected(Measure(value=1, n=30), Measure(value=0.9, n=20), Measure(value=0.9, n=20)).value == 1
    assert corrected(Measure(value=1, n=30), Measure(value=1, n=20), Measure(value=0, n=20)).value is None


def test_labels_of_one_class_cannot_validate_a_judge_but_can_fail_it():
    assert pairwise_validation([(1, 1, 1)] * 32).status == "not_validated"
    assert pairwise_validation([(1, 2, 2)] * 32).reason == "The judge agrees with only 0 of 32 labels."
    assert [validation([(False, True)] * n).status for n in (3, 10)] == ["not_validated", "failed"]
