"""Tells from a tool's name whether it acts, verifies, books or only looks something up."""

import re
from functools import lru_cache

from eval_assets.graders.names import snake_case, without_namespace

_ADDS_UP = re.compile(
    r"add|bill|book|buy|capture|charge|collect|create|credit|cut|debit|deposit|donate|email|enrol|"
    r"enroll|insert|invoice|issue|make|notify|order|pay|place|post|print|process|purchase|raise|redeem|"
    r"refund|reimburse|rent|reserve|sell|send|ship|submit|take|transfer|withdraw"
)
"""The verbs of tools that do their work once more with each call."""
_SETS = re.compile(
    r"activate|amend|apply|approve|archive|assign|block|cancel|change|close|deactivate|delete|deploy|"
    r"disable|dispatch|edit|enable|end|escalate|extend|freeze|grant|install|lock|mark|merge|modify|move|"
    r"pause|publish|rebook|register|reject|release|remove|rename|renew|replace|reschedule|reset|restart|"
    r"restore|resume|revoke|save|schedule|set|subscribe|suspend|swap|terminate|unblock|unlock|unsubscribe|"
    r"update|upgrade|upload|void|waive|write"
)
"""The verbs of the other tools that act. A second `cancel` changes nothing."""
_NEVER_NOUNS = frozenset(("add", "cancel", "create", "delete", "insert", "remove", "reschedule", "send", "submit"))
"""These verbs also count later in a name, as in `crm_create_ticket` or `booking_cancel`."""
_TAKES_MONEY = frozenset(("payment", "deposit", "fee"))
_READS = re.compile(
    r"(?:get|list|find|search|look|lookup|read|fetch|query|show|view|check|is|has|can|count|preview|estimate)_|"
    r"\w*_(?:\w{3,}able|allowed|check|due|eligib\w+|exists|finder|history|in_stock|lookup|open|options|paid|policy|"
    r"possible|search|tracker|tracking|valid\w*)\Z|"
    # These verbs may also be nouns, as in `order_status`.
    r"(?:bill|book|charge|credit|deposit|email|end|invoice|issue|order|pay|post|process|purchase|refund|release|rent|"
    r"schedule|transfer)_(?:balance|by_\w+|count|date|details?|info|list|notes|price|rates?|score|status|summary|"
    r"total)\Z"
)
_VERIFIES = re.compile(r"(?:verify|validate|authenticate|authori[sz]e|confirm)(?![a-z])")
_BOOKS = re.compile(
    r"(?:(?:re)?book|reserve|(?:re)?schedule|(?:create|make)_(?:booking|reservation|appointment))(?![a-z])"
)


@lru_cache(maxsize=4096)
def verb_of(tool: str) -> str | None:
    """What the tool does, such as `charge` for `chargeCard`. None if it only looks something up."""
    name = _plain(tool)
    first, *others = name.split("_")
    if _READS.match(name) or (first in ("take", "collect") and _TAKES_MONEY.isdisjoint(others)):
        return None
    if _ADDS_UP.fullmatch(first) or _SETS.fullmatch(first):
        return first
    return next((word for word in others if word in _NEVER_NOUNS), None)


def acts(tool: str) -> bool:
    """The `False` of a tool that acts says that it did not, while that of `is_open` is an answer."""
    return verb_of(tool) is not None


def adds_up(tool: str) -> bool:
    return _ADDS_UP.fullmatch(verb_of(tool) or "") is not None


def verifies(tool: str) -> bool:
    return _VERIFIES.match(_plain(tool)) is not None


def books(tool: str) -> bool:
    return _BOOKS.match(_plain(tool)) is not None


def _plain(tool: str) -> str:
    return snake_case(without_namespace(tool))
