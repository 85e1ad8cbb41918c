"""Tells a typing slip from a change of meaning, for `fuzzy_match`."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import permutations

from eval_assets.graders.mentions import NEGATING_PREFIXES
from eval_assets.graders.units import MAGNITUDES, unit_symbol
from eval_assets.graders.word_order import Phrase, phrases_of, swaps_roles
from eval_assets.support.equality import normalised
from eval_assets.support.numerals import CURRENCY_SIGNS, MINUS, respell_numbers

_NUMBER = re.compile(rf"({MINUS}?\d+(?:[.,]\d+)*)(?:[ °-]{{0,2}}([^\W\d_]+))?")
_SYMBOL = re.compile(
    rf"(?:\b[a-z]{{1,2}})?\$|[{CURRENCY_SIGNS}%‰<>≠±×÷^²³¼-¾✓✔✗✘✅❌👍👎]|!?=|(?<=\d) ?[+*/] ?(?=\d)|"
    r"(?<=\w)[+#]+(?!\w)|(?<=(?<!\*)\b[a-z])\*(?![\w*])|(?:(?<=\b\w)|(?<=\b\w\w)|(?<=\b\w\w\w))-(?![\w-])"
)
_NEGATION = re.compile(r"\b(?:no|not|never|cannot|(?:do|does|did|is|was|ca|wo)nt)\b|n't\b|[不没未非無无]")
_WORD = re.compile(r"[^\W\d_]+")
_PREFIX_OF_NUMBER = re.compile(r"\b[A-Z]{1,6}(?=-?\d)")
_CODE = re.compile(rf"\b[A-Z]{{2,4}}\b|{_PREFIX_OF_NUMBER.pattern}")
_ROMAN = re.compile(r"x{0,3}(?:ix|iv|v?i{0,3})")
_SPELLINGS = {"≤": "<=", "≥": ">=", "a.m": "am", "p.m": "pm"}

_FILLERS = frozenset(_WORD.findall("a an the my your our their its this that of for is are was were be has have and"))
"""Words that may stand in for one another."""
_DECISIVE = frozenset(
    _WORD.findall("""
    zero one two three four five six seven eight nine ten eleven twelve twenty thirty forty fifty sixty seventy eighty
    ninety fourth fifth sixth seventh eighth ninth tenth half twice minus plus negative none nothing neither nor without
    except unless free non un anti more less least most over under above below before after
    mr mrs ms miss nicht kein keine pas nunca niet não
    """)
).union(MAGNITUDES)
"""Words that change the meaning by being there, and that are never slips for one another."""
_OPPOSITE_STARTS = [
    *(("", prefix) for prefix in (*NEGATING_PREFIXES, "fe", "bi", "semi")),
    *permutations(("in", "im", "ex", "de", "out", "en", "dis", "e", "a"), 2),
    *(("hyper", "hypo"), ("inter", "intra"), ("micro", "macro"), ("min", "max"), ("pre", "post"), ("h", "f")),
]
_ENDING = re.compile(r"(?<=...)(?:ies|ied|e?[sd]|e|y|ing)\Z")
_VARIABLE_LETTERS = re.compile(
    r"(?<=..o)u(?=r)|(?<=[iy])[sz](?=e|at|\Z)|(?<=en)[sc]\Z|(?<=[tb])e(?=r\Z)|[ao](?=e[^s])|(?<=gr)[ae]\Z|(?<=dg)e"
    r"|(?<=[aeiou])h(?![aeiouy])"
)
"""Those in which British and American spelling differ, and the silent h of a name such as John."""
_MOST_PAIRS = 250_000
"""Words are compared pair by pair, and two texts with more pairs of differing words than this are not alike."""


@dataclass(frozen=True, slots=True)
class ParsedText:
    """A text, taken apart for comparison."""

    text: str
    """Without the punctuation around its words."""
    words: Counter[str]
    numbers: list[tuple[str, str]]
    """Each with the word that follows it."""
    symbols: list[str]
    codes: set[str]
    """Its abbreviations in capitals and the letters before its numbers, such as `CIF` and `MSKU1234567`."""
    negations: int
    phrases: list[Phrase]

    @classmethod
    def of(cls, written: str) -> "ParsedText":
        text = respell_numbers(normalised(written))
        for spelling, plain in _SPELLINGS.items():
            text = text.replace(spelling, plain)
        return cls(
            text=" ".join(word.lstrip("\"'(¿¡").rstrip("\"'),;:.!?") or word for word in text.split()),
            words=Counter(_WORD.findall(text.replace("'", ""))),
            numbers=_NUMBER.findall(text),
            symbols=[symbol.strip() for symbol in _SYMBOL.findall(text)],
            codes={each.casefold() for each in (_PREFIX_OF_NUMBER if written.isupper() else _CODE).findall(written)},
            negations=len(_NEGATION.findall(text)),
            phrases=phrases_of(text),
        )


def change_of_meaning(answer: ParsedText, label: ParsedText, word_likeness: float | None) -> str | None:
    """What sets the two apart by more than slips, if anything does.

    Two words that are `word_likeness` alike count as a slip, however many edits lie between them.
    """
    if [number for number, _ in answer.numbers] != [number for number, _ in label.numbers]:
        return "a number differs"
    if answer.negations != label.negations:
        return "a negation differs"
    if answer.symbols != label.symbols:
        return "a currency, sign or operator differs"
    if any(_units_differ(one, other) for (_, one), (_, other) in zip(answer.numbers, label.numbers, strict=True)):
        return "a unit differs"
    given, wanted = list(answer.words - label.words), list(label.words - answer.words)
    if len(given) * len(wanted) > _MOST_PAIRS:
        return "too many words differ"
    if any(_are_opposites(one, other) for one in given for other in wanted):
        return "a word has become its opposite"
    slips = [(one, other) for one in given for other in wanted if _is_slip(one, other, word_likeness)]
    if any(other in label.codes and (one in answer.codes or len(one) == len(other)) for one, other in slips):
        return "a code differs"
    if swaps_roles(answer.phrases, label.phrases, dict(slips)):
        return "two words have swapped roles"
    if "".join(given) == "".join(wanted):  # only spaces or hyphens have moved
        return None
    added = _unexplained(set(given) - {one for one, _ in slips}, label)
    dropped = _unexplained(set(wanted) - {other for _, other in slips}, answer)
    replaced = (added and dropped) and (added | dropped) - _FILLERS
    is_choice = all(any(len(word) == 1 for word in words) for words in (added, dropped))
    if (replaced and ((added - _FILLERS and dropped - _FILLERS) or is_choice)) or (added | dropped) & _DECISIVE:
        return "a word differs by more than a slip"
    return None


def _units_differ(one: str, other: str) -> bool:
    """Whether the words that follow the same number in the two texts are different units. Either may be empty."""
    if one == other:
        return False
    # After a number, "in" is more often a preposition than an inch.
    symbols = [None if word == "in" and "" in (one, other) else unit_symbol(word) for word in (one, other)]
    if all(symbols):
        return symbols[0] != symbols[1]
    is_short = max(len(one), len(other)) <= 3
    return any(symbols) and (is_short or not _is_slip(one, other, None))


def _are_opposites(one: str, other: str) -> bool:
    if {one, other} == {"on", "off"}:
        return True
    for first, second in ((one, other), (other, one)):
        if first.endswith("less") and second in (first[:-4], f"{first[:-4]}ful"):
            return True
        for start, opposite in _OPPOSITE_STARTS:
            if first.startswith(start) and second.startswith(opposite):
                stem, other_stem = first[len(start) :], second[len(opposite) :]
                # `pproved` has only lost a letter, while `atypical` is the opposite of `typical`.
                if len(stem) >= 4 and stem == other_stem and not (opposite == "a" and stem[0] == stem[1]):
                    return True
                if not start and len(opposite) > 1 and len(stem) >= 6 and _edits(stem, other_stem) < _edits(one, other):
                    return _edits(stem, other_stem) <= 1
    return False


def _is_slip(one: str, other: str, word_likeness: float | None) -> bool:
    from rapidfuzz.fuzz import ratio

    short, long = sorted((one, other), key=len)
    if (symbol := unit_symbol(one)) and unit_symbol(other):
        return symbol == unit_symbol(other)
    if len(short) < 2 or len(long) < 3 or {one, other} <= _DECISIVE or all(map(_ROMAN.fullmatch, (one, other))):
        return False
    if word_likeness is not None and ratio(one, other) >= 100 * word_likeness:
        return True
    # A decisive word is never abbreviated: `with` is not short for `without`, nor `for` for `forty`.
    if _is_abbreviation(short, long) and not {one, other} & _DECISIVE:
        return True
    allowed = 1 if len(short) < 8 else max(2, len(short) // 6)
    is_close = min(_edits(one, other), _edits(_skeleton(one), _skeleton(other))) <= allowed
    return is_close and not _are_two_words(one, other)


def _are_two_words(one: str, other: str) -> bool:
    """Whether both are in the dictionary, like `shirt` and `skirt`, and are no forms or spellings of one word."""
    stems = {_VARIABLE_LETTERS.sub("", _ENDING.sub("", _skeleton(word))) for word in (one, other)}
    return len(stems) > 1 and one in _dictionary() and other in _dictionary()


@cache
def _dictionary() -> frozenset[str]:
    from spellchecker import SpellChecker

    return frozenset(SpellChecker(language="en").word_frequency.keys())


def _is_abbreviation(short: str, long: str) -> bool:
    """Whether `short` is the first letter of `long` and a few more in their order, as `ltd` is of `limited`."""
    letters = iter(long)
    return len(short) <= min(4, len(long) - 2) and short[0] == long[0] and all(each in letters for each in short)


def _unexplained(words: set[str], other: ParsedText) -> set[str]:
    """Without the words that the other text has too, but joined to a neighbour or split in two."""
    joined = re.sub(r"[ -]", "", other.text)
    return {word for word in words if len(word) < 4 or word in _DECISIVE or word not in joined}


def _skeleton(word: str) -> str:
    """Without accents and doubled letters, where people slip most."""
    letters = "".join(letter for letter in unicodedata.normalize("NFD", word) if not unicodedata.combining(letter))
    return re.sub(r"(.)\1", r"\1", letters)


def _edits(one: str, other: str) -> int:
    from rapidfuzz.distance import OSA

    return OSA.distance(one, other)
