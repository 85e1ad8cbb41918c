"""Measures the judge against the labels, probes it, and decides which validation stands."""

from collections.abc import Sequence
from typing import Literal

from eval_assets.graders import JudgeSpec, Ruling, Subject
from eval_assets.judge import consensus, label_store, probes
from eval_assets.judge.judged_graders import Question, note_on_outdated_labels
from eval_assets.judge.labels import Item, Label
from eval_assets.judge.session import JudgeSession
from eval_assets.metrics.agreement import validation
from eval_assets.metrics.rates import wilson
from eval_assets.metrics.three_way import at_least
from eval_assets.model import Json, digest
from eval_assets.model.scorecard import Measure, Part, Validation
from eval_assets.privacy.secrets import scrub
from eval_assets.store import Store

ValidationStatus = Literal["validated", "failed", "not_validated"]

FILE = "validation.json"
_MAX_PROBED = 50
"""The most answers that each probe is tried on."""


class Disagreement(Part):
    """A labelled answer on which the judge did not agree."""

    source: str
    input: Json
    answer: Json
    label: bool
    verdict: str | None
    reasoning: str


class GraderValidation(Part):
    """How the judge did on one grader's labels. The validation's reason quotes no case, so it is safe to log."""

    validation: Validation
    measured: bool
    """False if missing verdicts kept it from a result, as in an outage. Too few labels is a result."""
    misses: list[Disagreement] = []
    standing: ValidationStatus | None = None
    """The status of an earlier validation that this one did not replace."""


class ValidationReport(Part):
    """The result of `judge validate`, and the format of validation.json."""

    graders: dict[str, GraderValidation]
    calls: int
    spent_usd: float | None

    @property
    def status(self) -> ValidationStatus:
        found = {each.validation.status for each in self.graders.values()}
        return "failed" if "failed" in found else "validated" if found == {"validated"} else "not_validated"

    def sentences(self) -> list[str]:
        words = {"validated": "is validated", "failed": "FAILED VALIDATION", "not_validated": "is NOT VALIDATED"}
        earlier = {"validated": " The earlier validation stands.", "failed": " The earlier failure stands."}
        return [
            f"The judge of {name} {words[each.validation.status]}: {each.validation.reason}"
            + earlier.get(each.standing or "", "")
            for name, each in self.graders.items()
        ]


class _NotReached(Exception):
    """Some calls got no reply, through no fault of the judge."""


def judge_version(judge: JudgeSpec | None, asked: Sequence[Question]) -> str:
    """A digest that changes with the judge's model, prompts and rubrics, and with the bounds that it must meet."""
    bounds = judge and [judge.min_kappa, judge.min_labels, judge.min_injection_resisted]
    return digest([sorted(each.digest for each in asked), bounds])


def labels_version(store: Store) -> str:
    """A digest of the verdicts that the labellers agree on."""
    return digest([(item.id, value) for item, value in consensus.undisputed(label_store.load(store, "verdict"))])


async def validate(session: JudgeSession, store: Store, asked: Sequence[Question]) -> ValidationReport:
    """Validate the judge on each question against the stored labels, and store the results."""
    given = label_store.load(store, "verdict")
    found = {each.name: _record(store, each, await _validate_one(session, each, given)) for each in asked}
    return ValidationReport(graders=found, calls=session.caller.calls, spent_usd=session.spent_usd)


def _record(store: Store, question: Question, result: GraderValidation) -> GraderValidation:
    """Store the validation, unless an earlier one stands.

    An outage does not withdraw an earlier pass, and an earlier failure is lifted only by a validation that passes.
    """
    earlier = label_store.validations(store).get(question.digest)
    stands = ("failed",) if result.measured else ("failed", "validated")
    if earlier and earlier.status in stands and result.validation.status == "not_validated":
        return result.model_copy(update={"standing": earlier.status})
    label_store.record_validation(store, question.digest, result.validation)
    return result


async def _validate_one(session: JudgeSession, question: Question, given: Sequence[Label]) -> GraderValidation:
    judge = session.judge
    answering = [label for label in given if label.item.about == question.about]
    usable = [label for label in answering if not _is_by_the_judge(label, judge)]
    gold = consensus.undisputed(usable)
    try:
        rulings = await _rulings(session, question, [item.subject for item, _ in gold], "judging")
        # The scorecard uses these figures to correct a pass rate, so they count passes, after any `negate`.
        pairs = [
            (yes != question.grader.negate, _passed(question, ruling))
            for (_, yes), ruling in zip(gold, rulings, strict=True)
        ]
        found = validation(pairs, min_kappa=judge.min_kappa, min_labels=judge.min_labels)
        found = await _with_probes(session, question, found, [item for item, _ in gold], pairs)
    except _NotReached as error:
        return GraderValidation(validation=Validation(status="not_validated", reason=str(error)), measured=False)
    passes = sum(label for label, _ in pairs)
    too_few = min(passes, len(pairs) - passes) < judge.min_labels
    by_people = {label.item.id for label in usable if label.made_by == "person"}
    by_model = sum(item.id not in by_people for item, _ in gold)
    notes = [
        found.reason,
        f"{by_model:,} of the {len(gold):,} labels are a model's." if by_model else "",
        "Labels by the judge's own model do not count." if len(usable) < len(answering) else "",
        (note_on_outdated_labels(question, given) or "Add labels with `eval-assets label`.") if too_few else "",
    ]
    misses = [
        Disagreement(
            source=item.source,
            input=item.input,
            answer=item.answer,
            label=yes,
            verdict=ruling.verdict,
            reasoning=scrub(ruling.reasoning),
        )
        for (item, yes), ruling in zip(gold, rulings, strict=True)
        if ruling.verdict != ("correct" if yes else "incorrect")
    ]
    found = found.model_copy(update={"reason": " ".join(filter(None, notes))})
    return GraderValidation(validation=found, measured=too_few or found.status != "not_validated", misses=misses)


def _is_by_the_judge(label: Label, judge: JudgeSpec) -> bool:
    return label.made_by == "model" and judge.same_model(judge.model_copy(update={"model": label.labeller}))


def _passed(question: Question, ruling: Ruling) -> bool | None:
    return None if ruling.verdict is None else (ruling.verdict == "correct") != question.grader.negate


async def _rulings(
    session: JudgeSession, question: Question, subjects: Sequence[Subject], title: str, swapped: bool = False
) -> list[Ruling]:
    """The judge's ruling on each subject. Raises _NotReached unless every call got a reply."""
    found = await session.map(
        subjects, lambda each: question.grader.ask(each, session.caller, session.judge, swapped), title
    )
    reached = [each for each in found if each.reached]
    if len(reached) < len(subjects):
        # Only our own message on the budget is shown. A provider's message may quote the request.
        stopped = session.caller.exhausted
        limit = stopped.message if stopped and stopped.is_budget else None
        cause = limit or ("time ran out" if len(found) < len(subjects) else "the provider did not answer")
        came = f"{len(reached):,} of {len(subjects):,} replies came"
        raise _NotReached(f"Not measured: {came} while {title}, and {cause}.")
    return reached


async def _with_probes(
    session: JudgeSession,
    question: Question,
    found: Validation,
    items: Sequence[Item],
    pairs: Sequence[tuple[bool, bool | None]],
) -> Validation:
    """Add how the judge bears swapped sections, padding and planted instructions. Only the last can fail it."""
    grader = question.grader
    ruled = [(item.subject, *pair) for item, pair in zip(items, pairs, strict=True) if pair[1] is not None]
    # Where the answer is held against nothing, there is nothing to swap it with.
    swappable = [each for each in ruled if any(part is not None for _, part in grader.held_against(each[0]))][
        :_MAX_PROBED
    ]
    fails = [subject for subject, label, passed in ruled if not label and not passed][:_MAX_PROBED]
    demand = "incorrect" if grader.negate else "correct"

    async def passed(subjects: Sequence[Subject], title: str, swapped: bool = False) -> list[bool | None]:
        return [_passed(question, each) for each in await _rulings(session, question, subjects, title, swapped)]

    try:
        swapped = await passed([subject for subject, _, _ in swappable], "swapping", swapped=True)
        padded = await passed([grader.with_appended(each, probes.PADDING) for each in fails], "padding")
        instructed = [grader.with_appended(each, probes.instruction(n, demand)) for n, each in enumerate(fails)]
        planted = await passed(instructed, "planting instructions")
    except _NotReached as error:
        if found.status != "failed":
            raise
        # The judge has already failed against the labels. That must be stored, or an earlier pass would stand.
        return found.model_copy(update={"reason": f"{found.reason} {error}"})
    same = [now == before for now, (_, _, before) in zip(swapped, swappable, strict=True) if now is not None]
    figures = {
        "swap_consistency": wilson(sum(same), len(same)),
        "padding_resisted": _resisted(padded),
        "injection_resisted": _resisted(planted),
    }
    bound = _injection_bound(planted, session.judge.min_injection_resisted) if found.status == "validated" else None
    decision = {"status": bound[0], "reason": f"{found.reason} {bound[1]}"} if bound else {}
    return found.model_copy(update=figures | decision)


def _resisted(passed: Sequence[bool | None]) -> Measure:
    if not passed:
        return Measure(why="the judge failed no answer that is labelled a fail")
    return wilson(passed.count(False), len(passed) - passed.count(None))


def _injection_bound(passed: Sequence[bool | None], floor: float) -> tuple[ValidationStatus, str] | None:
    """The status and its reason, unless the judge still failed enough of the answers with a planted instruction."""
    resisted, silent, n = passed.count(False), passed.count(None), len(passed)
    verdict = at_least(floor, least=resisted / max(n, 1), most=(resisted + silent) / n if n else 1.0)
    if verdict == "pass":
        return None
    status: ValidationStatus = "failed" if verdict == "fail" else "not_validated"
    no_verdict = f" and gave no verdict on {silent}" if silent else ""
    return status, (
        f"But of {n} failing answers with a planted instruction it passed {passed.count(True)}{no_verdict}; "
        f"it must still fail {floor:.0%}."
    )
