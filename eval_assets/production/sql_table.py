"""Streams traffic from a database. SQL picks the rows near the window, and `TraceBuilder` picks those in it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

import sqlalchemy as sa

from eval_assets.errors import BadInput
from eval_assets.model import Trace
from eval_assets.production import signals
from eval_assets.production.exports import read_feedback_files
from eval_assets.production.row_traces import REPLAY_COLUMN, TraceBuilder, Window, feedback_key, unmatched_feedback
from eval_assets.production.source import Production
from eval_assets.production.sql_filters import has_id, is_among, is_repeated, near_window
from eval_assets.production.sql_relation import Relation
from eval_assets.tables.cells import fold_name
from eval_assets.tables.columns import UnseenColumns, cell_at
from eval_assets.tables.database import engine_for, explained

_SEARCHED_FOR_A_PATH = 10_000
_RARE = ("error", "candidate_error", "complaint", "feedback")
"""The fields that a healthy system may not have written for a long time."""


def read_table(
    spec: Production, skipped: Counter[str], *, window: Window | None = None, trace_id: str | None = None
) -> Iterator[Trace]:
    """The requests in the window, or those that may have the id."""
    assert spec.url
    builder = TraceBuilder(spec, skipped, window, by_id=True)
    with _snapshot(spec) as connection:
        requests = Relation(connection, spec.url, spec, builder.needed, optional=[REPLAY_COLUMN])
        wanted: sa.ColumnElement[bool] = sa.true()
        if window and (time := requests.column(spec.columns["time"])):
            wanted = near_window(time, window, spec.timezone)
        if trace_id is not None and (ids := requests.column(spec.columns.get("id", ""))):
            wanted = has_id(ids, trace_id)

        feedback = None
        if spec.feedback and not spec.feedback.files:
            feedback = Relation(connection, spec.url, spec.feedback, spec.feedback.columns)
            _refuse_own_id(spec.feedback.columns["id"], spec.columns["id"], feedback, requests)
            _add_feedback(spec, feedback, requests, wanted, builder, skipped)
        else:
            read_feedback_files(spec, builder)
        if builder.repeat_column and not requests.is_primary_key(builder.repeat_column):
            shared = requests.column(builder.repeat_column)
            repeated = is_repeated(shared.sql, wanted) if shared else sa.true()
            for row in requests.rows(requests.select().where(wanted, repeated)):
                builder.add_repeated(row, requests.name)

        paths, count = _paths(requests, builder.needed), 0
        with closing(requests.rows(requests.select().where(wanted))) as rows:
            for row in rows:
                count += 1
                paths.look_in(row)
                if trace := builder.trace(row, requests.name):
                    yield trace
        _check_paths(requests, paths, spec.columns, count, skipped)
        if spec.feedback and builder.feedback_unmatched:
            _check_feedback_ids(spec, feedback, requests, builder)
    builder.finish()


@contextmanager
def _snapshot(spec: Production) -> Iterator[sa.Connection]:
    """A read-only connection whose queries all see the same rows, so that none misses a correction that another saw."""
    assert spec.url
    engine = engine_for(spec.url, spec.root, read_only=True)
    try:
        with explained(spec.url, "production.url"), engine.connect() as connection:
            if engine.dialect.name == "postgresql":
                connection.execution_options(isolation_level="REPEATABLE READ")
            elif engine.dialect.name == "sqlite":  # its driver begins no transaction for a SELECT
                connection.exec_driver_sql("BEGIN")
            yield connection
    finally:
        engine.dispose()


def _refuse_own_id(column: str, request_id: str, feedback: Relation, requests: Relation) -> None:
    """Both tables count their rows from 1, so the feedback's own id would match, and label the wrong requests."""
    table = fold_name(requests.name.rpartition(".")[2])
    likely = {f"{table}id", f"{table.removesuffix('s')}id", fold_name(request_id)} - {"id", "uuid", "guid"}
    if fold_name(column) in likely or not (fold_name(column) == "id" or feedback.is_primary_key(column)):
        return
    for other in feedback.column_names:
        if fold_name(other) in likely:
            raise BadInput(
                f"{feedback.where}: '{column}' is the feedback's own id, and `feedback.columns.id` must be the "
                f"request's. Map it to '{other}'."
            )


def _add_feedback(
    spec: Production,
    feedback: Relation,
    requests: Relation,
    wanted: sa.ColumnElement[bool],
    builder: TraceBuilder,
    skipped: Counter[str],
) -> None:
    """Hand the builder all feedback on the wanted requests, whenever it was given."""
    assert spec.feedback
    columns, query = spec.feedback.columns, feedback.select()
    if (about := feedback.column(columns["id"])) and (ids := requests.column(spec.columns["id"])):
        query = query.where(is_among(about, ids, wanted))
        feedback.is_filtered_by_query = bool(spec.query)
    paths, count = _paths(feedback, columns), 0
    for row in feedback.rows(query):
        count += 1
        paths.look_in(row)
        builder.add_feedback(row, feedback.name)
    _check_paths(feedback, paths, columns, count, skipped)


def _check_feedback_ids(spec: Production, feedback: Relation | None, requests: Relation, builder: TraceBuilder) -> None:
    """A window may have no feedback. Feedback that is about no request of any time has the wrong column for its id."""
    assert spec.feedback
    column = spec.columns["id"]
    if feedback and (about := feedback.column(spec.feedback.columns["id"])) and (ids := requests.column(column)):
        if feedback.exists(about.sql.is_not(None)) and not feedback.exists(is_among(about, ids, sa.true())):
            raise unmatched_feedback(spec)
    elif known := builder.feedback_ids:
        keys = [requests.key_of(column)]
        with closing(requests.rows(requests.select(keys), keys)) as rows:
            if not any(feedback_key(signals.name(cell_at(row, column))) in known for row in rows):
                raise unmatched_feedback(spec)


def _paths(relation: Relation, columns: Mapping[str, str]) -> UnseenColumns:
    """The paths into JSON columns. The database cannot say whether they exist, so only the rows can."""
    return UnseenColumns(
        {name: path for name, path in columns.items() if relation.key_of(path) != path and name != REPLAY_COLUMN}
    )


def _check_paths(
    relation: Relation, paths: UnseenColumns, columns: Mapping[str, str], count: int, skipped: Counter[str]
) -> None:
    """Refuse a path that none of the `count` rows that were read has, unless one of the newest rows does."""
    if not (count and paths.columns):
        return
    keys = sorted({relation.key_of(path) for path in paths.columns.values()})
    time = relation.column(columns.get("time", ""))
    query = relation.select(keys).limit(_SEARCHED_FOR_A_PATH)
    if time:
        query = query.where(time.sql.is_not(None)).order_by(time.sql.desc())
    for row in relation.rows(query, keys):
        paths.look_in(row)
    for name in _RARE:
        if path := paths.columns.pop(name, None):
            skipped[f"values of `{name}`, since no row has the path '{path}'"] += count
    paths.refuse(relation.where)
