"""Notices when a target fails because of the pseudonyms, as one does that looks its customers up."""

from collections import Counter

from eval_assets.model import Finding, ReadableResults
from eval_assets.model.outcomes import Outcomes

_ALPHA = 0.01
_FEWEST_FAILURES = 3


def failures_on_replaced_values(results: ReadableResults, baseline: Outcomes | None) -> list[Finding]:
    """A warning if the cases with replaced values fail more often than the others, or if nearly all of them fail.

    Where there are no others, an outage looks the same. So there is no warning if most of them passed in the baseline.
    """
    passed_before = set(baseline.cases) - baseline.not_passed() if baseline else set()
    passed_with_pseudonyms = 0
    counts: Counter[tuple[bool, bool]] = Counter()
    for case in results.read_ahead(results.cases):
        if case.stratum and not case.variant:
            trials = results.by_case[case.id][: results.run.trials]
            statuses = {status for trial, grades in trials for status in (trial.status, *(g.status for g in grades))}
            if statuses & {"passed", "failed", "crashed"}:
                counts[bool(case.replaced), bool(statuses & {"failed", "crashed"})] += 1
                passed_with_pseudonyms += bool(case.replaced) and case.id in passed_before
    (failed, passed), (other_failed, other_passed) = table = [
        [counts[replaced, True], counts[replaced, False]] for replaced in (True, False)
    ]
    others = other_failed + other_passed
    if failed < _FEWEST_FAILURES or (others and failed / (failed + passed) <= other_failed / others):
        return []
    if not others and 2 * passed_with_pseudonyms > failed + passed:
        return []
    if failed < 0.9 * (failed + passed) or other_failed > other_passed:
        from scipy.stats import fisher_exact

        if not others or fisher_exact(table, alternative="greater").pvalue > _ALPHA:
            return []
    message = (
        f"{failed:,} of the {failed + passed:,} cases whose personal values were replaced failed"
        + (f", against {other_failed:,} of the {others:,} others" if others else "")
        + ". A target that looks people up cannot find a pseudonym. If it is your own system, set "
        "`real_values: true` on the tier."
    )
    return [Finding(name="failures_on_pseudonyms", passed=False, blocking=False, message=message)]
