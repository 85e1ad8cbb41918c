"""An attempt is a run that was begun in order to approve a commit. These are the records that it leaves."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import JsonValue

from eval_assets.model import Run, Verdict
from eval_assets.model.scorecard import Part


class GraderCode(Part):
    """Digests of a grader with its code and files."""

    whole: str
    apart_from_target: str
    """Without the modules that the target imports too, which change with every release."""
    data_files: dict[str, str] | None = None
    """By path, the files that its own code names."""


class Rulebook(Part):
    """A tier's rules. Any text in a config can come from a secret, so this holds only names, numbers and digests."""

    settings: dict[str, JsonValue]
    """The options that apply to the tier, nested as in the config."""
    grader_code: dict[str, GraderCode]
    """By `skill/grader`."""
    compared_skills: list[str]
    """The skills that the regression gate covers."""


class SignedDecision(Part):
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
    judge_digests: list[str] = []
    """The digests of the graders that asked the judge. An approval lasts only while none of them fails validation."""
    made_a_baseline: bool = False
    """Whether the run was made to become the baseline, which it was then not compared with."""


@dataclass(frozen=True, kw_only=True)
class Attempt:
    run: Run
    verdict: Verdict | None
    """None until it finishes."""
    time: datetime
    """When it finished or, until then, when it began."""
    speaks_for_commit: bool
    """Whether it ended on a clean tree, with a target that was that commit."""
    files_digest: str | None
    """A digest of the commit's relevant files. Commits that share it are the same code."""
    rulebooks: list[Rulebook]
    """The rules of each launch of the run. Release 0.1.0 stored none."""
    review: Review | None
    has_approval: bool
    """Whether it earned an approval, which a later failure may have withdrawn."""
    acceptance: SignedDecision | None
    """The decision to accept its weaker rules."""
    set_aside: SignedDecision | None
    """The decision not to count it, as after an outage."""

    @property
    def eval_run_id(self) -> str:
        return self.run.eval_run_id

    def is_of_same_code(self, other: "Attempt") -> bool:
        same_files = self.files_digest is not None and self.files_digest == other.files_digest
        return same_files or self.run.commit == other.run.commit
