"""The regression gate: which repeats it needs, its verdict, and the baseline that a passing run leaves."""

from collections import Counter

from eval_assets.model import Verdict
from eval_assets.scorecard import Flip, Outcomes, Regression, SkillChange
from eval_assets.scoring.flips import DROP_LEVEL, REPEATS, Comparison
from eval_assets.scoring.pairing import Pair, earlier_letters, left_out
from eval_assets.scoring.rates import tally, wilson
from eval_assets.scoring.rules import Rules
from eval_assets.scoring.significance import drop_p, paired_difference

BASELINE_TRIALS = 5

_LOOKS = (REPEATS // 2, REPEATS, 2 * REPEATS)
"""Repeats come in rounds, so that a case that is plainly flaky stops early."""

_WORTH_NAMING = 100
"""Once a broad drop has decided, more flips than this are not repeated just to name them."""

_SHORT = f"the baseline has too few trials to confirm it (`eval-assets baseline record` gives it {BASELINE_TRIALS})"


def repeats_due(now: Outcomes, baseline: Outcomes, rules: Rules) -> dict[str, int]:
    """By case, the trials that it needs in all. Run them and ask again, until the answer holds nothing new.

    A case whose repeats stay unmeasured keeps its number, so that the loop ends and a resume tries them again.
    """
    if not rules.gates.regression:
        return {}
    comparison = Comparison(now, baseline)
    unsettled = [flipped for flip, flipped in comparison.flips() if flip.change == "unconfirmed"]
    if comparison.best.dropped and len(unsettled) > _WORTH_NAMING:
        return {}
    due: dict[str, int] = {}
    for flipped in unsettled:
        case, measured = flipped.pair.case_id, tally(flipped.pair.repeats[: flipped.needs])[1]
        if measured < flipped.needs:
            look = min(flipped.needs, next((look for look in _LOOKS if look > measured), flipped.needs))
            due[case] = max(due.get(case, 0), now.planned + look)
    return due


def top_up_due(now: Outcomes, baseline: Outcomes | None) -> dict[str, int]:
    """By case, the trials that it needs in all for `next_baseline` to hold five of it in every skill.

    An ungraded trial has had its turn, so that a case that a grader cannot decide does not hold up the baseline.
    """
    earlier = _kept(now, baseline)
    due: dict[str, int] = {}
    for skill, cases in now.results.items():
        for case, letters in cases.items():
            short = BASELINE_TRIALS - len(earlier[skill].get(case, ""))
            if short > max(now.planned, len(letters) - letters.count("n")):
                due[case] = max(due.get(case, 0), short)
    return due


def next_baseline(now: Outcomes, baseline: Outcomes | None) -> Outcomes:
    """The baseline after the passing run `now`; with no `baseline`, that of `now` alone.

    An unchanged case keeps its trials, or a decay too slow for one run to show would become the new normal. Others
    take their first five trials, which are not chosen by their results.
    """
    earlier = _kept(now, baseline)
    results = {
        skill: {case: _five(earlier[skill].get(case, "") + letters) for case, letters in sorted(cases.items())}
        for skill, cases in sorted(now.results.items())
    }
    flips = list(Comparison(now, baseline).flips()) if baseline else []
    counts = Counter((flip.skill, flip.change) for flip, _ in flips)
    for flip, flipped in flips:
        # A broken case that a fixed one paid for goes in with it. Left behind, it would turn the next run red.
        traded = flip.change == "broken" and counts[flip.skill, "broken"] <= counts[flip.skill, "fixed"]
        if flip.change == "fixed" or traded:
            results[flip.skill][flip.case_id] = _five(flipped.pair.repeats)
    return Outcomes(
        eval_run_id=now.eval_run_id,
        tier=now.tier,
        commit=now.commit,
        planned=BASELINE_TRIALS,
        cases=dict(sorted(now.cases.items())),
        skills=dict(sorted(now.skills.items())),
        results=results,
        gated=now.gated,
    )


def regression(now: Outcomes, baseline: Outcomes) -> Regression:
    """Compare on the trials that there are."""
    comparison = Comparison(now, baseline)
    order = ("broken", "unconfirmed", "fixed", "flaky")
    flips = sorted((flip for flip, _ in comparison.flips()), key=lambda flip: order.index(flip.change))
    compared = len({pair.case_id for cases in comparison.covered.values() for pair in cases})
    verdict, rule, cases = _verdict(comparison, flips, compared)
    return Regression(
        baseline=baseline.eval_run_id,
        verdict=verdict,
        rule=rule,
        skills={skill: _change(cases) for skill, cases in comparison.paired.items()},
        flips=flips,
        left_out=left_out(now, baseline, comparison.paired, comparison.gated),
        compared=compared,
        cases=list(dict.fromkeys(cases)),
    )


def _five(letters: str) -> str:
    return letters.replace("u", "").replace("n", "")[:BASELINE_TRIALS]


def _kept(now: Outcomes, baseline: Outcomes | None) -> dict[str, dict[str, str]]:
    """What carries over. A resumed run must not add its trials to a baseline that already holds them."""
    earlier = earlier_letters(now, baseline)
    fewest = BASELINE_TRIALS if baseline and baseline.eval_run_id == now.eval_run_id else 0
    return {
        skill: {case: five for case, each in earlier.get(skill, {}).items() if len(five := _five(each)) >= fewest}
        for skill in now.results
    }


def _change(cases: list[Pair]) -> SkillChange:
    tallies = {letters: tally(letters) for letters in {pair.planned for pair in cases}}
    both = [(*pair.usual, *tallies[pair.planned]) for pair in cases if tallies[pair.planned][1]]
    before, after = [each[0] / each[1] for each in both], [each[2] / each[3] for each in both]
    return SkillChange(
        before=wilson(sum(before), len(both)),
        after=wilson(sum(after), len(both)),
        difference=paired_difference([new - old for old, new in zip(before, after, strict=True)]),
        p_drop=drop_p(both) if both else None,
    )


def _verdict(comparison: Comparison, flips: list[Flip], compared: int) -> tuple[Verdict, str, list[str]]:
    """The verdict, the rule that gave it, and the cases that count against it."""
    best, worst, covered = comparison.best, comparison.worst, comparison.covered
    if not compared:
        return "inconclusive", "Nothing could be compared: no gated skill has the same cases and graders in both.", []
    if best.red and worst.red:
        rules = [
            f"more cases broke than were fixed in {skill} ({len(best.cases(skill, True))} against "
            f"{len(best.cases(skill, False))}, of {len(covered[skill])})"
            for skill in best.broke
        ] + [
            f"{skill} dropped across its {len(covered[skill])} cases (p = {max(best.p_drop[skill], 1e-12):.2g}, "
            f"at most {DROP_LEVEL / len(covered):.2g})"
            for skill in best.dropped
        ]
        cases = [case for skill in best.broke for case in best.cases(skill, True)]
        cases += [pair.case_id for skill in best.dropped for pair in covered[skill] if _did_worse(pair)]
        return "fail", f"Against the baseline, {'; '.join(rules)}.", cases
    if not best.red and not worst.red:
        counts = Counter(flip.change for flip in flips)
        listed = ", ".join(f"{counts[change]} {change}" for change in ("broken", "fixed", "flaky"))
        return "pass", f"No skill has more cases broken than fixed, or a broad drop ({compared} cases: {listed}).", []
    at_stake = {*worst.broke, *worst.dropped, *best.broke, *best.dropped}
    return "inconclusive", *_doubts(comparison, at_stake, compared)


def _doubts(comparison: Comparison, skills: set[str], compared: int) -> tuple[str, list[str]]:
    doubts: dict[str, list[str]] = {}
    for flip, flipped in comparison.flips():
        if flip.change == "unconfirmed" and flip.skill in skills:
            repeated = tally(flipped.pair.repeats)[1] >= flipped.needs
            short = flip.before[1] < BASELINE_TRIALS and (repeated or flip.before[1] == 1)
            why = _SHORT if short else "the repeats to confirm it are missing"
            doubts.setdefault(f"flipped, and {why}", []).append(flip.case_id)
    for skill, cases in comparison.covered.items():
        for pair in cases if skill in skills else ():
            if tally(pair.planned)[1] < len(pair.planned):
                doubts.setdefault("had trials that were not measured", []).append(pair.case_id)
    reasons = "; ".join(f"{len(set(cases))} of {compared} cases {doubt}" for doubt, cases in doubts.items())
    return f"A regression cannot be ruled out: {reasons}.", [case for cases in doubts.values() for case in cases]


def _did_worse(pair: Pair) -> bool:
    passes, measured = tally(pair.planned)
    return passes * pair.usual[1] < pair.usual[0] * measured
