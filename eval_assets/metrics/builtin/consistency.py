"""How steadily a case passes over several trials: pass^k, pass@k and the flaky cases."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pydantic import PositiveInt

from eval_assets.metrics.gates import Bound, cases_not_passing
from eval_assets.metrics.metric import (
    ComparedFigure,
    SkillMetric,
    SummaryRow,
)
from eval_assets.metrics.rates import (
    pass_at_k,
    pass_k,
    pass_rate,
)
from eval_assets.model.scorecard import (
    Measure,
    Scorecard,
    SkillScore,
)
from eval_assets.support.spec import Share, Spec
from eval_assets.support.table import Table, table
from eval_assets.support.wording import number, some

if TYPE_CHECKING:
    from eval_assets.metrics.ledger import LedgerRow
    from eval_assets.metrics.rules import Skill
    from eval_assets.metrics.scored import ScoredSkill


class ConsistencyOptions(Spec):
    pass_k: dict[PositiveInt, Share] = {}
    """By k, the floor on the chance that all of k trials pass."""
    pass_at_k: dict[PositiveInt, Share] = {}
    """By k, the floor on the chance that one of k trials passes."""


class ConsistencyMetric(SkillMetric):
    options = ConsistencyOptions
    depends_on_answers = True
    needs_pass_rate = True

    @property
    def gate_names(self) -> Mapping[str, str]:
        return {"pass_k": "pass_k", "pass_at_k": "pass_at_k"}

    def measure(self, skill: ScoredSkill) -> dict[str, Any]:
        if not skill.spec.has_pass_rate:
            return {}
        cases = Counter(row.tally for row in skill.rows)
        all_pass = {k: pass_rate(cases, k, pass_k).measure for k in range(1, skill.ledger.planned + 1)}
        measured = [k for k, measure in all_pass.items() if measure.value is not None]
        return {
            "pass_k": {str(k): all_pass[k].value for k in measured},
            "pass_at_k": {str(k): pass_rate(cases, k, pass_at_k).measure.value for k in measured},
            "pass_k_n": {str(k): all_pass[k].n for k in measured},
            "flaky": [row.case.id for row in skill.rows if row.tally.is_flaky],
        }

    def bounds(self, skill: ScoredSkill, key: str, limit: dict[int, float]) -> list[Bound]:
        what, estimator = ("the pass^", pass_k) if key == "pass_k" else ("the pass@", pass_at_k)
        cases, against = Counter(row.tally for row in skill.rows), cases_not_passing(skill.rows)
        return [Bound(f"{what}{k}", pass_rate(cases, k, estimator), limit[k], cases=against) for k in sorted(limit)]

    def rows_under_floor(self, skill: ScoredSkill) -> Iterable[LedgerRow]:
        return skill.rows

    def config_problems(
        self, spec: Skill, key: str, limit: dict[int, float], trials: int, variants: Collection[str]
    ) -> Iterator[str]:
        if (k := max(limit)) > trials:
            yield f"k = {k} needs {k} trials of each case, and there are {trials}. Raise `trials`, or lower k."

    def summary_rows(self, card: Scorecard) -> Iterator[SummaryRow]:
        k = str(card.run.trials)
        repeated = {name: skill for name, skill in card.skills.items() if k != "1" and k in skill.pass_k}
        for name, skill in sorted(repeated.items(), key=lambda item: item[1].pass_k[k]):
            flaky = f"{len(skill.flaky):,} flaky: {some(skill.flaky, 3)}" if skill.flaky else ""
            yield SummaryRow(f"pass^{k}", name, Measure(value=skill.pass_k[k], n=skill.pass_k_n[k]), flaky)

    def detail_tables(self, card: Scorecard) -> Iterator[Table]:
        rows = [
            (
                name,
                k,
                number(value),
                number(skill.pass_at_k.get(k)),
                f"{skill.pass_k_n[k]:,}",
                some(skill.flaky) if k == "1" else "",
            )
            for name, skill in card.skills.items()
            if card.run.trials > 1
            for k, value in skill.pass_k.items()
        ]
        note = "pass^k is the chance that all of k trials pass, pass@k that at least one does."
        yield table("Repeated trials", ["skill", "k", "pass^k", "pass@k", "n", "flaky cases"], rows, note)

    def compared(self, score: SkillScore) -> Iterator[ComparedFigure]:
        for what, by_k in (("pass^", score.pass_k), ("pass@", score.pass_at_k)):
            for k, value in by_k.items():
                if k != "1":
                    measure = Measure(value=value, n=score.pass_k_n.get(k, 0))
                    yield ComparedFigure(f"{what}{k}", measure, higher_is_better=True)
