"""Records which project each run belongs to, and adds the views that BI tools read."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_TYPES = {"text": "TEXT", "number": "DOUBLE PRECISION", "count": "INTEGER"}


class _Sqlite:
    def document(self, column: str) -> str:
        return column

    def field(self, value: str, path: str, kind: str = "text") -> str:
        return f"json_extract({value}, '$.{path}')"

    def flag(self, value: str, path: str) -> str:
        return f"COALESCE({self.field(value, path)}, 0)"

    def members(self, value: str, path: str) -> str:
        return f"json_each({value}, '$.{path}')"

    items = members


class _Postgres:
    def document(self, column: str) -> str:
        """Postgres refuses to read JSON that holds a NUL character, as an output may."""
        return rf"CAST(replace({column}, E'\\u0000', E'\\u0020') AS JSON)"

    def field(self, value: str, path: str, kind: str = "text") -> str:
        return f"CAST({value} #>> '{{{path.replace('.', ',')}}}' AS {_TYPES[kind]})"

    def flag(self, value: str, path: str) -> str:
        return f"COALESCE(CAST({self.field(value, path)} AS BOOLEAN), FALSE)"

    def members(self, value: str, path: str) -> str:
        return f"json_each({value} -> '{path}')"

    def items(self, value: str, path: str) -> str:
        return f"json_array_elements({value} -> '{path}')"


def upgrade() -> None:
    op.add_column("eval_runs", sa.Column("project", sa.String, nullable=False, server_default=""))
    sql = _Sqlite() if op.get_bind().dialect.name == "sqlite" else _Postgres()
    for name, query in _views(sql).items():
        op.get_bind().exec_driver_sql(f"CREATE VIEW {name} AS {query}")


def _views(sql: _Sqlite | _Postgres) -> dict[str, str]:
    run, card, trial = (sql.document(column) for column in ("r.document", "r.scorecard", "t.document"))
    of_run = f"""
        r.eval_run_id AS eval_run_id, r.tier AS tier, r.created AS started,
        CASE WHEN substr(r.project, 1, 5) = 'name:' THEN substr(r.project, 6) END AS project,
        {sql.field(run, "partition")} AS night, {sql.flag(run, "ad_hoc")} AS ad_hoc"""

    def measure(value: str, path: str) -> str:
        numbers = columns(value, "number", score=f"{path}value", low=f"{path}low", high=f"{path}high")
        return f"{numbers}, {columns(value, 'count', n=f'{path}n')}"

    def columns(value: str, kind: str, **paths: str) -> str:
        return ", ".join(f"{sql.field(value, path, kind)} AS {name}" for name, path in paths.items())

    skills = f"eval_runs r, {sql.members(card, 'skills')} AS s"
    of_skill = f"{of_run}, s.key AS skill, {sql.field('s.value', 'metric')} AS metric"
    return {
        "eval_view_runs": f"""
            SELECT {of_run}, r.finished AS finished, r.verdict AS verdict,
                {columns(run, "text", commit_hash="commit", branch="branch", dataset="dataset", target="target")},
                {columns(card, "count", cases="cases", planned="trials.planned", completed="trials.completed")},
                {columns(card, "count", crashed="trials.crashed", unreached="trials.unreached")},
                {measure(card, "weighted_score.")},
                {columns(card, "number", latency_p50="latency.p50", latency_p95="latency.p95", cost_usd="cost.usd")}
            FROM eval_runs r""",
        "eval_view_scores": f"""
            SELECT {of_skill}, CAST(NULL AS TEXT) AS slice_kind, CAST(NULL AS TEXT) AS slice,
                {measure("s.value", "score.")}
            FROM {skills}
            UNION ALL
            SELECT {of_skill}, k.key, v.key, {measure("v.value", "")}
            FROM {skills}, {sql.members("s.value", "slices")} AS k, json_each(k.value) AS v""",
        "eval_view_gates": f"""
            SELECT {of_run},
                {columns("g.value", "text", gate="name", skill="skill", verdict="verdict", reason="reason")}
            FROM eval_runs r, {sql.items(card, "gates")} AS g""",
        "eval_view_trials": f"""
            SELECT {of_run}, t.case_id AS case_id, t.trial AS trial, t.status AS status,
                t.trial < {sql.field(run, "trials", "count")} AS planned, {sql.flag(trial, "cached")} AS cached,
                {columns(trial, "number", latency="latency", cost_usd="usage.usd")},
                {columns(trial, "count", input_tokens="usage.input_tokens", output_tokens="usage.output_tokens")}
            FROM eval_trials t JOIN eval_runs r ON r.eval_run_id = t.eval_run_id""",
    }
