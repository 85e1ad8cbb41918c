"""Finds the numbers that a state or a bank gives to a person: national ids, licences, number plates and accounts."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

IdentifierKind: TypeAlias = Literal["national id", "account"]

_NUMBER_WORD = r"(?:number|num|no|nr|id|reference|ref|#)"
NOT_A_PERSONS = (
    "order|invoice|ticket|case|claim|complaint|support|booking|reservation|confirmation|tracking|parcel|package|delivery"
    "|shipment|shipping|consignment|return|rma|refund|receipt|transaction|payment|purchase|po|quote|bill|job|repair"
    "|request|incident|fault|error|application|serial|imei|sku|part|item|product|model|batch|version|build|flight|train"
    "|discount|promo|promotion|coupon|voucher|offer"
)
"""What a customer calls "my ...", though its number says nothing of who they are."""
_CUES: dict[IdentifierKind, str] = {
    "national id": (
        r"ssn|social security|social insurance|national insurance|nino|national id(?:entity|entification)?"
        r"|(?:id|identity) card|tax(?:payer)? (?:id|identification|number|file number|reference)|itin|utr|nhs|medicare"
        rf"|(?:driver'?’?s?'?|driving) licen[cs]e|(?:licen[cs]e|ni|sin|dl|insurance|identity|patient) {_NUMBER_WORD}"
        r"|licen[cs]e(?=\"?(?::| is)? \"?(?-i:[A-Z]{0,5})[0-9])|f[üu]e?hrerschein(?:nummer)?"
        r"|steuer-?id|personalausweis|bsn|dni|cpf|pesel|aadhaar|codice fiscale|personnummer|curp|brp|[eg]hic"
        rf"|(?:dod|military|veteran|state|voter|government) {_NUMBER_WORD}|(?-i:C?DL|VIN)|chassis {_NUMBER_WORD}"
        rf"|(?:nie|nif|sevis|visa|residence (?:permit|card)) {_NUMBER_WORD}"
    ),
    "account": (
        rf"(?:account|acct|acc|a/c|member|membership|policy|routing|transit)\.? ?{_NUMBER_WORD}|sort[ -]?code|bsb|s/c"
        r"|sort(?=:? [0-9]{2}-[0-9]{2}-[0-9]{2}\b)"
        r"|bank(?:ing)? (?:account|details)|kontonummer|frequent[ -]fl[yi]er|known travell?er"
        rf"|(?:loyalty|rewards?|miles)(?: card)? {_NUMBER_WORD}|gift ?card"
        r"|(?:customer|client|subscriber|sim(?: card)?) (?:number|num|no|reference|ref)"
        rf"|(?:student|pupil|employee|staff|payroll|candidate|certificate|badge|permit) {_NUMBER_WORD}|upn"
        r"|(?:membership|policy)(?= (?-i:[A-Z]{1,4})-?[0-9]{6})"
        r"|(?:dd|direct debit|bank) mandate|iccid|imsi|mpan|mprn|(?:pac|stac)(?: code)?"
        rf"|(?:my|our|his|her) (?:(?!(?:{NOT_A_PERSONS})s?\b)[a-z0-9'’-]{{1,20}}+ ){{1,3}}"
        r"(?:number|no|reference|ref|code|id)"
        r"(?=\.?(?: is| was|:)? #?(?:(?:[a-z]{1,5}[ /-]?)?(?:[0-9][ /-]?){6}|(?-i:(?:[A-Z0-9] ?){10})))"
        rf"|my (?!(?:{NOT_A_PERSONS})\b)(?-i:[A-Z]{{3,5}})(?= is [A-Z0-9][0-9]{{7}})"
        r"|(?:account|acct|acc|a/c|bank|routing|checking|savings|sim)(?=\"?:? \"?#?[A-Z-]{0,4}[0-9]| is [0-9])"
    ),
}
_FILLER = r"(?:[\s:#=|.,?\"'()-]|\b(?:number|num|no|nr|is|was|it|s|my|the|card|here|reads|to|from|now)\b){0,16}"
_OTHER_SUBJECT = (
    r"and|but|order|invoice|tracking|serial|sku|ticket|claim|case|ref|reference|balance|amount|total|limit|payment|code"
)
_WORD_ON_SAME_SUBJECT = rf"(?!(?:{_OTHER_SUBJECT})s?\b)[a-z&'’]{{1,20}}+"
_ASIDE = rf"(?:,? {_WORD_ON_SAME_SUBJECT}){{1,6}}?(?:,? (?:is|was|(?:changed|updated|set) (?:to|from))\b|:)"
"""A few words that lead on to the value, as in "my account number with Barclays is"."""
_VALUE = (
    r"(?-i:[a-z]{2}(?: [0-9]{2}){3} [a-d]\b|(?:[A-Z]{1,5}[ /-]?)?[A-Za-z]{0,6}[0-9][A-Za-z0-9]{0,24}"
    r"(?:[ ./-][A-Z]{0,4}[0-9][A-Z0-9]{0,11}){0,6}(?: [A-D]\b)?)"
)
_CUED = {
    kind: re.compile(
        rf"(?<![a-z])(?:{cue})(?![a-z])(?:{_ASIDE})??{_FILLER}(?<![a-z0-9])({_VALUE})(?![a-z0-9])", re.IGNORECASE
    )
    for kind, cue in _CUES.items()
}
_CUED_AFTERWARDS = {
    kind: re.compile(
        rf"(?<![\w.,$€£-])({_VALUE})(?: please)?(?:,? (?:that|this|which|those|these))?(?: is| are|['’]s) "
        rf"(?:(?:my|our|his|her|the) )?(?:{cue})s?(?![a-z])",
        re.IGNORECASE,
    )
    for kind, cue in _CUES.items()
}
"""As in "7455120938 is my account number"."""
_BETWEEN_ITEMS = re.compile(r",? (?:and|or|&) |, ")
_CUED_LISTS = {
    kind: re.compile(
        rf"(?<![a-z])(?P<names>(?:{cue})s?(?:,? [a-z&'’-]{{1,20}}+){{0,8}}?)(?: (?:are|were):?|(?<=s):) "
        rf"(?P<values>{_VALUE}(?:(?:{_BETWEEN_ITEMS.pattern}){_VALUE}){{0,9}})(?![a-z0-9])",
        re.IGNORECASE,
    )
    for kind, cue in _CUES.items()
}
"""Such as "my account numbers are 1 and 2", or "my account number and postcode are 1 and 2"."""
# American and British numbers that are written in their usual groups need no cue.
_UNMISTAKABLE = re.compile(
    r"(?<![\w#-])([0-9]{3}-[0-9]{2}-[0-9]{4}|[A-CEGHJ-PR-TW-Z]{2}(?:(?: [0-9]{2}){3} |[0-9]{6})[A-D]"
    r"|[A-Z][A-Z9]{4} ?[0-9]{6} ?[A-Z][A-Z9][0-9][A-Z]{2})(?![\w]|-[0-9])"
)
_PLATE = (
    r"(?:[a-z]{2}[0-9]{2} ?[a-z]{3}|(?-i:(?=[A-Z0-9 -]{0,7}[A-Z])(?=[A-Z -]{0,6}[0-9])"
    r"(?:[A-ZÄÖÜ]{1,3}-[A-Z]{1,2}[ -]?[0-9]{1,4}[EH]?|[A-Z0-9]{1,3}-[A-Z0-9]{2,3}-[A-Z0-9]{1,3}|"
    r"[A-Z0-9]{2,4}[ -][A-Z0-9]{3,4}|[A-Z0-9]{5,8})))(?![\w]|-\w)"
)
_BETWEEN_PLATES = re.compile(r"[\"']?(?:,? (?:and|or|&|to) |, ?)[\"']?")
_NUMBER_PLATES = re.compile(
    r"(?<![a-z])(?:(?:number|licen[cs]e) ?plates?|plates?(?= number|\"?:| is| are| (?-i:[A-Z]{1,3})[0-9-])|kennzeichen"
    r"|(?:vrm|vrn|reg|rego|registration)s?"
    rf"|(?:car|truck|van|trailer|vehicle)(?:['’]s)? tags?)(?![a-z])(?: numbers)?(?: are)?{_FILLER}(?:\[[\"']?)?"
    rf"(?<![a-z0-9])({_PLATE}(?:{_BETWEEN_PLATES.pattern}{_PLATE}){{0,9}})",
    re.IGNORECASE,
)
_BRITISH_PLATE = re.compile(r"(?<![\w#/-])[A-Z]{2}[0-9]{2} ?[A-Z]{3}(?!\w|-\w)")
_ABOUT_A_VEHICLE = re.compile(
    r"(?<![a-z])(?:plate|vrm|vrn|reg|registration|car|van|vehicle|motorbike)s?(?![a-z])", re.IGNORECASE
)
"""A plate of the British shape needs such a word only somewhere in its text."""
_END_OF_SSN = re.compile(
    r"last (?:4|four)(?: digits)? of (?:my|his|her|the) (?:social(?: security)?|ssn)(?: number)?(?: is| are|:)? "
    r"([0-9]{4})\b",
    re.IGNORECASE,
)
_HANDLE = re.compile(
    r"(?<![a-z])(?:venmo|paypal|revolut|cash ?app|instagram|insta|twitter|telegram|tiktok|snapchat|handle)(?![a-z])"
    r"[^\n.@$]{0,20}(?<!\w)[@$]([a-z][\w.-]{1,38}\w)",
    re.IGNORECASE,
)
_PROFILE_LINK = re.compile(
    r"\b(?:paypal\.me/|monzo\.me/|revolut\.me/|venmo\.com/(?:u/)?|cash\.app/\$|linkedin\.com/in/"
    r"|(?:facebook|instagram)\.com/(?=[a-z]+\.(?!php)[a-z]))([a-z][\w.-]{1,58}\w)",
    re.IGNORECASE,
)
ACCOUNT_NAME = r"user ?name|login name|screen name|(?:wechat|skype|kakao(?:talk)?|telegram|discord)(?: id| name)"
_USER_NAME = re.compile(
    rf"(?<![a-z])(?:{ACCOUNT_NAME}|wechat|skype)(?:\"?: ?\"?| is |=| )(?:live:)?"
    r"((?=[\w.-]*[0-9_.]\w)[a-z][\w.-]{2,38}\w)(?![\w@])",
    re.IGNORECASE,
)
_LOGIN_BEFORE_PASSWORD = re.compile(r"\blog-?in(?: is|:) ([a-z][\w.-]{2,38}\w) / (?=\S)", re.IGNORECASE)
_SECOND = re.compile(
    rf",?(?: and| but)?(?: {_WORD_ON_SAME_SUBJECT}){{0,7}}?:? ({_VALUE})(?![a-z0-9])",
    re.IGNORECASE,
)
"""A second value of the same length shares the cue, as in "... and my husband's is 71820455" or a correction."""
_SORT_CODE_AND_ACCOUNT = re.compile(r"([0-9]{2}[ -]?[0-9]{2}[ -]?[0-9]{2})[\s,/]{1,3}([0-9]{8})(?![0-9])")
_IMPERSONAL = re.compile(rf"(?:my |the )?(?:{NOT_A_PERSONS})\b", re.IGNORECASE)
_AFTER_WORD = re.compile(r"(?<=[\w-])")
_OTHER_NUMBER = re.compile(r"(?:order|invoice|tracking|serial|sku|part|ticket)(?: (?:number|no|id|is)){0,2}\W{1,3}$")
_DATE_OR_AMOUNT = re.compile(r"(?:19|20)\d\d-\d\d-\d\d|\d\d?[./]\d\d?[./](?:19|20)\d\d|\d+\.\d\d")


def identifiers(text: str, cue: str) -> Iterator[tuple[IdentifierKind, str]]:
    """`cue` is read as standing before the text, like a field's name."""
    cued = f"{cue}: {text}"
    for kind, pattern in _CUED.items():
        for match in pattern.finditer(cued):
            if match.start(1) > len(cue) and _may_identify(match[1]):
                yield from ((kind, number) for number in _numbers_at(match))
                second = _SECOND.match(cued, match.end())
                if second and len(second[1]) == len(match[1]) and not _DATE_OR_AMOUNT.fullmatch(second[1]):
                    yield kind, second[1]
        for match in _CUED_AFTERWARDS[kind].finditer(text):
            yield from ((kind, number) for number in _numbers_at(match) if _may_identify(number))
        yield from ((kind, value) for match in _CUED_LISTS[kind].finditer(text) for value in _personal_items(match))
    yield from (("national id", plate) for plate in _number_plates(cued, len(cue)))
    yield from (("national id", match[1]) for match in _END_OF_SSN.finditer(cued) if match.start(1) > len(cue))
    for pattern in (_HANDLE, _PROFILE_LINK, _USER_NAME, _LOGIN_BEFORE_PASSWORD):
        yield from (("account", match[1]) for match in pattern.finditer(cued) if match.start(1) > len(cue))
    for match in _SORT_CODE_AND_ACCOUNT.finditer(text):
        if match[1].count("-") == 2 and not _AFTER_WORD.match(text, match.start()):
            yield from (("account", number) for number in match.groups())
    for match in _UNMISTAKABLE.finditer(text):
        if not _OTHER_NUMBER.search(cued[max(0, len(cue) + match.start() - 28) : len(cue) + 2 + match.start()].lower()):
            yield "national id", match[1]


def _number_plates(cued: str, end_of_cue: int) -> Iterator[str]:
    for match in _NUMBER_PLATES.finditer(cued):
        if match.start(1) > end_of_cue:
            yield from _BETWEEN_PLATES.split(match[1])
    if (british := _BRITISH_PLATE.findall(cued, end_of_cue)) and _ABOUT_A_VEHICLE.search(cued):
        yield from british


def _numbers_at(match: re.Match[str]) -> Sequence[str]:
    """The value in its first group, or the two values if that is a sort code and an account."""
    pair = _SORT_CODE_AND_ACCOUNT.match(match.string, match.start(1))
    return pair.groups() if pair else [match[1]]


def _may_identify(value: str) -> bool:
    return sum(map(str.isdigit, value)) >= 5 and not _DATE_OR_AMOUNT.fullmatch(value)


def _personal_items(listed: re.Match[str]) -> list[str]:
    """The values of a list, without one whose own name is such as "order number"."""
    names, values = (_BETWEEN_ITEMS.split(listed[part]) for part in ("names", "values"))
    if len(names) == len(values):
        values = [value for name, value in zip(names, values, strict=True) if not _IMPERSONAL.match(name)]
    return [*filter(_may_identify, values)]
