"""Counts how agents' traces ended, and groups their tools' failures into patterns (docs/online.md)."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import get_args

from eval_assets.metrics.rates import wilson
from eval_assets.model import Finding, Json, Trace, digest
from eval_assets.model.scorecard import Measure, Part
from eval_assets.online.daily_reports import DailyReport
from eval_assets.online.endings import AnsweredCall, TraceEnding, answered_calls, ending
from eval_assets.online.error_text import excerpt, headline, normalise
from eval_assets.online.remedies import KnownFix, Recovery, Remedy, RetryStep, known_fix, observation, retry_step
from eval_assets.online.specs import Mining
from eval_assets.privacy.redaction import Redactor
from eval_assets.privacy.secrets import scrubber

MAX_KINDS = 20_000
"""The most distinct errors that are counted at once. Beyond that, the rarer half is dropped."""


class Example(Part):
    trace_id: str
    source: str
    ending: TraceEnding | None


class FailurePattern(Part):
    """One error of one tool that recurs across traces."""

    id: str
    """From the tool and the normalised error alone, so it is the same on every day and machine."""
    tool: str
    error: str
    example: str
    """One of the errors as it was written, redacted."""
    failures: int
    calls: int
    """All the answered calls of this tool."""
    traces: int
    resolved: Measure
    """The share of those traces in which the tool worked after the last such failure."""
    remedies: list[Remedy]
    examples: list[Example]


class MiningReport(DailyReport):
    """Failures are described and not judged: the verdict is `pass` once any trace could be classified."""

    outcomes: dict[TraceEnding, int]
    """With `unclassified`, these add up to `total`."""
    total: int
    unclassified: int
    """Traces with no transcript, or with nothing from the agent in it."""
    calls: int
    failures: int
    patterns: list[FailurePattern]
    other_failures: int
    """Failures in no listed pattern."""


@dataclass(slots=True)
class _ErrorTally:
    fix: str | None
    failures: int = 0
    traces: int = 0
    resolved: int = 0
    steps: Counter[tuple[RetryStep, str | None, bool]] = field(default_factory=Counter)
    examples: list[tuple[str, str, TraceEnding | None]] = field(default_factory=list)
    specimen: tuple[str, Json, tuple[str, ...]] | None = None
    """One occurrence, with what redaction needs for it: the error, the text around it, and the declared personal
    values."""


def mine(
    traces: Iterable[Trace], redactor: Redactor, spec: Mining | None = None, skipped: Mapping[str, int] = {}
) -> MiningReport:
    """One pass. `skipped` is the counter that the source of `traces` fills; it is read at the end."""
    spec = spec or Mining()
    endings: Counter[TraceEnding | None] = Counter()
    calls: Counter[str] = Counter()
    kinds: dict[tuple[str, str], _ErrorTally] = {}
    failures = 0
    for trace in traces:
        tried = answered_calls(trace)
        ended = ending(trace, tried)
        endings[ended] += 1
        calls.update(each.call.name for each in tried)
        failures += sum(each.error is not None for each in tried)
        _count(trace, tried, ended, kinds, spec)
        if len(kinds) > MAX_KINDS:
            kinds = dict(sorted(kinds.items(), key=lambda item: -item[1].failures)[: MAX_KINDS // 2])
    recurring = [item for item in kinds.items() if item[1].failures >= spec.min_failures]
    recurring.sort(key=lambda item: (-item[1].failures, item[0]))
    patterns = [_pattern(*key, kind, calls[key[0]], redactor) for key, kind in recurring[: spec.max_patterns]]
    known = endings.total() - endings[None]
    message = f"{known:,} of {endings.total():,} traces show how they ended." if endings else "No traffic."
    if endings and not known:
        message += " Patterns need transcripts: give traces or logs, or map `columns.transcript`."
    return MiningReport(
        verdict="pass" if known else "inconclusive",
        findings=[Finding(name="traffic", passed=bool(known), blocking=True, message=message)],
        outcomes={name: endings[name] for name in get_args(TraceEnding)},
        total=endings.total(),
        unclassified=endings[None],
        calls=calls.total(),
        failures=failures,
        patterns=patterns,
        other_failures=failures - sum(pattern.failures for pattern in patterns),
        skipped=dict(skipped),
    )


def pattern_ids(trace: Trace) -> set[str]:
    """The patterns that a trace, as it is before redaction, belongs to: for promoting all of a pattern's traces."""
    return {_id(*key) for _, key in _failures(trace, answered_calls(trace))}


def _id(tool: str, error: str) -> str:
    return digest([tool, error])[:10]


def _failures(trace: Trace, tried: list[AnsweredCall]) -> Iterator[tuple[AnsweredCall, tuple[str, str]]]:
    for each in tried:
        if each.error is not None:
            yield each, (each.call.name, normalise(headline(each.error), trace.personal))


def _count(
    trace: Trace,
    tried: list[AnsweredCall],
    ended: TraceEnding | None,
    kinds: dict[tuple[str, str], _ErrorTally],
    spec: Mining,
) -> None:
    by_operation: defaultdict[tuple[str, str], list[tuple[AnsweredCall, AnsweredCall]]] = defaultdict(list)
    for index, each in enumerate(tried):
        by_operation[each.operation].append((each, tried[max(index - 1, 0)]))
    for listed in by_operation.values():
        listed.sort(key=lambda pair: pair[0].asked)
    last_success = {each.operation: each.asked for each in tried if each.error is None}
    users = [place for place, message in enumerate(trace.transcript or ()) if message.role == "user"]

    resolved: dict[tuple[str, str], bool] = {}
    steps: dict[tuple[tuple[str, str], RetryStep, str | None], bool] = {}
    for failure, key in _failures(trace, tried):
        error = failure.error or ""
        kind = kinds.get(key) or kinds.setdefault(key, _ErrorTally(known_fix(key[0], excerpt(error), spec.known_fixes)))
        kind.failures += 1
        if kind.failures == spec.min_failures:
            around = [
                each if len(str(each)) < 1000 else str(each)[:1000] for each in (trace.input, failure.call.arguments)
            ]
            kind.specimen = headline(error), around, (*trace.personal, *filter(None, [trace.user]))
        resolved[key] = last_success.get(failure.operation, -1) > failure.answered
        # A call that was made before the failure was known does not count as a retry.
        same = by_operation[failure.operation]
        if (index := bisect_right(same, failure.answered, key=lambda pair: pair[0].asked)) < len(same):
            retry, before = same[index]
            heard_user = bisect_right(users, failure.answered) < bisect_right(users, retry.asked)
            taken = (key, *retry_step(failure, retry, before, heard_user))
            steps[taken] = steps.get(taken, False) or retry.error is None
    for (key, text, via), worked in steps.items():
        kinds[key].steps[text, via, worked] += 1
    for key, worked in resolved.items():
        kind = kinds[key]
        kind.traces += 1
        kind.resolved += worked
        if len(kind.examples) < spec.examples:
            kind.examples.append((trace.id, trace.source, ended))


def _pattern(tool: str, error: str, kind: _ErrorTally, calls: int, redactor: Redactor) -> FailurePattern:
    assert kind.specimen is not None
    line, around, personal = kind.specimen
    scrub = scrubber()
    shown, example, _ = redactor.redact([scrub(error), scrub(line), around], personal)
    failed = kind.traces - kind.resolved
    remedies: list[Remedy] = [KnownFix(text=kind.fix, failed=failed, resolved=kind.resolved)] if kind.fix else []
    recoveries = [
        Recovery(text=text, via=via, resolved=count, failed=kind.steps[text, via, False])
        for (text, via, worked), count in kind.steps.most_common()
        if worked
    ]
    return FailurePattern(
        id=_id(tool, error),
        tool=tool,
        error=shown,
        example=example[:500],
        failures=kind.failures,
        calls=calls,
        traces=kind.traces,
        resolved=wilson(kind.resolved, kind.traces),
        remedies=[*remedies, *recoveries[:3], observation(failed, kind.resolved)],
        examples=[Example(trace_id=id, source=source, ending=ended) for id, source, ended in kind.examples],
    )
