"""An attempt is a run that was begun in order to approve a commit. These are the records that it leaves."""

from dataclasses import dataclass
from datetime import datetime

from eval_assets.model import Run, Verdict
from eval_assets.model.scorecard import Part
from eval_assets.release.rulebook import Rulebook


class Decision(Part):
    """What a person decided, and why."""

    by: str
    reason: str
    time: datetime


class Weakening(Part):
    """One way in which a run's rules are weaker than those of the run `since`."""

    since: str
    change: str


class Review(Part):
    """What stood between a passing run and an approval. None of it holds case text."""

    rules: Rulebook
    pooled: list[str] = []
    """The other attempts whose trials were counted with its own."""
    pool_problem: str | None = None
    """Why the attempts do not pass together."""
    pool_failed: bool = False
    """Whether they fail, as against being inconclusive."""
    obstacle: str | None = None
    """Any other reason against the approval that nobody can accept."""
    weakenings: list[Weakening] = []


@dataclass(frozen=True, kw_only=True)
class Attempt:
    run: Run
    verdict: Verdict | None
    """None until it finishes."""
    finished: datetime | None
    speaks_for_commit: bool
    """Whether it ended on a clean tree, with a target that was that commit."""
    files_digest: str | None
    """A digest of the commit's relevant files. Commits that share it are the same code."""
    rulebooks: list[Rulebook]
    """The rules of each launch of the run. Release 0.1.0 stored none."""
    review: Review | None
    has_approval: bool
    """Whether it earned an approval, which a later failure may have withdrawn."""
    acceptance: Decision | None
    """The decision to accept its weaker rules."""
    set_aside: Decision | None
    """The decision not to count it, as after an outage."""

    @property
    def eval_run_id(self) -> str:
        return self.run.eval_run_id

    def is_of_same_code(self, other: "Attempt") -> bool:
        same_files = self.files_digest is not None and self.files_digest == other.files_digest
        return same_files or self.run.commit == other.run.commit
