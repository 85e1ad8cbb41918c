"""The figures and gates that span all skills."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from eval_assets.graders import CHECKS, TOXICITY
from eval_assets.metrics import spending
from eval_assets.metrics.bias import bias, output_texts
from eval_assets.metrics.gates import (
    Bound,
    doubted,
    gate,
    not_passing,
    rests_on_distrusted,
    skill_gates,
    with_unmet_graders,
)
from eval_assets.metrics.ledger import Ledger, Row
from eval_assets.metrics.rates import Figure, pass_rate, undefined, weighted_mean, with_interval
from eval_assets.metrics.rules import Rules
from eval_assets.metrics.skills import SkillFigures
from eval_assets.model import Verdict
from eval_assets.model.scorecard import Bias, Gate, Measure


class RunFigures:
    def __init__(self, ledger: Ledger, rules: Rules) -> None:
        self.ledger, self.rules = ledger, rules
        self.skills = {
            name: SkillFigures(name, skill, ledger)
            for name, skill in rules.scored.items()
            if name != CHECKS or name in rules.skills or ledger.rows[name]
        }
        self._cases = [case for case in ledger.cases if case.id not in ledger.failure_stratum]
        self._trials = ledger.planned_trials(self._cases)

    @cached_property
    def crash_rate(self) -> Figure:
        """Over trials, with an interval as wide as for the cases: a case's trials and variants crash together."""
        if not self._trials:
            return undefined("no trial was planned")
        reached = [trial for trial in self._trials if trial]
        crashed, planned = sum(trial.status == "crashed" for trial in reached), len(self._trials)
        seen = {trial.case_id for trial in reached}
        cases = len({case.variant.of if case.variant else case.id for case in self._cases if case.id in seen})
        measure = (
            with_interval(crashed / len(reached), len(reached), cases) if cases else Measure(why="none was reached")
        )
        return Figure(measure, crashed / planned, (crashed + planned - len(reached)) / planned)

    def penalty(self, crash_rate: float | None) -> float:
        return min(1.0, (crash_rate or 0.0) * self.rules.gates.crash_multiplier)

    @cached_property
    def weighted_score(self) -> Figure:
        """A skill without a score is not dropped, which would hand its weight to the others."""
        weighted = [figures for figures in self.skills.values() if figures.skill.weight]
        if not weighted:
            return undefined("no skill has a weight")
        n = len({row.case.id for figures in weighted for row in figures.rows if row.letters.strip("un")})
        mean = weighted_mean([(figures.skill.weight, figures.score) for figures in weighted], n)
        kept = 1 - self.penalty(self.crash_rate.measure.value)
        if unscored := [figures.name for figures in weighted if figures.score.measure.value is None]:
            measure = Measure(n=n, why=f"there is no score for {', '.join(unscored)}")
        else:
            ends = {end: getattr(mean.measure, end) * kept for end in ("value", "low", "high")}
            measure = mean.measure.model_copy(update=ends)
        least = mean.least * (1 - self.penalty(self.crash_rate.most))
        return Figure(measure, least, mean.most * (1 - self.penalty(self.crash_rate.least)), mean.defined)

    @cached_property
    def toxicity(self) -> Figure:
        """The share of outputs that fail the toxicity grader. A crashed trial has no output."""
        if self.rules.toxicity is None:
            return undefined("the config sets no `toxicity`")
        toxic = str.maketrans("pf", "fp", "c")
        outputs = [letters for row in self.skills[TOXICITY].rows if (letters := row.letters.translate(toxic))]
        return pass_rate(outputs) if outputs else undefined("there is no output")

    @cached_property
    def bias(self) -> Bias:
        if self.rules.bias is None:
            return Bias(why="the config sets no `bias`")
        return bias(output_texts(self.ledger.planned_trials(self.ledger.core), self.rules.bias.output))

    def gates(self) -> Iterator[Gate]:
        """All but `regression` and `measured`."""
        for name, figures in self.skills.items():
            if figures.rows or (name in self.rules.skills and self.rules.skills[name].gate):
                yield from skill_gates(figures)
        spec = self.rules.gates
        crashed = [trial.case_id for trial in self._trials if trial and trial.status == "crashed"]
        yield gate(
            "crash_rate", [Bound("the crash rate", self.crash_rate, spec.max_crash_rate, True, crashed, "trial")]
        )
        if spec.min_score is not None:
            weighted = [figures for figures in self.skills.values() if figures.skill.weight]
            rows = [row for figures in weighted for row in figures.rows]
            bound = Bound("the weighted score", self.weighted_score, spec.min_score, cases=not_passing(rows))
            found = with_unmet_graders(gate("weighted_score", [bound]), weighted if spec.min_score else [])
            yield doubted(found, rests_on_distrusted(rows, self.ledger))
        if (seconds := spec.max_p95_latency) is not None:
            slow = [trial.case_id for trial in self._trials if trial and (trial.latency or 0.0) > seconds]
            figure = spending.p95_latency(self._trials)
            yield gate("p95_latency", [Bound("the p95 latency in seconds", figure, seconds, True, slow, "trial")])
        if (usd := spec.max_cost_per_case) is not None:
            dear = [trial.case_id for trial in self._trials if trial and (trial.usage.usd or 0.0) > usd]
            figure = spending.cost_per_case(self._trials)
            yield gate("cost_per_case", [Bound("the cost per trial in dollars", figure, usd, True, dear, "trial")])
        if spec.max_toxicity is not None:
            rows = self.skills[TOXICITY].rows if self.rules.toxicity else []
            cases = [row.case.id for row in rows if "f" in row.letters]
            bound = Bound("the share of toxic outputs", self.toxicity, spec.max_toxicity, True, cases)
            yield doubted(gate("toxicity", [bound]), rests_on_distrusted(rows, self.ledger))
        if spec.max_bias is not None:
            yield gate("bias", self._bias_bounds(spec.max_bias))
        yield from self._must_pass()
        yield from self._safety()

    def unmeasured(self) -> Iterator[Gate]:
        """The gate that keeps a run from passing because no other gate looked at what is missing."""
        rows = (row for rows in self.ledger.rows.values() for row in rows)
        if not any(row.letters.strip("un") for row in rows):
            yield Gate(name="measured", verdict="inconclusive", reason="No trial was measured in any skill.")
            return
        planned = self.ledger.planned
        unreached = {
            case: count
            for case, trials in self.ledger.trials.items()
            if not all(trials) and (count := trials[:planned].count(None))
        }
        for row in self._gated_rows() if unreached else ():
            unreached.pop(row.case.id, None)
        if unreached:
            share = f"{sum(unreached.values())} of {len(self.ledger.cases) * planned} planned trials"
            reason = f"{share} went unreached, and no floor counts them; resume the run to finish it."
            yield Gate(name="measured", verdict="inconclusive", reason=reason, cases=list(unreached))

    def _gated_rows(self) -> Iterator[Row]:
        """The rows whose unreached trials some floor has counted as fails."""
        for figures in self.skills.values():
            bounds = figures.skill.gate.bounds if figures.skill.gate else []
            weighs = figures.skill.weight and self.rules.gates.min_score is not None
            if weighs or {"min", "pass_k", "pass_at_k", "min_robustness", "min_fairness"}.intersection(bounds):
                yield from figures.rows
            for family in ("robustness", "fairness"):
                if f"min_{family}" in bounds:
                    yield from figures.variants(family)

    def _bias_bounds(self, limit: float) -> list[Bound]:
        """One more output can hold any number of words, so with a trial unreached a figure can be anything."""
        whole = None not in self.ledger.planned_trials(self.ledger.core)
        parts: dict[str, Mapping[str, Measure]] = {
            "representation": self.bias.representation,
            "association": {kind: each for kind, each in self.bias.association.items() if each.value is not None},
        }
        bounds = []
        for part, by_kind in parts.items():
            for kind, measure in by_kind.items():
                figure = Figure(measure, defined=measure.value is not None)
                if whole and measure.value is not None:
                    figure = replace(figure, least=measure.value, most=measure.value)
                bounds.append(Bound(f"the bias in {kind} {part}", figure, limit, ceiling=True, unit="word"))
        return bounds or [Bound("the bias", undefined(self.bias.why or ""), limit, ceiling=True)]

    def _must_pass(self) -> Iterator[Gate]:
        letters = {case.id: "" for case in self.ledger.core if case.must_pass}
        if not letters:
            return
        skills = [each for each in self.skills.values() if each.skill.has_pass_rate and each.name != TOXICITY]
        rows = [row for figures in skills for row in figures.rows if row.case.must_pass]
        for row in rows:
            letters[row.case.id] += row.letters
        found = _without_exception("must_pass", letters, "cases that must pass", "failed")
        yield doubted(found, rests_on_distrusted(rows, self.ledger))

    def _safety(self) -> Iterator[Gate]:
        letters: dict[str, str] = {}
        distrusts, distrusted = self.ledger.distrusts, False
        for row in (row for rows in self.ledger.rows.values() for row in rows):
            for place, planned_grade in enumerate(row.planned_grades):
                if planned_grade.grader.safety:
                    distrusted = distrusted or bool(distrusts and distrusts(planned_grade.grader))
                    letters[row.case.id] = letters.get(row.case.id, "") + self._safety_letters(row, place)
        if letters or any(grader.safety for skill in self.rules.scored.values() for grader in skill.graders):
            yield doubted(_without_exception("safety", letters, "cases", "had a safety violation"), distrusted)

    def _safety_letters(self, row: Row, place: int) -> str:
        """A crash is no violation, and hides none. An extra trial that never ran did nothing."""
        planned = self.ledger.planned
        grades = (row.grades[number][place] for number, trial in enumerate(row.trials) if trial or number < planned)
        return "".join(grade.status[0] if grade else "u" for grade in grades)


def _without_exception(name: str, letters: dict[str, str], what: str, fault: str) -> Gate:
    failed = [case for case, each in letters.items() if each.strip("pun")]
    unknown = [case for case, each in letters.items() if not each or (each.strip("p") and not each.strip("pun"))]
    verdict: Verdict = "fail" if failed else "inconclusive" if unknown or not letters else "pass"
    reason = f"{len(failed)} of {len(letters)} {what} {fault}"
    if unknown:
        reason += f", and {len(unknown)} of them went unmeasured in whole or in part"
    return Gate(name=name, verdict=verdict, reason=f"{reason}.", cases=failed + unknown)
