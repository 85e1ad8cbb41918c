"""Runs the release tier, from a clean worktree, when a tag that matches the pattern appears."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import dagster as dg

from eval_assets.config import Project
from eval_assets.defs.context import RUN_ID_TAG
from eval_assets.defs.failures import clean_errors, failure
from eval_assets.defs.names import Names
from eval_assets.defs.sensing import sensor
from eval_assets.errors import BadInput
from eval_assets.release.candidate import evaluate_candidate
from eval_assets.support.git import git


class Candidate(dg.Config):
    reference: str
    tier: str = "release"


def build(project: Project, jobs: Mapping[str, Any]) -> dg.SensorDefinition | None:
    tiers = [tier.name for tier in project.tiers.values() if tier.spec.approval]
    if not tiers:
        return None

    @dg.op(name=Names.of(project)("evaluate_in_worktree"))
    def evaluate(context: dg.OpExecutionContext, config: Candidate) -> None:
        eval_run_id = f"rc-{(context.run.root_run_id or context.run.run_id)[:8]}"  # a retry resumes
        with clean_errors(), NamedTemporaryFile("r", encoding="utf-8") as problem_file:
            arguments = ["--tier", config.tier, "--job-id", eval_run_id, "--unattended", "--no-batch"]
            code = evaluate_candidate(project.path, config.reference, arguments, Path(problem_file.name))
            problem = problem_file.read() or f"it exited with {code}; see stderr."
        context.log.info(f"Run {eval_run_id} of {config.tier} exited with {code}.")
        # The tier's own Dagster run carries the verdict and raises the alert, if it got as far as ending.
        own = context.instance.get_runs(dg.RunsFilter(tags={RUN_ID_TAG: eval_run_id}))
        if code and not any(run.is_finished for run in own):
            raise failure("bad_input" if code == 2 else "fault", f"{config.reference} could not be run: {problem}")

    @dg.job(
        name=Names.of(project)("evaluate_candidate"),
        executor_def=dg.in_process_executor,
        description="Runs a tier on a tag, from a clean worktree.",
    )
    def job() -> None:
        evaluate()

    def tick(context: dg.SensorEvaluationContext, cursor: Any) -> tuple[list[dg.RunRequest], Any]:
        if (
            git(project.root, "remote")
            and git(project.root, "fetch", "--quiet", "--tags", "--force", timeout=40) is None
        ):
            context.log.warning("git fetch failed, so only local tags are seen.")
        tags = _tags(project)
        # Candidates from before the sensor was switched on are history, but for the newest.
        new = tags[-1:] if cursor is None else [each for each in tags if each not in cursor]
        requests = [
            dg.RunRequest(
                run_key=f"{tier}:{each}",
                run_config=dg.RunConfig({evaluate.name: Candidate(reference=each.split()[1], tier=tier)}),
                tags={"git_tag": each.split()[0]},
            )
            for each in new
            for tier in tiers
        ]
        return requests, tags

    description = f"Runs {', '.join(tiers)} when a git tag like {project.file.automation.release_tags} appears."
    return sensor(project, "release_candidate", tick, jobs=[job], every=60, description=description)


def _tags(project: Project) -> list[str]:
    """`name commit` for each candidate, oldest first."""
    fields = "%(refname:strip=2) %(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end)"
    order = ("--sort=version:refname", "--sort=creatordate")
    listing = git(project.root, "for-each-ref", *order, f"--format={fields}", "refs/tags")
    if listing is None:
        raise BadInput(f"git cannot list the tags in {project.root}. Run this sensor in a clone, or switch it off.")
    return [line for line in listing.splitlines() if fnmatchcase(line.split()[0], project.file.automation.release_tags)]
