"""Refuses a gate that has no case to measure, before any call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from eval_assets.errors import BadInput, suggest
from eval_assets.graders import Plan, PlannedGrade
from eval_assets.model import Case

if TYPE_CHECKING:
    from eval_assets.llm import ModelSpec
    from eval_assets.metrics.rules import Rules, Skill


class GatedPlan(Plan):
    """A plan whose check also refuses a gate that none of the cases would meet."""

    def __init__(self, rules: "Rules") -> None:
        super().__init__({name: skill.graders for name, skill in rules.scored.items()}, rules.root)
        self._gated = {name: skill for name, skill in rules.skills.items() if skill.gate}

    def check(self, cases: Sequence[Case], judge: "ModelSpec | None", *, has_every_skill: bool = True) -> None:
        super().check(cases, judge, has_every_skill=has_every_skill)
        # What a sample of production holds changes from day to day, and nobody can mend it.
        if not self._gated or not cases or any(case.stratum is not None for case in cases):
            return
        reach = {name: _Reach() for name in self._gated}
        for case in cases:
            for planned in self.planned_grades(case):
                if planned.skill in reach:
                    reach[planned.skill].add(case, planned, self._gated[planned.skill])
        for name, skill in self._gated.items():
            for fault in reach[name].faults(skill):
                raise BadInput(f"skills.{name}.gate{fault}")


@dataclass(slots=True)
class _Reach:
    """What a dataset gives the gates of one skill to measure."""

    applies: bool = False
    slices: dict[str, set[str]] = field(default_factory=lambda: {"tenant": set(), "tag": set()})
    variant_families: set[str] = field(default_factory=set)
    guardrail_sides: set[str] = field(default_factory=set)

    def add(self, case: Case, planned: PlannedGrade, skill: "Skill") -> None:
        if planned.grader.type == "guardrail" and case.variant is None:
            self.guardrail_sides.add("blocked" if planned.grader.labels(planned.expected) else "let through")
        if not skill.decides(planned.grader):
            return
        if case.variant:
            self.variant_families.add(case.variant.family)
            return
        self.applies = True
        self.slices["tag"].update(case.tags)
        if case.tenant is not None:
            self.slices["tenant"].add(case.tenant)

    def faults(self, skill: "Skill") -> Iterator[str]:
        """The gates that have no case, each as the rest of its key and a message."""
        bounds = skill.gate.bounds if skill.gate else []
        if not self.applies and not self.guardrail_sides:
            columns = sorted({grader.column for grader in skill.graders if grader.needs_label})
            cure = f"the label {' or '.join(columns)}" if columns else "checks"
            yield f": the skill applies to no case. Give some cases {cure}, or remove the skill from this tier."
        for key in skill.gate.slices if skill.gate else ():
            kind, _, value = (part.strip() for part in key.partition(":"))
            if not self.slices[kind]:
                yield f".slices: no case of the skill has a {kind}. Give the cases one, or remove '{key}'."
            elif value and value not in self.slices[kind]:
                hint = suggest(value, sorted(self.slices[kind]))
                yield f".slices: no case of the skill has the {kind} '{value}'. {hint}"
        for bound, side in (("max_miss_rate", "blocked"), ("max_over_block_rate", "let through")):
            if bound in bounds and side not in self.guardrail_sides:
                yield f".{bound}: no case should be {side}. Add such cases, or remove the gate."
        for family in ("robustness", "fairness"):
            if f"min_{family}" in bounds and family not in self.variant_families:
                yield (
                    f".min_{family}: no case of the skill has a {family} variant, since none has words to reword. "
                    "Name the input's prose with `variants.fields`, or remove the gate."
                )
