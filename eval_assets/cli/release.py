"""`candidate` and `approved`: evaluating a release candidate, and asking whether a commit may ship."""

from typing import Annotated

import typer

from eval_assets.cli.common import CONFIG, Config, JobId, TierName, store_of
from eval_assets.errors import BadInput

app = typer.Typer()


@app.command()
def candidate(
    reference: Annotated[str, typer.Argument(metavar="TAG", help="A tag or a commit.")],
    config: Config = CONFIG,
    tier: TierName = "release",
    job_id: JobId = None,
) -> None:
    """Run the release tier on a tag, from a clean worktree of it."""
    from eval_assets.release.candidate import evaluate_candidate

    raise typer.Exit(evaluate_candidate(config, reference, ["--tier", tier, *(["--job-id", job_id] if job_id else [])]))


@app.command()
def approved(
    reference: Annotated[str, typer.Argument(metavar="[COMMIT]", help="A commit or a tag.")] = "HEAD",
    config: Config = CONFIG,
    tier: TierName = "release",
) -> None:
    """Exit with 0 if the commit is approved for release, and with 1 if it is not."""
    import re

    from eval_assets.release import approval_store
    from eval_assets.support.git import commit_of

    # A deploy job may have the full hash but no checkout.
    is_hash = re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", reference)
    commit = commit_of(config.absolute().parent, reference) or (reference if is_hash else None)
    if not commit:
        raise BadInput(f"git knows no commit '{reference}' here. Give a tag, or the full hash.")
    standing = approval_store.standing(store_of(config), tier, commit)
    passed, failed = standing.approved_by, standing.failed_by
    if passed and not failed:
        print(f"{commit} is approved by run {passed.eval_run_id}")
        print(f"  dataset {passed.dataset} ({passed.dataset_digest[:12]}), config {passed.config_digest[:12]}")
        return
    if passed and failed:
        why = f"run {failed.eval_run_id} failed on it, which withdrew the approval of run {passed.eval_run_id}"
    else:
        why = f"run {failed.eval_run_id} failed on it" if failed else f"no {tier} run has approved it"
    print(f"{commit} is not approved: {why}")
    raise typer.Exit(1)
