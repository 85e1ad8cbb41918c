"""Recognises an answer to one of the team's own cases that quotes a person's details, as from a search index.

It needs no name model, so that a pull request's run stays quick. A report that others can read leaves such an answer
out whole, and the name that stands beside the details goes with it.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from eval_assets.model import Case, Json, Trial
from eval_assets.privacy.markup import without_markup
from eval_assets.privacy.secrets import MARK
from eval_assets.privacy.spans import PersonalSpan
from eval_assets.privacy.spelling import ClearedText, bare, texts_and_keys_in

_MAY_HOLD_DETAILS = re.compile(
    r"@|%40|\d{5}|\d(?:[ ./()\\-]{0,3}\d){5}|born|birth|\bd\.?o\.?b|pass(?:word|code)|(?:sig|signature|token)=|"
    r"(?:,| at| of) \d+\w? (?-i:[A-Z])",
    re.IGNORECASE,
)
_AROUND = 100
"""The search is slow, so it reads only this many characters on each side of such a sign."""
_HOME = re.compile(
    r"(?:\b(?:lives?|resides?) at|\b[A-Z][a-z]+ (?P<surname>[A-Z][\w'-]+)(?: \([^()]{1,20}\))?(?:,| of))"
    r" (?P<address>\d{1,5}[a-z]? [A-Z][^.,\n]{3,60})"
)
"""An address after a person's name. Any other is as likely to be a shop's."""
_BUSINESS = re.compile(
    r"Ltd|Inc|Office|House|Cent(?:re|er)|Club|Shop|Store|Hall|Team|Services?|Department|Desk|Road|Street"
)
_SHARED_MAILBOX = re.compile(
    r"(?:^|[._-])(?:accounts?|admin|billing|bookings?|care|careers|complaints|contact|customers?|enquiries|feedback|"
    r"hello|help(?:desk)?|hr|info|inquiries|legal|no-?reply|office|orders|press|privacy|reception|returns|sales|"
    r"security|services?|support|team)(?:[._-][^@]*)?@",
    re.IGNORECASE,
)


class PrivateAnswers:
    """A value that one of the cases holds is public already, like a helpline's number in a label."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._cases = cases

    @cached_property
    def _public(self) -> ClearedText:
        return ClearedText([*map(text_of_case, self._cases)])

    def includes(self, trial: Trial) -> bool:
        said = [trial.output, trial.error, *(exchange.output for exchange in trial.exchanges)]
        parts = (part for text in texts_and_keys_in(said) for part in _parts_to_search(text))
        return any(not self._public.has(bare(value)) for part in parts for value in _details_in(without_markup(part)))


def text_of_case(case: Case) -> Json:
    turns = [[turn.input, turn.user, turn.expected, turn.checks] for turn in case.turns]
    return [case.id, case.input, case.expected, case.tenant, case.checks, turns]


def _parts_to_search(text: str) -> list[str]:
    spans: list[tuple[int, int]] = []
    for sign in _MAY_HOLD_DETAILS.finditer(text):
        start = max(0, sign.start() - _AROUND)
        spans.append((spans.pop()[0] if spans and start <= spans[-1][1] else start, sign.end() + _AROUND))
    return [text[start:end] for start, end in spans]


def _details_in(text: str) -> Iterator[str]:
    # The job that writes a pull request's comment imports the reports, and has none of the libraries for these.
    from eval_assets.privacy.birth_dates import birth_dates
    from eval_assets.privacy.identifiers import identifiers
    from eval_assets.privacy.personal_data import find

    text = MARK.sub("", text)
    for found in find(text):
        if _is_a_persons(value := text[found.start : found.end], found):
            yield value
    yield from (value for _, value in identifiers(text, ""))
    yield from (found["address"] for found in _HOME.finditer(text) if not _BUSINESS.fullmatch(found["surname"] or ""))
    yield from (text[found.start : found.end] for found in birth_dates(text, ""))


def _is_a_persons(value: str, found: PersonalSpan) -> bool:
    """A shared mailbox and a number that only a business can have are not."""
    import phonenumbers

    if found.kind == "email":
        return not _SHARED_MAILBOX.search(value)
    if found.kind == "phone" and found.country:
        number = phonenumbers.PhoneNumber(found.country, int(re.sub(r"\D", "", value)))
        kinds = phonenumbers.PhoneNumberType
        of_a_business = (kinds.TOLL_FREE, kinds.UAN, kinds.SHARED_COST, kinds.PREMIUM_RATE)
        return phonenumbers.number_type(number) not in of_a_business
    return found.kind in ("phone", "card", "iban", "passport", "secret")
