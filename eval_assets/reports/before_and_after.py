"""Prints how cases have changed, with the words that differ marked."""

from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.text import Text

from eval_assets.reports.changes import KINDS, CaseChange, count_by_kind, counted
from eval_assets.reports.differences import Field, Marked, shortened
from eval_assets.support.terminal import hanging, line, styled, title
from eval_assets.support.wording import printable, some

_SIDES = (("before", "[-", "-]", "bold yellow"), ("now", "{+", "+}", "bold cyan"))
"""For each side: its label, the marks that `git diff --word-diff` also uses, and the style that replaces them."""
_SHORT_CHARACTERS = 200
_SHORT_FIELDS = 3


def print_changes(changes: Mapping[str, CaseChange], console: Console, most: int) -> None:
    """The first cases in short, and the ids of the rest."""
    if not changes:
        return
    title(console, "Before and after: " + ", ".join(counted(kind, n) for kind, n in count_by_kind(changes).items()))
    listed = list(changes.items())
    for case_id, change in listed[:most]:
        results = styled("".join(f"; {phrase}" for phrase in change.results), "muted")
        hanging(console, styled(f"  {case_id}  ", bold=True), styled(change.kind, KINDS[change.kind]) + results)
        differing = [field for field in change.fields() if field.differs]
        short = [Field(name, [shortened(side, _SHORT_CHARACTERS) for side in sides]) for name, sides in differing]
        print_fields(short[:_SHORT_FIELDS], console, indent=4)
        if more := [field.name for field in differing[_SHORT_FIELDS:]]:
            line(console, styled(f"    also changed: {some(more)}", "muted"))
    for kind in count_by_kind(dict(listed[most:])):
        ids = [case_id for case_id, change in listed[most:] if change.kind == kind]
        hanging(console, styled(f"  {kind}: ", KINDS[kind]), styled(some(ids, 10)))


def print_fields(fields: Sequence[Field], console: Console, *, indent: int) -> None:
    width = max((len(field.name) + 2 for field in fields if field.name != "output"), default=0)
    for field in fields:
        names = [field.name if width else "", ""]
        for name, side, (label, *marks) in zip(names, field.sides, _SIDES, strict=True):
            hanging(
                console, styled(f"{' ' * indent}{name:<{width}}{label:<8}", "muted"), _marked(side, console, *marks)
            )


def _marked(side: Marked, console: Console, opening: str, closing: str, style: str) -> Text:
    if not any(side):
        return styled("(absent)", "muted")
    has_colour = console.is_terminal and console.color_system and not console.no_color
    text = Text()
    for at, piece in enumerate(printable(each).expandtabs(4) for each in side):
        if at % 2 == 0 or not piece:
            text.append(piece)
        else:
            text.append(piece if has_colour and piece.strip() else f"{opening}{piece}{closing}", style)
    return text
