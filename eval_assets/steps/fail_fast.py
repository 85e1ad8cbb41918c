"""`--fail-fast`: runs and grades the cases in rounds, and stops once a gate fails whatever the other trials give.

A gate counts a trial that has not run both as a pass and as a fail, and fails only if it does so either way. So the
run's own verdict tells when to stop, and it is the verdict that the whole run would have had.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from itertools import islice

from eval_assets.model import Case, Results, Run, digest
from eval_assets.regression.repeats import Repeats
from eval_assets.steps.grades import grade_apart, grade_trials
from eval_assets.steps.launch import Launch
from eval_assets.steps.scorecard import build_scorecard
from eval_assets.steps.scoring import score
from eval_assets.steps.selection import for_part
from eval_assets.steps.trials import reported_versions, run_trials
from eval_assets.store import results, runs
from eval_assets.support.wording import count, some

_SMALLEST_ROUND = 16
_GROWTH_WHILE_FAILING, _GROWTH_WHILE_PASSING = 0.25, 3.0
"""The size of the next round, as a multiple of the cases done. Each round waits for its slowest case, so they are
kept few while the cases so far would pass, and small while they would not."""
_RECENT_RUNS = 5


def run_until_failed(launch: Launch, run: Run, deadline: float | None) -> None:
    """Run and grade the plan, or enough of it to fail."""
    waiting = sorted(launch.cases(run), key=lambda case: digest(case.id))  # shuffled, as files are often sorted
    done: list[Case] = []
    suspects, versions = _recent_failures(launch), reported_versions(launch, run)
    failing: set[str] = set()
    size = _SMALLEST_ROUND
    while waiting:
        waiting = _likeliest_to_fail_first(waiting, suspects, done, failing)
        this_round, waiting = waiting[:size], waiting[size:]
        ids = {case.id for case in this_round}
        judged = run_trials(launch, run, deadline, ids, earlier_versions=versions, judge_early=True)
        grade_trials(launch, run, deadline, ids, with_judge=not judged)
        done += this_round
        if not waiting:
            break
        so_far = results.of_cases(launch.store, run, done)
        looks_failing, failing = _as_if_complete(launch, so_far)
        if looks_failing and (gates := _failed_gates(launch, run, deadline)):
            left = count(len(waiting) * run.trials, "trial")
            print(f"Stopped early: {some(gates)} cannot pass, whatever the other {left} would give.", flush=True)
            break
        growth = _GROWTH_WHILE_FAILING if looks_failing else _GROWTH_WHILE_PASSING
        nothing_reached = all(trial.status == "unreached" for trial in so_far.trials if trial.case_id in ids)
        size = len(waiting) if nothing_reached else max(_SMALLEST_ROUND, round(len(done) * growth))


def _failed_gates(launch: Launch, run: Run, deadline: float | None) -> list[str]:
    """The gates that fail on what the store holds of the run."""
    if launch.baseline.has_outputs:
        Repeats(launch.store, run, launch.tier.rules).regrade_baseline(partial(grade_apart, launch, run, deadline))
    return [gate.name for gate in score(launch, run).card.gates if gate.verdict == "fail"]


def _as_if_complete(launch: Launch, so_far: Results) -> tuple[bool, set[str]]:
    """Whether these cases would fail if they were all that there is, and the ids of those that failed.

    This only sizes the rounds and saves scoring the whole plan after each. It never decides the verdict.
    """
    rules, baseline = for_part(launch.tier.rules, runs.baseline(launch.store, so_far.run.eval_run_id), so_far.cases)
    card, outcomes = build_scorecard(so_far, rules, baseline=baseline, validations={}, findings=[])
    return card.verdict == "fail", outcomes.failed()


def _recent_failures(launch: Launch) -> set[str]:
    """The cases that failed in any of the tier's last few runs."""
    found: set[str] = set()
    for run in islice(runs.finished(launch.store, launch.tier_name), _RECENT_RUNS):
        found |= runs.outcomes(launch.store, run.eval_run_id).failed()
    return found


def _likeliest_to_fail_first(
    waiting: Sequence[Case], suspects: Collection[str], done: Sequence[Case], failing: Collection[str]
) -> list[Case]:
    """First the cases that must pass and those that failed lately, then those of the tags and tenants that fail most.

    A variant comes after all originals, since it is scored against its own.
    """
    seen = Counter(name for case in done for name in _slices(case))
    failed = Counter(name for case in done if case.id in failing for name in _slices(case))

    def chance_of_failing(case: Case) -> float:
        return max(((failed[name] + 0.5) / (seen[name] + 1) for name in _slices(case)), default=0.0)

    def rank(case: Case) -> tuple[bool, bool, bool, float]:
        return case.variant is not None, not case.must_pass, case.id not in suspects, -chance_of_failing(case)

    return sorted(waiting, key=rank)


def _slices(case: Case) -> list[tuple[str, str | None]]:
    return [("tenant", case.tenant), *(("tag", tag) for tag in case.tags)]
