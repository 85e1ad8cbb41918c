"""Writes a run's files."""

import json
import uuid
from collections.abc import Iterable
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.model import Json
from eval_assets.reports import markdown
from eval_assets.reports.cases import Casebook
from eval_assets.reports.html import page
from eval_assets.reports.jsonl import lines
from eval_assets.reports.junit import junit
from eval_assets.reports.report import Report


def write_reports(report: Report, folder: Path) -> None:
    """`scorecard.json` is removed first and written last, so that it never stands beside another run's files."""
    book = Casebook(report)
    remove(folder / "scorecard.json")
    write(folder / "trials.jsonl", lines(book, extra=False))
    if any(trial.trial >= report.outcomes.planned for trial in report.results.trials):
        write(folder / "extra_trials.jsonl", lines(book, extra=True))
    else:
        remove(folder / "extra_trials.jsonl")
    write(folder / "junit.xml", junit(book))
    write(folder / "report.md", [markdown.markdown(book)])
    write(folder / "report.html", page(report, book))
    write_json(folder / "scorecard.json", report.card.model_dump(mode="json"))


def write_json(path: Path, document: Json) -> None:
    write(path, [json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False), "\n"])


def write(path: Path, chunks: Iterable[str]) -> None:
    """Replace the file in one step."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w", encoding="utf-8", newline="\n") as file:
                file.writelines(chunks)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from error


def remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from error


def _unwritable(path: Path, error: OSError) -> BadInput:
    return BadInput(f"cannot write {path}: {error.strerror}. Give --out a folder that can be written to.")
