"""Compares a candidate's answers with production's, on the same real inputs (docs/online.md)."""

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from eval_assets.cases.case_table import is_empty
from eval_assets.errors import BadInput, suggest, with_refusal_reworded
from eval_assets.llm import Caller
from eval_assets.metrics.rates import wilson
from eval_assets.metrics.significance import paired_difference
from eval_assets.model import Case, Finding, Json, Trace, Trial, TrialStatus, worst
from eval_assets.model.scorecard import Measure, Part
from eval_assets.online.agreement import AgreementCalibration, Merged, agreement, by_field, calibrate
from eval_assets.online.daily_reports import DailyReport
from eval_assets.online.promotion import Promotion, decide
from eval_assets.online.specs import Shadow
from eval_assets.privacy.redaction import Redactor
from eval_assets.privacy.spelling import ClearedText
from eval_assets.production.importers import read_spans
from eval_assets.production.reservoir import TraceSample
from eval_assets.support.equality import same
from eval_assets.support.failure_reports import reply_reports_an_outage
from eval_assets.support.fan_out import map_concurrently
from eval_assets.support.json_text import structured

Winner: TypeAlias = Literal["production", "candidate", "tie", "unknown"]


class Difference(Part):
    production: Json
    candidate: Json


class ShadowRow(Part):
    """One input with both answers, redacted."""

    trace_id: str
    source: str
    input: Json
    expected: Json
    production: Json
    production_error: str | None
    candidate: Json
    candidate_error: str | None
    status: TrialStatus
    """The status of the candidate's trial."""
    fields: int = 0
    """The number of fields that either answer has; 0 if the two could not be compared."""
    matching: int = 0
    diff: dict[str, Difference] = {}
    agrees: bool | None = None
    """None unless both answered."""
    accuracy_delta: float | None = None
    """The candidate's share of right fields less production's. None without a label."""
    winner: Winner = "unknown"
    """If the answers differ and there is no label, the winner is unknown."""
    merged: Merged | None = None


class ShadowReport(DailyReport):
    candidate: str
    traces: int
    not_shadowed: int
    """Traces without an input to replay or, when a table is read, with nothing in the candidate's columns."""
    success: Measure
    agreement: Measure
    field_agreement: dict[str, Measure]
    accuracy_delta: Measure
    winners: dict[Winner, int]
    review: list[str]
    """The ids of the traces on which the two differ."""
    calibration: AgreementCalibration
    promotion: Promotion
    """Over this day and the earlier ones of the same candidate, unless this day fails by itself. The figures
    above are this day's alone."""
    rows: list[ShadowRow]


async def shadow(
    traces: Iterable[Trace],
    spec: Shadow,
    *,
    redactor: Redactor,
    caller: Caller,
    eval_run_id: str = "shadow",
    earlier: Iterable[ShadowReport] = (),
    skipped: Mapping[str, int] = {},
    cache: bool = True,
) -> ShadowReport:
    """`traces` are one day's, not redacted. `earlier` are the same candidate's reports of other days."""
    sampler = TraceSample(spec.size, spec.seed, lambda trace: replace(trace, transcript=None))
    total = 0
    for trace in traces:
        total += 1
        if not is_empty(trace.input) if spec.candidate else _recorded(trace):
            sampler.offer(trace)
    drawn = sampler.items()
    if spec.candidate and drawn:
        cases = [
            Case(id=clean.id, input=clean.input, tenant=clean.tenant, source=clean.source)
            for clean in map(redactor.trace, drawn)
        ]
        spec.candidate.check(cases)
        spec.candidate.require_keys(cases)
        async with spec.candidate.open(
            caller, eval_run_id=eval_run_id, cache=cache, read_spans=read_spans
        ) as run_trial:
            running = map_concurrently(
                cases, lambda case: run_trial(case, 0, False), title="Candidate", concurrency=caller.concurrency
            )
            trials = await with_refusal_reworded(running, lambda text: redactor.refusal(text, ClearedText(), drawn))
    else:
        trials = list(filter(None, map(_recorded, drawn)))
    rows = [_row(trace, _crashed_if_down(trial), spec, redactor) for trace, trial in zip(drawn, trials, strict=True)]
    _check_fields(rows, spec)

    counts, labelled, days = _counts(rows), _labelled(rows, spec), 1
    today = decide(counts, spec, days)
    for report in earlier:
        counts += _counts(report.rows)
        labelled += _labelled(report.rows, spec)
        days += 1
    pooled, calibration = decide(counts, spec, days), calibrate(labelled)
    if today.verdict == "fail" and pooled.verdict != "fail":  # Earlier days must not hide that it has just broken.
        pooled = today
    rows = [_merged(row, spec, calibration) for row in rows]
    deltas = [row.accuracy_delta for row in rows if row.accuracy_delta is not None]
    winners = Counter(row.winner for row in rows)
    reached = sum(row.status != "unreached" for row in rows)
    unreached = f", and {len(rows) - reached:,} more were unreached" if reached < len(rows) else ""
    return ShadowReport(
        verdict=worst([pooled.verdict, "pass" if reached else "inconclusive"]),
        skipped=dict(skipped),
        candidate=spec.candidate.describe() if spec.candidate else "production's candidate columns",
        traces=total,
        not_shadowed=total - sampler.offered,
        success=today.success.rate,
        agreement=today.agreement.rate,
        field_agreement=_agreement_by_field(rows),
        accuracy_delta=paired_difference(deltas)
        if deltas
        else Measure(why="no row has a label for a field that the outputs hold"),
        winners={name: winners[name] for name in ("production", "candidate", "tie", "unknown")},
        review=[row.trace_id for row in rows if row.agrees is False],
        calibration=calibration,
        promotion=pooled,
        findings=[
            Finding(
                name="traffic",
                passed=bool(reached),
                blocking=True,
                message=f"{reached:,} of {total:,} traces were shadowed{unreached}." if total else "No traffic.",
            ),
            Finding(
                name="promotion",
                passed=pooled.verdict == "pass",
                blocking=pooled.verdict == "fail",
                message=pooled.reason,
            ),
        ],
        rows=rows,
    )


def _counts(rows: Sequence[ShadowRow]) -> Counter[str]:
    compared = ("agree" if row.agrees else "differ" for row in rows if row.agrees is not None)
    return Counter([*(row.status for row in rows), *compared])


def _labelled(rows: Sequence[ShadowRow], spec: Shadow) -> list[tuple[Json, Json, Json]]:
    return [
        (_fields(row.production, spec), _fields(row.candidate, spec), row.expected)
        for row in rows
        if row.agrees is not None and row.expected is not None
    ]


def _recorded(trace: Trace) -> Trial | None:
    """What production's candidate columns hold. An answer with no fields, such as `{}`, is still an answer."""
    output, error = trace.extra.get("candidate"), trace.extra.get("candidate_error")
    if output is None and not error:
        return None
    return Trial(case_id=trace.id, trial=0, status="crashed" if error else "completed", output=output, error=error)


def _crashed_if_down(trial: Trial) -> Trial:
    """A reply such as "Something went wrong" is no success, even where production said the same."""
    if trial.status == "completed" and reply_reports_an_outage(structured(trial.output)):
        return replace(trial, status="crashed", error="the reply only reports a fault")
    return trial


def _fields(output: Json, spec: Shadow) -> dict[str, Json]:
    wanted = tuple(f"{path}." for path in spec.fields) or ""
    return {name: value for name, value in by_field(output).items() if f"{name}.".startswith(wanted)}


def _row(trace: Trace, trial: Trial, spec: Shadow, redactor: Redactor) -> ShadowRow:
    # The candidate's answer may hold pseudonyms from its input, and real data of its own. It is redacted as part of
    # `expected`, where known pseudonyms are left as they are.
    clean = redactor.trace(replace(trace, expected=[trace.expected, trial.output, trial.error]))
    expected, answer, error = clean.expected
    row = ShadowRow(
        trace_id=trace.id,
        source=trace.source,
        input=clean.input,
        expected=expected,
        production=clean.output,
        production_error=clean.error,
        candidate=answer,
        candidate_error=error,
        status=trial.status,
    )
    if trial.status == "unreached" or (trace.output is None and not trace.error):
        return row
    # Recorded outputs are compared unredacted, since two spellings of one value may get different pseudonyms.
    outputs = (clean.output, answer, expected) if spec.candidate else (trace.output, trial.output, trace.expected)
    production, candidate, labels = (_fields(each, spec) for each in outputs)
    production_ok, candidate_ok = not trace.error, trial.status == "completed"
    found: dict[str, Json] = {}
    lead: float = candidate_ok - production_ok
    if production_ok and candidate_ok and (production or candidate or not spec.fields):
        names = list(production | candidate)
        differing = [name for name in names if not same(production.get(name), candidate.get(name))]
        shown = [_fields(each, spec) for each in (clean.output, answer)]
        diff = {
            name: Difference(production=shown[0].get(name), candidate=shown[1].get(name))
            for name in (shown[0] | shown[1])
            if name in differing or (name not in names and not same(shown[0].get(name), shown[1].get(name)))
        }
        found |= {"fields": len(names), "matching": len(names) - len(differing), "diff": diff, "agrees": not differing}
    if labels and not labels.keys().isdisjoint(production | candidate):
        right = [
            worked * sum(same(given.get(name), label) for name, label in labels.items())
            for worked, given in ((production_ok, production), (candidate_ok, candidate))
        ]
        found["accuracy_delta"] = (right[1] - right[0]) / len(labels)
        lead = lead or found["accuracy_delta"]
    is_tie = found.get("agrees") or "accuracy_delta" in found or not production_ok
    found["winner"] = "candidate" if lead > 0 else "production" if lead < 0 else "tie" if is_tie else "unknown"
    return row.model_copy(update=found)


def _check_fields(rows: Sequence[ShadowRow], spec: Shadow) -> None:
    names = {name for row in rows for output in (row.production, row.candidate) for name in by_field(output)}
    absent = [path for path in spec.fields if not any(f"{name}.".startswith(f"{path}.") for name in names)]
    for path in absent if names else ():
        # One absent field among several may just be rare. It is refused if all are absent, or if it looks like a typo.
        if absent == spec.fields or difflib.get_close_matches(path, names - set(spec.fields), cutoff=0.75):
            raise BadInput(f"shadow.fields: no output has the field '{path}'. {suggest(path, names)}")


def _merged(row: ShadowRow, spec: Shadow, calibration: AgreementCalibration) -> ShadowRow:
    if row.agrees is None:
        return row
    outputs = _fields(row.production, spec), _fields(row.candidate, spec)
    return row.model_copy(update={"merged": agreement(*outputs, cap=spec.confidence_cap, calibration=calibration)})


def _agreement_by_field(rows: Sequence[ShadowRow]) -> dict[str, Measure]:
    given = Counter(name for row in rows if row.merged for name in row.merged.fields)
    differing = Counter(name for row in rows for name in row.diff)
    return {name: wilson(n - differing[name], n) for name, n in sorted(given.items())}
