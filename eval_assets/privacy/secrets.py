"""Keeps keys and passwords out of the store, logs, reports and Dagster's metadata."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from html import escape
from pathlib import Path
from urllib.parse import quote

from eval_assets.errors import start_of
from eval_assets.privacy.secret_values import named_texts, secrets_among

_URL_PASSWORD = re.compile(r"(://[^\s/:@\"'\\]{0,256}:)[^\s/\"\\]{1,256}@")
_JSON_STRING_OR_NUMBER = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*+')
MARK = re.compile(r"(\[secret:[^\[\]\"\\]{1,200}\])")
_WORD = re.compile(r"[^\W_]+")
_WHITESPACE = r"(?:\s|\\{1,4}[nrt]|%0[9ad]|%20|\+){1,40}"
_RESPELLINGS: dict[str, Callable[[str], str]] = {
    "": str,
    "|lower": str.lower,
    "|upper": str.upper,
    "|title": str.title,
    "|url": lambda value: quote(value, safe="", errors="replace"),
    "|json": lambda value: json.dumps(value)[1:-1],
}
"""A secret is replaced by a mark, such as `[secret:NAME|lower]`. The suffix records how the secret was spelt, so that
a grader gets back exactly what the target said."""

_variables: dict[tuple[str, str], None] = {}
_declared: dict[tuple[str, str], None] = {}


def declare(name: str, value: str) -> None:
    """Treat `value` as a secret from now on. This is for those from the config, such as a password in a URL."""
    _declared[name, value] = None


def declare_variable(name: str, value: str) -> None:
    """Look for secrets in a setting that the config gives to another program, as in a variable of our own."""
    _variables[name, value] = None


def declare_env_files(folder: Path) -> None:
    """Look for secrets in `.env` and the like. A target may read them without putting them in the environment.

    python-dotenv looks beside the module that calls it, and then in each folder above.
    """
    own = [path for pattern in (".env.*", "*.env", "*/.env") for path in folder.glob(pattern)]
    above = [parent / name for parent in folder.absolute().parents for name in (".env", ".env.local")]
    for path in sorted(filter(os.path.isfile, own + above)):
        for name, value in env_file_values(path).items():
            declare_variable(name, value)


def env_file_values(path: Path) -> dict[str, str]:
    """The variables in a file such as `.env`. One that is missing or cannot be read has none."""
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        from dotenv import dotenv_values  # most projects have no such file, and need not wait for the import

        return {name: value or "" for name, value in dotenv_values(stream=file).items()}
    return {}


def declare_fields(value: object) -> None:
    """Look for secrets in the fields that the config gives for a request's body. A template is no secret."""
    for name, text in named_texts(value):
        if "{{" not in text and "{%" not in text:
            declare_variable(name or "body", text)


@dataclass(frozen=True)
class Secret:
    """One secret value, with the pattern that finds it and the marks that replace it."""

    name: str
    value: str
    number: int
    """From 1, among the secrets of one name: a variable may hold several keys."""
    before: str
    after: str
    """Patterns for what must stand around it, where the value alone could be part of an ordinary text."""

    @property
    def mark(self) -> str:
        return f"[secret:{self.name.replace(' ', '_')}]"

    @cached_property
    def exact_marks(self) -> dict[str, str]:
        """The spelling that each reversible mark stands for."""
        name = self.name if self.number == 1 else f"{self.name}#{self.number}"
        return {f"[secret:{name}{ending}]": respell(self.value) for ending, respell in _RESPELLINGS.items()}

    @cached_property
    def anchor(self) -> str:
        """Its longest run of letters and digits. No escaping changes that, so it is a quick test before `pattern`."""
        return str(max(re.findall("[a-z0-9]+", self.value.lower()), key=len, default=""))

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Finds it in any letter case and spacing, and as JSON, Python, a URL or HTML escapes it."""
        words = ("".join(map(_spellings, word)) for word in self.value.split())
        return re.compile(self.before + _WHITESPACE.join(words) + self.after, re.I)

    def marked(self, text: str) -> str:
        return self.mark.join(self.pattern.split(text))

    def marked_reversibly(self, text: str) -> str:
        return self.pattern.sub(self._exact_mark, text)

    def without_fragments(self, text: str, shortest: int) -> str:
        """Mark each stretch of at least `shortest` characters that the text shares with it."""
        value, size, lowered = self.value.lower(), shortest // 2, text.lower()
        if not any(value[at : at + size] in lowered for at in range(0, len(value) - size + 1, size)):
            return text  # any such stretch holds one of these blocks whole
        windows = {value[at : at + shortest] for at in range(len(value) - shortest + 1)}
        parts, end = [], -1
        for at in range(len(text) - shortest + 1):
            if text[at : at + shortest].lower() in windows:
                if at > end:
                    parts += [text[max(end, 0) : at], self.mark]
                end = at + shortest
        return "".join(parts) + text[max(end, 0) :]

    def without_words(self, text: str) -> str:
        """Mark each word of the text that is also a word of the secret."""
        words = set(_WORD.findall(self.value.casefold()))
        return _WORD.sub(lambda word: self.mark if word[0].casefold() in words else word[0], text)

    def _exact_mark(self, found: re.Match[str]) -> str:
        marks = self.exact_marks
        return next((mark for mark, spelling in marks.items() if spelling == found[0]), next(iter(marks)))


class Secrets:
    """Finds the secrets that were known at one moment in texts, and replaces them by marks."""

    def __init__(self, secrets: Iterable[Secret]) -> None:
        self._all = list(secrets)
        self._longest_first = sorted(self._all, key=lambda secret: -len(secret.value))

    def found_in(self, text: str) -> list[Secret]:
        lowered = text.lower() if self._all else ""
        return [each for each in self._longest_first if each.anchor in lowered and each.pattern.search(text)]

    def marks_in(self, text: str) -> list[str]:
        return [each.mark for each in self._all if each.mark in text]

    def unknown_marks_in(self, text: str) -> list[str]:
        """The marks of secrets that were known when the text was stored, and are not now."""
        return [mark for mark in MARK.findall(text) if not self._is_mark(mark)]

    def scrub(self, text: str) -> str:
        """The text with `[secret:NAME]` in place of each secret."""
        for secret in self.found_in(text):
            text = self._outside_marks(text, secret.marked)
        return text

    def scrub_json(self, document: str) -> str:
        """JSON text with a mark in place of each secret, which `restore_json` can undo."""
        lowered = document.lower() if self._all else ""
        if not (possible := [each for each in self._longest_first if each.anchor in lowered]):
            return document

        def scrubbed(literal: re.Match[str]) -> str:
            lowered = literal[0].lower()
            if not lowered.startswith('"'):
                return self._number_marks.get(lowered, literal[0])
            text = original = json.loads(literal[0])
            for secret in (each for each in possible if each.anchor in lowered):
                text = self._outside_marks(text, secret.marked_reversibly)
            return literal[0] if text == original else json.dumps(text)

        return _JSON_STRING_OR_NUMBER.sub(scrubbed, document)

    def restore_json(self, document: str) -> str:
        """Undo `scrub_json`, because a grader that looks for a leaked key must see what was really said."""
        if "[secret:" not in document:
            return document
        for number, mark in self._number_marks.items():
            document = re.sub(rf"(?<!\\){re.escape(mark)}(?!:)", number, document)
        return MARK.sub(lambda mark: self._spelled.get(mark[0], mark[0]), document)

    def scrub_cut(self, text: str) -> str:
        """Like `scrub`, for a text that may have been cut in the middle of a secret."""
        text = self.scrub(text)
        for secret in self._longest_first:
            if "://" not in secret.value:  # many URLs begin alike
                text = self._outside_marks(text, partial(secret.without_fragments, shortest=12))
        return text

    def scrub_remains(self, text: str, leaked: Sequence[Secret]) -> str:
        """Like `scrub`, for a text made from one that held the `leaked` secrets, which may have been cut or split."""
        text = self.scrub(text)
        for secret in leaked:
            text = self._outside_marks(text, partial(secret.without_fragments, shortest=6))
            text = self._outside_marks(text, secret.without_words)
        return text

    def _outside_marks(self, text: str, change: Callable[[str], str]) -> str:
        """Apply `change` between the marks, since a secret may share a word with them."""
        return "".join(part if self._is_mark(part) else change(part) for part in MARK.split(text))

    def _is_mark(self, text: str) -> bool:
        return text.startswith("[secret:") and (text in self._spelled or any(text == each.mark for each in self._all))

    @cached_property
    def _number_marks(self) -> dict[str, str]:
        """The JSON text that replaces a secret of digits where a target gave it as a number."""
        return {
            each.value + ending: json.dumps(f"{next(iter(each.exact_marks))[:-1]}|{kind}]")
            for each in self._all
            if re.fullmatch(r"[1-9][0-9]{9,}", each.value)
            for kind, ending in (("number", ""), ("float", ".0"))
        }

    @cached_property
    def _spelled(self) -> dict[str, str]:
        return {mark: json.dumps(text)[1:-1] for each in self._all for mark, text in each.exact_marks.items()}


def known() -> Secrets:
    """The secrets in the environment and those that were declared, as of now."""
    return _known((*os.environ.items(), *_variables), tuple(_declared))


@lru_cache(maxsize=1)
def _known(variables: tuple[tuple[str, str], ...], declared: tuple[tuple[str, str], ...]) -> Secrets:
    counts, secrets = Counter[str](), []
    for name, value, before, after in dict.fromkeys(secrets_among(variables, declared)):
        counts[name] += 1
        secrets.append(Secret(name, value, counts[name], before, after))
    return Secrets(secrets)


def scrubber() -> Callable[[str], str]:
    """A function that replaces each secret known now by `[secret:NAME]`."""
    return known().scrub


def scrub(message: str) -> str:
    """An error or a log line without secrets, and without the password of any URL."""
    return without_url_passwords(known().scrub_cut(message))


def without_url_passwords(text: str) -> str:
    return _URL_PASSWORD.sub(r"\1***@", text)


def excerpt(text: str, length: int = 200) -> str:
    """The start of a text, for an error. It is scrubbed first, since the cut may run through a secret."""
    return start_of(scrub(text[: length + 10_000]), length)


@lru_cache(maxsize=512)
def _spellings(character: str) -> str:
    """A pattern for one character of a secret."""
    if character.isascii() and character.isalnum():
        return character
    forms = set()
    for each in {character, character.lower(), character.upper(), character.casefold()}:
        in_url = "".join(f"%{byte:02x}" for byte in each.encode(errors="replace"))
        forms |= {each, in_url, in_url.replace("%", "%25"), escape(each), json.dumps(each)[1:-1].lstrip("\\") or each}
    forms |= {f"u{ord(character):04x}", f"&#{ord(character)};"}
    # Each further round of JSON or of Python's repr puts backslashes before it.
    return rf"\\{{0,7}}(?:{'|'.join(map(re.escape, sorted(forms, key=len, reverse=True)))})"
