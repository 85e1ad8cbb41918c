"""Stores attempts and approvals, and works out from them whether a commit is approved now."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, or_, select, update

from eval_assets.model import Run
from eval_assets.model.scorecard import Validation
from eval_assets.release.attempts import Attempt, Review, Rulebook, SignedDecision
from eval_assets.store import tables
from eval_assets.store.connection import Store
from eval_assets.store.documents import decode, encode
from eval_assets.support.wording import some

_runs, _attempts, _approvals = tables.runs, tables.attempts, tables.approvals


@dataclass(frozen=True, kw_only=True)
class Standing:
    """Whether a commit may ship. It is true or false as `approved` is."""

    commit: str
    approved: bool
    reason: str
    """One sentence on why the commit is approved now, or is not. It holds no case text."""
    attempts: list[Attempt]
    """The attempts on the commit, and those on other commits that were pooled with them, oldest first."""
    deciding: Attempt | None = None
    """The attempt that the reason is about."""
    earlier_failures: list[Attempt] = field(default_factory=list)
    """The attempts that failed on other code between the approval before and this commit's attempts, oldest first."""

    def __bool__(self) -> bool:
        return self.approved


def record(store: Store, eval_run_id: str) -> None:
    """Note that the run has earned an approval."""
    row = {"eval_run_id": eval_run_id, "created": datetime.now(UTC)}
    store.execute(store.insert(_approvals).values(row).on_conflict_do_nothing())


def record_attempt(store: Store, run: Run, rules: Rulebook, files_digest: str | None) -> None:
    """A run that is resumed under other rules keeps its earlier ones too."""
    _ensure_row(store, run)
    stored = store.value(select(_attempts.c.rulebooks).filter_by(eval_run_id=run.eval_run_id))
    if rules not in (rulebooks := decode(stored, list[Rulebook]) if stored else []):
        _set(store, run, rulebooks=encode([*rulebooks, rules], list[Rulebook]), files_digest=files_digest)


def record_review(store: Store, run: Run, review: Review) -> None:
    _set(store, run, review=encode(review))


def record_acceptance(store: Store, run: Run, decision: SignedDecision) -> None:
    _set(store, run, acceptance=encode(decision))


def record_set_aside(store: Store, run: Run, decision: SignedDecision) -> None:
    _set(store, run, set_aside=encode(decision))


def _ensure_row(store: Store, run: Run) -> None:
    row = {"eval_run_id": run.eval_run_id, "commit_hash": run.commit}
    store.execute(store.insert(_attempts).values(row).on_conflict_do_nothing())


def _set(store: Store, run: Run, **values: Any) -> None:
    _ensure_row(store, run)
    store.execute(update(_attempts).filter_by(eval_run_id=run.eval_run_id).values(values))


def attempts(store: Store, tier: str, *conditions: ColumnElement[bool]) -> list[Attempt]:
    """The tier's attempts, oldest first. The runs of release 0.1.0 have no row, and are known by their commit."""
    of_run = (_runs.c[name] for name in ("document", "verdict", "created", "finished", "evaluated_commit"))
    query = (
        select(*of_run, _attempts, _approvals.c.created.label("approved"))
        .select_from(_runs)
        .outerjoin(_attempts, _attempts.c.eval_run_id == _runs.c.eval_run_id)
        .outerjoin(_approvals, _approvals.c.eval_run_id == _runs.c.eval_run_id)
        .where(store.owns_run, _runs.c.tier == tier, *conditions)
        .where(or_(_attempts.c.eval_run_id.is_not(None), _runs.c.evaluated_commit.is_not(None)))
        .order_by(_runs.c.finished.nulls_last(), _runs.c.created)
    )
    return [
        Attempt(
            run=decode(row.document, Run),
            verdict=row.verdict,
            time=row.finished or row.created,
            speaks_for_commit=row.evaluated_commit is not None,
            files_digest=row.files_digest,
            rulebooks=decode(row.rulebooks, list[Rulebook]) if row.rulebooks else [],
            review=row.review and decode(row.review, Review),
            has_approval=row.approved is not None,
            acceptance=row.acceptance and decode(row.acceptance, SignedDecision),
            set_aside=row.set_aside and decode(row.set_aside, SignedDecision),
        )
        for row in store.rows(query)
    ]


def tiers_with_attempts(store: Store) -> set[str]:
    joined = _runs.join(_attempts, _attempts.c.eval_run_id == _runs.c.eval_run_id)
    return {row.tier for row in store.rows(select(_runs.c.tier).select_from(joined).where(store.owns_run).distinct())}


def newest_commit(store: Store, tier: str) -> str | None:
    """The commit that the tier's newest finished run counted for or against."""
    runs = tables.runs.c
    query = select(runs.evaluated_commit).where(store.owns_run, runs.tier == tier, runs.evaluated_commit.is_not(None))
    commit: str | None = store.value(query.order_by(runs.finished.desc()).limit(1))
    return commit


def projects_that_evaluated(store: Store, tier: str, commit: str) -> set[str]:
    joined = _runs.outerjoin(_attempts, _attempts.c.eval_run_id == _runs.c.eval_run_id)
    query = select(_runs.c.project).select_from(joined).where(_runs.c.tier == tier, _is_on(commit))
    return {row.project for row in store.rows(query)}


def _is_on(commit: str) -> ColumnElement[bool]:
    return or_(_runs.c.evaluated_commit == commit, _attempts.c.commit_hash == commit)


def standing(store: Store, tier: str, commit: str) -> Standing:
    found = _standing(store, tier, commit)
    if found.deciding is None:
        return found
    listed, failures = {each.eval_run_id for each in found.attempts}, list[Attempt]()
    for attempt in attempts(store, tier, or_(_runs.c.verdict == "fail", _approvals.c.created.is_not(None))):
        if attempt.time > found.deciding.time:
            break
        if attempt.verdict == "fail" and attempt.eval_run_id not in listed:
            failures.append(attempt)
        elif attempt.verdict == "pass" and attempt.run.commit != commit:
            failures.clear()
    return replace(found, earlier_failures=failures)


def standing_of_commit(store: Store, commit: str) -> Standing:
    """The standing in `release`, unless another tier that gives approvals has failed the commit."""
    found = standing(store, "release", commit)
    joined = _runs.join(_attempts, _attempts.c.eval_run_id == _runs.c.eval_run_id)
    failing = select(_runs.c.tier).select_from(joined).where(store.owns_run, _is_on(commit), _runs.c.verdict == "fail")
    for tier in sorted({row.tier for row in store.rows(failing)} - {"release"}) if found else ():
        other = standing(store, tier, commit)
        if not other and any(
            each.verdict == "fail" and each.speaks_for_commit and not each.set_aside for each in other.attempts
        ):
            return replace(other, reason=f"In the tier {tier}, {other.reason[0].lower()}{other.reason[1:]}")
    return found


def _standing(store: Store, tier: str, commit: str) -> Standing:
    """Withdrawal is worked out here and not written down, so that no crash can leave a failed commit approved."""
    is_own = _is_on(commit)
    own = listed = attempts(store, tier, is_own)
    if pooled := {each for attempt in own if attempt.review for each in attempt.review.pooled}:
        listed = attempts(store, tier, or_(is_own, _runs.c.eval_run_id.in_(pooled)))
    counted = [each for each in reversed(own) if not each.set_aside]
    for place, attempt in enumerate(counted):
        if attempt.speaks_for_commit and attempt.verdict == "pass" and attempt.has_approval:
            if _has_failed_judge(store, attempt):
                reason = f"Run {attempt.eval_run_id} passed on it, but its judge has failed validation since."
                return Standing(commit=commit, approved=False, reason=reason, attempts=listed, deciding=attempt)
            return Standing(commit=commit, approved=True, reason=_why(attempt), attempts=listed, deciding=attempt)
        if attempt.speaks_for_commit and (attempt.verdict == "fail" or (attempt.review and attempt.review.pool_failed)):
            reason = why_not(attempt)
            if withdrawn := next((each for each in counted[place + 1 :] if each.has_approval), None):
                reason = f"{reason[:-1]}, which withdrew the approval of run {withdrawn.eval_run_id}."
            # A pass since then has more to say: why it did not bring the approval back.
            newer = next((each for each in counted[:place] if each.review), None)
            reason, attempt = (why_not(newer), newer) if newer else (reason, attempt)
            return Standing(commit=commit, approved=False, reason=reason, attempts=listed, deciding=attempt)
    newest = next((each for each in counted if each.review), counted[0] if counted else None)
    reason = why_not(newest) if newest else f"No {tier} run has approved it."
    return Standing(commit=commit, approved=False, reason=reason, attempts=listed, deciding=newest)


def _has_failed_judge(store: Store, attempt: Attempt) -> bool:
    if not (digests := attempt.review and attempt.review.judge_digests):
        return False
    query = select(tables.validations.c.document).where(tables.validations.c.grader_digest.in_(digests))
    return any(Validation.model_validate_json(row.document).status == "failed" for row in store.rows(query))


def _why(attempt: Attempt) -> str:
    reason = f"Run {attempt.eval_run_id} passed on it"
    if attempt.review and attempt.review.pooled:
        reason += f", also when pooled with {some(attempt.review.pooled)}"
    return reason + (f", under weaker rules that {attempt.acceptance.by} accepted." if attempt.acceptance else ".")


def why_not(attempt: Attempt) -> str:
    """One sentence on why the attempt has earned no approval."""
    run, review = f"Run {attempt.eval_run_id}", attempt.review
    if attempt.verdict is None:
        return f"{run} has not finished."
    if attempt.verdict != "pass":
        return f"{run} failed on it." if attempt.verdict == "fail" else f"{run} was inconclusive."
    if review is None:
        return f"{run} passed, but {attempt.run.tier}/approval has not been materialized for it."
    if problem := review.pool_problem or review.obstacle:
        return f"{run} passed, but {problem}."
    if not review.weakenings:
        return f"{run} passed, but it was last scored in a checkout that was not this commit."
    first, *others = review.weakenings
    more = f"; and {len(others)} more" if others else ""
    return (
        f"{run} passed under weaker rules than run {first.since} ({first.change.removesuffix('.')}{more}), "
        "which someone must agree to with `eval-assets accept`."
    )
