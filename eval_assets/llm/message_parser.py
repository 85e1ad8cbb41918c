"""The one parser of chat messages: a provider's reply, a target's transcript and a production log all go through it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, TypeAlias

from eval_assets.llm.reasoning import reasoning_in
from eval_assets.model import Json, Message, ToolCall, as_text
from eval_assets.support.json_text import parse_json

MessageRole: TypeAlias = Literal["system", "user", "assistant", "tool"]

ROLES: dict[str, MessageRole] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
"""Our role for each role of OpenAI's and Anthropic's."""

# The types of content blocks in OpenAI's, Anthropic's and OpenTelemetry's formats.
CALL_TYPES = ("tool_call", "tool_use", "function_call", "custom_tool_call", "local_shell_call")
RESULT_TYPES = ("tool_call_response", "tool_result", "function_call_output", "custom_tool_call_output")
TEXT_TYPES = ("text", "input_text", "output_text", "refusal")
_RESPONSES_ITEMS = ("function_call", "custom_tool_call", "function_call_output", "custom_tool_call_output")
"""The calls and results that the Responses API lists beside the messages, where other formats put them inside."""
_MEDIA_WORDS = ("image", "audio", "file", "document")


def parse_messages(raw: Json, *, keep_reasoning: bool = False) -> tuple[Message, ...]:
    """Read a list of OpenAI (chat or Responses) or Anthropic messages. Raises ValueError for anything else.

    With `keep_reasoning`, reasoning that stands apart from the text goes with the assistant's message that it led to.
    """
    if not isinstance(raw, list | tuple):
        raise ValueError("messages must be a list, in OpenAI's or Anthropic's format")
    messages: list[Message] = []
    reasoning = ""
    for number, entry in enumerate(raw, 1):
        try:
            if keep_reasoning and (thought := reasoning_in(entry)):
                reasoning = f"{reasoning}\n\n{thought}".lstrip()
            for message in _read_entry(entry):
                messages.append(replace(message, reasoning=reasoning) if reasoning else message)
                reasoning = ""
        except (LookupError, TypeError, AttributeError):
            raise ValueError(f"message {number} is in neither OpenAI's nor Anthropic's format") from None
    return tuple(messages)


def with_hosted_call(item: Json) -> Json:
    """An item of the Responses API. A tool that the provider runs, such as `web_search_call`, becomes a plain call."""
    kind = str(item.get("type"))
    if kind in CALL_TYPES or not kind.endswith("_call"):
        return item
    return item | {"type": "function_call", "name": item.get("name") or kind.removesuffix("_call")}


def _read_entry(entry: Json) -> list[Message]:
    kind = entry.get("type")
    if kind == "reasoning":
        return []
    if kind in _RESPONSES_ITEMS:
        return _PARSER.read("assistant", {"content": [entry]})
    if "content" not in entry and "text" in entry:  # This is how our own trials.jsonl holds a message.
        entry = {**entry, "content": entry["text"], "tool_call_id": entry.get("call_id")}
    if entry.keys().isdisjoint(("content", "tool_calls", "function_call", "refusal")):
        raise KeyError("content")
    return _PARSER.read(ROLES[entry["role"]], entry)


class MessageParser:
    """Finds the text, the tool calls and the tools' results in one message.

    A message that makes no sense raises LookupError, TypeError or AttributeError. The importers of production logs
    override the methods after `read`, because a log is often incomplete.
    """

    def read(self, role: MessageRole, entry: Mapping[str, Json]) -> list[Message]:
        """Usually one message. Each tool's result inside it becomes a further message, with the role `tool`.

        A provider that runs tools itself gives all its steps as one message. A call that follows a result in it
        begins a new message, so that the transcript shows which results the model had seen.
        """
        content = entry.get("content") or entry.get("refusal") or entry.get("content")
        if role == "tool":
            return [self._result(entry, content, _first_present(entry, "tool_call_id", "id", "name"))]
        calls = [self._call(each) for each in entry.get("tool_calls") or ()]
        if (legacy := entry.get("function_call")) and legacy.get("name"):  # Some servers send it with empty fields.
            calls.append(self._call({"id": legacy["name"]} | legacy))
        said, results, earlier_steps = [], list[Message](), list[Message]()
        for block in self.blocks(content) if isinstance(content, list) else ():
            kind = "text" if isinstance(block, str) else block["type"]
            # By their ending, since Anthropic's own tools have types such as `server_tool_use`.
            if kind.endswith(CALL_TYPES):
                if role == "assistant" and calls and results:
                    earlier_steps += [Message(role=role, tool_calls=tuple(calls)), *results]
                    calls, results = [], []
                calls.append(self._call(block))
            elif kind.endswith(RESULT_TYPES):
                call_id = _first_present(block, "tool_use_id", "call_id", "id", "name")
                result = _first_present(block, "response", "result", "output", "content")
                results.append(self._result(block, result, self.required(call_id, "")))
            elif not kind.endswith("thinking"):
                said.append(block)
        text = _text_of(said if isinstance(content, list) else content)
        own = [Message(role=role, text=text, tool_calls=tuple(calls))] if said or calls or not results else []
        return earlier_steps + own + results if role == "assistant" else results + own

    def blocks(self, content: list[Json]) -> list[Json]:
        """The content blocks to read. Each is a text, or a mapping with a `type`."""
        return content

    def required(self, value: Json, fallback: str) -> str:
        """A call's name or a result's id. A parser that tolerates its absence gives `fallback` in its place."""
        if not isinstance(value, str | int):
            raise TypeError("a name or an id is missing")
        return str(value)

    def call_id(self, written: Json, name: str) -> str:
        return as_text(written)

    def arguments(self, written: Json) -> Json:
        """A call's arguments. A model's broken JSON stays the text that it wrote."""
        if not isinstance(written, str):
            return {} if written is None else written
        try:
            return parse_json(written or "{}")
        except ValueError:
            return written

    def result_text(self, content: Json) -> str:
        return _text_of(content)

    def _call(self, raw: Json) -> ToolCall:
        function = raw.get("function") or raw.get("custom") or raw
        name = self.required(function.get("name"), str(raw.get("type") or "unknown").removesuffix("_call"))
        arguments = self.arguments(_first_present(function, "arguments", "input", "args", "action"))
        return ToolCall(id=self.call_id(_first_present(raw, "call_id", "id"), name), name=name, arguments=arguments)

    def _result(self, raw: Mapping[str, Json], content: Json, call_id: Json) -> Message:
        return Message(
            role="tool",
            text=self.result_text(content),
            call_id=None if call_id is None else self.call_id(call_id, ""),
            is_error=bool(raw.get("is_error")) or raw.get("status") == "error",
        )


_PARSER = MessageParser()


def _first_present(raw: Mapping[str, Json], *keys: str) -> Json:
    return next((raw[key] for key in keys if raw.get(key) not in (None, "")), None)


def _text_of(content: Json) -> str:
    """The texts of a list of content blocks, one on each line. Any other value is written as JSON."""
    if not isinstance(content, list) or not all(isinstance(each, str) or _is_block(each) for each in content):
        return as_text(content)
    return "\n".join(each if isinstance(each, str) else _block_text(each) for each in content)


def _is_block(value: Json) -> bool:
    return isinstance(value, dict) and isinstance(value.get("type"), str)


def _block_text(block: Json) -> str:
    if block["type"] in TEXT_TYPES:
        return as_text(block.get("text", block.get("refusal")))
    is_media = any(word in block["type"] for word in _MEDIA_WORDS)
    return f"[{block['type']}]" if is_media else as_text(block)
