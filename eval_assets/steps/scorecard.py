"""Turns a run's results into its scorecard."""

from collections.abc import Mapping, Sequence

from eval_assets.graders import Grader
from eval_assets.graders.base import label_at
from eval_assets.metrics import spending
from eval_assets.metrics.gates import doubted, rests_on_distrusted
from eval_assets.metrics.ledger import Ledger
from eval_assets.metrics.rules import Rules
from eval_assets.metrics.whole_run import RunFigures
from eval_assets.model import Case, Finding, Results, worst
from eval_assets.model.scorecard import Gate, Outcomes, Regression, Scorecard, TrialCounts, Validation
from eval_assets.regression.outcomes import outcomes_of
from eval_assets.regression.power import power
from eval_assets.regression.verdict import regression

_BLIND_TO_ANSWERS = ("crash_rate", "p95_latency", "cost_per_case")
"""The gates that a target passes however wrong its answers are."""

_NOT_VALIDATED = Validation(
    status="not_validated", reason="This judge and rubric have not been checked against labels."
)


def build_scorecard(
    results: Results,
    rules: Rules,
    *,
    baseline: Outcomes | None,
    validations: Mapping[str, Validation],
    findings: Sequence[Finding],
    missing_baseline: str | None = None,
) -> tuple[Scorecard, Outcomes]:
    """Score a run. Raises ValueError if the results do not add up to the plan.

    `validations` are by the digest of a grader. `missing_baseline` names a baseline file that should be there.
    """
    judges = _Judges(rules, validations)
    ledger = Ledger(results, rules)
    now = outcomes_of(ledger, results.run, rules)
    shown = trusted = RunFigures(ledger, rules)
    skills = {name: figures.scorecard(judges.validation) for name, figures in shown.skills.items()}
    if any(each.status == "failed" for each in validations.values()):
        # The scorecard shows what such a judge said, and the gates do without it.
        trusted = RunFigures(Ledger(results, rules, judges.failed), rules)
    gates, compared = list(trusted.gates()), None
    record = f"`eval-assets baseline record --tier {results.run.tier}`"
    if baseline and rules.gates.regression:
        vouched = now if trusted is shown else outcomes_of(trusted.ledger, results.run, rules)
        compared = regression(vouched, baseline)
        gates.append(found := _regression_gate(compared, vouched, trusted.ledger))
        compared = compared.model_copy(update={"verdict": found.verdict, "rule": found.reason, "cases": found.cases})
    elif missing_baseline and rules.gates.regression:
        reason = f"The tier's baseline file {missing_baseline} does not exist. Correct the path, or make it: {record}."
        gates.append(Gate(name="regression", verdict="inconclusive", reason=reason))
    gates.extend(shown.unmeasured())
    if all(gate.name in _BLIND_TO_ANSWERS for gate in gates):
        reason = (
            "No gate depends on the answers, so no wrong answer could have failed this run. Give a skill a gate, such "
            "as `gate: {min: 0.9}`, or `gate: {min: 0}` to only look at its score"
        )
        if rules.gates.regression:
            gates.append(Gate(name="regression", verdict="inconclusive", reason=f"{reason}; or run {record}."))
        else:
            gates.append(Gate(name="measured", verdict="inconclusive", reason=f"{reason}."))
    originals = [case for case in results.cases if case.variant is None]
    scorecard = Scorecard(
        eval_run_id=results.run.eval_run_id,
        verdict=worst(gate.verdict for gate in gates),
        run=results.run,
        cases=len(originals),
        unlabelled=sum(map(_is_unlabelled, originals)),
        gates=gates,
        trials=_trial_counts(ledger),
        crash_rate=shown.crash_rate.measure,
        weighted_score=shown.weighted_score.measure,
        crash_penalty=shown.penalty(shown.crash_rate.measure.value),
        skills=skills,
        latency=spending.latency(ledger.planned_trials(results.cases)),
        cost=spending.target_cost(results),
        judge_cost=spending.judge_cost(results),
        toxicity=shown.toxicity.measure,
        bias=shown.bias,
        regression=compared,
        power=power(now, baseline),
        findings=list(findings),
    )
    return scorecard, now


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


def _regression_gate(compared: Regression, now: Outcomes, ledger: Ledger) -> Gate:
    found = Gate(name="regression", verdict=compared.verdict, reason=compared.rule, cases=compared.cases)
    rows = (row for skill in now.gated or () for row in ledger.rows[skill])
    return doubted(found, rests_on_distrusted(rows, ledger))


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
