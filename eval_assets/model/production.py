"""How production itself did in the window that a dataset was sampled from."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(slots=True)
class AnswerTally:
    """Counts production's rows. Each count is a part of the one before it."""

    answered: int = 0
    """The rows with an output."""
    labelled: int = 0
    """Those with a label that the output can be compared with."""
    corrected: int = 0
    """Those whose label contradicts the output."""

    @staticmethod
    def total(tallies: Iterable["AnswerTally"]) -> "AnswerTally":
        counts = [(each.answered, each.labelled, each.corrected) for each in tallies]
        return AnswerTally(*map(sum, zip(*counts, strict=True)))


@dataclass(frozen=True, kw_only=True, slots=True)
class ProductionRecord:
    """Production's own answers, over all rows of a period and not only the sampled ones."""

    last_day: str
    by_day: dict[str, AnswerTally] = field(default_factory=dict)
    """By ISO date, oldest first."""
    by_tenant: dict[str, AnswerTally] = field(default_factory=dict)
    """For the largest tenants, over the whole period."""
    last_day_by_tenant: dict[str, AnswerTally] = field(default_factory=dict)
    only_corrections: bool = False
    """Whether rows are labelled only where production was wrong, so that the labels show no accuracy."""
    stopped_after: str | None = None
    """The last day with traffic, if more silence has followed than the earlier days explain."""
    unlabelled_tenants: list[str] = field(default_factory=list)
    """The tenants with at least 5% of the requests that have no labelled case in the sample, though others have."""
    large_tenants: list[str] = field(default_factory=list)
    """Digests of the names of the tenants with at least 5% of the requests."""
    tenants_without_input: list[str] = field(default_factory=list)
    """The tenants with at least 5% of the rows whose newest rows all lack an input."""
