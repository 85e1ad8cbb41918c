"""`candidate`, `approved` and `accept`: evaluating a release candidate, and deciding whether a commit may ship."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eval_assets.cli.common import CONFIG, Config, JobId, TierName, store_of
from eval_assets.errors import EXIT_INCONCLUSIVE, BadInput

if TYPE_CHECKING:
    from eval_assets.release.approval_store import Standing
    from eval_assets.release.attempts import Attempt, SignedDecision

app = typer.Typer()

Commit = Annotated[str, typer.Argument(metavar="[COMMIT]", help="A commit or a tag.")]


@app.command()
def candidate(
    reference: Annotated[str, typer.Argument(metavar="TAG", help="A tag or a commit.")],
    config: Config = CONFIG,
    tier: TierName = "release",
    job_id: JobId = None,
) -> None:
    """Run the release tier on a clean worktree of a tag. It exits with 0 only if the commit is then approved."""
    from eval_assets.release.candidate import evaluate_candidate

    code = evaluate_candidate(config, reference, ["--tier", tier, *(["--job-id", job_id] if job_id else [])])
    if code == 0 and not _standing(config, tier, reference) and _gives_approvals(config, tier):
        print(f"The run passed, but {reference} is not approved. `eval-assets approved {reference}` says why.")
        code = EXIT_INCONCLUSIVE
    raise typer.Exit(code)


@app.command()
def approved(
    reference: Commit = "HEAD",
    config: Config = CONFIG,
    tier: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Ask this tier alone.  [default: release, unless another tier has failed it]"
        ),
    ] = None,
) -> None:
    """Exit with 0 if the commit is approved for release, and with 1 if it is not. It lists the attempts."""
    standing = _standing(config, tier, reference)
    _print(standing)
    raise typer.Exit(0 if standing.approved else 1)


@app.command()
def accept(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why you accept. It is stored with the approval.")],
    reference: Commit = "HEAD",
    set_aside: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Stop counting this attempt, and accept no rules.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who decides.  [default: git's user]")] = None,
    config: Config = CONFIG,
    tier: TierName = "release",
) -> None:
    """Accept the weaker rules under which a commit passed, as `approved` lists them. The decision is recorded."""
    from datetime import UTC, datetime

    from eval_assets.privacy.secrets import scrub
    from eval_assets.release import decisions
    from eval_assets.release.attempts import SignedDecision
    from eval_assets.release.lookup import store_for_commit
    from eval_assets.support.git import git, named_commit
    from eval_assets.support.wording import one_line

    root = config.absolute().parent
    commit, who = named_commit(root, reference), one_line(by or git(root, "config", "user.name") or "")
    if not reason.strip():
        raise BadInput("--reason is empty. Say why, for whoever reads the approval later.")
    if not who:
        raise BadInput("git has no user.name here, and the decision needs a name. Give yours with --by.")
    store = store_for_commit(store_of(config), config, tier, commit)
    decision = SignedDecision(by=who, reason=scrub(one_line(reason)), time=datetime.now(UTC))
    if not set_aside:
        _print(decisions.accept(store, tier, commit, decision))
        return
    _print(standing := decisions.set_aside(store, tier, commit, set_aside, decision))
    if not standing.approved:
        print("The next run on this commit is pooled without what is set aside.")


def _standing(config: Path, tier: str | None, reference: str) -> "Standing":
    from eval_assets.release.lookup import find_standing
    from eval_assets.support.git import named_commit

    commit = named_commit(config.absolute().parent, reference)
    return find_standing(store_of(config), config, tier, commit)


def _gives_approvals(config: Path, name: str) -> bool:
    """A tier that only the tag's config has is taken to give them."""
    from eval_assets.config import load_project

    tier = load_project(config).tiers.get(name)
    return tier is None or bool(tier.spec.approval)


def _print(standing: "Standing") -> None:
    deciding = standing.deciding
    if standing.approved and deciding:
        run = deciding.run
        print(f"{standing.commit} is approved by run {run.eval_run_id}")
        print(f"  dataset {run.dataset} ({run.dataset_digest[:12]}), config {run.config_digest[:12]}")
    else:
        print(f"{standing.commit} is not approved: {standing.reason[0].lower()}{standing.reason[1:]}")
    if standing.attempts:
        print("Attempts, oldest first:")
    for attempt in standing.attempts:
        print(*_lines(attempt, standing.commit), sep="\n    ")
    if standing.earlier_failures:
        print("Failures on other code since the approval before:")
    for attempt in standing.earlier_failures:
        run, aside = attempt.run, "; set aside" if attempt.set_aside else ""
        print(f"  {run.eval_run_id}  {run.started:%Y-%m-%d %H:%M} UTC  fail; on {(run.commit or '')[:12]}{aside}")


def _lines(attempt: "Attempt", commit: str) -> Iterator[str]:
    run, review = attempt.run, attempt.review
    facts: list[str] = [attempt.verdict or "not finished"]
    if run.commit != commit:
        facts.append(f"on {(run.commit or '')[:12]}, which has the same code")
    if attempt.verdict and not attempt.speaks_for_commit:
        facts.append("no verdict on this commit, as its tree or target is not known to be that commit")
    if run.regraded_from:
        facts.append(f"a regrade of {run.regraded_from}")
    if review and review.pooled:
        together = "fail" if review.pool_failed else "inconclusive" if review.pool_problem else "pass"
        facts.append(f"pooled with {', '.join(review.pooled)}: {together}")
    yield f"  {run.eval_run_id}  {run.started:%Y-%m-%d %H:%M} UTC  {'; '.join(facts)}"
    for each in review.weakenings if review else ():
        yield f"weaker than run {each.since}: {each.change}"
    if attempt.acceptance:
        yield f"accepted {_signed(attempt.acceptance)}"
    if attempt.set_aside:
        yield f"set aside {_signed(attempt.set_aside)}"


def _signed(decision: "SignedDecision") -> str:
    return f"by {decision.by} on {decision.time:%Y-%m-%d}: {decision.reason}"
