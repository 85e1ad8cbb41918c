"""How a tier's assets appear in the UI: dependencies, code versions, checks, descriptions, columns and freshness."""

import warnings
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import dagster as dg

from eval_assets import cases
from eval_assets.config import Project, Tier
from eval_assets.defs.names import Names
from eval_assets.defs.partitions import daily_partitions
from eval_assets.defs.schedules import freshness
from eval_assets.errors import BadInput
from eval_assets.model import digest
from eval_assets.production import sampling
from eval_assets.support.limits import MAX_FILE_BYTES
from eval_assets.support.source_files import file_digest

# By step, then by column: its type, its meaning, and the `step.column`s that it comes from.
_COLUMNS: dict[str, dict[str, tuple[str, str, str]]] = {
    "dataset": {
        "id": ("text", "Given, or derived from the content.", "traffic.id"),
        "input": ("json", "What the target gets.", "traffic.input"),
        "expected": ("json", "The label, which the target never sees.", "traffic.expected"),
        "tenant": ("text", "For slices.", "traffic.tenant"),
        "source": ("text", "The file and line, or the production row.", "traffic.id"),
    },
    "trials": {
        "case_id": ("text", "The case.", "dataset.id"),
        "trial": ("int", "From 0.", ""),
        "status": ("text", "completed, crashed or unreached.", ""),
        "output": ("json", "What the target answered.", "dataset.input"),
        "latency": ("float", "Seconds of the successful attempt.", ""),
        "usage": ("json", "Tokens and dollars; null is unknown.", ""),
    },
    "grades": {
        "case_id": ("text", "The case.", "trials.case_id"),
        "skill": ("text", "The skill that the grader counts in.", ""),
        "grader": ("text", "Its name within the skill.", ""),
        "status": ("text", "passed, failed or ungraded.", "trials.output dataset.expected"),
        "score": ("float", "From 0 to 1.", "trials.output dataset.expected"),
    },
    "scorecard": {
        "verdict": ("text", "pass, fail or inconclusive: the worst of the gates.", "grades.status trials.status"),
        "skills": (
            "json",
            "Each score with its denominator and interval.",
            "grades.status grades.score dataset.tenant",
        ),
        "latency": ("json", "p50, p95 and p99.", "trials.latency"),
        "cost": ("json", "Tokens and dollars.", "trials.usage"),
    },
    "approval": {
        "commit": ("text", "The commit that was evaluated.", "scorecard.verdict"),
        "dataset_digest": ("text", "The dataset version that it passed.", "dataset.id"),
        "config_digest": ("text", "The graders and gates that it passed.", ""),
    },
}
_GATE = "A gate. An error means that it failed, and a warning that it could not be decided."
_DESCRIPTIONS = {
    "dataset": "One row a case. Each version is stored by digest.",
    "trials": "One row for each attempt of the target at a case. Materializing it calls the target.",
    "grades": "One row for each grader's decision on a trial. With the scorecard alone, it regrades stored trials.",
    "scorecard": "The verdict of one run, with a check for each gate.",
    "approval": "Materializes only when a commit is approved for release, and is emptied if that is withdrawn.",
}


def describe(tier: Tier, names: Names, days: dg.DailyPartitionsDefinition) -> dict[str, dict[str, Any]]:
    """The arguments of `@multi_asset` for each step."""
    keys = {step: names.key(tier.name, step) for step in _COLUMNS}
    sampled = tier.spec.from_production
    partitions = days if sampled else None
    sources = keys | ({"traffic": names.traffic} if sampled else {})
    window = dg.TimeWindowPartitionMapping(start_offset=1 - sampled.days if sampled else 0)
    dataset_checks = sampling.CHECKS | {"rows_readable": False} if sampled else cases.CHECKS
    own: dict[str, dict[str, Any]] = {
        "dataset": {
            "deps": [dg.AssetDep(names.traffic, partition_mapping=window)] if sampled else [],
            "code_version": code_version(lambda: dataset_version(tier)),
            "kinds": {"sql", "greatexpectations"} if sampled else {"greatexpectations"},
            "check_specs": [
                check_spec(name, keys["dataset"], partitions, blocking=blocking)
                for name, blocking in dataset_checks.items()
            ]
            + [
                check_spec(
                    each.check_name, keys["dataset"], partitions, blocking=each.blocks, description=each.description
                )
                for each in tier.spec.expectations
            ],
        },
        "trials": {
            "deps": [keys["dataset"]],
            "code_version": code_version(lambda: digest([tier.target.digest(), tier.spec.trials])),
        },
        "grades": {
            "deps": [keys["trials"], *([names.judge_validation] if tier.uses_judge else [])],
            "code_version": code_version(tier.rules.digest),
        },
        "scorecard": {
            "deps": [keys["grades"]],
            "code_version": code_version(tier.digest),
            "check_specs": [
                check_spec(name, keys["scorecard"], partitions, description=_GATE) for name in tier.rules.gate_names()
            ],
            "freshness_policy": freshness(tier.spec.schedule, days.timezone) if tier.spec.schedule else None,
        },
        "approval": {"deps": [keys["scorecard"]], "kinds": {"git"}},
    }
    described = {}
    for step, arguments in own.items():
        checks = arguments.pop("check_specs", [])
        spec = dg.AssetSpec(
            keys[step],
            group_name=names(tier.name),
            description=_DESCRIPTIONS[step],
            partitions_def=partitions,
            metadata=_columns(_COLUMNS[step], sources),
            skippable=step == "approval",
            kinds=arguments.pop("kinds", {"python"}),
            **arguments,
        )
        # Only a subsettable asset can run its checks alone, or leave out those of another kind of dataset.
        described[step] = {
            "name": names(f"{tier.name}__{step}"),
            "specs": [spec],
            "check_specs": checks,
            "can_subset": bool(checks),
        }
    return described


def check_spec(
    name: str, asset: dg.AssetKey, days: dg.DailyPartitionsDefinition | None, **options: Any
) -> dg.AssetCheckSpec:
    """A check of a daily asset has a result for each day, so that an older night cannot stand in for last night."""
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return dg.AssetCheckSpec(name, asset=asset, partitions_def=days, **options)


def dataset_version(tier: Tier) -> str:
    """Changes with the dataset's file, or with how it is read or sampled."""
    how = tier.spec.model_dump(mode="json", include={"from_production", "variants", "min_cases"})
    if tier.spec.expectations:
        how |= tier.spec.model_dump(mode="json", include={"expectations"})
    readable = tier.dataset if tier.dataset and tier.dataset.stat().st_size <= MAX_FILE_BYTES else None
    return digest([how, tier.columns, readable and file_digest(readable)])


def traffic_asset(project: Project, days: dg.DailyPartitionsDefinition) -> dg.AssetSpec:
    production = project.file.production
    windows = [tier.spec.from_production.days for tier in project.tiers.values() if tier.spec.from_production]
    first_day = days.start.date() - timedelta(days=max(windows, default=0))  # the first partition's window exists too
    mapped = production.mapped if production else {}
    names = dict.fromkeys(name.partition(".")[0] for name in ("id", "time", "input", *mapped))
    columns = [
        dg.TableColumn(name, "", ", ".join(mapped[key] for key in mapped if key.partition(".")[0] == name))
        for name in names
    ]
    return dg.AssetSpec(
        Names.of(project).traffic,
        deps=[dg.AssetKey.from_user_string(production.asset)] if production and production.asset else [],
        group_name=Names.of(project)("production"),
        kinds={"sql"},
        partitions_def=daily_partitions(project, first_day),
        description="One row a request that production handled. It is read by time window, never copied or written to.",
        metadata={
            "source": production.describe() if production else "not set in this environment",
            "dagster/column_schema": dg.TableSchema(columns),
        },
    )


def code_version(compute: Callable[[], str]) -> str | None:
    """A missing file or variable is reported by the run that needs it, and must not take the whole graph down."""
    try:
        return compute()[:12]
    except (BadInput, OSError):
        return None


def _columns(columns: dict[str, tuple[str, str, str]], sources: dict[str, dg.AssetKey]) -> dict[str, Any]:
    origins = {
        name: [
            dg.TableColumnDep(sources[step], column)
            for step, _, column in (each.partition(".") for each in made_from.split())
            if step in sources
        ]
        for name, (_, _, made_from) in columns.items()
    }
    return {
        "dagster/column_schema": dg.TableSchema([dg.TableColumn(name, *rest[:2]) for name, rest in columns.items()]),
        "dagster/column_lineage": dg.TableColumnLineage({name: deps for name, deps in origins.items() if deps}),
    }
