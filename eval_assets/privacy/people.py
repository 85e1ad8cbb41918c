"""Tells whom a production row is about, by keyed hashes. A person can then be erased, though no name is stored."""

import hmac
import re
from collections.abc import Collection, Iterable, Sequence

from eval_assets.model import Json, Trace
from eval_assets.privacy.markup import without_markup
from eval_assets.privacy.spelling import bare, email_spelling, texts_and_keys_in

_ID = re.compile(r"\w[\w-]{3,}\w")


def person_hash(key: bytes, identifier: str) -> str:
    """The same for each spelling of an e-mail address, and for an id in any letter case."""
    spelling = email_spelling(identifier.strip())
    return hmac.digest(key, f"person:{spelling}".encode(errors="surrogatepass"), "sha256").hex()[:32]


def is_distinctive(identifier: str) -> bool:
    """Whether a text that holds it is likely to mean the person. The user id 10234 may also be an order or a row."""
    if identifier.isdigit():
        return len(identifier) >= 8
    has_digit = any(map(str.isdigit, identifier))
    return "@" in identifier or (len(identifier) > 4 and (has_digit or " " in identifier))


def people_in(key: bytes, trace: Trace) -> set[str]:
    """The hashes of the row's user, its declared personal values and each e-mail address anywhere in it."""
    messages = [[each.text, *(call.arguments for call in each.tool_calls)] for each in trace.transcript or ()]
    parts = [trace.input, trace.output, trace.expected, trace.error, trace.tenant, trace.extra, messages]
    identifiers = [trace.user or "", *trace.personal]
    identifiers += _addresses(texts_and_keys_in([*parts, *identifiers]))
    return {person_hash(key, each) for each in identifiers if bare(each)}


def is_about(key: bytes, trace: Trace, people: Collection[str]) -> bool:
    """Whether the row names one of these people. Its tenant counts too, and so does an id that is only in its input."""
    hashes = people_in(key, trace)
    hashes |= {person_hash(key, trace.tenant)} if trace.tenant and is_distinctive(trace.tenant) else set()
    return any(each in people for each in hashes) or bool(ids_of(key, people, trace.input))


def ids_of(key: bytes, people: Collection[str], value: Json) -> list[str]:
    """The words in `value` that are the id of one of these people."""
    words = dict.fromkeys(
        word for text in texts_and_keys_in(value) for word in _ID.findall(text) if is_distinctive(word)
    )
    return [word for word in words if person_hash(key, word) in people]


def identifiers_in(given: Sequence[str]) -> list[str]:
    """The values as they were given, and each address inside one, as in `Ada Byron <ada@mail.example>`."""
    values = [each.strip() for each in given]
    unwrapped = [each.strip("<>\"',; ") for each in values]
    return list(dict.fromkeys([*values, *unwrapped, *_addresses(values)]))


def is_list_of_ids(value: str) -> bool:
    """Such as `c-104,c-105`, which would match nobody. Each address in a list of addresses is found as it is."""
    parts = [part for each in re.split("[,;]", value) if (part := each.strip())]
    are_identifiers = all(" " not in part and re.search(r"[\d@]", part) for part in parts)
    return len(parts) > 1 and are_identifiers and not all("@" in part for part in parts)


def _addresses(texts: Iterable[str]) -> list[str]:
    from eval_assets.privacy.personal_data import emails, plain  # brings phonenumbers and stdnum

    spellings = (each for text in texts for each in ((text, without_markup(text)) if "&" in text else (text,)))
    likely = (plain(text) for text in spellings if "@" in text or "%40" in text or "＠" in text)
    return [text[found.start : found.end] for text in likely for found in emails(text)]
