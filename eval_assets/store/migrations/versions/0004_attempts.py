"""Adds the table of attempts at a release: their rules, their review, and what people decided about them."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "eval_attempts",
        sa.Column("eval_run_id", sa.String, primary_key=True),
        sa.Column("commit_hash", sa.String, nullable=False),
        sa.Column("files_digest", sa.String),
        *(sa.Column(name, sa.Text) for name in ("rulebooks", "review", "acceptance", "set_aside")),
    )
