"""The `production:` section: where the traffic is, and what its columns mean."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from eval_assets.model import Json, Trace
from eval_assets.privacy.policy import RedactionPolicy
from eval_assets.production.importers import Format
from eval_assets.support.spec import Spec, Zone
from eval_assets.tables.columns import RowFields
from eval_assets.tables.queries import single_select

_NESTED = ("input", "output", "expected", "candidate")
TRACE_FIELDS = RowFields(
    names=(
        *("id", "time", "tenant", "user", "error", "feedback", "complaint", "confidence", "handled", "latency"),
        *("latency_ms", "usd", "input_tokens", "output_tokens", "model", "transcript", "eval_run_id"),
        *("variant", "outcome", "candidate_error", *_NESTED),
    ),
    nested=_NESTED,
)
FEEDBACK_FIELDS = RowFields(
    names=("id", "time", "expected", "handled", "feedback", "complaint", "outcome"), nested=("expected",)
)

_OneOrMany = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
_Query = Annotated[str, AfterValidator(single_select)]


class FeedbackSource(Spec):
    """A second table, with any number of rows a request: reviews, corrections and ratings, however late they come."""

    table: str | None = None
    """A table or a view in the database of `production.url`."""
    query: _Query | None = None
    """A SELECT statement, in place of `table`."""
    files: _OneOrMany = []
    """Exported tables, in place of `table`."""
    columns: dict[str, str]
    """Maps our column names to the table's. `id`, the request's id, is required. With `time`, the newest row wins."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        FEEDBACK_FIELDS.check(self.columns)
        if [bool(self.table), bool(self.query), bool(self.files)].count(True) != 1:
            raise ValueError("give one of `table`, `query` and `files`.")
        if "id" not in self.columns or self.columns.keys() <= {"id", "time"}:
            raise ValueError(
                "`columns` must name the request's `id` and what is said about it, as in "
                "{id: request_id, expected.team: corrected_team}."
            )
        _refuse_synonyms(self.columns)
        return self


def _refuse_synonyms(columns: dict[str, str]) -> None:
    for one, other in (("feedback", "complaint"), ("latency", "latency_ms")):
        if one in columns and other in columns:
            raise ValueError(f"`{one}` and `{other}` say the same thing. Keep one of them.")


class Production(Spec):
    """A `table` or a `query` at a `url`, or exported `files`. It is streamed by time window, and never written to."""

    url: str | None = Field(default=None, repr=False)
    """A SQLAlchemy URL, such as `sqlite:///prod.db` or `postgresql://user:password@host/name`."""
    table: str | None = None
    """A table or a view, as `name` or `schema.name`."""
    query: _Query | None = None
    """A SELECT statement, in place of `table`. The time window is applied around it."""
    files: _OneOrMany = []
    """Exported files or folders, as globs from the config's folder."""
    format: Literal["table", Format, "claude-code"] | None = None
    """What the files hold. By default `table` (CSV, TSV, JSON or JSON Lines) where `columns` is given, else `auto`."""
    columns: dict[str, str] = {}
    """Maps our column names to the table's. `time` is required; docs/production.md lists the rest."""
    feedback: FeedbackSource | None = None
    """Where feedback and corrections are, if they have a table of their own."""
    personal: _OneOrMany = []
    """Columns whose values are personal, such as names. They are replaced wherever they occur in their row."""
    uncorrected_is_confirmed: bool = False
    """Where a person `handled` a row and left an `expected` column empty, production's output is the label."""
    complaint_below: float | None = None
    """For a `feedback` column that holds ratings: one under this is a complaint."""
    asset: str | None = None
    """The Dagster asset of yours that fills the source, such as `warehouse/messages`, for the lineage."""
    timezone: Zone = "UTC"
    """The zone of times that carry no offset."""
    date_order: Literal["day_first", "month_first"] | None = None
    """How to read a date such as 01/02/2026. Without this it is refused."""
    redact: bool = True
    """Replace personal data before anything is stored or sent to a model."""
    not_personal: _OneOrMany = []
    """Words and values that are never replaced, such as a product with a person's name or your own phone number."""
    keep_days: int | None = Field(default=90, ge=1, le=36500)
    """Text from production is removed from the store and the reports after this long. Scores stay. null keeps it."""

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, columns: dict[str, str]) -> dict[str, str]:
        TRACE_FIELDS.check(columns)
        _refuse_synonyms(columns)
        outputs = {column.casefold() for key, column in columns.items() if key.partition(".")[0] == "output"}
        for key, column in columns.items():
            if key.partition(".")[0] == "expected" and column.casefold() in outputs:
                raise ValueError(
                    f"`{key}` is the column '{column}', which is production's own output and so never the right "
                    "answer. Map a correction or outcome column to it."
                )
            if key.partition(".")[0] == "candidate" and column.casefold() in outputs:
                raise ValueError(
                    f"`{key}` is the column '{column}', which is production's own output and so would always agree. "
                    "Map the column that holds the candidate's answer."
                )
        return columns

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = [bool(self.table), bool(self.query), bool(self.files)]
        if sources.count(True) != 1 or bool(self.url) == bool(self.files):
            raise ValueError("give either `url` with one of `table` and `query`, or `files`.")
        if self.url and self.format not in (None, "table"):
            raise ValueError("`format` describes files. Remove it, or give `files` in place of `url`.")
        if not self._tabular and (self.columns or self.personal):
            raise ValueError("`columns` and `personal` need a table. Remove them, or set `format: table`.")
        if self._tabular and "time" not in self.columns:
            raise ValueError("`columns` must name the `time` column, as in {id: id, time: received_at, input: body}.")
        personal = [*self.personal, *([self.columns["user"]] if self.redact and "user" in self.columns else [])]
        if self.columns.get("id", "").casefold() in map(str.casefold, personal):
            raise ValueError(
                "the `id` column is stored with each case, so it cannot be personal or the `user`. Leave `id` unmapped."
            )
        if self.feedback:
            self._check_feedback(self.feedback)
        if self.complaint_below is not None and "feedback" not in self.mapped:
            raise ValueError("`complaint_below` needs the column of ratings. Map it to `columns.feedback`.")
        if self.uncorrected_is_confirmed:
            self._check_confirmation()
        return self

    def _check_feedback(self, feedback: FeedbackSource) -> None:
        if "id" not in self.columns:
            raise ValueError("`feedback` finds its requests by id. Map the requests' own `id` in `columns`.")
        if not (feedback.files or self.url):
            raise ValueError("`feedback` is read from the database of `url`, and there is none. Give it `files`.")
        TRACE_FIELDS.check(self.mapped)

    def _check_confirmation(self) -> None:
        if "handled" not in self.mapped:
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

    @property
    def mapped(self) -> dict[str, str]:
        """`columns`, and what the feedback table adds to them."""
        return (self.feedback.columns if self.feedback else {}) | self.columns

    @property
    def policy(self) -> RedactionPolicy:
        return RedactionPolicy.of(dict(self))

    def meaning(self) -> Json:
        """The options that decide what a row means, for a digest. An optional source counts only once it is set."""
        unset = {name for name in ("query", "feedback", "not_personal") if not getattr(self, name)}
        options = self.model_dump(mode="json", exclude={"url", "files", "asset", "keep_days", *unset})
        options.get("feedback", {}).pop("files", None)
        return options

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
        return {key.partition(".")[2] or None for key in self.mapped if key.partition(".")[0] == "expected"}

    def describe(self) -> str:
        """The source as a message names it, without the password."""
        if not self.url:
            return ", ".join(self.files)
        from eval_assets.tables.database import describe_url, parse_url

        parse_url(self.url, self.root)  # refuses a URL in which the password could not be told from the rest
        return f"{self.table or 'a query'} in {describe_url(self.url)}"

    def _exported(self, skipped: Counter[str], window: tuple[datetime, datetime] | None) -> Iterator[Trace]:
        from eval_assets.production.exports import read_tables, read_traces

        return (read_tables if self._tabular else read_traces)(self, skipped, window)
