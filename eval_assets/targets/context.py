"""The `ctx` that a Python target or an environment may take."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from eval_assets.model import Exchange
from eval_assets.targets.attempt import TrialAttempt


@dataclass(frozen=True, kw_only=True, slots=True)
class Context:
    """Which trial this is, and a way to report on it. It never holds the expected answer."""

    eval_run_id: str
    case_id: str
    trial: int
    """From 0."""
    turn: int = 0
    """From 0."""
    tenant: str | None = None
    history: tuple[Exchange, ...] = ()
    """The earlier turns of a chain, each with `input` and `output`."""
    tools: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """The environment's tools by name. The harness records each call."""
    environment: Any = None
    """What the environment yielded."""
    reports: list[dict[str, Any]] = field(default_factory=list, repr=False)

    @classmethod
    def of(cls, attempt: TrialAttempt) -> "Context":
        toolbox = attempt.toolbox
        return cls(
            eval_run_id=attempt.eval_run_id,
            case_id=attempt.case.id,
            trial=attempt.trial,
            turn=attempt.turn,
            tenant=attempt.case.tenant,
            history=tuple(map(deepcopy, attempt.exchanges)),
            tools=toolbox.recording() if toolbox else {},
            environment=toolbox.environment if toolbox else None,
        )

    def report(
        self,
        usage: Any = None,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cached_tokens: int | None = None,
        usd: float | None = None,
        model: str | None = None,
        transcript: Any = None,
        version: str | None = None,
    ) -> None:
        """Tell the harness what it cannot see. Tokens, dollars and the tool calls of transcripts add up over calls.

        `usage` is the usage object of either SDK's reply. With `model` and no `usd`, the tokens are priced.
        `transcript` is a list of OpenAI, Anthropic, pydantic-ai or LangChain messages, read when the turn ends.
        """
        self.reports.append(
            {
                "usage": usage,
                "input_tokens": input_tokens,
                "output_tokens": output_tokens,
                "cached_tokens": cached_tokens,
                "usd": usd,
                "model": model,
                "transcript": transcript,
                "version": version,
            }
        )
