"""What a trial has gathered so far. It outlives a crash, so that the usage and the steps before it are kept."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TypeAlias

from eval_assets.llm import Clock
from eval_assets.model import Case, Exchange, Json, Message, Usage
from eval_assets.targets.tools import Toolbox

MAX_REPLY_AGE = timedelta(days=7)
"""How long a trial may reuse a cached reply. A provider can change the model behind a name."""


@dataclass(kw_only=True, slots=True)
class TrialAttempt:
    eval_run_id: str
    case: Case
    trial: int
    clock: Clock
    cache_as: Json = None
    """None where the cache is bypassed."""
    spent: list[float | None] = field(default_factory=list)
    """What each call really cost, those of abandoned attempts and of the user's model included."""
    usages: list[Usage] = field(default_factory=list)
    cached: list[bool] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    steps: list[Message] | None = None
    """The steps of the turn at hand, where the target shows them."""
    transcript: list[Message] = field(default_factory=list)
    """The steps of the turns before it."""
    shows_steps: bool = False
    conversation: list[Message] = field(default_factory=list)
    """All turns as the target has them: what a chat target sends, or what any other has reported."""
    toolbox: Toolbox | None = None
    timed: bool = True
    """False where the output comes from a record that holds no latency."""
    confidence: float | None = None
    version: str | None = None
    state: Json = None
    remarks: list[str] = field(default_factory=list)
    """Faults of the environment that leave the trial's status as it is."""

    @property
    def turn(self) -> int:
        return len(self.exchanges)

    def new_steps(self, account: list[Message]) -> list[Message]:
        """This turn's part of a target's account, which may or may not repeat the turns before."""
        told = len(self.conversation)
        new = account[told:] if told < len(account) and account[:told] == self.conversation else account
        self.conversation += new
        return new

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
"""Gets one turn's output from the target. CallFailed is the target's crash."""
