"""How each trial did in each skill: the outcome of one trial, a tally of several, and the outcomes of a whole run."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from enum import StrEnum, auto
from functools import lru_cache
from typing import Annotated, Final, Literal, NamedTuple, TypeAlias, TypeVar

from pydantic import PlainSerializer, PlainValidator

from eval_assets.model.scorecard import Drop, Part

T = TypeVar("T")


class TrialOutcome(StrEnum):
    """What became of one trial, in one skill or under one grader. The last two are not measured."""

    PASSED = auto()
    FAILED = auto()
    CRASHED = auto()
    UNGRADED = auto()
    UNREACHED = auto()


PASSED: Final = TrialOutcome.PASSED
FAILED: Final = TrialOutcome.FAILED
CRASHED: Final = TrialOutcome.CRASHED
UNGRADED: Final = TrialOutcome.UNGRADED
UNREACHED: Final = TrialOutcome.UNREACHED
UNMEASURED: Final = (UNGRADED, UNREACHED)

CaseOutcomes: TypeAlias = tuple[TrialOutcome, ...]
"""The outcomes of one case's trials, in order."""


@lru_cache(maxsize=4096)
def shared(outcomes: CaseOutcomes) -> CaseOutcomes:
    """An equal tuple that is already in memory. A large run has many cases, but few different results."""
    return outcomes


class Tally(NamedTuple):
    """How many trials had each outcome. Every trial is in exactly one field."""

    passed: int = 0
    failed: int = 0
    crashed: int = 0
    ungraded: int = 0
    unreached: int = 0

    @staticmethod
    @lru_cache(maxsize=4096)
    def of(outcomes: CaseOutcomes) -> "Tally":
        return Tally(*map(outcomes.count, TrialOutcome))

    @staticmethod
    def total(tallies: Iterable["Tally"]) -> "Tally":
        scaled = ([trials * times for trials in tally] for tally, times in Counter(tallies).items())
        return Tally(*map(sum, zip(*scaled, strict=True)))

    @property
    def failed_or_crashed(self) -> int:
        """The trials that count as fails in a score."""
        return self.failed + self.crashed

    @property
    def measured(self) -> int:
        return self.passed + self.failed + self.crashed

    @property
    def unmeasured(self) -> int:
        return self.ungraded + self.unreached

    @property
    def trials(self) -> int:
        return sum(self)

    @property
    def all_passed(self) -> bool:
        return self.passed == sum(self)

    @property
    def is_flaky(self) -> bool:
        return self.passed > 0 and self.failed_or_crashed > 0


_LETTERS = {PASSED: "p", FAILED: "f", CRASHED: "c", UNGRADED: "u", UNREACHED: "n"}
_OUTCOMES = {letter: outcome for outcome, letter in _LETTERS.items()}


@lru_cache(maxsize=4096)
def _to_letters(outcomes: CaseOutcomes) -> str:
    return "".join(_LETTERS[outcome] for outcome in outcomes)


@lru_cache(maxsize=4096)
def _from_letters(letters: str) -> CaseOutcomes:
    return tuple(_OUTCOMES[letter] for letter in letters)


def _read(value: object) -> CaseOutcomes:
    if isinstance(value, tuple):
        return shared(value)
    if isinstance(value, str) and _OUTCOMES.keys() >= set(value):
        return _from_letters(value)
    raise ValueError(f"a case's result must be a text with one of the letters {', '.join(_OUTCOMES)} for each trial")


_StoredAsLetters: TypeAlias = Annotated[CaseOutcomes, PlainValidator(_read), PlainSerializer(_to_letters)]
"""The store and baseline files spell a case's outcomes with a letter for each trial, such as `ppfpc`."""


class CaseScores(Part):
    """Each trial's score in a skill whose metric is a mean, an F1, a precision or a recall."""

    metric: str
    digest: str
    """A digest of the metric and the graders' weights. Scores with different digests cannot be compared."""
    cases: dict[str, tuple[float | None, ...]]
    """By case, a score for each trial. None is a trial that was not measured."""


class TrialOrigin(NamedTuple):
    """Where in the store a baseline's outputs for one case are."""

    eval_run_id: str
    case_id: str
    first_trial: int


class TidyDigests(NamedTuple):
    """A case's content digest and input digest, with its input in one standard spelling."""

    content: str
    input: str


class Misses(NamedTuple):
    """Of the cases that production answered rightly, how many the target fails every time."""

    missed: int
    cases: int


class Outcomes(Part):
    """What the ledger decided about each trial, kept so that it can be read later without the config.

    Every finished run stores one, which its reports and later comparisons read. A baseline has the same form.
    """

    format: Literal[1, 2] = 2
    eval_run_id: str
    tier: str
    commit: str | None = None
    planned: int
    """The number of planned trials for each case. Any outcomes after these are those of extra trials."""
    cases: dict[str, str]
    """Content digests by case id."""
    inputs: dict[str, str] = {}
    """Input digests by case id. They show that a case with other content has only been given other labels."""
    tidied: dict[str, TidyDigests] = {}
    """By case id, for the cases whose input is not in the standard spelling already."""
    skills: dict[str, str]
    """By skill, a digest of how it is graded."""
    skills_apart_from_target: dict[str, str] = {}
    """The same digests, without comments, the layout of code, and the code that the target also imports."""
    results: dict[str, dict[str, _StoredAsLetters]]
    """By skill, then by each original case that the skill applies to, the outcome of each trial."""
    variants: dict[str, dict[str, _StoredAsLetters]] | None = None
    """The same for variants, which only reports read. It is None in a baseline, and in format 1."""
    scores: dict[str, CaseScores] = {}
    """By skill, for the skills whose trials have a score that says more than pass or fail."""
    gated: list[str] | None = None
    """The skills that the run's regression gate covers; None is all of them."""
    sampled: bool = False
    """Whether the cases were drawn from production, so that some come and some go each night."""
    tenants: dict[str, str] = {}
    """By case, its tenant. A baseline holds none."""
    unlabelled_tenants: list[str] = []
    """Digests of the names of the large tenants that had no labelled case in the sample."""
    tenants_without_input: list[str] = []
    """Digests of the names of the large tenants whose newest rows had no input."""
    covered_tenants: dict[str, list[str]] = {}
    """In the baseline of a sample, by skill: digests of the names of the tenants that it has had several cases of."""
    label_counts: dict[str, int] = {}
    """For a sample, by the digest of each short text label that the verdict depends on: how many cases have it."""
    calls_a_model: bool | None = None
    """True if most trials of a Python target used tokens, False if at most a tenth did, and otherwise None."""
    held: list[str] = []
    """The cases that have left the sample, and are run only for the comparison. A baseline marks none."""
    production_right: dict[str, dict[str, bool]] = {}
    """By skill, then by case, whether production's own answer was right. A baseline holds none."""
    usual_misses: dict[str, Misses] = {}
    """In a baseline, by a skill's digest: how the target did against production when the baseline was recorded."""
    ages: dict[str, int] = {}
    """In a baseline, for its newest cases: how many times it has moved since they entered it."""
    open_drops: list[Drop] = []
    """In the copy of the baseline that judges a night: the drops that the night before it left open."""
    open_misses: dict[str, list[str]] = {}
    """In that copy: the `misses` of the night before."""
    open_cases: dict[str, list[str]] = {}
    """In that copy: the `open_cases` of the night before."""
    open_violations: list[str] = []
    """In that copy: the digests of the inputs that are held because they failed the safety gate."""
    lost_labels: dict[str, list[str]] = {}
    """In the copy of the baseline that judges a run: by skill, the cases that it graded and that now lack the label."""
    origins: dict[str, TrialOrigin] = {}
    """By case, where its outputs are. A baseline in the store gathers its cases from many runs."""

    def not_passed(self) -> set[str]:
        """The ids of the cases and variants with a planned trial that did not pass in some skill."""
        return {case for case, tally in self._planned_tallies() if not tally.all_passed}

    def failed(self) -> set[str]:
        """Those of them with a trial that failed or crashed, and not merely one that was not measured."""
        return {case for case, tally in self._planned_tallies() if tally.failed_or_crashed}

    def _planned_tallies(self) -> Iterator[tuple[str, Tally]]:
        by_skill = [*self.results.values(), *(self.variants or {}).values()]
        return ((case, Tally.of(each[: self.planned])) for cases in by_skill for case, each in cases.items())

    def only(self, case_ids: Collection[str], *, without_skills: Collection[str] = ()) -> "Outcomes":
        """The outcomes of these cases alone."""

        def of_cases(by_case: dict[str, T]) -> dict[str, T]:
            return {case: each for case, each in by_case.items() if case in case_ids}

        def of_skills(by_skill: dict[str, T]) -> dict[str, T]:
            return {skill: each for skill, each in by_skill.items() if skill not in without_skills}

        scores = {name: each.model_copy(update={"cases": of_cases(each.cases)}) for name, each in self.scores.items()}
        narrowed = {
            "cases": of_cases(self.cases),
            "inputs": of_cases(self.inputs),
            "tidied": of_cases(self.tidied),
            "skills": of_skills(self.skills),
            "results": {skill: of_cases(cases) for skill, cases in of_skills(self.results).items()},
            "scores": of_skills(scores),
        }
        return self.model_copy(update=narrowed)

    def origin_of(self, case_id: str) -> TrialOrigin:
        return self.origins.get(case_id) or TrialOrigin(self.eval_run_id, case_id, 0)

    def source_runs(self) -> set[str]:
        """The ids of the runs that hold its outputs."""
        return {self.eval_run_id, *(origin.eval_run_id for origin in self.origins.values())}

    def has_a_success(self) -> bool:
        """Whether a run could do worse than this baseline."""
        skills = [name for name in self.results if self.gated is None or name in self.gated]
        trials = (outcomes for name in skills for outcomes in self.results[name].values())
        return any(name in self.scores for name in skills) or any(PASSED in outcomes for outcomes in trials)
