"""Fills in what the stored outcomes of format 1 lack, so that the reports of an older run are whole."""

from collections.abc import Collection

from eval_assets.model import ReadableResults
from eval_assets.model.outcomes import FAILED, PASSED, UNGRADED, Outcomes, TrialOutcome
from eval_assets.model.results import GradedTrial


def with_variants(outcomes: Outcomes, results: ReadableResults, informing: Collection[tuple[str, str]]) -> Outcomes:
    """Format 1 kept neither the outcomes of variants nor a skill's `threshold`, so the gating grades must decide.

    `informing` holds the skill and the name of each grader that only informs.
    """

    def outcome(skill: str, graded: GradedTrial) -> TrialOutcome:
        if graded.trial.status != "completed":
            return TrialOutcome(graded.trial.status)
        found = {each.status for each in graded.grades if each.skill == skill and (skill, each.grader) not in informing}
        return FAILED if "failed" in found else PASSED if found == {"passed"} else UNGRADED

    variants = {
        skill: {
            case.id: tuple(outcome(skill, graded) for graded in results.by_case[case.id])
            for case in results.cases
            if case.variant and case.variant.of in originals
        }
        for skill, originals in outcomes.results.items()
    }
    return outcomes.model_copy(update={"variants": variants})
