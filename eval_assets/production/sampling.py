"""Turns a window of production traffic into a dataset, in one pass. docs/nightly.md describes the sample."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from pydantic import Field, PositiveFloat

from eval_assets.cases.case_table import failed_expectations
from eval_assets.cases.expectations import Suite
from eval_assets.cases.labels import overlaid, without
from eval_assets.graders import Grader
from eval_assets.model import Case, Finding, Json, Stratum, Trace, as_text, digest, leaves
from eval_assets.model.production import ProductionRecord
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.input_fields import InputFields, TenantInputs
from eval_assets.production.label_mix import FewInputs, LabelMix
from eval_assets.production.own_answers import OwnAnswers, right_by_path
from eval_assets.production.reservoir import input_ticket
from eval_assets.production.rises import Rises
from eval_assets.production.strata import Pools
from eval_assets.support.spec import Share, Spec
from eval_assets.support.wording import some

CHECKS = dict.fromkeys(["has_traffic", "traffic_is_fresh", "label_coverage", "label_drift", "corrections"], False)
"""The findings of every sample, and whether each blocks the run."""

_PLAIN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_TRAILING_DAYS = 7

_LARGE_TENANT = 0.05
"""A tenant with a smaller share of the requests may be missing from a sample by chance."""

_USUAL_SILENCE = range(1, 5)
"""One day without traffic is always allowed, and up to four if the period has had such a gap before."""


class Sampling(Spec):
    """How a day's dataset is drawn from production."""

    days: int = Field(default=30, ge=1, le=3660)
    """The window: this many days, ending with the partition's date."""
    size: int = Field(default=170, ge=1, le=200_000)
    """The most cases that are drawn. The default shows a fall of 12 points in one of four tenants."""
    failure_share: Share = 0.1
    """The largest share of the sample for rows that went wrong: errors, complaints, corrections, low confidence. If
    it is not set and corrections are the only labels, it is 0.4."""
    unlabelled_share: Share = 0.05
    """The share of the sample that is kept for rows without a label, where every gating grader needs one."""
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
    production: ProductionRecord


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
    right = right_by_path(trace.output, trace.expected)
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
        # A key of the label may be personal data, so only the paths that redaction has left as they were are kept.
        production_right={path: right[path] for path in leaves(clean.expected) if path in right} or None,
    )


def sample(
    traces: Iterable[Trace],
    spec: Sampling,
    *,
    start: datetime,
    end: datetime,
    redactor: Redactor,
    labels: Mapping[str, Json] = {},
    graders: Sequence[Grader] = (),
    timezone: str = "UTC",
) -> Sample:
    """Draw the cases from the window's traces, which may come in any order.

    `labels` are the store's, by Trace.id. `graders` are those that decide the verdict.
    """
    start, end = start.astimezone(UTC), end.astimezone(UTC)
    days, last_day = round((end - start) / timedelta(days=1)), (end - timedelta(hours=1)).astimezone(ZoneInfo(timezone))
    day_starts = [window(last_day.date(), count, timezone)[0] for count in range(days, 0, -1)]
    pools, mix, fields = Pools(spec.size, spec.seed, graders), LabelMix(days), InputFields()
    answers = OwnAnswers(day_starts, last_day.date(), _TRAILING_DAYS, redactor)
    counts: Counter[str | None] = Counter()
    requests_by_tenant: Counter[str | None] = Counter()
    tenant_inputs = TenantInputs()
    newest, rows, queue_in_use = start, 0, False
    few_inputs, days_with_input, days_with_label = FewInputs(), set(), set()
    for trace in traces:
        rows += 1
        days_ago = answers.add(trace)
        ticket = input_ticket(trace.input, spec.seed)
        tenant_inputs.add(trace.tenant, days_ago, has_input=ticket is not None)
        if ticket is None:
            continue
        if trace.time and trace.time > newest:
            newest = trace.time
        days_with_input.add(days_ago)
        requests_by_tenant[trace.tenant] += 1
        mix.add(trace, days_ago)
        fields.add(trace.input, days_ago)
        if few_inputs.are_few:
            few_inputs.add(ticket, trace.expected)
        queue_in_use |= (stored := trace.id in labels)
        if stored or trace.expected is not None:
            days_with_label.add(days_ago)
        counts[reason := is_failure(trace, spec)] += 1
        pools.offer(ticket, trace, stored, reason)
    few_inputs.refuse_if_not_the_requests()

    # Labels that exist only where production was wrong would drag a score under its floor, so only failure cases keep
    # them.
    corrections_only = mix.only_corrections()
    has_other_labels = not corrections_only or queue_in_use or mix.has_other(corrections_only)
    by_stratum, moved = _fill_places(pools, spec, corrections_only, has_other_labels)

    def case(trace: Trace, stratum: Stratum) -> Case:
        failure = is_failure(trace, spec)
        if stratum == "failure":
            reason, label = f"failure: {failure}", trace.expected
        else:
            reason, label = stratum + (f" ({failure})" if failure else ""), without(trace.expected, corrections_only)
        labelled = replace(trace, expected=overlaid(label, labels.get(trace.id)))
        return replace(case_from(labelled, redactor, reason=reason), stratum=stratum)

    redactor.read_ahead([trace.input, trace.expected] for drawn in by_stratum.values() for trace in drawn)
    cases = _with_distinct_ids([case(trace, stratum) for stratum, drawn in by_stratum.items() for trace in drawn])
    representative = [case for case in cases if case.stratum == "representative"]
    unmet = failed_expectations(cases, _suite(spec))
    traffic, freshness = _traffic_message(rows, counts, by_stratum), _freshness(counts.total(), newest, end, spec)
    large = _large_tenants(requests_by_tenant, answers)
    without_input = _large_tenants(tenant_inputs.rows, answers, only=tenant_inputs.have_stopped)
    emptied = f"The newest rows of tenant {some(without_input)} have no input." if without_input else fields.emptied()
    labels_stopped = _labels_stopped(days_with_label, days_with_input)
    unlabelled = _unlabelled_tenants(cases, large)
    label_gaps = labels_stopped + _unlabelled_tenants_message(unlabelled, graders)
    findings = [
        Finding(name="has_traffic", passed="has_traffic" not in unmet, blocking=False, message=traffic),
        replace(freshness, passed=False, message=emptied) if freshness.passed and emptied else freshness,
        Finding(
            name="label_coverage",
            passed=bool(representative) and "label_coverage" not in unmet and not label_gaps,
            blocking=False,
            measured=bool(representative),
            message=_coverage_message(representative, mix, moved, spec) + label_gaps,
        ),
        mix.drift(spec.max_drift),
        answers.rise("corrections", Rises(max_rise=0.5), level=0.002, blocking=False),
    ]
    record = answers.record(stopped_days_ago=None if freshness.passed else _stopped_days_ago(days_with_input))
    record = replace(
        record, unlabelled_tenants=unlabelled, large_tenants=[*map(digest, large)], tenants_without_input=without_input
    )
    return Sample(cases=cases, findings=findings, rows=rows, production=record)


def _stopped_days_ago(days_with_input: Collection[int]) -> int | None:
    """The last day with traffic, if more silence has followed than the earlier days explain."""
    days = sorted(days_with_input)
    longest_gap = max((later - earlier - 1 for earlier, later in pairwise(days)), default=0)
    return days[0] if days and days[0] > min(max(longest_gap, _USUAL_SILENCE[0]), _USUAL_SILENCE[-1]) else None


def _labels_stopped(days_with_label: Collection[int], days_with_input: Collection[int]) -> str:
    """A sentence for `label_coverage` if requests have gone without labels for a week, and else nothing."""
    days = sum(day < min(days_with_label, default=0) for day in days_with_input)
    if days < _TRAILING_DAYS:
        return ""
    return f" No request of the last {days} days with traffic has a label. Check that feedback is still being written."


def _large_tenants(rows: Counter[str | None], answers: OwnAnswers, only: Callable[[str], bool] = bool) -> list[str]:
    """Their names, as their cases have them."""
    least = _LARGE_TENANT * rows.total()
    return sorted(
        {answers.name(tenant) for tenant, count in rows.items() if tenant and count >= least and only(tenant)}
    )


def _unlabelled_tenants(cases: Sequence[Case], large: Sequence[str]) -> list[str]:
    """The large tenants that have no labelled case outside the failure stratum, if any other case has a label."""
    labelled = {case.tenant for case in cases if case.stratum != "failure" and leaves(case.expected)}
    return [name for name in large if name not in labelled] if labelled else []


def _unlabelled_tenants_message(tenants: Sequence[str], graders: Sequence[Grader]) -> str:
    """A sentence for `label_coverage` if a grader needs the labels that these tenants lack, and else nothing."""
    if not tenants or not any(grader.needs_label or grader.assumes_label for grader in graders):
        return ""
    return (
        f" No case of tenant {some(tenants)} has a label, so wrong answers there go unseen. Check that feedback is "
        "being written for it, or raise `size`."
    )


def _fill_places(
    pools: Pools, spec: Sampling, corrections_only: list[str], has_other_labels: bool
) -> tuple[dict[Stratum, list[Trace]], int]:
    """The traces of each stratum, and how many of them moved to the failure stratum.

    If all labels are corrections, a corrected row moves to a spare failure place rather than lose its label. Only
    failure cases can be scored then, so by default they get more of the places.
    """
    share = spec.failure_share if has_other_labels or "failure_share" in spec.model_fields_set else 0.4
    failure_places = int(spec.size * share + 1e-9)
    unlabelled_places = min(math.ceil(spec.size * spec.unlabelled_share - 1e-9), max(0, spec.size - failure_places - 1))
    drawn = pools.draw(failure_places, unlabelled_places, corrections_only)
    room = 0 if has_other_labels else failure_places - sum(stratum == "failure" for stratum, _ in drawn)
    by_stratum: dict[Stratum, list[Trace]] = {"representative": [], "supplement": [], "failure": []}
    moved = 0
    for stratum, (_, trace) in drawn:
        moves = moved < room and stratum == "representative" and trace.corrected
        by_stratum["failure" if moves else stratum].append(trace)
        moved += moves
    return by_stratum, moved


def with_held(cases: list[Case], earlier: Sequence[Case]) -> list[Case]:
    """The cases, and then those of `earlier` that they lack, in the stratum `held`.

    A case that has lost a label, as when old feedback is deleted, could no longer fail, so it counts as lacking.
    """
    labelled = {case.input_digest(): leaves(case.expected).keys() for case in cases}
    ids, held = {case.id for case in cases}, []
    for case in earlier:
        paths = labelled.get(case.input_digest())
        if paths is None or not paths >= leaves(case.expected).keys():
            labelled[case.input_digest()] = leaves(case.expected).keys()
            case_id = case.id
            while case_id in ids:
                case_id += "-held"
            ids.add(case_id)
            held.append(replace(case, id=case_id, stratum="held", reason="held until a night passes"))
    return cases + held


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


def _with_distinct_ids(cases: list[Case]) -> list[Case]:
    """Make ids distinct: a view or a set of exports may give several rows the same one."""
    uses = Counter(case.id for case in cases)
    return [replace(c, id=f"{c.id}-{digest(as_text(c.input))[:8]}") if uses[c.id] > 1 else c for c in cases]


def _traffic_message(rows: int, counts: Counter[str | None], by_stratum: Mapping[Stratum, list[Trace]]) -> str:
    usable = counts.total()
    if usable:
        drawn = ", ".join(f"{len(traces):,} {stratum}" for stratum, traces in by_stratum.items() if traces)
        message = (
            f"The cases ({drawn}) were drawn from {usable:,} rows, of which {usable - counts[None]:,} are failures."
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
        message=message if rows else "The window has no traffic (0 rows with an input).",
    )


def _coverage_message(representative: list[Case], mix: LabelMix, moved: int, spec: Sampling) -> str:
    labelled = sum(bool(leaves(case.expected)) for case in representative)
    total = len(representative)
    message = f"{labelled:,} of {total:,} representative cases have a label."
    if labelled < total * spec.min_labelled:
        message += f" At least {spec.min_labelled:.0%} should. Raise `size` or `days`, or label cases with `label`."
    if corrections_only := mix.only_corrections():
        paths = mix.describe(corrections_only)
        message += (
            f" Nearly all labels in {paths} are corrections, which show only where production was wrong, so only "
            "failure cases carry them. Set `uncorrected_is_confirmed`, or label cases with `label`."
        )
    if moved:
        message += f" {moved:,} of the {total + moved:,} cases drawn moved to the failure stratum for that reason."
    return message
