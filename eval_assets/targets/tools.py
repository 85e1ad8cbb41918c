"""An environment's tools. A Python target calls them itself, and a chat target's model asks us to run them."""

import asyncio
import functools
import inspect
import threading
import time
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from eval_assets.errors import BadInput, Unreached, describe
from eval_assets.llm import CallFailed, ToolSchema
from eval_assets.model import Json, Message, ToolCall, as_text
from eval_assets.support.limits import MAX_OUTPUT_BYTES, too_large
from eval_assets.support.threads import TrialThread, in_event_loop
from eval_assets.targets.direct_calls import HARNESS, RecordResult, Watcher, called_by, watching
from eval_assets.targets.outputs import encodable, to_json
from eval_assets.targets.transcripts import size


class Tool:
    """A function whose first parameter, if it is named `env`, gets the trial's environment."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())
        self.takes_env = bool(parameters) and parameters[0].name == "env"
        self.signature = signature.replace(parameters=parameters[self.takes_env :])

    @property
    def argument_names(self) -> list[str] | None:
        """The names of its parameters, or None if it takes `*args` or `**kwargs`."""
        parameters = self.signature.parameters.values()
        takes_any = any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters)
        return None if takes_any else [each.name for each in parameters]

    @functools.cached_property
    def _arguments(self) -> type[BaseModel]:
        scope = getattr(inspect.unwrap(self.function), "__globals__", {})
        fields: dict[str, Any] = {}
        # Aliases, because a parameter may be named like an attribute of pydantic's, such as `json` or `schema`.
        for number, each in enumerate(self.signature.parameters.values()):
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                written = type("Hint", (), {"__annotations__": {"it": each.annotation}})
                hint = typing.get_type_hints(written, scope, {}, include_extras=True)["it"]
                default = ... if each.default is each.empty else each.default
                fields[f"p{number}"] = (Any if hint is each.empty else hint, Field(default, alias=each.name))
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    @functools.cached_property
    def schema(self) -> ToolSchema:
        try:
            parameters = self._arguments.model_json_schema()
        except Exception as error:
            raise BadInput(
                f"the tool '{self.name}' cannot be described to a model: {describe(error)[:200]}. Give its parameters "
                "types that JSON can hold."
            ) from None
        return ToolSchema(name=self.name, description=inspect.getdoc(self.function) or self.name, parameters=parameters)

    def validated(self, arguments: Json) -> dict[str, Any]:
        try:
            parsed = self._arguments.model_validate(arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors())
            raise ValueError("; ".join(faults)) from None
        fields = type(parsed).model_fields
        return {str(fields[name].alias): getattr(parsed, name) for name in parsed.model_fields_set}


class Toolbox:
    """The tools of one trial. It runs them, and records each call with its result."""

    def __init__(
        self, tools: Mapping[str, Tool], environment: Any, thread: TrialThread, timeout: float, *, made_on_loop: bool
    ) -> None:
        self.made_on_loop = made_on_loop
        """Whether the environment is async. What such an environment opened belongs to the event loop's thread."""
        self.tools, self.environment, self.thread = tools, environment, thread
        self.closed = False
        self.lost_track_of: str | None = None
        """A tool that was called directly, at a moment when the call could have been this trial's or another's."""
        self._timeout = timeout
        self._loop, self._loop_thread = asyncio.get_running_loop(), threading.current_thread()
        self._lock = threading.Lock()
        self._seen: list[Message] = []
        self._calls = self._size = 0

    async def run(self, call: ToolCall) -> Message:
        """Carry out a model's call. Its mistakes and the tool's errors go back to it as the result."""
        started = time.perf_counter()
        try:
            if (tool := self.tools.get(call.name)) is None:
                raise LookupError(f"there is no tool '{call.name}'")
            function = functools.partial(self._bound(tool), **tool.validated(call.arguments))
            with called_by(HARNESS):
                result = await self.thread.run(function)
                if inspect.isgenerator(result):
                    result = await self.thread.run(functools.partial(list, result))
                return _result(call, started, await result if inspect.isawaitable(result) else result)
        except Unreached:
            raise
        except (Exception, SystemExit) as error:
            return _result(call, started, describe(error), is_error=True)

    def recording(self) -> dict[str, Callable[..., Any]]:
        """The tools for a Python target, with their own names, docstrings and signatures."""
        return {name: self._recording(tool) for name, tool in self.tools.items()}

    @contextmanager
    def recording_direct_calls(self) -> Iterator[None]:
        """Within the block, a tool that the target calls as a plain function is recorded like any other call."""
        with ExitStack() as stack:
            for tool in self.tools.values():
                record = functools.partial(self._recorded_direct_call, tool)
                lose_track = functools.partial(setattr, self, "lost_track_of", tool.name)
                stack.enter_context(watching(tool.function, Watcher(self, self.environment, record, lose_track)))
            with called_by(self):
                yield

    def take_seen(self) -> list[Message]:
        """The calls and results recorded since this was last called, in the order in which they happened."""
        with self._lock:
            seen, self._seen = self._seen, []
        return seen

    def _bound(self, tool: Tool) -> Callable[..., Any]:
        return functools.partial(tool.function, self.environment) if tool.takes_env else tool.function

    def _recording(self, tool: Tool) -> Callable[..., Any]:
        function = self._bound(tool)

        async def awaited(*positional: Any, **named: Any) -> Any:
            with self._recorded(tool, positional, named) as keep:
                return keep(await function(*positional, **named))

        def called(*positional: Any, **named: Any) -> Any:
            elsewhere = threading.current_thread() is self._loop_thread and not self.made_on_loop
            if inspect.iscoroutinefunction(tool.function):
                call = awaited(*positional, **named)
                return call if in_event_loop() else asyncio.run_coroutine_threadsafe(call, self._loop).result()
            with self._recorded(tool, positional, named) as keep:
                bound = functools.partial(function, *positional, **named)
                return keep(self.thread.submit(bound).result(self._timeout) if elsewhere else bound())

        functools.update_wrapper(called, tool.function, updated=())
        called.__name__, called.__signature__ = tool.name, tool.signature  # type: ignore[attr-defined]
        return called

    def _recorded_direct_call(
        self, tool: Tool, positional: tuple[Any, ...], named: dict[str, Any]
    ) -> AbstractContextManager[RecordResult]:
        if tool.takes_env:
            positional, named = positional[1:], {name: value for name, value in named.items() if name != "env"}
        return self._recorded(tool, positional, named)

    @contextmanager
    def _recorded(self, tool: Tool, positional: tuple[Any, ...], named: dict[str, Any]) -> Iterator[RecordResult]:
        if self.closed or self._size > MAX_OUTPUT_BYTES:
            raise RuntimeError("the trial is over" if self.closed else too_large("the transcript"))
        names = [each.name for each in tool.signature.parameters.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        names += [str(place) for place in range(len(names), len(positional))]
        arguments = {
            name: _json_or_text(value) for name, value in (*zip(names, positional, strict=False), *named.items())
        }
        with self._lock:
            self._calls += 1
            call = ToolCall(id=f"env_{self._calls}", name=tool.name, arguments=arguments)
        self._record(Message(role="assistant", tool_calls=(call,)))
        started = time.perf_counter()

        def keep(result: Any) -> Any:
            if inspect.isgenerator(result):
                return self._recorded_to_its_end(result, call, started)
            if not inspect.isasyncgen(result):  # That has not run yet, so the call is left without a result.
                self._record(_result(call, started, result))
            return result

        try:
            with called_by(HARNESS):  # If this tool calls another, that is not a step of the target.
                yield keep
        except Exception as error:
            self._record(_result(call, started, describe(error), is_error=True))
            raise

    def _recorded_to_its_end(self, items: Iterator[Any], call: ToolCall, started: float) -> Iterator[Any]:
        """A generator does its work as it is read. The call has no result until all of it has been."""
        read = []
        try:
            for item in items:
                read.append(item)
                yield item
        except Exception as error:
            self._record(_result(call, started, error))
            raise
        self._record(_result(call, started, read))

    def _record(self, message: Message) -> None:
        with self._lock:
            self._seen.append(message)
            self._size += size(message)


def _result(call: ToolCall, started: float, value: Any, *, is_error: bool = False) -> Message:
    seconds = time.perf_counter() - started
    if isinstance(value, Exception):  # returned where it was meant to be raised, or as `gather` may return it
        value, is_error = describe(value), True
    elif inspect.iscoroutine(value):
        value, is_error = f"the tool returned a call of {value.__name__} that it did not await", True
    return Message(role="tool", text=as_text(_json_or_text(value)), call_id=call.id, is_error=is_error, seconds=seconds)


def _json_or_text(value: Any) -> Json:
    try:
        return to_json(value, "a tool's value")
    except CallFailed:
        return encodable(str(value)[: MAX_OUTPUT_BYTES + 1])
