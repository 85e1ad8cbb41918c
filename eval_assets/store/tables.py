"""The tables as the newest migration leaves them.

Their names have a prefix so that they can share a database with Dagster's or the application's own. What is looked up
or filtered has a column; the rest of a row is the JSON of its type, in `document`.
"""

from sqlalchemy import Boolean, Column, DateTime, Double, Integer, LargeBinary, MetaData, String, Table, Text

REVISION = "0007"
VERSION_TABLE = "eval_schema_version"

metadata = MetaData()


def _key(name: str, kind: type[String | Integer] = String) -> Column:  # type: ignore[type-arg]
    return Column(name, kind, primary_key=True, autoincrement=False)


def _document() -> Column[str]:
    return Column("document", Text, nullable=False)


def _created() -> Column:  # type: ignore[type-arg]
    return Column("created", DateTime(timezone=True), nullable=False)


datasets = Table("eval_datasets", metadata, _key("digest"), Column("cases", Integer, nullable=False), _created())

cases = Table(
    "eval_cases",
    metadata,
    _key("dataset_digest"),
    _key("position", Integer),
    Column("case_id", String, nullable=False),
    _document(),
)

media = Table("eval_media", metadata, _key("digest"), _created(), Column("content", LargeBinary, nullable=False))

partitions = Table(
    "eval_partitions",
    metadata,
    _key("tier"),
    _key("day"),
    Column("dataset_digest", String, nullable=False),
    _document(),
)

runs = Table(
    "eval_runs",
    metadata,
    _key("eval_run_id"),
    Column("tier", String, nullable=False),
    Column("dataset_digest", String, nullable=False),
    _created(),
    _document(),
    Column("findings", Text, nullable=False),
    Column("baseline", Text),
    Column("calls", Integer, nullable=False),
    Column("spent_usd", Double, nullable=False),
    Column("finished", DateTime(timezone=True)),
    Column("verdict", String),
    Column("evaluated_commit", String, index=True),
    Column("scorecard", Text),
    Column("outcomes", Text),
    Column("project", String, nullable=False, server_default=""),
)

trials = Table(
    "eval_trials",
    metadata,
    _key("eval_run_id"),
    _key("case_id"),
    _key("trial", Integer),
    Column("status", String, nullable=False),
    _document(),
)

grades = Table(
    "eval_grades",
    metadata,
    _key("eval_run_id"),
    _key("case_id"),
    _key("trial", Integer),
    _key("skill"),
    _key("grader"),
    _key("turn", Integer),
    Column("status", String, nullable=False),
    _document(),
)

batches = Table("eval_batches", metadata, _key("eval_run_id"), _key("key"), _document())

steps = Table(
    "eval_steps",
    metadata,
    _key("tier"),
    _key("day"),
    _key("step"),
    _key("launch_id"),
    Column("ad_hoc", Boolean, nullable=False),
    _created(),
    _document(),
)

baselines = Table("eval_baselines", metadata, _key("tier"), Column("eval_run_id", String, nullable=False), _document())

approvals = Table("eval_approvals", metadata, _key("eval_run_id"), _created())

attempts = Table(
    "eval_attempts",
    metadata,
    _key("eval_run_id"),
    Column("commit_hash", String, nullable=False),
    Column("files_digest", String),
    *(Column(name, Text) for name in ("rulebooks", "review", "acceptance", "set_aside")),
)

labels = Table(
    "eval_labels",
    metadata,
    _key("kind"),
    _key("subject"),
    _key("labeller"),
    _created(),
    _document(),
)

validations = Table("eval_validations", metadata, _key("grader_digest"), _created(), _document())

daily_reports = Table(
    "eval_daily_reports", metadata, _key("kind"), _key("day"), _key("digest"), _created(), _document()
)

cache = Table("eval_cache", metadata, _key("key"), _created(), _document())

people = Table("eval_people", metadata, _key("person"), _key("input_digest"), _key("source_digest"))

erased_people = Table("eval_erased_people", metadata, _key("person"), _created(), _document())

report_folders = Table("eval_report_folders", metadata, _key("location"), Column("eval_run_id", String, nullable=False))

settings = Table("eval_settings", metadata, _key("name"), Column("value", Text, nullable=False))
