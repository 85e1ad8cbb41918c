"""A skill's score for each tenant, tag and stratum."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import field_validator

from eval_assets.errors import suggest
from eval_assets.metrics.builtin.score import fail_if_a_grader_never_passed, score_of_rows
from eval_assets.metrics.gates import Bound, cases_not_passing
from eval_assets.metrics.metric import (
    ComparedFigure,
    SkillMetric,
    computed_once,
)
from eval_assets.metrics.rates import (
    EPSILON,
    Figure,
    score_name,
    undefined,
)
from eval_assets.model.scorecard import (
    Gate,
    Scorecard,
    SkillScore,
)
from eval_assets.support.spec import Share, Spec
from eval_assets.support.table import Cell, Table, TableRow, cell, figure, table

if TYPE_CHECKING:
    from eval_assets.metrics.coverage import SkillCoverage
    from eval_assets.metrics.ledger import LedgerRow
    from eval_assets.metrics.scored import ScoredSkill


_GATED_KINDS = ("tenant", "tag")


class SliceOptions(Spec):
    slices: dict[str, Share] = {}
    """Floors for parts of the dataset: `tenant` or `tag` for each value of it, `tenant:acme` for one."""

    @field_validator("slices")
    @classmethod
    def _known_slices(cls, slices: dict[str, float]) -> dict[str, float]:
        for key in slices:
            kind, value = _kind_and_value(key)
            if kind not in _GATED_KINDS:
                raise ValueError(f"unknown slice '{kind}'. {suggest(kind, _GATED_KINDS)}")
            if value == "":
                raise ValueError(f"the slice '{key}' names no {kind}. Write {kind}:NAME, or {kind} for each of them.")
        return slices


class SlicesMetric(SkillMetric):
    options = SliceOptions
    depends_on_answers = True

    @property
    def gate_names(self) -> Mapping[str, str]:
        return {"slices": "slices"}

    def measure(self, skill: ScoredSkill) -> dict[str, Any]:
        by_kind = _slices(skill).items()
        scores = {kind: {value: each.score.measure for value, each in own.items()} for kind, own in by_kind}
        limit = skill.spec.gate.slices if skill.spec.gate else {}
        floors = {kind: own for kind in _GATED_KINDS if (own := _floors(skill, kind, limit))}
        return {"slices": scores, "slice_floors": floors}

    def bounds(self, skill: ScoredSkill, key: str, limit: dict[str, float]) -> list[Bound]:
        what, bounds = f"the {score_name(skill.spec.shown_metric)}", []
        for kind in _GATED_KINDS:
            slices = _slices(skill).get(kind, {})
            if kind in limit and not slices:
                bounds.append(Bound(f"{what} by {kind}", undefined(f"no case has a {kind}"), limit[kind]))
            for value, floor in _floors(skill, kind, limit).items():
                score, rows = slices.get(value) or _Slice(undefined("no case applies"), [])
                bounds.append(Bound(f"{what} for {kind} {value}", score, floor, cases=cases_not_passing(rows)))
        return bounds

    def gate(self, name: str, skill: ScoredSkill, key: str, limit: dict[str, float]) -> Gate:
        gate = super().gate(name, skill, key, limit)
        return fail_if_a_grader_never_passed(gate, [skill]) if any(limit.values()) else gate

    def dataset_problems(self, coverage: SkillCoverage, key: str, limit: dict[str, float]) -> Iterator[str]:
        for name in limit:
            kind, value = _kind_and_value(name)
            if not coverage.slices[kind]:
                yield f"no case of the skill has a {kind}. Give the cases one, or remove '{name}'."
            elif value and value not in coverage.slices[kind]:
                yield f"no case of the skill has the {kind} '{value}'. {suggest(value, sorted(coverage.slices[kind]))}"

    def compared(self, score: SkillScore) -> Iterator[ComparedFigure]:
        metric = score.metric.replace("_", " ")
        for kind, by_value in score.slices.items():
            for value, measure in by_value.items():
                yield ComparedFigure(f"{metric} for {kind} {value}", measure, higher_is_better=True)


def slice_tables(card: Scorecard) -> list[Table]:
    """A table each for tenants, tags and strata. Slices under a floor come first, and then the weakest."""
    tables = []
    for kind in dict.fromkeys(kind for skill in card.skills.values() for kind in skill.slices):
        by_skill = {name: skill.slices[kind] for name, skill in card.skills.items() if skill.slices.get(kind)}
        lowest: dict[str, float] = {}
        for measures in by_skill.values():
            for value, measure in measures.items():
                lowest[value] = min(lowest.get(value, 1), 1 if measure.value is None else measure.value)
        rows: list[TableRow] = [
            (value or '""', *(_slice_cell(card.skills[name], kind, value) for name in by_skill))
            for value in sorted(lowest, key=lambda value: (lowest[value], value))
        ]
        rows.sort(key=lambda row: all(cell(each).tone != "fail" for each in row))
        note = (
            "Scores count only the representative stratum. The failure stratum is expected to score low."
            if kind == "stratum"
            else ""
        )
        tables.append(table(f"By {kind}", [kind, *by_skill], rows, note))
    return tables


def _slice_cell(skill: SkillScore, kind: str, value: str) -> Cell:
    if (measure := skill.slices[kind].get(value)) is None:
        return Cell("n/a", "muted")
    floor = skill.slice_floors.get(kind, {}).get(value)
    if floor is None or measure.value is None or measure.value >= floor - EPSILON:
        return cell(measure)
    return Cell(f"{figure(measure)}, under its floor of {floor:g}", "fail")


def _floors(skill: ScoredSkill, kind: str, limit: Mapping[str, float]) -> dict[str, float]:
    """By value. A floor for one tenant or tag replaces the floor for all of them."""
    values = list(_slices(skill).get(kind, {}))
    run = skill.ledger.results.run
    # A sample passes over the rows that have no label, so a tenant's floor would otherwise vanish with its labels. An
    # ad hoc run makes no claim about the night.
    if kind == "tenant" and run.production and not run.ad_hoc:
        values += run.production.unlabelled_tenants
    floors = dict.fromkeys(values, limit[kind]) if kind in limit else {}
    written = {_kind_and_value(name): floor for name, floor in limit.items()}
    return floors | {value: floor for (its_kind, value), floor in written.items() if its_kind == kind and value}


class _Slice(NamedTuple):
    score: Figure
    rows: list[LedgerRow]


@computed_once
def _slices(skill: ScoredSkill) -> dict[str, dict[str, _Slice]]:
    """By kind, then by value. Only the slices by stratum include every stratum.

    Within one tenant the supplement is a random draw of the labelled rows. So it counts for that tenant, unless the
    skill also scores rows without a label.
    """
    groups: dict[str, dict[str, list[LedgerRow]]] = {"tenant": {}, "tag": {}, "stratum": {}}
    tenant_name, tag_name = (_spelling_in_floors(skill, kind) for kind in ("tenant", "tag"))
    for row in skill.rows:
        if row.case.tenant is not None:
            groups["tenant"].setdefault(tenant_name(row.case.tenant), []).append(row)
        for tag in set(map(tag_name, row.case.tags)):
            groups["tag"].setdefault(tag, []).append(row)
    for row in skill.all_rows:
        if row.case.stratum and row.outcomes and row.case.variant is None:
            groups["stratum"].setdefault(row.case.stratum, []).append(row)
    if all(
        grader.needs_label or grader.assumes_label for grader in skill.graders.values() if skill.spec.decides(grader)
    ):
        for row in groups["stratum"].get("supplement", ()):
            if row.case.tenant is not None:
                groups["tenant"].setdefault(tenant_name(row.case.tenant), []).append(row)
    return {
        kind: {value: _Slice(score_of_rows(skill, rows), rows) for value, rows in sorted(by_value.items())}
        for kind, by_value in groups.items()
        if by_value
    }


def _spelling_in_floors(skill: ScoredSkill, kind: str) -> Callable[[str], str]:
    """Gives a value in the letter case of its own floor, so that a row tagged `Urgent` counts for `tag:urgent`."""
    floors = map(_kind_and_value, skill.spec.gate.slices if skill.spec.gate else ())
    named = {value for its_kind, value in floors if its_kind == kind and value}
    by_folded = {value.casefold(): value for value in sorted(named)}
    return lambda value: value if value in named else by_folded.get(value.casefold(), value)


def _kind_and_value(key: str) -> tuple[str, str | None]:
    """The two parts of `tenant:acme`. A bare `tenant` has no value."""
    kind, colon, value = key.partition(":")
    return kind, value.strip() if colon else None
