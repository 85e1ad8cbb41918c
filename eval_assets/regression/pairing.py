"""Matches a run's cases and skills with the baseline's, so that each case is compared with itself."""

import functools
from collections.abc import Callable, Iterator, Mapping
from statistics import median_high
from typing import NamedTuple, TypeAlias

from eval_assets.metrics.rates import score_name
from eval_assets.model.outcomes import (
    CRASHED,
    FAILED,
    PASSED,
    CaseOutcomes,
    Outcomes,
)

PASS_RATE = "pass_rate"

BASELINE_TRIALS = 5

Values: TypeAlias = tuple[float | None, ...]
"""One case's trials in order: each one's score, or 1 for a pass and 0 for a fail. None is a trial not measured."""

_VALUE_OF_OUTCOME = {PASSED: 1.0, FAILED: 0.0, CRASHED: 0.0}


class Series(NamedTuple):
    """One set of values that the gate tests: a skill's passes and fails, or its scores under a metric such as F1."""

    skill: str
    metric: str = PASS_RATE

    def __str__(self) -> str:
        return self.skill if self.metric == PASS_RATE else f"the {score_name(self.metric)} of {self.skill}"


class PairedCase(NamedTuple):
    """One case in one series, in the baseline and in the run."""

    case_id: str
    before: tuple[float, ...]
    """The baseline's measured trials, without its crashes if a wrong answer is new to the case."""
    before_unselected: tuple[float, ...]
    """The measured trials, without repeats that the case was given because of how its first trials went."""
    planned: Values
    repeats: Values


def measured(values: Values) -> tuple[float, ...]:
    return tuple([value for value in values if value is not None])


def filled(values: Values, unknown: float, length: int = 0) -> tuple[float, ...]:
    """The values with `unknown` for each trial that is not measured, and for those that are lacking up to `length`."""
    return tuple([unknown if value is None else value for value in values]) + (unknown,) * (length - len(values))


@functools.lru_cache(maxsize=4096)
def _values_of(outcomes: CaseOutcomes) -> Values:
    return tuple(map(_VALUE_OF_OUTCOME.get, outcomes))


def all_series(outcomes: Outcomes) -> list[Series]:
    return [*map(Series, outcomes.results), *(Series(skill, each.metric) for skill, each in outcomes.scores.items())]


def gated_series(outcomes: Outcomes) -> list[Series]:
    return [series for series in all_series(outcomes) if outcomes.gated is None or series.skill in outcomes.gated]


def values_by_case(outcomes: Outcomes, series: Series) -> Mapping[str, Values]:
    if series.metric == PASS_RATE:
        return {case: _values_of(each) for case, each in outcomes.results[series.skill].items()}
    return outcomes.scores[series.skill].cases


def match_by_digest(now: Mapping[str, str], before: Mapping[str, str]) -> dict[str, str]:
    """For each id of `now`, the id in `before` with the same digest. Duplicates match by id first, then in order."""
    matched = {case: case for case, digest in now.items() if before.get(case) == digest}
    spare: dict[str, list[str]] = {}
    for case, digest in reversed(list(before.items())):
        if case not in matched:
            spare.setdefault(digest, []).append(case)
    for case, digest in now.items():
        if case not in matched and spare.get(digest):
            matched[case] = spare[digest].pop()
    return matched


def _tidy_contents(outcomes: Outcomes) -> dict[str, str]:
    return outcomes.cases | {case: digests.content for case, digests in outcomes.tidied.items()}


def _tidy_inputs(outcomes: Outcomes) -> dict[str, str]:
    return outcomes.inputs | {case: digests.input for case, digests in outcomes.tidied.items()}


class Pairing:
    """Which case and which skill of the baseline stands for each of the run's."""

    def __init__(self, now: Outcomes, baseline: Outcomes) -> None:
        self.now, self.baseline = now, baseline
        self.same_cases = match_by_digest(now.cases, baseline.cases)
        """The baseline's id for each case that has the same labels and, apart from its spelling, the same input."""
        self.relabelled_cases: dict[str, str] = {}
        """The baseline's id for each case that has the same input, but other labels or checks."""
        if len(self.same_cases) < min(len(now.cases), len(baseline.cases)):
            self.same_cases |= self._match_the_rest(_tidy_contents)
            self.relabelled_cases |= self._match_the_rest(lambda outcomes: outcomes.inputs)
            self.relabelled_cases |= self._match_the_rest(_tidy_inputs)

    def _match_the_rest(self, digests: Callable[[Outcomes], Mapping[str, str]]) -> dict[str, str]:
        matched = self.same_cases | self.relabelled_cases
        taken = set(matched.values())
        return match_by_digest(
            {case: digest for case, digest in digests(self.now).items() if case not in matched},
            {case: digest for case, digest in digests(self.baseline).items() if case not in taken},
        )

    def is_new(self, case: str) -> bool:
        """Whether the baseline has no case with this one's input."""
        return case not in self.same_cases and case not in self.relabelled_cases

    def counterpart(self, series: Series) -> Series | None:
        """The baseline's series that was graded in the same way, under whatever name. None if there is none."""
        now, baseline, skill = self.now, self.baseline, series.skill
        for name in sorted(baseline.skills, key=lambda name: name != skill):
            own_code = now.skills_apart_from_target.get(skill, now.skills[skill])
            if baseline.skills[name] != now.skills[skill] and own_code != baseline.skills_apart_from_target.get(name):
                continue
            if series.metric == PASS_RATE:
                if name in baseline.results:
                    return Series(name)
            elif name in baseline.scores and baseline.scores[name].digest == now.scores[skill].digest:
                return Series(name, series.metric)
        return None

    def earlier_outcomes(self, skill: str) -> dict[str, CaseOutcomes]:
        """The baseline's passes and fails in a skill, under today's case ids."""
        counterpart = self.counterpart(Series(skill))
        before = self.baseline.results[counterpart.skill] if counterpart else {}
        return {case: before[old] for case in self.now.results[skill] if (old := self.same_cases.get(case)) in before}

    def earlier_values(self, series: Series, matched: Mapping[str, str] | None = None) -> dict[str, Values]:
        """The baseline's values in a series, under today's case ids. By default, those of the unchanged cases."""
        counterpart = self.counterpart(series)
        values = values_by_case(self.baseline, counterpart) if counterpart else {}
        matched = self.same_cases if matched is None else matched
        return {case: values[old] for case, old in matched.items() if old in values}

    def pairs(self, series: Series) -> list[PairedCase]:
        """The run's cases in this series that the baseline also measured."""
        earlier, planned = self.earlier_values(series), self.now.planned
        # A stored run can be the baseline. Its trials past those that every case had are repeats of flipped cases.
        depth = max(self.baseline.planned, min(map(len, earlier.values()), default=0))
        sides = {values: (measured(values), measured(values[:depth])) for values in set(earlier.values())}
        pairs = (
            PairedCase(case, *sides[earlier[case]], values[:planned], values[planned:])
            for case, values in values_by_case(self.now, series).items()
            if case in earlier and sides[earlier[case]][1]
        )
        passes = self._passes_before_a_first_wrong_answer(series.skill) if series.metric == PASS_RATE else {}
        return [pair._replace(before=passes[pair.case_id]) if pair.case_id in passes else pair for pair in pairs]

    def _passes_before_a_first_wrong_answer(self, skill: str) -> dict[str, tuple[float, ...]]:
        """The baseline's passes of each case that now fails, and that only ever passed or crashed in the baseline.

        An outage during the baseline's run does not make a case flaky, so it must not excuse a wrong answer.
        """
        now, planned = self.now.results[skill], self.now.planned
        return {
            case: (1.0,) * before.count(PASSED)
            for case, before in self.earlier_outcomes(skill).items()
            if CRASHED in before and PASSED in before and FAILED not in before and FAILED in now[case][:planned]
        }

    def maybe_worse(self, series: Series) -> Iterator[str]:
        """The cases that could hide a regression, because the baseline ran them and has no result that compares.

        Either their labels have changed and they now do worse, or the baseline's trials were never graded.
        """
        now = values_by_case(self.now, series)
        unknown = {case: 1.0 for case, values in self.earlier_values(series).items() if not measured(values)}
        for case, values in self.earlier_values(series, self.relabelled_cases).items():
            unknown[case] = min(measured(values), default=1.0)
        for case, before in unknown.items():
            if min(measured(now.get(case, ())[: self.now.planned]), default=1.0) < before:
                yield case

    def no_longer_graded(self, series: Series) -> list[str]:
        """The unchanged cases that the baseline measured, and that a grader now says it does not apply to."""
        now = values_by_case(self.now, series)
        return [case for case, values in self.earlier_values(series).items() if case not in now and measured(values)]

    def no_longer_labelled(self, series: Series) -> list[str]:
        """The cases that the baseline measured, and that have no label for this skill any more."""
        now, earlier = values_by_case(self.now, series), self.earlier_values(series, self.relabelled_cases)
        if self.counterpart(Series(series.skill)) is None and series.skill in self.baseline.results:
            # Its graders have changed, and may read a column that fewer cases have.
            before = values_by_case(self.baseline, Series(series.skill))
            matched = self.same_cases | self.relabelled_cases
            earlier = {case: before[old] for case, old in matched.items() if old in before}
        lost = {case for case, values in earlier.items() if case not in now and measured(values)}
        return sorted(lost.union(self.baseline.lost_labels.get(series.skill, ())))

    def maybe_replaced(self, series: Series) -> tuple[list[str], int]:
        """The new cases that do worse than cases of the baseline that are gone, and the number of those that are gone.

        An edited input makes a case new, so each of these could be an old case that broke. Nobody edits a sample.
        """
        counterpart, taken = self.counterpart(series), {*self.same_cases.values(), *self.relabelled_cases.values()}
        before = values_by_case(self.baseline, counterpart) if counterpart else {}
        gone = [median_high(known) for case, each in before.items() if case not in taken and (known := measured(each))]
        if not gone or self.now.sampled:
            return [], 0
        new = {
            case: min(value or 0.0 for value in values[: self.now.planned])  # what is not measured may have failed
            for case, values in values_by_case(self.now, series).items()
            if self.is_new(case)
        }
        best_gone, worst_new = max(gone), min(new.values(), default=1.0)
        return [case for case, value in new.items() if value < best_gone], sum(value > worst_new for value in gone)

    def failing_among_mostly_new(self, series: Series) -> list[str]:
        """The new cases that fail, if most cases are new, as when the baseline is from a file that was cut short."""
        if self.now.sampled or series.metric != PASS_RATE:
            return []
        values = values_by_case(self.now, series)
        new = {case: each[: self.now.planned] for case, each in values.items() if self.is_new(case)}
        return [case for case, each in new.items() if 0.0 in each] if 2 * len(new) > len(values) else []

    def left_out(self, pairs: Mapping[Series, list[PairedCase]]) -> list[str]:
        """Sentences on the cases and skills that are not in the comparison."""
        now, baseline, same = self.now, self.baseline, self.same_cases
        sentences = []
        if new := len(now.cases) - len(same):
            sentences.append(f"Left out {new} of {len(now.cases)} cases, which are new or changed since the baseline.")
        if gone := len(baseline.cases) - len(same):
            total = len(baseline.cases)
            sentences.append(f"Left out {gone} of the baseline's {total} cases, which are gone or changed.")
        counterparts = {series: self.counterpart(series) for series in all_series(now)}
        gated = gated_series(now)
        for series, counterpart in counterparts.items():
            if counterpart is None:
                why = "graded in another way" if series.skill in baseline.skills else "does not have"
                sentences.append(f"Left out the skill {series.skill}, which the baseline {why}.")
            elif series in gated:
                cases = values_by_case(now, series)
                if missing := sum(case in same for case in cases) - len(pairs[series]):
                    share = f"{missing} of {len(cases)} cases of {series.skill}"
                    sentences.append(f"Left out {share}: the baseline has no result.")
        for skill, lost in baseline.lost_labels.items():
            share = f"{len(lost)} of the baseline's {len(baseline.cases)} cases"
            sentences.append(f"Left {share} out of {skill}, because their label for it is gone.")
        still_there = {*now.skills, *(each.skill for each in counterparts.values() if each)}
        gone_skills = (skill for skill in baseline.skills if skill not in still_there)
        sentences += [f"Left out the skill {skill}, which only the baseline has." for skill in gone_skills]
        return list(dict.fromkeys(sentences))
