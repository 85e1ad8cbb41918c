"""The extra trials that follow grading. They never enter the score."""

from collections.abc import Callable, Mapping

from eval_assets.errors import BadInput
from eval_assets.model import Run
from eval_assets.runner import baseline
from eval_assets.runner.finish import score
from eval_assets.runner.grades import grade_trials
from eval_assets.runner.launch import Launch
from eval_assets.runner.regraded_baseline import regraded
from eval_assets.runner.trials import repeat_trials
from eval_assets.scorecard import Outcomes
from eval_assets.scoring.next_baseline import top_up_due
from eval_assets.scoring.outcomes import outcomes
from eval_assets.scoring.repeats_due import repeats_due
from eval_assets.store import results, runs


def compare_with_baseline(launch: Launch, run: Run, deadline: float | None, *, call_target: bool) -> None:
    """Do all that the comparison needs once the planned trials are graded.

    The baseline is graded again if the graders or labels have changed. Then, if the target may be called, the cases
    that flipped are repeated, and a run that is to become the baseline gives its cases five trials each.
    """
    store, rules = launch.store, launch.tier.rules
    against = runs.baseline(store, run.eval_run_id) if rules.gates.regression else None
    is_candidate = call_target and baseline.is_candidate(launch, run)
    if not (against or is_candidate):
        return
    now = outcomes(results.load(store, run), rules)
    if against and baseline.has_outputs(launch):
        if (up_to_date := regraded(launch, run, now, against, deadline)) is not against:
            runs.set_baseline(store, run.eval_run_id, up_to_date)
        against = up_to_date
    if against and call_target:
        now = _rounds(launch, run, deadline, now, lambda now: repeats_due(now, against))
    kept = baseline.carried_over(launch, run) if is_candidate else None
    if is_candidate and top_up_due(now, kept) and not baseline.obstacle(launch, score(launch, run)):
        _rounds(launch, run, deadline, now, lambda now: top_up_due(now, kept))


def _rounds(
    launch: Launch, run: Run, deadline: float | None, now: Outcomes, due: Callable[[Outcomes], Mapping[str, int]]
) -> Outcomes:
    """Run what is `due` until it asks for nothing new. A round reads back only the cases that it ran."""
    asked: dict[str, int] = {}
    while new := {case: count for case, count in due(now).items() if count > asked.get(case, run.trials)}:
        if launch.tier.target.digest() != run.target_digest:
            raise BadInput(f"the target changed during run {run.eval_run_id}. Undo that and resume, or run anew.")
        asked |= new
        repeat_trials(launch, run, deadline, new)
        grade_trials(launch, run, deadline, new)
        ran = results.of_cases(launch.store, run, launch.cases(run, new))
        now = _updated(now, outcomes(ran, launch.tier.rules))
    return now


def _updated(now: Outcomes, some: Outcomes) -> Outcomes:
    results = {skill: cases | some.results.get(skill, {}) for skill, cases in now.results.items()}
    scores = now.scores | {
        skill: each.model_copy(update={"cases": now.scores[skill].cases | each.cases})
        for skill, each in some.scores.items()
    }
    return now.model_copy(update={"results": results, "scores": scores})
