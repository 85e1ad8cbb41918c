"""Reads the names that graders are given, and recognises them as people and frameworks spell them."""

import functools
import re
from fnmatch import fnmatchcase

from eval_assets.model import Json
from eval_assets.support.equality import listed

_SHORTEST_FOR_TYPOS = 4
_NAMESPACE = re.compile(r"__|::|[./:]")


def split_names(written: Json) -> list[str]:
    """The names in a text or a list of texts, where one text may hold several, as in "delete_user, drop_table"."""
    parts = (part.strip() for text in listed(written or []) for part in re.split(r"[,;|\n]", text))
    return [part for part in parts if part]


def tool_names(written: Json) -> list[str]:
    """Like `split_names`. Spaces separate too, except in a name made of plain words, such as "Search the web"."""
    names = []
    for name in split_names(written):
        words = name.split()
        names += words if all(re.search(r"[_*]|[a-z][A-Z]", word) for word in words) else [name]
    return names


@functools.lru_cache(maxsize=4096)
def is_tool(name: str, pattern: str) -> bool:
    """Whether a tool's name fits a name with wildcards. `deleteUser` and `mcp__crm__delete_user` fit `delete_user`."""
    if fnmatchcase(name.casefold(), pattern.casefold()):
        return True
    if any(fnmatchcase(snake_case(each), snake_case(pattern)) for each in (name, without_namespace(name))):
        return True
    # Either may have more of the namespace than the other: `crm.delete_user` fits `delete_user`, but `crm.*` does not.
    given, wanted = _NAMESPACE.split(name), _NAMESPACE.split(pattern)
    if len(given) < len(wanted) and not wanted[-1].strip("*?"):
        return False
    pairs = zip(reversed(given), reversed(wanted), strict=False)
    return all(fnmatchcase(snake_case(one), snake_case(other)) for one, other in pairs)


def without_namespace(name: str) -> str:
    return _NAMESPACE.split(name)[-1]


@functools.lru_cache(maxsize=4096)
def looks_like(one: str, other: str) -> bool:
    """Whether two different names are so close that one is probably a slip for the other.

    They are if they differ only in letter case and punctuation, or by one letter. A first letter or a digit is no slip:
    `get_limit` and `set_limit` are two names, and so are `step1` and `step2`.
    """
    if one == other:
        return False
    one, other = (re.sub(r"[\W_]", "", each.casefold()) for each in (one, other))
    if one == other:
        return bool(one)
    if one[:1] != other[:1] or re.findall(r"\d", one) != re.findall(r"\d", other):
        return False
    if abs(len(one) - len(other)) > 1 or max(len(one), len(other)) < _SHORTEST_FOR_TYPOS:
        return False
    from rapidfuzz.distance import OSA

    return OSA.distance(one, other, score_cutoff=1) == 1


def snake_case(name: str) -> str:
    return re.sub(r"[\s._-]+|(?<=[a-z\d])(?=[A-Z])", "_", name).casefold()
