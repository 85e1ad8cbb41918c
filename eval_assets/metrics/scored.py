"""The views of the ledger that a metric is given: one skill, or the whole run."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any

from eval_assets.graders import CHECKS, TOXICITY, Grader
from eval_assets.metrics.ledger import Ledger, LedgerRow
from eval_assets.metrics.rules import Rules, Skill
from eval_assets.model.outcomes import Tally
from eval_assets.model.scorecard import Validation


class ScoredSkill:
    """One skill's part of the ledger. `validation_of` gives the validation of a grader that asks the judge."""

    def __init__(
        self, name: str, spec: Skill, ledger: Ledger, validation_of: Callable[[Grader], Validation | None]
    ) -> None:
        self.name, self.spec, self.ledger, self.validation_of = name, spec, ledger, validation_of
        self.all_rows = ledger.rows[name]
        self.core_rows = [row for row in self.all_rows if ledger.is_core(row.case)]
        """The rows without variants and the cases that are set apart."""
        self.rows = [row for row in self.core_rows if row.outcomes]
        """The core rows that a deciding grader applies to. The skill's score rests on these."""
        self.graders_named: dict[str, dict[int, Grader]] = defaultdict(dict)
        """By name, then by identity. The checks of several cases may have one name and different options."""
        for row in self.all_rows:
            for planned in row.planned_grades:
                self.graders_named[planned.name][id(planned.grader)] = planned.grader
        self.graders = {name: next(iter(each.values())) for name, each in self.graders_named.items()}
        """The first grader of each name."""
        self.computed: dict[Any, Any] = {}
        """The results that `computed_once` has kept."""

    @cached_property
    def rows_by_grader(self) -> dict[str, list[LedgerRow]]:
        """By a grader's name, the core rows that it applies to."""
        rows: dict[str, list[LedgerRow]] = {name: [] for name in self.graders}
        for row in self.core_rows:
            for name in {planned.name for planned in row.planned_grades}:
                rows[name].append(row)
        return rows

    def tally(self, row: LedgerRow, places: list[int]) -> Tally:
        """The tally of a case's planned trials in the planned grades at these places."""
        numbers = range(row.planned)
        return Tally.of(tuple([row.grade_outcome(number, place) for place in places for number in numbers]))


class ScoredRun:
    """The whole ledger, with the rules that it is judged by."""

    def __init__(self, ledger: Ledger, rules: Rules, validation_of: Callable[[Grader], Validation | None]) -> None:
        self.ledger, self.rules = ledger, rules
        self.skills = {
            name: ScoredSkill(name, spec, ledger, validation_of)
            for name, spec in rules.scored.items()
            if name != CHECKS or name in rules.skills or ledger.rows[name]
        }
        self.toxicity = self.skills[TOXICITY] if rules.toxicity else None
        """The skill that holds the toxicity grader, if the config sets one."""
        self.cases = [case for case in ledger.cases if case.id not in ledger.set_apart]
        """The cases that the gates of the whole run count: variants too, but not the cases that are set apart."""
        self.trials = ledger.planned_trials(self.cases)
        """The planned trials of `cases`. None is a trial that was not reached."""
        self.computed: dict[Any, Any] = {}
        """The results that `computed_once` has kept."""
