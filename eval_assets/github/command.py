"""Reads `/run-eval` from a comment. Only the first line counts, and none of it reaches a shell."""

import re
import shlex
from dataclasses import dataclass

from eval_assets.errors import BadInput, suggest

NAME = "/run-eval"

# An abbreviated SHA is not enough: an author can make a second commit that shares it.
_SHA = (r"[0-9a-fA-F]{40}", "all 40 characters of the head commit's SHA")
_FLAGS = {
    "--tier": (r"[A-Za-z][A-Za-z0-9_]{0,59}", "the name of a tier"),
    "--dataset": (
        r"(?!/)(?!(.*/)?\.\.(/|$))[\w .,+=@()/-]{1,300}",
        "the path of a file in the repository, with no .. and no / in front",
    ),
    "--project": (r"[A-Za-z][A-Za-z0-9_-]{0,59}", "the `name` in a project's config"),
    "--accept": _SHA,
    "--sha": _SHA,
}


@dataclass(frozen=True, kw_only=True)
class Command:
    tier: str = "prime"
    dataset: str | None = None
    project: str | None = None
    """The one project that is to answer. By default each project of the repository does."""
    accept: str | None = None
    """The commit whose own cases, graders, gates and baseline are to judge it."""
    sha: str | None = None
    """The commit that the commenter has read. Nothing runs if the head is another."""

    def is_for(self, project: str | None) -> bool:
        return self.project in (None, project)


def is_command(comment: str) -> bool:
    return comment.lower().split(maxsplit=1)[:1] == [NAME]


def parse(comment: str) -> Command:
    """The command in a comment for which `is_command` holds. Raises BadInput."""
    try:
        words = iter(shlex.split(comment.strip().splitlines()[0].replace("\xa0", " "))[1:])
    except ValueError:
        raise BadInput("a quote is not closed. Close it, or leave it out.") from None
    given: dict[str, str] = {}
    for word in words:
        # Phones turn two hyphens into a dash.
        flag, equals, value = re.sub("^[—–]", "--", word).partition("=")
        if (flag := flag.lower()) not in _FLAGS:
            raise BadInput(f"unknown option '{flag[:60]}'. {suggest(flag[:60], _FLAGS)}")
        value = value if equals else next(words, "")
        pattern, wanted = _FLAGS[flag]
        if value.startswith("-") or not re.fullmatch(pattern, value):
            raise BadInput(f"{flag} takes {wanted}.")
        if flag[2:] in given:
            raise BadInput(f"{flag} is given twice. Keep one.")
        given[flag[2:]] = value.lower() if _FLAGS[flag] is _SHA else value
    if "accept" in given and "dataset" in given:
        raise BadInput("--accept is for a tier's own dataset. Leave out --dataset.")
    return Command(**given)
