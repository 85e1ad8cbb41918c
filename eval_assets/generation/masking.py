"""Takes the keys, tokens and passwords out of a document, before a model or a dataset gets any of it.

Masking too much costs only a few drafts, so this guesses more freely than the redaction of production's text.
"""

import re
from collections.abc import Iterator

from eval_assets.privacy import secrets
from eval_assets.privacy.markup import Reading
from eval_assets.privacy.personal_data import emails, plain
from eval_assets.privacy.stated_secrets import assigned_secrets, find_secrets

MASK = "[secret]"

_WORD = re.compile(r"[^\s\"'`,;|()]+")
_LONG_TOKEN = re.compile(r"[A-Za-z0-9+/_-]{20,}+={0,2}")
_LETTER_BESIDE_DIGIT = re.compile(r"[A-Za-z](?=[0-9])|[0-9](?=[A-Za-z])")
_INNER_CAPITAL = re.compile(r"[a-z][A-Z]")
_FENCE = r"(?:```|~~~|[|,:]===|----$|\.{4}$)"
"""What opens and closes a code block in Markdown, and a table or a listing in AsciiDoc."""
_FENCED = rf"^ *+{_FENCE}(?s:.*?)(?:^ *+{_FENCE}|\Z)"
_TITLE_OVER_FENCE = r"^(?:\w.*+\n~{4,}+|\w.{0,4}\n(?:~~~|----))[ \r]*+$\n?"
"""A heading whose underline would otherwise be taken for a fence."""
_BLOCK = re.compile(rf"(?:{_TITLE_OVER_FENCE}|{_FENCED}|^ *+\S.*+\n?)++", re.MULTILINE)
"""A paragraph or a table. It goes on past the blank lines between two fences."""
_CODE = re.compile(rf"(?P<title>{_TITLE_OVER_FENCE})|{_FENCED}", re.MULTILINE)
_RULE = r"[=~^\"'#*+:._-]"
_HEADING = re.compile(
    r"^ {0,3}(?P<marks>#{1,6}+|={1,6}+(?= )).++"
    rf"|^(?P<overline>{_RULE}{{3,}}+\r?\n)? *+\w.*+\n(?P<line>{_RULE})(?P=line)++[ \r]*+$",
    re.MULTILINE,
)
"""As Markdown and AsciiDoc mark one, or as Markdown and reStructuredText underline one."""
_LEADS_ON = re.compile(r":\s*\Z|\b(?:below|follows?|following|next|here)\b", re.IGNORECASE)
_ITEM = re.compile(r"^(?:[-*+•] |[0-9]{1,3}[.)] |[ \t])", re.MULTILINE)
_ABOUT_SECRETS = re.compile(
    r"pass(?:word|wd|phrase|code)|secret|token|credential|(?:log|sign)[ -]?[io]n"
    r"|(?<![a-z])(?:pwd?|pins?|pass|(?:api)?keys?)(?![a-z])",
    re.IGNORECASE,
)
_NAME_BEFORE_VALUE = re.compile(r"[A-Za-z_.-]+[=:](?!//)")
_STRONG_PASSWORD = re.compile(r"(?=.{8,64}$)(?=.*[a-z])(?=.*[A-Z])(?=.*[0-9])(?=.*\w[!@#$%^&*]+\w)[\w!@#$%^&*+-]+")
_USER_AND_PASSWORD = re.compile(r"(?<=[a-z0-9] / )(?=\w*[a-z])(?=\w*[A-Z])(?=\w*[0-9])\w{8,64}(?= *\r?$)", re.MULTILINE)
_NO_PASSWORD = re.compile(r"[0-9]+-[a-z]+|v[0-9.]+|\$\{?[A-Z_]+\}?|.{0,40}://.*")
"""Such as `30-day`, a version, a variable or a URL."""


def without_secrets(text: str, file_name: str = "") -> str:
    """The text with a mask in place of each secret, and with as many lines as before.

    Give it a whole document, since a private key is longer than a passage. A name such as `passwords.txt` is read as
    its heading.
    """
    reading = Reading(text)
    read = plain(reading.text)
    found = [(each.start, each.end) for each in find_secrets(read)]
    found += [*_settings(read), *_random_tokens(read), *_unmistakable_passwords(read)]
    found += _words_near_mentions(read, is_all_suspect=bool(_ABOUT_SECRETS.search(file_name)))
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


def _words_near_mentions(text: str, *, is_all_suspect: bool) -> Iterator[tuple[int, int]]:
    """The words shaped like passwords in each block that mentions one, or whose section, lead-in or list does."""
    is_led_in = is_in_list = is_after_mention = is_under_title = False
    sections = _Sections()
    for block in _BLOCK.finditer(text):
        is_mentioned = bool(_ABOUT_SECRETS.search(block[0]))
        is_under_title = is_under_title and not _HEADING.match(block[0])
        is_in_section = sections.is_about_secrets(block[0]) or is_all_suspect or is_under_title
        is_led_in = is_led_in or (is_after_mention and len(block[0].split()) <= 3 and not _HEADING.match(block[0]))
        is_suspect = is_mentioned or is_in_section or is_led_in or (is_in_list and bool(_ITEM.match(block[0])))
        for word in _WORD.finditer(text, *block.span()) if is_suspect else ():
            name = _NAME_BEFORE_VALUE.match(word[0])
            start = word.start() + (name.end() if name else 0)
            if _is_shaped_like_password(value := text[start : word.end()].rstrip(".:?")):
                yield start, start + len(value)
        is_led_in = is_mentioned and bool(_LEADS_ON.search(block[0]))
        is_after_mention = is_mentioned
        is_under_title = (is_under_title and not _is_prose(block[0])) or (is_mentioned and _is_bare_title(block[0]))
        is_in_list = is_suspect and bool(_ITEM.search(block[0]))


def _is_bare_title(block: str) -> bool:
    """Whether it is a heading without a heading's marks, such as `PASSWORDS`. Its section lasts until prose begins."""
    return len(block.split()) <= 4 and not (_HEADING.match(block) or block.rstrip().endswith("."))


def _is_prose(block: str) -> bool:
    return len(block.split()) > 12 and block.rstrip().endswith(".")


class _Sections:
    """Follows a document's headings. A section lasts until a heading of the same or a higher level."""

    def __init__(self) -> None:
        self._level_about_secrets: int | None = None
        self._underlines: list[tuple[str, bool]] = []
        """In reStructuredText, the order in which the kinds of underline first appear gives their levels."""

    def is_about_secrets(self, block: str) -> bool:
        """Whether any of the document's next block is in such a section. A comment in code is no heading."""
        is_inside = self._level_about_secrets is not None and not _HEADING.match(block)
        for heading in _HEADING.finditer(_CODE.sub(lambda code: code["title"] or "", block)):
            level = self._level(heading)
            if self._level_about_secrets is None or level <= self._level_about_secrets:
                self._level_about_secrets = level if _ABOUT_SECRETS.search(heading[0]) else None
            is_inside = is_inside or self._level_about_secrets is not None
        return is_inside or self._level_about_secrets is not None

    def _level(self, heading: re.Match[str]) -> int:
        if heading["marks"]:
            return len(heading["marks"])
        if (underline := (heading["line"], bool(heading["overline"]))) not in self._underlines:
            self._underlines.append(underline)
        return self._underlines.index(underline) + 1


def _unmistakable_passwords(text: str) -> Iterator[tuple[int, int]]:
    """Words with both letter cases, a digit and a symbol inside, and logins such as `ada / Polent4x66`."""
    yield from (password.span() for password in _USER_AND_PASSWORD.finditer(text))
    for word in _WORD.finditer(text):
        value = word[0].strip("*_").rstrip(".:?")
        if _STRONG_PASSWORD.fullmatch(value) and not any(emails(value)):
            start = word.start() + word[0].index(value)
            yield start, start + len(value)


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
