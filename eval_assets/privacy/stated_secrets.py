"""Finds the keys, passwords and PINs that a text states, by their shape or by the words before them.

Unlike those in `secrets`, their values are not known beforehand.
"""

import re
from collections.abc import Iterator

from eval_assets.privacy.identifiers import NOT_A_PERSONS
from eval_assets.privacy.secret_values import is_name_of_secret
from eval_assets.privacy.spans import DATE, EMAIL, END, START, PersonalSpan
from eval_assets.privacy.spelling import FUNCTION_WORDS

_SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!----))++)",
        r"://[^\s/:@]{0,128}:([^\s/]{1,256})@",
        r"(?<![\w-])(?:sk-(?:ant-|proj-)?|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|hf_"
        r"|npm_|pypi-|AIza)(?=[\w-]{0,200}?[0-9A-Z]|[a-z]{20})([A-Za-z0-9_-]{16,}+)",
        rf"{START}(?:AKIA|ASIA)([A-Z0-9]{{16}}){END}",
        r"(?<![\w-])eyJ([\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+)",
        r"(?<!\S)(?:-u|--user)[ =][\"']?[^\s:\"']{1,64}:(?![0-9]{1,5}(?!\S))([^\s\"']{1,256})",
        r"\b(?:(?:mysql|mariadb)[^\n]{0,200}? -p|sshpass -p ?)[\"']?([^\s\"'$][^\s\"']{0,255})",
        r"[?&;](?i:sig|(?:x-amz-|x-goog-)?signature)=([\w%+/=~-]{16,}+)",  # A signed link opens a private file.
        # A link that resets a password or signs someone in.
        r"/(?:[\w-]{0,20}[_-])?(?i:reset|magic|verify|confirm|invite|activate|log-?in|sign-?in|token)(?:[_-][a-z]{1,12})?"
        r"/(?:[\w-]{1,12}/)?(?=[\w-]{0,200}?(?:[0-9][A-Za-z]|[a-z][A-Z]))([\w-]{16,}+)",
        # The security code after a card's number and its expiry date.
        r"(?<![0-9])(?:[0-9]{4}[ -]?){3}[0-9]{3,4},? (?i:exp\w{0,5}\.?:? )?[01][0-9]/(?:20)?[0-9]{2},? ([0-9]{3,4})\b",
        r"(?i:(?:code|digits|numbers?) on the back(?: of (?:the|my) card)?(?: is| are|:)? )([0-9]{3,4})\b",
        r"(?<![\w*#])\*([0-9]{4,8})#(?![\w#])",  # as typed on a keypad
        # A what3words address gives a front door.
        r"(?:(?<![\w:/])///|w3w\.co/|(?i:what3words)(?:\.com/| is |:? ))([a-z]{3,20}\.[a-z]{3,20}\.[a-z]{3,20})\b",
        r"hooks\.slack\.com/services/([A-Za-z0-9/]{20,}+)",
        r"\b(?:[Bb]earer|Basic) (?=[\w.~+/=-]{0,200}?(?:[0-9=]|[a-z][A-Z]))([A-Za-z0-9_.~+/=-]{12,}+)",
    )
]
_LOCKED = r"key ?safe|lock ?box|door|gate|garage|shed|building|safe|box|padlock|lock|locker|alarm"
_PIN = (
    rf"(?:(?:pin|puk)(?: code)?|cvv2?|cvc|otp|(?:{_LOCKED}),? (?:combo|combination)"
    r"|(?:key ?safe|lock ?box|key ?pad)(?: code)?"
    rf"|(?:{_LOCKED}|entry|access|unlock|security|verification|one.time)[ _-]?code"
    r"|(?:alarm|gate|buzzer)(?=[\"']?:)|(?:alarm|(?:front|back|side) door)(?=(?: is)? (?![0-2][0-9][03]0)[0-9]{4,8}\b)"
    rf"|(?:code|combo|combination) (?:for|to) (?:the|my|our) (?:\w+ )?(?:{_LOCKED}))"
    r"(?: number| no\b\.?)?"
)
_NAMED_SECRET = re.compile(
    r"(?:(?<![a-z])|(?-i:(?=[A-Z])))(?:(pass(?:word|wd|code|phrase|wort)|pwd?"
    r"|memorable (?:word|place|answer)|(?:security|secret) (?:word|answer))|secret|token"
    rf"|(?:api|access|secret|private)[ _-]?key|(?<![a-z])({_PIN}))[\"']?"
    r"(?: (?:is|was):? |['’]s | ?[:=] {0,3}| \| (?![a-z_]++(?!\S))|( ))"
    r"(?:\"([^\"\n]{1,256})\"|'([^'\n]{1,256})'|([^\s\"',;]))",
    re.IGNORECASE,
)
"""Of a value without quotes, this takes only the first character. `_unquoted_value` finds the rest."""
_ASSIGNMENT = re.compile(r"(?<![\w.-])([\w.-]{2,80}+)[\"']? ?[:=] {0,3}[\"']?")
_UNQUOTED_VALUE = re.compile(r"[^\s\"',;]*[^\s\"',;.]")
_PARAMETER = r"[?&][\w.-]{1,80}="
_AFTER_PARAMETER = re.compile(rf"{_PARAMETER}\Z")
_VALUE_IN_QUERY = re.compile(rf"(?:(?!{_PARAMETER})[^\s\"',;])+(?<!\.)")
_AFTER_PASSWORD = re.compile(
    r"(?:pass(?:word|phrase|code|wort)|log-?in|credentials|\b(?:wi-?fi|wireless|network|router|wpa2?|wep) (?:key|code)"
    r"|\b(?:wi ?-?fi|psk|pw|pass)(?=:))(?=([^\n]{1,120}))",
    re.IGNORECASE,
)
_STATED_AS_OWN = re.compile(
    rf"\b(?:(?:my|our|his|her) (?:(?!(?:{NOT_A_PERSONS})s?\b)[\w'’-]{{1,20}}+ ){{1,5}}?(?:is|was):?"
    r"|(?:log|sign)(?:g?ing|g?ed)? ?(?:in|on) (?:with|using)) [\"']?"
    r"(?=([^\s\"',;]{8,64}+))",
    re.IGNORECASE,
)
_SHAPE_OF_PASSWORD = re.compile(r"(?=.*[A-Za-z]{2})(?=.*[0-9])(?=.*(?:[@#$%^&*]|!\w))[A-Za-z0-9][^/]*")
"""An exclamation mark at the end is no sign of one, as in "my phone is iPhone15!"."""
_STATED_VALUE = re.compile(
    r"(?:(?:\b(?:is|was|to|now|[Ii]t's)|[:/]) |(?:, | - )(?=[^\s,]{6,64}+(?:,| -))| \((?=[^\s)]{6,64}+\)))"
    r"[\"']?([^\s\"',;]{6,}+)"
)
"""A value after a word that leads on to it, or between commas, dashes or brackets."""
_PIN_VALUE = (
    r"(?<![\w.$€£/:-])([0-9]{4,8}|[0-9]{1,2}(?:[ -][0-9]{1,2}){2}(?! [0-9])|[0-9](?:[ -][0-9]){3,7})"
    r"(?![\w/%-]|[.,:][0-9])"
)
_AFTER_PIN = re.compile(
    rf"(?<![a-z])(?:{_PIN}|passcode)s?\b(?=((?:(?!\b(?:{NOT_A_PERSONS}|balance|amount|total|limit|price|fee)s?\b)"
    r"[^\n.!?]){1,80}))",
    re.IGNORECASE,
)
_STATED_PIN = re.compile(
    rf"(?:(?:\b(?:is|was|are|to|from|now|be|it's|and|or|not|code)|[:,]| -) | \(){_PIN_VALUE}", re.IGNORECASE
)
_PIN_BEFORE_ITS_CUE = re.compile(
    rf"{_PIN_VALUE} (?:(?:is|was|as|for|on) (?:my|our|your|the) (?:\w+ )?(?:{_PIN}|passcode)|"
    rf"(?:to (?:open|unlock|disarm)|opens|unlocks) (?:my|our|your|the) (?:\w+ )?(?:{_LOCKED})|"
    r"to get in(?! touch)|to disarm)\b",
    re.IGNORECASE,
)
_PIN_AS_A_REPLY = re.compile(
    rf"(?<![a-z])(?:{_PIN}|passcode)\b[^\n.!?]{{0,40}}\?\s{{1,4}}(?:\w{{1,20}}: )?(?:it'?s |it is )?{_PIN_VALUE}",
    re.IGNORECASE,
)
_PASSWORD_IN_WORDS = re.compile(
    r"\bpass(?:word|phrase)(?: (?:for|to|on|at)(?: [\w'’-]{1,20}){1,3}?)? is:? "
    r"([a-z]{2,20}(?:[ -][a-z]{2,20}){0,5}?)(?=[.,;!)]|[ \r]*(?:\n|\Z)| (?:and|but|if|so|which|in case)\b)",
    re.IGNORECASE,
)
_ABOUT_A_PASSWORD = re.compile(
    r"(?:\w{3,}(?:ed|ing|ly|ble)|wrong|(?:in)?correct(?! \w+ \w)|(?:in)?valid|right|fine|good|bad|"
    r"weak|strong|long|short|being|"
    r"old|new|lost|gone|stolen|forgotten|broken|blank|empty|secure|safe|secret|private|hidden|unknown|different|same|"
    r"reset|set|due|ready|below|above|under|mandatory|optional|case|easy|hard|simple|complex|temporary|never|always|"
    r"already|now|written|sent|shown|given|kept|inside|behind|useless|identical|important|necessary|active)\b"
    r"|.*\b(?:characters|letters|digits|today|yesterday)\b",
    re.IGNORECASE,
)
"""How words that describe a password begin, as in `my password is wrong`. Any others may be the password itself."""
_COOKIES = re.compile(r"cookies?[\"']? ?[:=] {0,3}[\"']?([^\n\"']++)", re.IGNORECASE)
_COOKIE_VALUE = re.compile(r"(?:^|=)([\w%.+/~:|-]{8,}+)(?==*+(?:[;,\s]|$))")


def find_secrets(text: str) -> Iterator[PersonalSpan]:
    """The keys, tokens and passwords in a `plain` text. They may overlap."""
    for pattern in _SECRETS:
        for match in pattern.finditer(text):
            yield PersonalSpan(*match.span(1), "secret")
    for cookies in _COOKIES.finditer(text):
        for match in _COOKIE_VALUE.finditer(cookies[1]):
            if re.search("[0-9]|[a-z][A-Z]", match[1]) and not match[1].isdigit():
                yield PersonalSpan(cookies.start(1) + match.start(1), cookies.start(1) + match.end(1), "secret")
    yield from _named_secrets(text)
    yield from _passwords_in_sentences(text)
    yield from _pins_in_sentences(text)
    for name, setting in assigned_secrets(text):
        # The value must look the part, since `issue_key: SHOP-1234` has such a name too.
        needed = ("[0-9]", "[A-Za-z]") if name.isupper() and "_" in name else ("[0-9]", "[a-z]", "[A-Z]")
        is_file = re.search(r"\.[a-z]{2,4}$", setting[0])
        if len(setting[0]) >= 8 and all(re.search(each, setting[0]) for each in needed) and not is_file:
            yield PersonalSpan(*setting.span(), "secret")


def without_keys(text: str) -> str:
    """The text with `***` for each key that its shape gives away, such as one that only a remote service knows."""
    for pattern in _SECRETS:
        text = pattern.sub(lambda found: found[0].replace(found[1], "***"), text)
    return text


def _named_secrets(text: str) -> Iterator[PersonalSpan]:
    """The values after a word such as `password`, `token` or `PIN`."""
    at = 0
    while match := _NAMED_SECRET.search(text, at):
        password, pin, only_space = match.group(1, 2, 3)
        group = match.lastindex or 0
        value, at = match[group], match.end()
        if group == 6 and (unquoted := _unquoted_value(text, match.start(group))):
            value, at = unquoted[0].rstrip(".)]}"), unquoted.end()
        # "My password is wrong" and "token: expired" give nothing away.
        unlike_a_word = re.search(r"[0-9@#$%^&*_+=]|[a-z][A-Z]|[a-z]{20}", value)
        if pin or (only_space and (password or "").lower() == "passcode" and value.isdigit()):
            secret = bool(re.fullmatch(r"[A-Z#*]{0,2}[0-9]{3,8}[A-Z#*]{0,2}|[0-9]{1,2}(?:-[0-9]{1,2}){2,5}", value))
        elif password and not only_space:
            assigned = not re.search(r"(?: is| was|['’]s) ", text[match.start() : match.start(group)], re.IGNORECASE)
            secret = bool(unlike_a_word) or group < 6 or (assigned and text[at : at + 1] != " ")
        else:
            secret = bool(unlike_a_word) and len(value) >= (6 if password else 8) and not DATE.match(value)
        if secret and value not in ("", "null", "None", "true", "false") and not EMAIL.fullmatch(value):
            yield PersonalSpan(match.start(group), match.start(group) + len(value), "secret")


def assigned_secrets(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """The name and the value of each setting that is named like a secret, as in `DB_PASS=...` or `AccountKey: ...`."""
    at = 0
    while assignment := _ASSIGNMENT.search(text, at):
        at = assignment.end()
        if is_name_of_secret(assignment[1]) and (value := _unquoted_value(text, at)):
            yield assignment[1], value
            at = value.end()


def _unquoted_value(text: str, start: int) -> re.Match[str] | None:
    """In a URL's query, a value ends at the next parameter. Anywhere else, a password may hold `&`."""
    is_in_query = _AFTER_PARAMETER.search(text, max(0, start - 82), start)
    return (_VALUE_IN_QUERY if is_in_query else _UNQUOTED_VALUE).match(text, start)


def _passwords_in_sentences(text: str) -> Iterator[PersonalSpan]:
    """As in `I changed my password to Kestrel#909`, or `the password is purple monkey`."""
    for cue in _AFTER_PASSWORD.finditer(text):
        for match in _STATED_VALUE.finditer(text, *cue.span(1)):
            value = match[1].rstrip(".?)]}")
            is_mixed = re.search("[a-z]{2}|[A-Z][a-z]|[a-z][A-Z]", value) and re.search("[0-9@#$%^&*+]", value)
            if is_mixed and "://" not in value and not EMAIL.search(value):
                yield PersonalSpan(match.start(1), match.start(1) + len(value), "secret")
    for match in _PASSWORD_IN_WORDS.finditer(text):
        if FUNCTION_WORDS.isdisjoint(match[1].lower().split()) and not _ABOUT_A_PASSWORD.match(match[1]):
            yield PersonalSpan(*match.span(1), "secret")
    for match in _STATED_AS_OWN.finditer(text):
        if _SHAPE_OF_PASSWORD.fullmatch(value := match[1].rstrip(".?)]}")) and not EMAIL.search(value):
            yield PersonalSpan(match.start(1), match.start(1) + len(value), "secret")


def _pins_in_sentences(text: str) -> Iterator[PersonalSpan]:
    """As in `the PIN for my card is 7391`, `my PIN has changed from 4829 to 7712` or `I entered 4829 as my PIN`."""
    for cue in _AFTER_PIN.finditer(text):
        for match in _STATED_PIN.finditer(text, cue.start(1), cue.end(1) + 2):
            yield PersonalSpan(*match.span(1), "secret")
    for pattern in (_PIN_BEFORE_ITS_CUE, _PIN_AS_A_REPLY):
        yield from (PersonalSpan(*match.span(1), "secret") for match in pattern.finditer(text))
