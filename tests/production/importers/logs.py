"""Records in each format, written from its documentation."""

from itertools import count

MODEL = "claude-sonnet-5"
"""Listed at $2 a million input tokens, $0.20 cached and $10 output."""

_serial = count()


def stamp(second):
    return f"2026-03-01T09:{second // 60:02}:{second % 60:02}.000Z"


def claude(type, content, *, at=0, session="s1", id=None, usage=None, model=MODEL, **fields):
    number = next(_serial)
    message = {"role": type, "content": content}
    if type == "assistant":
        usage = usage or {"input_tokens": 10, "output_tokens": 5}
        message |= {"id": id or f"msg_{number}", "model": model, "usage": usage}
    return {
        "type": type,
        "uuid": f"u{number}",
        "sessionId": session,
        "timestamp": stamp(at),
        "message": message,
        **fields,
    }


def use(id, name="Bash", **arguments):
    return [{"type": "tool_use", "id": id, "name": name, "input": arguments}]


def result(id, text="ok", error=False):
    return [{"type": "tool_result", "tool_use_id": id, "content": text, "is_error": error}]


def codex(kind, at=0, /, **payload):
    return {"timestamp": stamp(at), "type": kind, "payload": payload}


def rollout(*records, id="t1", **meta):
    return [codex("session_meta", id=id, **meta), codex("turn_context", model=MODEL), *records]


def said(role, text, at=0):
    return codex("response_item", at, type="message", role=role, content=[{"type": "input_text", "text": text}])


def span(id, parent=None, *, trace="ab" * 16, start=0, end=1, status=None, events=(), **attributes):
    def pairs(mapping):
        kinds = {int: "intValue", float: "doubleValue", str: "stringValue"}
        return [
            {"key": key.replace("__", "."), "value": {kinds[type(value)]: str(value) if type(value) is int else value}}
            for key, value in mapping.items()
        ]

    return {
        "traceId": trace,
        "spanId": id,
        "parentSpanId": parent or "",
        "name": "span",
        "startTimeUnixNano": str((1772355600 + start) * 10**9),
        "endTimeUnixNano": (1772355600 + end) * 10**9,
        "attributes": pairs(attributes),
        "events": [{"name": name, "attributes": pairs(fields)} for name, fields in events],
        "status": status or {},
    }


def otlp(*spans):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": list(spans)}]}]}


def observation(id, type="GENERATION", **fields):
    """A row of the blob export."""
    return {
        "id": id,
        "trace_id": "t1",
        "parent_observation_id": "",
        "type": type,
        "start_time": "2026-03-01 09:00:00.000000",
        "end_time": "2026-03-01 09:00:02.500000",
        "input": "",
        "output": "",
        **fields,
    }


def chat(*texts, **fields):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)], **fields}
