"""Reads messages as tracing libraries record them: OpenTelemetry's parts, LangChain's, and each vendor's own."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, TypeAlias

from eval_assets.model import Json, Message, ToolCall, as_text
from eval_assets.production.importers.reader import decoded, first

Role: TypeAlias = Literal["system", "user", "assistant", "tool"]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_CALLS = ("tool_call", "tool_use", "function_call", "custom_tool_call", "local_shell_call")
_RESULTS = ("tool_call_response", "tool_result", "function_call_output", "custom_tool_call_output")
_TEXTS = ("text", "input_text", "output_text", "refusal", None)


def messages_in(value: Json) -> list[Message]:
    """The messages of a request or a reply; none if it is not a conversation."""
    value = decoded(value)
    if isinstance(value, list):
        return [message for item in value if isinstance(item, dict | list) for message in messages_in(item)]
    if not isinstance(value, dict):
        return []
    if value.get("type") in _CALLS + _RESULTS:
        return list(_message("assistant", {"content": [value]}))
    role = _ROLES.get(str(first(value, "role", "type")).lower())
    if role and not value.keys().isdisjoint(("content", "parts", "tool_calls")):
        return list(_message(role, value))
    for key in ("choices", "candidates"):
        if isinstance(value.get(key), list):
            return messages_in(value[key][:1])
    inner = first(value, "messages", "contents", "message", "new_message", "content", "output", "input")
    return messages_in(inner) if isinstance(inner, dict | list) else []


def text_of(content: Json) -> str:
    """A tool's result as text: its text blocks if it has any, or else its JSON."""
    blocks = content.get("content") if isinstance(content, dict) else content
    if isinstance(blocks, list) and blocks and all(isinstance(each, dict) and "type" in each for each in blocks):
        texts = [as_text(each["text"]) for each in blocks if "text" in each]
        if texts or blocks[0]["type"] in ("image", "input_image"):
            return "\n".join(texts)
    return as_text(content)


def _message(role: Role, raw: dict[str, Json]) -> Iterator[Message]:
    content = first(raw, "parts", "content")
    if role == "tool" and "parts" not in raw:
        # Langfuse lists the tools' definitions as messages of this role; they answer no call.
        if call_id := first(raw, "tool_call_id", "id", "name"):
            failed = raw.get("status") == "error"
            yield Message(role="tool", text=text_of(content), call_id=_id(call_id), is_error=failed)
        return
    texts: list[str] = []
    listed = decoded(raw.get("tool_calls") or (raw.get("additional_kwargs") or {}).get("tool_calls"))
    calls = [_call(each) for each in listed or ()]
    for block in content if isinstance(content, list) else [as_text(content)]:
        if not isinstance(block, dict):
            texts.append(as_text(block))
        elif block.get("type") in _CALLS or block.get("function_call"):
            calls.append(_call(block.get("function_call") or block))
        elif block.get("type") in _RESULTS or block.get("function_response"):
            yield _result(block.get("function_response") or block)
        elif block.get("type") in _TEXTS and not block.get("thought"):
            texts.append(as_text(first(block, "text", "content", "refusal")))
    said = "\n".join(filter(None, texts))
    if role != "tool" and (said or calls):
        yield Message(role=role, text=said, tool_calls=tuple({(c.id, repr(c)): c for c in calls}.values()))


def _call(raw: dict[str, Json]) -> ToolCall:
    function = raw.get("function") or raw
    name = str(function.get("name") or raw.get("type") or "unknown").removesuffix("_call" * ("name" not in function))
    arguments = decoded(first(function, "arguments", "input", "args", "action"))
    return ToolCall(id=_id(first(raw, "call_id", "id") or name), name=name, arguments=arguments)


def _result(raw: dict[str, Json]) -> Message:
    return Message(
        role="tool",
        text=text_of(first(raw, "response", "result", "output", "content")),
        call_id=_id(first(raw, "tool_use_id", "call_id", "id", "name")),
        is_error=raw.get("is_error") is True,
    )


def _id(raw: Json) -> str:
    return as_text(decoded(raw))


def exchange(transcript: tuple[Message, ...]) -> tuple[str | None, str | None]:
    """A conversation's first request, and the last reply to it."""
    request = reply = None
    for message in transcript:
        if message.role == "user":
            if reply is not None:
                break
            request = message.text if request is None else f"{request}\n{message.text}"
        elif message.role == "assistant" and message.text:
            reply = message.text
    return request, reply


class Transcript:
    """Messages with their times, in bounded memory.

    One that outgrows any real session keeps its beginning and its end whole. Between them it keeps the names of calls
    and the start of errors, and past `MAX_MESSAGES` nothing.
    """

    MAX_TEXT = 8 * 1024**2
    MAX_MESSAGES = 150_000

    def __init__(self, skipped: Counter[str]) -> None:
        self._skipped = skipped
        self._start: list[tuple[float, Message]] = []
        self._end: deque[tuple[float, Message, int]] = deque()
        self._start_size = self._end_size = 0

    def add(self, time: float, message: Message) -> None:
        size = 200 + len(message.text) + sum(len(str(call.arguments)) for call in message.tool_calls)
        if self._start_size < self.MAX_TEXT:
            self._start.append((time, message))
            self._start_size += size
            return
        self._end.append((time, message, size))
        self._end_size += size
        while self._end_size > self.MAX_TEXT and len(self._end) > 10:
            time, old, size = self._end.popleft()
            self._end_size -= size
            if len(self._start) >= self.MAX_MESSAGES:
                self._skipped["messages left out of very long traces"] += 1
                continue
            self._skipped["texts shortened in very long traces"] += 1
            calls = tuple(replace(call, arguments=None) for call in old.tool_calls)
            self._start.append((time, replace(old, text=old.text[: 400 if old.is_error else 60], tool_calls=calls)))

    def __iter__(self) -> Iterator[tuple[float, Message]]:
        yield from self._start
        yield from ((time, message) for time, message, _ in self._end)
