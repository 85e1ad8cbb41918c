"""What is known of a target before any call, against which graders check the names that they are given."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class TargetFacts:
    """The target's tools, state and limits. None in any field means that it is not known before the run."""

    tools: Mapping[str, Collection[str] | None] | None = None
    """The environment's tools, each with the names of its arguments."""
    has_no_other_tools: bool = False
    """The harness runs the tool loop, so the target cannot have tools of its own."""
    state_parts: Collection[str] | None = None
    """The keys of the final state."""
    seed_files: Collection[str] | None = None
    """The paths of the files and folders that each trial's folder starts with."""
    seed_database: bytes | None = None
    timeout: float | None = None
    """The seconds after which a trial is stopped."""
    unpriced_model: str | None = None
    """The target's model, if its price is unknown."""
    warnings: list[str] = field(default_factory=list)
    """Graders add what looks wrong and yet could be right, for `check` to print."""

    @property
    def has_no_tools(self) -> bool:
        return self.has_no_other_tools and not self.tools
