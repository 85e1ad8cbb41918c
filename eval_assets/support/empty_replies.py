"""Tells when an output says nothing, as a whole or in the field that holds its reply."""

import re

from eval_assets.model import Json, pick

_REPLY_FIELD = re.compile(r"(?<![a-z])(?:reply|answer|response|text|content|output)\Z", re.IGNORECASE)


def holds_nothing(value: Json) -> bool:
    """As `""` and `{"reply": null}` do. An empty list is an answer, such as "no violations"."""
    if isinstance(value, dict):
        return all(each is None or holds_nothing(each) for each in value.values())
    return isinstance(value, str) and not value.strip()


def has_empty_reply(output: Json, path: str | None = None) -> bool:
    """Whether a field such as `reply` is empty. An `error` or a `draft` may rightly be.

    With a `path`, only that field is looked at.
    """
    fields = [path] if path else output if isinstance(output, dict) else ()
    replies = [pick(output, field) for field in fields if _REPLY_FIELD.search(field)]
    return bool(replies) and all(map(holds_nothing, replies))
