"""Takes an environment's tools from an MCP server, through the official client. Each trial has its own connection."""

import asyncio
import inspect
import keyword
import os
import re
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise, product
from pathlib import Path
from typing import IO, Any, Self

from pydantic import model_validator

from eval_assets.errors import BadInput, Unreached, describe
from eval_assets.llm import ToolSchema
from eval_assets.llm.addresses import Headers, Url, display_url, url_identity, without_tokens
from eval_assets.model import Json, as_text
from eval_assets.privacy.secret_values import is_name_of_secret
from eval_assets.privacy.secrets import declare_variable, scrub
from eval_assets.support.failure_reports import reports_failure
from eval_assets.support.json_text import structured
from eval_assets.support.source_files import (
    file_digest,
    files_in_command,
    imports_of,
    project_modules,
    script_modules,
    statements_of,
)
from eval_assets.support.spec import Spec
from eval_assets.targets.tools import Tool
from eval_assets.targets.workspace import Workspace

_PROBE_SECONDS = 5.0
_MAX_TOOLS = 10_000
_CONNECTION_CLOSED = -32000
_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


class McpServer(Spec):
    """An MCP server: either a `command` that is started afresh for each trial, or the `url` of one that is running."""

    command: list[str] = []
    """The program and its arguments. `{folder}` and `{database}` stand for the trial's own. `python` is the run's."""
    env: dict[str, str] = {}
    """Variables for the command. It inherits only a few, such as PATH and PYTHONPATH."""
    url: Url | None = None
    """The address of a server that speaks Streamable HTTP."""
    headers: Headers = {}
    """Headers for `url`, such as `Authorization: Bearer ${TOKEN}`."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`.")
        if self.env if self.url else self.headers:
            raise ValueError("`env` goes with `command`, and `headers` with `url`.")
        for name, value in self.env.items():
            declare_variable(name, value)
        for before, argument in pairwise(self.command):
            option, _, value = argument.partition("=")
            if argument.startswith("-"):
                declare_variable(option.lstrip("-"), value)
            else:
                declare_variable(before.lstrip("-") if re.fullmatch(r"-[\w-]+", before) else "argument", argument)
        return self

    def describe(self) -> str:
        return f"the MCP server {display_url(self.url) if self.url else scrub(' '.join(self.command[:3]))}"

    def identity(self) -> Json:
        """What goes into the target's digest. It covers the files that the command runs, and no secret of `env`."""
        if self.url:
            return url_identity(self.url, self.headers)
        paths = [self.root / part for part in self.command if len(part) < 256]
        files = dict.fromkeys([*filter(Path.is_file, paths), *self.named_files()])
        return [self.command, sorted(self.env), [*map(file_digest, files)]]

    def named_files(self) -> list[Path]:
        """The project's own files that the command names, with the modules that its Python scripts import."""
        named = self._own_files(self.command)
        scripts = [path for path in named if path.suffix == ".py"]
        modules = {module for path in scripts for module in script_modules(path, self.root)}
        return sorted({*named, *modules, *self._imported_through_path(modules)})

    def _imported_through_path(self, modules: set[Path]) -> Iterator[Path]:
        """What the modules import from the folders in the server's own PYTHONPATH, apart from installed packages."""
        entries = filter(None, self.env.get("PYTHONPATH", "").split(os.pathsep))
        if folders := [self.root / each for each in entries if "site-packages" not in each]:
            names = {each.full_name for path in modules for each in imports_of(path.stem, path, statements_of(path))}
            for folder, name in product(folders, names):
                yield from project_modules(name, folder).values()

    def files_in_variables(self) -> list[Path]:
        """The project's own files that `env` names, apart from keys. The server may read them, or write them."""
        return self._own_files([value for name, value in self.env.items() if not is_name_of_secret(name)])

    def has_other_files_with(self, word: str, other: str) -> bool:
        """Whether the command would name other files of the project if it had `other` in place of `word`."""
        changed = [other if part == word else part for part in self.command]
        return self._own_files(changed) != self._own_files(self.command)

    def _own_files(self, command: list[str]) -> list[Path]:
        named = files_in_command(command, self.root)
        return [path for path in named if path.is_relative_to(self.root) and "node_modules" not in path.parts]

    def mentions(self, placeholder: str) -> bool:
        return any(placeholder in part for part in (*self.command, *self.env.values()))

    def check(self) -> None:
        if find_spec("mcp") is None:
            raise BadInput("environment.mcp needs the MCP client. Install eval-assets[mcp], or set EVALS_EXTRAS=mcp.")
        if self.command and not shutil.which(self._program()):
            raise BadInput(
                f"environment.mcp: there is no program '{self.command[0]}'. Install it, and write the command as a "
                "list, such as [python, server.py]."
            )
        import_module("mcp")  # now, since it would hold up the first trials

    def _program(self) -> str:
        program = self.command[0]
        return sys.executable if program == "python" else str(self.root / program) if "/" in program else program

    async def connect(self, stack: AsyncExitStack, space: Workspace, log: IO[str]) -> Any:
        """A client that has shaken hands with the server. Versions 1 and 2 of the library both work."""
        mcp: Any = import_module("mcp")
        is_version_2 = hasattr(mcp, "Client")
        if self.url:
            http = import_module("httpx2" if is_version_2 else "httpx").AsyncClient(headers=self.headers, timeout=None)
            transport = import_module("mcp.client.streamable_http").streamable_http_client(
                self.url, http_client=await stack.enter_async_context(http)
            )
        else:

            def filled(text: str) -> str:
                return text.replace("{folder}", str(space.folder)).replace("{database}", str(space.database))

            arguments, env = list(map(filled, self.command[1:])), {k: filled(v) for k, v in self.env.items()}
            # `candidate` puts its worktree there, ahead of an editable install that points at another commit.
            if inherited := os.environ.get("PYTHONPATH"):
                env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), inherited]))
            server = mcp.StdioServerParameters(command=self._program(), args=arguments, env=env, cwd=self.root)
            transport = mcp.stdio_client(server, errlog=log)
        if is_version_2:
            return await stack.enter_async_context(mcp.Client(transport))
        streams = await stack.enter_async_context(transport)
        session = await stack.enter_async_context(mcp.ClientSession(*streams[:2]))
        await session.initialize()
        return session


class ToolFailed(Exception):
    """The server is there, and says that the call failed."""


class McpConnection:
    """One trial's connection to a server. A server that dies or hangs is never the target's fault."""

    def __init__(self, server: McpServer, log: IO[str]) -> None:
        self._server, self._log = server, log
        self._client: Any = None
        self._holder: asyncio.Task[None]
        self._failure: str | None = None
        self._unanswered = 0
        self.tools: list[Tool] = []

    @classmethod
    @asynccontextmanager
    async def open(cls, server: McpServer, space: Workspace) -> AsyncIterator[Self]:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            connection, ready, done = cls(server, log), asyncio.Event(), asyncio.Event()
            # The client cancels the task that opened it when its transport fails, so it gets a task of its own.
            holder = connection._holder = asyncio.create_task(connection._hold(space, ready, done))
            try:
                try:
                    await ready.wait()
                except asyncio.CancelledError:
                    holder.cancel()
                    raise
                await connection.raise_if_lost()
                yield connection
            finally:
                done.set()
                await asyncio.wait([holder], timeout=2 * _PROBE_SECONDS)
                holder.cancel()

    async def _hold(self, space: Workspace, ready: asyncio.Event, done: asyncio.Event) -> None:
        try:
            async with AsyncExitStack() as stack:
                self._client = await self._server.connect(stack, space, self._log)
                self.tools = [_McpTool(self, listed) for listed in await self._list_tools()]
                ready.set()
                await done.wait()
        except Exception as error:
            self._lose("has stopped answering" if ready.is_set() else "did not answer", error)
        finally:
            ready.set()

    async def _list_tools(self) -> list[Json]:
        tools, cursor = [], None
        for _ in range(_MAX_TOOLS):
            page = _as_json(await self._client.list_tools(cursor=cursor))
            tools += page["tools"]
            if not (cursor := page.get("nextCursor")):
                return tools
        raise ValueError("its list of tools has no end")

    async def call(self, name: str, arguments: dict[str, Json]) -> Json:
        """The result's text, or its structured content if it has no text."""
        if self._failure:
            raise Unreached(self._failure)
        self._unanswered += 1
        try:
            result = _as_json(await self._while_connected(self._client.call_tool(name, arguments)))
        except Exception as error:
            if getattr(getattr(error, "error", None), "code", None) == _CONNECTION_CLOSED:
                self._lose("has stopped answering", error)
            await self.raise_if_lost()
            self._unanswered -= 1
            raise ToolFailed(str(error)) from None
        self._unanswered -= 1
        blocks = list(map(_text_of, result.get("content") or ()))
        text = "\n".join(blocks)
        if result.get("isError"):
            raise ToolFailed(text)
        # Graders see only the text, in which an error that is one part of the result would be lost.
        fields = result.get("structuredContent", "")
        if blocks and not _is_failure(structured(text)):
            if _is_failure(fields):
                raise ToolFailed(f"{as_text(fields)}\n{text}")
            if _is_failure(structured(blocks[0])):
                raise ToolFailed(text)
        return text or fields

    async def raise_if_lost(self) -> None:
        """If a call has had no result, ask the server for its tools to learn whether it still answers."""
        if self._unanswered and not self._failure:
            try:
                async with asyncio.timeout(_PROBE_SECONDS):
                    await self._while_connected(self._client.list_tools())
            except Exception as error:
                self._lose("has stopped answering", error)
        if self._failure:
            raise Unreached(self._failure)

    async def _while_connected(self, request: Any) -> Any:
        task = asyncio.ensure_future(request)
        try:
            await asyncio.wait([task, self._holder], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise ConnectionError("the connection is closed")
            return task.result()
        finally:
            task.cancel()

    def _lose(self, what_happened: str, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        message = f"{self._server.describe()} {what_happened} ({describe(error)})"
        with suppress(OSError, ValueError):
            self._log.seek(max(self._log.seek(0, 2) - 2000, 0))
            if lines := self._log.read().strip().splitlines():
                message += f". It last wrote: {lines[-1]}"
        self._failure = self._failure or without_tokens(message, self._server.url or "")


class _McpTool(Tool):
    """A model is given the server's own schema, and the server checks the arguments."""

    def __init__(self, connection: McpConnection, listed: Json) -> None:
        name, schema = listed["name"], listed["inputSchema"]

        async def function(*positional: Any, **named: Any) -> Json:
            given = self.signature.bind_partial(*positional).arguments | named
            # A framework passes the default of None for an argument that its model left out.
            kept = {
                key: value for key, value in given.items() if value is not None or key in schema.get("required", ())
            }
            return await connection.call(name, kept)

        super().__init__(name, function)
        self.signature = _signature(schema)
        function.__doc__ = listed.get("description") or name
        function.__annotations__ = {each.name: each.annotation for each in self.signature.parameters.values()}
        self.schema = ToolSchema(name=name, description=function.__doc__, parameters=schema)

    def validated(self, arguments: Json) -> dict[str, Any]:
        return dict(arguments)


def _signature(schema: Json) -> inspect.Signature:
    """The tool's arguments as those of a function, so that a Python target can hand the tool to its framework."""
    properties, required = schema.get("properties") or {}, schema.get("required") or ()
    parameters = []
    for name in sorted(properties, key=lambda name: name not in required):
        if name.isidentifier() and not keyword.iskeyword(name):
            kind: Any = _TYPES.get(str(properties[name].get("type")), Any) if properties[name] is not True else Any
            default, hint = (inspect.Parameter.empty, kind) if name in required else (None, kind | None)
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=hint)
            )
    if len(parameters) < len(properties):
        parameters.append(inspect.Parameter("other_arguments", inspect.Parameter.VAR_KEYWORD, annotation=Any))
    return inspect.Signature(parameters)


def _as_json(result: Any) -> Json:
    """Under the protocol's own names, which the library's versions spell differently."""
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


def _is_failure(value: Json) -> bool:
    return reports_failure(value, is_tool_result=True)


def _text_of(block: Json) -> str:
    return str(block.get("resource", block).get("text", f"[{block.get('uri', block['type'])}]"))
