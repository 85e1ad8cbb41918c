"""Turns a run's results into its scorecard."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from eval_assets.graders import Grader
from eval_assets.graders.base import label_at
from eval_assets.metrics.gates import downgrade_if_judge_failed, rests_on_failed_judge
from eval_assets.metrics.ledger import Ledger
from eval_assets.metrics.registry import RUN_METRICS, SKILL_METRICS
from eval_assets.metrics.rules import Rules
from eval_assets.metrics.run_gates import measured_gate, mostly_empty_gate, run_gates
from eval_assets.metrics.scored import ScoredRun, ScoredSkill
from eval_assets.model import Case, Finding, ReadableResults, Run, worst
from eval_assets.model.outcomes import Outcomes, Tally
from eval_assets.model.scorecard import Gate, Part, Regression, Scorecard, SkillScore, TrialCounts, Validation
from eval_assets.regression.blind_spots import blind_spot_gate
from eval_assets.regression.new_cases import below_production_gate
from eval_assets.regression.outcomes import outcomes_of
from eval_assets.regression.power import power, sensitivity
from eval_assets.regression.shared_slices import shared_slices
from eval_assets.regression.verdict import regression

_NOT_VALIDATED = Validation(
    status="not_validated", reason="This judge and rubric have not been checked against labels."
)
_RECORDING = "This run was made to become the baseline that later runs are compared with."


def build_scorecard(
    results: ReadableResults,
    rules: Rules,
    *,
    baseline: Outcomes | None,
    validations: Mapping[str, Validation],
    findings: Sequence[Finding],
    missing_baseline: str | None = None,
    recording: bool = False,
    first_baseline: bool = False,
) -> tuple[Scorecard, Outcomes]:
    """Score a run. Raises ValueError if the results do not add up to the plan.

    `validations` are by the digest of a grader. `missing_baseline` says why a baseline should be there.
    `recording` says that the run is made to become the baseline, so that no gate asks the user to record one.
    `first_baseline` says that it is to become the tier's first, though nobody has asked for that or vouched for it.
    """
    judges = _Judges(rules, validations)
    ledger = Ledger(results, rules)
    now = outcomes_of(ledger, rules)
    shown = trusted = ScoredRun(ledger, rules, judges.validation)
    if any(each.status == "failed" for each in validations.values()):
        # The scorecard shows what such a judge said, and the gates do without it.
        trusted = ScoredRun(Ledger(results, rules, judges.failed), rules, judges.validation)
    gates, compared = list(run_gates(trusted)), None
    record = f"`eval-assets baseline record --tier {results.run.tier}`"
    if baseline and rules.gates.regression:
        trusted_now = now if trusted is shown else outcomes_of(trusted.ledger, rules)
        compared = _compared(trusted.ledger, trusted_now, baseline, _RECORDING if recording else None)
        is_only_gate = {gate.name for gate in gates} <= rules.gates_blind_to_answers()
        if is_only_gate and compared.verdict == "pass" and not (recording or baseline.has_a_success()):
            reason = (
                "No trial passes in the baseline, and no other gate depends on the answers, so no wrong answer could "
                f"have failed this run. Give a skill a gate, or mend the target and run {record}."
            )
            compared = compared.model_copy(update={"verdict": "inconclusive", "rule": reason})
        gates.append(_regression_gate(compared))
    elif missing_baseline and rules.gates.regression:
        gates.append(Gate(name="regression", verdict="inconclusive", reason=missing_baseline))
    elif first_baseline and (below := below_production_gate(now, rules)):
        gates.append(below)
    blind_spot = None if recording else blind_spot_gate(results.run, rules, now, baseline)
    lacks_a_baseline = rules.gates.regression and not (baseline or recording)
    mostly_empty = mostly_empty_gate(shown, record) if lacks_a_baseline else None
    if measured := measured_gate(shown) or _stopped_traffic_gate(results.run) or blind_spot or mostly_empty:
        gates.append(measured)
    if {gate.name for gate in gates} <= rules.gates_blind_to_answers():
        gates.append(_unable_to_fail_gate(rules, record, recording or first_baseline))
    originals = [case for case in results.cases if case.variant is None]
    unlabelled_tenants = results.run.production.unlabelled_tenants if results.run.production else []
    scorecard = Scorecard(
        eval_run_id=results.run.eval_run_id,
        verdict=worst(gate.verdict for gate in gates),
        run=results.run,
        cases=len(originals),
        unlabelled=sum(map(_is_unlabelled, originals)),
        gates=gates,
        trials=_trial_counts(ledger),
        skills={name: _skill_score(skill) for name, skill in shown.skills.items()},
        regression=compared,
        power=power(now, baseline),
        sensitivity=sensitivity(now, baseline, unlabelled_tenants) if rules.gates.regression else None,
        findings=list(findings),
        **_as_fields(Scorecard, (metric.measure(shown) for metric in RUN_METRICS)),
    )
    return scorecard, now


def _skill_score(skill: ScoredSkill) -> SkillScore:
    tally = Tally.total(row.tally for row in skill.rows)
    return SkillScore(
        weight=skill.spec.weight,
        metric=skill.spec.shown_metric,
        passed=tally.passed,
        failed=tally.failed_or_crashed,
        crashed=tally.crashed,
        ungraded=tally.ungraded,
        unreached=tally.unreached,
        not_applicable=len(skill.ledger.core) - len(skill.rows),
        **_as_fields(SkillScore, (metric.measure(skill) for metric in SKILL_METRICS)),
    )


def _as_fields(model: type[Part], measured: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The metrics' values as fields of the model. Those that have no field of their own go under `metrics`."""
    values = {name: value for of_metric in measured for name, value in of_metric.items()}
    others = {name: values.pop(name) for name in list(values) if name not in model.model_fields}
    return values | {"metrics": others}


class _Judges:
    """Looks up each grader's validation once, since a digest can read files."""

    def __init__(self, rules: Rules, validations: Mapping[str, Validation]) -> None:
        self._judge, self._validations = rules.judge, validations
        self._seen: dict[int, tuple[Grader, Validation]] = {}

    def validation(self, grader: Grader) -> Validation | None:
        if not grader.uses_judge:
            return None
        if id(grader) not in self._seen:
            self._seen[id(grader)] = grader, self._validations.get(grader.digest(self._judge), _NOT_VALIDATED)
        return self._seen[id(grader)][1]

    def failed(self, grader: Grader) -> bool:
        found = self.validation(grader)
        return found is not None and found.status == "failed"


def _compared(ledger: Ledger, now: Outcomes, baseline: Outcomes, cure: str | None) -> Regression:
    """The comparison with the baseline. It cannot pass if it rests on a judge that failed validation."""
    compared = regression(now, baseline, cure)
    if compared.verdict == "fail" and (shared := shared_slices(ledger.cases, compared.cases)):
        compared = compared.model_copy(update={"rule": f"{compared.rule} {shared}"})
    rows = (row for skill in now.gated or () for row in ledger.rows[skill])
    gate = downgrade_if_judge_failed(_regression_gate(compared), rests_on_failed_judge(rows, ledger))
    return compared.model_copy(update={"verdict": gate.verdict, "rule": gate.reason, "cases": gate.cases})


def _regression_gate(compared: Regression) -> Gate:
    return Gate(name="regression", verdict=compared.verdict, reason=compared.rule, cases=compared.cases)


def _stopped_traffic_gate(run: Run) -> Gate | None:
    """An ad hoc run, such as one of `sanity` or `matrix`, makes no claim about the night, so old cases will do."""
    if run.ad_hoc or not (run.production and run.production.stopped_after):
        return None
    reason = (
        f"Production has no traffic after {run.production.stopped_after}, so the night of {run.production.last_day} "
        "measured only old requests. Check that the source is still being written to and that `columns.input` still "
        "finds the requests, or raise `fresh_hours`."
    )
    return Gate(name="measured", verdict="inconclusive", reason=reason)


def _unable_to_fail_gate(rules: Rules, record_command: str, recording: bool) -> Gate:
    if recording and rules.gates.regression:
        reason = f"There is no baseline yet, and no other gate depends on the answers. {_RECORDING}"
        return Gate(name="regression", verdict="inconclusive", reason=reason)
    reason = (
        "No gate depends on the answers, so no wrong answer could have failed this run. Give a skill a gate, such "
        "as `gate: {min: 0.9}`, or `gate: {min: 0}` to only look at its score"
    )
    if rules.gates.regression:
        return Gate(name="regression", verdict="inconclusive", reason=f"{reason}; or run {record_command}.")
    return Gate(name="measured", verdict="inconclusive", reason=f"{reason}.")


def _is_unlabelled(case: Case) -> bool:
    return label_at(case.expected, None) is None and all(label_at(turn.expected, None) is None for turn in case.turns)


def _trial_counts(ledger: Ledger) -> TrialCounts:
    planned = ledger.planned_trials(ledger.cases)
    reached = [trial for trial in planned if trial]
    completed = sum(trial.status == "completed" for trial in reached)
    return TrialCounts(
        planned=len(planned),
        completed=completed,
        crashed=len(reached) - completed,
        unreached=len(planned) - len(reached),
        cached=sum(trial.cached for trial in reached),
        extra=sum(trial is not None for trials in ledger.trials.values() for trial in trials[ledger.planned :]),
    )
