"""`erase`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from eval_assets.cli.common import CONFIG, Config
from eval_assets.errors import EXIT_INCONCLUSIVE
from eval_assets.privacy.secrets import scrub

if TYPE_CHECKING:
    from eval_assets.steps.erasing import Erasure

app = typer.Typer()


@app.command()
def erase(
    values: Annotated[list[str], typer.Argument(metavar="VALUE...", help="The person's user id or e-mail address.")],
    config: Config = CONFIG,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
) -> None:
    """Remove one person's text from the store and the reports, and keep them out of later samples. Scores stay."""
    from eval_assets.config import load_project
    from eval_assets.steps.erasing import erase_person
    from eval_assets.support.wording import printable

    done = erase_person(load_project(config), values, dry_run=dry_run)
    for line in _lines(done, dry_run):
        print(printable(scrub(line)))
    raise typer.Exit(EXIT_INCONCLUSIVE if done.to_retry else 0)


def _lines(done: "Erasure", dry_run: bool) -> Iterator[str]:
    from eval_assets.support.wording import some

    if done.erased.counts.total() or done.reports:
        yield "Would erase:" if dry_run else "Erased:"
        yield from (f"  {what}: {count:,}" for what, count in done.erased.counts.items())
    else:
        yield "Nothing was found. Check the spelling, or give the person's user id or e-mail address."
    if done.erased.runs:
        yield f"Runs, whose scores and verdicts stay: {some(done.erased.runs, 20)}"
    for location, action in done.reports.items():
        yield f"Reports {'to be ' if dry_run else ''}{action}: {location}"
    verb = "would leave" if dry_run else "leave"
    yield f"Later samples and daily reports {verb} out their rows, and rows that hold a value given here."
    if done.to_retry:
        yield "Not finished. Mend this, and run `erase` again:"
        yield from (f"  {each}" for each in done.to_retry)
    yield "Out of reach, and left to you:"
    yield from (f"  {each}" for each in done.out_of_reach)
