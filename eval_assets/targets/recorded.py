"""A target whose outputs were produced earlier, and are read from a file."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import field_validator

from eval_assets.errors import BadInput, Unreached, suggest
from eval_assets.llm import Caller, CallFailed
from eval_assets.model import Case, Json, as_text, digest, pick
from eval_assets.support.failure_reports import is_error
from eval_assets.support.limits import MAX_FILE_BYTES
from eval_assets.support.source_files import file_digest
from eval_assets.support.spec import Spec
from eval_assets.tables.cells import fold_name
from eval_assets.tables.columns import ColumnMapper, RowFields, find_column, is_mapped
from eval_assets.targets.attempt import AnswerTurn, TrialAttempt
from eval_assets.targets.failed_rows import columns_that_report_failure, failure_in
from eval_assets.targets.target_report import FIELDS, TargetReport

_FIELDS = RowFields(("case_id", "input", "trial", "turn", *FIELDS), nested=("input", "output"))

Cell = str | bool | int | float


class RecordedTarget(Spec):
    """A CSV, TSV, JSON or JSON Lines file with a row for each trial. A trial that has no row is unreached."""

    file: str
    """The file, which may be gzipped."""
    columns: dict[str, str | None] = {}
    """Maps these fields to columns with other names: case_id, input or input.*, trial, turn, output or
    output.*, error, latency, usage, input_tokens, output_tokens, cached_tokens, usd, model, version, transcript and
    state. Null ignores a column that only shares a field's name."""
    where: dict[str, Cell | list[Cell]] = {}
    """Keep only the rows in which each of these columns has this value, or one of these values."""

    @field_validator("columns")
    @classmethod
    def _known_fields(cls, columns: dict[str, str | None]) -> dict[str, str | None]:
        _FIELDS.check(columns)
        return columns

    def describe(self) -> str:
        return f"recorded in {Path(self.file).name}"

    def digest(self) -> str:
        return digest(["recorded", file_digest(self._path()), self.columns, self.where])

    def check_cases(self, cases: Sequence[Case], default_trials: int | None = None) -> None:
        records = self._records(cases)
        if default_trials and (recorded := len({trial for _, trial, _ in records.rows})) > default_trials:
            raise BadInput(
                f"{self.file} has {recorded} trials a case, and the tier would score only {default_trials}. Set "
                f"`trials: {recorded}` on the tier, or `trials: {default_trials}` to keep the others as repeats."
            )
        self._refuse_labels_as_outputs(cases)
        if not sum(records.find(case, 0, 0) is not None for case in cases) and cases:
            by = f"id, such as '{cases[0].id}'" if records.by_id else "input"
            raise BadInput(
                f"no row of {self.file} belongs to a case by its {by}. Give the dataset and the file the same ids, or "
                "map `input` and no `case_id` under `columns`."
            )
        if not records.has_turns and (chain := next((case for case in cases if case.turns), None)):
            raise BadInput(f"{chain.source or chain.id} is a chain, so {self.file} needs a `turn` column. Add one.")
        if stale := list(records.with_other_inputs(cases)):
            place, case = stale[0]
            others = f", and so do the rows of {len(stale) - 1:,} more of the {len(cases):,} cases" * (len(stale) > 1)
            raise BadInput(
                f"{place} has the id '{case.id}' and another input than {case.source or 'that case'}{others}. Record "
                "the outputs again for the dataset as it is now. If the file's column does not hold the cases' inputs, "
                "set `columns: {input: null}` on the target."
            )

    def _refuse_labels_as_outputs(self, cases: Sequence[Case]) -> None:
        if not any(case.source.startswith(f"{self._path().name} ") for case in cases):
            return
        for field, column in self.columns.items():
            if field.partition(".")[0] == "output" and fold_name(column or "").partition(".")[0] == "expected":
                raise BadInput(
                    f"target.recorded.columns.{field} is '{column}', the dataset's own label, so every answer would be "
                    "right. Name the column that holds the outputs."
                )

    @asynccontextmanager
    async def open(self, caller: Caller, eval_run_id: str) -> AsyncIterator[AnswerTurn]:
        records = self._records()

        async def answer(attempt: TrialAttempt, input: Json) -> Json:
            if (report := records.find(attempt.case, attempt.trial, attempt.turn)) is None:
                raise Unreached(f"{self.file} has no row for this trial")
            attempt.timed &= report.latency is not None
            attempt.clock.latency += report.latency or 0.0
            return report.apply_to(attempt, None)

        yield answer

    def _path(self) -> Path:
        if not (path := self.root / self.file).is_file():
            raise BadInput(f"target.recorded: there is no file {path}. Paths start from the config's folder.")
        return path

    def _records(self, cases: Sequence[Case] = ()) -> "_Records":
        """With `cases`, the rows' inputs are kept too, to be compared with theirs."""
        from eval_assets.tables.rows import read_rows

        wanted = {*filter(None, self.columns.values()), *self.where}
        wanted |= {name for name in ("case_id", "id", "input", "output", "trial") if not find_column(name, wanted)}
        rows = partial(read_rows, self._path(), wanted, max_bytes=MAX_FILE_BYTES, plain_newlines=True)
        # Rows of JSON need not all have the same keys, so the columns are known only after a pass over all of them.
        present = {name: None for _, row in rows() for name in row}
        if not present:
            raise BadInput(f"{self.file} has no rows. Add a row for each trial.")
        columns = self._columns(list(present))
        records = _Records(defaultdict(list), by_id="case_id" in columns, has_turns="turn" in columns)
        unused = [name for name in present if name not in columns.values()]
        if cases and records.by_id:
            records.inputs, records.inputs_in_parts = {}, is_mapped(columns, "input") and "input" not in columns
            if unused and not is_mapped(columns, "input") and "input" not in self.columns:
                columns |= _unmapped_input(self._kept(rows(), list(present)), columns["case_id"], unused, cases)
        mapper = ColumnMapper(columns)
        signs = columns_that_report_failure(unused)
        for place, row in self._kept(rows(), list(present)):
            if row.get("status") != "unreached":  # as in the trials.jsonl of another run
                values = mapper.select(row)
                if "error" not in self.columns and not is_error(values.get("error")):
                    values["error"] = failure_in(row, signs, may_be_graded=True)
                records.add(place, values)
        records.first_trial = min((trial for _, trial, _ in records.rows), default=0)
        records.first_turn = min((turn for _, _, turn in records.rows), default=0)
        return records

    def _columns(self, present: list[str]) -> dict[str, str]:
        columns = _FIELDS.resolve(self.columns, present, self.file)
        if is_mapped(self.columns, "input") and "case_id" not in self.columns:
            columns.pop("case_id", None)
        elif "case_id" not in (columns | self.columns) and (plain_id := find_column("id", present)):
            columns["case_id"] = plain_id
        for field in ("output", *([] if "case_id" in columns or is_mapped(columns, "input") else ["case_id"])):
            if not is_mapped(columns, field):
                raise BadInput(
                    f"{self.file} has no column '{field}'. Name it under `columns`. {suggest(field, present)}"
                )
        return columns

    def _kept(self, rows: Iterator[tuple[str, Json]], present: list[str]) -> Iterator[tuple[str, Json]]:
        tests = {}
        for name, values in self.where.items():
            if (column := find_column(name, present)) is None:
                raise BadInput(f"{self.file} has no column '{name}', which `where` names. {suggest(name, present)}")
            tests[column] = {_cell(value) for value in (values if isinstance(values, list) else [values])}
        kept, seen = 0, defaultdict[str, set[str]](set)
        for place, row in rows:
            cells = {column: _cell(pick(row, column)) for column in tests}
            if all(cells[column] in values for column, values in tests.items()):
                kept += 1
                yield place, row
            elif not kept:
                for column, cell in cells.items():
                    seen[column].add(cell)
        if not kept:
            column = next((each for each in tests if not tests[each] & seen[each]), next(iter(tests)))
            hint = suggest(min(tests[column], default=""), seen[column])
            raise BadInput(f"`where` keeps no row of {self.file}. For '{column}': {hint}")


@dataclass
class _Records:
    """The rows of a recorded file, by case, trial and turn. Each comes with its place in the file."""

    rows: dict[tuple[str, int, int], list[tuple[str, TargetReport]]]
    by_id: bool
    has_turns: bool
    first_trial: int = 0
    """Files count trials and turns from 0 or from 1."""
    first_turn: int = 0
    inputs: dict[str, Json] | None = None
    """The input of each row that gives one, by the row's place. None where they are not wanted."""
    inputs_in_parts: bool = False

    def add(self, place: str, values: dict[str, Any]) -> None:
        subject = _cell(values.get("case_id")) if self.by_id else digest(values.get("input"))
        try:
            key = (subject, _whole(values, "trial"), _whole(values, "turn"))
            self.rows[key].append((place, TargetReport.read(values)))
        except CallFailed as error:
            raise BadInput(f"{place}: {error}. Mend the row, or map another column under `columns`.") from None
        if self.inputs is not None and as_text(values.get("input")).strip():
            self.inputs[place] = values["input"]

    def with_other_inputs(self, cases: Sequence[Case]) -> Iterator[tuple[str, Case]]:
        """Each case that has a row for another input than its own, with the place of the first such row."""
        if not (inputs := self.inputs):
            return
        from eval_assets.targets.recorded_inputs import inputs_of_turn, same_input

        trials = defaultdict(set)
        for case_id, trial, _ in self.rows:
            trials[case_id].add(trial)

        def places(case: Case) -> Iterator[str]:
            for trial in sorted(trials[case.id]):
                outputs: list[Json] = []
                for turn in range(len(case.turns) + 1):
                    if not (found := self.rows.get((case.id, trial, turn + min(self.first_turn, 1)))):
                        break
                    asked = inputs_of_turn(case, outputs)
                    for place in (place for place, _ in found if place in inputs):
                        if not any(same_input(inputs[place], each, in_parts=self.inputs_in_parts) for each in asked):
                            yield place
                    outputs.append(found[0][1].output)

        for case in cases:
            # A case from production has pseudonyms where the file has what was really asked.
            if case.stratum is None and (place := next(places(case), None)):
                yield place, case

    def find(self, case: Case, trial: int, turn: int) -> TargetReport | None:
        subject = case.id if self.by_id else digest(case.input)
        found = self.rows.get((subject, trial + min(self.first_trial, 1), turn + min(self.first_turn, 1)))
        if not found:
            return None
        # The file may be the dataset too. Then cases with the same input each take the row on their own line.
        own = [each for each in found if each[0] == case.source]
        (first, report), *others = own or found
        if other := next((place for place, each in others if each != report), None):
            raise BadInput(
                f"{first} and {other} give different results for one trial of {case.source or case.id}. Tell them "
                "apart with a `trial` or `case_id` column, or choose rows with `where`."
            )
        return report


def _unmapped_input(
    rows: Iterator[tuple[str, Json]], id_column: str, unused: Sequence[str], cases: Sequence[Case]
) -> dict[str, str]:
    """The mapping of `input` to a column that holds it under another name, if there is one."""
    from eval_assets.targets.recorded_inputs import input_column

    by_id = {case.id: case for case in cases}
    pairs = ((case, row) for _, row in rows if (case := by_id.pop(_cell(pick(row, id_column)), None)))
    column = input_column(pairs, unused)
    return {"input": column} if column else {}


def _cell(value: Json) -> str:
    """A value as it is compared, whether the file or the config wrote it as text or as a number."""
    text = as_text(value).strip()
    return text.lower() if text.lower() in ("true", "false") else text


def _whole(values: dict[str, Any], name: str) -> int:
    text = _cell(values.get(name, 0)).removesuffix(".0")
    if not text.isdecimal() or len(text) > 9:
        raise CallFailed(f"{name} is {text[:40]!r}, where a whole number belongs")
    return int(text)
