"""Adds the table in which each step of a tier leaves its result for the next."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "eval_steps",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("tier", "day", "step", "launch_id")),
        sa.Column("ad_hoc", sa.Boolean, nullable=False),
        sa.Column("created", sa.DateTime(timezone=True), nullable=False),
        sa.Column("document", sa.Text, nullable=False),
    )
