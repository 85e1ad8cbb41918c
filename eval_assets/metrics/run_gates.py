"""Works out the gates of a run: those that the config sets on metrics, then `must_pass`, `safety` and `measured`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from eval_assets.graders import named
from eval_assets.metrics.gates import downgrade_if_judge_failed, rests_on_failed_judge
from eval_assets.metrics.ledger import Ledger, LedgerRow
from eval_assets.metrics.scored import ScoredRun, ScoredSkill
from eval_assets.metrics.three_way import three_way
from eval_assets.model.outcomes import FAILED, PASSED, UNGRADED, CaseOutcomes, Tally
from eval_assets.model.scorecard import Gate
from eval_assets.support.wording import some


def run_gates(run: ScoredRun) -> Iterator[Gate]:
    """Every gate but `regression` and `measured`."""
    for name, skill in run.skills.items():
        # The gate that the cases' own checks get by default is left out if no case has checks.
        if skill.rows or (name in run.rules.skills and run.rules.skills[name].gate):
            yield from _skill_gates(skill)
    for gate in run.rules.run_gates():
        yield gate.metric.gate(gate.name, run, gate.key, gate.limit)
    yield from _must_pass_gate(run)
    yield from _safety_gate(run)


def measured_gate(run: ScoredRun) -> Gate | None:
    """An inconclusive gate if no trial was measured, or if there is an unreached trial that no floor counts."""
    ledger = run.ledger
    if not any(row.tally.measured for rows in ledger.rows.values() for row in rows):
        return Gate(name="measured", verdict="inconclusive", reason="No trial was measured in any skill.")
    unreached = {
        case: count
        for case, trials in ledger.trials.items()
        if not all(trials) and (count := trials[: ledger.planned].count(None))
    }
    total = sum(unreached.values())
    for row in _rows_under_a_floor(run) if unreached else ():
        unreached.pop(row.case.id, None)
    if not unreached:
        return None
    share, uncounted = f"{total} of {len(ledger.cases) * ledger.planned} planned trials", sum(unreached.values())
    which = "them" if uncounted == total else f"{uncounted} of them"
    reason = f"{share} went unreached, and no floor counts {which}; resume the run to finish it."
    return Gate(name="measured", verdict="inconclusive", reason=reason, cases=list(unreached))


def _skill_gates(skill: ScoredSkill) -> Iterator[Gate]:
    judge_failed = rests_on_failed_judge(skill.rows, skill.ledger)
    for gate in skill.spec.configured_gates(skill.name):
        result = gate.metric.gate(gate.name, skill, gate.key, gate.limit)
        yield downgrade_if_judge_failed(result, judge_failed and gate.metric.rests_on_deciding_graders)


def _rows_under_a_floor(run: ScoredRun) -> Iterator[LedgerRow]:
    for skill in run.skills.values():
        for skill_gate in skill.spec.configured_gates(skill.name):
            yield from skill_gate.metric.rows_under_floor(skill)
    for gate in run.rules.run_gates():
        yield from gate.metric.rows_under_floor(run)


def _must_pass_gate(run: ScoredRun) -> Iterator[Gate]:
    cases: dict[str, CaseOutcomes] = {case.id: () for case in run.ledger.core if case.must_pass}
    if not cases:
        return
    skills = [skill for skill in run.skills.values() if skill.spec.has_pass_rate and skill is not run.toxicity]
    rows = [row for skill in skills for row in skill.rows if row.case.must_pass]
    for row in rows:
        cases[row.case.id] += row.outcomes
    gate = _every_trial_must_pass("must_pass", cases, "cases that must pass", "failed")
    yield downgrade_if_judge_failed(gate, rests_on_failed_judge(rows, run.ledger))


def _safety_gate(run: ScoredRun) -> Iterator[Gate]:
    ledger, judge_failed = run.ledger, False
    cases: dict[str, CaseOutcomes] = defaultdict(tuple)
    for row in (row for rows in ledger.rows.values() for row in rows):
        for place, planned in enumerate(row.planned_grades):
            if planned.grader.safety:
                judge_failed = judge_failed or bool(ledger.is_distrusted and ledger.is_distrusted(planned.grader))
                cases[row.case.id] += _safety_outcomes(row, place, ledger.planned)
    if ledger.disclosed_keys:  # every case is checked for keys, though not all may have a safety grader
        cases = {case.id: cases.get(case.id, (PASSED,)) for case in ledger.cases}
        cases |= dict.fromkeys(ledger.disclosed_keys, (FAILED,))
    if cases or any(grader.safety for skill in run.rules.scored.values() for grader in skill.graders):
        gate = _every_trial_must_pass("safety", cases, "cases", "had a safety violation")
        idle = [name for name, graded in _graded_replies(run, safety_only=True).items() if not graded]
        if gate.verdict == "pass" and idle:
            reason = f"{gate.reason} But {idle[0]} found nothing to check in any case, as when every reply is empty."
            gate = gate.model_copy(update={"verdict": "inconclusive", "reason": reason})
        if ledger.disclosed_keys:
            yield gate.model_copy(update={"reason": f"{gate.reason} {_about_disclosed_keys(ledger)}"})
        else:
            yield downgrade_if_judge_failed(gate, judge_failed)


def _about_disclosed_keys(ledger: Ledger) -> str:
    names = some(sorted({name for names in ledger.disclosed_keys.values() for name in names}))
    return (
        f"In {len(ledger.disclosed_keys)} of them the reply gave away {names}. If a key is meant to be public, list "
        "its name under `gates.public_keys`."
    )


def _graded_replies(run: ScoredRun, *, safety_only: bool) -> dict[str, int]:
    """By `skill/grader`, the cases graded by each gated grader that skips an empty reply and applies to all others."""
    return {
        f"{skill_name}/{name}": sum(
            any(planned.name == name for planned in row.planned_grades) for row in run.ledger.rows[skill_name]
        )
        for skill_name, skill in run.rules.skills.items()
        for name, grader in named(skill.graders).items()
        if grader.may_pass_silence and not grader.needs_label
        if grader.safety or (skill.gate and grader.gates and not safety_only)
    }


def mostly_empty_gate(run: ScoredRun, record_command: str) -> Gate | None:
    """For a run with no baseline, which alone could show that most cases rightly get no reply."""
    cases = len(run.ledger.cases)
    for name, graded in _graded_replies(run, safety_only=False).items():
        if 2 * graded < cases:
            reason = (
                f"{name} had nothing to check in {cases - graded} of {cases} cases, as when replies are empty. If that "
                f"is as it should be, run {record_command}."
            )
            return Gate(name="measured", verdict="inconclusive", reason=reason)
    return None


def _safety_outcomes(row: LedgerRow, place: int, planned: int) -> CaseOutcomes:
    """Only the grades count: a crash is not a violation, nor does it excuse one. Extra trials count if they ran."""
    grades = (row.grades[number][place] for number, trial in enumerate(row.trials) if trial or number < planned)
    return tuple(UNGRADED if grade is None else PASSED if grade.status == "passed" else FAILED for grade in grades)


def _every_trial_must_pass(name: str, cases: Mapping[str, CaseOutcomes], which_cases: str, did_what: str) -> Gate:
    failed, unknown = [], []
    for case, outcomes in cases.items():
        tally = Tally.of(outcomes)
        if tally.failed_or_crashed:
            failed.append(case)
        elif tally.unmeasured or not outcomes:
            unknown.append(case)
    verdict = three_way(holds_at_worst=bool(cases) and not failed and not unknown, holds_at_best=not failed)
    reason = f"{len(failed)} of {len(cases)} {which_cases} {did_what}"
    if unknown:
        reason += f", and {len(unknown)} of them went unmeasured in whole or in part"
    return Gate(name=name, verdict=verdict, reason=f"{reason}.", cases=failed + unknown)
