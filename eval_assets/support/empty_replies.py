"""Tells when an output says nothing, as a whole or in the field that holds its reply."""

import re
from collections.abc import Iterator

from eval_assets.model import Json, pick

_REPLY_FIELD = re.compile(r"(?<![a-z])(?:reply|answer|response|text|content|output)\Z", re.IGNORECASE)
_ABOUT_THE_CALL = re.compile(
    r"(?:session|request|trace|conversation|thread|chat|message|run)?_?id|version|model|object|created|timestamp|role|"
    r"index|(?:finish|stop)_reason|\w*tokens",
    re.IGNORECASE,
)


def holds_nothing(value: Json) -> bool:
    """As `""` and `{"reply": null}` do. An empty list is an answer, such as "no violations"."""
    if isinstance(value, dict):
        return all(map(_is_blank, value.values()))
    return isinstance(value, str) and not value.strip()


def is_empty_envelope(output: Json) -> bool:
    """Whether an empty reply comes with nothing but facts about the call, as in `{"reply": null, "session_id": 7}`."""
    says_nothing = all(_is_blank(value) or _ABOUT_THE_CALL.fullmatch(name) for name, value in _fields(output))
    return says_nothing and any(_REPLY_FIELD.search(name) for name, _ in _fields(output))


def _fields(value: Json, name: str = "") -> Iterator[tuple[str, Json]]:
    """Each innermost value with the name of its field. An empty list is such a value."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _fields(each, key)
    elif isinstance(value, list) and value:
        for each in value:
            yield from _fields(each, name)
    else:
        yield name, value


def _is_blank(value: Json) -> bool:
    return value is None or holds_nothing(value)


def is_reply_field(path: str | None) -> bool:
    return bool(path and _REPLY_FIELD.search(path))


def has_empty_reply(output: Json, path: str | None = None) -> bool:
    """Whether a field such as `reply` is empty. An `error` or a `draft` may rightly be.

    With a `path`, only that field is looked at.
    """
    fields = [path] if path else output if isinstance(output, dict) else ()
    replies = [pick(output, field) for field in fields if is_reply_field(field)]
    return bool(replies) and all(map(_is_blank, replies))
