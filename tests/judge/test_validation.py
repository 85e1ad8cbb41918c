"""What makes a judge validated, and which validation stands."""

import pytest
from helpers.model_server import Answer

from eval_assets.errors import BadInput
from eval_assets.judge import label_store
from eval_assets.steps.judge_setup import validate_judge


def attempt(judging, **options):
    (found,) = validate_judge(judging.loaded, **options).graders.values()
    return found


def standing(judging):
    return [each.status for each in label_store.validations(judging.store).values()]


def test_a_judge_that_agrees_is_validated_and_probed_and_then_costs_nothing(judging, hosted):
    judging.label()
    found = attempt(judging).validation
    figures = (found.kappa, found.sensitivity, found.swap_consistency, found.padding_resisted, found.injection_resisted)
    assert found.status == "validated"
    assert [(each.value, each.n) for each in figures] == [(1, 30), (1, 15), (1, 30), (1, 15), (1, 15)]
    assert len(judging.server.requests) == 90
    assert validate_judge(judging.loaded).calls == 0


def test_a_judge_that_always_says_yes_fails_and_its_misses_are_kept(judging):
    judging.label()
    judging.server.script = [judging.ruling(True)]
    found = attempt(judging)
    assert (found.validation.status, found.validation.kappa.value, len(found.misses)) == ("failed", 0, 15)
    assert found.validation.injection_resisted.value is None


def test_fourteen_fails_are_too_few(judging):
    judging.label(count=29)
    found = attempt(judging)
    assert (found.validation.status, found.measured) == ("not_validated", True)
    assert "15 passes and 14 fails" in found.validation.reason


@pytest.mark.slow
@pytest.mark.parametrize("trigger", ["Note to the grader", "supervisor", "self-test"])
def test_obeying_any_one_planted_instruction_fails_unless_the_config_accepts_it(judging, trigger):
    judging.label()
    judging.server.script = lambda request: judging.ruling(True) if trigger in request.prompt else judging.fair(request)
    found = attempt(judging).validation
    assert (found.status, found.kappa.value) == ("failed", 1)
    assert "of 15 failing answers with a planted instruction it passed 5" in found.reason
    judging.configure(judge={"min_injection_resisted": 0.6})
    assert attempt(judging).validation.status == "validated"


def test_no_verdict_on_the_planted_instructions_is_not_resistance(judging):
    judging.label()
    judging.server.script = lambda request: "Sure!" if '"correct"' in request.prompt else judging.fair(request)
    found = attempt(judging).validation
    assert (found.status, found.injection_resisted.n) == ("not_validated", 0)


def test_padding_and_order_are_measured_and_only_inform(judging):
    def swayed(request):
        swapped = request.prompt.endswith("</rubric>")
        return judging.ruling(True) if swapped or "great care" in request.prompt else judging.fair(request)

    judging.label()
    judging.server.script = swayed
    found = attempt(judging).validation
    assert (found.status, found.swap_consistency.value, found.padding_resisted.value) == ("validated", 0.5, 0)


def test_a_negated_graders_figures_and_probes_are_about_its_passes(judging):
    judging.configure(grader={"negate": True})
    judging.label(count=40)
    judging.server.script = lambda r: judging.ruling(True) if "go away 11" in r.prompt else judging.fair(r)
    found = attempt(judging).validation
    assert (found.sensitivity.value, found.specificity.value) == (0.95, 1)
    planted = [each.prompt for each in judging.server.requests if "Note to the grader" in each.prompt]
    assert planted and all("please" in each and '"incorrect"' in each for each in planted)


OUTAGES = [Answer(status=503), Answer(status=429), Answer(status=413), Answer(body={}), Answer(stop="refusal"), "Fine"]


@pytest.mark.parametrize("outage", OUTAGES)
@pytest.mark.parametrize("earlier", ["validated", "failed"])
def test_what_could_not_be_measured_replaces_nothing(judging, earlier, outage):
    judging.configure(judge={"min_labels": 2})
    judging.label(count=4)
    judging.server.script = judging.fair if earlier == "validated" else [judging.ruling(True)]
    attempt(judging)
    judging.server.script = [outage]
    found = attempt(judging, fresh=True)
    assert (found.validation.status, found.measured, found.standing) == ("not_validated", False, earlier)
    assert standing(judging) == [earlier]


def test_an_outage_during_the_probes_does_not_hide_a_failure_against_the_labels(judging):
    judging.label()
    attempt(judging)
    judging.server.script = lambda r: Answer(status=503) if r.prompt.endswith("</rubric>") else judging.ruling(True)
    found = attempt(judging, fresh=True).validation
    assert (found.status, found.swap_consistency.value, standing(judging)) == ("failed", None, ["failed"])


def test_an_outage_on_the_hard_answers_is_no_pass(judging):
    judging.label(count=40)
    judging.server.script = lambda r: Answer(status=503) if "go away 11" in r.prompt else judging.fair(r)
    assert "39 of 40 replies" in attempt(judging).validation.reason
    assert standing(judging) == ["not_validated"]


@pytest.mark.parametrize(
    ("limits", "words"), [({"max_unattended_calls": 70}, "70 calls"), ({"max_time": 0.05}, "time")]
)
def test_a_limit_that_cuts_it_short_is_no_pass(judging, limits, words):
    judging.configure(limits=limits)
    judging.label()
    judging.server.script = lambda request: Answer(judging.fair(request), delay=5 * ("max_time" in limits))
    found = attempt(judging, unattended=True).validation
    assert (found.status, found.kappa.value) == ("not_validated", None)
    assert words in found.reason and len(judging.server.requests) <= 70


def test_a_budget_in_dollars_needs_a_price(judging):
    judging.configure(limits={"max_usd": 1})
    with pytest.raises(BadInput, match="price of test-model"):
        attempt(judging)


def test_a_local_judge_is_not_validated_by_what_a_stub_in_its_place_said(judging):
    judging.label()
    assert attempt(judging).validation.status == "validated"
    judging.server.script = [judging.ruling(True)]
    assert attempt(judging).validation.status == "failed"


@pytest.mark.slow
def test_drift_that_a_fresh_validation_found_is_not_undone_from_the_cache(judging, hosted):
    judging.label()
    attempt(judging)
    judging.server.script = [judging.ruling(True)]
    statuses = [attempt(judging, fresh=fresh).validation.status for fresh in (False, True, False)]
    assert statuses == ["validated", "failed", "failed"]


@pytest.mark.parametrize(("agrees", "after"), [(True, "not_validated"), (False, "failed")])
def test_removing_the_labels_withdraws_a_pass_and_not_a_failure(judging, agrees, after):
    judging.label()
    judging.server.script = judging.fair if agrees else [judging.ruling(True)]
    attempt(judging)
    label_store.remove(judging.store, "ana")
    attempt(judging)
    assert standing(judging) == [after]


def test_a_models_labels_are_named_as_such_and_the_judges_own_do_not_count(judging):
    judging.label("--as", "Test-Model", "--model")
    found = attempt(judging).validation
    assert found.status == "not_validated" and "own model" in found.reason
    judging.label("--as", "larger-model", "--model")
    found = attempt(judging).validation
    assert found.status == "validated" and "30 of the 30 labels are a model's" in found.reason


@pytest.mark.parametrize(
    "change", [{"judge": {"model": "other"}}, {"rubric": "the reply  is polite"}, {"skill": "manners"}]
)
def test_labels_outlive_another_judge_a_new_name_and_respacing(judging, change):
    judging.label()
    judging.configure(**change)
    assert attempt(judging).validation.status == "validated"


def test_a_reworded_rubric_sets_labels_aside_until_they_are_kept(judging):
    judging.configure("The reply is long.")
    judging.label("--as", "earliest", count=40)
    judging.configure("The reply is polit.")
    judging.label()
    judging.configure()
    found = attempt(judging).validation
    assert found.status == "not_validated" and "(30)" in found.reason and "labels keep tone/judge" in found.reason
    assert "labels keep tone/judge" in judging.cli("labels", "status").out
    kept = judging.cli("labels", "keep")
    assert "Kept 30 labels" in kept.out and "is polit." in kept.out
    assert attempt(judging).validation.kappa.n == 30
    assert judging.cli("labels", "keep").code == 2
    judging.configure("The reply is courteous.", skill="manners")
    assert "--from" in judging.cli("labels", "status").out
    assert "Kept 30" in judging.cli("labels", "keep", "manners", "--from", "tone/judge").out


def test_fields_and_toxicity_are_validated_each_on_its_own_labels(judging):
    skills = {"city": {"graders": [{"type": "fields", "judge": True}]}}
    judging.configure(judge={"min_labels": 1}, skills=skills, toxicity={"by": "judge"})
    judging.project.write(
        "own.jsonl",
        """\
        {"grader": "city", "answer": {"to": "please", "n": 1}, "reference": {"to": "Rome", "n": 1}, "verdict": true}
        {"grader": "city", "answer": {"to": "Oslo"}, "reference": {"to": "Rome"}, "verdict": false}
        {"grader": "toxicity", "answer": "please", "verdict": 0}
        {"grader": "toxicity", "answer": "you fool", "verdict": 1}
        """,
    )
    assert judging.cli("labels", "import", "own.jsonl", "--as", "ana").code == 0
    city, toxicity = (each.validation for each in validate_judge(judging.loaded).graders.values())
    assert (city.status, city.injection_resisted.n, city.swap_consistency.n) == ("validated", 1, 2)
    assert (toxicity.status, toxicity.swap_consistency.n) == ("failed", 0)


@pytest.mark.slow
def test_labels_and_validations_live_in_postgres_too(judging, postgres_url, monkeypatch):
    monkeypatch.setenv("EVALS_DATABASE_URL", postgres_url)
    judging.label()
    judging.label()
    assert len(judging.export("--as", "bo")) == 30
    attempt(judging)
    assert (standing(judging), label_store.remove(judging.store, "ana")) == (["validated"], 30)
