"""The three-way rule, and the gates of one skill."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from eval_assets.metrics.ledger import Ledger, Row
from eval_assets.metrics.rates import EPSILON, Figure, undefined
from eval_assets.metrics.rules import SkillGate, gate_name
from eval_assets.metrics.skills import SkillFigures
from eval_assets.model import Verdict, worst
from eval_assets.model.scorecard import Gate

_NAMES = {"pass_rate": "pass rate", "f1": "F1", "mean": "mean score"}
_SAID = 3
"""The bounds that one gate's reason spells out."""


@dataclass(frozen=True, slots=True)
class Bound:
    """A floor or a ceiling on a figure."""

    what: str
    figure: Figure
    limit: float
    ceiling: bool = False
    cases: Sequence[str] = ()
    """Those that count against it."""
    unit: str = "case"

    @property
    def verdict(self) -> Verdict:
        """A pass must hold whatever the unmeasured trials come to, and so must a fail."""
        at_ends = {self._holds(self.figure.least), self._holds(self.figure.most)}
        if not self.figure.defined or len(at_ends) == 2:
            return "inconclusive"
        return "pass" if True in at_ends else "fail"

    @property
    def reason(self) -> str:
        figure, measure = self.figure, self.figure.measure
        limit = f"the {'ceiling' if self.ceiling else 'floor'} of {self.limit:g}"
        if measure.value is None:
            said = f"{self.what} is not known ({measure.why})"
        else:
            said = f"{self.what} is {self._shown(measure.value)} on {measure.n} {self.unit}{'s' * (measure.n != 1)}"
        if not figure.defined:
            return f"{said}, so {limit} cannot be checked"
        if figure.most - figure.least > EPSILON:
            most = "any amount" if figure.most == math.inf else self._shown(figure.most)
            said += f" and could end at {self._shown(figure.least)} to {most} once all is measured"
        side = {"pass": "within" if self.ceiling else "at or above", "fail": "above" if self.ceiling else "below"}
        return f"{said}, {side.get(self.verdict, 'on either side of')} {limit}"

    def _holds(self, value: float) -> bool:
        return value <= self.limit + EPSILON if self.ceiling else value >= self.limit - EPSILON

    def _shown(self, value: float) -> str:
        """With the digits that it takes not to look like the limit when it is not."""
        texts = (f"{float(f'{value:.{digits}g}'):.12g}" for digits in range(3, 13))
        return next((text for text in texts if self._holds(float(text)) == self._holds(value)), repr(value))


def gate(name: str, bounds: Sequence[Bound], skill: str | None = None) -> Gate:
    """The worst of the bounds, explained by those that made it so, the tightest first."""
    verdict = worst(bound.verdict for bound in bounds)
    deciding = sorted(
        (bound for bound in bounds if bound.verdict == verdict),
        key=lambda bound: bound.limit - bound.figure.most if bound.ceiling else bound.figure.least - bound.limit,
    )
    said = 1 if verdict == "pass" else _SAID
    more = f"; the same goes for {len(deciding) - said} more" if len(deciding) > said else ""
    reason = "; ".join(bound.reason for bound in deciding[:said]) + more
    against = deciding if verdict == "pass" else [bound for bound in bounds if bound.verdict != "pass"]
    cases = list(dict.fromkeys(case for bound in against for case in bound.cases))
    return Gate(name=name, verdict=verdict, reason=f"{reason[0].upper()}{reason[1:]}.", skill=skill, cases=cases)


def not_passing(rows: Iterable[Row]) -> list[str]:
    """The cases with a failed trial, then those with an unmeasured one."""
    rows = [row for row in rows if row.letters.strip("p")]
    return [row.case.id for row in sorted(rows, key=lambda row: not row.letters.strip("pun"))]


def rests_on_distrusted(rows: Iterable[Row], ledger: Ledger) -> bool:
    distrusts = ledger.distrusts
    return distrusts is not None and any(
        distrusts(row.planned_grades[place].grader) for row in rows for place in row.deciding
    )


def doubted(found: Gate, distrusted: bool) -> Gate:
    """The judge's grades were left out, so a fail is owed to other graders, and stands."""
    if not distrusted or found.verdict == "fail":
        return found
    reason = "It rests on a judge that failed validation; mend the rubric or change the judge, and validate again."
    return found.model_copy(update={"verdict": "inconclusive", "reason": reason, "cases": []})


def skill_gates(figures: SkillFigures) -> Iterator[Gate]:
    spec = figures.skill.gate
    if spec is None:
        return
    distrusted = rests_on_distrusted(figures.rows, figures.ledger)
    for key in spec.bounds:
        found = gate(gate_name(figures.name, key), _bounds(figures, spec, key), figures.name)
        if (key == "min" and spec.min) or (key == "slices" and any(spec.slices.values())):
            found = with_unmet_graders(found, [figures])
        yield doubted(found, distrusted and not key.endswith("_rate"))


def with_unmet_graders(found: Gate, skills: Iterable[SkillFigures]) -> Gate:
    """A floor on an average does not hold while a gating grader fails every trial, however well the others do."""
    for figures in skills:
        for name, letters in figures.never_met.items():
            unmeasured = letters.count("u") + letters.count("n")
            verdict: Verdict = "inconclusive" if unmeasured else "fail"
            if worst([found.verdict, verdict]) == found.verdict:
                continue
            reason = (
                f"{found.reason} But the gating grader {figures.name}/{name} passed 0 of {len(letters)} trials"
                + (f", of which {unmeasured} went unmeasured." if unmeasured else ".")
                + " If it should only inform, give it `gating: false`."
            )
            cases = list(dict.fromkeys([*found.cases, *not_passing(figures.rows)]))
            found = found.model_copy(update={"verdict": verdict, "reason": reason, "cases": cases})
    return found


def _bounds(figures: SkillFigures, spec: SkillGate, key: str) -> list[Bound]:
    limit, metric = getattr(spec, key), figures.skill.shown_metric
    what = f"the {_NAMES.get(metric, metric)}"
    match key:
        case "min":
            return [Bound(what, figures.score, limit, cases=not_passing(figures.rows))]
        case "slices":
            return list(_slice_bounds(figures, limit, what))
        case "pass_k" | "pass_at_k":
            any_of = key == "pass_at_k"
            name, cases = "the pass@" if any_of else "the pass^", not_passing(figures.rows)
            return [Bound(f"{name}{k}", figures.pass_k(k, any_of), limit[k], cases=cases) for k in sorted(limit)]
        case "max_ece":
            what = "the calibration error above its noise floor"
            return [Bound(what, figures.calibration[1], limit, ceiling=True, unit="trial")]
        case "min_robustness" | "min_fairness":
            family = key.removeprefix("min_")
            figure, broken_by = figures.worst_case(family)
            cases = [*(case for cases in broken_by.values() for case in cases), *not_passing(figures.rows)]
            return [Bound(f"the worst case over {family} variants", figure, limit, cases=cases)]
        case _:
            blocks = key == "max_miss_rate"
            figure, cases = figures.guardrail(blocks)
            return [Bound("the miss rate" if blocks else "the over-blocking rate", figure, limit, True, cases)]


def _slice_bounds(figures: SkillFigures, limits: dict[str, float], what: str) -> Iterator[Bound]:
    """A floor for one tenant or tag replaces that for all of them."""
    for kind in ("tenant", "tag"):
        found = figures.slices.get(kind, {})
        floors = dict.fromkeys(found, limits[kind]) if kind in limits else {}
        floors |= {key.partition(":")[2].strip(): limit for key, limit in limits.items() if key.startswith(f"{kind}:")}
        if kind in limits and not found:
            yield Bound(f"{what} by {kind}", undefined(f"no case has a {kind}"), limits[kind])
        for value, limit in floors.items():
            figure, rows = found.get(value) or (undefined("no case applies"), [])
            yield Bound(f"{what} for {kind} {value}", figure, limit, cases=not_passing(rows))
