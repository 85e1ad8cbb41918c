"""Reads the fields that are written in a text: as JSON, a Python repr, YAML, `key=value` or the lines of a form.

No parser of one format would do, since such a text may be cut short, mix formats or stand in the middle of a sentence.
"""

import re
from typing import NamedTuple

from eval_assets.model import Json
from eval_assets.privacy.markup import without_escapes
from eval_assets.privacy.spelling import FUNCTION_WORDS

_QUOTE = r"""(?<!\\)(?:\\{7}|\\{3}|\\?)["']"""
"""Each further round of JSON or of Python's repr puts more backslashes before a quote."""
_NAME = r"[^\W\d][\w.-]{0,59}+(?:\[\w{0,30}\]){0,3}"
_CAPTION = rf"{_NAME}(?: [^\W\d][\w.'’/-]{{0,29}}+){{0,5}}"
_BRACKET = r"[{\[]|(?<![\w.])\((?=(?:\d{1,20}, )?\\?')|(?<![\w.])(?P<type>[A-Za-z][\w.]{0,59}+)\((?=\w{1,60}=|[{\[])"
_TOKEN = re.compile(
    rf"""
    (?P<quote>{_QUOTE}) (?P<quoted_name>[^"\\\n:=]{{1,80}}?) (?P=quote) \ ?(?::|=>?)\s*+
    | ^(?P<indent>[ \t]*+(?:[-*]\ )?) (?P<first_name>(?-x:{_CAPTION}(?=:)|{_NAME})) \ ?(?::(?!//)|=>?)[ \t]*+
    | (?<![^\s,;&?|{{(\["']) (?P<name>(?-x:(?<=[,;|] ){_CAPTION}(?=:)|{_NAME})) \ ?(?::(?!//)|=>?)[ \t]*+
    | (?P<opening>{_BRACKET}) | (?P<closing>[}}\])])
    | (?P<comma>,) | ^(?P<item>[ \t]*+-\ |[ \t]++)
    """,
    re.VERBOSE | re.MULTILINE,
)
_OPENING = re.compile(rf"{_BRACKET}|\((?=['\"])")
_OPENING_QUOTE = re.compile(rf"[bu]?({_QUOTE})")
_SPACE = re.compile(r"\s*+")
_CALL = re.compile(r"[\w.]{1,40}\([0-9, ]{1,60}\)")
"""Such as `datetime.date(1993, 9, 27)`."""
_BARE_VALUE = re.compile(r"(?:(?! \||; )[^\r\n])*+")
_WORDS_IN_SENTENCE = re.compile(
    rf"[a-z][^\s,]*+(?:(?<![.!?]) (?!(?:{'|'.join(sorted(FUNCTION_WORDS))})\b)[^\s,]++)*+"
    r"|[^\W\d][^\s,]*+(?:(?<![.!?]),? (?![a-z])[^\s,]++)*+"
)
"""In `firstName=Oona failed`, the value ends where the capitals do. In lower case, it ends at a word such as "was"."""
_NO_VALUE = frozenset(("", "null", "None", "true", "True", "false", "False", "|", "|-", ">", ">-"))
_AGENT_SPEAKS = re.compile(r"^(?:Agent|Assistant|Bot|Advis[eo]r|Support|Doctor): ", re.MULTILINE | re.IGNORECASE)
_DATABASE_KEY = re.compile(r"\((?P<names>[\w, ]{1,200})\)=\((?P<values>[^()\n]{1,500})\)")
"""As in Postgres's error `Key (email, pin)=(ada@mail.example, 9190) already exists`."""
_ITEM_OF_KEY = re.compile(r"[^, ][^,]*+")
_DEEPEST = 30


class WrittenText(str):
    """A field's name or value, which knows where it starts in the text that it was read from."""

    start: int


class _Level(NamedTuple):
    """What is inside one pair of brackets, or indented under one name."""

    items: list[Json]
    indent: int | None = None
    """That of the name, or None for brackets."""


def written_fields(text: str, offset: int = 0) -> list[Json]:
    """The objects and lists in the text. Each name and value is a `WrittenText`, with its escapes as they stand.

    A quoted value that holds fields of its own becomes a list: the value, and then those. `offset` is where the text
    starts in a longer one.
    """
    return _Reader(text, offset).read() if re.search(r"[:=\[]|', ", text) else []


class _Reader:
    def __init__(self, text: str, offset: int) -> None:
        self._text = text
        self._offset = offset
        self._is_chat = bool(_AGENT_SPEAKS.search(text))
        self._levels = [_Level([], -1)]

    def read(self) -> list[Json]:
        at = 0
        while token := _TOKEN.search(self._text, at):
            at = token.end()
            if (margin := token["item"] or token["indent"]) is not None:
                while (indent := self._levels[-1].indent) is not None and indent >= len(margin):
                    self._levels.pop()
            if group := _name_group(token):
                at = self._read_value(self._part(*token.span(group)), token)
            elif token["closing"]:
                while self._is_in_brackets() and self._levels.pop().indent is not None:
                    pass
            elif token["opening"]:
                self._open(self._part(*token.span("type")) if token["type"] else None)
                at = self._read_item(at)
            elif self._levels[-1].indent is None:
                at = self._read_item(at)
            elif token["item"] and len(self._levels) > 1:
                at = self._read_value(None, token)
        return [*self._levels[0].items, *map(self._database_key, _DATABASE_KEY.finditer(self._text))]

    def _database_key(self, key: re.Match[str]) -> Json:
        names, values = (
            [self._part(*each.span()) for each in _ITEM_OF_KEY.finditer(self._text, *key.span(group))]
            for group in ("names", "values")
        )
        return dict(zip(names, values, strict=False))

    def _part(self, start: int, end: int) -> WrittenText:
        part = WrittenText(self._text[start:end])
        part.start = self._offset + start
        return part

    def _is_in_brackets(self) -> bool:
        return any(level.indent is None for level in self._levels)

    def _add(self, name: WrittenText | None, value: Json) -> None:
        """A name that comes again starts the next object, as in a list of records."""
        items = self._levels[-1].items
        if name is None:
            items.append(value)
        elif items and isinstance(items[-1], dict) and name not in items[-1]:
            items[-1][name] = value
        else:
            items.append({name: value})

    def _open(self, name: WrittenText | None, indent: int | None = None) -> None:
        if len(self._levels) < _DEEPEST:
            self._add(name, items := list[Json]())
            self._levels.append(_Level(items, indent))

    def _read_item(self, at: int) -> int:
        """Read the text or number that follows a bracket or a comma, if it is no name. Returns where to go on."""
        start = space.end() if (space := _SPACE.match(self._text, at)) else at
        if _TOKEN.match(self._text, start):
            return at
        if quoted := self._quoted(start):
            self._add(None, quoted[0])
            return quoted[1]
        if self._text[start : start + 1].isdigit():
            self._add(None, self._bare(start))
        return at

    def _read_value(self, name: WrittenText | None, token: re.Match[str]) -> int:
        """Read the value that follows the token. Returns where to go on."""
        at = token.end()
        if opening := _OPENING.match(self._text, at):
            self._open(name)
            return self._read_item(opening.end())
        if quoted := self._quoted(at):
            self._add(name, quoted[0])
            return quoted[1]
        value = self._bare(at)
        if token["name"] and not self._is_in_brackets() and (words := _WORDS_IN_SENTENCE.match(value)):
            value = value if _CALL.match(value) else self._part(at, at + len(words[0].rstrip(".")))
        if value not in _NO_VALUE:
            # In a chat, what follows `Customer:` is not the customer's name.
            if self._is_chat and (token["first_name"] or "").lower() in ("customer", "patient"):
                return at
            self._add(name, value)
        elif token["first_name"]:
            self._open(name, len(token["indent"]))
        return at + len(value)

    def _quoted(self, at: int) -> tuple[Json, int] | None:
        """The text between the quotes that open here, and where they end."""
        if opening := _OPENING_QUOTE.match(self._text, at):
            escaped_backslash = rf"\\{{{2 * len(opening[1])}}}"
            quote = re.compile(rf"(?<!\\)(?:{escaped_backslash})*+{re.escape(opening[1])}")
            if closing := quote.search(self._text, opening.end()):
                value = self._part(opening.end(), closing.end() - len(opening[1]))
                inner = written_fields(without_escapes(value), value.start)
                return [value, *inner] if inner else value, closing.end()
        return None

    def _bare(self, at: int) -> WrittenText:
        """The value without quotes that starts here. It ends with its line, or at the next name or bracket."""
        if call := _CALL.match(self._text, at):
            return self._part(*call.span())
        is_in_brackets = self._levels[-1].indent is None
        tokens = _TOKEN.finditer(self._text, at)
        ends = (each.start() for each in tokens if is_in_brackets or not (each["comma"] or each["closing"] == ")"))
        line = _BARE_VALUE.match(self._text, at, next(ends, len(self._text)))
        value = line[0].rstrip(" ,;&") if line else ""
        # The quote of a value that was cut short is no part of it.
        return self._part(at + len(value) - len(value.lstrip("\\\"'")), at + len(value))


def _name_group(token: re.Match[str]) -> str | None:
    return next((group for group in ("quoted_name", "first_name", "name") if token[group]), None)
