"""Around a launch: what it prints, and how to resume it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from eval_assets.cli.common import complain, print_scorecard
from eval_assets.errors import Fault, Interrupted

if TYPE_CHECKING:
    from eval_assets.defs.launcher import Evaluated
    from eval_assets.model.scorecard import Scorecard

_RESUME = "To resume, repeat the command with --job-id {}"


def launch_and_print(config: Path, job_id: str | None, launch: Callable[[str], "Evaluated"]) -> "Scorecard":
    done = launch_resumably(job_id, launch)
    print_evaluated(config, done)
    return done.card


def launch_resumably(job_id: str | None, launch: Callable[[str], "Evaluated"]) -> "Evaluated":
    from eval_assets.defs.launcher import new_run_id

    eval_run_id = job_id or new_run_id()
    with resumable(eval_run_id):
        return launch(eval_run_id)


def print_evaluated(config: Path, done: "Evaluated") -> None:
    print_scorecard(config, done.card, done.folder)
    for note in done.notes:
        print(note)
    offer_resume(done.card.eval_run_id, done.card)


@contextmanager
def resumable(job_id: str) -> Iterator[None]:
    try:
        yield
    except (Interrupted, KeyboardInterrupt, Fault):
        complain(_RESUME.format(job_id))
        raise


def offer_resume(job_id: str, *cards: "Scorecard") -> None:
    from eval_assets.reports.summary import is_incomplete

    if any(map(is_incomplete, cards)):
        print(_RESUME.format(job_id))
