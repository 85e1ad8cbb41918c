"""Finds the sources that an answer names in round brackets or in prose, and marks them as citations."""

import re
from collections.abc import Sequence

from eval_assets.graders.rag.addresses import WEB_ADDRESS
from eval_assets.graders.rag.joined_names import is_written_as_a_code, joined_names
from eval_assets.graders.rag.markers import MARKER
from eval_assets.graders.rag.pages import PAGE_BESIDE
from eval_assets.graders.rag.passage_names import cited_passage, has_form_of_an_id, without_places
from eval_assets.graders.rag.passages import RetrievedPassage
from eval_assets.support.equality import without_emphasis

_IN_ROUND_BRACKETS = re.compile(r"(?<= )[*_]*\(([^()\n]{1,200})\)[*_]*(?=[.,;:!?]| *$| [A-Z])", re.MULTILINE)
_QUOTED_SOURCE = re.compile(r"(?P<lead>\b(?i:according to|as stated in) )[\"“](?P<name>[^\"“”\n]{1,200})[\"”]")
_HYPHENATED = re.compile(r"[a-z]+(?:-[a-z]+)+")
_TITLE = re.compile(r"[A-Z][a-z]+(?: (?:(?:and|&|of|for) )?[A-Z][a-z]+)+")
"""Two styles of a source's name: `overdue-fines` and `Overdue Fines`."""
_NAME_WITH_A_PAGE = re.compile(
    rf"(?<= )[*_]*\((?:[Ss]ee )?(?P<bracketed>[^()\[\]\n]{{1,200}}?)(?P<inside>{PAGE_BESIDE})\)[*_]*|"
    r"(?P<lead>\b(?i:according to|based on|per|see|(?:stated|described|noted|mentioned) in) (?:the )?)"
    rf"(?P<name>[^()\[\]\n]{{1,100}}?)(?P<after>{PAGE_BESIDE})"
)


def with_titles_cited(answer: str, passages: Sequence[RetrievedPassage]) -> str:
    """The answer with a citation for each `(Returns Policy)` or `(REG-03)` that ends a clause.

    In an answer that cites in this way, an unknown name of the same style is a citation too, of an invented source.
    It stays text if a passage mentions it, since it may be the name of a product or a fault.
    """
    names = {alias for each in passages for alias in each.aliases if not WEB_ADDRESS.match(alias)}
    names |= {each.id for each in passages if each.id and _HYPHENATED.fullmatch(each.id)}
    used = names.intersection(map(_name_inside, _IN_ROUND_BRACKETS.finditer(answer)))
    styles = [style for style in (_HYPHENATED, _TITLE) if any(map(style.fullmatch, used))]

    def is_quoted(name: str) -> bool:
        return not cited_passage(name, passages) and any(name.casefold() in each.text.casefold() for each in passages)

    def is_cited_id(name: str) -> bool:
        return is_written_as_a_code(name, passages) and not is_quoted(name)

    def cited(found: re.Match[str]) -> str:
        inside = _name_inside(found)
        is_pointed_to = found[1].lower().startswith("see ") and any(inside == each.id for each in passages)
        if (
            inside in names
            or is_pointed_to
            or (any(style.fullmatch(inside) for style in styles) and not is_quoted(inside))
        ):
            return f"【{inside}】"
        groups, has_other_words = joined_names(without_places(inside, passages), passages)
        has_an_id = any(is_cited_id(name) for group in groups for name in group)
        return f"【{inside}】" if has_an_id and not (has_other_words or MARKER.search(found[0])) else found[0]

    def attributed(found: re.Match[str]) -> str:
        return f"{found['lead']}【{found['name']}】" if found["name"] in names else found[0]

    return _QUOTED_SOURCE.sub(attributed, _IN_ROUND_BRACKETS.sub(cited, answer))


def _name_inside(brackets: re.Match[str]) -> str:
    return without_emphasis(brackets[1]).removeprefix("see ").removeprefix("See ").strip('"')


def with_paged_names_cited(answer: str, passages: Sequence[RetrievedPassage]) -> str:
    """The answer with a citation for each `(Returns, p. 3)` or `According to Returns (p. 3)` that names a passage."""

    def cited(found: re.Match[str]) -> str:
        name = without_emphasis(found["bracketed"] or found["name"]).strip('",')
        page = found["inside"] or found["after"]
        if name.isdecimal() or MARKER.search(found[0]) or not cited_passage(name, passages):
            return found[0]
        is_an_id = has_form_of_an_id(name + page, passages)
        return (found["lead"] or "") + (f"【{name}{page}】" if is_an_id else f"【{name}】{page}")

    return _NAME_WITH_A_PAGE.sub(cited, answer)
