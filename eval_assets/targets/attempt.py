"""The state of a trial while it runs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from eval_assets.llm import Clock
from eval_assets.model import Case, Exchange, Json, Message, StateChange, ToolCall, Usage, tool_calls_in
from eval_assets.model.logprobs import TokenLogprobs
from eval_assets.targets.tools import Toolbox


@dataclass(kw_only=True, slots=True)
class TrialAttempt:
    """What one attempt at a trial has gathered so far. It becomes the stored `Trial` when the attempt ends.

    The target's code fills it in as it goes, so the usage and the steps before a crash are kept.
    """

    eval_run_id: str
    case: Case
    trial: int
    clock: Clock
    cache_as: Json = None
    """What sets this trial's cache keys apart from those of other trials. None bypasses the cache."""
    spent: list[float | None] = field(default_factory=list)
    """The dollars paid for each call. This includes earlier attempts, and the model that plays the user."""
    usages: list[Usage] = field(default_factory=list)
    cached: list[bool] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    steps: list[Message] | None = None
    """The steps of the current turn, or None if the target does not show them."""
    transcript: list[Message] = field(default_factory=list)
    """The steps of the earlier turns."""
    shows_steps: bool = False
    lost_steps: bool = False
    """Whether some turn may have made tool calls that are not in the transcript."""
    retried_calls: list[ToolCall] = field(default_factory=list)
    conversation: list[Message] = field(default_factory=list)
    """The messages of all turns: those that a chat target sends to its model, or those that another has reported."""
    spans: list[Any] = field(default_factory=list)
    """The OpenTelemetry spans of a chain's turns so far."""
    captured_steps: int = 0
    """How many steps those spans show."""
    input_folder: TemporaryDirectory[str] | None = None
    """Holds the images and PDFs of the input, for a Python target."""
    toolbox: Toolbox | None = None
    timed: bool = True
    """False where the output comes from a record that holds no latency."""
    batched: bool = False
    first_token: float | None = None
    """For a streamed reply: the seconds from the trial's first request to the first token."""
    confidence: float | None = None
    token_logprobs: TokenLogprobs = ()
    version: str | None = None
    state: Json = None
    state_changes: tuple[StateChange, ...] | None = None
    traceback: str | None = None
    remarks: list[str] = field(default_factory=list)
    """Faults of the environment or the capture. They are added to the trial's error, but do not change its status."""

    @property
    def turn(self) -> int:
        return len(self.exchanges)

    def new_steps(self, reported: list[Message]) -> list[Message]:
        """Add this turn's steps to the conversation, and return them. A target may report the earlier turns again."""
        known = len(self.conversation)
        repeats_earlier_turns = known < len(reported) and reported[:known] == self.conversation
        new = reported[known:] if repeats_earlier_turns else reported
        self.conversation += new
        return new

    def add_version(self, version: str | None) -> None:
        """Note the version that answered this turn. A chain has one only if every turn has, and may have several."""
        if not self.turn:
            self.version = version
        elif self.version and version:
            self.version = " and ".join(dict.fromkeys([*self.version.split(" and "), version]))
        else:
            self.version = None

    def keep_retried_calls(self, steps: list[Message]) -> None:
        """Remember the tool calls of steps that a retry is about to replace."""
        self.retried_calls += tool_calls_in(steps)

    def request(self, input: Json) -> dict[str, Json]:
        """What a remote target is sent. It never holds the expected answer."""
        return {
            "eval_run_id": self.eval_run_id,
            "case_id": self.case.id,
            "trial": self.trial,
            "turn": self.turn,
            "tenant": self.case.tenant,
            "input": input,
            "history": [{"input": each.input, "output": each.output} for each in self.exchanges],
        }


AnswerTurn: TypeAlias = Callable[[TrialAttempt, Json], Awaitable[Json]]
"""What each kind of target provides: a function from one turn's input to its output. CallFailed means a crash."""
