"""Takes the keys, tokens and passwords out of a document, before a model or a dataset gets any of it."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from eval_assets.privacy import secrets
from eval_assets.privacy.personal_data import find_secrets, plain

MASK = "[secret]"

_DECORATION = re.compile(r"\*\*|`+|(?<= ) +")
"""Bold, code and padding, which part a name from its value, as in `**Password:** hunter2`."""
_WORD = re.compile(r"[^\s\"'`,;|()]+")


def without_secrets(text: str) -> str:
    """The text with a mask in place of each secret, and with as many lines as before.

    Give it a whole document, since a private key is longer than a passage.
    """
    found = [*_recognised(text)]
    known = (match.span() for each in secrets.known().found_in(text) for match in each.pattern.finditer(text))
    parts, done = [], 0
    for start, end in sorted([*found, *known, *_repeats(text, found)]):
        if start >= done:
            parts += [text[done:start], MASK]
        parts.append("\n" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join(parts) + text[done:]


def _recognised(text: str) -> Iterator[tuple[int, int]]:
    """Where a secret is known by its shape, or by the name before it. The name may be in a table's previous cell."""
    places, removed = [0], [0]  # from each place in the undecorated text on, how many characters are gone
    for match in _DECORATION.finditer(text):
        places.append(match.start() - removed[-1])
        removed.append(removed[-1] + len(match[0]))

    def in_original(place: int) -> int:
        return place + removed[bisect_right(places, place) - 1]

    for span in find_secrets(plain(_DECORATION.sub("", text)).replace("|", ":")):
        yield in_original(span.start), in_original(span.end - 1) + 1


def _repeats(text: str, found: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Where a secret stands again with no name before it. A short one, a word or a number could be anything there."""
    values = {text[start:end] for start, end in found}
    values = {each for each in values if len(each) >= 12 or (len(each) >= 6 and not (each.isalpha() or each.isdigit()))}
    for match in _WORD.finditer(text) if values else ():
        if match[0] in values or match[0].strip("*.:") in values:
            yield match.span()
