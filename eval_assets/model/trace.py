"""A trace, which is one request that production handled."""

from dataclasses import dataclass, field
from datetime import datetime

from eval_assets.model.messages import NO_USAGE, Message, Usage
from eval_assets.model.values import Json


@dataclass(kw_only=True, slots=True)  # not frozen, which would make each of a million rows four times as slow to build
class Trace:
    """One request that production handled, from any source, with units and token conventions already converted."""

    id: str
    time: datetime | None
    """Aware of its zone."""
    source: str = ""
    input: Json = None
    output: Json = None
    """Production's own answer: never a label by itself."""
    expected: Json = None
    """From correction or outcome columns, or the output where a person confirmed it."""
    corrected: bool = False
    error: str | None = None
    complaint: bool | None = None
    """None where the user gave no feedback."""
    confidence: float | None = None
    tenant: str | None = None
    user: str | None = None
    latency: float | None = None
    usage: Usage = NO_USAGE
    model: str | None = None
    transcript: tuple[Message, ...] | None = None
    interrupted: bool = False
    """The user stopped it, and it did not go on."""
    personal: tuple[str, ...] = ()
    """The values of the columns that are declared personal."""
    extra: dict[str, Json] = field(default_factory=dict)
    """The other mapped columns: `variant`, `outcome`, `candidate`."""
