"""Turns a window of production traffic into a dataset, in one pass. docs/production.md gives the reasoning."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from itertools import chain, zip_longest
from zoneinfo import ZoneInfo

from pydantic import Field, PositiveFloat

from eval_assets.cases.case_table import failed_expectations
from eval_assets.cases.expectations import Suite
from eval_assets.cases.labels import overlaid, without
from eval_assets.model import Case, Finding, Json, Stratum, Trace, as_text, digest, leaves
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.label_mix import LabelMix
from eval_assets.production.reservoir import InputSample, SampledInput, balanced, input_ticket
from eval_assets.support.spec import Share, Spec

CHECKS = {"has_traffic": False, "traffic_is_fresh": False, "label_coverage": False, "label_drift": False}
"""The findings of every sample, and whether each blocks the run."""

_REASONS = ("corrected", "complaint", "error", "low confidence")
_PLAIN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
# The mix of tenants and labels is taken from this many inputs beyond the places, which gives it to about 1%.
_SPARE = 2000


class Sampling(Spec):
    """How a day's dataset is drawn from production."""

    days: int = Field(default=30, ge=1, le=3660)
    """The window: this many days, ending with the partition's date."""
    size: int = Field(default=50, ge=1, le=200_000)
    """The most cases."""
    failure_share: Share = 0.4
    """The most places that go to the failure stratum: errors, complaints, corrected outputs and low confidence."""
    low_confidence: Share = 0.5
    """A row whose `confidence` is under this is a failure."""
    seed: int = 0
    """Another seed draws other cases."""
    fresh_hours: PositiveFloat = 24
    """`traffic_is_fresh` warns when the window ends with a longer silence."""
    min_labelled: Share = 0.5
    """`label_coverage` warns when a smaller share of the representative cases has a label."""
    max_drift: Share = 0.1
    """`label_drift` warns when a larger share of the labels has moved, and chance does not explain it."""


@dataclass(frozen=True, kw_only=True)
class Sample:
    """The cases drawn from one window, and what the checks of that window found."""

    cases: list[Case]
    findings: list[Finding]
    rows: int
    """The number of rows in the window."""


def window(date: date, days: int, timezone: str = "UTC") -> tuple[datetime, datetime]:
    """The start and end of the `days` local days that end with `date`, in UTC so that clock changes do not affect a
    difference."""
    start, end = (datetime.combine(date + timedelta(days=n), time(), ZoneInfo(timezone)) for n in (1 - days, 1))
    return start.astimezone(UTC), end.astimezone(UTC)


def is_failure(trace: Trace, spec: Sampling) -> str | None:
    """Why the trace counts as a failure, in words that hold nothing of the row."""
    if trace.corrected:
        return "corrected"
    if trace.complaint:
        return "complaint"
    if trace.error:
        return "error"
    if trace.confidence is not None and trace.confidence < spec.low_confidence:
        return "low confidence"
    return None


def case_from(trace: Trace, redactor: Redactor, *, reason: str) -> Case:
    """The trace as a redacted case, whose id depends on the trace's id alone."""
    clean, replaced = redactor.for_case(trace)
    return Case(
        id=f"row-{trace.id if _PLAIN_ID.fullmatch(trace.id) else digest(trace.id)[:16]}",
        input=clean.input,
        expected=clean.expected,
        tenant=clean.tenant,
        source=trace.source,
        source_id=trace.id,
        reason=reason,
        replaced=replaced,
        policy=redactor.policy.digest(),
    )


def sample(
    traces: Iterable[Trace],
    spec: Sampling,
    *,
    start: datetime,
    end: datetime,
    redactor: Redactor,
    labels: Mapping[str, Json] = {},
) -> Sample:
    """Draw the cases from the window's traces, which may come in any order. `labels` are the store's, by Trace.id."""
    start, end = start.astimezone(UTC), end.astimezone(UTC)
    everything = InputSample(spec.size + _SPARE)
    failures = {reason: InputSample(spec.size) for reason in _REASONS}
    mix = LabelMix(days=round((end - start) / timedelta(days=1)))
    counts: Counter[str | None] = Counter()
    newest, rows, queue_in_use = start, 0, False
    for trace in traces:
        rows += 1
        moment = trace.time or start
        if moment > newest:
            newest = moment
        if (ticket := input_ticket(trace.input, spec.seed)) is None:
            continue
        mix.add(trace, days_ago=-1 - (moment - end).days)  # a midnight belongs to the day that it begins
        queue_in_use |= (stored := trace.id in labels)
        everything.offer(ticket, trace, stored)
        counts[reason := is_failure(trace, spec)] += 1
        if reason:
            failures[reason].offer(ticket, trace, stored)

    failure_places = int(spec.size * spec.failure_share + 1e-9)
    representative, failed = _strata(everything, failures.values(), spec, failure_places)
    # Labels that exist only where production was wrong would drag a score under its floor, so only failure cases keep
    # them.
    # If there are no other labels, a corrected row moves to a spare failure place rather than lose its label.
    corrections_only = mix.only_corrections()
    room = (
        failure_places - len(failed)
        if corrections_only and not (queue_in_use or mix.has_other(corrections_only))
        else 0
    )
    moved = {each.ticket: each for each in [each for each in representative if each.trace.corrected][:room]}
    representative = [each for each in representative if each.ticket not in moved]
    failed += moved.values()

    def case(trace: Trace, stratum: Stratum) -> Case:
        failure = is_failure(trace, spec)
        if stratum == "failure":
            reason, label = f"failure: {failure}", trace.expected
        else:
            reason, label = (
                "representative" + (f" ({failure})" if failure else ""),
                without(trace.expected, corrections_only),
            )
        labelled = replace(trace, expected=overlaid(label, labels.get(trace.id)))
        return replace(case_from(labelled, redactor, reason=reason), stratum=stratum)

    cases = [case(each.trace, "representative") for each in representative]
    cases += [case(each.trace, "failure") for each in failed]
    cases = _with_distinct_ids(cases)
    unmet = failed_expectations(cases, _suite(spec))
    traffic = _traffic_message(rows, counts, len(representative), len(failed))
    coverage = _coverage_message(cases[: len(representative)], mix, len(moved), spec)
    findings = [
        Finding(name="has_traffic", passed="has_traffic" not in unmet, blocking=False, message=traffic),
        _freshness(rows, newest, end, spec),
        Finding(
            name="label_coverage",
            passed=bool(representative) and "label_coverage" not in unmet,
            blocking=False,
            measured=bool(representative),
            message=coverage,
        ),
        mix.drift(spec.max_drift),
    ]
    return Sample(cases=cases, findings=findings, rows=rows)


def _suite(spec: Sampling) -> Suite:
    """The checks that the sample's own cases decide. Freshness and drift are about the whole window."""
    return {
        "has_traffic": {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 1}},
        "label_coverage": {
            "type": "expect_column_proportion_of_non_null_values_to_be_between",
            "kwargs": {
                "column": "labels",
                "min_value": spec.min_labelled,
                "row_condition": {
                    "type": "comparison",
                    "column": {"name": "stratum"},
                    "operator": "==",
                    "parameter": "representative",
                },
            },
        },
    }


def _strata(
    everything: InputSample, failures: Iterable[InputSample], spec: Sampling, failure_places: int
) -> tuple[list[SampledInput], list[SampledInput]]:
    """The representative and the failure stratum.

    The first is drawn from all rows, failures included, or its score would be too high.
    """
    # The kinds of failure take turns, so that a flood of one does not hide the others.
    turns = filter(None, chain(*zip_longest(*(pool.items() for pool in failures))))
    waiting: dict[int, SampledInput] = {}
    for each in turns:
        waiting.setdefault(each.ticket, each)
    representative: list[SampledInput] = []
    for each in balanced(everything.items(), spec.seed):
        if len(representative) + min(len(waiting), failure_places) >= spec.size:
            break
        representative.append(each)
        waiting.pop(each.ticket, None)
    return representative, list(waiting.values())[:failure_places]


def _with_distinct_ids(cases: list[Case]) -> list[Case]:
    """Make ids distinct: a view or a set of exports may give several rows the same one."""
    uses = Counter(case.id for case in cases)
    return [replace(c, id=f"{c.id}-{digest(as_text(c.input))[:8]}") if uses[c.id] > 1 else c for c in cases]


def _traffic_message(rows: int, counts: Counter[str | None], representative: int, failed: int) -> str:
    usable = counts.total()
    if usable:
        message = (
            f"{representative:,} representative and {failed:,} failure cases were drawn from {usable:,} rows, "
            f"of which {usable - counts[None]:,} are failures."
        )
    elif rows:
        message = f"None of the window's {rows:,} rows has an input, so there are no cases. Map `columns.input`."
    else:
        message = "The window has no traffic (0 rows), so there are no cases. Check the date and the time column."
    return message + (f" {rows - usable:,} more rows have no input." if rows > usable > 0 else "")


def _freshness(rows: int, newest: datetime, end: datetime, spec: Sampling) -> Finding:
    until = min(end, datetime.now(UTC))  # today's window is not over yet
    hours = max(0.0, (until - newest) / timedelta(hours=1))
    message = (
        f"The newest of {rows:,} rows is followed by {hours:,.1f} hours with no traffic; "
        f"the limit is {spec.fresh_hours:g}."
    )
    return Finding(
        name="traffic_is_fresh",
        passed=rows > 0 and hours <= spec.fresh_hours,
        blocking=False,
        message=message if rows else "The window has no traffic (0 rows).",
    )


def _coverage_message(representative: list[Case], mix: LabelMix, moved: int, spec: Sampling) -> str:
    labelled = sum(bool(leaves(case.expected)) for case in representative)
    total = len(representative)
    message = f"{labelled:,} of {total:,} representative cases have a label; {spec.min_labelled:.0%} should."
    if labelled < total * spec.min_labelled:
        message += " Labelled rows get no extra places: raise `size`, or label cases with `label`."
    if corrections_only := mix.only_corrections():
        paths = mix.describe(corrections_only)
        message += (
            f" Nearly all labels in {paths} are corrections, which show only where production was wrong, so only "
            "failure cases carry them. Set `uncorrected_is_confirmed`, or label cases with `label`."
        )
    if moved:
        message += f" {moved:,} of the {total + moved:,} cases drawn moved to the failure stratum for that reason."
    return message
