"""A case, which is one row of a dataset."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from eval_assets.model.values import Json, digest

Stratum: TypeAlias = Literal["representative", "supplement", "failure", "held"]
"""Scores count only the representative stratum. A `supplement` gives a small tenant more cases, a `failure` went wrong
in production, and a `held` case has left the sample but is still needed for the comparison with the baseline."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Turn:
    """A later turn of a chain: scripted (`input`, a template over the last output) or played by a model (`user`)."""

    input: Json = None
    user: str | None = None
    expected: Json = None
    checks: tuple[dict[str, Json], ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class Variant:
    """Marks a case as a rewording of another, with the same right answer."""

    of: str
    family: Literal["robustness", "fairness"]
    name: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Case:
    """One row of a dataset. In a chain, `input`, `expected` and `checks` are turn 0, and `turns` are those after it."""

    id: str
    input: Json
    expected: Json = None
    """None, or a key that is absent or None, means that there is no label."""
    tags: tuple[str, ...] = ()
    tenant: str | None = None
    must_pass: bool = False
    checks: tuple[dict[str, Json], ...] = ()
    """Built-in graders for this case alone, written as in the config."""
    turns: tuple[Turn, ...] = ()
    variant: Variant | None = None
    stratum: Stratum | None = None
    """Set on cases sampled from production, and on those alone."""
    source: str = ""
    """Where it came from, as a person would look it up: `prime.csv line 7`, `messages row 8841`."""
    source_id: str | None = None
    """The id of the production row."""
    reason: str = ""
    """Why it was sampled or promoted."""
    replaced: tuple[str, ...] = ()
    """The kinds of personal value, such as `name` or `email`, that have pseudonyms in a sampled case's input."""
    policy: str | None = None
    """The digest of the redaction policy that a sampled case was stored under."""
    erased: bool = False
    """Its text was removed, by `erase` or after the retention period."""
    production_right: dict[str, bool] | None = None
    """By the path of each label that production gave an answer to, whether that answer was right."""

    @property
    def is_set_apart(self) -> bool:
        """Whether it was not drawn at random from all traffic, so that it would bias a score."""
        return self.stratum not in (None, "representative")

    def content_digest(self) -> str:
        """Equal for two cases that ask the same and expect the same, whatever their ids, tags or places."""
        turns = [[turn.input, turn.user, turn.expected, turn.checks] for turn in self.turns]
        return digest([self.input, self.expected, self.checks, turns])

    def input_digest(self) -> str:
        """Equal for two cases that ask the same, so that an answer to one is an answer to the other."""
        return digest([self.input, [[turn.input, turn.user] for turn in self.turns]])[:16]
