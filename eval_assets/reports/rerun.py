"""How many cases a run with `--failed` shows to be fixed. A case that passes for another reason is named apart."""

from eval_assets.model import Case
from eval_assets.model.outcomes import Outcomes, Tally
from eval_assets.regression.pairing import Pairing, Series
from eval_assets.reports.cases import Casebook
from eval_assets.support.wording import count, some

_STEADY_TRIALS = 5
"""The trials that a flaky case must pass to count as fixed."""

_NOT_PASSING = "Still not passing"
_NOT_MEASURED = "Not measured"
_GRADED_DIFFERENTLY = "No longer failing, but with other labels or graders"
_NEVER_FAILED = "Passing, but not measured before"
_FLAKY = f"Passing, but flaky before (--trials {_STEADY_TRIALS} would tell)"


def now_fixed(book: Casebook) -> str:
    """The closing sentences of a run with `--failed`, and nothing for any other run."""
    selection = book.card.run.selection
    if not (selection and selection.only_failed):
        return ""
    failing, unmeasured = book.not_passed()
    apart = {_NOT_PASSING: failing, _NOT_MEASURED: unmeasured, _GRADED_DIFFERENTLY: [], _FLAKY: [], _NEVER_FAILED: []}
    if book.previous:
        pairing, not_passed = Pairing(book.outcomes, book.previous), {*failing, *unmeasured}
        skills = {skill: found[0] for skill in book.outcomes.results if (found := pairing.counterpart(Series(skill)))}
        for case in book.cases.values():
            if not case.variant and case.id not in not_passed and (doubt := _doubt(book, case, pairing, skills)):
                apart[doubt].append(case.id)
    total = book.card.cases
    fixed = f"{total - sum(map(len, apart.values())):,} of the {count(total, 'case')}"
    rest = "".join(f" {why}: {some(ids)}." for why, ids in apart.items() if ids)
    return f"Now fixed: {fixed} that did not pass in run {selection.previous_run}.{rest}"


def _doubt(book: Casebook, case: Case, pairing: Pairing, earlier_skills: dict[str, str]) -> str | None:
    """`earlier_skills` has the earlier name of each skill that is still graded in the same way."""
    now, earlier, earlier_id = pairing.now, pairing.baseline, pairing.same_cases.get(case.id)
    if earlier_id is None:
        return _GRADED_DIFFERENTLY
    own = {earlier_skills.get(skill) for skill, cases in now.results.items() if case.id in cases}
    before = _tallies(earlier, [earlier_id, *(variant.id for variant in book.variants.get(case.id, ()))])
    if any(skill not in own and not tally.all_passed for skill, tally in before):
        return _GRADED_DIFFERENTLY
    if not any(tally.failed_or_crashed for _, tally in before):
        return _NEVER_FAILED
    is_steady = all(tally.passed >= _STEADY_TRIALS and tally.all_passed for _, tally in _tallies(now, [case.id]))
    return _FLAKY if not is_steady and any(tally.is_flaky for _, tally in before) else None


def _tallies(outcomes: Outcomes, case_ids: list[str]) -> list[tuple[str, Tally]]:
    """A skill's name and a tally, for each of these cases in each skill that applies to it."""
    by_skill = [*outcomes.results.items(), *(outcomes.variants or {}).items()]
    return [(skill, Tally.of(cases[case])) for skill, cases in by_skill for case in case_ids if case in cases]
