"""The factory that builds one tier's chain: dataset, trials, grades, scorecard and, for a release, approval."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from eval_assets.config import Tier
from eval_assets.defs import lineage, metadata
from eval_assets.defs.context import RUN_ID_TAG, day_of, launch_id, own_run_id
from eval_assets.defs.failures import clean_errors, fail_run
from eval_assets.defs.metadata import check_result, selected
from eval_assets.defs.resources import OPTIONS, PROJECT, project_and_options
from eval_assets.defs.workers.coordinator import CeleryWorkers
from eval_assets.evaluation import Evaluation
from eval_assets.steps.launch import Launch

VERDICT_TAG = "verdict"
Recorded = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]


def tier_assets(tier: Tier, days: dg.DailyPartitionsDefinition) -> list[dg.AssetsDefinition]:
    described: dict[str, dict[str, Any]] = {
        step: arguments | {"required_resource_keys": {PROJECT, OPTIONS}}
        for step, arguments in lineage.describe(tier, days).items()
    }

    def evaluation_of(context: dg.AssetExecutionContext) -> Evaluation:
        project, options = project_and_options(context)
        launch = Launch(project, tier.name, options, day_of(context))
        workers = CeleryWorkers(launch) if launch.on_workers else None
        return Evaluation(launch, launch_id(context), own_run_id(context, options, tier.name), workers)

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
            run = evaluation.trials()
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
            tags = {RUN_ID_TAG: card.eval_run_id, **context.run.tags, VERDICT_TAG: card.verdict}
            context.instance.add_run_tags(context.run.run_id, {key: tags[key] for key in (RUN_ID_TAG, VERDICT_TAG)})
            checks = [key.name for key in context.selected_asset_check_keys]
            recorded = metadata.of_scorecard(evaluation.launch, card, checks, note)
        yield from selected(context, recorded)
        # Failed checks alone would leave the Dagster run green. By now every result and report is stored.
        if card.verdict != "pass":
            lines = [f"The verdict of run {card.eval_run_id} is {card.verdict}."]
            lines += [f"{gate.name}: {gate.reason}" for gate in card.gates if gate.verdict != "pass"]
            fail_run(context, lines)

    if not tier.spec.approval:
        return [dataset, trials, grades, scorecard]

    @dg.multi_asset(**described["approval"])
    def approval(context: dg.AssetExecutionContext) -> Recorded:
        with clean_errors(context):
            run, why_not = evaluation_of(context).approval()
        if why_not:
            context.log_event(dg.AssetObservation(context.asset_key, metadata={"note": f"No approval: {why_not}."}))
        else:
            yield metadata.of_approval(run)

    return [dataset, trials, grades, scorecard, approval]
