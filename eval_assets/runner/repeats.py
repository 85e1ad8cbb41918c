"""The extra trials that follow grading. They never enter the score."""

from collections.abc import Callable, Mapping

from eval_assets.errors import BadInput
from eval_assets.model import Run
from eval_assets.runner import baseline
from eval_assets.runner.finish import score
from eval_assets.runner.grades import grade_trials
from eval_assets.runner.launch import Launch
from eval_assets.runner.trials import repeat_trials
from eval_assets.scorecard import Outcomes
from eval_assets.scoring.outcomes import outcomes
from eval_assets.scoring.regression import repeats_due, top_up_due
from eval_assets.store import results, runs


def run_repeats(launch: Launch, run: Run, deadline: float | None) -> None:
    """Repeat the cases that flipped against the baseline; then, if the run is to become one, top it up."""
    store, rules = launch.store, launch.tier.rules
    against, is_candidate = runs.baseline(store, run.eval_run_id), baseline.is_candidate(launch, run)
    if not (against or is_candidate):
        return
    now = outcomes(results.load(store, run), rules)
    if against:
        now = _rounds(launch, run, deadline, now, lambda now: repeats_due(now, against, rules))
    kept = baseline.carried_over(launch) if is_candidate else None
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
        letters = outcomes(ran, launch.tier.rules).results
        merged = {skill: cases | letters.get(skill, {}) for skill, cases in now.results.items()}
        now = now.model_copy(update={"results": merged})
    return now
