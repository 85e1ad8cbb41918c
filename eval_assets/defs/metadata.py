"""What each asset of a tier records in Dagster. Numbers plot over time; no case text goes in."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from eval_assets.defs.context import RUN_ID_TAG
from eval_assets.model import Finding, Grade, Run, Trial, digest
from eval_assets.model.scorecard import Gate, Scorecard
from eval_assets.reports import dashboard, plotted_numbers
from eval_assets.steps.launch import Launch
from eval_assets.store import datasets, results
from eval_assets.store.datasets import DatasetVersion

_NOTHING_TO_FAIL = {
    "checks": "No case has checks of its own.",
    "must_pass": "No case is marked must_pass.",
    "safety": "No grader is a matter of safety.",
    "measured": "No trial was left both unreached and uncounted.",
}


def of_dataset(launch: Launch, version: DatasetVersion) -> dict[str, Any]:
    cases = [case for case in datasets.load(launch.store, version.digest) if not case.variant]
    return {
        "dataset": version.name,
        "digest": version.digest,
        "dagster/row_count": len(cases),
        "labelled cases": sum(case.expected is not None for case in cases),
    }


def of_trials(launch: Launch, run: Run) -> dg.MaterializeResult[None]:
    planned = len(datasets.load(launch.store, run.dataset_digest)) * run.trials
    stored = results.count(launch.store, run, Trial)
    counts = {"planned": planned, "completed": stored["completed"], "crashed": stored["crashed"]}
    counts["unreached"] = planned - counts["completed"] - counts["crashed"]
    return _recorded(run, counts, {"target": run.target})


def of_grades(launch: Launch, run: Run) -> dg.MaterializeResult[None]:
    counts = results.count(launch.store, run, Grade)
    return _recorded(run, {status: counts[status] for status in ("passed", "failed", "ungraded")}, {})


def of_scorecard(
    launch: Launch, card: Scorecard, checks: Sequence[str], note: str | None
) -> dg.MaterializeResult[None]:
    numbers = {"cases": card.cases, **plotted_numbers(card)}
    gates = {gate.name: gate for gate in card.gates}
    details = {
        "verdict": card.verdict,
        "gates": dg.MetadataValue.table(
            [dg.TableRecord({"gate": gate.name, "verdict": gate.verdict, "reason": gate.reason}) for gate in card.gates]
        ),
        "scorecard": dg.MetadataValue.md(dashboard(card)),
        "report": dg.MetadataValue.path(launch.report_folder(card.eval_run_id) / "report.html"),
    }
    return _recorded(
        card.run,
        numbers,
        details | ({"note": note} if note else {}),
        [_gate_result(gates[name]) if name in gates else _absent_gate(name) for name in checks],
    )


def of_approval(run: Run) -> dg.MaterializeResult[None]:
    approved = {"dataset digest": run.dataset_digest, "config digest": run.config_digest}
    return _recorded(run, {}, {**approved, "note": f"Commit {run.commit} is approved."})


def _gate_result(gate: Gate) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=gate.name,
        passed=gate.verdict == "pass",
        severity=dg.AssetCheckSeverity.WARN if gate.verdict == "inconclusive" else dg.AssetCheckSeverity.ERROR,
        description=f"{gate.verdict}: {gate.reason}",
        metadata={"verdict": gate.verdict, "reason": gate.reason, "cases": ", ".join(gate.cases[:50]) or "none"},
    )


def _absent_gate(name: str) -> dg.AssetCheckResult:
    """Left without a result, a check would show as failed whenever its run is red."""
    if name in _NOTHING_TO_FAIL:
        return dg.AssetCheckResult(check_name=name, passed=True, description=_NOTHING_TO_FAIL[name])
    why = "No baseline to compare with: `eval-assets baseline record` makes one."
    return dg.AssetCheckResult(
        check_name=name,
        passed=False,
        severity=dg.AssetCheckSeverity.WARN,
        description=why if name == "regression" else "This gate has left the config. Reload the definitions.",
    )


def _recorded(
    run: Run, numbers: dict[str, Any], details: dict[str, Any], checks: Sequence[dg.AssetCheckResult] = ()
) -> dg.MaterializeResult[None]:
    commit = {"commit": run.commit + (" (dirty)" if run.dirty else "")} if run.commit else {}
    return dg.MaterializeResult(
        metadata={RUN_ID_TAG: run.eval_run_id, **details, **commit, **numbers},
        data_version=dg.DataVersion(digest([run.eval_run_id, numbers])),
        check_results=checks,
    )


def selected(
    context: dg.AssetExecutionContext, result: dg.MaterializeResult[None]
) -> Sequence[dg.MaterializeResult[None] | dg.AssetCheckResult]:
    """The result or, where the UI asked for the checks alone, those."""
    return [result] if context.selected_asset_keys else result.check_results


def check_result(finding: Finding) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=finding.name,
        passed=finding.passed,
        severity=dg.AssetCheckSeverity.ERROR if finding.blocking else dg.AssetCheckSeverity.WARN,
        description=finding.message,
    )
