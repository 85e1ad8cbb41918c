"""Takes the keys, tokens and passwords out of a document, before a model or a dataset gets any of it.

Masking too much costs only a few drafts, so this guesses more freely than the redaction of production's text.
"""

import re
from collections.abc import Iterator

from eval_assets.privacy import secrets
from eval_assets.privacy.markup import Reading
from eval_assets.privacy.personal_data import assigned_secrets, emails, find_secrets, plain

MASK = "[secret]"

_WORD = re.compile(r"[^\s\"'`,;|()]+")
_LONG_TOKEN = re.compile(r"[A-Za-z0-9+/_-]{20,}+={0,2}")
_LETTER_BESIDE_DIGIT = re.compile(r"[A-Za-z](?=[0-9])|[0-9](?=[A-Za-z])")
_INNER_CAPITAL = re.compile(r"[a-z][A-Z]")
_FENCE = r"(?:```|~~~|[|,:]===|----$|\.{4}$)"
"""What opens and closes a code block in Markdown, and a table or a listing in AsciiDoc."""
_BLOCK = re.compile(rf"(?:^ *+{_FENCE}(?s:.*?)(?:^ *+{_FENCE}|\Z)|^ *+\S.*+\n?)++", re.MULTILINE)
"""A paragraph or a table. It goes on past the blank lines between two fences."""
_ITEM = re.compile(r"^(?:[-*+•] |[0-9]{1,3}[.)] |[ \t])", re.MULTILINE)
_ABOUT_SECRETS = re.compile(
    r"pass(?:word|wd|phrase|code)|secret|token|credential|(?:log|sign)[ -]?[io]n"
    r"|(?<![a-z])(?:pwd?|pass|(?:api)?keys?)(?![a-z])",
    re.IGNORECASE,
)
_NAME_BEFORE_VALUE = re.compile(r"[A-Za-z_.-]+[=:](?!//)")
_NO_PASSWORD = re.compile(r"[0-9]+-[a-z]+|v[0-9.]+|\$\{?[A-Z_]+\}?|.{0,40}://.*")
"""Such as `30-day`, a version, a variable or a URL."""


def without_secrets(text: str) -> str:
    """The text with a mask in place of each secret, and with as many lines as before.

    Give it a whole document, since a private key is longer than a passage.
    """
    reading = Reading(text)
    read = plain(reading.text)
    found = [(each.start, each.end) for each in find_secrets(read)]
    found += [*_settings(read), *_random_tokens(read), *_words_near_mentions(read)]
    spans = [span for each in {*found, *_repeats(read, found)} for span in reading.source_spans(*each)]
    spans += (match.span() for each in secrets.known().found_in(text) for match in each.pattern.finditer(text))
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += [text[done:start], MASK]
        parts.append("\n" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join(parts) + text[done:]


def _settings(text: str) -> Iterator[tuple[int, int]]:
    """The values of settings that are named like secrets. In `DB_PASS=swordfish`, even a plain word is one."""
    for name, value in assigned_secrets(text):
        is_variable = name.isupper() and not re.fullmatch(r"[0-9]{1,5}|true|false|[$<].*", value[0], re.IGNORECASE)
        if is_variable or _is_shaped_like_password(value[0]):
            yield value.span()


def _random_tokens(text: str) -> Iterator[tuple[int, int]]:
    """Long tokens that switch between digits, small letters and capitals more often than a name or a path does."""
    for token in _LONG_TOKEN.finditer(text):
        digits, capitals = len(_LETTER_BESIDE_DIGIT.findall(token[0])), len(_INNER_CAPITAL.findall(token[0]))
        if digits >= 3 or (digits and capitals >= 3) or capitals * 5 >= len(token[0]):
            yield token.span()


def _words_near_mentions(text: str) -> Iterator[tuple[int, int]]:
    """The words shaped like passwords in each block that mentions one, or whose heading, lead-in or list does."""
    is_in_section = is_led_in = is_in_list = False
    for block in _BLOCK.finditer(text):
        is_mentioned = bool(_ABOUT_SECRETS.search(block[0]))
        if block[0].startswith(("#", "= ", "== ")):
            is_in_section = bool(_ABOUT_SECRETS.search(block[0].partition("\n")[0]))
        is_suspect = is_mentioned or is_in_section or is_led_in or (is_in_list and bool(_ITEM.match(block[0])))
        for word in _WORD.finditer(text, *block.span()) if is_suspect else ():
            name = _NAME_BEFORE_VALUE.match(word[0])
            start = word.start() + (name.end() if name else 0)
            if _is_shaped_like_password(value := text[start : word.end()].rstrip(".:?")):
                yield start, start + len(value)
        is_led_in = is_mentioned and block[0].rstrip().endswith(":")
        is_in_list = is_suspect and bool(_ITEM.search(block[0]))


def _is_shaped_like_password(word: str) -> bool:
    is_mixed = re.search("[A-Za-z]", word) and re.search(r"[0-9]|\w[!@#$%^&*+]+\w|\w[@#$%^&]", word)
    return bool(len(word) >= 6 and is_mixed and not _NO_PASSWORD.fullmatch(word) and not any(emails(word)))


def _repeats(text: str, found: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Where a secret stands again with no name before it. A short one, a word or a number could be anything there."""
    values = {text[start:end] for start, end in found}
    values = {each for each in values if len(each) >= 12 or (len(each) >= 6 and not (each.isalpha() or each.isdigit()))}
    for match in _WORD.finditer(text) if values else ():
        if (value := match[0] if match[0] in values else match[0].strip("*.:")) in values:
            start = match.start() + match[0].index(value)
            yield start, start + len(value)
