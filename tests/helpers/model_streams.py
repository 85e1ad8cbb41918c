"""Cuts a whole reply into the events in which its protocol streams it."""

import json


def events_of(api, reply, size=3):
    """`size` is the number of characters in each piece of a text or of a call's arguments."""
    return list({"chat": _chat, "responses": _responses, "messages": _messages}[api](reply, size))


def _pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def _chat(reply, size):
    def chunk(delta, **more):
        return {"choices": [{"index": 0, "delta": delta, **more}]}

    (choice,) = reply["choices"]
    message = choice["message"]
    yield chunk({"role": "assistant", "content": ""})
    for field in ("content", "refusal"):
        yield from (chunk({field: piece}) for piece in _pieces(message.get(field) or "", size))
    for index, call in enumerate(message.get("tool_calls", ())):
        yield chunk({"tool_calls": [call | {"index": index, "function": {"name": call["function"]["name"]}}]})
        for piece in _pieces(call["function"]["arguments"], size):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, finish_reason=choice["finish_reason"], logprobs=choice.get("logprobs"))
    yield {"choices": [], "usage": reply.get("usage")}
    yield "[DONE]"


def _responses(reply, size):
    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    for item in reply["output"]:
        for part in item.get("content", ()):
            for piece in _pieces(part.get("text") or part["refusal"], size):
                yield {"type": f"response.{part['type']}.delta", "delta": piece}
        for piece in _pieces(item.get("arguments", ""), size):
            yield {"type": "response.function_call_arguments.delta", "delta": piece}
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": f"response.{reply['status']}", "response": reply}


def _messages(reply, size):
    usage = reply.get("usage", {})
    yield {"type": "message_start", "message": {"content": [], "usage": usage | {"output_tokens": 1}}}
    for index, block in enumerate(reply["content"]):
        if block["type"] == "text":
            start, deltas = {"text": ""}, [{"type": "text_delta", "text": p} for p in _pieces(block["text"], size)]
        else:
            pieces = _pieces(block["input"] if isinstance(block["input"], str) else json.dumps(block["input"]), size)
            start, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]
        yield {"type": "content_block_start", "index": index, "content_block": block | start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    totals = {"output_tokens": usage.get("output_tokens")}
    yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": totals}
    yield {"type": "message_stop"}
