"""The `production:` section: where the traffic is, and what its columns mean."""

import glob
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from eval_assets.errors import BadInput
from eval_assets.model import Trace
from eval_assets.production.importers import Format
from eval_assets.support.spec import Spec, Zone
from eval_assets.tables.columns import RowFields

_NESTED = ("input", "output", "expected", "candidate")
TRACE_FIELDS = RowFields(
    names=(
        *("id", "time", "tenant", "user", "error", "feedback", "complaint", "confidence", "handled", "latency"),
        *("latency_ms", "usd", "input_tokens", "output_tokens", "model", "transcript", "eval_run_id"),
        *("variant", "outcome", "candidate_error", *_NESTED),
    ),
    nested=_NESTED,
)


class Production(Spec):
    """A table (`url` and `table`) or exported `files`. It is streamed by time window, never copied or written to."""

    url: str | None = Field(default=None, repr=False)
    """A SQLAlchemy URL, such as `sqlite:///prod.db` or `postgresql://user:password@host/name`."""
    table: str | None = None
    """A table or a view, as `name` or `schema.name`."""
    files: list[str] = []
    """Exported files or folders, as globs from the config's folder."""
    format: Literal["table", Format, "claude-code"] | None = None
    """What the files hold. By default `table` (CSV, TSV, JSON or JSON Lines) where `columns` is given, else `auto`."""
    columns: dict[str, str] = {}
    """Our name, then the table's. `time` is required; docs/production.md lists the rest."""
    personal: list[str] = []
    """Columns whose values are personal, such as names. They are replaced wherever they occur in their row."""
    uncorrected_is_confirmed: bool = False
    """Where a person `handled` a row and left an `expected` column empty, production's output is the label."""
    complaint_below: float | None = None
    """For a `feedback` column that holds ratings: one under this is a complaint."""
    timezone: Zone = "UTC"
    """The zone of times that carry no offset."""
    date_order: Literal["day_first", "month_first"] | None = None
    """How to read a date such as 01/02/2026. Without this it is refused."""
    redact: bool = True
    """Replace personal data before anything is stored or sent to a model."""

    @field_validator("files", "personal", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, columns: dict[str, str]) -> dict[str, str]:
        TRACE_FIELDS.check(columns)
        for one, other in (("feedback", "complaint"), ("latency", "latency_ms")):
            if one in columns and other in columns:
                raise ValueError(f"`{one}` and `{other}` say the same thing. Keep one of them.")
        outputs = {column.casefold() for key, column in columns.items() if key.partition(".")[0] == "output"}
        for key, column in columns.items():
            if key.partition(".")[0] == "expected" and column.casefold() in outputs:
                raise ValueError(
                    f"`{key}` is the column '{column}', which is production's own output and so never the right "
                    "answer. Map a correction or outcome column to it."
                )
        return columns

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        in_database = self.url is not None or self.table is not None
        if in_database == bool(self.files) or (in_database and not (self.url and self.table)):
            raise ValueError("give either `url` and `table`, or `files`.")
        if self.url and self.format not in (None, "table"):
            raise ValueError("`format` describes files. Remove it, or give `files` in place of `url`.")
        if not self._tabular and (self.columns or self.personal):
            raise ValueError("`columns` and `personal` need a table. Remove them, or set `format: table`.")
        if self._tabular and "time" not in self.columns:
            raise ValueError("`columns` must name the `time` column, as in {id: id, time: received_at, input: body}.")
        if self.columns.get("id", "").casefold() in map(str.casefold, self.personal):
            raise ValueError("the `id` column is stored with each case, so it cannot be personal. Leave `id` unmapped.")
        if self.complaint_below is not None and "feedback" not in self.columns:
            raise ValueError("`complaint_below` needs the column of ratings. Map it to `columns.feedback`.")
        if self.uncorrected_is_confirmed:
            self._check_confirmation()
        return self

    def _check_confirmation(self) -> None:
        if "handled" not in self.columns:
            raise ValueError(
                "`uncorrected_is_confirmed` needs `columns.handled`, the column that shows that a person saw the row."
            )
        outputs = [f"{key}.".removeprefix("output") for key in self.columns if key.partition(".")[0] == "output"]
        labels = [f".{path}." if path else "." for path in self.label_paths()]
        if not any(output.startswith(label) or label.startswith(output) for output in outputs for label in labels):
            raise ValueError(
                "`uncorrected_is_confirmed` needs an output and its correction under one name, as in "
                "{output.team: team, expected.team: corrected_team}."
            )

    @property
    def _tabular(self) -> bool:
        return bool(self.url) or self.format == "table" or (self.format is None and bool(self.columns))

    def read(self, start: datetime, end: datetime, skipped: Counter[str] | None = None) -> Iterator[Trace]:
        """The traces from `start` up to but without `end`, in no set order and not redacted.

        What is left out, such as a replay or a row with no time, is counted in `skipped` by cause.
        """
        skipped = Counter() if skipped is None else skipped
        # Python compares times of one zone by their wall clock, which repeats an hour each autumn. UTC does not.
        window = start.astimezone(UTC), end.astimezone(UTC)
        if self.url:
            from eval_assets.production.sql_table import read_table

            return read_table(self, skipped, window=window)
        return self._exported(skipped, window)

    def find(self, trace_id: str) -> Trace | None:
        """The trace with this id, whatever its time."""
        if self.url:
            from eval_assets.production.sql_table import read_table

            traces = read_table(self, Counter(), trace_id=trace_id)
        else:
            traces = self._exported(Counter(), None)
        return next((trace for trace in traces if trace.id == trace_id), None)

    def label_paths(self) -> set[str | None]:
        """The paths in `expected` that the mapping can ever give; None is the whole of it."""
        return {key.partition(".")[2] or None for key in self.columns if key.partition(".")[0] == "expected"}

    def describe(self) -> str:
        """The source as a message names it, without the password."""
        if not self.url:
            return ", ".join(self.files)
        from eval_assets.tables.database import describe_url, parse_url

        parse_url(self.url, self.root)  # refuses a URL in which the password could not be told from the rest
        return f"{self.table} in {describe_url(self.url)}"

    def _exported(self, skipped: Counter[str], window: tuple[datetime, datetime] | None) -> Iterator[Trace]:
        from eval_assets.production.exports import read_tables, read_traces

        paths: dict[Path, None] = {}
        for pattern in self.files:
            named = str(Path(pattern).expanduser())
            # Path.glob takes no absolute pattern.
            found = glob.glob(named, root_dir=self.root, recursive=True)  # noqa: PTH207
            if not found:
                raise BadInput(f"production.files: nothing matches '{pattern}' in {self.root}. Correct the pattern.")
            paths.update(dict.fromkeys(sorted(self.root / each for each in found)))
        return (read_tables if self._tabular else read_traces)(self, list(paths), skipped, window)
