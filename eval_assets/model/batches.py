"""What a run remembers of a batch of requests that it has at a model's provider."""

from dataclasses import dataclass

BATCH_PRICE_SHARE = 0.5
"""What OpenAI and Anthropic charge for a request in a batch, as a share of its usual price."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Submission:
    """It is stored before the batch is sent, and holds digests in place of any text."""

    key: str
    """A random name that goes to the provider with the batch, by which the batch is found if its id was lost."""
    model_digest: str
    api: str
    """The protocol that the requests are written in."""
    request_ids: tuple[str, ...]
    started: float
    """In epoch seconds."""
    estimated_usd: float = 0.0
    """What is held back from `max_usd` until the real cost is known."""
    batch_id: str | None = None
    """The provider's id, once it is known."""
    is_charged: bool = False
    """Whether its results have been read, and their cost added to the run's."""

    def custom_id(self, request_id: str) -> str:
        """Anthropic takes up to 64 letters, digits, hyphens and underscores."""
        return f"{self.key}-{request_id}"

    @property
    def name(self) -> str:
        return self.batch_id or f"the batch with the key {self.key}"
