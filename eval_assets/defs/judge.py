"""The labels, the validation of the judge that rests on them, and its job and schedule."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import dagster as dg

from eval_assets.config import Project
from eval_assets.defs.failures import clean_errors, fail_run
from eval_assets.defs.names import Names
from eval_assets.defs.resources import project_and_options, resources_of
from eval_assets.defs.schedules import schedule
from eval_assets.judge import label_store
from eval_assets.judge.validation import FILE, ValidationReport, labels_version
from eval_assets.model import digest
from eval_assets.steps.judge_setup import judge_version, validate_judge
from eval_assets.store import Store

JOB = "judge_validation"

_CHECK = "judge_is_validated"


def judge_definitions(project: Project) -> dg.Definitions:
    if not any(tier.uses_judge for tier in project.tiers.values()):
        return dg.Definitions()
    names = Names.of(project)
    given = dg.AssetSpec(
        names.key("labels"),
        group_name=names("judge"),
        kinds={"sql"},
        description="One row a labeller's answer on one item. `eval-assets label` and `labels import` write them.",
    )

    @dg.asset(
        key=names.judge_validation,
        deps=[names.key("labels")],
        group_name=names("judge"),
        kinds={"python"},
        code_version=judge_version(project)[:12],
        check_specs=[dg.AssetCheckSpec(_CHECK, asset=names.judge_validation)],
        output_required=False,
        required_resource_keys=set(resources_of(project)),
        description="One row a judge grader: how its model, prompt and rubric did against the labels and the probes.",
    )
    def judge_validation(
        context: dg.AssetExecutionContext,
    ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        with clean_errors(context):
            current, options = project_and_options(context, names)
            context.log_event(_observed(given.key, current.store))
            # A scheduled run skips the cache, to notice a model that has changed under the same name. A run
            # from the sensor uses the cache, and so pays only for the labels and prompts that have changed.
            fresh = options.fresh or (options.unattended and "dagster/sensor_name" not in context.run.tags)
            found = validate_judge(current, fresh=fresh, unattended=options.unattended)
            if options.out:
                (current.root / options.out / FILE).write_text(found.model_dump_json(indent=2), encoding="utf-8")
        measured = [each.measured for each in found.graders.values()]
        if any(measured):
            figures = [each.validation.model_dump() for each in found.graders.values()]
            yield dg.MaterializeResult(metadata=_metadata(found), data_version=dg.DataVersion(digest(figures)))
        yield dg.AssetCheckResult(
            check_name=_CHECK,
            passed=found.status == "validated",
            severity=dg.AssetCheckSeverity.ERROR if found.status == "failed" else dg.AssetCheckSeverity.WARN,
            description="\n".join(found.sentences()),
        )
        # A project that has too few labels so far needs no alert each week.
        if found.status == "failed" or not all(measured):
            fail_run(context, found.sentences())

    automation = project.file.automation
    return dg.Definitions(
        assets=[given, judge_validation],
        jobs=[dg.define_asset_job(names(JOB), [judge_validation], executor_def=dg.in_process_executor)],
        schedules=[schedule(project, JOB, automation.judge_schedule, daily=False, on="schedules" in automation.start)],
    )


def _observed(key: dg.AssetKey, store: Store) -> dg.AssetObservation:
    makers = Counter(label.made_by for label in label_store.load(store))
    counts = {"dagster/row_count": makers.total(), "by people": makers["person"], "by models": makers["model"]}
    return dg.AssetObservation(key, metadata=counts, tags={"dagster/data_version": labels_version(store)})


def _metadata(found: ValidationReport) -> dict[str, Any]:
    numbers: dict[str, Any] = {"calls": found.calls, "cost (USD)": found.spent_usd}
    for name, result in found.graders.items():
        if result.measured:
            for figure, value in result.validation.model_dump(exclude={"status", "reason"}).items():
                title = f"{name} {figure.replace('_', ' ')}"
                numbers |= (
                    {title: value["value"], f"{title} n": value["n"]} if isinstance(value, dict) else {title: value}
                )
    known = {name: value for name, value in numbers.items() if value is not None}
    return {"status": found.status, "result": "\n".join(found.sentences()), **known}
