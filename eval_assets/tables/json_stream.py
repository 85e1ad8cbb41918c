"""Reads JSON of any size a value at a time, for datasets and for exported traces."""

import json
import re
from collections.abc import Iterator

from eval_assets.model import Json

_CONTENT = re.compile(r"[^ \t\r\n\ufeff]")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


class Decoder(json.JSONDecoder):
    """Replaces half a surrogate pair with U+FFFD.

    A logger leaves one when it cuts an emoji in two, and no store or API accepts it.
    """

    def raw_decode(self, s: str, idx: int = 0) -> tuple[Json, int]:
        value, end = super().raw_decode(s, idx)
        if _SURROGATE.search(s, idx, end):
            value, _ = super().raw_decode(_ESCAPES.sub(lambda found: found[1] or "\ufffd", s[idx:end]))
        return value, end


class JsonStream:
    """A cursor in JSON text that arrives in blocks. Only the value that is being read is held in memory whole."""

    def __init__(self, blocks: Iterator[str], decoder: Decoder, max_size: int) -> None:
        self.line = 1
        self._blocks, self._decoder, self._max_size = blocks, decoder, max_size
        self._text, self._at = "", 0

    def peek(self) -> str:
        """Pass over white space and give the next character, or nothing at the end."""
        while not (found := _CONTENT.search(self._text, self._at)):
            self._move(len(self._text))
            if not self._read_more():
                return ""
        self._move(found.start())
        return found[0]

    def take(self, mark: str) -> bool:
        """Pass over the next character if it is this one."""
        found = self.peek() == mark
        self._at += found
        return found

    def value(self) -> Json:
        """The value that `peek` stopped at. Raises ValueError, or OverflowError for one past `max_size` characters."""
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # The text read so far may simply stop in the middle of a string, a word or an escape.
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 20
                if cut and len(self._text) - self._at > self._max_size:
                    raise OverflowError from None
                if cut and self._read_more():
                    continue
                error.lineno = self.line + self._text.count("\n", self._at, error.pos)
                raise
            if end - self._at > self._max_size:
                raise OverflowError
            # A number that is cut in two still parses.
            if len(self._text) - end > 2 or not self._text[end - 1].isdigit() or not self._read_more():
                self._move(end)
                return value

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """Double the text in hand, so that a long value is not parsed again for every block."""
        parts = [self._text[self._at :]]
        due = min(len(parts[0]), self._max_size - len(parts[0]))
        for block in self._blocks:
            parts.append(block)
            if (due := due - len(block)) <= 0:
                break
        if len(parts) > 1:
            self._text, self._at = "".join(parts), 0
        return len(parts) > 1
