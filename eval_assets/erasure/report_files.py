"""Brings the report files that were written earlier in line with the store, in each folder and at each URL."""

import json
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import select

from eval_assets.errors import describe
from eval_assets.model import Json
from eval_assets.model.scorecard import Scorecard
from eval_assets.privacy.secrets import scrub
from eval_assets.reports import write_matrix, write_reports
from eval_assets.reports.copies import copy_url
from eval_assets.reports.stored import runs_quoting, stored_report, stored_run
from eval_assets.store import Store, report_folders, runs, tables
from eval_assets.support.home import COMPARISON_FILE, REPORT_FILES, report_folder

_TRIAL_FILES = ("trials.jsonl", "extra_trials.jsonl")


@dataclass
class ReportFiles:
    """`home` and `url` are where this project's reports go by default. Early runs did not record their folders."""

    store: Store
    home: Path
    url: str | None
    dry_run: bool
    done: dict[str, str] = field(default_factory=dict)
    """By location, whether its reports were `rewritten` or `deleted`."""
    failed: dict[str, str] = field(default_factory=dict)
    """By location, why it could not be read or written."""
    missing: list[str] = field(default_factory=list)
    """The folders that reports were written to, and that this machine does not have."""

    def rewrite(self, run_ids: Collection[str]) -> None:
        """Write these runs' reports again from the store, wherever they still are, and those that quote them."""
        run_ids = {*run_ids, *runs_quoting(self.store, run_ids)}
        recorded = report_folders.recorded(self.store)
        for location in recorded if run_ids else ():
            if Path(location).name == COMPARISON_FILE:
                self._delete_comparison(location)
        for location, eval_run_id in self._locations(run_ids).items():
            if Path(location).name != COMPARISON_FILE and runs.find(self.store, eval_run_id):
                self._reaching(location, self._rewrite, eval_run_id, location in recorded)

    def delete_where(self, has_to_go: Callable[[Json], bool]) -> None:
        """Delete the reports with such a line in trials.jsonl, of the runs that are no longer in the store."""
        stored = {row.eval_run_id for row in self.store.rows(select(tables.runs.c.eval_run_id))}
        for location, eval_run_id in report_folders.recorded(self.store).items():
            if eval_run_id not in stored and Path(location).name == COMPARISON_FILE:
                self._delete_comparison(location)
            elif eval_run_id not in stored:
                self._reaching(location, self._delete_if, has_to_go)

    def _delete_comparison(self, location: str) -> None:
        """A page of `compare` quotes two runs, and only one is on record. The command makes it again."""
        if Path(location).exists():
            self.done[location] = "deleted"
            if not self.dry_run:
                self._reaching(location, lambda _: Path(location).unlink())

    def _locations(self, run_ids: Collection[str]) -> dict[str, str]:
        usual = {str(report_folder(self.home, each).resolve()): each for each in run_ids}
        usual |= {copy_url(self.url, each): each for each in run_ids if self.url}
        known = usual | report_folders.recorded(self.store)
        return {location: eval_run_id for location, eval_run_id in known.items() if eval_run_id in run_ids}

    def _reaching(self, location: str, work: Callable[..., None], *arguments: object) -> None:
        try:
            work(_Folder(location), *arguments)
        except Exception as error:  # each object store's library has errors of its own
            self.failed[location] = scrub(describe(error))

    def _rewrite(self, folder: "_Folder", eval_run_id: str, is_recorded: bool) -> None:
        if not folder.exists():
            if is_recorded and "://" not in folder.location:
                self.missing.append(folder.location)
            return
        card = json.loads(folder.read("scorecard.json") or "{}")
        if card.get("eval_run_id") != eval_run_id or not runs.has_scorecard(self.store, eval_run_id):
            # A run that was refused or cut short has left only some of the files.
            self._delete_if(folder, lambda line: line.get("eval_run_id") == eval_run_id)
            return
        self.done[folder.location] = "rewritten"
        if not self.dry_run:
            with tempfile.TemporaryDirectory() as draft:
                write_reports(stored_report(self.store, eval_run_id), Path(draft))
                folder.replace_with(Path(draft))
            if "://" not in folder.location:
                self._rewrite_matrix(Path(folder.location).parent, eval_run_id)

    def _rewrite_matrix(self, folder: Path, eval_run_id: str) -> None:
        """A matrix lies above its targets' folders, and holds their scorecards and outputs."""
        if (folder / "matrix.json").exists():
            targets = json.loads((folder / "matrix.json").read_text(encoding="utf-8"))["targets"]
            cards = {name: Scorecard.model_validate(each["scorecard"]) for name, each in targets.items()}
            if any(card.eval_run_id == eval_run_id for card in cards.values()):
                stored = {
                    name: card for name, card in cards.items() if runs.has_scorecard(self.store, card.eval_run_id)
                }
                reports = {name: stored_run(self.store, card.eval_run_id) for name, card in stored.items()}
                write_matrix(cards | {name: report.card for name, report in reports.items()}, reports, folder)

    def _delete_if(self, folder: "_Folder", has_to_go: Callable[[Json], bool]) -> None:
        lines = (line for name in _TRIAL_FILES for line in folder.read(name).splitlines() if line)
        if found := next(filter(has_to_go, map(json.loads, lines)), None):
            self.done[folder.location] = "deleted"
            if not self.dry_run:
                folder.delete_reports()
                if "://" not in folder.location:
                    self._rewrite_matrix(Path(folder.location).parent, found.get("eval_run_id"))


class _Folder:
    """A folder on this machine or in an object store."""

    def __init__(self, location: str) -> None:
        import fsspec

        self.location = location
        self._filesystem, self._path = fsspec.url_to_fs(location)

    def exists(self) -> bool:
        return bool(self._filesystem.exists(self._path))

    def read(self, name: str) -> bytes:
        path = f"{self._path}/{name}"
        return bytes(self._filesystem.cat_file(path)) if self._filesystem.exists(path) else b""

    def replace_with(self, draft: Path) -> None:
        for file in draft.iterdir():
            self._filesystem.put_file(str(file), f"{self._path}/{file.name}")

    def delete_reports(self) -> None:
        for name in REPORT_FILES:
            if self._filesystem.exists(path := f"{self._path}/{name}"):
                self._filesystem.rm_file(path)
