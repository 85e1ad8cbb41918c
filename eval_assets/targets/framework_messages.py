"""Restates pydantic-ai's and LangChain's own messages in OpenAI's format, from their objects or from their JSON."""

from collections.abc import Mapping
from typing import Any

from eval_assets.model import as_text
from eval_assets.targets.outputs import to_json

_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "tool"}
_ANSWER_TOOL = "final_result"
"""pydantic-ai has the model give a structured answer as a call of a tool whose name begins like this."""


def in_openai_format(messages: Any) -> Any:
    """Anything that is not a framework's message is left as it is."""
    if not isinstance(messages, list | tuple):
        return messages
    return [each for message in messages for each in _restated(message)]


def _restated(message: Any) -> list[Any]:
    if _field(message, "kind") == "request":
        return [each for part in _field(message, "parts") or () if (each := _pydantic_ai_request(part))]
    if _field(message, "kind") == "response":
        return [_pydantic_ai_response(_field(message, "parts") or ())]
    kind = str(_field(message, "type")).removesuffix("MessageChunk").lower()
    if kind in _LANGCHAIN_ROLES and _field(message, "role") is None:
        return [_langchain(_LANGCHAIN_ROLES[kind], _field(message, "data") or message)]
    return [message]


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _pydantic_ai_request(part: Any) -> dict[str, Any] | None:
    kind, content, tool = (_field(part, name) for name in ("part_kind", "content", "tool_name"))
    if tool:
        failed = kind == "retry-prompt" or _field(part, "outcome") in ("failed", "denied")
        result = {"role": "tool", "tool_call_id": _field(part, "tool_call_id"), "is_error": failed}
        return None if tool.startswith(_ANSWER_TOOL) else result | {"content": _text(content)}
    if kind == "user-prompt" and isinstance(content, list | tuple):
        content = "\n".join(each if isinstance(each, str) else f"[{_field(each, 'kind')}]" for each in content)
    return {"role": "system" if kind == "system-prompt" else "user", "content": _text(content)}


def _pydantic_ai_response(parts: Any) -> dict[str, Any]:
    blocks: list[dict[str, Any]] = []
    for part in parts:
        kind, content, tool = (_field(part, name) for name in ("part_kind", "content", "tool_name"))
        call_id, arguments = _field(part, "tool_call_id"), _field(part, "args")
        if kind in ("text", "thinking"):
            blocks.append({"type": kind, kind: content})
        elif tool and tool.startswith(_ANSWER_TOOL):
            blocks.append({"type": "text", "text": _text(arguments)})
        elif tool and kind.endswith("call"):
            blocks.append({"type": "tool_use", "id": call_id, "name": tool, "input": arguments})
        elif tool:  # the result of a tool that the provider ran
            blocks.append({"type": "tool_result", "tool_use_id": call_id, "content": _text(content)})
    return {"role": "assistant", "content": blocks}


def _langchain(role: str, message: Any) -> dict[str, Any]:
    content = _field(message, "content")
    calls = [*(_field(message, "tool_calls") or ()), *(_field(message, "invalid_tool_calls") or ())]
    if isinstance(content, list):  # A call is listed both in `tool_calls` and among the content blocks.
        ids = {_field(call, "id") for call in calls} - {None}
        content = [each for each in content if (_field(each, "call_id") or _field(each, "id")) not in ids]
        content = [each for each in content if _field(each, "type") != "reasoning"]
    others = {name: _field(message, name) for name in ("tool_call_id", "name", "status")}
    return others | {"role": role, "content": content, "tool_calls": calls}


def _text(value: Any) -> str:
    return as_text(to_json(value, "the transcript"))
