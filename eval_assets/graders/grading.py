"""Turns a grader's decision, or its failure to reach one, into a grade."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

from eval_assets.errors import BadInput, Ungraded, Unreached, describe, start_of
from eval_assets.graders.evidence import CHECKS, Counts, Decision, Evidence, Missing, NotApplicable, PlannedGrade
from eval_assets.graders.trial_views import TrialViews
from eval_assets.llm import Caller, ModelSpec
from eval_assets.model import Case, Grade, GradeStatus, Json, Trial, Usage, as_text, pick
from eval_assets.privacy.secrets import Secret, known
from eval_assets.support.batching import Batcher
from eval_assets.support.empty_replies import has_empty_reply, holds_nothing, is_empty_envelope, is_reply_field
from eval_assets.support.failure_reports import reports_only_an_outage
from eval_assets.support.json_text import structured

Loaded = TypeVar("Loaded")

_MAX_KEPT = 4000
"""The characters of a reason or a value that a grade keeps. The trial has the whole output."""

T = TypeVar("T")
_MAX_BATCH = 256


class Grading:
    """Grades trials, and holds what the graders of one step share: the judge, a caller and a thread for batches."""

    def __init__(self, caller: Caller, judge: ModelSpec | None) -> None:
        self.caller = caller
        self.judge = judge
        self._batcher = Batcher(_MAX_BATCH)
        self._loaded: dict[str, Any] = {}
        self._secrets = known()
        self.scrub = self._secrets.scrub
        self._views: TrialViews | None = None
        """The views of the trial graded last. They are reused, since a trial's grades follow one another."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._batcher.abandon()

    async def in_batch(self, work: Callable[..., Sequence[T]], item: Any, *settings: Hashable) -> T:
        """The result for `item` of `work(items, *settings)`, which runs on the items of many grades at once."""
        result: T = await self._batcher.submit(_each_for_itself, item, work, *settings)
        return result

    def once(self, key: str, load: Callable[[], Loaded]) -> Loaded:
        """Call `load` once for each key in this step. The next step loads again, and so sees edits to a file."""
        if key not in self._loaded:
            self._loaded[key] = load()
        return self._loaded[key]  # type: ignore[no-any-return]

    async def grade(self, planned: PlannedGrade, case: Case, trial: Trial) -> Grade:
        """Grade one trial. An error in the grader leaves the trial ungraded; only BadInput is raised."""
        if (views := self._views) is None or views.whole is not trial:
            views = self._views = TrialViews.of(trial, self._secrets)
        try:
            status, decision = await self._decide_on_views(planned, case, views)
            if status == "passed":
                views.check_nothing_hidden(planned.grader, case)
            if trial.passed_unredacted is not None:
                status = _status_unredacted(planned, status, decision, trial.passed_unredacted.get(planned.key()))
        except BadInput:
            raise
        except (Ungraded, Unreached) as error:
            status, decision = "ungraded", Decision(None, str(error))
        except (Exception, SystemExit) as error:
            status, decision = "ungraded", Decision(None, describe(error))
        if views.leaked:
            self._hide_secrets(decision, planned, views.leaked)
        return Grade(
            case_id=case.id,
            trial=trial.trial,
            skill=planned.skill,
            grader=planned.name,
            turn=planned.turn,
            status=status,
            score=decision.score,
            reason=self._clipped(decision.reason),
            expected=self._clipped(decision.expected),
            actual=self._clipped(decision.actual),
            counts=decision.counts,
            usage=decision.usage,
            cached=decision.cached,
            confidence=decision.confidence,
            faulty_calls=decision.faulty_calls if status == "failed" else (),
        )

    async def _decide_on_views(
        self, planned: PlannedGrade, case: Case, views: TrialViews
    ) -> tuple[GradeStatus, Decision]:
        answer, *whole = views.to_grade(planned)
        status, decision = await self._decide(Evidence(planned, case, answer))
        if status != "passed" or not whole:
            return status, decision
        status, second = await self._decide(Evidence(planned, case, whole[0]))
        usages, cached = [each.usage for each in (decision, second) if each.usage], decision.cached and second.cached
        if status != "passed":
            decision = second
            decision.reason = f"{second.reason} (counting the reasoning that the target passed on)".lstrip()
        decision.usage, decision.cached = Usage.total(usages) if usages else None, cached
        return status, decision

    async def _decide(self, seen: Evidence) -> tuple[GradeStatus, Decision]:
        grader, expected = seen.planned.grader, seen.planned.expected
        try:
            grader.check_case(seen.case, expected)
        except ValueError as error:
            raise Ungraded(str(error)) from error
        try:
            decision = await grader.decide(seen, self)
        except Missing as missing:
            decision = grader.unanswered(expected)
            decision.reason = str(missing)
            if missing.actual is not None:
                decision.actual = missing.actual
            return "failed", decision
        except NotApplicable as reason:
            return "not_applicable", Decision(None, str(reason))
        if seen.extracted:
            decision.reason = f"{decision.reason}; {seen.note_on_extraction}".removeprefix("; ")
            decision.confidence = seen.probability_of_extracted
        if decision.score is None:
            return "ungraded", decision
        # In floating point, 1 - 4/5 is just under 0.2, and must still reach a threshold of 0.2.
        passed = decision.score >= grader.pass_mark or round(decision.score, 12) >= grader.pass_mark
        if grader.negate:
            passed, decision.score = not passed, 1 - decision.score
            decision.reason = f"{decision.reason} (negated)".lstrip()
        if passed and grader.may_pass_silence and (nothing := _nothing_to_check(seen)):
            status, why = nothing
            return status, replace(decision, score=None, reason=why)
        return "passed" if passed else "failed", decision

    def _hide_secrets(self, decision: Decision, planned: PlannedGrade, leaked: Sequence[Secret]) -> None:
        """Remove secrets that the grader has cut or respelled. The store recognises a secret only when it is whole."""
        labels = set(planned.grader.labels(planned.expected)) if decision.counts else set()

        def hidden(value: Json) -> Json:
            if isinstance(value, dict):
                return {hidden(key): hidden(each) for key, each in value.items()}
            if isinstance(value, list | tuple):
                return list(map(hidden, value))
            text = as_text(value)
            # The case's own labels must keep their names, to be counted with those of other cases.
            scrubbed = self.scrub(text) if text in labels else self._secrets.scrub_remains(text, leaked)
            return value if scrubbed == text else scrubbed

        decision.reason, decision.actual = hidden(decision.reason), hidden(decision.actual)
        if decision.counts:
            counts: Counts = {}
            for label, (tp, fp, fn) in decision.counts.items():
                before = counts.get(name := hidden(label), (0, 0, 0))
                counts[name] = (before[0] + tp, before[1] + fp, before[2] + fn)
            decision.counts = counts

    def _clipped(self, value: Json) -> Json:
        if len(text := as_text(value)) <= _MAX_KEPT:
            return value
        # The store would not recognise a secret that the cut runs through.
        return start_of(self.scrub(text), _MAX_KEPT) + "…"


def _status_unredacted(
    planned: PlannedGrade, status: GradeStatus, decision: Decision, passed: bool | None
) -> GradeStatus:
    """The status of a redacted trial, given whether it `passed` as the target gave it.

    The real trial decides a rule of the config, and a Python grader that was shown it. A label or a case's own check
    may hold pseudonyms, so there the real trial only counts where it shows something forbidden.
    """
    grader = planned.grader
    is_forbidding = grader.needs_unredacted and (grader.forbids_text or grader.may_forbid)
    is_rule = grader.type == "python" or (grader.checks_fixed_text and planned.skill != CHECKS)
    if status == "passed" and passed is None and is_forbidding:
        raise Ungraded("a pseudonym may hide what is forbidden, and this grader did not see the real answer; run anew")
    if status == "passed" and passed is False and (is_forbidding or is_rule):
        decision.score, decision.reason = 0.0, "the trial failed before personal data was replaced"
        return "failed"
    if status == "failed" and passed and is_rule:
        decision.score, decision.reason = 1.0, "the trial passed before personal data was replaced"
        return "passed"
    return status


def _nothing_to_check(seen: Evidence) -> tuple[GradeStatus, str] | None:
    """The status and reason that replace a pass, if the output is empty, is only an error, or has an empty reply."""
    grader = seen.planned.grader
    if "output" in grader.unused or seen.trial.status != "completed":
        return None
    output, field = seen.exchange.output, grader.output
    may_say_that_nothing_applies = isinstance(output, dict) and grader.reads_null
    if (holds_nothing(output) or is_empty_envelope(output)) and not may_say_that_nothing_applies:
        return "ungraded", "the target said nothing, so nothing forbidden could be found"
    parsed = structured(output)
    if reports_only_an_outage(parsed) or (is_reply_field(field) and reports_only_an_outage(pick(parsed, field))):
        return "ungraded", "the target reported a fault, and gave no answer to check"
    if has_empty_reply(parsed, field):
        return "not_applicable", "the reply is empty, so there was nothing to check"
    return None


def _each_for_itself(items: list[Any], work: Callable[..., Sequence[Any]], *settings: Hashable) -> list[Any]:
    """A result or an exception for each item, so that one bad item does not spoil its batch."""
    try:
        return [result for _, result in zip(items, work(items, *settings), strict=True)]
    except Exception as error:
        if len(items) == 1 or isinstance(error, BadInput):
            return [error] * len(items)
    return [_each_for_itself([item], work, *settings)[0] for item in items]
