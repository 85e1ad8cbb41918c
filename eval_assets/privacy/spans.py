"""The place of a personal value in a text, and the patterns that several kinds of value need."""

import re
from typing import Literal, NamedTuple

PersonalKind = Literal["secret", "email", "ip", "passport", "iban", "card", "phone", "position"]


class PersonalSpan(NamedTuple):
    """Where a personal value is in a text.

    A key's prefix and a phone number's country and trunk codes are left outside.
    """

    start: int
    end: int
    kind: PersonalKind
    country: int | None = None
    """A phone number's calling code."""
    guessed: bool = False


# Not \b, which finds no edge between a Chinese word and a number.
START, END = r"(?<![A-Za-z0-9])", r"(?![A-Za-z0-9])"

_LETTER = r"A-Za-z\u00c0-\u052f"
EMAIL = re.compile(
    rf"(?<![{_LETTER}0-9_%+.-])(?:[{_LETTER}0-9_+.-]|%(?!40)|(?<=\w)'(?=\w)){{1,128}}+"
    r"(?: ?@ ?|%40| ?[(\[]at[)\]] ?)"
    rf"(?:[{_LETTER}0-9-]{{1,63}}+(?:\.|,(?=(?:com|net|org|co[.,]uk|uk)\b))){{1,8}}"  # a comma is a common slip
    rf"(?!(?:png|jpe?g|gif|svg|webp)\b)[{_LETTER}]{{2,24}}"
)
DATE = re.compile(
    r"(?:(?:19|20)\d\d([ ./-])\d\d?\1\d\d?|[0-3]?\d([./-])[0-3]?\d\2(?:19|20)?\d\d(?![./-]\d)"
    r"|[0-3]?\d [0-3]?\d (?:19|20)\d\d|(?:19|20)\d\d-(?:19|20)\d\d|(?:19|20)\d\d[01]\d[0-3]\d)(?!\d)"
)
