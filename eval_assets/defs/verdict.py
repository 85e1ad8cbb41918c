"""Shows a verdict on the Dagster run that reached it."""

from eval_assets.defs.context import RUN_ID_TAG, StepContext
from eval_assets.defs.failures import fail_run
from eval_assets.model.scorecard import Scorecard

VERDICT_TAG = "verdict"


def tag_verdict(context: StepContext, card: Scorecard) -> None:
    """A run id that the launch was given stays as it is, because a retry reads it again."""
    run_id = context.run.tags.get(RUN_ID_TAG, card.eval_run_id)
    context.instance.add_run_tags(context.run.run_id, {RUN_ID_TAG: run_id, VERDICT_TAG: card.verdict})


def fail_unless_passed(context: StepContext, card: Scorecard) -> None:
    """Failed checks alone would leave the Dagster run green. Call this once every result and report is stored."""
    if card.verdict != "pass":
        lines = [f"The verdict of {card.run.tier} run {card.eval_run_id} is {card.verdict}."]
        lines += [f"{gate.name}: {gate.reason}" for gate in card.gates if gate.verdict != "pass"]
        fail_run(context, lines)
