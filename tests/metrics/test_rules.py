import re

import pytest
from helpers.runs import JUDGE, MATCH, rules_of
from pydantic import ValidationError

from eval_assets.errors import BadInput

SIMILARITY = {"type": "levenshtein"}


@pytest.mark.parametrize(
    ("skills", "gates", "message"),
    [
        ({"safety": {}}, {}, "skills.safety: the name 'safety' belongs to a gate of the whole run"),
        ({"toxicity": {}}, {}, "skills.toxicity"),
        ({"crash-rate": {}}, {}, "'crash_rate'"),
        ({"a-b": {}, "a_b": {}}, {}, "belongs to the skill 'a-b'"),
        ({"a": {"gate": {"pass_k": {1: 1}}}, "a_pass_k": {}}, {}, "'a_pass_k'"),
        ({"s": {"graders": []}}, {}, "skills.s: it has no grader"),
        ({"s": {"graders": [SIMILARITY], "gate": {"min": 0.5}}}, {}, "skills.s.gate.min: its graders only inform"),
        ({"s": {"metric": "f1"}}, {}, "skills.s.metric"),
        ({"s": {"gate": {"pass_k": {3: 0.5}}}}, {}, "k = 3 needs 3 trials"),
        ({"s": {"gate": {"pass_at_k": {2: 0.5}}}}, {}, "k = 2 needs 2 trials"),
        ({"s": {"gate": {"max_ece": 0.1}}}, {}, "no `confidence`"),
        ({"s": {"confidence": {"source": "agreement"}, "gate": {"max_ece": 0.1}}}, {}, "several trials"),
        ({"s": {"gate": {"min_fairness": 0.5}}}, {}, "no fairness variants"),
        ({"s": {"gate": {"max_miss_rate": 0}}}, {}, "no guardrail grader"),
        ({"s": {"weight": 0}}, {"min_score": 0.5}, "no skill has a weight"),
        ({"s": {}}, {"max_toxicity": 0}, "gates.max_toxicity"),
        ({"s": {}}, {"max_bias": 0}, "gates.max_bias"),
    ],
)
def test_rules_that_cannot_work_are_refused(skills, gates, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        rules_of(skills, gates).check(trials=1, variants=["robustness"])


@pytest.mark.parametrize(
    ("gate", "message"),
    [({}, "sets no bound"), ({"slices": {"tenants": 1}}, "Did you mean 'tenant'"), ({"slices": {"tag:": 1}}, "no tag")],
)
def test_a_gate_that_means_nothing_is_refused(gate, message):
    with pytest.raises(ValidationError, match=message):
        rules_of({"s": {"gate": gate}})


def test_gate_names_suit_asset_checks():
    skills = {
        "hand-over": {"gate": {"min": 0, "min_robustness": 0}},
        "wording": {"graders": [SIMILARITY], "metric": "mean", "gate": {"min": 0.5}},
        "checks": {"graders": []},
    }
    rules = rules_of(skills, {"max_cost_per_case": 0, "regression": False})
    rules.check(trials=1, variants=["robustness"])
    assert rules.gate_names() == [
        *("hand_over", "hand_over_robustness", "wording", "checks"),
        *("crash_rate", "cost_per_case", "must_pass", "safety", "measured"),
    ]


def test_the_digest_follows_the_graders_alone():
    first = rules_of({"s": {}, "t": {"graders": [JUDGE]}}).digest()
    reweighed = {"t": {"graders": [{**JUDGE, "weight": 2}]}, "s": {"weight": 3, "gate": {"min": 1}}}
    assert rules_of(reweighed, {"min_score": 1}).digest() == first
    assert rules_of({"s": {}, "t": {"graders": [{**JUDGE, "rubric": "It is short."}]}}).digest() != first
    assert rules_of({"s": {}, "t": {"graders": [JUDGE]}}, judge="judge-2").digest() != first
    assert rules_of({"s": {"graders": [{**MATCH, "name": "other"}]}, "t": {"graders": [JUDGE]}}).digest() != first
