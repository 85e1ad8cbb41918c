"""The factory that builds one tier's chain: dataset, trials, grades, scorecard and, for a release, approval."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from eval_assets.config import Project, Tier
from eval_assets.defs import ad_hoc, approval, lineage, metadata
from eval_assets.defs.context import day_of, evaluation_in
from eval_assets.defs.failures import clean_errors
from eval_assets.defs.metadata import check_result, selected
from eval_assets.defs.names import Names
from eval_assets.defs.resources import resources_of
from eval_assets.defs.verdict import fail_unless_passed, tag_verdict
from eval_assets.errors import BadInput
from eval_assets.evaluation import Evaluation
from eval_assets.model import Run

Recorded = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]


def tier_assets(project: Project, tier: Tier, days: dg.DailyPartitionsDefinition) -> list[dg.AssetsDefinition]:
    names = Names.of(project)
    described: dict[str, dict[str, Any]] = {
        step: arguments | {"required_resource_keys": set(resources_of(project))}
        for step, arguments in lineage.describe(tier, names, days).items()
    }

    def evaluation_of(context: dg.AssetExecutionContext) -> Evaluation:
        evaluation = evaluation_in(context, names, tier.name, day_of(context))
        if evaluation.is_ad_hoc():
            raise BadInput(
                f"these options make the run ad hoc, and the assets of {tier.name} show only the tier's own runs. "
                f"Launch the job {names(ad_hoc.JOB)} with them."
            )
        return evaluation

    def show_not_approved(context: dg.AssetExecutionContext, evaluation: Evaluation, run: Run, why: str) -> None:
        key = names.key(tier.name, "approval")
        approval.withdraw_if_due(context.instance, key, evaluation.launch.store, tier.name)
        context.log_event(approval.run_gave_none(key, evaluation.launch.store, run, why))

    @dg.multi_asset(**described["dataset"])
    def dataset(context: dg.AssetExecutionContext) -> Recorded:
        with clean_errors(context):
            evaluation = evaluation_of(context)
            version = evaluation.dataset()
            checks = [key.name for key in context.selected_asset_check_keys]
            recorded: dg.MaterializeResult[None] = dg.MaterializeResult(
                metadata=metadata.of_dataset(evaluation.launch, version),
                data_version=dg.DataVersion(version.digest),
                check_results=[check_result(finding) for finding in version.findings if finding.name in checks],
            )
        yield from selected(context, recorded)

    @dg.multi_asset(**described["trials"])
    def trials(context: dg.AssetExecutionContext) -> Recorded:
        with clean_errors(context):
            evaluation = evaluation_of(context)
            chosen = context.run.asset_selection
            run = evaluation.trials(grades_follow=not chosen or names.key(tier.name, "grades") in chosen)
        yield metadata.of_trials(evaluation.launch, run)

    @dg.multi_asset(**described["grades"])
    def grades(context: dg.AssetExecutionContext) -> Recorded:
        with clean_errors(context):
            evaluation = evaluation_of(context)
            run = evaluation.grades()
        yield metadata.of_grades(evaluation.launch, run)

    @dg.multi_asset(**described["scorecard"])
    def scorecard(context: dg.AssetExecutionContext) -> Recorded:
        with clean_errors(context):
            evaluation = evaluation_of(context)
            card, note = evaluation.scorecard()
            tag_verdict(context, card)
            checks = [key.name for key in context.selected_asset_check_keys]
            recorded = metadata.of_scorecard(evaluation.launch, card, checks, note)
            if tier.spec.approval and card.verdict != "pass":  # the approval step is not going to run
                failed = ", ".join(gate.name for gate in card.gates if gate.verdict != "pass")
                why = f"the verdict of run {card.eval_run_id} is {card.verdict}, because of {failed}"
                show_not_approved(context, evaluation, card.run, why)
        if (day := day_of(context)) and card.verdict != "pass":
            # Dagster paints every materialized partition green, so a night that did not pass is only observed. The
            # asset's page and its plots show materializations alone, so they get one that names no partition.
            key, shown = names.key(tier.name, "scorecard"), {"night": day.isoformat(), **(recorded.metadata or {})}
            context.log_event(dg.AssetMaterialization(key, metadata=shown))
            context.log_event(dg.AssetObservation(key, partition=day.isoformat(), metadata=shown))
            yield from recorded.check_results
        else:
            yield from selected(context, recorded)
        fail_unless_passed(context, card)

    if not tier.spec.approval:
        return [dataset, trials, grades, scorecard]

    @dg.multi_asset(**described["approval"])
    def approve(context: dg.AssetExecutionContext) -> Recorded:
        with clean_errors(context):
            evaluation = evaluation_of(context)
            run, why_not = evaluation.approval()
            if why_not:
                show_not_approved(context, evaluation, run, why_not)
        if not why_not:
            yield approval.approved(run)

    return [dataset, trials, grades, scorecard, approve]
