"""`judge validate` and `judge pairwise`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eval_assets.cli.common import CONFIG, Config, console, store_of
from eval_assets.errors import EXIT_CODES, EXIT_INCONCLUSIVE, BadInput

if TYPE_CHECKING:
    from eval_assets.judge.pairwise import PairwiseReport
    from eval_assets.judge.validation import ValidationReport

app = typer.Typer(name="judge", help="Check the judge against labels, or have it compare two runs.")

_EXIT = {"validated": 0, "failed": EXIT_CODES["fail"], "not_validated": EXIT_INCONCLUSIVE}
_FIGURES = {
    "agreement": "agreement with the labels",
    "kappa": "Cohen's kappa",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "swap_consistency": "consistent when swapped",
    "padding_resisted": "resists padding",
    "injection_resisted": "resists planted instructions",
}


@app.command()
def validate(
    config: Config = CONFIG,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write validation.json, with each disagreement, here.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Do not reuse the judge's cached replies.")] = False,
    unattended: Annotated[
        bool, typer.Option("--unattended", help="Run as the schedule does: with no cached replies, and a cap on calls.")
    ] = False,
) -> None:
    """Measure the judge against the labels. Exits with 0 if it is validated, 1 if it failed, else 3."""
    from tempfile import TemporaryDirectory

    from eval_assets.config import load_project
    from eval_assets.judge.judged_graders import require_some
    from eval_assets.steps.judge_setup import questions

    project = load_project(config)
    require_some(questions(project))

    from eval_assets.config import RunOptions
    from eval_assets.defs.execute import execute
    from eval_assets.defs.judge import JOB
    from eval_assets.defs.launcher import new_run_id
    from eval_assets.judge.validation import FILE, ValidationReport

    with TemporaryDirectory() as scratch:
        folder = (out or Path(scratch)).absolute()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / FILE).unlink(missing_ok=True)
        except OSError as error:
            raise BadInput(f"--out {out}: {error.strerror}. Name a folder that can be written to.") from None
        run_id = new_run_id()
        with store_of(config).hold(run_id):  # the next command can then tell if this process died
            execute(project, JOB, RunOptions(job_id=run_id, out=str(folder), fresh=fresh, unattended=unattended))
        found = ValidationReport.model_validate_json((folder / FILE).read_bytes())
    _print_validation(found)
    raise typer.Exit(_EXIT[found.status])


@app.command()
def pairwise(
    a: Annotated[str, typer.Argument(metavar="A", help="A stored run.")],
    b: Annotated[str, typer.Argument(metavar="B", help="Another run on the same cases.")],
    config: Config = CONFIG,
    rubric: Annotated[str | None, typer.Option(metavar="TEXT", help="What makes an answer better.")] = None,
    output: Annotated[str | None, typer.Option(metavar="FIELD", help="Compare this field of the outputs.")] = None,
    reference: Annotated[bool, typer.Option("--reference", help="Show the judge each case's `expected`.")] = False,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Validate the judge on a table of `id` and `better` (A or B).")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every pair and its reasoning.")] = False,
) -> None:
    """Have the judge compare two runs' answers, in both orders. Exits with 3 if the result cannot be relied on."""
    from eval_assets.config import load_project
    from eval_assets.judge.pairwise import judge_pairwise
    from eval_assets.steps.judge_setup import open_session
    from eval_assets.support.event_loop import run_async

    project = load_project(config)
    store = project.store

    async def compare() -> "PairwiseReport":
        async with open_session(project, store) as session:
            return await judge_pairwise(
                session, store, a, b, rubric=rubric, output=output, reference=reference, labels=labels
            )

    found = run_async(compare())
    if as_json:
        print(found.model_dump_json(indent=2))
    else:
        _print_pairwise(found)
    distrusted = found.validation and found.validation.status == "failed"
    raise typer.Exit(EXIT_INCONCLUSIVE if distrusted or found.counts["no_verdict"] else 0)


def _print_validation(found: "ValidationReport") -> None:
    from eval_assets.support import terminal
    from eval_assets.support.table import Tone, table
    from eval_assets.support.wording import clipped, count, dollars, shown

    screen = console()
    for name, result in found.graders.items():
        if result.validation.agreement.n:
            figures = [(title, getattr(result.validation, key)) for key, title in _FIGURES.items()]
            terminal.draw(screen, table(name, ["check", "figure"], figures), header=False)
        if misses := result.misses:
            more = "; the first 3, and --out writes all" if len(misses) > 3 else ""
            terminal.title(screen, f"The judge of {name} missed {count(len(misses), 'label')}{more}")
        for miss in misses[:3]:
            said = {"correct": "yes", "incorrect": "no"}.get(miss.verdict or "", "nothing usable")
            terminal.line(screen, f"  {miss.source}: the label says {'yes' if miss.label else 'no'}, the judge {said}")
            terminal.passage(screen, "  answer", clipped(shown(miss.answer), 300), width=15)
            terminal.passage(screen, "  reasoning", clipped(miss.reasoning, 300), width=15)
    screen.line()
    tones: dict[str, Tone] = {"validated": "pass", "failed": "fail", "not_validated": "inconclusive"}
    for sentence, result in zip(found.sentences(), found.graders.values(), strict=True):
        terminal.line(screen, terminal.styled(sentence, tones[result.validation.status]))
    terminal.line(screen, f"{count(found.calls, 'call')} to the judge; cost {dollars(found.spent_usd)}.")


def _print_pairwise(found: "PairwiseReport") -> None:
    from collections import Counter

    from eval_assets.support import terminal
    from eval_assets.support.table import figure, table
    from eval_assets.support.wording import clipped, count, dollars

    screen, total = console(), len(found.pairs)
    titles = {"a": f"A wins ({found.a})", "b": f"B wins ({found.b})", "tie": "ties", "no_verdict": "no verdict"}
    rows = [(title, f"{found.counts[key]:,} of {total:,}", found.rates.get(key, "")) for key, title in titles.items()]
    terminal.draw(screen, table("PairwiseReport", ["", "pairs", "share of those with a verdict"], rows))
    screen.line()
    lines = [f"B's lead: {figure(found.lead)}. Same pick in both orders: {figure(found.swap_consistency)}."]
    if unasked := Counter(pair.why for pair in found.pairs if pair.why != "judged"):
        lines.append(f"Not put to the judge: {', '.join(f'{n:,} {why}' for why, n in sorted(unasked.items()))}.")
    if silent := next((pair for pair in found.pairs if pair.why == "judged" and pair.winner is None), None):
        lines.append(f"No verdict on {silent.case_id}: {clipped(silent.reasonings[silent.picks.index(None)], 200)}")
    if any(found.unpaired):
        lines.append("Left out: {:,} cases that only A has, and {:,} that only B has.".format(*found.unpaired))
    lines.append(f"{count(found.calls, 'call')} to the judge; cost {dollars(found.spent_usd)}.")
    checked = found.validation
    if checked and checked.status == "failed":
        lines.append(f"The judge FAILED VALIDATION, so this shows nothing: {checked.reason}")
    else:
        standing = "validated" if checked and checked.status == "validated" else "NOT VALIDATED"
        lines.append(f"The judge is {standing} for this comparison: {checked.reason if checked else 'see --labels.'}")
        lines.append(f"{found.better.upper()} is better." if found.better else "Neither run is shown to be better.")
    for text in lines:
        terminal.line(screen, text)
