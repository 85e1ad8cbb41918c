"""Refuses a gate that the dataset gives no case to measure, before any call is made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from eval_assets.errors import BadInput
from eval_assets.graders import Plan, PlannedGrade
from eval_assets.model import Case

if TYPE_CHECKING:
    from eval_assets.llm import ModelSpec
    from eval_assets.metrics.rules import Rules, Skill


@dataclass(slots=True)
class SkillCoverage:
    """What a dataset gives the gates of one skill to measure."""

    applies: bool = False
    """Whether a deciding grader applies to any original case."""
    slices: dict[str, set[str]] = field(default_factory=lambda: {"tenant": set(), "tag": set()})
    variant_families: set[str] = field(default_factory=set)
    should_block: set[bool] = field(default_factory=set)
    """Holds True if a guardrail has a case to block, and False if it has one to let through."""

    def add(self, case: Case, planned: PlannedGrade, skill: "Skill") -> None:
        if planned.grader.is_guardrail and case.variant is None:
            self.should_block.add(planned.grader.should_block(planned.expected))
        if not skill.decides(planned.grader):
            return
        if case.variant:
            self.variant_families.add(case.variant.family)
            return
        self.applies = True
        self.slices["tag"].update(case.tags)
        if case.tenant is not None:
            self.slices["tenant"].add(case.tenant)


class GatedPlan(Plan):
    """A plan whose check also refuses a gate that applies to none of the cases."""

    def __init__(self, rules: "Rules") -> None:
        super().__init__({name: skill.graders for name, skill in rules.scored.items()}, rules.root, rules.for_checks)
        self._gated = {name: skill for name, skill in rules.skills.items() if skill.gate}

    def check(self, cases: Sequence[Case], judge: "ModelSpec | None", *, has_every_skill: bool = True) -> None:
        super().check(cases, judge, has_every_skill=has_every_skill)
        # What a sample of production holds changes from day to day, and nobody can mend it.
        if not self._gated or not cases or any(case.stratum is not None for case in cases):
            return
        coverage = {name: SkillCoverage() for name in self._gated}
        for case in cases:
            for planned in self.planned_grades(case):
                if planned.skill in coverage:
                    coverage[planned.skill].add(case, planned, self._gated[planned.skill])
        for name, skill in self._gated.items():
            for problem in _problems(name, skill, coverage[name]):
                raise BadInput(problem)


def _problems(name: str, skill: "Skill", coverage: SkillCoverage) -> Iterator[str]:
    where = f"skills.{name}.gate"
    if not coverage.applies and not coverage.should_block:
        columns = sorted({grader.column for grader in skill.graders if grader.needs_label})
        needed = f"the label {' or '.join(columns)}" if columns else "checks"
        yield f"{where}: the skill applies to no case. Give some cases {needed}, or remove the skill from this tier."
    for gate in skill.configured_gates(name):
        for problem in gate.metric.dataset_problems(coverage, gate.key, gate.limit):
            yield f"{where}.{gate.key}: {problem}"
