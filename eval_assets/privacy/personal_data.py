"""Finds personal data in a text by its shape, its check digits and the words before it.

Every pattern is bounded, or starts only where a run starts, so the time taken is linear in the text.
"""

import ipaddress
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

import phonenumbers
from stdnum import luhn, numdb
from stdnum.iso7064 import mod_97_10

from eval_assets.privacy.markup import without_escapes
from eval_assets.privacy.positions import positions
from eval_assets.privacy.spans import DATE, EMAIL, END, START, PersonalSpan
from eval_assets.privacy.spelling import FUNCTION_WORDS
from eval_assets.privacy.stated_secrets import find_secrets

_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u00a0\u2007\u2009\u202f\u3000\u2010\u2011\u2012\u2013\u2212", "     -----"
)
_NUMBER_START, _NUMBER_END = r"(?<![A-Za-z0-9])(?<![0-9]\.)", r"(?![A-Za-z0-9]|\.[0-9]{1,2}(?![0-9.]))"
_BEFORE_A_SHOP = FUNCTION_WORDS | {"bought", "online", "order", "ordered", "sale", "shop", "shopping"}
"""With a space beside the @, these words begin no address, as in "I bought it @ shop.com"."""
_IP = re.compile(
    r"(?<![\w.])(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?!\w|\.[0-9])"
    r"|(?<![\w:])(?:[0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f]{0,4}(?!\w|:\w|\.[0-9])"
)
_VERSION_CUE = re.compile(r"(?:version|firmware|build|release|section|chrome|\bv|\bver)(?: is)?\W{0,3}$", re.IGNORECASE)
_MRZ = [
    re.compile(r"(?<![A-Z0-9<])([A-Z0-9<]{9})[0-9<][A-Z<]{3}[0-9<]{7}[MFX<][0-9]{7}"),
    re.compile(r"(?<![A-Z0-9<])[IAC][A-Z<]{4}((?=[A-Z]{0,8}[0-9])[A-Z0-9<]{9})[0-9<][A-Z0-9<]{15}(?![A-Z0-9<])"),
]
_PASSPORT = re.compile(rf"{START}(?:[A-Z]{{1,2}}[ -][0-9]{{6,8}}|(?=[A-Za-z]{{0,8}}[0-9])[A-Za-z0-9]{{6,10}}){END}")
_PASSPORT_AND_ID = re.compile(r"passport(?: id|[a-z ]* (?:on|in) (?:my|the|your|his|her) id)\b", re.IGNORECASE)
_SAME_SENTENCE = re.compile(r"[^.!?\n]{1,60}")
_IBAN = re.compile(rf"{START}(?=([A-Za-z]{{2}} ?[0-9]{{2}}(?:[ -]?[A-Za-z0-9]){{11,30}}))")
_CARDS = [
    re.compile(rf"{_NUMBER_START}(?=({shape}){_NUMBER_END})")
    for shape in (
        r"[2-6][0-9]{12,18}",
        r"[2-6][0-9]{3}(?:[ .\n-]{1,3}[0-9]{4}){3}[ -][0-9]{3}",
        r"[2-6][0-9]{3}(?:[ .\n-]{1,3}[0-9]{4}){3}",
        r"3[0-9]{3}[ .-](?:[0-9]{6}[ .-][0-9]{4,5}|[0-9]{4}[ .-][0-9]{4}[ .-][0-9]{2,3})",
    )
]
_ISSUED = re.compile(r"4(?:.{12}|.{15}|.{18})|(?:5.|2[2-7]).{14}|3[47].{13}|3[0689].{12}|(?:35|6.)(?:.{14}|.{17})")
_INTERNATIONAL = re.compile(rf"{START}(\+ ?|00 ?)(?=([1-9](?:[ ./()-]{{0,3}}[0-9]){{6,17}}))")
_MOBILE_WITHOUT_PLUS = re.compile(
    rf"{_NUMBER_START}(?<![A-Za-z0-9]-)(?:44 ?7|33 ?[67]|61 ?4|49 ?1[5-7]|353 ?8)(?: ?[0-9]){{8,9}}{_NUMBER_END}"
)
"""As messaging services write it. Other countries need a cue, or too many other numbers would be taken for one."""
_NORTH_AMERICAN = re.compile(
    rf"{_NUMBER_START}(?<![A-Za-z]-)(?:1[ .-]?)?(?:\([2-9][0-9]{{2}}\)[ -]?|[2-9][0-9]{{2}}[ .-])"
    rf"[0-9]{{3}}[ .-][0-9]{{4}}{_NUMBER_END}(?!-[0-9])"
)
_BEFORE_ITS_CUE = re.compile(
    rf"{_NUMBER_START}[2-9][0-9]{{9}}"
    rf"(?=\W{{1,3}}(?:pls |please )?(?:(?:call|te?xt|ring) me|is my (?:cell|phone|mobile)))",
    re.IGNORECASE,
)
_JOINED_TO_CUE = r"(?i:(?<=\bmob)|(?<=\btel)|(?<=mobile)|(?<=phone)|(?<=\bcall))"
_NATIONAL = re.compile(rf"(?:{_NUMBER_START}|{_JOINED_TO_CUE})(?<![A-Za-z0-9]-)[0-9](?:[ ./()-]{{0,3}}[0-9]){{6,30}}")
_BEFORE_PHONE = re.compile(
    r"(?:(?<=[0-9]:)[0-5][0-9]|(?<=[A-Za-z,] )(?:19|20)[0-9]{2}(?= 0)|0\.[0-9]++"
    r"|[1-9][0-9]{0,5}(?= 07[0-9]{3} ?[0-9]{3} ?[0-9]{3}(?! ?[0-9])))(?= )"
)
"""The end of a time, a year, a fraction or a number before a British mobile. It is no part of the phone number."""
_BREAK_IN_NUMBER = re.compile(r"(?<=[0-9)-]) ?\r?\n ?(?=[0-9])")
_AMOUNT = re.compile(r"\d+\.\d\d|\d{1,3}(?:\.\d{3})+")
_DIGITS = re.compile(r"[0-9]+")
# Where a national number that begins with 0 is looked for, in order.
_TRUNK_ZERO = (44, 33, 61, 49)

_END_OF_SENTENCE = re.compile(r"[?!]\s|(?<!\bno)(?<!\bnr)(?<!\bref)(?<!\bnum)\.\s", re.IGNORECASE)
_JOINT = r"(?-i:(?<=[a-z]{2})(?=[A-Z]))"
"""Where two words meet in `orderId`."""
_AFTER_BRITISH_PHONE = re.compile(r"(?<![0-9])0[127](?: ?[0-9]){9}(?: or | and | ?/ ?)\Z")
_CUES = re.compile(
    rf"(?:(?<![a-z])|{_JOINT})"
    r"(?:(?P<phone>(?:tele|cell)?phones?|t[eé]l|t[eé]l[eé]fono?|téléphone|mob(?:ile?)?|landline|cell?|handy|fax"
    r"|(?-i:[TM]|[PF](?=:)|P[Hh]|HP|DDI)(?=[:.]? [(+0-9](?:[ ./()-]{0,3}[0-9]){7})|direct line|wechat|viber|zelle"
    r"|whatsapp|sms|call(?:back)?|dial|ring|(?:te?xt|reach|contact) (?:me|us)|(?:my|contact) n(?:umber|o)|msisdn"
    r"|emergency[ _]?contact|next[ _]of[ _]kin|contact(?=[\"']?: ?[\"'(]{0,2}$))"
    r"|(?P<passport>passports?|pas?saporte?o?|passeport|reisepass(?:nummer)?|paspoort|document (?:number|no))"
    r"|(?P<card>cards?|visa|mastercard|amex|maestro|debit|cc|pa(?:y|ying|id)(?: \w{1,8}){0,3} (?:with|using))"
    r"|(?P<iban>iban)"
    r"|(?P<other>orders?|invoices?|ref|reference|tickets?|id|case|tracking|serial|imei|sku|booking|flight|application"
    rf"|costs?|price|paid|total|amount|usd|eur|gbp))(?:(?![a-z])|{_JOINT})|(?P<sign>[$€£¥])|(?P<zh>电话|電話|手机)",
    re.IGNORECASE,
)


def find(text: str, cue: str = "") -> list[PersonalSpan]:
    """What is personal in `text`, without overlaps. `cue` is read as standing before it, like a field's name."""
    lead = f"{cue}: " if cue else ""
    text = lead.translate(_PLAIN) + plain(text)
    taken = bytearray(b"\1" * len(lead) + bytes(len(text) - len(lead)))
    kept = []
    finders = (find_secrets, emails, _ip_addresses, positions, _ibans, _cards, _passports, _phones)
    for found in chain.from_iterable(finder(text) for finder in finders):
        if not any(taken[found.start : found.end]):
            taken[found.start : found.end] = b"\1" * (found.end - found.start)
            kept.append(found._replace(start=found.start - len(lead), end=found.end - len(lead)))
    return kept


def plain(text: str) -> str:
    """The text at the same length, with ordinary digits, spaces and hyphens."""
    return without_escapes(text).translate(_PLAIN)


def _cue(text: str, at: int) -> str | None:
    """The kind of number that the nearest cue word before `at` announces, such as `phone` after "call"."""
    matches = _CUES.finditer(text, max(0, at - 48), at)
    # A word such as "order" excuses only the numbers of its own sentence.
    cues = [
        each.lastgroup
        for each in matches
        if each.lastgroup != "other" or not _END_OF_SENTENCE.search(text, each.start(), at)
    ]
    if cues[-2:] == ["passport", "other"] and _PASSPORT_AND_ID.search(text, max(0, at - 48), at):
        return "passport"
    return {"zh": "phone", "sign": "other"}.get(cues[-1] or "", cues[-1]) if cues else None


def emails(text: str) -> Iterator[PersonalSpan]:
    if any(sign in text for sign in ("@", "%40", "(at)", "[at]")):
        for match in EMAIL.finditer(text):
            if " " not in match[0] or match[0].partition("@")[0].strip().lower() not in _BEFORE_A_SHOP:
                yield PersonalSpan(match.end() - len(match[0].lstrip("._-")), match.end(), "email")


def _ip_addresses(text: str) -> Iterator[PersonalSpan]:
    for match in _IP.finditer(text):
        try:
            address = ipaddress.ip_address(match[0])
        except ValueError:
            continue
        is_nobodys = address.is_loopback or address.is_unspecified or match[0].startswith("255.")
        is_code = address.version == 6 and len(match[0]) < 7  # such as the slice [1::2]
        if not (is_nobodys or is_code or _VERSION_CUE.search(text, max(0, match.start() - 16), match.start())):
            yield PersonalSpan(*match.span(), "ip")


def _passports(text: str) -> Iterator[PersonalSpan]:
    for pattern in _MRZ:
        for match in pattern.finditer(text):
            if number := match[1].rstrip("<"):
                yield PersonalSpan(match.start(1), match.start(1) + len(number), "passport")
    last: re.Match[str] | None = None
    for match in _PASSPORT.finditer(text):
        is_date = DATE.match(match[0]) or re.fullmatch(r"\d\d?[A-Za-z]{3}(?:\d\d){1,2}", match[0])
        is_amount = re.match(r"[.,]\d\d\b", text[match.end() : match.end() + 4])
        if is_date or is_amount:
            continue
        # A second number of the same length shares the cue, as in "it should be 512340978".
        is_second = last and len(last[0]) == len(match[0]) and _SAME_SENTENCE.fullmatch(text, last.end(), match.start())
        cue = _cue(text, match.start())
        if cue == "passport" or (cue is None and is_second):
            last = match
            yield PersonalSpan(*match.span(), "passport")


@lru_cache(maxsize=1024)
def _iban_length(country: str) -> int:
    structure = numdb.get("iban").info(country)[0][1].get("bban", "")
    return 4 + sum(map(int, _DIGITS.findall(structure))) if structure else 0


def _ibans(text: str) -> Iterator[PersonalSpan]:
    for match in _IBAN.finditer(text):
        places = [place for place in range(*match.span(1)) if text[place].isalnum()]
        if 0 < (length := _iban_length(match[1][:2].upper())) <= len(places):
            end = places[length - 1] + 1
            number = "".join(text[place] for place in places[:length]).upper()
            if mod_97_10.is_valid(number[4:] + number[:4]) or _cue(text, match.start()) == "iban":
                yield PersonalSpan(match.start(), end, "iban")


def _cards(text: str) -> Iterator[PersonalSpan]:
    mistyped = []
    for pattern in _CARDS:
        for match in pattern.finditer(text):
            if _ISSUED.fullmatch(number := "".join(_DIGITS.findall(match[1]))):
                cue = _cue(text, match.start())
                # One long order number in ten passes the Luhn check, so the word right before it decides.
                named = cue == "other" and number == match[1] and _cue_is_adjacent(text, match.start())
                if luhn.is_valid(number) and not named:
                    yield PersonalSpan(*match.span(1), "card")
                elif cue == "card" and len(number) <= 16:
                    mistyped.append(PersonalSpan(*match.span(1), "card"))
    yield from mistyped


def _cue_is_adjacent(text: str, at: int) -> bool:
    before = text[max(0, at - 30) : at].lower()
    cue = r"(?:order|invoice|tracking|serial|imei)(?:[ _]?(?:number|no\.?|id|is)){0,2}[ :#=\"']{1,4}$"
    return re.search(cue, before) is not None


def _phones(text: str) -> Iterator[PersonalSpan]:
    """A whole number on one line comes first, so that it does not take in the digits that start the next."""
    on_one_line = [*_phones_on_one_line(text)]
    yield from (found for found in on_one_line if found.country)
    unwrapped = _BREAK_IN_NUMBER.sub(lambda line_break: " " * len(line_break[0]), text)
    for found in _phones_on_one_line(unwrapped) if unwrapped != text else ():
        # A column of figures can look like a phone number, but seldom like a British or an international one.
        is_likely = not found.guessed or found.country == 44 or _cue(text, found.start) == "phone"
        if found.country and is_likely and text.count("\n", found.start, found.end) <= 1:
            yield found
    yield from (found for found in on_one_line if not found.country)


def _phones_on_one_line(text: str) -> Iterator[PersonalSpan]:
    for match in _INTERNATIONAL.finditer(text):
        plus = match[1].startswith("+")
        if plus or _cue(text, match.start()) == "phone" or not (match[2].isdigit() or _cue(text, match.start())):
            yield from _international(text, *match.span(2), plus)
    for match in _NORTH_AMERICAN.finditer(text):
        if _cue(text, match.start()) != "other" or "(" in match[0] or not _cue_is_adjacent(text, match.start()):
            yield PersonalSpan(_last_digits(text, match.end(), 10), match.end(), "phone", 1, guessed=True)
    for match in _BEFORE_ITS_CUE.finditer(text):
        if not _cue_is_adjacent(text, match.start()):
            yield PersonalSpan(*match.span(), "phone", 1, guessed=True)
    for match in _MOBILE_WITHOUT_PLUS.finditer(text):
        if not _cue_is_adjacent(text, match.start()):
            yield from _international(text, *match.span(), plus=match[0].startswith("44"))
    at = 0
    while run := _NATIONAL.search(text, at):
        if other := DATE.match(text, run.start()) or _BEFORE_PHONE.match(text, run.start()):
            at = other.end()
            continue
        found = _national(text, *run.span())
        yield from filter(None, [found])
        at = found.end if found else run.end()


def _prefixes(text: str, start: int, end: int) -> list[tuple[str, int]]:
    """Each place where the number could end, with its digits up to there, longest first.

    A run of digit groups may go on past the number.
    """
    digits, ways = "", []
    for group in _DIGITS.finditer(text, start, end):
        digits += group[0]
        if 7 <= len(digits) <= 16 and not re.match(r"[0-9A-Za-wyz]|:[0-9]", text[group.end() : group.end() + 2]):
            ways.append((digits, group.end()))
    return ways[::-1]


def _last_digits(text: str, end: int, count: int) -> int:
    while count:
        end -= 1
        count -= "0" <= text[end] <= "9"
    return end


@lru_cache(maxsize=4096)
def _parsed(digits: str) -> tuple[int, str, bool] | None:
    """The calling code and national number of a number of a possible length, and whether it is in a range in use."""
    try:
        number = phonenumbers.parse(f"+{digits}")
    except phonenumbers.NumberParseException:
        return None
    national = phonenumbers.national_significant_number(number)
    possible = phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE
    if not possible or not digits.endswith(national):
        return None
    return number.country_code or 0, national, phonenumbers.is_valid_number(number)


def _international(text: str, start: int, end: int, plus: bool) -> Iterator[PersonalSpan]:
    ways = [(parsed, stop) for digits, stop in _prefixes(text, start, end) if (parsed := _parsed(digits))]
    for (country, national, valid), stop in sorted(ways, key=lambda way: not way[0][2])[:1]:
        if (valid or plus) and not _AMOUNT.fullmatch(text, start, stop):
            yield PersonalSpan(_last_digits(text, stop, len(national)), stop, "phone", country)


def _country(digits: str, last_group: int) -> int | None:
    """The likeliest country of a number that is written without one."""
    if digits.startswith("07") and len(digits) == 11:
        return 44
    codes = (_TRUNK_ZERO if 9 <= len(digits) <= 12 else ()) if digits.startswith("0") else (1,)
    for code in codes:
        if code == 33 and last_group in (3, 4):  # French numbers look like Australian ones, but come in pairs
            continue
        parsed = _parsed(f"{code}{digits.removeprefix('0')}")
        if parsed and parsed[2] and not digits.startswith("00"):
            return code
    return None


def _national(text: str, start: int, end: int) -> PersonalSpan | None:
    cue = _cue(text, start)
    if cue != "phone" and (text[start] != "0" or _cue_is_adjacent(text, start)):
        return None
    ways = [way for way in _prefixes(text, start, end) if not _AMOUNT.fullmatch(text, start, way[1])]
    follows_a_phone = _AFTER_BRITISH_PHONE.search(text, max(0, start - 20), start)
    for digits, stop in ways:
        grouped = stop - start > len(digits) >= 10
        is_british = len(digits) == 11 and (digits.startswith("07") or (follows_a_phone and not cue))
        last_group = len(_DIGITS.findall(text, start, stop)[-1])
        if (cue == "phone" or grouped or is_british) and (country := _country(digits, last_group)):
            count = 10 if country == 1 else len(digits) - 1
            return PersonalSpan(_last_digits(text, stop, count), stop, "phone", country, guessed=True)
    if cue == "phone" and ways and len(national := ways[0][0].lstrip("0")) >= 6:
        return PersonalSpan(_last_digits(text, ways[0][1], len(national)), ways[0][1], "phone", guessed=True)
    return None
