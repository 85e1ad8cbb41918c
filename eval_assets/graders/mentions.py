"""Finds a label in an answer where a reader would find it, and not inside another number, unit, grade or word."""

import re
import unicodedata

from eval_assets.graders.negation import is_negated
from eval_assets.graders.units import MAGNITUDES, MONEY, PERIODS, unit_symbol, units_differ_by_case
from eval_assets.support.equality import plain_characters, without_emphasis
from eval_assets.support.numerals import (
    CURRENCY_SIGNS,
    MINUS,
    NUMBER_WORDS,
    SMALL_NUMBERS,
    TENS,
    is_version,
    respell_numbers,
)

NEGATING_PREFIXES = ("un", "in", "im", "il", "ir", "non", "dis", "mis", "anti", "ab", "de", "a")

_CONTEXT = 40
"""The characters on each side of an occurrence that decide whether it counts."""

_LETTER = r"[A-Za-zÀ-ÖØ-öø-ɏͰ-ӿ]"
"""A letter of the alphabets that put spaces between words."""

# Each pattern named _BEFORE is searched in the text before an occurrence, and each _AFTER is matched to the text after.
_NUMBER_BEFORE = re.compile(rf"(?:[\d{MINUS}]|\d[.,]|(?<![\w.])\.)\Z")
_FRACTION_BEFORE = re.compile(r"(?<![\d/])\d{1,2}/\Z")
_CLOCK_BEFORE = re.compile(r"(?<!\d)\d{1,2}:\Z")
_NUMBER_AFTER = re.compile(
    rf"[.,]?\d|[²³]|\^|e\d+\b| ?[¼-¾⅐-⅞万億亿]|k\b|[ -]?(?:{'|'.join(MAGNITUDES)})s?\b| \d/\d\b(?!/)", re.IGNORECASE
)
# A mark out of 5, 10 or 100 is not a fraction, and 10:00 is still 10.
_FRACTION_OR_CLOCK_AFTER = re.compile(r"/(?!(?:5|10|100)\b)\d{1,2}\b(?!/)|:(?!00)\d\d\b")
_MONEY_BEFORE = re.compile(rf"[{CURRENCY_SIGNS}]{MINUS}?[\d.]+\Z")
_MILLIONS_AFTER = re.compile(r" ?(?:m|mm|b|k)\b", re.IGNORECASE)
_OTHER_DOLLAR_BEFORE = re.compile(r"\b(?!us)[a-z]{1,3}\Z", re.IGNORECASE)
_ENDS_IN_UNIT = re.compile(r"\d ?°?(?:[^\W\d_]+/)*([^\W\d_]+)\Z")
_REST_OF_UNIT = re.compile(rf"({_LETTER}*)(?:([²³]|\^?[23]\b)|([/·-]| per )([a-z]{{1,12}})[23²³]?\b)?", re.IGNORECASE)
_STARTS_WITH_A_FRACTION = re.compile(r"[¼-¾⅐-⅞]|\d[/⁄]\d\d?(?![\d/])|(?:half|quarter)\b")
_WHOLE_BEFORE = re.compile(r"(?:\d(?:[ -]?| and )|\band an? )\Z")
_GRADE = re.compile(r"(?:[A-Za-z]|[A-Z]{2,3})[+-]?")
_ENDS_IN_GRADE = re.compile(r"(?:[^\W\d] [a-z]|(?<![^ ])(?=[ivx]{2})x{0,3}(?:ix|iv|v?i{0,3}))\Z", re.IGNORECASE)
"""A letter after a name, as in `Scale M`, or a Roman numeral."""
_GRADE_AFTER = re.compile(r"[+#]|\*(?![\w*])|-(?![\w-])|[ -](?:plus|minus)\b")
_ABBREVIATION_BEFORE = re.compile(rf"(?:\d|\w['&]|\b{_LETTER}\.|\b[Nn]/|°)\Z")
_ABBREVIATION_AFTER = re.compile(rf"\d|[-&]\w|\.{_LETTER}\b|'(?!s\b)\w")
_NEGATING_PREFIX_BEFORE = re.compile(rf"\b(?:{'|'.join(NEGATING_PREFIXES)}|non-|anti-|un-)\Z", re.IGNORECASE)
_SENTENCE_BEFORE = re.compile(r"(?:\A|[.!?:]['\"*)]* )['\"*(]*\Z")
_NUMBER_AND_UNIT = re.compile(r"(?<=\d)( ?)(%|°?[^\W\d_]+)")
_IDENTIFIER_AT_END = re.compile(rf"(?:{_LETTER}[-_#/]?\d+|\d-?{_LETTER}{{1,2}}|\d\d-\d{{3,}})\Z")
_MORE_OF_IDENTIFIER = re.compile(rf"{_LETTER}|\d|[-_](?:\d|{_LETTER}\b)")
_GROUPED_DIGITS = re.compile(r"[0-9]+(?:(?:[ .-]|\) ?)[0-9]+)*")
_LONG_NUMBER = re.compile(rf"(?<![0-9{CURRENCY_SIGNS}])(?<![0-9][.,])[0-9]{{6,}}")
_BETWEEN_WORDS = re.compile(rf"(?<={_LETTER})[ -](?={_LETTER})")
_FALSE_AFTER = re.compile(
    r"[\"'] ?: ?none\b|[\"']? ?[:=] ?(?:(?:false|null)\b|(?:none|no)(?= ?[.,;}]|\Z| \w+:))", re.IGNORECASE
)
"""What follows the name of a field that denies it, as in `{"confirmed": false}`."""
_IS_BEFORE = re.compile(
    r"(?:\b(?:is|are|be|also|completely|entirely|totally|naturally|certified)|'s) \Z", re.IGNORECASE
)
_FREE_AFTER = re.compile(r" free\b(?! (?:of|from)\b)(?![^.!]*\?)", re.IGNORECASE)
"""With `_IS_BEFORE`, as in `it is gluten free`. The question `is parking free?` denies nothing."""
_MAGNITUDE_AFTER = re.compile(rf"[ -](?:{'|'.join(MAGNITUDES)})\b", re.IGNORECASE)
_LARGER_PART_BEFORE = re.compile(rf"\b(?:(?:{'|'.join(TENS)})[ -]|(?:hundred|thousand) (?:and )?)\Z", re.IGNORECASE)
_ONES_AFTER = re.compile(rf"[ -](?:{'|'.join(SMALL_NUMBERS[1:10])})\b", re.IGNORECASE)
_CODE_BEFORE = re.compile(
    rf"(?<!{_LETTER})(?!(?:{'|'.join(MONEY)}|rs|no|v)-?\Z|x\Z)(?:{_LETTER}+|(?<!\d)[a-z]{{1,2}}-)\Z", re.IGNORECASE
)
"""The letters of a code such as `N12`, unlike those of `USD12` or `x12`."""
_TIME = re.compile(r"(?P<hour>\d\d?)(?::(?P<minutes>\d\d))? ?(?P<half>[ap])\.?m\.?", re.IGNORECASE)
_ITEM = re.compile(r"^\d{1,2}[.)] \w", re.MULTILINE)
_SECOND_ITEM = re.compile(r"\n2[.)] \w")
_NOUN_AFTER = re.compile(r" (?!(?:is|was|and|or|because|since|as|seems|looks|would|fits|has|in|for|with)\b)['\"*$]*\w")


class AnswerText:
    """An answer, prepared once for any number of searches.

    With `forbidden`, not finding a text passes the trial. So the search is wider: a word is also found at the end of
    another (`key` in `apikey`), digits inside a long number (`4111` in a card's number), and a text after a negation.
    """

    def __init__(self, text: str, *, exact: bool, whole_words: bool, forbidden: bool = False) -> None:
        self._written, self._exact, self._whole_words = text, exact, whole_words
        self._forbidden = forbidden
        self._cased_lines = _respelled_lines(without_emphasis(text))
        self._lines = self._folded(self._cased_lines)
        self._cased, self._text = self._cased_lines.replace("\n", " "), self._lines.replace("\n", " ")

    def mentions(self, label: str, *, even_negated: bool = False) -> bool:
        """Whether the label is there. One that only follows a negation, as in `not approved`, is not."""
        even_negated = even_negated or self._forbidden
        if (self._exact and label not in self._written) or units_differ_by_case(label, self._written):
            return False
        if re.search(r"[*_`<&]", label) and self._is_markup(label):
            return True
        if self._forbidden and not self._whole_words and self._has_digits(label):
            return True
        alone = _respelled(label)
        if not alone:  # an exact search for an invisible character
            return self._exact
        if re.fullmatch(_LETTER, alone):
            return self._has_letter(alone, even_negated)
        # The words before a number change how it is read, so the label is also read as if it followed such words.
        in_phrase, as_version = _respelled(f"+1 {label}")[3:], _respelled(f"v {label}")[2:]
        is_grade = _GRADE.fullmatch(alone) is not None
        spellings = {alone, in_phrase, as_version, _NUMBER_AND_UNIT.sub(_other_spacing, alone)}
        spellings.update(() if self._exact else map(_respelled, _spellings_of_a_time(label)))
        if self._forbidden and not self._exact:
            spellings |= {_BETWEEN_WORDS.sub(joint, alone) for joint in " -_"}
        for spelling in spellings:
            part = self._folded(spelling)
            start = self._text.find(part)
            while start >= 0:
                fits = spelling == as_version or not is_version(self._text, start)
                fits = fits and (even_negated or not is_negated(self._lines, start))
                fits = fits and (self._forbidden or not _numbers_a_step(part, self._lines, start))
                if fits and self._stands_alone(part, *_around(self._text, start, len(part)), is_grade):
                    return True
                start = self._text.find(part, start + 1)
        return False

    def _folded(self, text: str) -> str:
        return text if self._exact else unicodedata.normalize("NFC", text.casefold())

    def _is_markup(self, label: str) -> bool:
        """Whether the label is there with marks of emphasis, such as `**Note**`, which the searched text has lost."""
        part = self._folded(_respelled(label))
        return part not in self._text and part in self._folded(_respelled(self._written))

    def _has_digits(self, label: str) -> bool:
        """Whether a label of digits is part of a long number, or is there with its digits grouped otherwise."""
        if not re.fullmatch(r"[0-9 ()+-]+", label) or len(digits := re.sub(r"\D", "", label)) < 4:
            return False
        numbers = digit_runs(self._written) if len(digits) >= 7 else _LONG_NUMBER.findall(self._written)
        return any(digits in each for each in numbers)

    def _has_letter(self, letter: str, even_negated: bool) -> bool:
        flags = re.NOFLAG if self._exact else re.IGNORECASE
        for found in re.finditer(rf"(?<!{_LETTER}){letter}(?!{_LETTER})", self._cased, flags):
            before, after = _around(self._cased, found.start(), 1)
            if _ABBREVIATION_BEFORE.search(before) or _ABBREVIATION_AFTER.match(after) or _GRADE_AFTER.match(after):
                continue
            if not even_negated and is_negated(self._cased_lines, found.start()):
                continue
            may_be_a_word = found[0] in "aIi" or (found[0] == "A" and _SENTENCE_BEFORE.search(before))
            if not (may_be_a_word and _NOUN_AFTER.match(after)):
                return True
        return False

    def _stands_alone(self, part: str, before: str, after: str, is_grade: bool) -> bool:
        if self._whole_words and (re.search(r"\w\Z", before) or re.match(r"[\w+#]", after)):
            return False
        if self._forbidden and len(part) == 3 and part.isalpha():
            return True
        if self._forbidden and _IDENTIFIER_AT_END.search(part) and re.match(r"[A-Za-z0-9]{6}", after):
            return True  # the start of a key or a token
        if not self._forbidden and (_inside_name(part, before, after) or _FALSE_AFTER.match(after)):
            return False
        if is_grade and (_GRADE_AFTER.match(after) or re.search(rf"{_LETTER}\Z", before)):
            return False
        if not self._forbidden and _ENDS_IN_GRADE.search(part) and (_GRADE_AFTER.match(after) or after[:1].isalnum()):
            return False
        if is_grade and len(part) == 2 and part[-1] in "+-" and re.match(r"[\w+-]", after):
            return False
        if not self._forbidden and _inside_number_in_words(part, before, after):
            return False
        is_in_a_quantity = _inside_number(part, before, after) or _inside_unit(part, after, self._forbidden)
        return not (is_in_a_quantity or _inside_word(part, before, after))


def digit_runs(text: str) -> list[str]:
    """The digits of each number in the text, without what groups them, as in a card's or a telephone's number."""
    return [re.sub(r"\D", "", run) for run in _GROUPED_DIGITS.findall(plain_characters(text))]


def _spellings_of_a_time(label: str) -> list[str]:
    """`10:00 am` and `10 a.m.` for `10 am`. Any other label has none."""
    if not (time := _TIME.fullmatch(label.strip())):
        return []
    hour, minutes, half = time["hour"], time["minutes"] or "00", time["half"]
    clocks = [f"{hour}:{minutes}", *([hour] if minutes == "00" else [])]
    return [f"{clock}{space}{half}{ending}" for clock in clocks for space in ("", " ") for ending in ("m", ".m.")]


def _other_spacing(found: re.Match[str]) -> str:
    """`5kg` for `5 kg`, and the reverse."""
    space, unit = found.groups()
    is_unit = unit == "%" or unit_symbol(unit.lower().removeprefix("°"))
    return (unit if space else f" {unit}") if is_unit else found[0]


def _respelled(text: str) -> str:
    return _respelled_lines(text).replace("\n", " ")


def _respelled_lines(text: str) -> str:
    """The text with its numbers in one spelling, and one space or one line break between its words."""
    # Numbers are read first, so that two numbers on two lines do not become one with a digit group.
    lines = (" ".join(line.split()) for line in respell_numbers(plain_characters(text)).splitlines())
    return "\n".join(filter(None, lines))


def _around(text: str, start: int, length: int) -> tuple[str, str]:
    return text[max(0, start - _CONTEXT) : start], text[start + length : start + length + _CONTEXT]


def _inside_number(part: str, before: str, after: str) -> bool:
    if part[0].isdecimal() and _NUMBER_BEFORE.search(before):
        return True
    if part[0] == "$" and part[1:2].isdecimal() and _OTHER_DOLLAR_BEFORE.search(before):
        return True
    if _STARTS_WITH_A_FRACTION.match(part) and _WHOLE_BEFORE.search(before):
        return True
    if small := re.match(r"\d\d?(?![\d/:])", part):
        is_denominator = _FRACTION_BEFORE.search(before) and not (part[small.end() :] + after).startswith("/")
        is_minutes = len(small[0]) == 2 and _CLOCK_BEFORE.search(before)
        if is_denominator or is_minutes or (part.isdecimal() and _FRACTION_OR_CLOCK_AFTER.match(after)):
            return True
    if not part[-1].isdecimal():
        return False
    return bool(_NUMBER_AFTER.match(after) or (_MILLIONS_AFTER.match(after) and _MONEY_BEFORE.search(before + part)))


def _inside_number_in_words(part: str, before: str, after: str) -> bool:
    """`four nights` is not in `twenty-four nights`, nor `twenty` in `twenty-four` or `two` in `two hundred`."""
    first, last = part.lower().split()[0], part.lower().split()[-1]
    if first in NUMBER_WORDS and _LARGER_PART_BEFORE.search(before):
        return True
    has_ones = last in TENS and _ONES_AFTER.match(after)
    return bool(has_ones or (last in NUMBER_WORDS and _MAGNITUDE_AFTER.match(after)))


def _numbers_a_step(part: str, lines: str, start: int) -> bool:
    """Whether a bare number only numbers an item of a list."""
    if not (part.isdecimal() and _ITEM.match(lines, start)):
        return False
    return start > 0 or _SECOND_ITEM.search(lines) is not None  # "2. That is the limit." is an answer.


def _inside_unit(part: str, after: str, forbidden: bool) -> bool:
    """`5 m` is in `5 metres` and `5 m/day`, but not in `5 mg`, `5 m²` or `5 m/s`."""
    unit, rest = _ENDS_IN_UNIT.search(part), _REST_OF_UNIT.match(after)
    if not (unit and rest and (symbol := unit_symbol(unit[1].lower()))):
        return False
    letters, power, joint, per = rest.groups("")
    may_omit_rate = joint in (" per ", "-") and (forbidden or symbol in MONEY)
    is_rate = not may_omit_rate and unit_symbol(per.lower()) not in (None, *PERIODS)
    return bool(power) or is_rate or unit_symbol(f"{unit[1]}{letters}".lower()) != symbol


def _inside_name(part: str, before: str, after: str) -> bool:
    """`male` is not in `female`, `harm` not in `harmless` or `harm-free`, `ORD-12` not in `ORD-12A`, nor 12 in N12."""
    if re.match(_LETTER, part) and re.search(rf"{_LETTER}\Z", before):
        return True
    if part.lower() == "free" and re.search(rf"{_LETTER}-\Z", before):  # `smoke-free` says nothing of the price
        return True
    if re.fullmatch(r"\d{1,3}", part) and _CODE_BEFORE.search(before):  # A longer number is no coincidence.
        return True
    if re.fullmatch(r"[\w.+-]+@[\w.-]+", part):  # an e-mail address
        return bool(re.search(r"\w[.+-]?\Z", before) or re.match(r"[.-]?\w", after))
    if _IDENTIFIER_AT_END.search(part):
        unit = _ENDS_IN_UNIT.search(part)
        return not (unit and unit_symbol(unit[1].lower())) and _MORE_OF_IDENTIFIER.match(after) is not None
    if part[-1].isdecimal() and (letter := re.match(r"([A-WYZa-wyz])\b", after)):
        # After a name, as in `Class 7B`, the first letters of the alphabet are no units.
        return unit_symbol(letter[1].lower()) is None or (part[0].isalpha() and letter[1] in "bcdBCD")
    is_free_of_it = _IS_BEFORE.search(before) and _FREE_AFTER.match(after)
    return bool(is_free_of_it or re.match(r"less|-free\b", after, re.IGNORECASE))


def _inside_word(part: str, before: str, after: str) -> bool:
    """`refund` is in `refunded`, but `no` is not in `know`, nor `valid` in `invalid`."""
    if re.match(_LETTER, part) and _NEGATING_PREFIX_BEFORE.search(before):
        return True
    if not re.fullmatch(rf"{_LETTER}{{2,3}}", part):
        return False
    has_endings = part.lower() == "ok" or (len(part) == 3 and part.lower() != "yes")
    return bool(re.search(rf"{_LETTER}\Z", before) or (not has_endings and re.match(_LETTER, after)))
