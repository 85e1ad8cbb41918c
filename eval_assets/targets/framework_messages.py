"""Restates the messages of pydantic-ai, LangChain and JavaScript SDKs in OpenAI's format, from objects or JSON."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from eval_assets.llm.message_parser import with_hosted_call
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
    return _in_openai_spelling(message) if isinstance(message, dict) else [message]


def _in_openai_spelling(message: dict[str, Any]) -> list[Any]:
    """A message that looks like OpenAI's, but may hold its calls where the parser would pass them over."""
    if "role" not in message:
        return _hosted_steps(message)
    content = message.get("content")
    if message["role"] == "assistant" and _field(content, "type") in ("tool_use", "tool-call"):
        content = [content]
    if isinstance(content, list):
        content = [_ai_sdk_part(part) for part in content]
        if message["role"] == "tool" and content and all(_field(part, "type") == "tool_result" for part in content):
            return [{"role": "user", "content": content}]  # This is where Anthropic's format has results.
        message = message | {"content": content}
    calls: Any = message.get("tool_calls")
    if not calls and (calls := _calls_under_other_names(message)):
        restated = [_ai_sdk_call(call) if _field(call, "toolName") else call for call in calls]
        message = message | {"tool_calls": restated}
    message = {"tool_call_id": message.get("toolCallId")} | message
    if not _results_inside(calls):
        return [message]
    # Calls that hold their results were written down afterwards, so one message may span several steps. Vercel's AI SDK
    # numbers them; without a number, each call is a step.
    numbers = [at if _field(call, "step") is None else _field(call, "step") for at, call in enumerate(calls)]
    steps: list[Any] = []
    for _, group in groupby(range(len(calls)), key=numbers.__getitem__):
        places = list(group)
        head = message if places[-1] == len(calls) - 1 else {"role": message["role"]}
        steps.append(head | {"tool_calls": [message["tool_calls"][at] for at in places]})
        steps += _results_inside([calls[at] for at in places])
    return steps


def _results_inside(calls: Any) -> list[dict[str, Any]]:
    """The results that stand in the calls themselves, as in version 4 of Vercel's AI SDK and in hand-written loops."""
    results = []
    for call in calls if isinstance(calls, list) else ():
        content = next((found for key in ("result", "output") if (found := _field(call, key)) is not None), None)
        if content is not None:
            call_id = _field(call, "toolCallId") or _field(call, "call_id") or _field(call, "id")
            results.append({"role": "tool", "tool_call_id": call_id, "name": _field(call, "name"), "content": content})
    return results


def _calls_under_other_names(message: dict[str, Any]) -> Any:
    """The calls as JavaScript SDKs list them, or the one call that a hand-written loop has put in its message."""
    if calls := message.get("toolCalls") or message.get("toolInvocations"):
        return calls
    keys = ("tool_call", "toolCall", "tool_use", "tool", "tool_name") if message["role"] == "assistant" else ()
    call = next((message[key] for key in keys if message.get(key)), None)
    if isinstance(call, str):  # only the tool's name, with its arguments beside it
        call = message | {"name": call}
    return call if isinstance(call, list | None) else [call]


def _hosted_steps(item: dict[str, Any]) -> list[Any]:
    """An item of the Responses API. A tool that the provider ran, such as an `mcp_call`, holds its own outcome."""
    if (call := with_hosted_call(item)) is item:
        return [item]
    failed = bool(item.get("error")) or item.get("status") == "failed"
    content = item.get("error") or item.get("output")
    call_id = item.get("call_id") or item.get("id")
    result = {"role": "tool", "tool_call_id": call_id, "content": content, "is_error": failed}
    return [call, result] if failed or content else [call]


def _ai_sdk_part(part: Any) -> Any:
    """A call or a result of Vercel's AI SDK as a block of Anthropic's. Any other part is left as it is."""
    if _field(part, "type") == "tool-call":
        return _ai_sdk_call(part)
    if _field(part, "type") != "tool-result":
        return part
    output = part.get("output", part.get("result"))
    failed = part.get("isError") or _field(output, "type") in ("error-text", "error-json", "execution-denied")
    return {"type": "tool_result", "tool_use_id": part.get("toolCallId"), "content": output, "is_error": failed}


def _ai_sdk_call(call: Any) -> dict[str, Any]:
    arguments = _field(call, "input") or _field(call, "args")
    return {"type": "tool_use", "id": _field(call, "toolCallId"), "name": _field(call, "toolName"), "input": arguments}


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _pydantic_ai_request(part: Any) -> dict[str, Any] | None:
    kind, content, tool = (_field(part, name) for name in ("part_kind", "content", "tool_name"))
    if tool:
        failed = kind == "retry-prompt" or _field(part, "outcome") not in (None, "success")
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
    calls = calls or _field(_field(message, "additional_kwargs"), "tool_calls") or []
    if isinstance(content, list):  # A call is listed both in `tool_calls` and among the content blocks.
        ids = {_field(call, "id") for call in calls} - {None}
        content = [each for each in content if (_field(each, "call_id") or _field(each, "id")) not in ids]
        content = [each for each in content if _field(each, "type") != "reasoning"]
    others = {name: _field(message, name) for name in ("tool_call_id", "name", "status")}
    return others | {"role": role, "content": content, "tool_calls": calls}


def _text(value: Any) -> str:
    return as_text(to_json(value, "the transcript"))
