"""Restates the span attributes of OpenInference and of Vercel's AI SDK in OpenTelemetry's own names."""

from eval_assets.model import Json
from eval_assets.production.importers.reader import decoded, first, json_content

_VERCEL_NAMES = {
    "gen_ai.request.model": ("ai.model.id",),
    "gen_ai.usage.input_tokens": ("ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"),
    "gen_ai.usage.output_tokens": ("ai.usage.outputTokens", "ai.usage.completionTokens"),
    "gen_ai.usage.cache_read.input_tokens": ("ai.usage.cachedInputTokens",),
    "gen_ai.tool.name": ("ai.toolCall.name",),
    "gen_ai.tool.call.id": ("ai.toolCall.id",),
    "gen_ai.tool.call.arguments": ("ai.toolCall.args",),
    "gen_ai.input.messages": ("ai.prompt.messages",),
    "user.id": ("ai.telemetry.metadata.userId",),
}
_VERCEL_METADATA = "ai.telemetry.metadata."


def standard_attributes(attributes: dict[str, Json]) -> dict[str, Json]:
    """The attributes, with the standard name added for each fact that has only a library's own."""
    if any(key.startswith("ai.") for key in attributes):
        added = _from_vercel(attributes)
    elif "openinference.span.kind" in attributes:
        added = _from_openinference(attributes)
    else:
        return attributes
    return {key: value for key, value in added.items() if value not in (None, [])} | attributes


def numbered_messages(attributes: dict[str, Json], prefix: str, role: str) -> list[dict[str, Json]]:
    """The messages that keys such as `gen_ai.prompt.0.role` and `gen_ai.prompt.2.tool_calls.0.id` spell out."""
    messages = _numbered(attributes, prefix)
    for message in messages:
        message.setdefault("role", role)
        message.setdefault("tool_calls", _numbered(message, "tool_calls."))
        if blocks := _numbered(message, "contents."):
            message.setdefault("content", blocks)
    return messages


def _numbered(attributes: dict[str, Json], prefix: str) -> list[dict[str, Json]]:
    items: dict[int, dict[str, Json]] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, field = key.removeprefix(prefix).partition(".")
            if index.isdecimal():
                for wrapper in ("message.", "message_content.", "tool_call.", "function."):
                    field = field.removeprefix(wrapper)
                items.setdefault(int(index), {})[field] = value
    return [items[index] for index in sorted(items)]


def _from_openinference(attributes: dict[str, Json]) -> dict[str, Json]:
    metadata = decoded(attributes.get("metadata"))
    return (metadata if isinstance(metadata, dict) else {}) | {
        "gen_ai.input.messages": numbered_messages(attributes, "llm.input_messages.", "user"),
        "gen_ai.output.messages": numbered_messages(attributes, "llm.output_messages.", "assistant")[:1],
    }


def _from_vercel(attributes: dict[str, Json]) -> dict[str, Json]:
    added = {key.removeprefix(_VERCEL_METADATA): v for key, v in attributes.items() if key.startswith(_VERCEL_METADATA)}
    added |= {name: first(attributes, *own) for name, own in _VERCEL_NAMES.items()}
    operation = str(attributes.get("ai.operationId"))
    if added["gen_ai.tool.name"]:
        result = json_content(attributes.get("ai.toolCall.result"))
        return added | {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": result}
    if operation.startswith("ai.embed"):
        return added | {"gen_ai.operation.name": "embeddings"}
    if operation.endswith((".doGenerate", ".doStream")) or added["gen_ai.input.messages"]:
        added["gen_ai.operation.name"] = "chat"
    elif isinstance(request := decoded(attributes.get("ai.prompt")), dict):  # the span around all the steps
        added |= {"gen_ai.operation.name": "invoke_agent", "input.value": first(request, "prompt", "messages")}
    said = first(attributes, "ai.response.text", "ai.response.object")
    calls = decoded(attributes.get("ai.response.toolCalls"))
    if isinstance(calls, list) and calls:
        blocks = [{"type": "text", "text": said or ""}, *({**call, "type": "tool-call"} for call in calls)]
        said = [{"role": "assistant", "content": blocks}]
    return added | {"output.value": said}
