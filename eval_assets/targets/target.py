"""The `target` section of the config."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Any, Self, TypeAlias

from pydantic import BeforeValidator, model_validator

from eval_assets.errors import BadInput
from eval_assets.llm import Caller, ModelSpec
from eval_assets.model import Case, Trial, digest
from eval_assets.support.spec import Spec
from eval_assets.targets.capture import ReadSpans
from eval_assets.targets.chains import check_turns
from eval_assets.targets.chat import ChatTarget
from eval_assets.targets.environment import EnvironmentSpec
from eval_assets.targets.http import HttpTarget
from eval_assets.targets.media_inputs import with_data_urls
from eval_assets.targets.python import PythonTarget
from eval_assets.targets.recorded import RecordedTarget
from eval_assets.targets.trials import TrialRunner
from eval_assets.targets.webhook import WebhookTarget

RunTrial: TypeAlias = Callable[[Case, int, bool], Awaitable[Trial]]
"""Runs a trial, given the case, the trial's number and whether to bypass the cache.

A crash or an unreached provider becomes the trial's status. It raises only BadInput, or an error for a cancellation."""

_KINDS = ("python", "chat", "http", "webhook", "recorded")
_DECIDES_WHAT_RUNS = {
    *("python", "python.function", "python.files"),
    *("chat.function", "chat.prompt_file", "chat.system_file", "chat.schema"),
    *("chat.model", "chat.prompt", "chat.system"),
    *("environment", "environment.function", "environment.tools", "environment.folder", "environment.sqlite"),
    "user.function",
}
"""A recorded target's file is not among these settings. It holds outputs, which must report their commit."""


def _shorthand_for(key: str, section: Any) -> BeforeValidator:
    """Accept a plain text as short for a section with only `key`, as in `python: agent:handle`."""
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, str) else value, json_schema_input_type=str | section | None
    )


class Target(Spec):
    """The system under test: exactly one of `python`, `chat`, `http`, `webhook` and `recorded`."""

    python: Annotated[PythonTarget | None, _shorthand_for("function", PythonTarget)] = None
    """A function, as `module:function`."""
    chat: ChatTarget | None = None
    """A model and a prompt."""
    http: Annotated[HttpTarget | None, _shorthand_for("url", HttpTarget)] = None
    """An endpoint that answers each case in its reply."""
    webhook: WebhookTarget | None = None
    """A system that accepts each case and writes its answer to a table later."""
    recorded: Annotated[RecordedTarget | None, _shorthand_for("file", RecordedTarget)] = None
    """A file of outputs that were produced earlier."""
    environment: Annotated[EnvironmentSpec | None, _shorthand_for("function", EnvironmentSpec)] = None
    """What each trial of a `python` or `chat` target gets afresh: a folder, a database and tools, or your own."""
    user: ModelSpec | None = None
    """The model that plays the `user` turns of chains."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = [kind for kind in _KINDS if getattr(self, kind) is not None]
        if len(given) != 1:
            raise ValueError(f"give exactly one of {', '.join(_KINDS)}; found {' and '.join(given) or 'none'}.")
        if self.environment and not (self.python or self.chat):
            raise ValueError(
                f"a {given[0]} target cannot be handed an environment. Remove it, and report the final `state`."
            )
        if self.user and self.user.batch:
            raise ValueError("the model that plays the user cannot have `batch`, as each turn waits for it. Remove it.")
        if self.chat and self.chat.batch and self.environment:
            raise ValueError("`batch` is for a target of one call, not one with an environment. Remove it.")
        return self

    @property
    def _kind(self) -> PythonTarget | ChatTarget | HttpTarget | WebhookTarget | RecordedTarget:
        kind = self.python or self.chat or self.http or self.webhook or self.recorded
        assert kind is not None
        return kind

    @property
    def model(self) -> ModelSpec | None:
        return self.chat

    @property
    def remote(self) -> bool:
        """Whether the code runs elsewhere, so that its commit has to come from `Trial.version`."""
        return bool(self.http or self.webhook)

    def functions(self) -> list[str]:
        """Each `module:function` that its trials call."""
        own = [part.function for part in (self.python, self.chat, self.environment, self.user) if part]
        return [*filter(None, own), *(self.environment.tools if self.environment else ())]

    def is_replaced_by(self, setting: str, text: str, default: str) -> bool:
        """Whether `text` in place of `default`, in a setting such as `chat.system_file`, gives another system."""
        if setting == "environment.mcp.command" and self.environment:  # its other words may be addresses or keys
            return any(server.has_other_files_with(text, default) for server in self.environment.servers)
        return setting in _DECIDES_WHAT_RUNS

    def digest(self) -> str:
        return digest([part and part.digest() for part in (self._kind, self.environment, self.user)])

    def describe(self) -> str:
        return self._kind.describe()

    def check(self, cases: Sequence[Case], default_trials: int | None = None) -> None:
        """Raise BadInput for whatever can be found wrong without a call, apart from a missing key.

        `default_trials` is the number of trials a case, if nobody has chosen it.
        """
        played = next((case for case in cases if any(turn.user for turn in case.turns)), None)
        if played and (self.user is None or self.recorded):
            cure = "A recorded target takes only scripted turns." if self.recorded else "Name a model in target.user."
            raise BadInput(f"{played.source or played.id} has a `user` turn, and nothing to play it. {cure}")
        if played and self.user:
            self.user.check()
        check_turns(cases)
        if self.environment:
            self.environment.check(for_model=self.chat is not None)
        if self.recorded:
            self.recorded.check_cases(cases, default_trials)
        else:
            self._kind.check_cases(cases)

    def require_keys(self, cases: Sequence[Case]) -> None:
        """Raise BadInput if a model that these cases would call has no key."""
        if self.user and any(turn.user for case in cases for turn in case.turns):
            self.user.require_key()
        if self.model:
            self.model.require_key()

    def check_new_run(self, eval_run_id: str) -> None:
        """Raise BadInput if the target already holds answers under the id of a run that has not begun."""
        if self.webhook:
            self.webhook.check_new_run(eval_run_id)

    @asynccontextmanager
    async def open(
        self,
        caller: Caller,
        *,
        eval_run_id: str,
        cache: bool,
        read_spans: ReadSpans | None = None,
        on_cut_off: Callable[[Trial], None] = lambda trial: None,
    ) -> AsyncIterator[RunTrial]:
        """With `read_spans`, the steps and the cost of a Python target are captured from its OpenTelemetry spans."""
        opened = (
            self.python.open(caller, eval_run_id, read_spans) if self.python else self._kind.open(caller, eval_run_id)
        )
        async with opened as answer:
            yield TrialRunner(
                caller=caller,
                eval_run_id=eval_run_id,
                cache=cache,
                answer=with_data_urls(answer, caller) if self.remote else answer,
                environments=self.environment.load() if self.environment else None,
                user=self.user,
                restarts=caller.endpoint(self.describe()) if self.python else None,
                on_cut_off=on_cut_off,
            ).run
