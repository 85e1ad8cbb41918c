"""Watches which files the target reads in a run that could approve its commit."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from eval_assets.model import Run
from eval_assets.release.commits import why_opened_files_are_not_the_commits
from eval_assets.steps.launch import Launch
from eval_assets.store import runs
from eval_assets.support import usercode


@asynccontextmanager
async def watching_files(launch: Launch, run: Run) -> AsyncIterator[None]:
    """Mark the run as dirty if the target has read a file that the commit lacks, in the block or when it was imported.

    The mark is stored however the block ends, so it holds for a run that is resumed, and for trials on a worker.
    """
    target = launch.tier.target
    can_approve = launch.tier.spec.approval and run.commit and not (run.ad_hoc or run.dirty)
    if not (can_approve and (target.functions() or target.environment)):
        yield
        return
    try:
        with usercode.noting_opened_files(target.root):
            yield
    finally:
        why = why_opened_files_are_not_the_commits(target, launch.project.home, run.started)
        if why and not (stored := runs.get(launch.store, run.eval_run_id)).dirty:
            runs.amend(launch.store, replace(stored, dirty=True, why_dirty=why))
