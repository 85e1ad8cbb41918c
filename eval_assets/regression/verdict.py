"""The verdict of the regression gate."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from eval_assets.graders import CHECKS
from eval_assets.metrics.rates import EPSILON, wilson
from eval_assets.metrics.significance import paired_difference
from eval_assets.metrics.three_way import three_way
from eval_assets.model import Verdict
from eval_assets.model.outcomes import Outcomes
from eval_assets.model.scorecard import Drop, Flip, Regression, SkillChange, cases_by_change
from eval_assets.regression.drops import Group, broad_drop_p, significance
from eval_assets.regression.flips import Comparison
from eval_assets.regression.new_cases import new_misses, read_again
from eval_assets.regression.open_cases import next_open_cases, why_not_cleared
from eval_assets.regression.pairing import (
    BASELINE_TRIALS,
    PASS_RATE,
    PairedCase,
    Series,
    Values,
    gated_series,
    measured,
    values_by_case,
)
from eval_assets.support.wording import count, number

_WORST_FIRST = ("broken", "unconfirmed", "fixed", "flaky")
_MOST_NAMED = 5


def regression(now: Outcomes, baseline: Outcomes, cure: str | None = None) -> Regression:
    """Compare a run with its baseline, on the trials that there are.

    `cure` is the sentence that tells the user what to do if a gated skill cannot be compared.
    """
    comparison = Comparison(now, baseline)
    flips = _worst_flip_of_each_case(comparison)
    compared = len({pair.case_id for cases in comparison.tested.values() for pair in cases})
    verdict, rule, cases = _verdict(comparison, flips, compared)
    gaps, unknown_cases = _not_compared(comparison)
    if verdict != "fail" and (gaps or not compared):
        cure = cure or (
            "With a version of the target that you trust, renew the baseline: "
            f"`eval-assets baseline record --tier {now.tier}`."
        )
        found = "; ".join(gaps.values()) or "no gated skill has a case that the baseline ran"
        doubt = f"{rule} " if verdict == "inconclusive" else ""
        verdict, rule, cases = "inconclusive", f"{doubt}Not compared: {found}. {cure}", cases + unknown_cases
    # Where a skill has a series of scores, it comes after the series of passes and replaces it here.
    skills = {series.skill: _change(series, pairs) for series, pairs in comparison.pairs.items() if pairs}
    return Regression(
        baseline=baseline.eval_run_id,
        verdict=verdict,
        rule=" ".join(
            [rule, *(new_misses(comparison.pairing) if verdict == "pass" else ()), *_ungated_falls(now, skills)]
        ),
        skills=skills,
        flips=flips,
        left_out=comparison.pairing.left_out(comparison.pairs),
        not_compared=list(gaps),
        compared=compared,
        cases=list(dict.fromkeys(cases)),
        drops=_drops(comparison),
        misses=_misses(comparison),
        open_cases=next_open_cases(comparison.pairing, verdict, set(cases)),
    )


def _drops(comparison: Comparison) -> list[Drop]:
    best, earlier = comparison.best, comparison.pairing.baseline.open_drops
    found = [group.drop for group in (*map(Group, best.dropped), *best.dropped_groups)]
    not_cleared = [group.drop for group in comparison.worst.dropped_groups if group.drop in earlier]
    return list(dict.fromkeys(found + not_cleared))


def _misses(comparison: Comparison) -> dict[str, list[str]]:
    """Tonight's misses where they fail the gate, and the earlier ones where this run could not clear them."""
    inputs, earlier = comparison.pairing.now.inputs, comparison.pairing.baseline.open_misses
    renewed = sorted(inputs[case] for case in read_again(comparison.pairing) if case in inputs)
    still_open = [series.skill for series in comparison.worst.misses if series.skill in earlier]
    found = {skill: earlier[skill] + renewed for skill in still_open}
    for series, test in comparison.best.misses.items():
        found[series.skill] = [inputs[case] for case in test.missed if case in inputs]
    return found


def _ungated_falls(now: Outcomes, skills: dict[str, SkillChange]) -> Iterator[str]:
    """A sentence on each skill that fell, and that the verdict does not cover."""
    gated = {series.skill for series in gated_series(now)}
    for skill, change in skills.items():
        if skill not in gated and (change.difference.value or 0) < -EPSILON:
            yield (
                f"The skill {skill} fell from {number(change.before.value)} to {number(change.after.value)} on "
                f"{count(change.after.n, 'case')}, which does not count because it has no gate."
            )


def _worst_flip_of_each_case(comparison: Comparison) -> list[Flip]:
    """The flips, worst first. Where a case's passes and its scores both flipped, the worse of the two is listed."""
    flips: dict[tuple[str, str], Flip] = {}
    for flip in sorted((flip for flip, _ in comparison.flips()), key=lambda flip: _WORST_FIRST.index(flip.change)):
        flips.setdefault((flip.skill, flip.case_id), flip)
    return list(flips.values())


def _not_compared(comparison: Comparison) -> tuple[dict[str, str], list[str]]:
    """By gated skill, why a regression in it could have gone unseen. Also the cases in question, where they are few."""
    pairing = comparison.pairing
    gaps: dict[str, str] = {}
    cases: list[str] = []
    for series in gated_series(pairing.now):
        skill, applicable = series.skill, values_by_case(pairing.now, series)
        replaced, gone = pairing.maybe_replaced(series)
        if declined := pairing.no_longer_graded(series):
            gaps.setdefault(skill, f"{skill} no longer applies to {count(len(declined), 'case')} that the baseline has")
            cases += declined
        if why := why_not_cleared(pairing, skill):
            gaps.setdefault(skill, why)
        # A sample's labels come and go, and a case's own checks can only be removed on purpose.
        if skill != CHECKS and not pairing.now.sampled and (emptied := pairing.no_longer_labelled(series)):
            share = f"{len(emptied)} of the baseline's {len(pairing.baseline.cases)} cases"
            gaps.setdefault(skill, f"the label for {skill} is now empty in {share}")
            cases += emptied
        # The first cases with checks of their own are just new.
        if not applicable or (skill == CHECKS and not replaced and all(map(pairing.is_new, applicable))):
            continue
        if pairing.counterpart(series) is None:
            gaps.setdefault(skill, f"the baseline has no results for {series} as it is graded now")
        elif ungraded := [case for case, values in pairing.earlier_values(series).items() if _ungraded(values)]:
            why = f"the baseline's outputs for {len(ungraded)} of {len(applicable)} cases of {skill} went ungraded"
            unmeasured = [case for case in ungraded if None in applicable.get(case, ())[: pairing.now.planned]]
            if not comparison.pairs[series] or unmeasured or any(pairing.maybe_worse(series)):
                gaps.setdefault(skill, f"{why}, which resuming the run tries again")
                cases += unmeasured
        elif not comparison.pairs[series]:
            gaps.setdefault(skill, f"the baseline has a result for none of the {len(applicable)} cases of {skill}")
        elif unknown := list(pairing.maybe_worse(series)):
            share = f"{len(unknown)} of {len(applicable)} cases of {skill}"
            gaps.setdefault(skill, f"{share} fall short, and the baseline has no grade for them as they are now")
            cases += unknown
        if failing := pairing.failing_among_mostly_new(series):
            share = f"most of the {len(applicable)} cases of {skill}, and {len(failing)} of those fall short"
            gaps.setdefault(skill, f"the baseline lacks {share}")
            cases += failing
        if replaced:
            gaps.setdefault(
                skill,
                f"{len(replaced)} of {len(applicable)} cases of {skill} are new or have an edited input and fall "
                f"short, while the baseline did better on {count(gone, 'case')} that this run lacks",
            )
            cases += replaced
    return gaps, cases


def _ungraded(values: Values) -> bool:
    return bool(values) and not measured(values)


def _change(series: Series, cases: list[PairedCase]) -> SkillChange:
    both = Counter((pair.before_unselected, now) for pair in cases if (now := measured(pair.planned)))
    means = {key: (fmean(key[0]), fmean(key[1])) for key in both}
    by_case = [means[key] for key in both.elements()]
    return SkillChange(
        metric=series.metric,
        before=wilson(sum(before for before, _ in by_case), len(by_case)),
        after=wilson(sum(after for _, after in by_case), len(by_case)),
        difference=paired_difference([after - before for before, after in by_case]),
        p_drop=broad_drop_p(series, both) if both else None,
    )


def _verdict(comparison: Comparison, flips: list[Flip], compared: int) -> tuple[Verdict, str, list[str]]:
    """The verdict on what could be compared, the rule that gave it, and the cases that count against it."""
    best, worst, tested = comparison.best, comparison.worst, comparison.tested
    verdict = three_way(holds_at_worst=not worst.regressed, holds_at_best=not best.regressed)
    if verdict == "fail":
        rules = [_broke(comparison, series) for series in best.broke] + [
            f"{series} dropped across its {len(tested[series])} cases "
            f"({significance(best.p_drop[series], best.drop_levels[series])})"
            for series in best.dropped
        ]
        groups = [
            best.groups[group] for group in best.dropped_groups if group.tenant or group.series not in best.dropped
        ]
        rules += [test.describe() for test in groups[:_MOST_NAMED]] + [test.describe() for test in best.misses.values()]
        only_at_first = {series: ids for series, ids in best.wrong_only_at_first.items() if series not in best.dropped}
        rules += [
            f"{len(ids)} of {len(tested[series])} cases of {series} were wrong the first time and right when asked "
            "again, though no case was flaky before (a cache in the target may hide a fault)"
            for series, ids in only_at_first.items()
        ]
        broken = (test for series, tenants in best.broke.items() for test in best.confirmed(series, True, tenants))
        cases = [test.pair.case_id for test in broken]
        cases += [pair.case_id for series in best.dropped for pair in tested[series] if _did_worse(pair)]
        cases += [pair.case_id for test in groups for pair in test.cases if _did_worse(pair, test.extra_trials)]
        cases += [case for test in best.misses.values() for case in test.missed]
        cases += [case for ids in only_at_first.values() for case in ids]
        return "fail", f"Against the baseline, {'; '.join(rules)}.", cases
    if verdict == "pass":
        counts = cases_by_change(flips)
        listed = ", ".join(f"{counts[change]} {change}" for change in ("broken", "fixed", "flaky"))
        if counts["unconfirmed"]:
            listed += f", {counts['unconfirmed']} unconfirmed"
        which = "gated skill" if len(gated_series(comparison.pairing.now)) < len(comparison.pairs) else "skill"
        cases_compared = f"{count(compared, 'case')}: {listed}"
        return "pass", f"No {which} has more cases broken than fixed, or a broad drop ({cases_compared}).", []
    return "inconclusive", *_doubts(comparison, worst.regressed | best.regressed, compared)


def _broke(comparison: Comparison, series: Series) -> str:
    """The clause which says that more broke in a series than was fixed, and in which tenants."""
    best, tenant_of = comparison.best, comparison.pairing.now.tenants
    sizes = Counter(tenant_of.get(pair.case_id) for pair in comparison.tested[series])
    figures = []
    for tenant in best.broke[series]:
        broken, fixed = (best.confirmed(series, down, [tenant]) for down in (True, False))
        where = "" if len(sizes) == 1 else " with no tenant" if tenant is None else f" in tenant {tenant}"
        if series.metric == PASS_RATE:
            figures.append(f"{len(broken)} broken and {len(fixed)} fixed, of {count(sizes[tenant], 'case')}{where}")
        else:
            lost, gained = (sum(test.move.size for test in tests) for tests in (broken, fixed))
            figures.append(
                f"by a total of {lost:.2f} in {len(broken)} of {sizes[tenant]} cases{where}, and rose by {gained:.2f} "
                f"in {len(fixed)}"
            )
    listed = "; ".join(figures[:_MOST_NAMED])
    if (others := len(figures) - _MOST_NAMED) > 0:
        listed += f"; and in {count(others, 'more tenant')}"
    if series.metric == PASS_RATE:
        return f"more cases broke than were fixed in {series} ({listed})"
    return f"{series} fell {listed}"


def _doubts(comparison: Comparison, at_stake: set[Series], compared: int) -> tuple[str, list[str]]:
    """Why the verdict on the series `at_stake` is still open, and the ids of the cases that keep it open."""
    doubts: dict[str, list[str]] = {}
    for flip, test in comparison.flips():
        if flip.change == "unconfirmed" and Series(flip.skill, flip.metric) in at_stake:
            repeated = len(measured(test.pair.repeats)) >= test.repeats_needed
            if len(test.pair.before) < BASELINE_TRIALS and (repeated or not test.can_be_confirmed):
                cure = f"`eval-assets baseline record` gives it {BASELINE_TRIALS}"
                why = f"the baseline has too few trials to confirm it ({cure})"
            else:
                why = "the repeats to confirm it are missing (only `eval-assets run` makes them)"
            doubts.setdefault(f"flipped, and {why}", []).append(flip.case_id)
    for series, cases in comparison.tested.items():
        for pair in cases if series in at_stake else ():
            if None in pair.planned:
                doubts.setdefault("had trials that were not measured", []).append(pair.case_id)
    for group in comparison.worst.dropped_groups:
        for case in comparison.worst.groups[group].unrepeated:
            doubts.setdefault("lack the repeats that would settle a suspected drop", []).append(case)
    reasons = [f"{len(set(cases))} of {compared} cases {doubt}" for doubt, cases in doubts.items()]
    # New cases are not among those compared with the baseline, so they are counted against another total.
    if new := [case for misses in comparison.worst.misses.values() for case in misses.trials_due]:
        total = len({case for cases in comparison.pairing.now.results.values() for case in cases})
        reasons.append(
            f"{len(set(new))} of the {total} cases that a skill applies to are new, and lack the trials to compare "
            "them with production's answers"
        )
    open_cases = [case for cases in (*doubts.values(), new) for case in cases]
    return f"A regression cannot be ruled out: {'; '.join(reasons)}.", open_cases


def _did_worse(pair: PairedCase, extra_trials: int = 0) -> bool:
    now = measured(pair.planned + pair.repeats[:extra_trials])
    return bool(now) and fmean(now) < fmean(pair.before_unselected) - EPSILON
