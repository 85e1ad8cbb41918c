import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.model.scorecard import Measure
from eval_assets.support.table import figure
from eval_assets.support.wording import dollars, number, seconds, shown, side_by_side


@pytest.mark.parametrize(
    ("measure", "text"),
    [
        (Measure(value=0.9, n=30, low=0.7438, high=0.9654), "0.900 [0.744, 0.965] n=30"),
        (Measure(value=0, n=5500), "0.000 n=5,500"),
        (Measure(value=19_999 / 20_000, n=20_000), "0.99995 n=20,000"),
        (Measure(value=-1e-17, n=2), "0.000 n=2"),
        (Measure(why="no case applies"), "not measured: no case applies"),
    ],
)
def test_a_figure_has_its_denominator_or_its_reason(measure, text):
    assert figure(measure) == text


@given(st.floats(1e-8, 1 - 1e-8))
def test_only_a_perfect_rate_reads_as_one(value):
    assert 0 < float(number(value)) < 1
    assert float(number(value)) == pytest.approx(value, abs=0.00051)


def test_small_and_unknown_amounts_do_not_read_as_zero():
    assert [dollars(usd) for usd in (None, 0, 0.00156, 0.1, 1234.5)] == [
        "unknown",
        "$0.00",
        "$0.00156",
        "$0.10",
        "$1,234.50",
    ]
    assert [seconds(each) for each in (0.00004, 0.41, 0.9999, 1.25, 4000)] == [
        "0.04 ms",
        "410 ms",
        "1 s",
        "1.25 s",
        "4,000 s",
    ]


def test_blank_values_can_be_told_apart():
    assert len({shown(value) for value in (None, "", " ", [], {})}) == 5


@given(st.text("ab", max_size=300), st.text("ab", max_size=80), st.text("ab", max_size=80))
def test_a_cut_never_hides_that_two_values_differ(start, one, other):
    expected, actual = side_by_side(start + one, start + other, 60)
    assert (expected == actual) == (one == other)
    assert max(len(expected), len(actual)) <= 60
