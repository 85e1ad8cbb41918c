"""The factory that builds one tier's chain: dataset, trials, grades, scorecard and, for a release, approval."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from eval_assets.config import Project, Tier
from eval_assets.defs import lineage, metadata
from eval_assets.defs.shards import do_step, wait_for_workers
from eval_assets.defs.steps import (
    RUN_ID_TAG,
    SOURCE_TAG,
    VERDICT_TAG,
    check_result,
    clean_errors,
    fail_run,
    launch_of,
    own_run_id,
    selected,
    upstream,
)
from eval_assets.model import Finding, Run
from eval_assets.runner.approval import approve
from eval_assets.runner.begin import begin_run, rescored
from eval_assets.runner.dataset import build_dataset
from eval_assets.runner.finish import finish
from eval_assets.runner.launch import Launch
from eval_assets.runner.repeats import compare_with_baseline
from eval_assets.store import runs
from eval_assets.store.datasets import Version

Recorded = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]


def tier_assets(project: Project, tier: Tier, days: dg.DailyPartitionsDefinition) -> list[dg.AssetsDefinition]:
    config, name = project.path, tier.name
    described = lineage.describe(tier, days)

    def stored_run(context: dg.AssetExecutionContext, launch: Launch, step: str) -> tuple[Run, dict[str, Any]]:
        """The run that the step before recorded, and that record if it was made in this launch."""
        if step == "trials" and (source := context.run.tags.get(SOURCE_TAG)):
            return runs.get(launch.store, source), {}
        record, here = upstream(context, dg.AssetKey([name, step]))
        return runs.get(launch.store, record[RUN_ID_TAG]), record if here else {}

    @dg.multi_asset(**described["dataset"])
    def dataset(context: dg.AssetExecutionContext) -> Recorded:
        with clean_errors(context):
            launch = launch_of(context, config, name)
            version = build_dataset(launch)
            checks = [key.name for key in context.selected_asset_check_keys]
            recorded: dg.MaterializeResult[None] = dg.MaterializeResult(
                metadata=metadata.of_dataset(launch, version),
                data_version=dg.DataVersion(version.digest),
                check_results=[check_result(finding) for finding in version.findings if finding.name in checks],
            )
        yield from selected(context, recorded)

    @dg.multi_asset(**described["trials"])
    def trials(context: dg.AssetExecutionContext) -> Recorded:
        with clean_errors(context):
            launch, eval_run_id = launch_of(context, config, name), own_run_id(context, name)
            record, _ = upstream(context, dg.AssetKey([name, "dataset"]))
            findings = tuple(Finding(**finding) for finding in record["findings"])
            version = Version(digest=record["digest"], name=record["dataset"], findings=findings)
            if launch.on_workers:  # before there is a run to leave unfinished, and before its time starts
                wait_for_workers(launch.store)
            with launch.store.hold(eval_run_id):
                run = begin_run(launch, eval_run_id, version)
                deadline = launch.tier.limits.deadline()
                do_step(launch, run, "trials", deadline)
        yield metadata.of_trials(launch, run, deadline)

    @dg.multi_asset(**described["grades"])
    def grades(context: dg.AssetExecutionContext) -> Recorded:
        with clean_errors(context):
            launch = launch_of(context, config, name)
            earlier, record = stored_run(context, launch, "trials")
            run = rescored(launch, earlier, own_run_id(context, name), may_grade=True)
            deadline = record.get("deadline") or launch.tier.limits.deadline()
            with launch.store.hold(run.eval_run_id):
                do_step(launch, run, "grades", deadline)
                compare_with_baseline(launch, run, deadline, call_target=bool(record))
        yield metadata.of_grades(launch, run, live=bool(record))

    @dg.multi_asset(**described["scorecard"])
    def scorecard(context: dg.AssetExecutionContext) -> Recorded:
        with clean_errors(context):
            launch = launch_of(context, config, name)
            earlier, record = stored_run(context, launch, "grades")
            run = rescored(launch, earlier, own_run_id(context, name), may_grade=False)
            with launch.store.hold(run.eval_run_id):
                card, note = finish(launch, run, live=bool(record.get("live")))
            context.instance.add_run_tags(context.run.run_id, {VERDICT_TAG: card.verdict})
            checks = [key.name for key in context.selected_asset_check_keys]
            recorded = metadata.of_scorecard(launch, card, checks, note)
        yield from selected(context, recorded)
        # Failed checks alone would leave the Dagster run green. By now every result and report is stored.
        if card.verdict != "pass":
            lines = [f"The verdict of run {run.eval_run_id} is {card.verdict}."]
            lines += [f"{gate.name}: {gate.reason}" for gate in card.gates if gate.verdict != "pass"]
            fail_run(context, lines)

    if not tier.spec.approval:
        return [dataset, trials, grades, scorecard]

    @dg.multi_asset(**described["approval"])
    def approval(context: dg.AssetExecutionContext) -> Recorded:
        with clean_errors(context):
            launch = launch_of(context, config, name)
            run, _ = stored_run(context, launch, "scorecard")
            why_not = approve(launch, run)
        if why_not:
            context.log_event(dg.AssetObservation(context.asset_key, metadata={"note": f"No approval: {why_not}."}))
        else:
            yield metadata.of_approval(run)

    return [dataset, trials, grades, scorecard, approval]
