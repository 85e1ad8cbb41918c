"""Finds where stored text names a person, by their real identifiers or by the pseudonyms of those."""

import json
import re
from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, func, or_

from eval_assets.model import Json
from eval_assets.privacy.erased_phrases import phone_ending
from eval_assets.privacy.markup import without_escapes
from eval_assets.privacy.people import is_distinctive
from eval_assets.privacy.personal_data import find
from eval_assets.privacy.pseudonyms import Pseudonyms
from eval_assets.privacy.redaction import Redactor
from eval_assets.privacy.spelling import bare, bare_words, email_spelling, texts_and_keys_in, with_layout_of

ERASED = "[erased]"


class Mentions:
    def __init__(self, key: bytes, identifiers: Sequence[str], *, was_redacted: bool) -> None:
        self._spellings = {each for identifier in identifiers for each in _spellings(Pseudonyms(key), identifier)}
        for identifier in identifiers if was_redacted else ():
            self._spellings.update(_as_redacted(key, identifier))
        self._phone_endings = {ending for ending in map(phone_ending, self._spellings) if ending}
        exact = map(re.escape, sorted(self._spellings, key=len, reverse=True))
        choices = "|".join([*exact, *map(_in_any_grouping, self._phone_endings)])
        # Neither ann@x.com in joann@x.com or ann@x.com.au, nor c-100 in c-1001.
        self._pattern = re.compile(rf"(?<![^\W_])(?<![^\W_]\.)(?:{choices})(?![^\W_]|\.[^\W_])", re.IGNORECASE)

    def occur_in(self, value: Json) -> bool:
        return any(self._pattern.search(without_escapes(text)) for text in texts_and_keys_in(value))

    def may_occur_in(self, column: ColumnElement[str]) -> ColumnElement[bool]:
        """A condition that spares reading most rows. It looks for letters and digits, which JSON never escapes."""
        runs = {
            max(re.findall("[a-z0-9]+", each.lower().split("@")[0]), key=len, default="") for each in self._spellings
        }
        if self._phone_endings or not all(runs):
            return column.is_not(None)
        return or_(*(func.lower(column).contains(run) for run in runs))

    def removed_from(self, value: Json, kept: Collection[str] = ()) -> Json:
        """The value with a mark in place of each mention. The texts in `kept` are ids that other rows refer to."""
        if isinstance(value, list):
            return [self.removed_from(each, kept) for each in value]
        if isinstance(value, dict):
            new: dict[str, Json] = {}
            for key, each in value.items():
                name = self.removed_from(key, kept)
                new[f"{name} {len(new)}" if name in new else name] = self.removed_from(each, kept)
            return new
        return self._pattern.sub(ERASED, value) if isinstance(value, str) and value not in kept else value

    def removed_from_json(self, document: str, kept: Collection[str]) -> str:
        old = json.loads(document)
        new = self.removed_from(old, kept)
        return document if new == old else json.dumps(new)


def _in_any_grouping(ending: str) -> str:
    """A pattern for a phone number with these last digits, whatever its spacing and country code."""
    return r"[+(]?(?:[0-9][ ().-]{0,2}){0,6}" + "[ ().-]{0,2}".join(ending)


def _spellings(pseudonyms: Pseudonyms, identifier: str) -> list[str]:
    spellings = [pseudonyms.user(identifier)]
    if any(found.kind == "email" for found in find(identifier)):
        both = [identifier, pseudonyms.email(email_spelling(identifier))]
        return [*spellings, *both, *(each.replace("@", "%40") for each in both)]
    if is_distinctive(identifier):
        whole = bare(identifier)
        new = "".join(map(pseudonyms.text, bare_words(identifier))) if whole.isalpha() else pseudonyms.text(whole)
        spellings += [identifier, with_layout_of(new, identifier)]
    return spellings


def _as_redacted(key: bytes, identifier: str) -> list[str]:
    """How a phone number, a postal address or a name with a title reads once redacted.

    An e-mail address or an id is left out, so that erasing by one of those needs no name model.
    """
    is_one_id = " " not in identifier and any(map(str.isalpha, identifier)) and not find(identifier)
    if "@" in identifier or is_one_id or not is_distinctive(identifier):
        return []
    redactor = Redactor(key)
    return [redactor.redact(identifier), redactor.redact(identifier, [identifier])]
