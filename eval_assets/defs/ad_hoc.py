"""The job for runs that are not a tier's own, such as one on another dataset. It materializes no asset."""

from datetime import date

import dagster as dg
from pydantic import Field

from eval_assets.config import Project
from eval_assets.defs.context import evaluation_in
from eval_assets.defs.failures import clean_errors
from eval_assets.defs.metadata import scorecard_details
from eval_assets.defs.names import Names
from eval_assets.defs.resources import resources_of
from eval_assets.defs.verdict import fail_unless_passed, tag_verdict
from eval_assets.errors import BadInput

JOB = "evaluate_ad_hoc"
_OP = "evaluate"


class AdHoc(dg.Config):
    """Which tier's rules to use. The options of the launch are under `resources`."""

    tier: str = "prime"
    day: str | None = Field(default=None, description="For a tier from production: YYYY-MM-DD, by default yesterday.")


def op_config(project: Project, tier: str, day: date | None) -> dict[str, object]:
    """The part of the run config that says what to evaluate."""
    return {"ops": {Names.of(project)(_OP): {"config": {"tier": tier, "day": day and day.isoformat()}}}}


def ad_hoc_job(project: Project) -> dg.JobDefinition:
    names, resources = Names.of(project), resources_of(project)

    @dg.op(name=names(_OP), required_resource_keys=set(resources), out=dg.Out(dg.Nothing))
    def evaluate(context: dg.OpExecutionContext, config: AdHoc) -> None:
        with clean_errors(context):
            evaluation = evaluation_in(
                context, names, config.tier, date.fromisoformat(config.day) if config.day else None
            )
            if not evaluation.is_ad_hoc():
                raise BadInput(f"with these options the run is the tier's own. Launch the job {names(config.tier)}.")
            launch = evaluation.launch
            if not launch.options.regrade:
                evaluation.dataset()
                evaluation.trials()
            evaluation.grades()
            card, _ = evaluation.scorecard()
            tag_verdict(context, card)
            context.log_event(dg.AssetObservation(names.key("ad_hoc_run"), metadata=scorecard_details(launch, card)))
        fail_unless_passed(context, card)

    @dg.job(
        name=names(JOB),
        executor_def=dg.in_process_executor,
        description="Evaluates another dataset, target or baseline by a tier's rules, and leaves its assets alone.",
    )
    def job() -> None:
        evaluate()

    return job
