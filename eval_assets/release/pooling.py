"""Puts the trials of all attempts on the same code together, so that trying again cannot win an approval by luck."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from eval_assets.metrics.ledger import Ledger
from eval_assets.metrics.rules import Rules
from eval_assets.metrics.run_gates import run_gates
from eval_assets.metrics.scored import ScoredRun
from eval_assets.model import Case, Grade, Results, Trial
from eval_assets.model.results import GradedTrial
from eval_assets.model.scorecard import Gate
from eval_assets.regression.regrading import GradeOutputs
from eval_assets.release.changes import pair_cases, pair_erased


def pooled(newest: Results, earlier: Sequence[Results], rules: Rules, grade: GradeOutputs) -> Results:
    """The planned trials of `newest`, followed by those that the earlier attempts reached on the same inputs.

    A trial that lacks a grade under today's graders and labels is graded now, so stopping a run hides no failure. An
    erased trial cannot be, so it keeps its grades or, if the graders have changed, counts as ungraded.
    """
    run = newest.run
    by_case = {case_id: graded[: run.trials] for case_id, graded in newest.by_case.items()}
    ungraded: list[Trial] = []
    for attempt in earlier:
        same_graders = attempt.run.graders_digest == run.graders_digest
        pairs, old, new = pair_cases(attempt.cases, newest.cases, Case.input_digest)
        for was, now in pairs + pair_erased(old, new)[0]:
            same_grading = same_graders and (was.erased or was.content_digest() == now.content_digest())
            for trial, grades in attempt.by_case[was.id][: attempt.run.trials]:
                if trial.status == "unreached":
                    continue
                moved = replace(trial, case_id=now.id, trial=len(by_case[now.id]))
                kept = grades if same_grading and (trial.erased or _is_fully_graded(now, grades, rules)) else []
                by_case[now.id].append(
                    GradedTrial(moved, [replace(g, case_id=now.id, trial=moved.trial) for g in kept])
                )
                if not (kept or trial.erased):
                    ungraded.append(moved)
    every = [each for graded in by_case.values() for each in graded]
    new_grades = grade(newest.cases, ungraded, dict.fromkeys(by_case, rules.scored)) if ungraded else []
    return Results(
        run=replace(run, trials=max(map(len, by_case.values()))),
        cases=newest.cases,
        trials=[each.trial for each in every],
        grades=[*(grade for each in every for grade in each.grades), *new_grades],
        is_pool=True,
    )


def _is_fully_graded(case: Case, grades: Sequence[Grade], rules: Rules) -> bool:
    return sum(grade.status != "ungraded" for grade in grades) == len(list(rules.plan.planned_grades(case)))


def unmet_gates(pool: Results, rules: Rules, without: Collection[str] = ()) -> list[Gate]:
    """The gates that the pool does not pass, failed ones first. `without` are the ids of cases to leave out."""
    if without:
        cases = [case for case in pool.cases if (case.variant.of if case.variant else case.id) not in without]
        ids = {case.id for case in cases}
        pool = replace(pool, cases=cases, trials=[trial for trial in pool.trials if trial.case_id in ids])
    gates = run_gates(ScoredRun(Ledger(pool, rules), rules, lambda grader: None))
    return sorted((gate for gate in gates if gate.verdict != "pass"), key=lambda gate: gate.verdict != "fail")
