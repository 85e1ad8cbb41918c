"""The work that the comparison with a baseline needs after the planned trials are graded. None of it is scored."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TypeAlias

from eval_assets.metrics.rules import Rules
from eval_assets.model import Run
from eval_assets.model.outcomes import Outcomes
from eval_assets.regression.next_baseline import top_up_due
from eval_assets.regression.outcomes import outcomes
from eval_assets.regression.regrading import GradeOutputs, regraded
from eval_assets.regression.repeats_due import repeats_due
from eval_assets.store import Store, datasets, results, runs
from eval_assets.store.large_results import open_results

Repeat: TypeAlias = Callable[[Mapping[str, int]], None]
"""Takes a number of trials by case, and runs and grades those that are missing."""


class Repeats:
    """Brings a run and its baseline to the point where they can be compared."""

    def __init__(self, store: Store, run: Run, rules: Rules) -> None:
        self._store, self._run, self._rules = store, run, rules
        self._baseline = runs.baseline(store, run.eval_run_id) if rules.gates.regression else None

    @cached_property
    def _now(self) -> Outcomes:
        return outcomes(open_results(self._store, self._run), self._rules)

    def regrade_baseline(self, grade: GradeOutputs) -> None:
        """Grade the baseline's outputs again wherever the graders or the labels have changed since it was made."""
        if self._baseline is None:
            return
        up_to_date = regraded(self._store, self._run, self._rules, self._now, self._baseline, grade)
        if up_to_date is not self._baseline:
            runs.set_baseline(self._store, self._run.eval_run_id, up_to_date)
            self._baseline = up_to_date

    def confirm_flips(self, repeat: Repeat) -> None:
        """Repeat the cases that differ from the baseline, to tell those that broke from those that are flaky."""
        if baseline := self._baseline:
            self._repeat_while(repeat, lambda now: repeats_due(now, baseline))

    def needs_top_up(self, carried_over: Outcomes | None) -> bool:
        return bool(top_up_due(self._now, carried_over))

    def top_up(self, repeat: Repeat, carried_over: Outcomes | None) -> None:
        """Give each case the five trials that it needs in a baseline."""
        self._repeat_while(repeat, lambda now: top_up_due(now, carried_over))

    def _repeat_while(self, repeat: Repeat, due: Callable[[Outcomes], Mapping[str, int]]) -> None:
        """Run what is `due` until it asks for nothing new. Each round reads back only the cases that it ran."""
        asked: dict[str, int] = {}
        store, run = self._store, self._run
        while new := {case: count for case, count in due(self._now).items() if count > asked.get(case, run.trials)}:
            asked |= new
            repeat(new)
            cases = [case for case in datasets.load(store, run.dataset_digest) if case.id in new]
            self._now = _updated(self._now, outcomes(results.of_cases(store, run, cases), self._rules))


def _updated(now: Outcomes, some: Outcomes) -> Outcomes:
    results = {skill: cases | some.results.get(skill, {}) for skill, cases in now.results.items()}
    scores = now.scores | {
        skill: each.model_copy(update={"cases": now.scores[skill].cases | each.cases})
        for skill, each in some.scores.items()
    }
    return now.model_copy(update={"results": results, "scores": scores})
