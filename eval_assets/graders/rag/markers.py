"""Finds the markers of citations, such as `[1]`, and rewrites their rarer forms as the usual ones."""

import re

from eval_assets.graders.rag.pages import PAGE, PAGE_BESIDE

MARKER = re.compile(
    r"(?:\[\^?([^\[\]\n]{1,200})\](?:\(([^()\s]{1,300})\))?|【([^】†\n]{1,300})[^】\n]{0,100}】|"
    r"\((?:(?:sources?|ref): ?|(?:see )?(?:sources?|doc(?:ument)?|passage) (?=\d{1,2}(?:, ?\d{1,2})*\)))"
    rf"([^()\n]{{1,200}})\))(?P<page>{PAGE_BESIDE})?",
    re.IGNORECASE,
)
_PAGE_BEFORE = re.compile(rf"(?<=[\w%] )(\({PAGE}\)) ?({MARKER.pattern})", re.IGNORECASE)
_LINK_IN_OTHER_BRACKETS = re.compile(
    r'\[\[([^\[\]\n]{1,200})\]\]\(([^()\s]{1,300})(?: "([^"\n]{0,200})")?\)|'
    r'\[([^\[\]\n]{1,200})\](?:\(([^()\s]{1,300}) "([^"\n]{0,200})"\)| \((https?://[^()\s]{1,300})\))'
)
_AUTOLINK = re.compile(
    r"(?P<lead>\]: |\]\(|\b(?:at|to|on|via) )?"
    r"<(?P<address>https?://[^\s<>()\[\]|]{1,190})(?:\|(?P<text>[^<>\[\]\n]{1,200}))?>"
)
"""Markdown's `<url>` or Slack's `<url|text>`. In `Apply at <url>`, the address is part of the claim."""
_ADDRESS_AFTER_A_CLAIM = re.compile(r"(?<=[\w%] )\((https?://[^\s<>()]{1,190})\)(?=\.)")
_ESCAPED = re.compile(r"\\\[([\w ,^.-]{1,60})\\\]")
_FILE_SEARCH_MARK = re.compile(r"【\d+:\d+†(?!source】)")
"""OpenAI's file search numbers its own results before it names the file."""
_TRACKING = re.compile(r"[?&]utm_\w+=[\w.-]*\w")
_HTML_LINK = re.compile(r"""<a href=["']([^"'\s()]{1,300})["'][^<>]{0,100}>\[?([^<>\[\]\n]{1,200})\]?</a>""")
_CITE_TAG = re.compile(r"<cite>\[?([^<>\[\]\n]{1,200})\]?</cite>")
_LINK_DEFINITION = re.compile(
    r'^\[(?!\^)([^\[\]\n]{1,200})\]: <?((?:https?://|/)[^\s<>]{1,300})>?( "[^"\n]{0,200}")?$', re.MULTILINE
)
_REFERENCE_LINK = re.compile(r"\[([^\[\]\n]{1,200})\](?:\[([^\[\]\n]{0,200})\])?(?![(\]]|: <?(?:http|/))")
_SUPERSCRIPT = re.compile(
    r"<sup>\[?(\d{1,2}(?:, ?\d{1,2})*)\]?</sup>|<sup>(\[[^<\n]{1,400})</sup>|([⁰¹²³⁴-⁹]+(?:[,˒][⁰¹²³⁴-⁹]+)*)"
)
_PLAIN_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹˒", "0123456789,")
_BASE_OF_A_POWER = re.compile(r"(?:(?<![$€£\d.,])\d+(?:[.,]\d+)*|(?<![^\W\d])(?:[A-Za-z]|[kcm]m|ft|in|yd|mi|mc|CO))\Z")


def with_plain_citations(answer: str) -> str:
    """The answer with its citations in two forms: `[1]`, as for a superscript, and `[1](url)`, as for `[[1]](url)`."""

    def plain(link: re.Match[str]) -> str:
        name, address, title = link[1] or link[4], link[2] or link[5] or link[7], link[3] or link[6]
        return f"[{name}]({address})" + (f"[{title}]({address})" if title else "")

    def inline(link: re.Match[str]) -> str:
        if link["lead"] and not link["text"]:
            return link[0]
        return f"{link['lead'] or ''}[{link['text'] or link['address']}]({link['address']})"

    answer = _ESCAPED.sub(r"[\1]", answer)  # \[1\]
    answer = _FILE_SEARCH_MARK.sub("【", answer)  # 【4:0†returns.md】
    answer = _TRACKING.sub("", answer)  # ?utm_source=chat
    answer = _with_inline_links(answer)  # [Returns][1]
    answer = _HTML_LINK.sub(r"[\2](\1)", answer)  # <a href="url">Returns</a>
    answer = answer.replace("]()", "](#)")  # [Returns]()
    answer = _ADDRESS_AFTER_A_CLAIM.sub(r"<\1>", answer)  # (url).
    answer = _AUTOLINK.sub(inline, answer)  # <url>
    answer = _CITE_TAG.sub(r"【\1】", answer)  # <cite>1</cite>
    answer = with_superscripts_in_brackets(answer)  # ¹
    answer = _LINK_IN_OTHER_BRACKETS.sub(plain, answer)  # [[1]](url)
    return _PAGE_BEFORE.sub(r"\2 \1", answer)  # (p. 3) [1]


def with_superscripts_in_brackets(answer: str) -> str:
    """`years[2]` for `years²`. A power, as in `m²`, stays."""

    def bracketed(mark: re.Match[str]) -> str:
        if mark[2]:
            return mark[2]
        number = (mark[1] or mark[3]).translate(_PLAIN_DIGITS)
        is_power = number != "1" and _BASE_OF_A_POWER.search(answer, max(mark.start() - 20, 0), mark.start())
        return mark[0] if is_power or answer.endswith("⁻", 0, mark.start()) else f"[{number}]"

    return _SUPERSCRIPT.sub(bracketed, answer)


def _with_inline_links(answer: str) -> str:
    """The answer with each Markdown reference link, such as `[Returns][1]` above `[1]: url`, as `[Returns](url)`.

    A number such as `[1]` stays as it is, also in `[1][2]`. Its definition is read as a footnote.
    """
    targets = {each[1].casefold(): each[2] + (each[3] or "") for each in _LINK_DEFINITION.finditer(answer)}
    used: set[str] = set()

    def inline(link: re.Match[str]) -> str:
        text, label = link[1], (link[2] or link[1]).casefold()
        if label not in targets or text.isdecimal():
            return link[0]
        if link[2] and text.casefold() in targets:  # two links side by side
            return _REFERENCE_LINK.sub(inline, f"[{text}] [{link[2]}]")
        used.add(label)
        return f"[{text}]({targets[label]})"

    def unless_spent(definition: re.Match[str]) -> str:
        label = f"[{definition[1]}]"
        is_spent = definition[1].casefold() in used and answer.count(label) - answer.count(f"{label}(") == 1
        return "" if is_spent else definition[0]

    answer = _REFERENCE_LINK.sub(inline, answer)
    return _LINK_DEFINITION.sub(unless_spent, answer)


def written_in(marker: re.Match[str]) -> str:
    """The text between a `MARKER`'s brackets, whichever kind they are."""
    return marker[1] or marker[3] or marker[4]
