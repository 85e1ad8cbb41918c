"""Finds the final number in a reply."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

from eval_assets.graders.extraction.closing_remarks import (
    CONCLUDES,
    COURTESY,
    TOTAL,
    is_closing_remark,
    is_on_the_question,
)
from eval_assets.graders.extraction.reader import Extracted, NoAnswer, Reader, blank
from eval_assets.graders.rag.passages import LOCATOR
from eval_assets.graders.units import unit_symbol
from eval_assets.support.numerals import (
    CURRENCY_SIGNS,
    NUMBER_WORDS,
    SMALL_NUMBERS,
    TENS,
    formatted_number,
    is_negative_by_brackets,
    number,
)

_MAGNITUDES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_MAGNITUDES |= {"lakh": 10**5, "crore": 10**7}
_UNDER_100 = rf"(?:{'|'.join(TENS)})(?:[ -](?:{'|'.join(SMALL_NUMBERS[1:10])})\b)?|{'|'.join(SMALL_NUMBERS)}"
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6, "seventh": 7, "eighth": 8}
_PARTS |= {"ninth": 9, "tenth": 10, "hundredth": 100}
_PART = rf"(?:{'|'.join(_PARTS)})"
_FRACTION_SIGN = "[¼-¾⅐-⅞]"
_SHORT_MAGNITUDES = {"k": "thousand", "m": "million", "mm": "million", "mn": "million", "b": "billion", "bn": "billion"}

_NUMBER = re.compile(
    rf"""(?P<sign>(?<![\w%)-])-|\b(?:minus|negative)\ (?<!\d\ minus\ ))?
    (?:(?P<currency>[{CURRENCY_SIGNS}])\ ?(?P<inner_sign>-)?)?
    (?:
        (?P<joined>(?<![\d.])\d+(?::\d\d)+|\d{{4}}-\d\d-\d\d|\d+/\d+/\d+)
      | (?:(?P<whole>\d{{1,9}})\ ?)?\\[dt]?frac\{{(?P<top>-?\d{{1,15}})\}}\{{(?P<bottom>[1-9]\d{{0,14}})\}}
      | (?<![\d.])(?:(?P<whole_2>\d{{1,9}})\ )?(?P<top_2>\d{{1,15}})/(?P<bottom_2>[1-9]\d{{0,14}})(?!\.?\d)
      | (?<![A-Za-z\d^])(?<![A-Za-z]-)(?<!\^\{{)
        (?P<digits>\d{{1,3}}(?:(?:\ |\\,|\{{,\}}|,\\!)\d{{3}}(?!\d))+(?:\.\d+)?|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)
        (?:(?:e|\ ?(?:[x×*]|\\times)\ ?10\^\{{?)(?P<exponent>[+-]?\d{{1,2}})\b\}}?)?
      | \b(?:(?P<hundreds>{_UNDER_100})\ hundred\ (?:and\ )?)?(?P<words>{_UNDER_100})\b
        (?!-(?:first|second)|(?<=ty)-{_PART}\b)
        (?:(?:(?<=\bone)|(?=[ -]\w+s\b))[ -](?P<part>{_PART})s?\b)?
      | (?P<only_fraction>{_FRACTION_SIGN})
    )(?:
        \ and\ (?P<added>an?|{_UNDER_100})[ -](?P<added_part>{_PART})s?\b
      | \ ?(?P<added_fraction>{_FRACTION_SIGN})
      | (?P<power>\^-?\d{{1,2}}(?!\.?\d)|\^\{{-?\d{{1,2}}\}}|⁻?[⁰¹²³⁴-⁹]{{1,2}})
    )?(?:\ (?P<magnitude>{"|".join(_MAGNITUDES)})\b|(?P<short>(?(currency)(?:k|m[mn]?|bn?)|(?-i:[kKM]|bn)))\b)?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_LISTED_WITH = re.compile(r"%? ?(?:[,;/?-]|,? ?(?:and|to))? *", re.IGNORECASE)
_OPERATOR = re.compile(r"[\s)]*(?:[+*×÷/-]|x|\\times|\\cdot|\\div)[\s(]*")
_EQUALS = re.compile(r"=|≈|\\approx")
_SUBORDINATE = re.compile(
    r"(?<!and )(?<!but )\b(?:because|since)\b|"
    r", (?:(?:up|down|reduced) from|compared (?:to|with)|(?:in|ex)cluding|(?:of which|which includes)|saving)\b"
)
"""Opens the part of a sentence that gives a reason, a comparison or a detail, after its answer."""
_STEP = re.compile(r"^\d{1,2}[.)] +\w|(?<=Step )\d", re.MULTILINE)
_ASIDE = re.compile(r"\([^()]*\)")
_NOT_THE_ANSWER = re.compile(
    r"\W{0,20}(?:confidence|note|check|verification|p\.?s|let me know|(?:i )?hope)\b", re.IGNORECASE
)
_CONDITION = re.compile(r"\b(?:for|in|after|over|on|at|per|from|with|of|across|among|during) (?:the |all )?\Z")
_UNIT = re.compile(r" ?(%|[A-Za-z]+)")
_BETWEEN_PARTS = re.compile(r" ?([A-Za-z]+)\.?(?:,| and)? ?")
_SMALLER_UNIT = {"yr": "mo", "wk": "d", "d": "h", "h": "min", "min": "s", "ft": "in", "lb": "oz", "kg": "g", "m": "cm"}
"""The pairs of units in which one quantity is written, such as `5 ft 11 in`."""
_BOUND = re.compile(
    r"(?:\b(?:less|more|fewer|greater|higher|lower|larger|smaller|bigger) than|<|(?<=[\w:] )>|[≠≤≥]|"
    r"(?:\A|\b(?:is|are|was|be)|:) *(?:just |well )?(?:over|under|above|below)) *\Z",
    re.IGNORECASE,
)
_DENIED = re.compile(
    r"(?:n't|\b(?:not|cannot|never|no longer|unable to|not able to|failed to)) "
    r"(?!exceed|until|before|after|over|by|for|only|just|forget|counting|including)[a-z]+ "
    rf"(?:(?:you|your|me|the|those|these|all|got) ){{0,2}}[{CURRENCY_SIGNS}]?\Z",
    re.IGNORECASE,
)
"""The words before the number in `You don't have 5 lessons` or `I couldn't book your 2 lessons`."""
_ASKS_WHAT_IS_NOT = re.compile(
    r"n['’]t\b|\b(?:not|cannot|never|no|fail\w*|miss\w*|without|un(?!it|til|der)\w+)\b", re.I
)
_OPEN_END = re.compile(r" or (?:more|less|fewer)\b")
_SYMBOL = r"(?:\\(?:pi|sqrt|ln|log|sin|cos|tan)(?![a-z])|[π√]|\b(?:pi|sqrt)\b)"
_FORMULA_BEFORE = re.compile(rf"(?:(?:{_SYMBOL}|square root of)[ ({{}}/]*|\d ?[+×÷] ?|\^[-({{]+|\w point )\Z")
_FORMULA_AFTER = re.compile(
    rf"[ *×}}{{/]*{_SYMBOL}|pi\b|\^(?!\{{?(?:\\circ|o\b|th|st|nd|rd| ))|"
    rf" ?(?:[+*×÷]|\\times|\\cdot) ?(?:\d|[a-z]\b(?! [a-z]))| point (?:{_UNDER_100})\b"
)
_PRONOUN = re.compile(
    r"(?:(?<=\bno )|(?<=\bthe )|(?<=this )|(?<=that )|(?<=which )|(?<=\bany ))one\b|one (?:moment|of)\b", re.IGNORECASE
)
_CITATION = re.compile(
    r"(?:\[(?:\^|[a-z]+[ :_-]*)?\d{1,3}(?:[,-] ?\d{1,3})*\](?:,? ?(?=\[))?)+|【[^】\n]{1,100}】", re.IGNORECASE
)
_BEFORE_A_VALUE = re.compile(r"(?:\A|[\[=:]|\bis)\s*\Z")
_PLACE = re.compile(rf"(?<!\w)(?:{LOCATOR}|(?:passage|document|doc|source|article) \d+)", re.IGNORECASE)
_BROKEN_TOTAL = re.compile(
    rf"\b(?i:(?:total|answer|result)(?: (?:is|due|cost|price|amount|comes to)){{0,2}}):? *[{CURRENCY_SIGNS}]?"
    rf"(?:(?:NaN|nan|undefined|null|None)\b(?! [a-z])|\{{+ *[a-z_.]+ *\}})"
)
"""What a template or a failed sum leaves in place of the number."""
_BLANK_LINE = re.compile(r"\n[ -]*\n")
_MOST_DIGITS = 100


def written_number(label: str) -> str | None:
    """The number that a label is or announces, as `NumberReader` spells it. None if it has none, or several."""
    if plain := number(label.strip()) or formatted_number(label.strip()):
        return plain
    try:
        return NumberReader(label, "").answer().value
    except NoAnswer:
        return None


class NumberReader(Reader):
    noun = "number"

    def __init__(self, reply: str, question: str) -> None:
        super().__init__(reply)
        self._question = question
        self.text = _PLACE.sub(self._blank_place, _CITATION.sub(self._blank_citation, self.text))
        self._has_digits = re.search(r"[0-9]", self.text) is not None

    def answer(self) -> Extracted:
        chosen = super().answer()
        if _BROKEN_TOTAL.search(self.text) and not self.is_announced(chosen.start):
            raise NoAnswer("the answer's total is no number")
        if self._is_bound(chosen) or _OPEN_END.match(self.text, chosen.end):
            raise NoAnswer(f"the answer gives {chosen.value} only as a bound")
        is_denied = _DENIED.search(self.text, max(0, chosen.start - 50), chosen.start)
        if is_denied and not _ASKS_WHAT_IS_NOT.search(self._question):
            raise NoAnswer(f"the answer denies {chosen.value}")
        is_inside_formula = _FORMULA_BEFORE.search(self.text, max(0, chosen.start - 20), chosen.start)
        if is_inside_formula or _FORMULA_AFTER.match(self.text, chosen.end):
            raise NoAnswer(f"the answer gives {chosen.value} only as a part of an expression")
        return chosen

    def _blank_citation(self, found: re.Match[str]) -> str:
        """The brackets in "the answer is [18]" cite nothing."""
        is_value = _BEFORE_A_VALUE.search(self.text, max(0, found.start() - 10), found.start())
        opens_a_sentence = re.compile(r" +[A-Za-z$\d]").match(self.text, found.end())
        return found[0] if is_value and not opens_a_sentence else blank(found)

    def _blank_place(self, found: re.Match[str]) -> str:
        """A place such as "page 12" is the answer only to a question about pages, or where it is announced."""
        is_asked_for = found[0].split()[0].lower().removesuffix("s") in self._question.lower()
        return found[0] if is_asked_for or self.is_announced(found.start()) else blank(found)

    def _is_bound(self, mention: Extracted) -> bool:
        return _BOUND.search(self.text, max(0, mention.start - 25), mention.start) is not None

    def mentions(self, start: int, end: int) -> list[Extracted]:
        found = [each for each in _NUMBER.finditer(self.text, start, end) if not _STEP.match(self.text, each.start())]
        found = [each for each in found if not _PRONOUN.match(self.text, each.start()) or each["part"]]
        # "One" is seldom the answer of a sentence that also has digits.
        found = [each for each in found if not each["words"]] or found
        return self._with_parts_joined([Extracted(self._value(each), *each.span()) for each in found])

    def _with_parts_joined(self, found: list[Extracted]) -> list[Extracted]:
        """`2 hours 30 minutes` is one mention, `2 h 30 min`, which is neither 2 nor 30."""
        joined = found[:1]
        for larger, smaller in pairwise(found):
            is_adjacent = _BETWEEN_PARTS.fullmatch(self.text, larger.end, smaller.start)
            unit = self._unit(larger) if is_adjacent else None
            if unit in _SMALLER_UNIT and _SMALLER_UNIT[unit] == self._unit(smaller):
                so_far = joined[-1].value.removesuffix(f" {unit}")
                value = f"{so_far} {unit} {smaller.value} {_SMALLER_UNIT[unit]}"
                joined[-1] = Extracted(value, joined[-1].start, smaller.end)
            else:
                joined.append(smaller)
        return joined

    def announced(self, start: int, end: int) -> Extracted | None:
        if not (found := self.candidates(start, end)):
            return None
        first = found[0]
        opens_a_sum = len(found) > 1 and _OPERATOR.fullmatch(self.text, first.end, found[1].start)
        if opens_a_sum or self.text.startswith(" + ", first.end):  # as in "120 + VAT = 144"
            return self._result_of_sum(found, start, end) or first
        # "The answer is 18 eggs in 7 days" starts with its number, and "Answer: in 7 days she gets 18" is a sentence.
        starts_with_it = len(self.text[start : first.start].split()) <= 1 and not self._is_condition(first)
        return first if starts_with_it else self._of_sentence(found, start, end)

    def concluded(self, start: int) -> Extracted | None:
        """Closing remarks are passed over if they follow a total, or if a courtesy or a blank line sets them apart."""
        last, first_remark = None, 0
        for sentence, chosen in self._statements_from_the_end(start):
            between = self.text[chosen.end : first_remark]
            is_set_apart = _BLANK_LINE.search(between) or COURTESY.search(between)
            if last and (TOTAL.search(sentence) or (is_set_apart and is_on_the_question(sentence, self._question))):
                return chosen
            last, first_remark = last or chosen, chosen.start
            if not is_closing_remark(sentence, self._question):
                break
        return last

    def _statements_from_the_end(self, start: int) -> Iterator[tuple[str, Extracted]]:
        """Each sentence that could give the answer, with its number."""
        for begin, end in reversed(self.sentences(start)):
            if _NOT_THE_ANSWER.match(self.text, begin) or not (found := self.candidates(begin, end)):
                continue
            chosen = self._of_sentence(found, begin, end)
            # After a sum in digits, "so she has eighteen" concludes it, and "these two steps" does not.
            in_words = self.text[chosen.start : chosen.end].replace("-", "").replace(" ", "").isalpha()
            if not (in_words and self._has_digits) or CONCLUDES.match(self.text, begin):
                yield self.text[begin:end], chosen

    def joins(self, between: str) -> bool:
        return _LISTED_WITH.fullmatch(between) is not None or super().joins(between)

    def are_compatible(self, one: Extracted, other: Extracted) -> bool:
        """Such as "90 minutes, or 1.5 hours", "0.25, or 25%", "42, and 3 boxes remain" or "in 2020, 42 came"."""
        between = self.text[one.end : other.start]
        opens_a_clause = between in (", and ", " - ") or (between == ", " and self._is_condition(one))
        if opens_a_clause and re.match(r" [a-z]", self.text[other.end : other.end + 2]):
            return True
        units = [self._unit(each) for each in (one, other)]
        return units[0] != units[1] and (all(units) or "%" in units)

    def _unit(self, mention: Extracted) -> str | None:
        if self.text[mention.start] == "$":
            return "usd"
        word = _UNIT.match(self.text, mention.end)
        return word and ("%" if word[1] == "%" else unit_symbol(word[1].lower()))

    def _of_sentence(self, found: list[Extracted], start: int, end: int) -> Extracted:
        """The number that a sentence is about: the one in bold, a sum's result, or the last that is not a given."""
        bold = [span.span() for span in re.compile(r"\*\*[^*]+\*\*").finditer(self.reply, max(0, start - 2), end + 2)]
        asides = [span.span() for span in _ASIDE.finditer(self.text, start, end)]
        subordinate = _SUBORDINATE.search(self.text, start, end)
        given = {self._value(each) for each in _NUMBER.finditer(self._question)}
        in_bold, in_aside = ({at for span in spans for at in range(*span)} for spans in (bold, asides))
        for preferred in (
            lambda each: each.start in in_bold,
            lambda each: each.start not in in_aside,
            lambda each: not self._is_bound(each),
            lambda each: not subordinate or each.start < subordinate.start(),
        ):
            found = list(filter(preferred, found)) or found
        if result := self._result_of_sum(found, start, end):
            return result
        found = [each for each in found if not (each.value in given and self._is_condition(each))] or found
        return ([each for each in found if each.value not in given] or found)[-1]

    def _result_of_sum(self, found: list[Extracted], start: int, end: int) -> Extracted | None:
        signs = [sign.end() for sign in _EQUALS.finditer(self.text, start, min(end, found[-1].start))]
        return next(each for each in found if each.start >= signs[-1]) if signs else None

    def _is_condition(self, mention: Extracted) -> bool:
        return _CONDITION.search(self.text[max(0, mention.start - 12) : mention.start].lower()) is not None

    def _value(self, found: re.Match[str]) -> str:
        digits = re.sub(r"[ \\!{}]|(?<=\\),|,(?=[}\\])", "", found["digits"] or "")
        if top := found["top"] or found["top_2"]:
            value = int(found["whole"] or found["whole_2"] or 0) + Fraction(
                int(top), int(found["bottom"] or found["bottom_2"])
            )
        elif found["words"]:
            value = Fraction(100 * _in_words(found["hundreds"] or "zero") + _in_words(found["words"]))
            if (part := (found["part"] or "").lower()) and not (part == "quarter" and "quarters" in self._question):
                value /= _PARTS[part]
        elif found["only_fraction"]:
            value = _of_sign(found["only_fraction"])
        elif (plain := number(digits) or formatted_number(digits) or digits).isdecimal() or number(plain):
            if len(plain) > _MOST_DIGITS:
                return plain
            value = Fraction(plain) * Fraction(10) ** int(found["exponent"] or 0)
        else:
            return found[0]  # a time, a date or a version
        value = _with_ending(value, found)
        magnitude = _SHORT_MAGNITUDES.get((found["short"] or "").lower()) or (found["magnitude"] or "").lower()
        if found["short"] == "M" and not found["currency"] and re.search(r"(?i)\bmol|concentration", self._question):
            magnitude = ""
        if self.text.startswith(" dozen", found.end()) and "dozen" not in self._question.lower():
            value *= 12
        if magnitude and f"in {magnitude}s" not in self._question.lower():
            value *= _MAGNITUDES[magnitude]
        is_negative = found["sign"] or found["inner_sign"] or is_negative_by_brackets(found.string, *found.span())
        return _spelled(-value if is_negative else value)


def _with_ending(value: Fraction, found: re.Match[str]) -> Fraction:
    """The value with the fraction or the power that follows it: `2 and a half`, `2½` or `2^10`."""
    if count := (found["added"] or "").lower():
        return value + Fraction(1 if count in ("a", "an") else _in_words(count), _PARTS[found["added_part"].lower()])
    if found["added_fraction"]:
        return value + _of_sign(found["added_fraction"])
    if found["power"] and value and len(str(value)) < 20:
        return value ** int(unicodedata.normalize("NFKC", found["power"]).replace("−", "-").strip("^{}"))
    return value


def _of_sign(sign: str) -> Fraction:
    return Fraction(unicodedata.numeric(sign)).limit_denominator(10)


def _in_words(words: str) -> int:
    return sum(NUMBER_WORDS[word] for word in re.split("[ -]", words.lower()))


def _spelled(value: Fraction) -> str:
    """As a decimal, or as a fraction such as 1/3 where the decimal would not end."""
    decimal = Decimal(value.numerator) / value.denominator
    return format(decimal, "f") if value.denominator > 1 and decimal == value else str(value)
