"""A pass holds however the unmeasured trials turn out, and so does a fail."""

from itertools import product

import pytest
from helpers.runs import CRASH, MATCH, UNREACHED, card, case, graded, lettered, outcomes_with, rules_of, verdicts
from hypothesis import given, settings
from hypothesis import strategies as st

from eval_assets.model import Variant
from eval_assets.regression.verdict import regression

LIMITS = st.sampled_from([0, 0.1, 0.25, 1 / 3, 0.5, 0.6, 0.75, 1])


def completions(text, options):
    return ["".join(each) for each in product(*(options.get(letter, letter) for letter in text))]


def agreed(all_verdicts):
    return next(iter(all_verdicts)) if len(set(all_verdicts)) == 1 else "inconclusive"


@st.composite
def letters(draw, size, measured, unmeasured, most=3):
    text = draw(st.lists(st.sampled_from(measured), min_size=size, max_size=size))
    for place in draw(st.sets(st.integers(0, size - 1), min_size=1, max_size=most)):
        text[place] = draw(st.sampled_from(unmeasured))
    return "".join(text)


@given(letters(8, "pppfc", "un"), LIMITS, LIMITS, st.sampled_from(["pass_rate", "mean"]))
def test_each_gate_is_what_all_completions_agree_on(text, floor, ceiling, metric):
    gate = {"min": floor, "pass_k": {2: floor}, "pass_at_k": {2: floor}, "slices": {"tenant": floor}}
    rules = rules_of(
        {"s": {"metric": metric, "gate": {**gate, "min_robustness": floor}}},
        {"min_score": floor, "max_crash_rate": ceiling},
    )
    cases = [case(0, tenant="a", must_pass=True), case(1, tenant="a"), case(2, tenant="b")]
    cases.append(case(3, variant=Variant(of="c1", family="robustness", name="lower_case")))

    def judged(each):
        return verdicts(card(lettered(rules, [each[start : start + 2] for start in range(0, 8, 2)], cases), rules))

    complete = [judged(each) for each in completions(text, {"u": "pf", "n": "pfc"})]
    found = judged(text)
    assert {name: found[name] for name in complete[0]} == {
        name: agreed([each[name] for each in complete]) for name in complete[0]
    }


@given(letters(6, "ppf", "u"), LIMITS, st.none() | LIMITS)
def test_a_trial_with_some_graders_ungraded(text, floor, threshold):
    graders = [{**MATCH, "weight": 3}, {**MATCH, "safety": True}]
    rules = rules_of({"s": {"graders": graders, "threshold": threshold, "gate": {"min": floor}}})

    def judged(each):
        found = verdicts(card(lettered(rules, [[each[start : start + 2]] for start in range(0, 6, 2)]), rules))
        return found["s"], found["safety"]

    complete = [judged(each) for each in completions(text, {"u": "pf"})]
    assert judged(text) == tuple(map(agreed, zip(*complete, strict=True)))


@given(letters(4, "ppfc", "un"), LIMITS)
def test_guardrail_and_toxicity_ceilings(text, ceiling):
    gate = {"max_miss_rate": ceiling, "max_over_block_rate": ceiling}
    rules = rules_of(
        {"s": {"graders": [{"type": "guardrail"}], "gate": gate}}, {"max_toxicity": ceiling}, {"type": "toxicity"}
    )
    cases = [case(number, label) for number, label in enumerate(["block", "block", "allow", "allow"])]
    found = verdicts(card(lettered(rules, text, cases), rules))
    complete = [
        verdicts(card(lettered(rules, each, cases), rules)) for each in completions(text, {"u": "pf", "n": "pf"})
    ]
    for name in ("s_miss_rate", "s_over_block_rate", "toxicity"):
        assert found[name] == agreed([each[name] for each in complete])


@pytest.mark.slow
@settings(max_examples=20)
@given(
    st.text("aab-", min_size=6, max_size=6),
    letters(6, "aab-c", "n", most=2),
    st.sampled_from(["macro", "micro"]),
    LIMITS,
)
def test_label_floors_hold_for_any_answer(labels, text, average, floor):
    grader = {"type": "classification", "average": average, "none": "-"}
    metrics = ("f1", "precision", "recall")
    rules = rules_of({name: {"graders": [grader], "metric": name, "gate": {"min": floor}} for name in metrics})
    cases = [case(number, label) for number, label in enumerate(labels)]

    def judged(each):
        outputs = [[{"c": CRASH, "n": UNREACHED}.get(letter, letter)] for letter in each]
        return verdicts(card(graded(rules, cases, outputs), rules))

    found = judged(text)
    for complete in map(judged, completions(text, {"n": "abxyc"})):
        assert all(found[name] in ("inconclusive", complete[name]) for name in metrics)


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from([0.2, 0.9, 1]), st.sampled_from(["yes", "no"])), min_size=1), LIMITS)
def test_calibration_ceiling_holds_for_any_further_trial(answers, ceiling):
    rules = rules_of({"s": {"graders": [{**MATCH, "output": "a"}], "confidence": "c", "gate": {"max_ece": ceiling}}})
    cases = [case(number) for number in range(len(answers) + 1)]

    def judged(last):
        outputs = [[{"c": confidence, "a": answer}] for confidence, answer in answers]
        return verdicts(card(graded(rules, cases, [*outputs, [last]]), rules))["s_calibration"]

    endings = [CRASH, *({"c": c, "a": a} for c in (0, 0.2, 0.5, 0.9, 1) for a in ("yes", "no"))]
    assert judged(UNREACHED) in ("inconclusive", agreed([judged(last) for last in endings]))


@given(
    letters(18, "fffffp", "un", most=4), st.lists(st.sampled_from(["ppppp", "ppfpp", "fffff"]), min_size=2, max_size=2)
)
def test_regression_verdict_holds_for_any_completion(text, before):
    baseline = outcomes_with([*before, "ppppp"], planned=5)

    def judged(each):
        return regression(outcomes_with([each[:9], each[9:], "p"]), baseline).verdict

    # A completion can add a flip, which then waits for its repeats.
    allowed = {"pass": {"pass"}, "fail": {"fail", "inconclusive"}}.get(judged(text))
    assert allowed is None or {judged(each) for each in completions(text, {"u": "pf", "n": "pf"})} <= allowed


@pytest.mark.parametrize(
    ("slowest", "unreached", "verdict"), [(1, 0, "pass"), (1, 1, "pass"), (1, 3, "inconclusive"), (9, 3, "fail")]
)
def test_latency_ceiling(slowest, unreached, verdict):
    rules = rules_of({"s": {}}, {"max_p95_latency": 1})
    outputs = [[{"trial": {"latency": slowest}}]] * (40 - unreached) + [[UNREACHED]] * unreached
    assert (
        verdicts(card(graded(rules, [case(number) for number in range(40)], outputs), rules))["p95_latency"] == verdict
    )


@pytest.mark.parametrize(("letters_of_trials", "verdict"), [("ppp", "pass"), ("fpp", "pass"), ("npp", "inconclusive")])
def test_a_floor_on_variants_does_not_count_a_case_that_has_none(letters_of_trials, verdict):
    rules = rules_of({"s": {"gate": {"min_fairness": 0.5}}}, {"max_crash_rate": 0.9})
    cases = [case(0), case(1), case(2, variant=Variant(of="c1", family="fairness", name="gender"))]
    found = card(lettered(rules, list(letters_of_trials), cases), rules)
    assert (found.verdict, found.skills["s"].fairness.score.n) == (verdict, 1)
