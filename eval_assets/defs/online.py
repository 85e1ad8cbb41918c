"""The daily assets over production's traffic, each with its job and schedule."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from eval_assets.config import Project
from eval_assets.defs.context import day_of, own_run_id
from eval_assets.defs.failures import clean_errors, fail_run
from eval_assets.defs.lineage import check_spec, code_version
from eval_assets.defs.metadata import check_result, selected
from eval_assets.defs.names import Names
from eval_assets.defs.resources import project_and_options, resources_of
from eval_assets.defs.schedules import freshness, schedule
from eval_assets.model import digest
from eval_assets.online import report_tables as reports
from eval_assets.online.daily_reports import DailyReport
from eval_assets.steps.analysis import REPORTS, Analysis, AnalysisName, monitored, version

_DESCRIPTIONS: dict[AnalysisName, str] = {
    "monitor": "One report a day: graders on a sample, errors, feedback, latency, cost and drift.",
    "shadow": "One row a real input, with production's answer beside the candidate's, which is served to nobody. "
    "Materializing it calls the candidate.",
    "experiment": "One row an arm of the A/B test, over the days that end with the partition's.",
    "failure_patterns": "One row a tool error that recurs in the day's traces, and a count of how the traces ended.",
}
_CHECKS: dict[AnalysisName, tuple[str, ...]] = {
    "shadow": ("traffic", "promotion"),
    "experiment": ("traffic", "split", "outcomes", "crossover", "effect"),
    "failure_patterns": ("traffic",),
}


def job_name(kind: AnalysisName) -> str:
    """With a prefix, since a tier's job has the tier's name, which may be `shadow`."""
    return f"production_{kind}"


def online_definitions(project: Project, days: dg.DailyPartitionsDefinition) -> dg.Definitions:
    assets = {job_name(kind): _asset(project, kind, days) for kind in REPORTS if project.has(kind)}
    automation = project.file.automation
    on = "schedules" in automation.start
    return dg.Definitions(
        assets=list(assets.values()),
        jobs=[
            dg.define_asset_job(Names.of(project)(job), [asset], executor_def=dg.in_process_executor)
            for job, asset in assets.items()
        ],
        schedules=[schedule(project, job, automation.online_schedule, daily=True, on=on) for job in assets],
    )


def _asset(project: Project, kind: AnalysisName, days: dg.DailyPartitionsDefinition) -> dg.AssetsDefinition:
    names = Names.of(project)
    key, spec = names.key("production", kind), getattr(project.file, kind)
    days_before = spec.trailing_days if kind == "monitor" else spec.days - 1 if kind == "experiment" else 0
    window = dg.TimeWindowPartitionMapping(start_offset=-days_before)
    described = dg.AssetSpec(
        key,
        deps=[dg.AssetDep(names.traffic, partition_mapping=window)],
        group_name=names("production"),
        kinds={"python"},
        description=_DESCRIPTIONS[kind],
        partitions_def=days,
        code_version=code_version(lambda: version(project, kind)),
        freshness_policy=freshness(project.file.automation.online_schedule, project.file.timezone),
    )
    checks = [check_spec(name, key, days) for name in _CHECKS.get(kind) or monitored(project).checks]

    @dg.multi_asset(
        name=names(f"production__{kind}"),
        specs=[described],
        check_specs=checks,
        can_subset=True,
        required_resource_keys=set(resources_of(project)),
    )
    def analyse(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        with clean_errors(context):
            (current, options), day = project_and_options(context, names), day_of(context)
            assert day
            run_id = own_run_id(context, options, "production")
            report = Analysis(current, current.store, day, run_id, options.unattended).run(kind)
            context.instance.add_run_tags(context.run.run_id, {kind: report.verdict})
            wanted = [check.name for check in context.selected_asset_check_keys]
            recorded: dg.MaterializeResult[None] = dg.MaterializeResult(
                metadata=_metadata(report, reports.command(report, day)),
                data_version=dg.DataVersion(digest(report.model_dump(mode="json"))),
                check_results=[check_result(finding) for finding in report.findings if finding.name in wanted],
            )
        yield from selected(context, recorded)
        # Failed checks alone would leave the Dagster run green. By now the report is stored.
        if report.alerts:
            lines = [f"{finding.name}: {finding.message}" for finding in report.alerts]
            fail_run(context, [f"The verdict of production/{kind} for {day} is {report.verdict}.", *lines])

    return analyse


def _metadata(report: DailyReport, command: str) -> dict[str, Any]:
    tables = {
        table.title.lower(): dg.MetadataValue.table(
            [dg.TableRecord(dict(zip(table.columns, (cell.text for cell in row), strict=True))) for row in table.rows]
        )
        for table in reports.tables(report)
        if table.rows
    }
    return {"verdict": report.verdict, "full report": command, **tables, **reports.numbers(report)}
