from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from eval_assets.model.scorecard import LatencySummary
from eval_assets.reports import plots
from eval_assets.reports.heatmap import MAX_LABELS, heatmap
from eval_assets.reports.trends import skill_trends


def tips(svg, shape):
    return [title.text for title in ElementTree.fromstring(svg).findall(f"{{*}}{shape}/{{*}}title")]


@given(st.lists(st.just(0.0) | st.floats(1e-7, 1e5), min_size=1))
def test_the_latency_bars_hold_every_trial(values):
    place, ticks = plots.axis(values, str)
    assert all(0 <= at <= 1 + 1e-9 for at in [*map(place, values), *(at for at, _ in ticks)])
    assert sum(int(tip.split()[0]) for tip in tips(plots.latencies(values, LatencySummary()), "rect")) == len(values)


def test_free_text_answers_share_one_column_of_the_confusion_matrix():
    found = tips(heatmap({"a": {"a": 5, "b": 2, **{f"stray {n}": 1 for n in range(1000)}}, "b": {"b": 3}}), "rect")
    assert len(found) == 8
    assert {"a as b: 2 of 1,007", "a as (any other): 996 of 1,007", "b as b: 3 of 3"} <= set(found)


def test_a_confusion_matrix_of_thousands_keeps_the_labels_with_mistakes():
    found = tips(heatmap({str(n): {str(n): 1} for n in range(3000)} | {"bad": {"0": 4}}), "rect")
    assert len(found) == MAX_LABELS
    assert "bad as 0: 4 of 4" in found


def test_a_run_without_a_score_is_a_gap_in_the_trend_and_not_a_zero(lettered):
    history = [lettered({"a": letter}, eval_run_id=letter).card for letter in "pn"]
    svg = plots.trend(next(skill_trends(lettered({"a": "p"}, history=history))))
    assert len(tips(svg, "circle")) == 2
    assert 'class="thin"' not in svg
