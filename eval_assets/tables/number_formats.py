"""Shows a spreadsheet's number as its cell does: 501 under the format `00000` is `00501`."""

import re
from decimal import Context, Decimal

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.', re.DOTALL)
_SIGNIFICANT = Context(prec=15)
"""A spreadsheet shows 15 digits, so that 0.1 + 0.2 is 0.3."""
_DIGITS = ("0", "#", "?")


def as_shown(value: float, number_format: str) -> str:
    """The text in the cell, but never rounded, and without the commas of a bare number, which would read as a list.

    Under a scientific, fractional or conditional format, the number is written out in full.
    """
    number = Decimal(value) if isinstance(value, int) else _SIGNIFICANT.create_decimal(value).normalize()
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    has_own_sign = number < 0 and len(sections) > 1
    tokens = sections[has_own_sign]
    places = [index for index, token in enumerate(tokens) if token in _DIGITS]
    if not places or {"E", "e", "/"} & set(tokens) or re.search(r"\[[<>=]|[0#],+(?![0#?,])", number_format):
        return format(number, "f")
    point = tokens.index(".") if "." in tokens else places[-1] + 1
    decimals = [tokens[index] for index in places if index > point]
    whole, _, fraction = format(abs(number).scaleb(2 * tokens.count("%")), "f").partition(".")
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    after = "".join(_literal(token) for token in tokens[point:] if token not in (*_DIGITS, "."))
    text = (_whole_part(whole.lstrip("0"), tokens[:point]) + (f".{fraction}" if fraction else "") + after).strip()
    if not any(character.isdigit() for character in text):
        return format(number, "f")
    if "," in tokens[places[0] : places[-1]] and re.fullmatch(r"[-(]?[\d,.]+\)?", text):
        text = text.replace(",", "")
    # A negative number that only its colour marks must not read as a positive one.
    is_marked = has_own_sign and re.search(r"[-(\u2212]", text)
    return f"-{text}" if number < 0 and not is_marked else text


def _whole_part(digits: str, tokens: list[str]) -> str:
    """Fill the placeholders from the right. The leftmost takes all the digits that remain."""
    places = [index for index, token in enumerate(tokens) if token in _DIGITS]
    digits = digits.rjust(tokens.count("0"), "0")
    if not places:
        return "".join(map(_literal, tokens)) + digits
    if "," in tokens[places[0] : places[-1]]:
        before, after = ("".join(map(_literal, part)) for part in (tokens[: places[0]], tokens[places[-1] + 1 :]))
        return before + re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", digits) + after
    shown = list(map(_literal, tokens))
    for index in reversed(places[1:]):
        digits, shown[index] = digits[:-1], digits[-1:]
    shown[places[0]] = digits
    return "".join(shown)


def _literal(token: str) -> str:
    if token.startswith("[$"):  # a currency, then its locale
        return token[2:-1].partition("-")[0]
    if len(token) == 1:
        return token
    return token[1:-1] if token[0] == '"' else token[1] if token[0] == "\\" else ""
