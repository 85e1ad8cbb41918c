"""Redacts one row: finds every personal value in it and chooses its pseudonym, for `Replacements` to put in."""

# ruff: noqa: SIM905 (a list of words reads best as words)

import re
from collections.abc import Iterable
from datetime import date
from itertools import pairwise

from eval_assets.model import Json
from eval_assets.privacy.addresses import KEPT_WORDS, AddressPart, address_parts
from eval_assets.privacy.birth_dates import WrittenDate, birth_dates, date_fields, dates
from eval_assets.privacy.captions import captioned_values
from eval_assets.privacy.identifiers import identifiers
from eval_assets.privacy.markup import without_markup
from eval_assets.privacy.name_model import NameModel
from eval_assets.privacy.names import WEEKDAYS, marked_names, passages, stated_names
from eval_assets.privacy.personal_data import find, plain
from eval_assets.privacy.positions import FIELD_OF_COORDINATE, are_coordinates
from eval_assets.privacy.pseudonyms import EMAIL_PSEUDONYM, Pseudonyms
from eval_assets.privacy.replacements import LONGEST_PHRASE, Replacements, spelling_of
from eval_assets.privacy.spans import PersonalSpan
from eval_assets.privacy.spelling import (
    FUNCTION_WORDS,
    WORD,
    ClearedText,
    as_digits,
    bare,
    bare_words,
    url_decoded,
)
from eval_assets.privacy.written_fields import WrittenText, written_fields

_LONGEST_NAME = 60
_FIELD_OF_PASSWORD = re.compile(r"(?:\w+ )?(?:password|passphrase|(?:security|secret) answer)", re.IGNORECASE)
_FIELD_OF_BRAND = re.compile(
    r"\b(?:product|item|brand|model|plan|company|organi[sz]ation|merchant|bank|insurer|carrier|provider)s?(?: name)?$",
    re.IGNORECASE,
)
_PARTS_OF_A_NAME = ("first", "middle", "last", "given", "family", "full", "preferred")
_SHORTEST_JOINED_NAME = 8
"""A full name with this many letters is also sought as one word, as in a file's name. "Ann Ex" is not "annex"."""
_CAMEL_CASE_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NOT_A_NAME = frozenset("mr mrs ms miss dr prof jr sr de del der di da du la le van von bin al the and of".split())
_ALSO_A_WORD = frozenset(
    "account accounts admin an april art august best bill billing black brown can case chase cook customer day do "
    "faith general grace grant green guest he help hope hr info it joy june king legal long love low mark max may my "
    "name new no other page park pay price rich rose sales security service short so support team test to user white "
    "will you young".split()
)


class RowRedaction:
    """Call `search` on each part of the row, then `choose_pseudonyms`, then `replaced` on each part."""

    def __init__(self, key: bytes, model: NameModel, not_personal: ClearedText) -> None:
        self.pseudonyms = Pseudonyms(key)
        self.cleared = not_personal
        """Values that are found from now on stay as they are if they occur in this."""
        self._model = model
        self._replacements = Replacements(self.pseudonyms)
        self._unread: dict[tuple[str, str], bool] = {}
        """The texts, each with its cue, that are still to be searched for people, and whether the model reads them."""
        self._new_dates: set[tuple[int, ...]] = set()
        """The keys of the pseudonyms for dates of birth, which a label may hold."""

    @property
    def kinds_replaced(self) -> set[str]:
        return self._replacements.kinds_replaced

    def replaced(self, value: Json) -> Json:
        return self._replacements.replaced(value)

    def search(self, value: Json, cue: str = "", *, with_model: bool = True) -> None:
        """The model is slow, so leave it out for a part of the row that will not be kept."""
        captioned = [*captioned_values(value)]
        if isinstance(value, str) and (read := without_markup(value)) != value:
            captioned += captioned_values(read)
        for caption, each in captioned:
            for text in each if isinstance(each, list) else [each]:
                self._search_text(text, _as_cue(caption), with_model=False)
        if are_coordinates(value):
            for each in value.values() if isinstance(value, dict) else value:
                self._search_text(each, "coordinates", with_model=False)
        elif isinstance(value, dict):
            for name, written, _ in date_fields(value):
                self._search_text(written, _as_cue(name) or cue, with_model=False)
            is_a_name = _holds_parts_of_a_name(value)
            for key, each in value.items():
                if not isinstance(key, WrittenText):  # that is searched with the text that it stands in
                    self.search(key, with_model=with_model)
                words = _as_cue(key)
                own = _within("name" if is_a_name and words.lower() in _PARTS_OF_A_NAME else cue, words)
                # A number as a key is a row's index, as in what pandas' `to_dict` gives.
                keeps_cue = cue.lower().endswith("cookies") or words.isdecimal()
                self.search(each, cue if keeps_cue else own, with_model=with_model)
        elif isinstance(value, WrittenText):
            # The model also reads the text that the value stands in, where it less often takes a brand for a name.
            may_be_name = len(value) <= _LONGEST_NAME and not _FIELD_OF_BRAND.search(cue)
            self._search_text(value, cue, with_model=with_model and may_be_name)
        elif isinstance(value, list):
            for each in value:
                self.search(each, cue, with_model=with_model)
        else:
            self._search_text(value, cue, with_model=with_model)
            if isinstance(value, str) and (fields := written_fields(without_markup(value))):
                self.search(fields, cue, with_model=with_model)

    def _search_text(self, value: Json, cue: str, *, with_model: bool) -> None:
        if isinstance(value, float) and FIELD_OF_COORDINATE.search(cue):
            value = repr(value)
        if text := value if isinstance(value, str) else as_digits(value):
            for each in map(without_markup, (text, *url_decoded(text))):
                self._unread[each, cue] = with_model or self._unread.get((each, cue), False)
                self._find_spans(each, cue)

    def _find_spans(self, text: str, cue: str) -> None:
        if found := [PersonalSpan(0, len(text), "secret")] if _is_passphrase(text, cue) else find(text, cue):
            # The same text may have been searched under another field's name, with other finds. Keep both, without
            # overlaps.
            kept: list[PersonalSpan] = []
            for each in sorted(
                [*self._replacements.found.get(text, []), *found], key=lambda each: (each.start, -each.end)
            ):
                if not kept or each.start >= kept[-1].end:
                    kept.append(each)
            self._replacements.found[text] = kept

    def choose_pseudonyms(self, declared: Iterable[str] = ()) -> None:
        """Choose the pseudonyms for what was found so far, and for the values that are declared personal."""
        declared = [*map(without_markup, declared)]
        for value in declared:
            self._find_spans(value, "phone" if re.fullmatch(r"[0-9 ()+.-]{10,20}", value) else "")
        finds = [
            (found, text[found.start : found.end]) for text, each in self._replacements.found.items() for found in each
        ]
        for found, text in sorted(finds, key=lambda pair: pair[0].guessed):  # a stated country beats a guess
            self._learn(found, text)
        for value in declared:
            edges = [0, *(edge for found in self._replacements.found.get(value, []) for edge in found[:2]), len(value)]
            for start, end in zip(edges[::2], edges[1::2], strict=True):
                if len(edges) == 2 or any(map(str.isalpha, value[start:end])):
                    self._declare(value[start:end])
        self._find_people()
        for new in list(self._replacements.pseudonym_of.values()):
            self._replacements.pseudonym_of.setdefault(new, new)
        self._replacements.index_sought()

    def sentences_for_model(self) -> Iterable[str]:
        """What the model will be given to read of the texts that were searched."""
        texts = (self._masked(text) for text, _ in self._unread)
        return [passage.as_read for passage in passages(texts, self._model, self.cleared)]

    def recognise(self, texts: Iterable[str]) -> None:
        """Seek each word whose pseudonym is in the cleared text: it was personal in the row that the case came from."""
        spellings = (without_markup(each) for text in texts for each in (text, *url_decoded(text)))
        for word in {word for text in spellings for word in WORD.findall(text) if not word.islower()}:
            old = bare(word)
            new = self._recognised(old)
            if new == old and len(parts := _CAMEL_CASE_JOINT.split(word)) > 1:
                new = "".join(self._recognised(bare(part)) for part in parts)
            if new != old:
                self._replacements.seek(old, new, 1)

    def _recognised(self, old: str) -> str:
        """The bare word's pseudonym if the cleared text has that, or else the word itself."""
        is_distinctive = len(old) >= (4 if old.isalpha() else 6) and not self.cleared.has_word(old)
        return new if is_distinctive and self.cleared.has_word(new := self.pseudonyms.text(old)) else old

    def _find_people(self) -> None:
        """Learn the names, addresses, identifiers and dates of birth in the texts that were searched."""
        unread, self._unread = self._unread, {}
        names: list[str] = []
        for_model: list[str] = []
        for (original, cue), with_model in unread.items():
            text = self._masked(original)
            for kind, number in identifiers(text, cue):
                if not self._stays(old := bare(number)):
                    is_social_security = kind == "national id" and len(old) == 9 and old.isdigit()
                    new = (self.pseudonyms.national_id if is_social_security else self.pseudonyms.text)(old)
                    self._replacements.seek(old, new, kind=kind)
            for born in birth_dates(text, cue):
                if born.key not in self._new_dates and all(born.key != each.key for each in dates(self.cleared.text)):
                    self._new_dates.add(WrittenDate(0, 0, *self._replacements.moved(born)).key)
                    self._replacements.birth_dates.setdefault(born.key, None)
            for part in address_parts(text, cue):
                self._learn_address(part)
            names += stated_names(text, cue, self._model)
            for_model += [text] if with_model else []
        names += marked_names(passages(for_model, self._model, self.cleared), self._model)
        for name in dict.fromkeys(names):
            self._learn_name(name)

    def _masked(self, text: str) -> str:
        """The text with # over each value that has been found, so that no part of one is taken for something else."""
        source, parts, at = plain(text), [], 0
        for found in self._replacements.found.get(text, []):
            parts += [source[at : found.start], "#" * (found.end - found.start)]
            at = found.end
        return "".join([*parts, source[at:]])

    def _stays(self, old: str) -> bool:
        return self._replacements.pseudonym_of.get(old) == old or self.cleared.has(old)

    def _learn_name(self, name: str) -> None:
        words = bare_words(name)
        new_words = [self._name_pseudonym(word) for word in words]
        if words == new_words:
            return
        if len(words) > 1:
            whole = "".join(words)
            self._replacements.seek(
                whole, "".join(new_words), len(words) if len(whole) < _SHORTEST_JOINED_NAME else None, kind="name"
            )
        for word, new in zip(words, new_words, strict=True):
            if len(word) > 1 and word != new and word not in _NOT_A_NAME:
                self._seek_word(word, new, "name", was_lower_case=name.islower())

    def _name_pseudonym(self, word: str) -> str:
        # That a case has the word "bill" does not make it safe to store the name Bill.
        is_cleared = self.cleared.has_capitalised if self._is_common(word) else self.cleared.has_word
        return self._replacements.pseudonym_of.get(word) or (word if is_cleared(word) else self.pseudonyms.text(word))

    def _learn_address(self, part: AddressPart) -> None:
        """Each word gets a pseudonym of its own, so that a label may divide the address in another way."""
        words = bare_words(part.text)
        if self._stays(whole := "".join(words)):
            return
        if part.kind == "postcode":
            self._replacements.seek(whole, self.pseudonyms.text(whole), kind="address")
            return
        new_words = [word if word in KEPT_WORDS else self.pseudonyms.address_word(word) for word in words]
        if part.kind == "street" and len(words) == 3 and words[0].isdigit() and KEPT_WORDS.issuperset(words[1:]):
            new_words[1] = self.pseudonyms.address_word(words[1])  # in 64 Green Crescent, it is the street's name
        if part.kind == "unit" and len(words) == 1 and not part.text.startswith("#"):
            self._replacements.pseudonym_of.setdefault(whole, new_words[0])
            self._replacements.whole_fields.add(part.text)
        elif len(words) == 1:
            self._seek_word(whole, new_words[0], "address", was_lower_case=part.text.islower())
        else:
            self._replacements.seek(whole, "".join(new_words), len(words), kind="address")
            named = [(old, new) for old, new in zip(words, new_words, strict=True) if not old.isdigit()]
            if part.kind == "street" and named and (len(named) > 1 or not self._is_common(named[0][0])):
                old, new = map("".join, zip(*named, strict=True))
                # The street is also sought without its number.
                self._replacements.seek(old, new, len(named), kind="address")

    def _seek_word(self, word: str, new: str, kind: str, *, was_lower_case: bool) -> None:
        if was_lower_case:
            self._replacements.only_capitalised.discard(word)
        elif word not in self._replacements.sought and self._is_common(word):
            self._replacements.only_capitalised.add(word)
        self._replacements.seek(word, new, 1, kind=kind)

    def _is_common(self, word: str) -> bool:
        return word in _ALSO_A_WORD or self._model.is_common_word(word)

    def _learn(self, found: PersonalSpan, text: str) -> None:
        """Choose the pseudonym for one value that was found, and decide whether to look for it elsewhere in the row."""
        if (old := spelling_of(found, text)) in self._replacements.pseudonym_of:
            return
        if self.cleared.has(bare(text)) or EMAIL_PSEUDONYM.fullmatch(old):
            self._replacements.pseudonym_of[old] = old
        elif found.kind in ("email", "ip"):
            self._replacements.pseudonym_of[old] = getattr(self.pseudonyms, found.kind)(old)
        elif found.kind == "phone":
            new = self.pseudonyms.phone(old, found.country)
            for prefix in ("", "0", *([str(found.country), f"00{found.country}"] if found.country else [])):
                self._replacements.seek(prefix + old, prefix + new, kind="phone")
        elif found.kind == "position":
            self._replacements.pseudonym_of[old] = self.pseudonyms.text(old)
        elif found.kind == "secret":
            self._replacements.pseudonym_of[old] = self.pseudonyms.text(old)
            if len(old) >= 12 or (len(old) >= 6 and not old.isalpha()):  # a PIN of 1000 is not the amount 1000
                self._replacements.seek(old, self._replacements.pseudonym_of[old], kind="secret")
            elif len(old) >= 6:  # a password that is a word, and may be part of a longer one
                self._replacements.seek(old, self._replacements.pseudonym_of[old], 1, kind="secret")
        else:
            self._replacements.seek(old, getattr(self.pseudonyms, found.kind)(old), kind=found.kind)

    def _declare(self, value: str) -> None:
        """Choose the pseudonym for a value from a `personal` column, by its shape: a date, an id, a name or a
        phrase."""
        words = bare_words(value)
        whole = "".join(words)
        # A value this short is replaced only where it fills a whole field: not every 7 is the customer's.
        if len(whole) < (4 if whole.isdigit() else 2):
            self._replacements.pseudonym_of.setdefault(whole, self.pseudonyms.text(whole))
            self._replacements.whole_fields.add(value)
        elif day := _iso_date(value):
            self._replacements.birth_dates[WrittenDate(0, 0, day.year, day.month, day.day).key] = day
            self._new_dates.add(WrittenDate(0, 0, *self.pseudonyms.day(day).timetuple()[:3]).key)
            for old, new in zip(_date_spellings(day), _date_spellings(self.pseudonyms.day(day)), strict=True):
                self._replacements.seek(old, new)
        elif len(words) == 1 and not whole.isalpha():
            self._replacements.seek(whole, self.pseudonyms.text(whole), None if len(whole) >= 6 else 1)
        elif len(words) <= 6 and whole.isalpha():
            self._declare_name(words)
        else:
            # Matching costs the length of the phrase at each word of a text, so a long value is sought in pieces.
            pieces = -(-len(words) // LONGEST_PHRASE)
            for start, end in pairwise(len(words) * n // pieces for n in range(pieces + 1)):
                phrase = "".join(words[start:end])
                self._replacements.seek(phrase, self.pseudonyms.text(phrase), None if len(phrase) >= 6 else end - start)

    def _declare_name(self, words: list[str]) -> None:
        whole = "".join(words)
        self._replacements.seek(whole, "".join(map(self.pseudonyms.text, words)), None if len(words) > 1 else 1)
        for word in words:
            if len(word) > 1 and word not in _NOT_A_NAME and word not in self._replacements.sought:
                self._replacements.seek(word, self.pseudonyms.text(word), 1)
                if word in _ALSO_A_WORD:
                    self._replacements.only_capitalised.add(word)


def _within(outer: str, inner: str) -> str:
    """The cue of a field inside another. One such as `number` or `first` means something only with the outer name."""
    if inner.lower() in _PARTS_OF_A_NAME and outer.lower().endswith(("name", "names")):
        return f"{inner} name"
    needs_outer = re.fullmatch(r"number|no|value|name|line ?[0-9]", inner, re.IGNORECASE)
    return f"{outer[-30:]} {inner}" if needs_outer else inner


def _holds_parts_of_a_name(fields: dict[str, Json]) -> bool:
    """Whether it has a `first` and a `last` that are capitalised words, unlike the dates or pages of a range."""
    parts = {str(key).lower(): value for key, value in fields.items()}
    pairs = ([parts.get(one), parts.get(other)] for one, other in (("first", "last"), ("given", "family")))
    return any(
        all(isinstance(each, str) and each[:1].isupper() and each.lower() not in WEEKDAYS for each in pair)
        for pair in pairs
    )


def _is_passphrase(text: str, cue: str) -> bool:
    """Whether a password's field holds a few words that are no sentence, unlike "is too short"."""
    is_phrase = _FIELD_OF_PASSWORD.fullmatch(cue) and re.fullmatch(r"\w+(?: \w+){1,5}", text)
    return bool(is_phrase) and FUNCTION_WORDS.isdisjoint(bare_words(f"{cue} {text}"))


def _as_cue(key: object) -> str:
    """A field's name as words, whether it is `customerDOB`, `NINumber`, `customer_dob` or `customer[dob]`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[_.\[\]-]+", " ", str(key)[-60:]).rstrip("?:*! ")


def _iso_date(value: str) -> date | None:
    try:
        return date.fromisoformat(value[:10]) if re.fullmatch(r"\d{4}-\d\d-\d\d(?:[T ]00:00:00)?", value) else None
    except ValueError:
        return None


def _date_spellings(day: date) -> list[str]:
    year, month, dd = f"{day.year:04}", f"{day.month:02}", f"{day.day:02}"
    return [year + month + dd, dd + month + year, month + dd + year]
