"""Finds the messages in what tracing libraries record: OpenTelemetry's format, LangChain's, and each vendor's own."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace

from eval_assets.llm.message_parser import CALL_TYPES, RESULT_TYPES, ROLES, TEXT_TYPES, MessageParser, MessageRole
from eval_assets.model import Json, Message, as_text, pick
from eval_assets.production.importers.reader import decoded, first

_ROLES: dict[str, MessageRole] = ROLES | {"human": "user", "ai": "assistant", "model": "assistant"}
_WRAPPERS = ("messages", "contents", "message", "new_message", "content", "output", "input")


def messages_in(value: Json) -> list[Message]:
    """The messages of a request or a reply; none if it is not a conversation."""
    value = decoded(value)
    if isinstance(value, list):
        return [message for item in value if isinstance(item, dict | list) for message in messages_in(item)]
    if not isinstance(value, dict):
        return []
    value = _without_langchain_wrapping(value)
    if value.get("type") in CALL_TYPES + RESULT_TYPES:
        return _read("assistant", {"content": [value]})
    role = _ROLES.get(str(first(value, "role", "type")).lower())
    if role and not value.keys().isdisjoint(("content", "parts", "tool_calls")):
        return _read(role, value)
    for key in ("choices", "candidates", "generations"):
        if isinstance(value.get(key), list):
            return messages_in(value[key][:1])
    inner = first(value, *_WRAPPERS)
    return messages_in(inner) if isinstance(inner, dict | list) else []


def _without_langchain_wrapping(value: dict[str, Json]) -> dict[str, Json]:
    """A message that LangChain serialised, with `dumps` or with `messages_to_dict`, as its plain fields."""
    if value.get("lc") and isinstance(fields := value.get("kwargs"), dict):
        class_name = str(pick(value, "id.3") or pick(value, "id.2"))  # such as HumanMessage or AIMessageChunk
        return {**fields, "type": class_name.partition("Message")[0]}
    if value.keys() == {"type", "data"} and isinstance(fields := value["data"], dict) and "content" in fields:
        return {**fields, "type": value["type"]}
    if isinstance(messages := value.get("messages"), list):  # LangGraph also takes a pair, such as ["user", "Hi"]
        return value | {"messages": [{"role": m[0], "content": m[1]} if _is_pair(m) else m for m in messages]}
    return value


def _is_pair(message: Json) -> bool:
    return isinstance(message, list) and len(message) == 2 and isinstance(message[0], str) and message[0] in _ROLES


def split_typed(said: str, tags: str) -> tuple[str, str]:
    """The notes that a coding agent put around a user's message, and what the person typed.

    A note is an element at the start or the end whose tag matches the pattern `tags`.
    """
    start, end = 0, len(said.rstrip())
    opening, closing = re.compile(rf"\s*<({tags})[\s>]"), re.compile(rf"</({tags})>")
    while (tag := opening.match(said, start)) and (at := said.find(f"</{tag[1]}>", tag.end())) >= 0:
        start = at + len(f"</{tag[1]}>")
    while (tag := closing.fullmatch(said, max(said.rfind("</", start, end), start), end)) and (
        at := said.rfind(f"\n<{tag[1]}>", start, end)
    ) >= 0:
        end = at
        while end > start and said[end - 1].isspace():
            end -= 1
    notes = f"{said[:start]}\n{said[max(start, end) :]}".strip()
    return notes, said[start:end].strip() if notes else said


def text_of(content: Json) -> str:
    """A tool's result as text: its text blocks if it has any, or else its JSON."""
    blocks = content.get("content") if isinstance(content, dict) else content
    if isinstance(blocks, list) and blocks and all(isinstance(each, dict) and "type" in each for each in blocks):
        texts = [as_text(each["text"]) for each in blocks if "text" in each]
        if texts or blocks[0]["type"] in ("image", "input_image"):
            return "\n".join(texts)
    return as_text(content)


def _read(role: MessageRole, raw: dict[str, Json]) -> list[Message]:
    """The parser's messages for one logged message, without those that say nothing."""
    calls = decoded(raw.get("tool_calls") or (raw.get("additional_kwargs") or {}).get("tool_calls"))
    entry = raw | {"content": first(raw, "parts", "content"), "tool_calls": calls}
    if role == "tool" and ("parts" in raw or pick(raw, "content.0.type") == "tool-result"):
        # OpenTelemetry and Vercel's AI SDK wrap a result in a part, as Anthropic does in a block.
        return [message for message in _PARSER.read("user", entry) if message.role == "tool"]
    messages = []
    for message in _PARSER.read(role, entry):
        # Langfuse lists the tools' definitions as messages with the role `tool`. They have no call's id.
        is_result = message.role == "tool"
        if (is_result and message.call_id is not None) or (not is_result and (message.text or message.tool_calls)):
            # LangChain lists a call both in `tool_calls` and among the content blocks.
            distinct = {repr(call): call for call in message.tool_calls}
            messages.append(replace(message, tool_calls=tuple(distinct.values())))
    return messages


class _LogParser(MessageParser):
    """Reads what it can from a logged message, in which names and ids may be missing and JSON may hold NaN."""

    def blocks(self, content: list[Json]) -> list[Json]:
        """Only texts, calls and results. Images and reasoning are left out."""
        return list(filter(None, map(_standard_block, content)))

    def required(self, value: Json, fallback: str) -> str:
        return fallback if value in (None, "") else as_text(value)

    def call_id(self, written: Json, name: str) -> str:
        return as_text(decoded(written or name))

    def arguments(self, written: Json) -> Json:
        return decoded(written)

    def result_text(self, content: Json) -> str:
        return text_of(content)


_PARSER = _LogParser()


def _standard_block(block: Json) -> Json:
    """The block in a form that the parser knows, or None. Gemini's blocks have no type, and wrap their content."""
    if not isinstance(block, dict):
        return as_text(block)
    if block.get("function_call"):
        return block["function_call"] | {"type": "function_call"}
    if block.get("function_response"):
        return block["function_response"] | {"type": "function_call_output"}
    if str(block.get("type")).endswith(CALL_TYPES + RESULT_TYPES):  # such as Anthropic's `mcp_tool_use`
        return block
    if block.get("type") in ("tool-call", "tool-result"):
        return _from_vercel(block)
    is_text = block.get("type") in (*TEXT_TYPES, None) and not block.get("thought")
    return as_text(first(block, "text", "content", "refusal")) if is_text else None


def _from_vercel(block: dict[str, Json]) -> dict[str, Json]:
    """A call or a result of Vercel's AI SDK. From version 5, a result is wrapped as `{type, value}`."""
    names = {"id": block.get("toolCallId"), "name": block.get("toolName")}
    if block["type"] == "tool-call":
        return names | {"type": "tool_call", "arguments": first(block, "input", "args")}
    failed = block.get("isError") is True or str(pick(block, "output.type")).startswith("error")
    result = pick(block, "output.value") if "output" in block else block.get("result")
    return names | {"type": "tool_result", "result": result, "is_error": failed}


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
