"""Launches a tier's job and gives its scorecard. The command line and the library are thin layers over this."""

import uuid
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from eval_assets.config import Project, RunOptions
from eval_assets.defs import ad_hoc
from eval_assets.defs.execute import execute
from eval_assets.defs.names import Names
from eval_assets.errors import BadInput
from eval_assets.evaluation import Evaluation
from eval_assets.model.scorecard import Scorecard
from eval_assets.steps.launch import Launch
from eval_assets.store import runs
from eval_assets.store.steps import StepLog
from eval_assets.support.home import clear_verdict


@dataclass(frozen=True)
class Evaluated:
    card: Scorecard
    folder: Path
    """Where the reports are."""
    notes: list[str]
    """What happened to the baseline and the approval."""


def new_run_id() -> str:
    return uuid.uuid4().hex[:12]


def evaluate(
    project: Project, eval_run_id: str, options: RunOptions, *, tier: str | None = None, day: date | None = None
) -> Evaluated:
    """Run a tier's job. If the id is known the run resumes, and what is not given is as it was then."""
    if earlier := runs.find(project.store, eval_run_id):
        tier = tier or earlier.tier
        day = day or _day(earlier.partition)
        options = options.model_copy(update={"trials": options.trials or earlier.trials})
    chosen = project.tier(tier or "prime")
    if chosen.spec.from_production:
        day = check_day(project, day)
    elif day:
        raise BadInput(f"--date is for a tier from production, and {chosen.name} reads a file. Leave it out.")
    return _launch(project, chosen.name, eval_run_id, options, day)


def regrade(project: Project, source: str, eval_run_id: str, options: RunOptions) -> Evaluated:
    """Grade a stored run's trials under today's config, as a new run. The target is not called."""
    earlier = runs.get(project.store, source)
    options = options.model_copy(update={"regrade": earlier.eval_run_id})
    return _launch(project, earlier.tier, eval_run_id, options, _day(earlier.partition))


def check_day(project: Project, day: date | None) -> date:
    """The day asked for, by default yesterday."""
    yesterday = project.last_full_day()
    if day and not date(2000, 1, 1) <= day <= yesterday + timedelta(days=1):
        raise BadInput(f"--date {day} is not between 2000 and today in {project.file.timezone}. Give an earlier day.")
    return day or yesterday


def _day(partition: str | None) -> date | None:
    return date.fromisoformat(partition) if partition else None


def _launch(project: Project, tier: str, eval_run_id: str, options: RunOptions, day: date | None) -> Evaluated:
    launch = Launch(project, tier, options.model_copy(update={"job_id": eval_run_id}), day)
    gives_approvals, is_ad_hoc = project.tier(tier).spec.approval, Evaluation(launch, "", eval_run_id).is_ad_hoc()
    with project.store.hold(eval_run_id):
        clear_verdict(Path(options.out) if options.out else None)
        if is_ad_hoc:
            done = execute(project, ad_hoc.JOB, launch.options, day=day, op_config=ad_hoc.op_config(project, tier, day))
        else:
            only = [Names.of(project).key(tier, step) for step in ("grades", "scorecard")] if options.regrade else None
            done = execute(project, tier, launch.options, day=day, only=only)
    scored = StepLog(project.store, done.launch_id, tier, day).of_this_launch("scorecard")
    assert scored and scored.eval_run_id
    card = runs.scorecard(project.store, scored.eval_run_id)
    approval_note = done.approval_note
    if is_ad_hoc and gives_approvals:
        approval_note = f"No approval: the run is ad hoc: {launch.why_ad_hoc or 'it goes on from an ad hoc run'}."
    notes = [scored.note, approval_note if card.verdict == "pass" else None]
    return Evaluated(card, launch.report_folder(card.eval_run_id), [note for note in notes if note])
