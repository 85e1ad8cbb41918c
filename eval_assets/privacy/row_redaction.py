"""Redacts one row: first learns every personal value in it, then replaces each wherever and however it is spelt."""

# ruff: noqa: SIM905 (a list of words reads best as words)

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import pairwise

from eval_assets.model import Json
from eval_assets.privacy.personal_data import PersonalSpan, find
from eval_assets.privacy.pseudonyms import Pseudonyms

# Thai, Japanese, Chinese and Korean put no space after a name, so each of their characters counts as a word.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"(?=\w)[{_UNSPACED}]|(?:[^\W_{_UNSPACED}][\u0300-\u036f]*)+")
_LONGEST_PHRASE = 12
_NOT_A_NAME = frozenset("mr mrs ms miss dr prof jr sr de del der di da du la le van von bin al the and of".split())
_ALSO_A_WORD = frozenset(
    "account accounts admin an april art august best bill billing black brown can case chase cook customer day do "
    "faith general grace grant green guest he help hope hr info it joy june king legal long love low mark max may my "
    "name new no other page park pay price rich rose sales security service short so support team test to user white "
    "will you young".split()
)


class _Bare(dict[int, str | None]):
    """For str.translate: keeps letters and digits, one for one, without their case, accent or width."""

    def __missing__(self, code: int) -> str | None:
        character = chr(code)
        base = unicodedata.normalize("NFKD", character)[0] if code < 0x2000 or code > 0xFF00 else character
        self[code] = base.lower()[0] if character.isalnum() else None
        return self[code]


_BARE = _Bare()


def _bare(text: str) -> str:
    return text.translate(_BARE)


def _with_layout_of(new: str, layout: str) -> str:
    """The characters of `new` with the spacing, punctuation and letter case of `layout`."""
    parts, used = [], 0
    for old in layout:
        if old.isalnum():
            parts.append(new[used : used + 1].upper() if old.isupper() else new[used : used + 1])
            used += 1
        elif used <= len(new):
            parts.append("" if unicodedata.category(old).startswith("M") else old)
    return "".join(parts) + new[used:]


def _as_digits(value: Json) -> str | None:
    whole = type(value) is int or (isinstance(value, float) and value.is_integer())
    return str(int(value)) if whole and abs(value) < 10**30 else None


class RowRedaction:
    """Call `search` on each part of the row, then `choose_pseudonyms`, then `replaced` on each part."""

    def __init__(self, key: bytes) -> None:
        self.pseudonyms = Pseudonyms(key)
        self._found: dict[str, list[PersonalSpan]] = {}
        self._pseudonym_of: dict[str, str] = {}
        """The pseudonym for each bare value."""
        self._sought: dict[str, int | None] = {}
        """The bare values to replace wherever they occur, with the number of words that they must have there."""
        self._name_parts: set[str] = set()
        self._whole_fields: set[str] = set()
        self._sorted: list[str] = []

    def search(self, value: Json, cue: str = "") -> None:
        if isinstance(value, dict):
            for key, each in value.items():
                self.search(key)
                words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", str(key)[-60:])
                self.search(each, f"{cue[-30:]} {words}" if words.lower() in ("number", "no", "value") else words)
        elif isinstance(value, list):
            for each in value:
                self.search(each, cue)
        elif (text := value if isinstance(value, str) else _as_digits(value)) and (found := find(text, cue)):
            # The same text may have been searched under another field's name, with other finds. Keep both, without
            # overlaps.
            kept: list[PersonalSpan] = []
            for each in sorted([*self._found.get(text, []), *found], key=lambda each: (each.start, -each.end)):
                if not kept or each.start >= kept[-1].end:
                    kept.append(each)
            self._found[text] = kept

    def choose_pseudonyms(self, declared: Iterable[str] = ()) -> None:
        """Choose the pseudonyms for what was found so far, and for the values that are declared personal."""
        declared = list(declared)
        for value in declared:
            self.search(value, "phone" if re.fullmatch(r"[0-9 ()+.-]{10,20}", value) else "")
        finds = [(found, text[found.start : found.end]) for text, each in self._found.items() for found in each]
        for found, text in sorted(finds, key=lambda pair: pair[0].guessed):  # a stated country beats a guess
            self._learn(found, text)
        for value in declared:
            edges = [0, *(edge for found in self._found.get(value, []) for edge in found[:2]), len(value)]
            for start, end in zip(edges[::2], edges[1::2], strict=True):
                if len(edges) == 2 or any(map(str.isalpha, value[start:end])):
                    self._declare(value[start:end])
        for new in list(self._pseudonym_of.values()):
            self._pseudonym_of.setdefault(new, new)
        self._sorted = sorted(self._sought)

    def _learn(self, found: PersonalSpan, text: str) -> None:
        """Choose the pseudonym for one value that was found, and decide whether to look for it elsewhere in the row."""
        if (old := _spelling(found, text)) in self._pseudonym_of:
            return
        if found.kind == "email":
            self._pseudonym_of[old] = self.pseudonyms.email(old)
        elif found.kind == "phone":
            new = self.pseudonyms.phone(old, found.country)
            for prefix in ("", "0", *([str(found.country), f"00{found.country}"] if found.country else [])):
                self._seek(prefix + old, prefix + new)
        elif found.kind == "secret":
            self._pseudonym_of[old] = self.pseudonyms.text(old)
            if len(old) >= 12 or (len(old) >= 6 and not old.isalpha()):  # a PIN of 1000 is not the amount 1000
                self._sought[old] = None
        else:
            self._seek(old, getattr(self.pseudonyms, found.kind)(old))

    def _seek(self, old: str, new: str, words: int | None = None) -> None:
        self._pseudonym_of.setdefault(old, new)
        self._sought.setdefault(old, words)

    def _declare(self, value: str) -> None:
        """Choose the pseudonym for a value from a `personal` column, by its shape: a date, an id, a name or a
        phrase."""
        words = [_bare(word) for word in _WORD.findall(value)]
        whole = "".join(words)
        # A value this short is replaced only where it fills a whole field: not every 7 is the customer's.
        if len(whole) < (4 if whole.isdigit() else 2):
            self._pseudonym_of.setdefault(whole, self.pseudonyms.text(whole))
            self._whole_fields.add(value)
        elif day := _iso_date(value):
            for old, new in zip(_date_spellings(day), _date_spellings(self.pseudonyms.day(day)), strict=True):
                self._seek(old, new)
        elif len(words) == 1 and not whole.isalpha():
            self._seek(whole, self.pseudonyms.text(whole), None if len(whole) >= 6 else 1)
        elif len(words) <= 6 and whole.isalpha():
            self._declare_name(words)
        else:
            # Matching costs the length of the phrase at each word of a text, so a long value is sought in pieces.
            pieces = -(-len(words) // _LONGEST_PHRASE)
            for start, end in pairwise(len(words) * n // pieces for n in range(pieces + 1)):
                phrase = "".join(words[start:end])
                self._seek(phrase, self.pseudonyms.text(phrase), None if len(phrase) >= 6 else end - start)

    def _declare_name(self, words: list[str]) -> None:
        whole = "".join(words)
        self._seek(whole, "".join(map(self.pseudonyms.text, words)), None if len(words) > 1 else 1)
        for word in words:
            if len(word) > 1 and word not in _NOT_A_NAME and word not in self._sought:
                self._seek(word, self.pseudonyms.text(word), 1)
                self._name_parts.add(word)

    def replaced(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self.replaced(key): self.replaced(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.replaced(each) for each in value]
        if isinstance(value, str):
            return self._text(value)
        if (digits := _as_digits(value)) and (new := self._text(digits)) != digits:
            return type(value)(new) if new.removeprefix("-").isdecimal() else new
        return value

    def _text(self, text: str) -> str:
        if text in self._whole_fields:
            return _with_layout_of(self._pseudonym_of[_bare(text)], text)
        parts, at = [], 0
        for found in self._found.get(text, []):
            old = text[found.start : found.end]
            new = self._pseudonym_of[_spelling(found, old)]
            if found.kind == "email":
                new = new.replace("@", "%40") if "%40" in old else new
                new = new.upper() if old.isupper() else new
            parts += [
                *self._replace_sought(text, at, found.start),
                new if found.kind == "email" else _with_layout_of(new, old),
            ]
            at = found.end
        return "".join([*parts, *self._replace_sought(text, at, len(text))])

    def _replace_sought(self, text: str, at: int, end: int) -> Iterator[str]:
        """The pieces of text[at:end], with the sought values replaced."""
        source = re.sub(r"\\[\\nrt]", "  ", text[at:end]) if text[:1] in ("{", "[") else text[at:end]
        words = [(_bare(w[0]), at + w.start(), at + w.end()) for w in _WORD.finditer(source)] if self._sorted else []
        for first, (_, start, _) in enumerate(words):
            if start >= at and (match := self._longest_match(words, first)):
                old, stop = match
                if not (old in self._name_parts and old in _ALSO_A_WORD and text[start].islower()):
                    yield text[at:start] + _with_layout_of(self._pseudonym_of[old], text[start:stop])
                    at = stop
        yield text[at:end]

    def _longest_match(self, words: list[tuple[str, int, int]], first: int) -> tuple[str, int] | None:
        joined, longest = "", None
        for taken, (word, _, end) in enumerate(words[first : first + 3 * _LONGEST_PHRASE], start=1):
            joined += word
            place = bisect_left(self._sorted, joined)
            if place == len(self._sorted) or not self._sorted[place].startswith(joined):
                break
            if joined in self._sought and self._sought[joined] in (None, taken):
                longest = joined, end
        return longest


def _spelling(found: PersonalSpan, text: str) -> str:
    if found.kind == "email":
        return unicodedata.normalize("NFKC", text).lower().replace("%40", "@")
    return _bare(text)


def _iso_date(value: str) -> date | None:
    try:
        return date.fromisoformat(value[:10]) if re.fullmatch(r"\d{4}-\d\d-\d\d(?:[T ]00:00:00)?", value) else None
    except ValueError:
        return None


def _date_spellings(day: date) -> list[str]:
    year, month, dd = f"{day.year:04}", f"{day.month:02}", f"{day.day:02}"
    return [year + month + dd, dd + month + year, month + dd + year]
