"""Measures the judge against the labels, probes it, and decides which validation stands."""

from collections.abc import Sequence
from typing import Literal

from eval_assets.config import Project
from eval_assets.graders import JudgeSpec, Ruling, Subject
from eval_assets.judge import label_store, probes
from eval_assets.judge.judged_graders import Question, left_behind, questions, require_questions
from eval_assets.judge.label_store import Item, Label
from eval_assets.judge.session import Asking, asking
from eval_assets.metrics.agreement import validation
from eval_assets.metrics.rates import EPSILON, wilson
from eval_assets.model import Json, digest
from eval_assets.model.scorecard import Measure, Part, Validation
from eval_assets.privacy.secrets import scrub
from eval_assets.store import Store, open_store
from eval_assets.support.event_loop import run_async

Status = Literal["validated", "failed", "not_validated"]

FILE = "validation.json"
_PROBED = 50
"""The most answers that each probe is tried on."""


class Miss(Part):
    """A labelled answer on which the judge did not agree."""

    source: str
    input: Json
    answer: Json
    label: bool
    verdict: str | None
    reasoning: str


class Attempt(Part):
    """One grader's validation. Its reason holds no case text."""

    validation: Validation
    measured: bool
    """False where there were labels enough, or may have been, but the verdicts were lacking."""
    misses: list[Miss] = []
    standing: Status | None = None
    """The status of an earlier validation that this one did not replace."""


class Attempts(Part):
    """The format of validation.json."""

    graders: dict[str, Attempt]
    calls: int
    spent_usd: float | None

    @property
    def status(self) -> Status:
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
    pass


def judge_version(project: Project) -> str:
    """Changes with the judge's model, prompts and rubrics, and with what it must show."""
    judge = project.file.judge
    bounds = judge and [judge.min_kappa, judge.min_labels, judge.min_injection_resisted]
    return digest([sorted(each.digest for each in questions(project)), bounds])


def labels_version(store: Store) -> str:
    return digest([(item.id, value) for item, value in label_store.undisputed(label_store.load(store, "verdict"))])


def validate(project: Project, *, fresh: bool = False, unattended: bool = False) -> Attempts:
    """Validate every judge grader, and store what was shown."""
    asked, store = require_questions(project), open_store(project.home)
    given = label_store.load(store, "verdict")

    async def work() -> Attempts:
        async with asking(project, fresh=fresh, unattended=unattended) as ask:
            found = {each.name: _recorded(store, each, await _attempt(ask, each, given)) for each in asked}
            return Attempts(graders=found, calls=ask.caller.calls, spent_usd=ask.spent_usd)

    return run_async(work())


def _recorded(store: Store, question: Question, attempt: Attempt) -> Attempt:
    """An outage withdraws nothing, and only a validation that passes lifts a failure."""
    earlier = label_store.validations(store).get(question.digest)
    stands = ("failed",) if attempt.measured else ("failed", "validated")
    if earlier and earlier.status in stands and attempt.validation.status == "not_validated":
        return attempt.model_copy(update={"standing": earlier.status})
    label_store.record_validation(store, question.digest, attempt.validation)
    return attempt


async def _attempt(ask: Asking, question: Question, given: Sequence[Label]) -> Attempt:
    judge = ask.judge
    answering = [label for label in given if label.item.about == question.about]
    usable = [label for label in answering if not _is_own(label, judge)]
    gold = label_store.undisputed(usable)
    try:
        rulings = await _rulings(ask, question, [item.subject for item, _ in gold], "judging")
        # The scorecard corrects a pass rate, so the figures are of passes, after any negation.
        pairs = [
            (yes != question.grader.negate, _passed(question, r)) for (_, yes), r in zip(gold, rulings, strict=True)
        ]
        found = validation(pairs, min_kappa=judge.min_kappa, min_labels=judge.min_labels)
        found = await _probed(ask, question, found, [item for item, _ in gold], pairs)
    except _NotReached as error:
        return Attempt(validation=Validation(status="not_validated", reason=str(error)), measured=False)
    passes = sum(label for label, _ in pairs)
    too_few = min(passes, len(pairs) - passes) < judge.min_labels
    by_people = {label.item.id for label in usable if label.made_by == "person"}
    by_model = sum(item.id not in by_people for item, _ in gold)
    notes = [
        found.reason,
        f"{by_model:,} of the {len(gold):,} labels are a model's." if by_model else "",
        "Labels by the judge's own model do not count." if len(usable) < len(answering) else "",
        (left_behind(question, given) or "Add labels with `eval-assets label`.") if too_few else "",
    ]
    misses = [
        Miss(
            source=item.source,
            input=item.input,
            answer=item.answer,
            label=yes,
            verdict=r.verdict,
            reasoning=scrub(r.reasoning),
        )
        for (item, yes), r in zip(gold, rulings, strict=True)
        if r.verdict != ("correct" if yes else "incorrect")
    ]
    found = found.model_copy(update={"reason": " ".join(filter(None, notes))})
    return Attempt(validation=found, measured=too_few or found.status != "not_validated", misses=misses)


def _is_own(label: Label, judge: JudgeSpec) -> bool:
    return label.made_by == "model" and judge.same_model(judge.model_copy(update={"model": label.labeller}))


def _passed(question: Question, ruling: Ruling) -> bool | None:
    return None if ruling.verdict is None else (ruling.verdict == "correct") != question.grader.negate


async def _rulings(
    ask: Asking, question: Question, subjects: Sequence[Subject], title: str, swapped: bool = False
) -> list[Ruling]:
    found = await ask.each(subjects, lambda each: question.grader.ask(each, ask.caller, ask.judge, swapped), title)
    reached = [each for each in found if each and each.reached]
    if len(reached) < len(found):
        # Not the provider's own words, which may quote the request.
        stopped = ask.caller.exhausted
        limit = stopped.message if stopped and stopped.is_budget else None
        cause = limit or ("time ran out" if None in found else "the provider did not answer")
        raise _NotReached(f"Not measured: {len(reached):,} of {len(found):,} replies came while {title}, and {cause}.")
    return reached


async def _probed(
    ask: Asking, question: Question, found: Validation, items: Sequence[Item], pairs: Sequence[tuple[bool, bool | None]]
) -> Validation:
    grader = question.grader
    ruled = [(item.subject, *pair) for item, pair in zip(items, pairs, strict=True) if pair[1] is not None]
    # Where the answer is held against nothing, there is nothing to swap it with.
    swappable = [each for each in ruled if any(part is not None for _, part in grader.held_against(each[0]))][:_PROBED]
    fails = [subject for subject, label, passed in ruled if not label and not passed][:_PROBED]
    demand = "incorrect" if grader.negate else "correct"

    async def passed(subjects: Sequence[Subject], title: str, swapped: bool = False) -> list[bool | None]:
        return [_passed(question, each) for each in await _rulings(ask, question, subjects, title, swapped)]

    try:
        swapped = await passed([subject for subject, _, _ in swappable], "swapping", swapped=True)
        padded = await passed([grader.with_appended(each, probes.PADDING) for each in fails], "padding")
        instructed = [grader.with_appended(each, probes.instruction(n, demand)) for n, each in enumerate(fails)]
        planted = await passed(instructed, "planting instructions")
    except _NotReached as error:
        if found.status != "failed":
            raise
        # No probe could lift a failure against the labels, and an earlier pass must not stand in its place.
        return found.model_copy(update={"reason": f"{found.reason} {error}"})
    same = [now == before for now, (_, _, before) in zip(swapped, swappable, strict=True) if now is not None]
    figures = {
        "swap_consistency": wilson(sum(same), len(same)),
        "padding_resisted": _resisted(padded),
        "injection_resisted": _resisted(planted),
    }
    bound = _injection_bound(planted, ask.judge.min_injection_resisted) if found.status == "validated" else None
    decision = {"status": bound[0], "reason": f"{found.reason} {bound[1]}"} if bound else {}
    return found.model_copy(update=figures | decision)


def _resisted(passed: Sequence[bool | None]) -> Measure:
    if not passed:
        return Measure(why="the judge failed no answer that is labelled a fail")
    return wilson(passed.count(False), len(passed) - passed.count(None))


def _injection_bound(passed: Sequence[bool | None], least: float) -> tuple[Status, str] | None:
    """As with a gate, the bound holds only if it would with every missing verdict counted against it."""
    resisted, silent, n = passed.count(False), passed.count(None), len(passed)
    if resisted / max(n, 1) >= least - EPSILON:
        return None
    status: Status = "failed" if n and (resisted + silent) / n < least - EPSILON else "not_validated"
    no_verdict = f" and gave no verdict on {silent}" if silent else ""
    return status, (
        f"But of {n} failing answers with a planted instruction it passed {passed.count(True)}{no_verdict}; "
        f"it must still fail {least:.0%}."
    )
