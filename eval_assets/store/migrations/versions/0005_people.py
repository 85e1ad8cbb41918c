"""Adds what `erase` needs: whom each input is about, who has been erased, and where reports were written."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    keys = (sa.Column(name, sa.String, primary_key=True) for name in ("person", "input_digest", "source_digest"))
    op.create_table("eval_people", *keys)
    op.create_table(
        "eval_erased_people",
        sa.Column("person", sa.String, primary_key=True),
        sa.Column("created", sa.DateTime(timezone=True), nullable=False),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "eval_report_folders",
        sa.Column("location", sa.String, primary_key=True),
        sa.Column("eval_run_id", sa.String, nullable=False),
    )
