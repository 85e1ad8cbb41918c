"""Reads a text as a person sees it, without its HTML, Markdown or mail markup, and maps changes back to the source."""

import html
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_INLINE_TAGS = frozenset("a abbr b code em font i img kbd label mark s small span strong sub sup tt u".split())  # noqa: SIM905
_BLOCK_TAGS = frozenset(
    "blockquote body br dd div dl dt h1 h2 h3 h4 h5 h6 head hr html li ol p pre table tbody thead tr ul".split()  # noqa: SIM905
)
_CLOSING_TAG = re.compile(r"</([\w:.-]{1,40})>")
_MARKUP = re.compile(
    r"""
    (?P<tag> <(?P<closing>/)? (?P<name>[A-Za-z][\w:.-]{0,39}+) (?: \s(?P<attributes>[^<>=]*+=[^<>]*+) | \s?/? ) > )
    | (?P<entity> &(?: [A-Za-z][A-Za-z0-9]{1,30} | \#[0-9]{1,7} | \#[xX][0-9A-Fa-f]{1,6} ); )
    | (?<!\\)\\{1,4}u(?P<code_point> (?!00[0-7]|[Dd][89A-Fa-f])[0-9A-Fa-f]{4} )    # how JSON escapes a letter such as é
    # Its stars are all that tells such a password from the next word of a sentence.
    | (?P<bold_password> [Pp]assword(?: : | \ is )\ \*\*[A-Za-z]{1,64}\*\* )
    | (?P<emphasis> (?<!\*)\*{2,3}(?!\*) | (?<!`)`{1,2}(?!`) | (?<=:)[*_]{1,2}(?=\s) | (?<=\w)[*_]{1,2}(?=:\s) )
    | (?P<escape> (?<!\\)\\(?=[_.+()-]) )                     # how Markdown escapes a sign
    | (?<=[:=|]\ )\ ++ | (?<!\ )\ +(?=\ \|)                   # padding
    | ^(?:>\ ?)++                                             # a quoted line of a mail
    | =(?=\r?\n)(?<!==)(?<=[^\n]{70})(?<![^\n]{77})\r?\n      # a soft line break of quoted-printable
    """,
    re.VERBOSE | re.MULTILINE,
)
_ESCAPE = re.compile(r"""(?P<kept>\\{1,7}+(?=["']|u[0-9A-Fa-f]{4}))|\\[\\nrt]""")
_UNMISTAKABLE_ESCAPE = re.compile(r"(?<!\\)\\{1,8}+([nrt])(?![a-z])")
"""At any depth of quoting. Before a small letter, it could be part of `C:\\new` or of LaTeX's `\\times`."""
_QUOTED_DATA = re.compile(r"""\A\s*+[{\[]|[{\[]["']|=["']""")
_WINDOWS_PATH = re.compile(r":\\\S*\Z")
_SPACE = re.compile(r"\s*")


class Edit(NamedTuple):
    start: int
    end: int
    new: str


class _Piece(NamedTuple):
    """A part of the reading, and where it is in the source. What stands for a tag is nowhere, so the tag is kept."""

    text: str
    start: int
    end: int


class Reading:
    """`text` is the source without markup. The attributes of its tags follow at the end, so they are searched too.

    A table's cells end in ` | `, and an XML element such as `<pin>1234</pin>` reads as the line `pin: 1234`.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        self._unescaped = without_escapes(source)
        self._elements = set(_CLOSING_TAG.findall(source))
        self._pieces: list[_Piece] = []
        self._starts = [0]
        """Where each piece starts in `text`."""
        for start, end in self._read(0, len(source)):
            self._add("\n", start, start)
            self._read(start, end)
        self.text = "".join(piece.text for piece in self._pieces)

    def source_spans(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The parts of the source that `text[start:end]` was read from."""
        number = bisect_right(self._starts, start) - 1
        while number < len(self._pieces) and (offset := self._starts[number]) < end:
            piece = self._pieces[number]
            if piece.end - piece.start == len(piece.text):
                yield piece.start + max(0, start - offset), min(piece.end, piece.start + end - offset)
            elif piece.end > piece.start:
                yield piece.start, piece.end
            number += 1

    def edited(self, edits: Iterable[Edit]) -> str:
        """The source with these edits of `text`. Only the characters that differ change, so the markup stays."""
        changes = []
        for start, end, new in edits:
            for place in range(start, end):
                character = new[place - start :] if place == end - 1 else new[place - start : place - start + 1]
                if character != self.text[place]:
                    changes += [Edit(*span, character) for span in self.source_spans(place, place + 1)]
        parts, at = [], 0
        for start, end, new in sorted(changes):
            parts += [self._source[at:start], new]
            at = end
        return "".join([*parts, self._source[at:]])

    def _read(self, at: int, end: int) -> list[tuple[int, int]]:
        """Add the pieces of this part of the source. Returns where the attributes of its tags are."""
        source, attributes, copied = self._unescaped, [], at
        while match := _MARKUP.search(source, at, end):
            start, at = match.span()
            self._add(source[copied:start], copied, start)
            copied = start
            if (shown := self._shown(match)) is None:
                continue
            self._add(shown, start, at if match["entity"] or match["code_point"] else start)
            if match["attributes"]:
                attributes.append(match.span("attributes"))
            if match["tag"] and match["name"].lower() not in _INLINE_TAGS and (space := _SPACE.match(source, at, end)):
                at = space.end()
            copied = at
        self._add(source[copied:end], copied, end)
        return attributes

    def _shown(self, match: re.Match[str]) -> str | None:
        """What a reader sees in place of the match, or None if it is no markup after all."""
        before = self._pieces[-1].text[-1] if self._pieces else "\n"
        after = match.string[match.end() : match.end() + 1]
        is_inside_word = before.isalnum() and after.isalnum()
        if match["entity"]:
            return character if len(character := html.unescape(match[0])) == 1 else None
        if match["code_point"]:
            return chr(int(match["code_point"], 16))
        if match["emphasis"]:
            return None if is_inside_word or not (before + after).strip() else ""
        if match["escape"] and _WINDOWS_PATH.search(match.string, max(0, match.start() - 80), match.start()):
            return None
        if not match["tag"]:
            return None if match["bold_password"] else ""
        name, line_break = match["name"].lower(), "" if before == "\n" else "\n"
        if name in _INLINE_TAGS:
            return " " if is_inside_word else ""
        if name in ("td", "th"):
            return " | " if match["closing"] else " " if before.isalnum() else ""
        if name in _BLOCK_TAGS or match["closing"]:
            return line_break
        return f"{line_break}{match['name'].replace('_', ' ')}: " if match["name"] in self._elements else None

    def _add(self, text: str, start: int, end: int) -> None:
        if text:
            self._pieces.append(_Piece(text, start, end))
            self._starts.append(self._starts[-1] + len(text))


def without_escapes(text: str) -> str:
    """The text at the same length. Where it quotes data, the n of a line break's escape is no part of the next word."""
    if "\\" not in text:
        return text
    text = _UNMISTAKABLE_ESCAPE.sub(lambda escape: ("\n" if escape[1] == "n" else " ").rjust(len(escape[0])), text)
    if not _QUOTED_DATA.search(text):
        return text
    return _ESCAPE.sub(lambda escape: escape["kept"] or (" \n" if escape[0] == r"\n" else "  "), text)


def without_markup(text: str) -> str:
    return Reading(text).text if _MARKUP.search(unescaped := without_escapes(text)) else unescaped
