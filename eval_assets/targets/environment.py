"""Gives each trial an environment of its own, reads its final state, and always tears it down."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from eval_assets.errors import BadInput, Unreached, describe
from eval_assets.llm import CallFailed, Clock
from eval_assets.model import Case, digest
from eval_assets.support.source_files import file_digest, project_modules, source_digest
from eval_assets.support.spec import Spec
from eval_assets.support.threads import TrialThread
from eval_assets.support.usercode import load_function
from eval_assets.targets.attempt import TrialAttempt
from eval_assets.targets.context import Context
from eval_assets.targets.direct_calls import HARNESS, called_by
from eval_assets.targets.mcp_server import McpConnection, McpServer
from eval_assets.targets.outputs import to_json
from eval_assets.targets.state_changes import state_changes
from eval_assets.targets.tools import Tool, Toolbox
from eval_assets.targets.workspace import Workspace, seed_database, workspace

_MIN_TIMEOUT = 60.0
"""The least time that set-up, the final state and tear-down each get, however short the trial's time-out is."""


@dataclass(kw_only=True)
class Environment:
    """What a user's context manager yields. Any object or mapping with these names will do."""

    tools: Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]] = ()
    state: Callable[[], Any] | None = None
    """Gives the final state as JSON. It is called after the last turn and before tear-down."""
    initial_state: Any = None
    """The state before the trial, as JSON. With it, the reports show what the trial changed."""


class EnvironmentSpec(Spec):
    """Either the built-in `folder`, `sqlite`, `tools` and `mcp`, or your own `function`."""

    folder: bool | str = False
    """`true` for an empty temporary folder, or a folder to copy into it."""
    sqlite: str | None = None
    """The seed of a SQLite database: a .sql script or a database file."""
    tools: list[str] = []
    """Functions, as `module:function`. One whose first parameter is `env` gets the folder and the database."""
    mcp: McpServer | list[McpServer] = []
    """An MCP server whose tools the target gets, or a list of them."""
    function: str | None = None
    """A context manager, sync or async, that yields an object with `tools` and `state`. It may take `ctx`."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.function) == bool(self.folder or self.sqlite or self.tools or self.mcp):
            raise ValueError("give either `function`, or any of `folder`, `sqlite`, `tools` and `mcp`.")
        for placeholder, key in (("{folder}", "folder"), ("{database}", "sqlite")):
            if not getattr(self, key) and any(server.mentions(placeholder) for server in self.servers):
                raise ValueError(f"`mcp` uses {placeholder}, and the environment has none. Set `{key}`.")
        names = [_tool_name(reference) for reference in self.tools]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two tools are named '{twice}'. Rename one.")
        return self

    @property
    def servers(self) -> list[McpServer]:
        return self.mcp if isinstance(self.mcp, list) else [self.mcp]

    def digest(self) -> str:
        code = [source_digest(each, self.root) for each in filter(None, [self.function, *self.tools])]
        return digest([*self._seed_digests(), code, *(each.identity() for each in self.servers)])

    def start_digest(self) -> str:
        """Of what decides a trial's starting state: the seeds, or the module of `function`. Tools are left out."""
        name = (self.function or "").partition(":")[0]
        module = project_modules(name, self.root).get(name)
        return digest([*self._seed_digests(), self.function, module and file_digest(module)])

    def _seed_digests(self) -> list[Any]:
        folder = self._folder()
        files: Any = folder
        if isinstance(folder, Path):
            inside = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
            files = {path.relative_to(folder).as_posix(): file_digest(path) for path in inside}
        return [files, (seed := self._seed()) and file_digest(seed)]

    def named_files(self) -> list[Path]:
        """The seed of its database, and the project's own files that its MCP servers run."""
        return [*filter(None, [self._seed()]), *(path for server in self.servers for path in server.named_files())]

    def check(self, *, for_model: bool) -> None:
        self.load()
        for server in self.servers:
            server.check()
        if for_model:
            _ = [tool.schema for tool in self._tools().values()]

    def load(self) -> "EnvironmentFactory":
        if self.function is None:
            make = partial(workspace, self._tools(), self._folder(), self.seed_database())
            return EnvironmentFactory(make, takes_context=False, servers=self.servers)
        function = load_function(self.function, self.root)
        parameters = inspect.signature(function).parameters.values()
        takes_context = any(
            each.name == "ctx" or (each.default is each.empty and each.kind < each.VAR_POSITIONAL)
            for each in parameters
        )
        if inspect.isgeneratorfunction(function):
            function = contextmanager(function)
        elif inspect.isasyncgenfunction(function):
            function = asynccontextmanager(function)
        return EnvironmentFactory(function, takes_context)

    def arguments_by_tool(self) -> dict[str, list[str] | None] | None:
        """The built-in environment's tools with the names of their arguments, or None if they are not known."""
        if self.mcp:
            return None
        return {name: tool.argument_names for name, tool in self._tools().items()} or None

    async def arguments_by_tool_for(self, case: Case, timeout: float) -> dict[str, list[str] | None] | None:
        """Like `arguments_by_tool`, for any environment. It is set up for the case to see its tools, then torn down."""
        attempt = TrialAttempt(eval_run_id="check", case=case, trial=0, clock=Clock(timeout))
        with suppress(Unreached, CallFailed):
            async with self.load().fresh(attempt):
                pass
        tools = attempt.toolbox.tools if attempt.toolbox else {}
        return {name: tool.argument_names for name, tool in tools.items()} or None

    def state_parts(self) -> list[str]:
        """The keys of the built-in environment's final state."""
        return [part for part, configured in (("files", self.folder), ("database", self.sqlite)) if configured]

    def seed_files(self) -> list[str] | None:
        """The paths in the folder that each trial gets a copy of, if there is such a folder."""
        folder = self._folder()
        return [path.relative_to(folder).as_posix() for path in folder.rglob("*")] if isinstance(folder, Path) else None

    def seed_database(self) -> bytes | None:
        return seed_database(seed) if (seed := self._seed()) else None

    def _tools(self) -> dict[str, Tool]:
        return {_tool_name(each): Tool(_tool_name(each), load_function(each, self.root)) for each in self.tools}

    def _folder(self) -> Path | bool:
        if isinstance(self.folder, bool):
            return self.folder
        if not (path := self.root / self.folder).is_dir():
            raise BadInput(
                f"environment.folder: there is no folder {path}. Name one, or write `true` for an empty one."
            )
        return path

    def _seed(self) -> Path | None:
        if self.sqlite and not (self.root / self.sqlite).is_file():
            raise BadInput(f"environment.sqlite: there is no file {self.root / self.sqlite}. Name a .sql or .db file.")
        return self.root / self.sqlite if self.sqlite else None


@dataclass(frozen=True)
class EnvironmentFactory:
    """Makes a fresh environment for each trial, from a function that returns a context manager."""

    make: Callable[..., Any]
    takes_context: bool
    servers: Sequence[McpServer] = ()
    _seed_state: dict[str, Any] = field(default_factory=dict)
    """The built-in environment's state before a trial. Every trial starts with the same, so it is read once."""

    @asynccontextmanager
    async def fresh(self, attempt: TrialAttempt) -> AsyncIterator[None]:
        """Set up an environment for the block. Afterwards read its final state, and tear it down.

        The environment's own faults are not the target's. Only a final state that is too large or unreadable crashes
        the trial.
        """
        thread, stack = TrialThread(), AsyncExitStack()
        timeout = max(attempt.clock.timeout, _MIN_TIMEOUT)
        stack.enter_context(called_by(HARNESS))  # set-up, `state` and tear-down may use the tools too
        try:
            try:
                async with asyncio.timeout(timeout):
                    entered, on_loop = await self._enter(attempt, thread, stack)
                connections = [await self._connect(server, entered, stack, timeout) for server in self.servers]
                tools = _all_tools(entered, connections)
                toolbox = Toolbox(tools, entered, thread, attempt.clock.timeout, made_on_loop=on_loop)
                attempt.toolbox = toolbox
                initial_state = self._initial_state(entered)
            except BadInput:
                raise
            except (Exception, SystemExit) as error:
                raise Unreached(f"the environment could not be set up: {describe(error)}") from None
            crash = None
            try:
                with toolbox.recording_direct_calls():
                    yield
            except CallFailed as error:
                crash = error
            finally:
                toolbox.closed = True
                if toolbox.lost_track_of:
                    attempt.shows_steps = False
                    attempt.remarks.append(
                        f"{toolbox.lost_track_of} was called as a plain function from another thread or process, so it "
                        "is not known which trial took that step. Call it through ctx.tools"
                    )
                if isinstance(entered, Workspace):
                    entered.in_use = thread.busy
            for connection in connections:  # The target may have caught the error, or timed out while it waited.
                await connection.raise_if_lost()
            try:
                async with asyncio.timeout(timeout):
                    attempt.state = await _state_of(toolbox)
                if initial_state is not None and attempt.state is not None:
                    attempt.state_changes = state_changes(initial_state, attempt.state)
            except CallFailed as error:
                crash = crash or error
            except Exception as error:
                attempt.remarks.append(f"the environment gave no final state: {describe(error)}")
            if crash:
                raise crash
        finally:
            try:
                async with asyncio.timeout(timeout):
                    await stack.aclose()
            except Exception as error:
                attempt.remarks.append(f"the environment could not be torn down: {describe(error)}")
            finally:
                thread.close()

    async def _connect(
        self, server: McpServer, space: Workspace, stack: AsyncExitStack, timeout: float
    ) -> McpConnection:
        try:
            async with asyncio.timeout(timeout):
                return await stack.enter_async_context(McpConnection.open(server, space))
        except TimeoutError:
            raise Unreached(f"{server.describe()} did not answer within {timeout:g} s") from None

    def _initial_state(self, entered: Any) -> Any:
        with suppress(CallFailed):  # a state that is too large is reported at the end of the trial
            if not isinstance(entered, Workspace):
                return to_json(_part(entered, "initial_state"), "the initial state")
            if not self._seed_state:
                self._seed_state.update(entered.state())
        return self._seed_state or None

    async def _enter(self, attempt: TrialAttempt, thread: TrialThread, stack: AsyncExitStack) -> tuple[Any, bool]:
        """What the context manager yields, and whether it is async."""
        manager = await thread.run(self.make, *([Context.of(attempt)] if self.takes_context else []))
        if hasattr(manager, "__aenter__"):
            return await stack.enter_async_context(manager), True
        if not hasattr(manager, "__enter__"):
            raise BadInput("target.environment does not give a context manager. Write `yield` where it has `return`.")
        inner = ExitStack()
        entering = thread.submit(inner.enter_context, manager)
        try:
            return await asyncio.wrap_future(entering), False
        finally:
            if entering.done():
                stack.push_async_callback(thread.run, inner.close)
            else:  # The set-up timed out and is still running. Tear it down as soon as it ends.
                entering.add_done_callback(lambda _: inner.close())


def _tool_name(reference: str) -> str:
    return reference.replace(":", ".").rpartition(".")[2]


def _part(entered: Any, name: str) -> Any:
    return entered.get(name) if isinstance(entered, Mapping) else getattr(entered, name, None)


def _tools_of(entered: Any) -> dict[str, Tool]:
    tools = _part(entered, "tools")
    if tools is None and _part(entered, "state") is None:
        raise BadInput(
            "target.environment yields neither `tools` nor `state`. Yield Environment(tools=..., state=...)."
        )
    named = tools.items() if isinstance(tools, Mapping) else ((tool.__name__, tool) for tool in tools or ())
    return {name: tool if isinstance(tool, Tool) else Tool(name, tool) for name, tool in named}


def _all_tools(entered: Any, connections: Sequence[McpConnection]) -> dict[str, Tool]:
    tools = _tools_of(entered)
    for tool in (tool for connection in connections for tool in connection.tools):
        if tools.setdefault(tool.name, tool) is not tool:
            raise BadInput(f"environment.mcp: two tools are named '{tool.name}'. Rename one, or leave one out.")
    return tools


async def _state_of(toolbox: Toolbox) -> Any:
    def read() -> Any:
        state = _part(toolbox.environment, "state")
        return state() if callable(state) else state

    state = read() if toolbox.made_on_loop else await toolbox.thread.run(read)
    if inspect.isawaitable(state):
        state = await state
    return to_json(state, "the final state")
