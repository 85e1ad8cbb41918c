"""Finds postal addresses: first a street, then the flat, town and postcode that follow it. Every pattern is bounded."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import regex

from eval_assets.privacy.names import WEEKDAYS
from eval_assets.privacy.spelling import FUNCTION_WORDS


class AddressPart(NamedTuple):
    kind: Literal["street", "unit", "place", "postcode"]
    text: str


# Words for a street. The first kind means a street in any letter case, the second only with a capital.
_AFTER = "street|st|road|rd|avenue|ave|lane|ln|boulevard|blvd|crescent|terrace|parkway|pkwy|highway|hwy|str"
_AFTER_CAPITALISED = (
    "Drive|Dr|Way|Close|Court|Ct|Place|Pl|Square|Sq|Circle|Cir|Gardens|Grove|Hill|Park|Row|Walk|Mews|Green|Parade|Rise"
    "|View|Trail|Loop|Plaza|Alley|Quay|Wharf|Heights|Ridge|Pike|Turnpike|Crossing|Cove|Broadway|Esplanade|Vale|Gate"
    "|Cres|Gdns|Terr|Chase|Approach|Paddocks|Croft|Meadows|Wynd|Brae"
)
_BEFORE = (
    "rue|avenue|av|avda|avenida|boulevard|bd|chemin|impasse|allée|quai|calle|carrer|carretera|paseo|camino|rua|praça"
    "|travessa|estrada|viale|piazza|piazzale|corso|vicolo|strada|ul|ulica|aleja|jalan"
)
_BEFORE_CAPITALISED = "Via|Place|Plaza|Route|Largo"
_ENDINGS = (
    "stra(?:ss|ß)e|str|gasse|weg|platz|allee|damm|ufer|straat|laan|plein|gracht|kade|dijk|gatan|vägen|gränd|vej|gade"
    "|stræde|veien|vegen|gata|katu|ntie|kuja|vegur|braut|stræti"
)
_ENGLISH_ENDINGS = "gate|way|side|hill|croft|bank|market|walk|row|field|fields|mead|cheap|green"
_NO_STREET = "Colgate|Seagate|Subway|Gateway|Takeaway|Giveaway|Railway|Powerbank|Outside|Inside|Arrow|Tomorrow"
_BEFORE_NUMBER = "stra(?:ss|ß)e|str|gasse|weg|platz|allee|utca|u|út|útja|tér|krt|rkp|gate|vei|väg|tee|cesta"
_BUILDINGS = "House|Court|Lodge|Mansions|Towers?|Buildings?|Cottage"
_UNITS = "apt|apartment|flat|suite|ste|unit|floor|room"
_LINKS = "de|del|della|delle|degli|dei|des|du|da|do|dos|das|di|la|las|le|les|los|el|van|von|der|den|am|upon"

KEPT_WORDS = frozenset(
    f"{_AFTER}|{_AFTER_CAPITALISED}|{_BEFORE}|{_BEFORE_CAPITALISED}|{_BEFORE_NUMBER}|{_UNITS}|{_LINKS}"
    "|strasse|straße|p|o|po|box|postfach|psc|apo|fpo|dpo|north|south|east|west|ne|nw|se|sw".lower().split("|")
)
"""These words stay, so that the pseudonym still reads as an address."""

_NOT_IN_A_NAME = "|".join(
    [
        *sorted(FUNCTION_WORDS - {"a", "d", "m", "s", "t"} | WEEKDAYS),
        "minutes?|mins?|hours?|days?|weeks?|months?|years?|miles?|km|blocks?|pm|times?|order|invoice|ticket",
    ]
)
_EDGE, _END = r"(?<![\w#$€£.:/-])(?<!\d,)", r"(?![\w%]|[.:/-]\d|(?<=\d),\d)"
_NUMBER = rf"\d{{1,5}}[A-Za-z]?(?:[/-]\d{{1,4}}[A-Za-z]?)?{_END}"
_WORD = r"(?!(?&stop))(?:\d{1,3}(?:st|nd|rd|th)|\p{L}[\p{L}\p{M}'’-]{0,30}+)(?!\w)"
_DOT = r"(?:(?<=\b\p{L}{1,2})\.)?"
_CAPITALISED = rf"(?=[\p{{Lu}}\d]|[dl]['’]){_WORD}"
_NAME = rf"(?:(?:{_LINKS}) ){{0,2}}{_CAPITALISED}(?:{_DOT} (?:(?:{_LINKS}) ){{0,2}}{_CAPITALISED}){{0,3}}"
_LOOSE_NAME = rf"(?:(?:{_LINKS}) ){{0,2}}{_WORD}(?:{_DOT} {_WORD}){{0,2}}"
_UNIT = rf"(?:(?i:{_UNITS})\.? ?#?|#)(?:\d{{1,5}}[A-Za-z]?|[A-Z]\d{{0,4}})(?!\w)"
_FLOOR = r"\d{1,2}\.?[ºª°]? ?(?i:esq|dto|dir|frt|izq|izda|dcha)\b\.?"
"""A floor and a side, as in Portugal and Spain."""
_BRITISH = r"[A-PR-UWYZ][A-HK-Y]?\d[A-Z\d]? ?\d[ABD-HJLNP-UW-Z]{2}"
_CANADIAN = r"[ABCEGHJ-NPRSTVXY]\d[A-Z] ?\d[A-Z]\d"
_POSTCODE = (
    rf"(?:(?i:{_BRITISH}|{_CANADIAN})|\d{{5}}-\d{{3,4}}|\d{{4}} ?[A-Z]{{2}}|\d{{2,4}}-\d{{3,4}}|\d{{3}} \d\d|\d{{4,6}})"
    rf"{_END}"
)
_LIVES = r"(?i:liv(?:es?|ing|ed)|resid(?:es?|ing)|located|situated) (?i:at|on|in)"
_ADDRESS_CUE = (
    rf"\b(?:(?i:(?<!(?:mail|ip|web|mac) )address(?:es)?(?: is| to| as| with)?|anschrift|adresse):?|{_LIVES}"
    r"|(?i:(?:deliver|ship|sen[dt]|post|return)\w{0,4}(?: \w{1,10}){0,3} to|(?:meet|pick) \w{1,4}(?: up)? at"
    r"|(?:house|home|office|shop|restaurant) is at))\s{1,4}"
)


def _compile(pattern: str) -> regex.Pattern[str]:
    """The words that end a name are defined once in each pattern. Spelt out at each use, they are slow to compile."""
    return regex.compile(rf"{pattern}(?(DEFINE)(?P<stop>(?i:{_NOT_IN_A_NAME}|{_UNITS})\b))")


_STREETS = [
    _compile(pattern)
    for pattern in (
        rf"{_EDGE}({_NUMBER},? {_NAME}{_DOT} (?:(?i:{_AFTER}|{_AFTER_CAPITALISED})(?<=\b\p{{Lu}}\w+)|{_AFTER})\b"
        rf"(?: (?:North|South|East|West|[NS][EW])\b)?)",
        rf"{_EDGE}({_NUMBER} {_LOOSE_NAME} (?i:{_AFTER})\b)",
        rf"{_EDGE}((?:{_CAPITALISED} )?\p{{L}}[\p{{L}}-]{{2,40}}(?<=(?i:{_ENDINGS}))\.? {_NUMBER})",
        rf"{_EDGE}({_NAME} (?i:{_BEFORE_NUMBER}|street|road)\.? {_NUMBER})",
        rf"{_EDGE}({_LOOSE_NAME} (?:stra(?:ss|ß)e|utca|út|útja|u\.) {_NUMBER})",
        rf"{_EDGE}((?:{_NUMBER},? )?(?:(?i:{_BEFORE})\.?|{_BEFORE_CAPITALISED}) {_NAME},? {_NUMBER})",
        rf"{_EDGE}({_NUMBER},? (?:(?i:{_BEFORE})\.?|{_BEFORE_CAPITALISED}) {_NAME})",
        rf"{_EDGE}((?:{_NUMBER},? (?:{_BEFORE})\.? {_LOOSE_NAME}|(?:{_BEFORE})\.? {_LOOSE_NAME},? {_NUMBER}))",
        rf"{_EDGE}((?i:p\.? ?o\.? box|postfach|(?:psc|unit) \d{{1,5}},? box) \d{{1,6}})(?!\w)",
        # In "18 Kirkgate" the ending is joined to the name. A noun after it makes it a brand: "2 Fairway chairs".
        rf"{_EDGE}({_NUMBER},? (?:{_CAPITALISED} )?(?!(?:{_NO_STREET})\b)\p{{Lu}}\p{{Ll}}{{4,30}}+"
        rf"(?<=\p{{L}}{{2}}(?:{_ENGLISH_ENDINGS}|{_ENDINGS})))(?![\w-]| (?!(?&stop))\p{{Ll}})",
        rf"\b(?:{_LIVES}|{_ADDRESS_CUE}) ?({_NUMBER} \p{{Ll}}{{4,30}}+(?<=\p{{L}}{{2}}(?:{_ENGLISH_ENDINGS})))",
        rf"{_EDGE}((?=(?i:flat|apt|apartment)){_UNIT},? {_NAME} (?:{_BUILDINGS}))\b(?![,\s]{{1,4}}\d)",
        # With no word for a street, it takes a flat or a postcode after it, or a cue before it.
        rf"{_EDGE}((?:{_NUMBER} )?{_LOOSE_NAME}\.? {_NUMBER}|{_NUMBER} {_LOOSE_NAME})"
        rf"(?=\W{{1,8}}(?i:apt|apartment|suite|flat)\.? ?#?\d)",
        rf"{_EDGE}({_NAME} {_NUMBER}(?<!\d{{5}}))(?=(?:, |,? ?\r?\n\s{{0,4}}){_POSTCODE} \p{{Lu}}\p{{Ll}})",
        rf"{_EDGE}({_NUMBER} {_NAME})(?=(?:[,\s]{{1,4}}{_NAME}){{1,3}}[,\s]{{1,4}}"
        rf"(?:{_BRITISH}|{_CANADIAN}|(?<=\b[A-Z]{{2}} )\d{{5}}){_END})",
        rf"{_ADDRESS_CUE}((?:{_NUMBER} ){{0,2}}{_NAME}\.? {_NUMBER}|(?:{_NUMBER} ){{1,2}}{_NAME}(?<!\b[A-Z]{{2,3}}))",
        rf"(?:\bat |\bist |{_ADDRESS_CUE})((?:Am|Im|Zu[mr]|(?:An|Auf|In|Hinter) de[mnr]) \p{{Lu}}\p{{Ll}}+ {_NUMBER})",
        r"\bADR(?:;[\w=,;-]{1,40})?:[^;\n]{0,60};[^;\n]{0,60};([^;\n]{4,80})",  # in a vCard
        rf"\b(?:{_LIVES}|corner of) ({_NAME} (?:(?i:{_AFTER})|{_AFTER_CAPITALISED})\b)",
    )
]
_PIECE = r"(?:No[:.] ?\d{1,5}|(?!(?&stop))[\p{Lu}\d][\w'’/-]{0,30}+)"
_STATED_AS_OWN = _compile(
    r"\b(?i:(?:my|our|his|her)(?: home| new| postal| permanent| current)? address(?: in \w{1,20})?(?: is:?|:))\s{1,4}"
    rf"({_PIECE}(?: {_PIECE}){{1,6}})"
)
"""An address in a form that no other pattern knows, as in `My address is 3-14-2 Nishi-Shinjuku`."""
_NUMBER_BEFORE = regex.compile(rf"(?r){_EDGE}(?:\d{{1,5}}|{_UNIT},?) ")
_BUILDING_BEFORE = _compile(
    rf"{_EDGE}(?:(?P<unit>{_UNIT}),? )?(?P<name>{_NAME}) (?:{_BUILDINGS})"
    r"(?:, |,?\r?\n)\Z"
)
"""As in `Flat 3B, Osprey House, 27 Wexcombe Drive`."""
_FOLLOWING, _FOLLOWING_IN_LOWER_CASE = (
    _compile(
        rf"\.?(?P<gap>[ ,]{{0,3}}(?:\r?\n[^\w\n]{{0,4}}){{1,2}}|, ?| )"
        rf"(?:(?P<unit>{_UNIT}|{_FLOOR})|(?P<postcode>{_POSTCODE})|(?P<place>[A-Z]{{2}}(?= \d{{5}}\b)|{place}))"
    )
    for place in (_NAME, _LOOSE_NAME)
)
_AFTER_A_NUMBER = "st|nd|rd|th|gb|tb|hz|hr|lb|ft|yr|px"
"""In lower case, `a4 2nd` and `m2 8gb` are no postcodes."""
_LONE_POSTCODE = regex.compile(
    rf"{_EDGE}((?:(?=\w+ )|(?<=\b\p{{Lu}}\p{{Ll}}{{2,20}} |, )(?=[a-zA-Z]{{2}}\w{{4}}))"
    rf"(?:{_BRITISH}|{_CANADIAN}|(?i:{_BRITISH}(?<!{_AFTER_A_NUMBER})))){_END}"
    r"|\b(?i:eircode)\b\"?(?: is|:)? {0,3}\"?((?i:[A-Z]\d[\dW] ?[A-Z\d]{4}))\b"
    rf"|(?:\b(?i:zip|zip ?code|post ?code|postal code|plz)\b\"?(?: is|:)? {{0,3}}\"?"
    rf"|(?<=\p{{L}}), (?!ID|NO|PO)[A-Z]{{2}} "
    rf"(?=\d{{5}}\b)|\b[AFD]PO A[AEP] )({_POSTCODE})"
)
_ADDRESS_FIELD = regex.compile(
    r"(?<!(?:mail|ip|web|mac|wallet|server|remote|from|to) ?)(?:(?:address|\baddr)(?: ?line)?|street(?: name)?) ?\d?$|"
    r"\b(?:shipping|billing|delivery|postal) line ?\d$",
    regex.IGNORECASE,
)
_HOUSE_FIELD = regex.compile(r"(?:house|street|building|door) (?:number|no)$|\bhouse$", regex.IGNORECASE)
_POSTCODE_FIELD = regex.compile(r"(?:\bzip|zip ?code|post ?code|\bp ?code|postal code|\bplz)$", regex.IGNORECASE)
_HINT = regex.compile(r"\d|\b(?:liv|resid|located|situated|corner)", regex.IGNORECASE)
_MOST_PARTS = 7


def address_parts(text: str, field: str) -> Iterator[AddressPart]:
    """The parts of each address in the text. `field` is the name of the field that holds the text."""
    if _POSTCODE_FIELD.search(field) and regex.fullmatch(_POSTCODE, text.strip()):
        yield AddressPart("postcode", text.strip())
    elif _HOUSE_FIELD.search(field) and regex.fullmatch(_NUMBER, text):
        yield AddressPart("unit", text)
    streets = [match.span(1) for pattern in _STREETS for match in pattern.finditer(text)] if _HINT.search(text) else []
    for match in _STATED_AS_OWN.finditer(text) if not streets else ():
        streets += [match.span(1)] if regex.search(r"\d", match[1]) else []
    if not streets and _ADDRESS_FIELD.search(field) and (line := regex.match(r"[\w .'’/-]{4,80}(?=[,\n]|$)", text)):
        streets = [line.span()] if " " in line[0] and not (line[0].islower() and line[0][0].isalpha()) else []
    for start, end in streets:
        if building := _BUILDING_BEFORE.search(text[max(0, start - 80) : start]):
            yield from [AddressPart("unit", building["unit"])] if building["unit"] else []
            yield AddressPart("place", building["name"])
        before = _NUMBER_BEFORE.match(text, max(0, start - 20), start)
        yield AddressPart("street", text[start:end])
        if before:
            yield AddressPart("street", text[before.start() : end])
        yield from _following(text, end, _FOLLOWING_IN_LOWER_CASE if text[start:end].islower() else _FOLLOWING)
    for match in _LONE_POSTCODE.finditer(text):
        yield AddressPart("postcode", match[1] or match[2] or match[3])


def _following(text: str, at: int, pattern: regex.Pattern[str]) -> list[AddressPart]:
    """What belongs to the street that ends at `at`: all up to the postcode, or else a flat and one place name."""
    parts: list[AddressPart] = []
    certain = 0
    while len(parts) < _MOST_PARTS and (match := pattern.match(text, at)):
        kinds = [part.kind for part in parts]
        if match["unit"]:
            parts.append(AddressPart("unit", match["unit"]))
            certain = len(parts)
        elif match["postcode"]:
            parts.append(AddressPart("postcode", match["postcode"]))
            certain = len(parts)
            if "place" in kinds:
                break
        elif text[at] == "." and match["gap"] == " ":  # a new sentence
            break
        else:
            parts.append(AddressPart("place", match["place"]))
            if "place" not in kinds and match["gap"].count("\n") < 2 and not match["place"].islower():
                is_after_postcode = kinds[-1:] == ["postcode"] and match["gap"] == " "
                certain = len(parts) if is_after_postcode or match["gap"].strip(" ") == "," else certain
            if "postcode" in kinds:
                break
        at = match.end()
    # A state's code, such as IL, stays.
    return [part for part in parts[:certain] if part.kind != "place" or len(part.text) > 2]
