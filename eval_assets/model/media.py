"""Images and PDFs in a case's input. The input holds a short reference to each, and the store holds the bytes once."""

import base64
import hashlib
import re
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

from eval_assets.model.values import Json, as_text

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}
REFERENCE = re.compile(rf"\[({'|'.join(_SIGNATURES)}) ([0-9a-f]{{32}})\]")
"""A reference is text, so that it passes through templates like any other part of an input."""

ReadMedia: TypeAlias = Callable[[str], bytes | None]
"""Gives the bytes with this digest, or None if the store does not have them."""


class Media(NamedTuple):
    """An image or a PDF. It has no file name, which could give the answer away."""

    mime_type: str
    digest: str

    @classmethod
    def of(cls, content: bytes) -> Self | None:
        """None if the bytes are in none of the formats."""
        mime_type = next((name for name, start in _SIGNATURES.items() if re.match(start, content, re.DOTALL)), None)
        return cls(mime_type, hashlib.sha256(content).hexdigest()[:32]) if mime_type else None

    @property
    def reference(self) -> str:
        return f"[{self.mime_type} {self.digest}]"

    @property
    def is_image(self) -> bool:
        return self.mime_type.startswith("image/")

    @property
    def file_name(self) -> str:
        return f"{self.digest}.{self.mime_type.partition('/')[2]}"

    def data_url(self, content: bytes) -> str:
        return f"data:{self.mime_type};base64,{base64.b64encode(content).decode()}"


def media_in(value: Json) -> list[Media]:
    """Each image or PDF that the value refers to, once."""
    return [Media(*found) for found in dict.fromkeys(REFERENCE.findall(as_text(value)))]


def with_media_as(value: Json, convert: Callable[[Media], Any]) -> Any:
    """A copy in which each text that is a reference and nothing else has been converted."""
    if isinstance(value, dict):
        return {key: with_media_as(part, convert) for key, part in value.items()}
    if isinstance(value, list):
        return [with_media_as(part, convert) for part in value]
    found = REFERENCE.fullmatch(value) if isinstance(value, str) else None
    return convert(Media(*found.groups())) if found else value
