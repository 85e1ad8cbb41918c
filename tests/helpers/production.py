"""A production table for the small project, and a nightly tier over it."""

import sqlite3
from contextlib import closing

COLUMNS = {
    "id": "id",
    "time": "received_at",
    "input": "body",
    "output": "team",
    "expected": "final_team",
    "error": "error",
}


def use_production(project, **sections):
    """Add `production` and a nightly tier to the config, with an empty table."""
    add_rows(project, [])
    tiers = {
        "prime": {"dataset": "cases.csv"},
        "nightly": {"from_production": {"days": 30, "size": 20}},
        "release": {"dataset": "cases.csv"},
    }
    production = {"url": "sqlite:///prod.db", "table": "messages", "columns": COLUMNS}
    project.configure(**{"production": production, "tiers": tiers} | sections)


def add_rows(project, times, error=None, body="ops request {n}"):
    """One labelled row for each time. `body` may use the row's number."""
    with closing(sqlite3.connect(project.root / "prod.db")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS messages (id, received_at, body, team, final_team, error)")
        (first,) = database.execute("SELECT count(*) FROM messages").fetchone()
        rows = [(n, str(time), body.format(n=n), "ops", "ops", error) for n, time in enumerate(times, first)]
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)", rows)
