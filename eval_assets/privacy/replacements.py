"""Replaces the personal values that were found in a row, wherever and however each is spelt."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import date
from urllib.parse import quote, unquote

from eval_assets.model import Json
from eval_assets.privacy.birth_dates import WrittenDate, date_fields, dates, respelt
from eval_assets.privacy.markup import Edit, Reading, without_escapes
from eval_assets.privacy.personal_data import plain
from eval_assets.privacy.pseudonyms import Pseudonyms
from eval_assets.privacy.spans import PersonalSpan
from eval_assets.privacy.spelling import URL_ENCODED, WORD, as_digits, bare, email_spelling, with_layout_of
from eval_assets.privacy.written_fields import WrittenText, written_fields

LONGEST_PHRASE = 12


class Replacements:
    """What to replace in one row. `RowRedaction` fills it in, and calls `index_sought` before `replaced`."""

    def __init__(self, pseudonyms: Pseudonyms) -> None:
        self.pseudonyms = pseudonyms
        self.kinds_replaced: set[str] = set()
        self.found: dict[str, list[PersonalSpan]] = {}
        self.pseudonym_of: dict[str, str] = {}
        """The pseudonym for each bare value."""
        self.sought: dict[str, int | None] = {}
        """The bare values to replace wherever they occur, with the number of words that they must have there."""
        self._kind_of: dict[str, str] = {}
        self.only_capitalised: set[str] = set()
        """Sought values that are also common words, and so stay where they are in lower case."""
        self.whole_fields: set[str] = set()
        self.birth_dates: dict[tuple[int, ...], date | None] = {}
        """By `WrittenDate.key`. One from a `personal` column has its date, of which the day and month are known."""
        self._sorted: list[str] = []

    def seek(self, old: str, new: str, words: int | None = None, *, kind: str = "declared") -> None:
        self._kind_of.setdefault(old, kind)
        self.pseudonym_of.setdefault(old, new)
        self.sought.setdefault(old, words)

    def index_sought(self) -> None:
        self._sorted = sorted(self.sought)

    def replaced(self, value: Json) -> Json:
        if isinstance(value, dict):
            moved = self._moved_fields(value)
            return {self.replaced(key): moved.get(key) or self.replaced(each) for key, each in value.items()}
        if isinstance(value, list):
            is_split_text = len(value) > 1 and all(isinstance(each, str) and each.split() == [each] for each in value)
            return self._words(value) if is_split_text else [self.replaced(each) for each in value]
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, float) and repr(value) in self.found:  # a coordinate
            return float(self._text(repr(value)))
        if (digits := as_digits(value)) and (new := self._text(digits)) != digits:
            return type(value)(new) if new.removeprefix("-").isdecimal() else new
        return value

    def _words(self, words: list[str]) -> list[str]:
        """A value may be spread over several items of a list, as when a text is split at its spaces."""
        together = self._text(" ".join(words)).split()
        if len(together) != len(words):
            return [self._text(each) for each in together]
        return [self._text(old) if new == old else new for old, new in zip(words, together, strict=True)]

    def _moved_fields(self, fields: dict[str, Json]) -> dict[str, Json]:
        """The new year, month and day of each date of birth that is held in three fields."""
        return {
            key: part if isinstance(fields[key], str) else int(part)
            for _, written, keys in (date_fields(fields) if self.birth_dates else ())
            for _, _, new in self._new_birth_dates(written)
            for key, part in zip(keys, new.split("-"), strict=True)
        }

    def _text(self, source: str) -> str:
        reading = Reading(source)
        text = reading.text
        spans = [*self._new_values(text), *self._new_in_fields(written_fields(text)), *self._new_birth_dates(text)]
        text = reading.edited(self._with_sought(text, spans))
        return URL_ENCODED.sub(self._replace_encoded, text) if "%" in text else text

    def _with_sought(self, text: str, spans: Iterable[tuple[int, int, str]]) -> list[Edit]:
        """The edits for these spans, without overlaps, and for the sought values between them."""
        edits, at = [], 0
        for start, end, new in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= at:
                edits += [*self._new_sought(text, at, start), Edit(start, end, new)]
                at = end
        return [*edits, *self._new_sought(text, at, len(text))]

    def _replace_encoded(self, encoded: re.Match[str]) -> str:
        """An escape hides the word after it: in `Anna%20Berg`, the second word is not `20Berg`."""
        old = unquote(encoded[0])
        reading = Reading(old)
        # A date with no escape in it has been moved already.
        births = (each for each in self._new_birth_dates(reading.text) if old[each[0] : each[1]] not in encoded[0])
        new = reading.edited(self._with_sought(reading.text, births))
        return encoded[0] if new == old else quote(new, safe="")

    def _new_values(self, text: str) -> Iterator[tuple[int, int, str]]:
        """What is replaced only where it stands, as a PIN is."""
        if text in self.whole_fields:
            yield 0, len(text), with_layout_of(self.pseudonym_of[bare(text)], text)
        yield from self._new_spans(text)

    def _new_in_fields(self, value: Json) -> Iterator[tuple[int, int, str]]:
        if isinstance(value, WrittenText):
            for start, end, new in self._new_values(without_escapes(value)):
                yield value.start + start, value.start + end, new
        elif isinstance(value, dict):
            for name, new_part in self._moved_fields(value).items():
                old = value[name]  # JSON allows no zero before a number
                yield old.start, old.start + len(old), new_part if old.startswith("0") else new_part.lstrip("0")
            yield from self._new_in_fields([*value.values()])
        elif isinstance(value, list):
            for each in value:
                yield from self._new_in_fields(each)

    def _new_spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        for found in self.found.get(text, []):
            written = text[found.start : found.end]
            new = self.pseudonym_of[old := spelling_of(found, written)]
            if new == old:
                yield found.start, found.end, written
                continue
            if found.kind == "email":
                new = new.replace("@", "%40") if "%40" in written else new
                new = new.upper() if written.isupper() else new
            elif found.kind != "ip":
                new = with_layout_of(new, written)
            self.kinds_replaced.add(found.kind)
            yield found.start, found.end, new

    def _new_birth_dates(self, text: str) -> Iterator[tuple[int, int, str]]:
        for found in dates(source := plain(text)) if self.birth_dates else ():
            if found.key in self.birth_dates:
                self.kinds_replaced.add("birth date")
                yield found.start, found.end, respelt(source[found.start : found.end], *self.moved(found))

    def moved(self, born: WrittenDate) -> tuple[int, int, int]:
        if not (declared := self.birth_dates.get(born.key)):
            return self.pseudonyms.birth_date(born.year, born.month, born.day)
        new = self.pseudonyms.day(declared)
        return (new.year, new.month, new.day) if born.month == declared.month else (new.year, new.day, new.month)

    def _new_sought(self, text: str, at: int, end: int) -> Iterator[Edit]:
        """The edits that replace the sought values in text[at:end]."""
        words = [(bare(w[0]), *w.span()) for w in WORD.finditer(text, at, end)] if self._sorted else []
        for first, (_, start, _) in enumerate(words):
            if start >= at and (match := self._longest_match(words, first)):
                old, stop = match
                if self.pseudonym_of[old] != old and not (old in self.only_capitalised and text[start].islower()):
                    yield Edit(start, stop, with_layout_of(self.pseudonym_of[old], text[start:stop]))
                    self.kinds_replaced.add(self._kind_of[old])
                    at = stop

    def _longest_match(self, words: list[tuple[str, int, int]], first: int) -> tuple[str, int] | None:
        joined, longest = "", None
        for taken, (word, _, end) in enumerate(words[first : first + 3 * LONGEST_PHRASE], start=1):
            joined += word
            place = bisect_left(self._sorted, joined)
            if place == len(self._sorted) or not self._sorted[place].startswith(joined):
                break
            if joined in self.sought and self.sought[joined] in (None, taken):
                longest = joined, end
        return longest


def spelling_of(found: PersonalSpan, text: str) -> str:
    return email_spelling(text) if found.kind == "email" else plain(text) if found.kind == "ip" else bare(text)
