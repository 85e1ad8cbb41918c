"""Labels as a table: out to a spreadsheet, and back from it or from a team's own labelled rows."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from eval_assets.errors import BadInput, suggest
from eval_assets.graders import Subject
from eval_assets.judge import consensus, label_store
from eval_assets.judge.judged_graders import question_named
from eval_assets.judge.labelling import Labelling
from eval_assets.judge.labels import Item, Label, MadeBy
from eval_assets.model import Json, as_text
from eval_assets.support.equality import normalised
from eval_assets.support.limits import MAX_FILE_BYTES
from eval_assets.tables.cells import csv_cell, parse_cell
from eval_assets.tables.files import is_table
from eval_assets.tables.rows import read_rows

_COLUMNS = ("item", "grader", "question", "input", "reference", "answer", "label", "labeller", "made_by")
_OTHER_COLUMN_NAME = {"label": "verdict", "answer": "output", "reference": "expected"}
_YES_NO = {"yes": True, "y": True, "no": False, "n": False}
_VERDICTS = (
    _YES_NO
    | dict.fromkeys(("correct", "pass", "passed", "true", "1"), True)
    | dict.fromkeys(("incorrect", "fail", "failed", "false", "0"), False)
)
_MOST_PROBLEMS = 10


def labeller_name(name: str) -> str:
    """The name in one spelling, so that `Ana` and `ana` do not count as two labellers who agree."""
    folded = normalised(name)
    if not (folded and folded.isprintable() and len(folded) <= 100):
        raise BadInput("a labeller's name takes 1 to 100 printable characters.")
    return folded


def label_text(label: Label) -> Json:
    return label.value if label.item.kind == "expected" else "yes" if label.value else "no"


def write_table(labelling: Labelling, path: Path, rows: Sequence[Item | Label]) -> None:
    """Write labels, or items with a blank `label`. An existing file may hold someone's work, and is never replaced."""
    if path.suffix.lower() != ".csv":
        raise BadInput(f"{path.name}: labels are exported as CSV. Give a name that ends in .csv.")
    items = [row.item if isinstance(row, Label) else row for row in rows]
    label_store.note_exported(labelling.store, items)
    try:
        with path.open("x", encoding="utf-8-sig", newline="") as file:  # Excel needs the byte-order mark
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)  # a spreadsheet splits at its own locale's separator
            writer.writerow(_COLUMNS)
            for item, row in zip(items, rows, strict=True):
                given = (label_text(row), row.labeller, row.made_by) if isinstance(row, Label) else (None,) * 3
                cells = (
                    item.id,
                    labelling.name_of(item),
                    item.question,
                    item.input,
                    item.reference,
                    item.answer,
                    *given,
                )
                writer.writerow(map(csv_cell, cells))
    except FileExistsError:
        raise BadInput(f"{path} is there already, and may hold labels. Remove it, or give another name.") from None
    except OSError as error:
        raise BadInput(f"{path}: cannot be written ({error.strerror}). Check its folder and permissions.") from None


@dataclass(frozen=True)
class LabelImporter:
    """Reads a table of labels. `labeller`, `made_by` and `grader` are the defaults for rows that leave them blank."""

    labelling: Labelling
    labeller: str
    made_by: MadeBy
    grader: str | None = None

    def read(self, path: Path) -> tuple[list[Label], int]:
        """The labels, and the number of rows that have none. Raises BadInput, naming the rows, if any is unusable."""
        found: dict[tuple[str, str], tuple[str, Label]] = {}
        problems: list[str] = []
        columns: set[str] = set()
        blank, table = 0, is_table(path)
        wanted = (*_COLUMNS, *_OTHER_COLUMN_NAME.values())
        for place, row in read_rows(path, wanted, max_bytes=MAX_FILE_BYTES, plain_newlines=True):
            columns.update(row)
            try:
                if (label := self._label(row, place, table)) is None:
                    blank += 1
                    continue
            except (BadInput, ValueError) as error:
                problems.append(f"{place}: {error}")
                continue
            first, same = found.setdefault((label.item.id, label.labeller), (place, label))
            if consensus.spelling(same.value) != consensus.spelling(label.value):
                problems.append(f"{place}: {first} gives this item another label by the same labeller. Keep one.")
        if not columns:
            raise BadInput(f"{path.name} has no rows.")
        if not columns & {"label", "verdict"}:
            raise BadInput(f"{path.name}: there is no column `label` or `verdict`. {suggest('label', columns)}")
        if problems:
            more = [f"... and {len(problems) - _MOST_PROBLEMS:,} more."] if len(problems) > _MOST_PROBLEMS else []
            raise BadInput("\n".join([*problems[:_MOST_PROBLEMS], *more, "Nothing was imported."]))
        return [label for _, label in found.values()], blank

    def _label(self, row: Mapping[str, Json], place: str, table: bool) -> Label | None:
        if not as_text(cell := _cell(row, "label")).strip():
            return None
        item = self._item(row, place, table)
        made_by = normalised(row.get("made_by")) or self.made_by
        if made_by not in ("person", "model"):
            raise ValueError("`made_by` is `person` or `model`.")
        return Label(
            item=item,
            value=self.labelling.value(item, cell) if item.kind == "expected" else self._verdict(item, cell),
            labeller=labeller_name(as_text(row.get("labeller")).strip() or self.labeller),
            made_by="model" if "model" in (made_by, self.made_by) else "person",
        )

    @cached_property
    def _exported(self) -> dict[str, Item]:
        return label_store.exported(self.labelling.store)

    def _item(self, row: Mapping[str, Json], place: str, table: bool) -> Item:
        key = as_text(row.get("item")).strip().lower()
        if key in self._exported:
            return self._exported[key]
        if re.fullmatch(r"x-[0-9a-f]{16}", key):
            raise ValueError(
                "this production case was exported from another store, whose stand-ins for personal data differ. "
                "Import it there, or export with `--only verdicts`."
            )
        if not row.keys() & {"answer", "output"}:
            raise ValueError("the row has neither an exported `item` nor an `answer`.")
        question = question_named(self.labelling.questions, as_text(row.get("grader")) or self.grader)
        parts = (_cell(row, name) for name in ("input", "reference", "answer"))
        input, reference, answer = map(parse_cell, parts) if table else parts
        given = Subject(input=input, reference=reference, answer="" if answer is None else answer)
        item = question.item(question.grader.subject_of_row(given), place)
        if re.fullmatch(r"v-[0-9a-f]{16}", key) and key != item.id:
            raise ValueError(
                "the row is from another store, and its text or the rubric has changed since it was exported. "
                "If its label still holds, clear its `item`."
            )
        return item

    def _verdict(self, item: Item, cell: Json) -> bool:
        word = normalised(cell)
        if word not in _VERDICTS:
            raise ValueError(f"the label {as_text(cell)[:40]!r} is neither yes nor no. Mend it, or leave it blank.")
        if word not in _YES_NO and any(q.grader.negate for q in self.labelling.questions if q.about == item.about):
            raise ValueError(f"{item.name} is negated, so '{word}' could mean either. Answer its question: yes or no.")
        return _VERDICTS[word]


def _cell(row: Mapping[str, Json], name: str) -> Json:
    filled = [row[each] for each in (name, _OTHER_COLUMN_NAME.get(name, "")) if row.get(each) is not None]
    if len(filled) > 1:
        raise ValueError(
            f"both `{name}` and `{_OTHER_COLUMN_NAME[name]}` are filled in. Rename the one that is not meant."
        )
    return filled[0] if filled else None


def changes(new: Iterable[Label], old: Iterable[Label]) -> tuple[int, int]:
    """How many of the labels are new, and how many replace one that said something else."""
    before = {(each.item.id, each.labeller): each.value for each in old}
    pairs = [(before.get((each.item.id, each.labeller)), each.value) for each in new]
    return sum(was is None for was, _ in pairs), sum(was not in (None, now) for was, now in pairs)
