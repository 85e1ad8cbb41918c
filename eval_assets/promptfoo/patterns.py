"""Regular expressions that find what promptfoo's assertions on text find."""

import re

from eval_assets.promptfoo.suite import Unsupported

_TOKEN = re.compile(r"\\(?:k<\w+>|.)|\[\^\]|\[(?:\\.|[^\]\\])*\]|\{,|\(\?[A-Za-z#>(]|.", re.DOTALL)
_SAME_LETTERS = "bBdDsSwWfnrtvux"
_SPACES = r"\s\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_SPELT_OUT = {"\n": r"\n", "\r": r"\r", "\t": r"\t", "/": "[/]"}
"""A slash goes into brackets, or the regex grader would take `/api/g` for JavaScript's way to write a pattern."""


def literal(text: str) -> str:
    """A pattern that finds exactly this text. Unlike `re.escape`, it leaves spaces and hyphens readable."""
    return re.sub(r"[\\.^$*+?{}\[\]()|\n\r\t]|\A/", lambda found: _SPELT_OUT.get(found[0], "\\" + found[0]), text)


def from_javascript(source: str) -> str:
    """JavaScript's `$` is only the very end of the text, and its `\\d`, `\\w` and `\\b` know only ASCII."""
    tokens = _TOKEN.findall(source)
    escapes = set(re.findall(r"\\(.)", source, re.DOTALL))
    if odd := sorted(each for each in escapes if each.isalpha() and each not in _SAME_LETTERS + "k"):
        raise Unsupported(f"\\{odd[0]} means something else in JavaScript. Write the pattern for Python")
    is_ascii = bool(escapes & set("bBdDwW"))
    return "(?a)" * is_ascii + "".join(_translated(token, is_ascii) for token in tokens)


def _translated(token: str, is_ascii: bool) -> str:
    if token.startswith("(?") or token == "[]":
        raise Unsupported(f"promptfoo cannot match a pattern with '{token}' in it. Write the pattern for Python")
    if token.startswith("\\k<"):
        return f"(?P={token[3:-1]})"
    if is_ascii and token in (r"\s", r"\S"):
        return f"[{'^' * (token[1] == 'S')}{_SPACES}]"
    if token.startswith("[") and token != "[^]":
        inner = {"[": r"\[", r"\s": _SPACES if is_ascii else r"\s"}
        return "[" + re.sub(r"\\.|\[", lambda found: inner.get(found[0], found[0]), token[1:])
    return {"$": r"\Z", "[^]": r"[\s\S]", "{,": r"\{,"}.get(token, token)
