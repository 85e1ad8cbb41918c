"""Samples a nightly dataset from a window of a million production rows, with their labels beside them and then in a
second table, and measures how many cases last a night.

Usage: python benchmarks/sampling.py [--rows N] [--url SCRATCH_DATABASE_URL]
"""

import argparse
import gc
import random
import resource
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from itertools import islice, pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from eval_assets.graders import parse_grader
from eval_assets.model import Trace
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.sampling import Sampling, sample, window
from eval_assets.production.source import Production
from eval_assets.tables.database import engine_for

LAST_DAY = date(2026, 3, 31)
TEAMS = ["billing", "shipping", "returns", "accounts", "technical", "sales"]
TABLE = sa.Table(
    "sampling_benchmark",
    sa.MetaData(),
    sa.Column("id", sa.Integer),
    sa.Column("received_at", sa.DateTime(timezone=True)),
    *(sa.Column(name, sa.Text) for name in ("body", "tenant", "customer", "team", "final_team", "error")),
    sa.Column("confidence", sa.Float),
    sa.Column("eval_run_id", sa.Text),
)
REVIEWS = sa.Table(
    "sampling_benchmark_reviews",
    TABLE.metadata,
    sa.Column("request_id", sa.Integer),
    sa.Column("given_at", sa.DateTime(timezone=True)),
    sa.Column("corrected_team", sa.Text),
)
REVIEW_COLUMNS = {"id": "request_id", "time": "given_at", "expected.team": "corrected_team", "handled": "request_id"}
COLUMNS = {"id": "id", "time": "received_at", "input": "body", "tenant": "tenant", "output.team": "team"}
COLUMNS |= {"expected.team": "final_team", "error": "error", "confidence": "confidence"}
MATCH = parse_grader({"type": "match", "output": "team", "expected": "team"}, Path())


def rows(count: int, days: int) -> Iterator[dict[str, Any]]:
    chance = random.Random(0)
    start, end = window(LAST_DAY, days)
    for n in range(count):
        team = TEAMS[int(chance.random() ** 2 * len(TEAMS))]
        yield {
            "id": n,
            "received_at": start + (end - start) * n / count,
            "body": f"This is Ada Marsh (ada{n}@mail.test), about order {n}. " + "Please look into it today. " * 9,
            "tenant": f"tenant-{int(chance.random() ** 3 * 20)}",
            "customer": "Ada Marsh",
            "team": team if chance.random() < 0.95 else "other",
            "final_team": team if chance.random() < 0.8 else None,
            "error": "timed out" if chance.random() < 0.01 else None,
            "confidence": chance.random() ** 0.2,
        }


def reviews(requests: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A row for each request that has a label, and a second, later one where it was corrected."""
    for row in requests:
        if row["final_team"]:
            yield {"request_id": row["id"], "given_at": row["received_at"], "corrected_team": None}
            if row["final_team"] != row["team"]:
                later = row["received_at"] + timedelta(days=2)
                yield {"request_id": row["id"], "given_at": later, "corrected_team": row["final_team"]}


def one_night(url: str, second_table: bool) -> str:
    gc.set_threshold(100_000, 20, 100)  # as the command does
    began = time.perf_counter()
    settings: dict[str, Any] = {"url": url, "table": TABLE.name, "columns": COLUMNS, "personal": ["customer"]}
    if second_table:
        settings["columns"] = {name: column for name, column in COLUMNS.items() if name != "expected.team"}
        settings |= {"feedback": {"table": REVIEWS.name, "columns": REVIEW_COLUMNS}, "uncorrected_is_confirmed": True}
    start, end = window(LAST_DAY, 30)
    traces = Production.parse(settings, Path.cwd()).read(start, end)
    drawn = sample(traces, Sampling(), start=start, end=end, redactor=Redactor(b"benchmark"), graders=[MATCH])
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return (
        f"{len(drawn.cases)} cases from {drawn.rows:,} rows{' and a feedback table' * second_table}: "
        f"{time.perf_counter() - began:.1f} s, "
        f"{usage.ru_utime + usage.ru_stime:.1f} CPU s with imports, {usage.ru_maxrss / 1024:.0f} MB at most"
    )


def overlap(nights: int = 15, rows_a_day: int = 1000) -> str:
    traces = [
        Trace(
            id=str(row["id"]),
            time=row["received_at"],
            input=row["body"],
            tenant=row["tenant"],
            expected=row["final_team"] and {"team": row["final_team"]},
            error=row["error"],
            confidence=row["confidence"],
        )
        for row in rows((30 + nights) * rows_a_day, 30 + nights)
    ]
    picked = []
    for night in range(nights + 1):
        start, end = window(LAST_DAY - timedelta(days=night), 30)
        inside = (trace for trace in traces if trace.time and start <= trace.time < end)
        drawn = sample(inside, Sampling(), start=start, end=end, redactor=Redactor(b"", enabled=False), graders=[MATCH])
        picked.append({case.id for case in drawn.cases})
    kept = [len(one & other) for one, other in pairwise(picked)]
    average = f"{statistics.mean(kept):.1f} of {Sampling().size} cases"
    return f"{average} last a night, on average over {nights} nights; at least {min(kept)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--url", help="a database in which to create and then drop two tables; SQLite by default")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        url = arguments.url or f"sqlite:///{folder}/production.db"
        engine = engine_for(url, Path.cwd())
        TABLE.metadata.create_all(engine)
        try:
            stream = rows(arguments.rows, 30)
            with engine.begin() as connection:
                while batch := list(islice(stream, 2000)):
                    connection.execute(TABLE.insert(), batch)
                    if given := list(reviews(batch)):
                        connection.execute(REVIEWS.insert(), given)
            for second_table in (False, True):
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # so that the figures are the sampling's
                    print(fresh.submit(one_night, url, second_table).result())
        finally:
            TABLE.metadata.drop_all(engine)
    print(overlap())


if __name__ == "__main__":
    main()
