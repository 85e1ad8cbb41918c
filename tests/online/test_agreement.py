import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.online.agreement import agreement, calibrate
from eval_assets.support.equality import same


def test_agreement_raises_confidence_and_disagreement_sends_to_review():
    merged = agreement(
        {"name": "ANNA  Berg", "id": {"no": "L1"}, "sex": "F"}, '{"name": "anna berg", "id": {"no": "L7"}}'
    )
    assert {name: (each.signal, each.confidence) for name, each in merged.fields.items()} == {
        "name": ("agree", 0.85),
        "sex": ("single", 0.68),
        "id.no": ("disagree", 0.34),
    }
    assert (merged.fields["id.no"].value, merged.fields["id.no"].other, merged.review) == ("L1", "L7", True)
    assert all(each.heuristic for each in merged.fields.values())
    assert not agreement("billing", "Billing").review
    assert agreement({"n": 1}, '```json\n{"n": 1}\n```').fields["n"].signal == "agree"
    assert agreement({"total": None}, {"total": " "}).review


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        (12.5, "12.50", True),
        (1, 1.0, True),
        (True, "true", True),
        (["a", 1], '["A", 1]', True),
        ("007", "7", False),
        ("007", 7, False),
        ("12.50", "12.5", True),
        (-5, 5, False),
        (True, 1, False),
        (None, "None", False),
        (10**20, 10**20 + 1, False),
    ],
)
def test_what_counts_as_the_same(one, other, equal):
    assert same(one, other) is same(other, one) is equal
    if one is not None:
        assert agreement({"n": one}, {"n": other}).review is not equal


outputs = st.dictionaries(st.sampled_from("abc"), st.none() | st.integers(0, 2) | st.text(max_size=2))


@given(outputs, outputs, st.floats(0, 1))
def test_no_heuristic_passes_the_cap_and_the_order_changes_no_signal(first, second, cap):
    forth, back = agreement(first, second, cap=cap).fields, agreement(second, first, cap=cap).fields
    assert all(each.confidence <= cap and each.signal == back[name].signal for name, each in forth.items())


def test_labels_replace_the_heuristic_only_where_there_are_enough():
    calibration = calibrate([("a", "a", "a")] * 97 + [("a", "a", "b")] + [("a", "b", "a")] * 29 + [("a", "b", None)])
    agreed, differed = (agreement("x", other, calibration=calibration).fields["output"] for other in "xy")
    assert (agreed.confidence, agreed.heuristic, agreed.labels) == (pytest.approx(0.98), False, 98)
    assert (differed.confidence, differed.heuristic) == (0.34, True)
