"""`generate`: drafts cases from a team's documents."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eval_assets.cli.common import CONFIG, Config, complain
from eval_assets.errors import EXIT_INCONCLUSIVE, BadInput

if TYPE_CHECKING:
    from eval_assets.config import Project
    from eval_assets.config.schema import Limits
    from eval_assets.generation.drafting import Drafter, Request
    from eval_assets.generation.passages import Documents
    from eval_assets.llm import ModelSpec
    from eval_assets.model import Case

app = typer.Typer()


@app.command()
def generate(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Text or Markdown files, or folders of them.")],
    cases: Annotated[int, typer.Option(metavar="N", min=1, max=10_000, help="The most cases to draft.")] = 50,
    unanswerable: Annotated[
        float,
        typer.Option(metavar="SHARE", min=0, max=1, help="The share of questions that the documents must not answer."),
    ] = 0.2,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Add them to this file; by default datasets/generated.jsonl.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="PROVIDER:NAME", help="The model that drafts; by default the judge.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the planned calls, and make none.")] = False,
    config: Config = CONFIG,
) -> None:
    """Draft cases from documents with a model, for people to review with `label --dataset`."""
    import os
    import shlex

    from eval_assets.cases import append_cases, read_cases
    from eval_assets.cases.writing import check_appendable
    from eval_assets.config import load_project
    from eval_assets.generation.drafting import Drafter, plan
    from eval_assets.generation.passages import read_documents
    from eval_assets.store.cache import StoreCache
    from eval_assets.support.event_loop import run_async

    project = load_project(config)
    limits, writer = project.file.limits, _model(project, model)
    out = out or Path(os.path.relpath(project.root / "datasets" / "generated.jsonl"))
    check_appendable(out)
    existing = read_cases(out) if out.exists() else []
    for tier in project.tiers.values():
        existing += tier.cases() if tier.dataset and tier.dataset.exists() else []
    documents = read_documents(paths)
    requests = plan(documents.passages, cases, unanswerable)
    writer.check()
    limits.check_price(writer)
    _print_plan(documents, requests, writer, limits)
    if dry_run:
        return
    writer.require_key()

    async def draft() -> "tuple[Drafter, list[Case]]":
        async with limits.caller(StoreCache(project.store)) as caller:
            drafter = Drafter(writer, caller, documents.passages)
            known = [case.input for case in existing if isinstance(case.input, str)]
            return drafter, await drafter.draft(requests, known, limits.deadline())

    drafter, drafted = run_async(draft())
    _print_result(drafter, drafted, append_cases(out, drafted), out)
    if drafted:
        print(f"They are model-labelled. Review them with `eval-assets label --dataset {shlex.quote(str(out))}`.")
    if drafter.failures:
        complain("The same command again goes on from here, and pays for no reply twice.")
        raise typer.Exit(EXIT_INCONCLUSIVE)


def _model(project: "Project", written: str | None) -> "ModelSpec":
    from pydantic import ValidationError

    from eval_assets.llm import ModelSpec
    from eval_assets.llm.providers import PROVIDERS

    if written is None and project.file.judge:
        return project.file.judge
    provider, _, name = (written or "").partition(":")
    try:
        return ModelSpec.parse({"provider": provider, "model": name}, project.root)
    except ValidationError:
        raise BadInput(
            f"name the model that drafts the cases, as --model PROVIDER:NAME with {' or '.join(PROVIDERS)} for the "
            f"provider, or give {project.path.name} a `judge`."
        ) from None


def _print_plan(documents: "Documents", requests: "Sequence[Request]", model: "ModelSpec", limits: "Limits") -> None:
    from eval_assets.generation.drafting import estimated_tokens
    from eval_assets.llm.addresses import display_url
    from eval_assets.model import Usage
    from eval_assets.support.wording import count, dollars, one_line, some

    files = {passage.file for passage in documents.passages}
    print(f"Read {count(len(documents.passages), 'passage')} in {count(len(files), 'file')}.")
    if documents.passed_over:
        print(one_line(f"Not text, and so left out: {some([each.name for each in documents.passed_over])}."))
    calls, (sent, received) = sum(each.calls for each in requests), estimated_tokens(requests)
    cost = model.cost(Usage(input_tokens=sent, output_tokens=received))
    print(
        f"Planned: up to {count(calls, 'call')} to {model.model} at {display_url(model.url)} for "
        f"{count(sum(each.count for each in requests), 'case')}, "
        + ("at an unknown price." if cost is None else f"for roughly {dollars(cost)}."),
        flush=True,
    )
    if limits.max_calls and calls > limits.max_calls:
        print(f"limits.max_calls stops it after {limits.max_calls:,}.", flush=True)


def _print_result(drafter: "Drafter", drafted: "Sequence[Case]", added: int, out: Path) -> None:
    from eval_assets.support.wording import count, dollars, one_line

    spent = f", for {dollars(drafter.caller.spent_usd)}" if drafter.model.has_price() else ""
    without_answer = sum("unanswerable" in case.tags for case in drafted)
    print(
        f"Added {count(added, 'case')} to {out}, {without_answer:,} of them unanswerable, with "
        f"{count(drafter.caller.calls, 'call')}{spent}."
    )
    for reason, number in drafter.dropped.most_common():
        print(f"Dropped {number:,} that {reason}.")
    for cause, number in drafter.failures.most_common(5):
        complain(one_line(f"{count(number, 'case')} could not be drafted: {cause}"))
