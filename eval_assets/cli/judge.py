"""`judge validate` and `judge pairwise`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eval_assets.cli.common import CONFIG, Config, console, store_of
from eval_assets.errors import EXIT_CODES, EXIT_INCONCLUSIVE, BadInput

if TYPE_CHECKING:
    from eval_assets.runner.pairwise import Pairwise
    from eval_assets.runner.validation import Attempts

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
        Path | None, typer.Option(metavar="DIR", help="Write validation.json, with every miss, here.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Do not reuse the judge's cached replies.")] = False,
    unattended: Annotated[
        bool, typer.Option("--unattended", help="As the schedule would: fresh, with capped calls.")
    ] = False,
) -> None:
    """Measure the judge against the labels. Exits with 0 if it is validated, 1 if it failed, else 3."""
    from tempfile import TemporaryDirectory

    from eval_assets.config import load_project
    from eval_assets.runner.questions import require_questions

    project = load_project(config)
    require_questions(project)

    from eval_assets.api import new_run_id
    from eval_assets.defs.execute import execute
    from eval_assets.defs.judge import JOB
    from eval_assets.defs.steps import RUN_ID_TAG, option_tags
    from eval_assets.runner.launch import Options
    from eval_assets.runner.validation import FILE, Attempts

    with TemporaryDirectory() as scratch:
        folder = (out or Path(scratch)).absolute()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / FILE).unlink(missing_ok=True)
        except OSError as error:
            raise BadInput(f"--out {out}: {error.strerror}. Name a folder that can be written to.") from None
        run_id, options = new_run_id(), Options(out=folder, fresh=fresh, unattended=unattended)
        with store_of(config).hold(run_id):  # by which the next command knows a Dagster run whose process died
            execute(project, JOB, tags={RUN_ID_TAG: run_id, **option_tags(options)})
        found = Attempts.model_validate_json((folder / FILE).read_bytes())
    _print_attempts(found)
    raise typer.Exit(_EXIT[found.status])


@app.command()
def pairwise(
    a: Annotated[str, typer.Argument(metavar="A", help="A stored run.")],
    b: Annotated[str, typer.Argument(metavar="B", help="Another, on the same cases.")],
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
    from eval_assets.runner.pairwise import judge_pairwise

    found = judge_pairwise(load_project(config), a, b, rubric=rubric, output=output, reference=reference, labels=labels)
    if as_json:
        print(found.model_dump_json(indent=2))
    else:
        _print_pairwise(found)
    distrusted = found.validation and found.validation.status == "failed"
    raise typer.Exit(EXIT_INCONCLUSIVE if distrusted or found.counts["no_verdict"] else 0)


def _print_attempts(found: "Attempts") -> None:
    from eval_assets.reports import screen
    from eval_assets.reports.table import Tone, table
    from eval_assets.reports.text import clipped, count, shown
    from eval_assets.units import dollars

    terminal = console()
    for name, attempt in found.graders.items():
        if attempt.validation.agreement.n:
            figures = [(title, getattr(attempt.validation, key)) for key, title in _FIGURES.items()]
            screen.draw(terminal, table(name, ["check", "figure"], figures), header=False)
        if misses := attempt.misses:
            more = "; the first 3, and --out writes all" if len(misses) > 3 else ""
            screen.title(terminal, f"The judge of {name} missed {count(len(misses), 'label')}{more}")
        for miss in misses[:3]:
            said = {"correct": "yes", "incorrect": "no"}.get(miss.verdict or "", "nothing usable")
            screen.line(terminal, f"  {miss.source}: the label says {'yes' if miss.label else 'no'}, the judge {said}")
            screen.passage(terminal, "  answer", clipped(shown(miss.answer), 300), width=15)
            screen.passage(terminal, "  reasoning", clipped(miss.reasoning, 300), width=15)
    terminal.line()
    tones: dict[str, Tone] = {"validated": "pass", "failed": "fail", "not_validated": "inconclusive"}
    for sentence, attempt in zip(found.sentences(), found.graders.values(), strict=True):
        screen.line(terminal, screen.styled(sentence, tones[attempt.validation.status]))
    screen.line(terminal, f"{count(found.calls, 'call')} to the judge; cost {dollars(found.spent_usd)}.")


def _print_pairwise(found: "Pairwise") -> None:
    from collections import Counter

    from eval_assets.reports import screen
    from eval_assets.reports.table import table
    from eval_assets.reports.text import clipped, count, figure
    from eval_assets.units import dollars

    terminal, total = console(), len(found.pairs)
    titles = {"a": f"A wins ({found.a})", "b": f"B wins ({found.b})", "tie": "ties", "no_verdict": "no verdict"}
    rows = [(title, f"{found.counts[key]:,} of {total:,}", found.rates.get(key, "")) for key, title in titles.items()]
    screen.draw(terminal, table("Pairwise", ["", "pairs", "share of those with a verdict"], rows))
    terminal.line()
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
        screen.line(terminal, text)
