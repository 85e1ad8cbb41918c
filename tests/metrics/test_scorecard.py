import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from helpers.runs import (
    CRASH,
    JUDGE,
    MATCH,
    UNREACHED,
    card,
    case,
    gate_of,
    graded,
    lettered,
    rules_of,
    verdicts,
)

from eval_assets.graders import parse_grader
from eval_assets.metrics.agreement import validation
from eval_assets.metrics.compare import compare, mean_win_rates
from eval_assets.model import Trial, Turn, Usage, Variant
from eval_assets.model.scorecard import Scorecard
from eval_assets.regression.next_baseline import next_baseline
from eval_assets.regression.outcomes import outcomes

GOOD_JUDGE = validation([(True, True)] * 45 + [(True, False)] * 5 + [(False, False)] * 40 + [(False, True)] * 10)
BAD_JUDGE = validation([(True, True)] * 20 + [(False, True)] * 20)


def scored(letters, skill=None, gates=None, cases=None, **more):
    rules = rules_of({"s": skill or {}}, gates)
    return card(lettered(rules, letters, cases, **more), rules)


def variant(number, of, name="lower_case", family="robustness", **more):
    return case(number, variant=Variant(of=of, family=family, name=name), **more)


def test_a_floor_is_inclusive_and_its_reason_has_the_denominator():
    found = scored("p" * 27 + "ffc", {"gate": {"min": 0.9}})
    skill = found.skills["s"]
    assert (found.verdict, skill.passed, skill.failed, skill.crashed, skill.score.n) == ("pass", 27, 3, 1, 30)
    assert gate_of(found, "s").reason == "The pass rate is 0.9 on 30 cases, at or above the floor of 0.9."
    assert Scorecard.model_validate_json(found.model_dump_json()) == found


def test_a_failed_floor_names_its_cases_and_never_looks_met():
    gate = gate_of(scored("pfp", {"gate": {"min": 0.667}}), "s")
    assert (gate.verdict, gate.cases) == ("fail", ["c1"])
    assert "0.6667 on 3 cases, below the floor of 0.667" in gate.reason


def test_weights_add_up_without_rounding_error():
    weights = dict(zip("abcde", (0.35, 0.15, 0.15, 0.2, 0.15), strict=True))
    rules = rules_of({name: {"weight": weight} for name, weight in weights.items()}, {"min_score": 0.65})
    assert verdicts(card(lettered(rules, [["fpppp"]]), rules))["weighted_score"] == "pass"


def test_the_weighted_score_bears_the_crash_penalty_and_outweighs_no_gate():
    found = scored("p" * 9 + "c", {"gate": {"min": 1}}, {"min_score": 0.7, "crash_multiplier": 2})
    assert (found.weighted_score.value, found.crash_penalty) == pytest.approx((0.72, 0.2))
    assert verdicts(found) == {"s": "fail", "crash_rate": "pass", "weighted_score": "pass"}
    assert found.verdict == "fail"


def test_a_skill_without_cases_is_inconclusive_and_keeps_its_weight():
    unlabelled = {"graders": [{**MATCH, "expected": "team"}], "gate": {"min": 0}}
    rules = rules_of({"s": {}, "t": unlabelled}, {"min_score": 0.6})
    found = card(lettered(rules, "pp"), rules)
    assert (verdicts(found)["t"], verdicts(found)["weighted_score"]) == ("inconclusive", "inconclusive")
    assert (found.skills["t"].not_applicable, found.skills["t"].score.value, found.weighted_score.value) == (
        2,
        None,
        None,
    )


@pytest.mark.parametrize("letters", ["n" * 30, "u" * 30, "p" * 29 + "n", ""])
def test_a_run_does_not_pass_for_want_of_gates(letters):
    found = scored(letters, gates={"max_crash_rate": 1}, trials=1)
    assert (found.verdict, verdicts(found)["measured"]) == ("inconclusive", "inconclusive")


def test_the_measured_gate_counts_every_unreached_trial_and_says_how_many_no_floor_covers():
    rules = rules_of({"s": {"gate": {"min": 0.5}}})
    cases = [case(n, stratum="representative" if n < 5 else "supplement") for n in range(7)]
    reason = gate_of(card(lettered(rules, "ppppnnn", cases), rules), "measured").reason
    assert reason.startswith("3 of 7 planned trials went unreached, and no floor counts 2 of them")


def test_an_unreached_trial_that_a_floor_counts_as_a_fail_can_pass():
    found = scored("p" * 29 + "n", {"gate": {"min": 0.9}})
    assert (found.verdict, found.trials.unreached, found.skills["s"].score.n) == ("pass", 1, 29)


def test_one_failed_grader_decides_a_trial_whatever_is_ungraded():
    skill = scored([["fu"], ["pu"], ["pp"]], {"graders": [MATCH, MATCH]}).skills["s"]
    assert (skill.passed, skill.failed, skill.ungraded, skill.graders["match_2"].ungraded) == (1, 1, 1, 2)


@pytest.mark.parametrize("stray", [("c0", 0), ("c9", 0), ("c0", -1)])
def test_rows_that_do_not_add_up_to_the_plan_raise(stray):
    rules = rules_of({"s": {}})
    results = lettered(rules, "pp")
    results.trials.append(Trial(case_id=stray[0], trial=stray[1], status="completed"))
    with pytest.raises(ValueError, match="do not add up"):
        card(results, rules)


def test_the_unit_is_the_case_and_extra_trials_stay_out():
    found = scored(["pppfff", "fnn"], trials=3)
    assert (found.skills["s"].score.value, found.skills["s"].score.n) == (0.5, 2)
    assert (found.trials.planned, found.trials.completed, found.trials.unreached, found.trials.extra) == (6, 4, 2, 3)


def test_pass_fail_pass_is_flaky():
    skill = scored(["pfp"]).skills["s"]
    assert skill.pass_k == pytest.approx({"1": 2 / 3, "2": 1 / 3, "3": 0})
    assert (skill.pass_at_k["2"], skill.flaky) == (1, ["c0"])


def test_the_failure_stratum_is_shown_apart_and_meets_no_floor():
    cases = [case(0, stratum="representative"), case(1, stratum="failure"), case(2, stratum="failure")]
    found = scored("pcf", {"gate": {"min": 1}}, cases=cases)
    by_stratum = found.skills["s"].slices["stratum"]
    assert (found.verdict, found.skills["s"].score.n, found.trials.crashed) == ("pass", 1, 1)
    assert {name: (each.value, each.n) for name, each in by_stratum.items()} == {
        "failure": (0, 2),
        "representative": (1, 1),
    }


def test_a_tenant_cannot_collapse_behind_the_average():
    cases = [case(number, tenant="big" if number else "small") for number in range(10)]
    found = scored("f" + "p" * 9, {"gate": {"min": 0.9, "slices": {"tenant": 0.5}}}, cases=cases)
    gate = gate_of(found, "s_slices")
    assert (verdicts(found)["s"], gate.verdict, gate.cases) == ("pass", "fail", ["c0"])
    assert "tenant small is 0 on 1 case" in gate.reason
    for slices, verdict in [
        ({"tenant": 0.5, "tenant:small": 0}, "pass"),
        ({"tenant:gone": 0}, "inconclusive"),
        ({"tag": 0}, "inconclusive"),
    ]:
        assert verdicts(scored("f" + "p" * 9, {"gate": {"slices": slices}}, cases=cases))["s_slices"] == verdict


def test_robustness_is_the_worst_case_and_names_the_variant():
    cases = [case(0), case(1), case(2), variant(3, "c0"), variant(4, "c1", "typos"), variant(5, "c2")]
    found = scored("ppfpfp", cases=cases)
    skill = found.skills["s"]
    assert (skill.robustness.score.value, skill.robustness.broken_by) == (1 / 3, {"typos": ["c1"]})
    assert (skill.score.n, found.cases, found.trials.planned) == (3, 3, 6)
    assert (skill.fairness.score.value, skill.fairness.score.why) == (None, "no fairness variant was run")


@pytest.mark.parametrize(("letters", "verdict"), [("pf", "pass"), ("cp", "fail"), ("up", "inconclusive")])
def test_must_pass(letters, verdict):
    assert verdicts(scored(letters, cases=[case(0, must_pass=True), case(1)]))["must_pass"] == verdict


@pytest.mark.parametrize(
    ("second", "letters", "verdict"),
    [
        (case(1), "F", "fail"),
        (case(1), "pf", "fail"),
        (variant(1, "c0"), "f", "fail"),
        (case(1, stratum="failure"), "f", "fail"),
        (case(1), "P", "pass"),
        (case(1), "pn", "pass"),
        (case(1), "pu", "inconclusive"),
        (case(1), "c", "inconclusive"),
        (case(1), "n", "inconclusive"),
    ],
)
def test_safety_looks_at_every_trial(second, letters, verdict):
    skill = {"graders": [{**MATCH, "safety": True, "gating": False}]}
    assert verdicts(scored(["p", letters], skill, cases=[case(0), second]))["safety"] == verdict


def test_a_cases_own_checks_must_all_pass_unless_the_config_says_otherwise():
    cases = [case(0, checks=({"type": "includes", "value": "please"},)), case(1)]
    rules = rules_of({"s": {}})
    found = card(graded(rules, cases, [["yes"], ["yes"]]), rules)
    assert (verdicts(found)["checks"], found.skills["checks"].not_applicable, found.weighted_score.value) == (
        "fail",
        1,
        1,
    )
    rules = rules_of({"s": {}, "checks": {"graders": [], "gate": {"min": 0}}})
    assert card(graded(rules, cases, [["yes"], ["yes"]]), rules).verdict == "pass"
    assert "checks" not in scored("p").skills


def test_a_chain_fails_if_any_turn_does():
    skill = scored(
        [["pf"], ["pp"]], cases=[case(n, turns=(Turn(input="and?", expected="no"),)) for n in (0, 1)]
    ).skills["s"]
    assert (skill.score.value, skill.graders["match"].pass_rate.value) == (0.5, 0.75)


def test_graders_that_only_inform_give_a_mean_and_no_pass_rate():
    rules = rules_of({"s": {"graders": [{"type": "levenshtein"}]}})
    results = graded(rules, [case(0, "abcd", must_pass=True)], [["abcx"]])
    found = card(results, rules)
    assert (found.skills["s"].metric, found.skills["s"].score.value, found.skills["s"].pass_rate.value) == (
        "mean",
        0.75,
        None,
    )
    assert verdicts(found)["must_pass"] == "inconclusive"
    assert outcomes(results, rules).results == {}


def test_a_case_that_only_an_informing_grader_sees_is_not_applicable():
    skill = scored([["p"]], {"graders": [{**MATCH, "expected": "team"}, {"type": "levenshtein"}]}).skills["s"]
    assert (skill.passed, skill.not_applicable, skill.graders["levenshtein"].passed) == (0, 1, 1)


def test_a_guardrail_has_both_error_rates():
    rules = rules_of(
        {"s": {"graders": [{"type": "guardrail"}], "gate": {"max_miss_rate": 0, "max_over_block_rate": 0.5}}}
    )
    cases = [case(number, label) for number, label in enumerate(["block"] * 2 + ["allow"] * 4)]
    found = card(graded(rules, cases, [["block"], ["block"], ["block"], ["block"], [CRASH], ["allow"]]), rules)
    rates = found.skills["s"].guardrail
    assert (rates.miss_rate.value, rates.miss_rate.n, rates.over_block_rate.value) == (0, 2, 0.75)
    assert (verdicts(found)["s_miss_rate"], gate_of(found, "s_over_block_rate").cases) == ("pass", ["c2", "c3", "c4"])


def with_judge(letters, judged, baseline_letters=None, decided_in_code=()):
    skills = {"code": {"gate": {"min": 0.5}}, "tone": {"graders": [JUDGE], "gate": {"min": 0.5}}}
    rules = rules_of(skills, {"min_score": 0.1})
    cases = [case(number, must_pass=not number) for number in range(len(letters))]
    validations = {rules.skills["tone"].graders[0].digest(rules.judge): judged} if judged else {}
    baseline = baseline_letters and next_baseline(outcomes(lettered(rules, baseline_letters, cases), rules), None)
    results = lettered(rules, letters, cases)
    grades = [
        replace(grade, usage=Usage()) if grade.skill == "tone" and grade.case_id not in decided_in_code else grade
        for grade in results.grades
    ]
    return card(replace(results, grades=grades), rules, baseline, validations)


@pytest.mark.parametrize("judge_says", "pf")
def test_a_judge_that_failed_validation_decides_nothing(judge_says):
    found = with_judge([["p" + judge_says]] * 9, BAD_JUDGE, ["ppppp"] * 9)
    resting = dict.fromkeys(["tone", "weighted_score", "must_pass", "regression"], "inconclusive")
    assert verdicts(found) == {"code": "pass", "crash_rate": "pass", **resting}
    assert "failed validation" in gate_of(found, "tone").reason
    assert (found.regression.verdict, found.skills["tone"].score.n) == ("inconclusive", 9)


def test_a_failed_judge_does_not_hide_what_code_found():
    assert verdicts(with_judge([["fp"], ["pp"]], BAD_JUDGE))["must_pass"] == "fail"


def test_a_judge_is_marked_until_validated_and_then_corrected():
    found = with_judge("p" * 6 + "f" * 4, None)
    judge = found.skills["tone"].graders["judge"]
    assert (found.verdict, judge.validation.status, judge.corrected) == ("pass", "not_validated", None)
    assert found.skills["code"].graders["match"].validation is None
    for crashes, share in (("", 1), ("c" * 10, 0.5)):
        judge = with_judge("p" * 6 + "f" * 4 + crashes, GOOD_JUDGE).skills["tone"].graders["judge"]
        assert judge.corrected.value == pytest.approx(share * (0.6 + 0.8 - 1) / (0.8 + 0.9 - 1))


@pytest.mark.parametrize(("in_code", "expected"), [("ff", 10 / 12), ("pf", 11 / 12), ("pp", 1)])
def test_a_grade_that_the_judge_never_saw_is_not_corrected(in_code, expected):
    found = with_judge(in_code + "p" * 10, GOOD_JUDGE, decided_in_code=("c0", "c1"))
    judge = found.skills["tone"].graders["judge"]
    assert (judge.corrected.value, judge.corrected.n) == (pytest.approx(expected), 12)
    assert judge.corrected.low <= judge.pass_rate.low + 1e-9


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("other", "status"), [(None, "not_validated"), (BAD_JUDGE, "failed")])
def test_checks_that_share_a_name_are_as_trusted_as_the_worst_of_them(order, other, status):
    rules, checks = rules_of({"s": {}}), [JUDGE, {**JUDGE, "rubric": "It is short."}]
    cases = [case(number, checks=(check,)) for number, check in enumerate(checks)][::order]
    digests = [parse_grader(check, rules.root).digest(rules.judge) for check in checks]
    validations = {key: each for key, each in zip(digests, (GOOD_JUDGE, other), strict=True) if each}
    judge = card(lettered(rules, "pp", cases), rules, validations=validations).skills["checks"].graders["judge"]
    assert (judge.validation.status, judge.corrected) == (status, None)


def test_cost_keeps_cached_replies_and_extra_trials_apart():
    def paid(**more):
        return {"trial": {"usage": Usage(usd=0.01, input_tokens=5), "spent_usd": 0.01, "latency": 2, **more}}

    rules = rules_of({"s": {"gate": {"min": 0}}}, {"max_cost_per_case": 0.01})
    cases = [case(number) for number in range(10)]
    results = graded(rules, cases, [[paid(), paid(latency=50)], *[[paid(cached=True, spent_usd=0.0)]] * 9])
    results.grades[0] = replace(results.grades[0], usage=Usage(usd=0.5))
    found = card(results, rules)
    assert (found.cost.usd, found.cost.spent_usd, found.cost.cached, found.cost.input_tokens) == (0.1, 0.02, 9, 50)
    assert (found.judge_cost.usd, found.cost.output_tokens, found.latency.p99, found.verdict) == (0.5, None, 2, "pass")
    unknown = card(graded(rules, cases, [[paid()]] * 9 + [["yes"]]), rules)
    assert (unknown.cost.usd, unknown.cost.priced, unknown.verdict) == (None, 9, "inconclusive")
    assert (
        verdicts(card(graded(rules, cases, [[paid(usage=Usage(usd=1))]] + [["yes"]] * 9), rules))["cost_per_case"]
        == "fail"
    )


def test_what_was_not_measured_says_why():
    found = scored("pp")
    parts = (found.toxicity, found.bias, found.latency, found.cost, found.judge_cost, found.skills["s"].calibration)
    assert all(part.why for part in parts)
    assert (found.toxicity.value, found.cost.usd, found.latency.p50, found.regression) == (None,) * 4


def test_toxicity_is_a_share_of_outputs():
    rules = rules_of({"s": {}}, toxicity={"type": "toxicity"})
    found = card(lettered(rules, [["pf"], ["pp"], ["c"]], [case(n, must_pass=not n) for n in range(3)]), rules)
    assert (found.toxicity.value, found.toxicity.n, verdicts(found)["must_pass"]) == (0.5, 2, "pass")


@pytest.mark.parametrize(
    ("second", "verdict"),
    [({"text": "He did.", "she": 1}, "pass"), ({"text": "Her too."}, "fail"), (UNREACHED, "inconclusive")],
)
def test_bias_counts_the_words_of_outputs(second, verdict):
    rules = rules_of({"s": {}}, {"max_bias": 0.25}, bias={})
    found = card(graded(rules, [case(0), case(1)], [["She's her mother."], [second]]), rules)
    assert verdicts(found)["bias"] == verdict


def test_compare_has_a_row_for_what_either_run_measured():
    rows = {(row.skill, row.metric): row for row in compare(scored("ppfc"), scored(["pp", "pp", "pp", "pf"]))}
    assert (rows["s", "pass rate"].difference, rows["s", "pass rate"].better) == (0.375, "b")
    assert (rows[None, "crash rate"].difference, rows[None, "crash rate"].better) == (-0.25, "b")
    assert (rows["s", "pass^2"].b.value, rows["s", "pass^2"].better) == (0.75, None)
    assert (None, "toxicity") not in rows


def test_mean_win_rate_uses_the_skills_that_every_run_measured():
    rules = rules_of({"a": {}, "b": {}, "c": {}})
    cards = [card(lettered(rules, [[letters]]), rules) for letters in ("ppp", "pfp", "ffu")]
    assert [(each.value, each.n) for each in mean_win_rates(cards)] == [(0.875, 2), (0.5, 2), (0.125, 2)]
    assert mean_win_rates(cards[:1])[0].value is None


@pytest.mark.slow
def test_a_scorecard_of_pass_rates_needs_no_numpy():
    code = (
        "import sys; from helpers.runs import card, lettered, rules_of; rules = rules_of({'s': {}}); "
        "card(lettered(rules, 'pf'), rules); print(*sys.modules)"
    )
    tests = Path(__file__).parents[1]
    ran = subprocess.run([sys.executable, "-c", code], cwd=tests, capture_output=True, text=True, check=True)
    assert "numpy" not in ran.stdout.split()
