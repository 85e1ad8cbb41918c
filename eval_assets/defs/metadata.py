"""What each asset of a tier records in Dagster. Numbers plot over time. No text from production goes in."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import dagster as dg

from eval_assets.defs.context import RUN_ID_TAG
from eval_assets.model import Case, Finding, Grade, Run, Trial, as_text, digest, leaves
from eval_assets.model.scorecard import Gate, Scorecard
from eval_assets.privacy.secrets import scrub
from eval_assets.reports import Report, dashboard, plotted_numbers, worst_cases
from eval_assets.reports.cases import Casebook
from eval_assets.reports.copies import copy_url
from eval_assets.reports.markdown import trouble
from eval_assets.steps.launch import Launch
from eval_assets.store import datasets, results, runs
from eval_assets.store.datasets import DatasetVersion
from eval_assets.support.home import REPORT_PATH
from eval_assets.support.wording import clipped

_MOST_VALUES = 12
_MOST_CASES = 20
_NOTHING_TO_FAIL = {
    "checks": "No case has checks of its own.",
    "must_pass": "No case is marked must_pass.",
    "safety": "No grader is a matter of safety.",
    "measured": "No trial was left both unreached and uncounted.",
}


def of_dataset(launch: Launch, version: DatasetVersion) -> dict[str, Any]:
    every_case = datasets.load(launch.store, version.digest)
    cases = [case for case in every_case if not case.variant]
    make_up = [
        dg.TableRecord({"by": kind, "value": value, "cases": count, "of": len(cases)})
        for kind, counts in _make_up(cases).items()
        for value, count in counts.most_common(_MOST_VALUES)
    ]
    return {
        "dataset": version.name,
        "digest": version.digest,
        "dagster/row_count": len(cases),
        "labelled cases": sum(case.expected is not None for case in cases),
        "variants": len(every_case) - len(cases),
        "cases that must pass": sum(case.must_pass for case in cases),
    } | ({"make-up": dg.MetadataValue.table(make_up)} if make_up else {})


def _make_up(cases: Sequence[Case]) -> dict[str, Counter[str]]:
    """Cases by tenant, tag, stratum and label. A label is counted only if it is a class, and not from production."""
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        if case.stratum is None and case.source_id is None:
            for path, label in leaves(case.expected).items():
                labels[f"expected.{path}".rstrip(".")][clipped(as_text(label), 60)] += 1
    slices: dict[str, Counter[str]] = {
        "stratum": Counter(case.stratum for case in cases if case.stratum),
        "tenant": Counter(case.tenant for case in cases if case.tenant),
        "tag": Counter(tag for case in cases for tag in case.tags),
    }
    return slices | {name: counts for name, counts in labels.items() if 2 * len(counts) <= counts.total()}


def of_trials(launch: Launch, run: Run) -> dg.MaterializeResult[None]:
    planned = len(datasets.load(launch.store, run.dataset_digest)) * run.trials
    stored = results.count(launch.store, run, Trial)
    counts = {"planned": planned, "completed": stored["completed"], "crashed": stored["crashed"]}
    counts["unreached"] = planned - counts["completed"] - counts["crashed"]
    return _recorded(run, counts, {"target": run.target})


def of_grades(launch: Launch, run: Run) -> dg.MaterializeResult[None]:
    counts = results.count(launch.store, run, Grade)
    return _recorded(run, {status: counts[status] for status in ("passed", "failed", "ungraded", *counts)}, {})


def of_scorecard(
    launch: Launch, card: Scorecard, checks: Sequence[str], note: str | None
) -> dg.MaterializeResult[None]:
    numbers = {"cases": card.cases} | {name: _rounded(value) for name, value in plotted_numbers(card).items()}
    gates = {gate.name: gate for gate in card.gates}
    # In a green run a check with no result shows as not evaluated, which is the truth about a missing baseline.
    due = [name for name in checks if name in gates or name in _NOTHING_TO_FAIL or card.verdict != "pass"]
    return _recorded(
        card.run,
        numbers,
        scorecard_details(launch, card) | ({"note": note} if note else {}),
        [_gate_result(gates[name]) if name in gates else _absent_gate(name) for name in due],
    )


def scorecard_details(launch: Launch, card: Scorecard) -> dict[str, Any]:
    """What a person needs to understand the verdict. Cases from production appear without their text."""
    gates = [dg.TableRecord({"gate": gate.name, "verdict": gate.verdict, "reason": gate.reason}) for gate in card.gates]
    failing, url = _failing_cases(launch, card), launch.project.file.reports
    return {
        "verdict": card.verdict,
        "report": dg.MetadataValue.url(f"{REPORT_PATH}/{card.eval_run_id}"),
        "gates": dg.MetadataValue.table(gates),
        **({"failing cases": dg.MetadataValue.table(failing)} if failing else {}),
        "scorecard": dg.MetadataValue.md(dashboard(card)),
        "report files": dg.MetadataValue.path(
            scrub(copy_url(url, card.eval_run_id)) if url else launch.report_folder(card.eval_run_id)
        ),
    }


def _failing_cases(launch: Launch, card: Scorecard) -> list[dg.TableRecord]:
    outcomes = runs.outcomes(launch.store, card.eval_run_id)
    worst = results.load(launch.store, card.run, worst_cases(card, outcomes, _MOST_CASES))
    book, rows = Casebook(Report(card=card, outcomes=outcomes, results=worst)), []
    for case in book.worst(_MOST_CASES)[1]:
        found = trouble(book, case)
        for grader, values in found.faults or [("", {})]:
            sides = {name: values.get(name, "") for name in ("expected", "actual", "reason")}
            rows.append({"case": case.id, "result": found.remarks, "grader": grader, **sides, "source": found.row})
    filled = [column for column in rows[0] if any(row[column] for row in rows)] if rows else []
    return [dg.TableRecord({column: row[column] for column in filled}) for row in rows]


def _rounded(value: float) -> float:
    """Four significant digits. Dagster plots a number over time only while its type stays the same."""
    return value if isinstance(value, int) else float(f"{value:.4g}")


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
    """Dagster has no state for "not measured", so such a check is a warning and never a success."""
    return dg.AssetCheckResult(
        check_name=finding.name,
        passed=finding.passed and finding.measured,
        severity=dg.AssetCheckSeverity.ERROR if finding.blocking else dg.AssetCheckSeverity.WARN,
        description=finding.message,
    )
