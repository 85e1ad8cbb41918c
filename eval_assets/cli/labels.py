"""`label`, the queue in the terminal, and `labels`, which moves labels in and out and reports on them."""

import getpass
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eval_assets.cli.common import CONFIG, Config, console, store_of
from eval_assets.errors import BadInput, suggest

if TYPE_CHECKING:
    from eval_assets.config import Project
    from eval_assets.judge.labelling import Labelling
    from eval_assets.model import Case

app = typer.Typer()
group = typer.Typer(name="labels", help="Export, import and count labels.")
app.add_typer(group)

LabellerOption = Annotated[
    str | None, typer.Option("--as", metavar="NAME", help="Who is labelling. By default your login.")
]
ByModelOption = Annotated[bool, typer.Option("--model", help="Record the labels as a model's. --as gives its name.")]
TierOption = Annotated[str | None, typer.Option(metavar="NAME", help="Take only this tier's newest run.")]
RunOption = Annotated[str | None, typer.Option(metavar="ID", help="Take only this run.")]
OnlyOption = Annotated[str | None, typer.Option(metavar="WHAT", help="`verdicts`, `expected`, or one judge grader.")]
NewOption = Annotated[bool, typer.Option("--new", help="Leave out what others have labelled.")]
DatasetOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Review the cases of this file instead.")]
FileArgument = Annotated[Path, typer.Argument(metavar="FILE")]


@app.command()
def label(
    config: Config = CONFIG,
    labeller: LabellerOption = None,
    tier: TierOption = None,
    run: RunOption = None,
    only: OnlyOption = None,
    dataset: DatasetOption = None,
    new: NewOption = False,
    disputed: Annotated[
        bool, typer.Option("--disputed", help="Show again the items on which labellers disagree.")
    ] = False,
    by_model: ByModelOption = False,
) -> None:
    """Label answers or cases in the terminal, without seeing what the judge or other labellers said."""
    from eval_assets.cli.label_queue import LabelQueue

    if new and disputed:
        raise BadInput("--new leaves out what has labels, and --disputed takes only that. Keep one.")
    labelling, name = _labelling(config, tier, run, only, dataset), _name(labeller, by_model)
    if not (items := labelling.queue(name, "disputed" if disputed else "new" if new else "mine")):
        print("No label is disputed." if disputed else _nothing(name))
    elif not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise BadInput("`label` needs a terminal. Without one, use `labels export` and `labels import`.")
    else:
        LabelQueue(labelling, name, "model" if by_model else "person", console()).work(items)


@group.command()
def export(
    file: FileArgument,
    config: Config = CONFIG,
    labeller: LabellerOption = None,
    tier: TierOption = None,
    run: RunOption = None,
    only: OnlyOption = None,
    dataset: DatasetOption = None,
    new: NewOption = False,
    given: Annotated[bool, typer.Option("--given", help="Write everyone's labels instead of the queue.")] = False,
) -> None:
    """Write the queue as CSV, with a blank `label` column to fill in."""
    from eval_assets.judge.label_files import write_table
    from eval_assets.support.wording import count

    if given and (labeller or tier or run or new):
        raise BadInput("--given writes everyone's labels from all runs. Only --only or --dataset narrows it.")
    labelling = _labelling(config, tier, run, only, dataset)
    rows = labelling.given if given else labelling.queue(_name(labeller), "new" if new else "mine")
    if not rows:
        print("There are no labels, so no file was written." if given else _nothing(_name(labeller)))
        return
    write_table(labelling, file, rows)
    then = "" if given else " Fill in its `label` column, then run `eval-assets labels import` on it."
    print(f"Wrote {count(len(rows), 'row')} to {file}.{then}")


@group.command("import")
def import_(
    file: FileArgument,
    config: Config = CONFIG,
    labeller: LabellerOption = None,
    by_model: ByModelOption = False,
    grader: Annotated[
        str | None, typer.Option(metavar="NAME", help="The grader for the rows that do not name one.")
    ] = None,
) -> None:
    """Import a filled-in export, or rows of `input`, `answer` and `verdict`. If a row is bad, none is stored."""
    from eval_assets.judge import label_store
    from eval_assets.judge.judged_graders import note_on_outdated_labels
    from eval_assets.judge.label_files import LabelImporter, changes
    from eval_assets.support.wording import count

    labelling = _labelling(config)
    found, blank = LabelImporter(labelling, _name(labeller, by_model), "model" if by_model else "person", grader).read(
        file
    )
    added, changed = changes(found, label_store.load(labelling.store))
    label_store.save(labelling.store, found)
    who = f" by {', '.join(sorted({each.labeller for each in found}))}" if found else ""
    print(
        f"Imported {count(len(found), 'label')}{who}: {added:,} new, {changed:,} changed. Rows left blank: {blank:,}."
    )
    asked = {each.about for each in labelling.questions}
    outdated = {each.item.name for each in found if each.item.kind == "verdict" and each.item.about not in asked}
    for question in (each for each in labelling.questions if each.name in outdated):
        print(note_on_outdated_labels(question, label_store.load(labelling.store, "verdict")))


@group.command()
def accept(
    file: FileArgument,
    to: Annotated[str, typer.Option(metavar="TIER", help="The tier whose dataset gets the cases.")] = "prime",
    config: Config = CONFIG,
) -> None:
    """Copy the cases that passed review from a file into a tier's dataset."""
    from eval_assets.cases import append_cases
    from eval_assets.config import load_project
    from eval_assets.judge import label_store
    from eval_assets.judge.case_review import review_of
    from eval_assets.support.wording import count, one_line, some

    project = load_project(config)
    tier = project.tier(to)
    if tier.dataset is None:
        raise BadInput(f"--to: {to} has no dataset file. Name a tier that has one.")
    review = review_of(_cases_in(file, project), label_store.load(store_of(config), "case"))
    added = append_cases(tier.dataset, review.accepted, tier.columns, tier.file_options)
    print(f"Found right: {len(review.accepted):,}. Added {count(added, 'case')} to {tier.spec.dataset}.")
    left = {"Found wrong": review.rejected, "Disputed": review.disputed, "Not reviewed": review.waiting}
    for title, cases in left.items():
        if cases:
            print(one_line(f"{title}: {len(cases):,} ({some([case.id for case in cases])})."))


@group.command()
def status(config: Config = CONFIG) -> None:
    """Count the labels by class, and show how far the labellers agree and what they dispute."""
    from eval_assets.config import load_project
    from eval_assets.judge import label_status
    from eval_assets.steps import judge_setup
    from eval_assets.support.terminal import draw

    project = load_project(config)
    labelling = judge_setup.labelling(project, store_of(config))
    for table in label_status.status(labelling, project.file.judge):
        draw(console(), table)
    if not labelling.given:
        print("No labels count yet. Give some with `eval-assets label`.")


@group.command()
def keep(
    grader: Annotated[
        str | None, typer.Argument(help="The grader, such as `tone/judge`, if there are several.")
    ] = None,
    config: Config = CONFIG,
    old_name: Annotated[
        str | None, typer.Option("--from", metavar="NAME", help="The name that the grader had before.")
    ] = None,
) -> None:
    """Keep a grader's labels after a change to its rubric that leaves the meaning as it was."""
    from eval_assets.judge import label_store
    from eval_assets.judge.judged_graders import carried_over, earlier_wording, question_named
    from eval_assets.support.terminal import passage
    from eval_assets.support.wording import count

    labelling = _labelling(config)
    question, given = question_named(labelling.questions, grader), label_store.load(labelling.store, "verdict")
    earlier = earlier_wording(question, given, old_name)
    if not (carried := carried_over(question, earlier, given)):
        raise BadInput(
            f"{old_name or question.name} has no labels left to keep. `eval-assets labels status` counts them."
        )
    label_store.save(labelling.store, carried)
    passage(console(), "was", earlier[0].item.question, width=7)
    passage(console(), "now", question.grader.criterion, width=7)
    print(f"Kept {count(len(carried), 'label')} for {question.name}. Now run `eval-assets judge validate`.")


@group.command()
def remove(labeller: Annotated[str, typer.Argument(metavar="NAME")], config: Config = CONFIG) -> None:
    """Delete all of one labeller's labels, after asking."""
    from eval_assets.judge import label_store
    from eval_assets.support.wording import count

    store, name = store_of(config), _name(labeller)
    names = [each.labeller for each in label_store.load(store)]
    if name not in names:
        raise BadInput(f"there is no labeller '{name}'. {suggest(name, set(names))}")
    typer.confirm(f"Delete {count(names.count(name), 'label')} by {name}?", abort=True)
    print(f"Deleted {count(label_store.remove(store, name), 'label')}.")


def _labelling(
    config: Path, tier: str | None = None, run: str | None = None, only: str | None = None, dataset: Path | None = None
) -> "Labelling":
    from eval_assets.config import load_project
    from eval_assets.steps import judge_setup

    if tier and run:
        raise BadInput("--tier and --run both say which run to label. Keep one.")
    if dataset and (tier or run or only):
        raise BadInput("--dataset reviews the cases of one file, and so takes none of --tier, --run and --only.")
    project = load_project(config)
    labelling = judge_setup.labelling(project, store_of(config), tier, run, only)
    return replace(labelling, to_review=_cases_in(dataset, project)) if dataset else labelling


def _cases_in(file: Path, project: "Project") -> "list[Case]":
    """The cases of a file, read as its tier reads them if it is some tier's dataset."""
    from eval_assets.cases import read_cases

    path = project.find(file)
    for tier in project.tiers.values():
        if tier.dataset and tier.dataset.resolve() == path.resolve():
            return tier.cases()
    return read_cases(path, project.file.columns)


def _name(labeller: str | None, by_model: bool = False) -> str:
    from eval_assets.judge.label_files import labeller_name

    if by_model and not labeller:
        raise BadInput("--model needs the model's name. Give it with --as.")
    try:
        return labeller_name(getpass.getuser() if labeller is None else labeller)
    except (KeyError, OSError):  # a container's user may have no name
        raise BadInput("there is no login name to record. Say who is labelling with --as.") from None


def _nothing(name: str) -> str:
    return f"There is nothing for {name} to label. Items are a run's judged answers, production cases or a --dataset."
