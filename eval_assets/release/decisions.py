"""What a person can decide about a commit's attempts: to accept weaker rules, and to set an attempt aside."""

from eval_assets.errors import BadInput, suggest
from eval_assets.release import approval_store
from eval_assets.release.approval_store import Standing
from eval_assets.release.attempts import SignedDecision
from eval_assets.store import Store
from eval_assets.support.wording import some


def accept(store: Store, tier: str, commit: str, decision: SignedDecision) -> Standing:
    """Approve a commit whose passing run waits only for someone to agree to its weaker rules."""
    standing = approval_store.standing(store, tier, commit)
    attempt = standing.deciding
    review = attempt.review if attempt and attempt.verdict == "pass" and not standing.approved else None
    if not (attempt and review and review.weakenings) or review.pool_problem or review.obstacle:
        raise BadInput(f"no weaker rules are waiting to be accepted for {commit[:12]}. {standing.reason}")
    approval_store.record_acceptance(store, attempt.run, decision)
    approval_store.record(store, attempt.eval_run_id)
    return approval_store.standing(store, tier, commit)


def set_aside(store: Store, tier: str, commit: str, run_ids: list[str], decision: SignedDecision) -> Standing:
    """Stop counting attempts that say nothing about the code, such as one that ran during an outage."""
    attempts = {each.eval_run_id: each for each in approval_store.standing(store, tier, commit).attempts}
    if unknown := [each for each in run_ids if each not in attempts]:
        raise BadInput(f"{some(unknown)} is not an attempt on {commit[:12]}. {suggest(unknown[0], attempts)}")
    for eval_run_id in run_ids:
        approval_store.record_set_aside(store, attempts[eval_run_id].run, decision)
    listed = approval_store.standing(store, tier, commit).attempts
    aside = {each.eval_run_id for each in listed if each.set_aside}
    # A passing run that is left with no attempt to be pooled with needs no new run to say so.
    for attempt in listed:
        review = attempt.review
        if review and review.pool_problem and aside.issuperset(review.pooled) and not attempt.set_aside:
            alone = review.model_copy(update={"pooled": [], "pool_problem": None, "pool_failed": False})
            approval_store.record_review(store, attempt.run, alone)
            if not (alone.obstacle or alone.weakenings):
                approval_store.record(store, attempt.eval_run_id)
    return approval_store.standing(store, tier, commit)
