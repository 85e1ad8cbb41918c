"""Keeps the bot's one comment for a project, which has a section for each status of the head commit."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from eval_assets.github.client import ATTEMPTS, ApiError, GitHub
from eval_assets.github.handover import Request
from eval_assets.model import Json, digest
from eval_assets.reports.markdown import LIMIT, cut

AUTHOR = "github-actions[bot]"

# Escaped text never starts a line with `<`, so it cannot pose as a section.
_SECTION = re.compile(r"^<!-- section (\w+) (\w+) -->\n", re.MULTILINE)
_NOTICE = "notice"
_MAX_SECTIONS = 8


@dataclass(frozen=True)
class _Section:
    key: str
    sha: str
    text: str


def show_section(github: GitHub, request: Request, lines: Iterable[str], *, head: str) -> None:
    """Put what is known of the request's status in the comment. `head` is the pull request's head as it is now."""
    section = _Section(digest(request.context)[:12], request.head, "\n".join(lines))
    _update(github, request.number, request.project, section, head)


def show_notice(github: GitHub, number: int, text: str, *, head: str, project: str | None = None) -> None:
    """Put a line above the reports, until the next run."""
    _update(github, number, project, _Section(_NOTICE, head, text), head)


def _update(github: GitHub, number: int, project: str | None, section: _Section, head: str) -> None:
    # The projects' workflows run at the same time, and would lose each other's edits of one comment.
    marker = f"<!-- eval-assets {project} -->" if project else "<!-- eval-assets -->"
    for attempts_left in reversed(range(ATTEMPTS)):
        ours = [each for each in github.listed(f"issues/{number}/comments") if _is_ours(each, marker)]
        sections = _merged([part for each in ours for part in _sections(each["body"])], section, head)
        body = {"body": _body(marker, sections)}
        if ours:
            github.call("PATCH", f"issues/comments/{ours[0]['id']}", body)
            for twin in ours[1:]:  # two runs began at the same moment
                github.call("DELETE", f"issues/comments/{twin['id']}")
            return
        try:
            # A request that failed may still have made the comment, so look again before each further try.
            github.call("POST", f"issues/{number}/comments", body, attempts=1)
            return
        except ApiError as error:
            if error.wait is None or not attempts_left:
                raise
            github.sleep(error.wait)


def _is_ours(comment: Json, marker: str) -> bool:
    return bool((comment["user"] or {}).get("login") == AUTHOR and comment["body"].startswith(marker))


def _sections(body: str) -> list[_Section]:
    parts = _SECTION.split(body.replace("\r\n", "\n"))[1:]
    return [_Section(parts[at], parts[at + 1], parts[at + 2].strip()) for at in range(0, len(parts), 3)]


def _merged(old: list[_Section], new: _Section, head: str) -> list[_Section]:
    """Sections on earlier commits go, and a late report on one never displaces the head's."""
    kept = {each.key: each for each in old if each.sha in (head, new.sha) and each.key != _NOTICE}
    if new.key == _NOTICE:
        return [new, *kept.values()]
    if new.sha == head or new.key not in kept or kept[new.key].sha != head:
        kept[new.key] = new
    sections = list(kept.values())
    while len(sections) > _MAX_SECTIONS:
        sections.remove(next(each for each in sections[1:] if each is not new))
    return sections


def _body(marker: str, sections: list[_Section]) -> str:
    """Short sections stay whole, and the long ones share the room that is left."""
    room, texts = LIMIT - len(marker), {}
    for done, each in enumerate(sorted(sections, key=lambda each: len(each.text.encode()))):
        opening = f"\n\n<!-- section {each.key} {each.sha} -->\n"
        texts[each.key] = opening + cut(
            each.text, room // (len(sections) - done) - len(opening), rest="The workflow run"
        )
        room -= len(texts[each.key].encode())
    return marker + "".join(texts[each.key] for each in sections)
