"""What one job of the workflow hands to the next. No I/O."""

from eval_assets.model import Trial
from eval_assets.model.outcomes import Outcomes
from eval_assets.model.scorecard import Part, Scorecard, Validation
from eval_assets.reports.markdown import ChangedCase, Trouble

RESULT_FILE = "result.json"


def status_name(project: str | None, tier: str) -> str:
    return "/".join(filter(None, ("eval-assets", project, tier)))


class Request(Part):
    """What was authorised. It travels as a job's output, which the pull request's code cannot replace."""

    number: int
    project: str | None = None
    """The `name` in the default branch's config."""
    tier: str
    dataset: str | None = None
    head: str
    base: str
    """The tip of the base branch, whose rules judge."""
    start: str
    """Where the pull request left the base branch. What differs from there is its own change."""
    base_branch: str
    into_default: bool
    accepted_by: str | None = None
    may_skip: bool = False
    """Whether the run is left out if no relevant file changed. One that a person asks for never is."""
    run_url: str

    @property
    def context(self) -> str:
        """A status belongs to a commit, so a pass by another branch's rules must not look like the default's."""
        kind = "/dataset" if self.dataset else ""
        return status_name(self.project, self.tier) + kind + ("" if self.into_default else f" into {self.base_branch}")


class Shared(Part):
    """What a run needs from the team's shared store. It holds no text from production."""

    baseline: Outcomes | None = None
    validations: dict[str, Validation] = {}
    outputs: dict[str, list[Trial]] = {}
    """By the baseline's case id, trials for the comment to show as the output from before."""


class Ran(Part):
    """One run: its scorecard, or the reason why it has none."""

    card: Scorecard | None = None
    problem: str = ""
    is_bad_input: bool = False
    troubles: list[Trouble] = []
    troubled: int = 0
    """How many cases there are to look at, of which `troubles` are the worst."""
    changed: list[ChangedCase] = []
    statuses: dict[str, int] = {}
    """How many of the cases in question have each status."""


class Result(Part):
    """Written where the pull request's code runs, so the report job reads it as data and escapes all its text."""

    head: str
    judged: Ran | None
    """None if there was no run, because no relevant file changed."""
    by_base: bool = False
    """Whether the base branch's rules judged."""
    own: Ran | None = None
    """The run by the pull request's own rules, for information. The cases in question are its new and changed ones."""
    changes: list[str] = []
    weaker: list[str] = []
    """Those of the changes that could let a worse system pass."""
    holds: list[str] = []
    """Why a pass does not count until a maintainer accepts the commit."""
    notes: list[str] = []
