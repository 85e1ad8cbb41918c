"""Finds the numbers that a state or a bank gives to a person: national ids, licences, accounts and sort codes."""

import re
from collections.abc import Iterator
from typing import Literal, TypeAlias

IdentifierKind: TypeAlias = Literal["national id", "account"]

_NUMBER_WORD = r"(?:number|num|no|nr|id|#)"
_CUES: dict[IdentifierKind, str] = {
    "national id": (
        r"ssn|social security|social insurance|national insurance|nino|national id(?:entity|entification)?"
        r"|(?:id|identity) card|tax(?:payer)? (?:id|identification|number|file number|reference)|itin|utr|nhs|medicare"
        rf"|(?:driver'?’?s?'?|driving) licen[cs]e|(?:licen[cs]e|ni|sin|dl|insurance|identity|patient) {_NUMBER_WORD}"
        r"|steuer-?id|personalausweis|bsn|dni|cpf|pesel|aadhaar|codice fiscale|personnummer"
    ),
    "account": (
        rf"(?:account|acct|acc|a/c|member|membership|policy|routing|transit)\.? ?{_NUMBER_WORD}|sort[ -]?code|bsb"
        r"|bank account|kontonummer|(?:account|acct|a/c|routing)(?=\"?:? \"?#?[A-Z-]{0,4}[0-9]| is [0-9])"
    ),
}
_FILLER = r"(?:[\s:#=.,?\"'()-]|\b(?:number|num|no|nr|is|was|it|s|my|the|card|here|reads)\b){0,16}"
_VALUE = (
    r"(?-i:(?:[A-Z]{1,5}[ -]?)?[A-Za-z]{0,6}[0-9][A-Za-z0-9]{0,24}"
    r"(?:[ ./-][A-Z]{0,4}[0-9][A-Z0-9]{0,11}){0,6}(?: [A-D]\b)?)"
)
_CUED = {
    kind: re.compile(rf"(?<![a-z])(?:{cue})(?![a-z]){_FILLER}(?<![a-z0-9])({_VALUE})(?![a-z0-9])", re.IGNORECASE)
    for kind, cue in _CUES.items()
}
# American and British numbers that are written in their usual groups need no cue.
_UNMISTAKABLE = re.compile(
    r"(?<![\w#-])([0-9]{3}-[0-9]{2}-[0-9]{4}|[A-CEGHJ-PR-TW-Z]{2}(?: [0-9]{2}){3} [A-D])(?![\w]|-[0-9])"
)
_OTHER_NUMBER = re.compile(r"(?:order|invoice|tracking|serial|sku|part|ticket)(?: (?:number|no|id|is)){0,2}\W{1,3}$")
_DATE_OR_AMOUNT = re.compile(r"(?:19|20)\d\d-\d\d-\d\d|\d\d?[./]\d\d?[./](?:19|20)\d\d|\d+\.\d\d")


def identifiers(text: str, cue: str) -> Iterator[tuple[IdentifierKind, str]]:
    """`cue` is read as standing before the text, like a field's name."""
    cued = f"{cue}: {text}"
    for kind, pattern in _CUED.items():
        for match in pattern.finditer(cued):
            is_long_enough = sum(map(str.isdigit, match[1])) >= 5
            if is_long_enough and match.start(1) > len(cue) and not _DATE_OR_AMOUNT.fullmatch(match[1]):
                yield kind, match[1]
    for match in _UNMISTAKABLE.finditer(text):
        if not _OTHER_NUMBER.search(cued[max(0, len(cue) + match.start() - 28) : len(cue) + 2 + match.start()].lower()):
            yield "national id", match[1]
