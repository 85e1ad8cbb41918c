import random
import statistics
from collections import Counter
from dataclasses import replace
from itertools import combinations, product

import pytest
from helpers.runs import JUDGE, card, case, gate_of, lettered, letters_of, outcomes_with, rules_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import nightly
from benchmarks.regression_gate import Scenario, simulate
from eval_assets.metrics.significance import discoveries, drop_p, fisher, rank_drop_p, share_rose_p
from eval_assets.model import Variant
from eval_assets.model.outcomes import CRASHED, FAILED, PASSED, UNGRADED, UNREACHED, CaseScores, Outcomes
from eval_assets.regression.next_baseline import next_baseline, top_up_due
from eval_assets.regression.outcomes import outcomes
from eval_assets.regression.power import cases_needed, power, sensitivity
from eval_assets.regression.repeats_due import repeats_due
from eval_assets.regression.shared_slices import shared_slices
from eval_assets.regression.verdict import regression

RULES = rules_of({"s": {}})
STEADY = ["ppppp"] * 10
OUTCOMES = {"p": PASSED, "f": FAILED, "c": CRASHED, "u": UNGRADED, "n": UNREACHED}


def baseline_with(letters, planned=5):
    return outcomes_with(letters, planned, "before")


def repeated(now, baseline, letter_of):
    """The runner's loop."""
    asked = {}
    while new := {name: n for name, n in repeats_due(now, baseline).items() if n > asked.get(name, 0)}:
        asked |= new
        for results in now.results.values():
            for name, trials in new.items():
                results[name] += tuple(OUTCOMES[letter_of(name)] for _ in range(trials - len(results[name])))
    return regression(now, baseline)


def changes(found):
    return {flip.case_id: flip.change for flip in found.flips}


@given(st.text("pf", min_size=1, max_size=6), st.text("pf", min_size=1, max_size=30))
def test_fisher_is_scipys(before, after):
    table = [[each.count("p"), each.count("f")] for each in (after, before)]
    found = fisher(before.count("p"), len(before), after.count("p"), len(after))
    assert found == pytest.approx(stats.fisher_exact(table, alternative="less").pvalue)


@given(st.lists(st.tuples(st.text("pf", min_size=1, max_size=3), st.text("pf", min_size=1, max_size=2)), max_size=4))
def test_the_broad_test_counts_every_permutation(cases):
    choices = [[each.count("p") for each in combinations(before + now, len(now))] for before, now in cases]
    sums, observed = [sum(each) for each in product(*choices)], sum(now.count("p") for _, now in cases)
    found = drop_p((before.count("p"), len(before), now.count("p"), len(now)) for before, now in cases)
    assert found == pytest.approx(sum(each <= observed for each in sums) / len(sums))


def test_the_broad_test_on_single_trials_is_the_sign_test_at_any_size():
    found = drop_p([(1, 1, 0, 1)] * 20_300 + [(0, 1, 1, 1)] * 19_700)
    assert found == pytest.approx(stats.binom.cdf(19_700, 40_000, 0.5), rel=1e-6)


@given(st.lists(st.sampled_from([0.0007, 0.0031, 0.0047, 0.0093, 0.3]), min_size=1))
def test_discoveries_are_scipys(ps):
    assert discoveries(ps, 0.01) == list(stats.false_discovery_control(ps) <= 0.01)


def test_vectors():
    assert (cases_needed(1 / 9, 0.03), round(fisher(5, 5, 0, 8), 5)) == (969, 0.00078)


def test_one_broken_case_is_red_and_the_rule_says_so():
    now = outcomes_with("f" + "p" * 9)
    assert regression(now, baseline_with(STEADY)).verdict == "inconclusive"
    found = repeated(now, baseline_with(STEADY), lambda _: "f")
    assert (found.verdict, found.cases, found.flips[0].before, found.flips[0].after) == ("fail", ["c0"], (5, 5), (0, 8))
    assert "more cases broke than were fixed in s (1 broken and 0 fixed, of 10 cases)" in found.rule
    assert (found.skills["s"].difference.value, letters_of(now)["s"]["c1"]) == (pytest.approx(-0.1), "p")


@pytest.mark.parametrize(
    ("known", "letters", "verdict"), [(1, "ppfp", "inconclusive"), (1, "pppp", "pass"), (2, "ppfp", "pass")]
)
def test_a_baseline_that_lacks_most_cases_vouches_for_none_that_fail(known, letters, verdict):
    assert regression(outcomes_with(letters), baseline_with(STEADY[:known])).verdict == verdict


def test_a_flaky_case_is_cleared_after_half_the_repeats():
    now = outcomes_with("f" + "p" * 9)
    found = repeated(now, baseline_with(STEADY), lambda _: "p")
    assert (found.verdict, changes(found), letters_of(now)["s"]["c0"]) == ("pass", {"c0": "flaky"}, "fpppp")


def test_two_cases_that_are_wrong_only_at_first_fail_a_target_that_was_never_flaky():
    found = repeated(outcomes_with("ff" + "p" * 8), baseline_with(STEADY), lambda _: "p")
    assert (found.verdict, found.cases, found.flips[0].after) == ("fail", ["c0", "c1"], (4, 5))
    assert "2 of 10 cases of s were wrong the first time and right when asked again" in found.rule
    assert regression(outcomes_with(["fpp"] * 2 + ["ppp"] * 8, 3), baseline_with(STEADY)).verdict == "fail"


def test_first_answers_do_not_count_where_chance_or_an_outage_explains_them():
    flaky_before = baseline_with([*STEADY[1:], "ppfpp"])
    assert repeated(outcomes_with("ff" + "p" * 8), flaky_before, lambda _: "p").verdict == "pass"
    assert repeated(outcomes_with("cc" + "p" * 8), baseline_with(STEADY), lambda _: "p").verdict == "pass"
    assert regression(outcomes_with(["pfp"] * 2 + ["ppp"] * 8, 3), baseline_with(STEADY)).verdict == "pass"


def test_first_answers_raise_few_false_alarms_at_the_worst_rate_of_random_failures():
    draws = random.Random(0)

    def letters(trials):
        return "".join("f" if draws.random() < 0.036 else "p" for _ in range(trials))

    runs = [(outcomes_with(letters(10)), baseline_with([letters(5) for _ in range(10)])) for _ in range(1500)]
    verdicts = Counter(repeated(now, before, lambda _: letters(1)).verdict for now, before in runs)
    assert 0 < verdicts["fail"] <= 0.02 * len(runs)


@pytest.mark.parametrize("letter", "nu")
def test_repeats_that_stay_unmeasured_end_the_loop_and_do_not_pass(letter):
    now, baseline = outcomes_with("f" + "p" * 9), baseline_with(STEADY)
    found = repeated(now, baseline, lambda _: letter)
    assert (found.verdict, changes(found)) == ("inconclusive", {"c0": "unconfirmed"})
    assert repeats_due(now, baseline) == {"c0": 5}


def test_the_reason_speaks_of_a_flip_that_was_not_repeated():
    broke = regression(outcomes_with("f" + "p" * 9), baseline_with(STEADY))
    assert "only `eval-assets run` makes them" in broke.rule
    mended = regression(outcomes_with("p" * 10), baseline_with(["fffff", *STEADY[1:]]))
    assert "(10 cases: 0 broken, 0 fixed, 0 flaky, 1 unconfirmed)" in mended.rule


@given(st.lists(st.tuples(st.text("pf", min_size=1, max_size=5), st.sampled_from("pf"), st.floats(0, 1)), min_size=1))
def test_measured_repeats_settle_all_that_the_baseline_can_confirm(cases):
    before, first, chances = zip(*cases, strict=True)
    now, baseline, draws = outcomes_with(first), baseline_with(before), random.Random(0)
    found = repeated(now, baseline, lambda name: "p" if draws.random() < chances[int(name[1:])] else "f")
    assert repeats_due(now, baseline) == {}
    assert all(flip.before[1] < 5 for flip in found.flips if flip.change == "unconfirmed")
    assert found.verdict != "inconclusive" or "too few trials" in found.rule


def test_an_unmeasured_trial_matters_only_where_it_could_be_a_regression():
    baseline = baseline_with(["ppppp", "fffff", "ppppp"])
    assert regression(outcomes_with("pnp"), baseline).verdict == "pass"
    found = regression(outcomes_with("ufp"), baseline)
    assert (found.verdict, found.cases, found.flips) == ("inconclusive", ["c0"], [])


def test_a_broad_drop_is_red_though_no_case_broke():
    found = repeated(outcomes_with("ffff" + "p" * 6), baseline_with(STEADY), lambda _: "p")
    assert (found.verdict, set(changes(found).values()), len(found.cases)) == ("fail", {"flaky"}, 4)
    assert "s dropped across its 10 cases" in found.rule


def test_repeats_grow_when_a_flip_is_one_of_many():
    now = outcomes_with("f" * 20 + "p" * 20)
    found = repeated(now, baseline_with(["ppppp"] * 20 + ["ppfpf"] * 20), lambda name: "f" if name == "c0" else "p")
    assert (changes(found)["c0"], len(letters_of(now)["s"]["c0"]), len(letters_of(now)["s"]["c1"])) == ("broken", 10, 5)


def test_a_wholesale_change_needs_few_repeats():
    assert repeats_due(outcomes_with("f" * 500), baseline_with(["ppppp"] * 500)) == {}
    now = outcomes_with("p" * 500)
    found = repeated(now, baseline_with(["fffff"] * 500), lambda _: "p")
    assert (set(changes(found).values()), set(letters_of(now)["s"].values())) == ({"fixed"}, {"p" * 9})


def test_a_fix_in_one_skill_does_not_pay_for_a_break_in_another():
    baseline = baseline_with({"a": ["ppppp"], "b": ["fffff"]})
    now = outcomes_with({"a": ["f" * 9], "b": ["p" * 9]})
    only_b = now.model_copy(update={"gated": ["b"]})
    assert (regression(now, baseline).verdict, regression(only_b, baseline).verdict) == ("fail", "pass")


def test_a_baseline_of_single_trials_confirms_nothing_and_says_so():
    baseline = baseline_with("p" * 10, planned=1)
    found = repeated(outcomes_with("f" + "p" * 9), baseline, lambda _: "f")
    assert (found.verdict, changes(found)) == ("inconclusive", {"c0": "unconfirmed"})
    assert "1 of 10 cases flipped, and the baseline has too few trials" in found.rule
    assert repeated(outcomes_with("f" + "p" * 9), baseline, lambda _: "p").verdict == "pass"
    assert regression(outcomes_with("f" * 6 + "p" * 4), baseline).verdict == "fail"


def test_repeats_that_cannot_decide_are_not_paid_for():
    single = baseline_with("p" * 60 + "f" * 40, planned=1)
    assert repeats_due(outcomes_with("f" * 33 + "p" * 27 + "f" * 40), single) == {}
    assert repeats_due(outcomes_with("p" * 100), single) == {}
    now = outcomes_with("fff" + "p" * 57 + "f" * 40)
    assert repeated(now, single, lambda _: "f").verdict == "inconclusive"
    assert sum(map(len, letters_of(now)["s"].values())) == 100 + 8


def scored(cases, planned=1):
    """Outcomes of a skill in which no trial passes, with these scores for each case."""
    scores = CaseScores(metric="mean", digest="d", cases={f"c{n}": tuple(each) for n, each in enumerate(cases)})
    return outcomes_with(["f" * len(each) for each in cases], planned).model_copy(update={"scores": {"s": scores}})


SCORES = st.lists(st.sampled_from([0.0, 0.25, 0.5, 0.9]), min_size=1, max_size=3).map(tuple)


@given(st.lists(st.tuples(SCORES, SCORES), min_size=1, max_size=3))
def test_the_rank_test_counts_every_permutation(cases):
    ranks = [(list(stats.rankdata(before + now)), len(now)) for before, now in cases]
    sums = [sum(each) for each in product(*([sum(c) for c in combinations(each, n)] for each, n in ranks))]
    observed = sum(sum(each[-n:]) for each, n in ranks)
    fell = sum(sum(now) / len(now) - sum(before) / len(before) for before, now in cases) < -1e-9
    exact = sum(each <= observed for each in sums) / len(sums)
    assert rank_drop_p(Counter(cases)) == pytest.approx(exact if fell else 1)


def test_the_rank_test_on_many_cases_is_close_to_the_sign_test():
    found = rank_drop_p(Counter({((0.6,), (0.5,)): 1050, ((0.5,), (0.6,)): 950}))
    assert found == pytest.approx(stats.binom.cdf(950, 2000, 0.5), rel=0.01)


def test_a_small_gain_does_not_pay_for_a_large_loss():
    baseline = scored([[0.6] * 5, [0.1] * 5, [0.1] * 5], planned=5)
    assert regression(scored([[0.0] * 9, [0.2] * 9, [0.2] * 9]), baseline).verdict == "fail"
    traded = scored([[0.5] * 9, [0.6] * 9, [0.1]])
    assert regression(traded, baseline).verdict == "pass"
    after = next_baseline(traded, baseline.model_copy(update={"eval_run_id": "before"}))
    assert after.scores["s"].cases == {"c0": (0.5,) * 5, "c1": (0.6,) * 5, "c2": (0.1,) * 5}
    assert [origin.eval_run_id for origin in after.origins.values()] == ["now", "now", "before"]


def test_a_score_that_was_not_measured_is_never_a_pass():
    assert regression(scored([[None], [0.6]]), scored([[0.6] * 5] * 2, planned=5)).verdict == "inconclusive"


def test_a_stored_runs_selected_repeats_do_not_tilt_the_broad_test():
    found = regression(outcomes_with("fp"), baseline_with(["fpppppppp", "p"], planned=1))
    assert (found.skills["s"].before.value, found.skills["s"].p_drop) == (0.5, 1)


def recorded(rules, cases):
    return next_baseline(outcomes(lettered(rules, ["ppppp"] * len(cases), cases), rules), None)


def test_only_the_same_cases_and_graders_are_compared():
    baseline = recorded(
        rules_of({"s": {}, "tone": {"graders": [JUDGE]}, "old": {"threshold": 1}}), [case(n) for n in range(4)]
    )
    rules = rules_of(
        {"s": {"weight": 2}, "tone": {"graders": [{**JUDGE, "rubric": "It is short."}]}, "new": {"threshold": 0.5}}
    )
    cases = [replace(case(1), id="renamed"), case(0, tags=("x",)), case(2, "no"), case(7)]
    cases.append(case(3, variant=Variant(of="c0", family="robustness", name="typos")))
    found = card(lettered(rules, [["pff"], ["pff"], "f", "f", "f"], cases), rules, baseline)
    assert (found.verdict, found.regression.compared, list(found.regression.skills)) == ("inconclusive", 2, ["s"])
    assert found.regression.not_compared == ["s", "tone", "new"]  # c2 fails by its new label
    assert found.regression.left_out == [
        "Left out 2 of 4 cases, which are new or changed since the baseline.",
        "Left out 2 of the baseline's 4 cases, which are gone or changed.",
        "Left out the skill tone, which the baseline graded in another way.",
        "Left out the skill new, which the baseline does not have.",
        "Left out the skill old, which only the baseline has.",
    ]


def test_repeated_rows_pair_one_to_one():
    baseline = recorded(RULES, [replace(case(0), id=name) for name in "ab"])
    now = outcomes(lettered(RULES, "ppp", [replace(case(0), id=name) for name in "xbz"]), RULES)
    assert regression(now, baseline).compared == 2


def test_a_skill_that_another_judge_graded_is_not_compared():
    baseline = recorded(rules_of({"tone": {"graders": [JUDGE]}}), [case(0)])
    rules = rules_of({"tone": {"graders": [JUDGE], "gate": {"min": 1}}}, judge="judge-2")
    found = card(lettered(rules, "p"), rules, baseline)
    assert (found.verdict, found.regression.not_compared) == ("inconclusive", ["tone"])
    assert "no results for tone as it is graded now" in gate_of(found, "regression").reason


def test_the_gate_covers_the_failure_stratum_and_can_be_switched_off():
    cases = [case(0, stratum="representative"), case(1, stratum="failure")]
    results, baseline = lettered(RULES, ["p", "f" * 9], cases), recorded(RULES, cases)
    assert gate_of(card(results, RULES, baseline), "regression").cases == ["c1"]
    off = rules_of({"s": {"gate": {"min": 0}}}, {"regression": False})
    assert card(results, off, baseline).verdict == "pass"


def test_a_baseline_takes_the_first_five_measured_trials_and_survives_json():
    found = next_baseline(outcomes_with(["fpupcppppp", "pn"]), None)
    assert (letters_of(found), found.planned) == ({"s": {"c0": "fppcp", "c1": "p"}}, 5)
    assert Outcomes.model_validate_json(found.model_dump_json()) == found


def test_slow_decay_and_flaky_repeats_do_not_enter_the_baseline():
    baseline = baseline_with(["ppppp", "pfpfp", "fffff", "ppppp"])
    now = outcomes_with(["ffpfpfpfp", "f", "ppfpfpfpf"])
    assert letters_of(next_baseline(now, baseline)) == {"s": {"c0": "ppppp", "c1": "pfpfp", "c2": "fffff"}}


def test_a_fix_enters_the_baseline_with_the_break_that_it_paid_for():
    baseline = baseline_with(["ppppp", "fffff", "ppppp"])
    now = outcomes_with(["f" * 9, "p" * 9, "p"])
    assert regression(now, baseline).verdict == "pass"
    after = next_baseline(now, baseline)
    assert letters_of(after) == {"s": {"c0": "fffff", "c1": "ppppp", "c2": "ppppp"}}
    assert regression(outcomes_with("fpp"), after).verdict == "pass"
    unpaid = next_baseline(outcomes_with(["f" * 9, "p" * 9, "f" * 9]), baseline)
    assert letters_of(unpaid) == {"s": dict.fromkeys(["c0", "c1", "c2"], "ppppp")}


def test_new_and_short_cases_are_topped_up_once():
    baseline = baseline_with(["ppppp", "pp"])
    assert top_up_due(outcomes_with("pppp"), baseline) == {"c1": 3, "c2": 5, "c3": 5}
    assert top_up_due(outcomes_with(["p", "ppp", "ppnpp", "ppupp"]), baseline) == {"c2": 5}
    assert top_up_due(outcomes_with("p"), None) == {"c0": 5}
    now = outcomes_with(["p", "fff", "fn"])
    once = next_baseline(now, baseline)
    assert letters_of(once) == {"s": {"c0": "ppppp", "c1": "ppfff", "c2": "f"}}
    assert next_baseline(now, once) == once


def test_power_grows_with_cases_and_falls_with_noise():
    steady = power(outcomes_with("p" * 50), baseline_with(["ppppp"] * 50))["s"]
    noisy = power(outcomes_with("p" * 50), baseline_with(["ppfpf"] * 50))["s"]
    assert (steady.variance, steady.smallest_drop, steady.one_case) == (0, pytest.approx(0.1357, abs=1e-4), 0.02)
    assert (steady.cases_needed["0.05"], noisy.variance) == (150, pytest.approx(0.3 * 1.2))
    enough = power(outcomes_with("p" * noisy.cases_needed["0.1"]), baseline_with(["ppfpf"] * noisy.cases_needed["0.1"]))
    assert enough["s"].smallest_drop == pytest.approx(0.1, abs=1e-3)
    assert (power(outcomes_with("pf"), None)["s"].variance_measured, power(outcomes_with("nn"), None)) == (False, {})


def test_the_sensitivity_of_a_sample_counts_only_its_measured_cases():
    def sentence(letters, baseline=None):
        return sensitivity(outcomes_with(letters).model_copy(update={"sampled": True}), baseline, [])

    assert sentence("ppfnu").startswith("With 3 scored cases")
    assert sentence("ppfnu", outcomes_with("pp")).startswith("With 2 scored cases")
    assert sentence("nnn") is None


def test_simulation_one_broken_case_is_red():
    assert simulate(Scenario(broken=1), runs=150).red >= 0.95


def test_simulation_no_change_is_rarely_red_and_costs_little():
    found = simulate(Scenario(), runs=500)
    assert found.red + found.inconclusive <= 0.02
    assert found.calls <= 1.3


@pytest.mark.slow
def test_simulation_no_change_is_rarely_red_with_five_skills():
    found = simulate(Scenario(skills=5), runs=250)
    assert found.red + found.inconclusive <= 0.02


def test_simulation_with_scores_sees_one_broken_case_and_a_small_fall():
    assert simulate(Scenario(noise=0.05, broken=1), runs=40).red >= 0.95
    assert simulate(Scenario(noise=0.05, fall=0.1), runs=20).red >= 0.95


@given(st.integers(1, 300), st.integers(1, 300), st.floats(0, 1), st.floats(0, 1))
def test_the_test_of_a_rise_is_scipys(total, total_before, share, share_before):
    count, before = int(total * share), int(total_before * share_before)
    expected = stats.fisher_exact([[count, total - count], [before, total_before - before]], alternative="greater")
    assert share_rose_p(count, total, before, total_before) == pytest.approx(expected.pvalue)


def test_the_slices_that_broken_cases_share_are_named_without_case_text():
    def labelled(n):
        expected = {"team": "billing" if n < 6 else "ops", "reply": f"Dear {n // 2}"}
        return case(n, expected, tags=("refund",) * (n < 4) + ("mail",), tenant="ab"[n % 2])

    assert shared_slices([labelled(n) for n in range(40)], ["c0", "c1", "c2"]) == (
        "The cases that got worse share the tag refund (3 of 3, against 4 of all 40) "
        "and the label team=billing (3 of 3, against 6 of all 40)."
    )
    assert shared_slices([labelled(n) for n in range(40)], ["c10", "c11"]) is None


def test_new_cases_that_always_fail_add_up_against_the_first_mark():
    def night(first, letters):
        cases = {f"c{n}": letters(n) for n in range(first, first + 100)}
        return Outcomes(
            eval_run_id=f"from {first}",
            tier="nightly",
            planned=1,
            cases={name: name for name in cases},
            skills={"s": "graders"},
            results={"s": cases},
            sampled=True,
            production_right={"s": dict.fromkeys(cases, True)},
        )

    baseline, verdicts = next_baseline(night(0, lambda n: "ppppp"), None), []
    while len(verdicts) < 10 and "fail" not in verdicts:
        now = night(5 * len(verdicts) + 5, lambda n: "fffff" if n >= 100 and n % 5 == 0 else "ppppp")
        verdicts.append(regression(now, baseline).verdict)
        baseline = next_baseline(now, baseline)
    assert verdicts == ["pass", "pass", "fail"] and baseline.usual_misses == {"graders": (0, 100)}


@pytest.mark.slow
def test_the_nightly_simulation_is_quiet_until_a_tenant_falls():
    counts = nightly.simulate(histories=2, nights=8, months=1)
    assert counts.share("quiet") <= 0.1 and statistics.median(counts.calls["quiet"]) <= 250
    assert min(map(counts.share, ["tenant True", "all True", "corrections"])) >= 0.75


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [("ppcpc", "f", "fail"), ("cccpc", "f", "inconclusive"), ("ppfpf", "f", "pass"), ("ppcpc", "c", "pass")],
)
def test_crashes_in_the_baseline_do_not_excuse_a_wrong_answer(before, now, verdict):
    found = repeated(outcomes_with(now + "p" * 9), baseline_with([before, *STEADY[1:]]), lambda _: now)
    assert found.verdict == verdict
