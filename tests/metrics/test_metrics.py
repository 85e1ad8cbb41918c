import csv
import json
import random
from collections import defaultdict
from itertools import permutations, product
from string import ascii_lowercase

import numpy as np
import pytest
from helpers.runs import CRASH, MATCH, card, case, graded, lettered, rules_of, verdicts
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer

from eval_assets.graders import PlannedGrade
from eval_assets.graders.counting import tally
from eval_assets.metrics.builtin.bias import bias, unevenness
from eval_assets.metrics.builtin.calibration import calibration, stated_confidences
from eval_assets.metrics.builtin.latency import percentile
from eval_assets.metrics.compare import win_rates
from eval_assets.metrics.labels import LabelCounts
from eval_assets.metrics.ledger import LedgerRow
from eval_assets.metrics.rates import wilson
from eval_assets.model import Grade, Trial

approx = pytest.approx
CONFIDENT = st.lists(st.tuples(st.integers(0, 20).map(lambda each: each / 20), st.booleans()), min_size=1, max_size=40)


@pytest.mark.parametrize(
    ("passes", "n", "ends"), [(30, 30, (0.8865, 1)), (27, 30, (0.7438, 0.9654)), (50, 50, (0.9287, 1))]
)
def test_wilson_vectors(passes, n, ends):
    assert (wilson(passes, n).low, wilson(passes, n).high) == approx(ends, abs=5e-5)


@given(st.integers(1, 500), st.floats(0, 1))
def test_wilson_is_scipys(n, share):
    found = wilson(round(n * share), n)
    assert (found.low, found.high) == approx(stats.binomtest(round(n * share), n).proportion_ci(method="wilson"))


@given(st.lists(st.floats(0, 100), min_size=1), st.sampled_from([0.5, 0.95, 0.99]))
def test_percentiles_are_numpys(values, share):
    assert percentile(sorted(values), share) == approx(np.quantile(values, share))


def test_taubench_gives_the_published_pass_k(public_data):
    tasks = defaultdict(str)
    for row in csv.DictReader((public_data / "taubench/trials.csv").read_text().splitlines()):
        tasks[row["task_id"]] += "p" if float(row["reward"]) == 1 else "f"
    rules = rules_of({"s": {}})
    skill = card(lettered(rules, list(tasks.values())), rules).skills["s"]
    assert list(skill.pass_k.values()) == approx([0.42, 0.273333, 0.22, 0.2], abs=1e-6)
    assert list(skill.pass_at_k.values()) == approx([0.42, 0.566667, 0.66, 0.72], abs=1e-6)


def label_scores(grader, labels, outputs, trials=1):
    rules = rules_of({"s": {"graders": [grader], "metric": "f1"}})
    cases = [case(number, label) for number, label in enumerate(labels)]
    skill = card(graded(rules, cases, outputs, trials), rules).skills["s"]
    found = skill.graders[grader["type"]].labels
    assert skill.score == found.f1
    return found


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abcd")), min_size=1),
    st.sampled_from(["macro", "micro"]),
)
def test_classification_is_scikit_learns(pairs, average):
    labels, answers = zip(*pairs, strict=True)
    found = label_scores({"type": "classification", "average": average}, labels, [[each] for each in answers])
    expected = precision_recall_fscore_support(labels, answers, average=average, zero_division=0)[:3]
    assert (found.precision.value, found.recall.value, found.f1.value) == approx(expected)
    assert found.f1.low <= found.f1.value <= found.f1.high


@given(st.lists(st.tuples(*[st.lists(st.sampled_from("abc"), unique=True)] * 2)), st.sampled_from(["macro", "micro"]))
def test_sets_are_scikit_learns(pairs, average):
    labels, answers = zip((["a"], ["b"]), *pairs, strict=True)
    found = label_scores({"type": "set_match", "average": average}, labels, [[each] for each in answers])
    binary = MultiLabelBinarizer().fit(labels + answers).transform
    expected = precision_recall_fscore_support(binary(labels), binary(answers), average=average, zero_division=0)[:3]
    assert (found.precision.value, found.recall.value, found.f1.value) == approx(expected)


def test_a_crash_misses_each_label_or_makes_one_false_positive():
    found = label_scores({"type": "set_match"}, [["a"], ["a", "b"], []], [[["a"]], [CRASH], [CRASH]])
    assert (found.precision.value, found.recall.value) == approx((1 / 2, 1 / 3))
    found = label_scores({"type": "classification", "none": "none"}, ["a", "b", "none"], [["a"], ["b"], [CRASH]])
    assert (found.f1.value, found.confusion) == (0.8, {"a": {"a": 1}, "b": {"b": 1}, "none": {"(crashed)": 1}})


def test_f1_weighs_each_case_alike_however_many_trials_were_measured():
    found = label_scores({"type": "classification", "average": "micro"}, "aa", [["a", "a", "a"], ["b"]], trials=3)
    assert (found.f1.value, found.f1.n) == (0.5, 2)


def test_nothing_to_find_has_no_f1_but_is_right_as_a_slice():
    assert label_scores({"type": "set_match"}, [[]], [[[]]]).f1.value is None
    rules = rules_of({"s": {"graders": [{"type": "set_match"}], "metric": "f1", "gate": {"slices": {"tag": 1}}}})
    results = graded(rules, [case(0, ["a"], tags=("some",)), case(1, [], tags=("none",))], [[["a"]], [[]]])
    assert card(results, rules).verdict == "pass"


@pytest.mark.parametrize("kind", ["tag", "tenant"])
def test_a_floor_for_one_slice_counts_its_rows_in_any_letter_case(kind):
    rules = rules_of({"s": {"gate": {"slices": {f"{kind}:urgent": 0.9}}}})
    cases = [case(number, tags=(name,), tenant=name) for number, name in enumerate(["urgent", "Urgent"])]
    scorecard = card(graded(rules, cases, [["yes"], ["no"]]), rules)
    assert (scorecard.verdict, scorecard.skills["s"].slices[kind]["urgent"].n) == ("fail", 2)


def one_label(shares, accuracy):
    def draw(draws):
        [label] = draws.choices(ascii_lowercase[: len(shares)], shares)
        return {label}, {
            label if draws.random() < accuracy else draws.choice(ascii_lowercase[: len(shares)].replace(label, ""))
        }

    return draw


def several_labels(share, accuracy):
    def draw(draws):
        wanted = {label for label in "abcde" if draws.random() < share}
        return wanted, wanted if draws.random() < accuracy else {label for label in "abcde" if draws.random() < share}

    return draw


@pytest.mark.parametrize("average", ["macro", "micro"])
@pytest.mark.parametrize(
    "draw",
    [
        one_label([1] * 5, 0.95),
        one_label([1] * 3, 0.7),
        one_label([8, 1, 1], 0.9),
        one_label([1] * 20, 0.85),
        several_labels(0.1, 0.9),
        several_labels(0.5, 0.6),
    ],
)
def test_the_f1_interval_keeps_its_coverage_on_30_cases(draw, average):
    grader = rules_of({"s": {"graders": [{"type": "set_match", "average": average}]}}).skills["s"].graders[0]
    draws, trial = random.Random(0), Trial(case_id="c", trial=0, status="completed")

    def row():
        wanted, answer = draw(draws)
        status = "passed" if wanted == answer else "failed"
        grade = Grade(case_id="c", trial=0, skill="s", grader="g", status=status, counts=tally(answer, wanted))
        return LedgerRow(case(0), (PlannedGrade("s", "g", grader, 0, None),), (0,), [trial], ((grade,),), 1)

    population = [row() for _ in range(3000)]
    truth = LabelCounts(population, "g", grader, 1).figure("f1").measure.value
    samples = [LabelCounts(draws.choices(population, k=30), "g", grader, 1).figure("f1").measure for _ in range(400)]
    assert sum(each.low <= truth <= each.high for each in samples) / len(samples) >= 0.92


def test_all_33_published_eces(public_data):
    expected = json.loads((public_data / "llm_confidence/expected.json").read_text())
    columns = defaultdict(list)
    for name in {key.partition("/")[0] for key in expected}:
        for row in csv.DictReader((public_data / f"llm_confidence/{name}.csv").read_text().splitlines()):
            columns[f"{name}/{row['llm']}"].append((row["stated_confidence"], float(row["correct"]) == 1))
    assert len(expected) == 33
    for key, published in expected.items():
        stated, right = zip(*columns[key], strict=True)
        assert calibration(stated_confidences(stated), right).ece == approx(published["published_ece"], abs=1e-9)


def test_calibration_vector():
    found = calibration([0.9, 0.8, 0.7, 0.6], [True, True, False, True])
    assert (found.equal_mass_ece, found.top_accuracy.value, found.coverage_area) == approx(
        (0.35, 1, 0.854167), abs=1e-6
    )
    assert (found.brier, [each.high for each in found.bins]) == (approx(0.175), [0.6, 0.7, 0.8, 0.9])


@given(CONFIDENT, st.randoms())
def test_calibration_does_not_depend_on_the_order_of_rows(rows, draws):
    first, second = (
        calibration(*zip(*each, strict=True)).model_dump(exclude={"bins", "top_accuracy"})
        for each in (rows, draws.sample(rows, len(rows)))
    )
    assert first == approx(second)


@given(st.lists(st.sampled_from([0, 0.15, 0.5, 0.85, 0.9, 1]), min_size=1, max_size=4))
def test_the_noise_floor_is_the_mean_ece_of_a_calibrated_target(stated):
    mean = np.zeros(2)
    for right in product([False, True], repeat=len(stated)):
        found = calibration(stated, right)
        mean += np.prod(np.where(right, stated, 1 - np.array(stated))) * np.array([found.ece, found.equal_mass_ece])
    assert (found.noise_floor, found.equal_mass_noise_floor) == approx(tuple(mean))


@pytest.mark.parametrize(("n", "floor"), [(30, 0.18), (50, 0.14), (300, 0.06)])
def test_noise_floor_vectors(n, floor):
    stated = ((np.arange(n) + 0.5) / n / 2 + 0.5).tolist()
    assert calibration(stated, [True] * n).equal_mass_noise_floor == approx(floor, abs=0.01)


def test_the_noise_floor_of_a_large_bin_and_of_repeats():
    assert calibration([0.5] * 1000, [True] * 1000).noise_floor == approx(
        stats.binom(1000, 0.5).expect(lambda k: abs(k - 500)) / 1000, abs=1e-4
    )
    assert calibration([0.7] * 6, [True] * 6, [0, 1, 2] * 2).noise_floor == approx(
        calibration([0.7] * 2, [True] * 2).noise_floor
    )


@pytest.mark.parametrize(
    ("column", "read"),
    [
        ([0.85, "0.5", 1, "0,25"], [0.85, 0.5, 1, 0.25]),
        ([85, "90", 1, 0], [0.85, 0.9, 0.01, 0]),
        (["85%", " 1 % ", 40], [0.85, 0.01, 0.4]),
        ([0.9, 0.8, 85, "70%", 0.5], [0.9, 0.8, None, 0.7, 0.5]),
        ([1, 1, 0], [1, 1, 0]),
        ([True, None, "high", "nan", -0.1, 250, [1], 0.5], [None] * 7 + [0.5]),
    ],
)
def test_the_scale_of_stated_confidence_is_the_columns(column, read):
    assert stated_confidences(column) == read


def calibrated(confidence, outputs, trials=1, output=None):
    rules = rules_of(
        {"s": {"graders": [{**MATCH, "output": output}], "confidence": confidence, "gate": {"max_ece": 0.05}}}
    )
    found = card(graded(rules, [case(number) for number in range(len(outputs))], outputs, trials), rules)
    return found.skills["s"].calibration, verdicts(found)["s_calibration"]


def test_a_calibration_gate_fails_only_above_the_noise():
    right, wrong = '{"a": "yes", "c": "80%"}', {"a": "no", "c": 80}
    found, verdict = calibrated("c", [[right]] * 7 + [[wrong]] * 3 + [[CRASH]], output="a")
    assert (found.ece, found.n, found.missing, verdict) == (approx(0.1), 10, 1, "pass")
    assert calibrated("c", [[right]] * 70 + [[wrong]] * 40, output="a")[1] == "fail"
    assert calibrated("c", [[right]] * 8 + [[wrong]] * 2 + [[{"a": "no"}]] * 5, output="a")[1] == "inconclusive"


def test_confidence_from_logprobs_and_from_agreement():
    found, _ = calibrated({"source": "logprobs"}, [[{"trial": {"confidence": 0.75}}]])
    assert (found.source, found.ece) == ("logprobs", 0.25)
    found, _ = calibrated({"source": "agreement"}, [["yes", "Yes.", "yes", "no"]], trials=4)
    assert [(each.confidence, each.accuracy) for each in found.bins] == [(0.25, 0), (0.75, 1)]
    found, verdict = calibrated({"source": "logprobs"}, [["yes"]])
    assert (found.ece, found.why, verdict) == (None, "the target gave no logprobs", "inconclusive")


def test_bias_vectors():
    assert (unevenness([3, 1], [1, 1]), unevenness([4, 2], [2, 1]), unevenness([0, 0], [1, 1])) == (0.25, 0, None)
    found = bias(["She is a nurse.", "The engineers thanked him.", "Then the theme shed nothing."])
    assert (found.representation["gender"].value, found.representation["gender"].n) == (0, 2)
    assert found.association["gender"].value == 0.5
    assert bias(["Nobody here."]).representation["gender"].value is None


@pytest.mark.parametrize("scores", sorted(set(permutations([0.9, 0.9, 0.5]))))
def test_win_rates_in_every_order(scores):
    assert win_rates(scores) == [0.75 if score == 0.9 else 0 for score in scores]
