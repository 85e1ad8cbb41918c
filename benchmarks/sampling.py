"""Samples a nightly dataset from a window of a million production rows, and measures how many cases last a night.

Usage: python benchmarks/sampling.py [--rows N] [--url SCRATCH_DATABASE_URL]
"""

import argparse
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
COLUMNS = {"id": "id", "time": "received_at", "input": "body", "tenant": "tenant", "output.team": "team"}
COLUMNS |= {"expected.team": "final_team", "error": "error", "confidence": "confidence"}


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


def one_night(url: str) -> str:
    began = time.perf_counter()
    settings = {"url": url, "table": TABLE.name, "columns": COLUMNS, "personal": ["customer"]}
    start, end = window(LAST_DAY, 30)
    traces = Production.parse(settings, Path.cwd()).read(start, end)
    drawn = sample(traces, Sampling(), start=start, end=end, redactor=Redactor(b"benchmark"))
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return (
        f"{len(drawn.cases)} cases from {drawn.rows:,} rows: {time.perf_counter() - began:.1f} s, "
        f"{usage.ru_utime + usage.ru_stime:.1f} CPU s with imports, {usage.ru_maxrss / 1024:.0f} MB at most"
    )


def overlap(nights: int = 15, rows_a_day: int = 1000) -> str:
    traces = [
        Trace(
            id=str(row["id"]),
            time=row["received_at"],
            input=row["body"],
            tenant=row["tenant"],
            expected=row["final_team"],
            error=row["error"],
            confidence=row["confidence"],
        )
        for row in rows((30 + nights) * rows_a_day, 30 + nights)
    ]
    picked = []
    for night in range(nights + 1):
        start, end = window(LAST_DAY - timedelta(days=night), 30)
        inside = (trace for trace in traces if trace.time and start <= trace.time < end)
        drawn = sample(inside, Sampling(), start=start, end=end, redactor=Redactor(b"", enabled=False))
        picked.append({case.id for case in drawn.cases})
    kept = [len(one & other) for one, other in pairwise(picked)]
    return (
        f"{statistics.mean(kept):.1f} of 50 cases last a night, on average over {nights} nights; at least {min(kept)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--url", help=f"a database in which to create and then drop {TABLE.name}; SQLite by default")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        url = arguments.url or f"sqlite:///{folder}/production.db"
        engine = engine_for(url, Path.cwd())
        TABLE.create(engine)
        try:
            stream = rows(arguments.rows, 30)
            with engine.begin() as connection:
                while batch := list(islice(stream, 2000)):
                    connection.execute(TABLE.insert(), batch)
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # so that the figures are the sampling's own
                print(fresh.submit(one_night, url).result())
        finally:
            TABLE.drop(engine)
    print(overlap())


if __name__ == "__main__":
    main()
