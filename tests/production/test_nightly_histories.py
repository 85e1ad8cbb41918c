"""The four histories of docs/nightly.md, once each through the command, on Postgres with feedback in a second table."""

import random
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import psycopg2
import pytest
from psycopg2.extras import execute_values

FIRST_NIGHT = date(2026, 3, 31)
TENANTS = {"acme": 0.4, "birch": 0.3, "cedar": 0.2, "delta": 0.1}
TEAMS = ["billing", "shipping", "returns", "accounts"]
DAYS = range(-29, 10)
BAD_DEPLOY = DAYS[-1], "birch"

# A request names its tenant, its right team, its chance of a right answer, and a number that decides which break.
AGENT = """
import random

def handle(input, ctx):
    tenant, team, chance, number = input.split()
    is_broken = tenant in {tenants} and int(number) % 890 < 10 * {points}
    is_right = random.Random(f"{{input}} {night} {{ctx.trial}}").random() < float(chance)
    return team if is_right and not is_broken else "other"
"""


def fill(url):
    """1,000 requests a day, 70% of them reviewed and a tenth flaky. A corrected request has two rows of feedback."""
    draws, requests, reviews = random.Random(0), [], []
    for number in range(1000 * len(DAYS)):
        day, (tenant,) = DAYS[number // 1000], draws.choices(list(TENANTS), list(TENANTS.values()))
        time = datetime.combine(FIRST_NIGHT + timedelta(day), datetime.min.time(), UTC) + timedelta(
            number % 1000 / 1000
        )
        team, kind = draws.choice(TEAMS), draws.random()
        chance = draws.uniform(0.2, 0.8) if kind < 0.1 else float(kind >= 0.12)
        is_right = draws.random() < (0.7 if (day, tenant) == BAD_DEPLOY else chance)
        requests.append((number, time, tenant, f"{tenant} {team} {chance:.2f} {number}", team if is_right else "other"))
        if draws.random() < 0.7:
            reviews += [(number, None)] + [(number, team)] * (not is_right)
    with closing(psycopg2.connect(url)) as database, database, database.cursor() as cursor:
        cursor.execute("CREATE TABLE requests (id int, time timestamptz, tenant text, body text, team text)")
        cursor.execute("CREATE TABLE reviews (request_id int, corrected_team text)")
        execute_values(cursor, "INSERT INTO requests VALUES %s", requests, page_size=5000)
        execute_values(cursor, "INSERT INTO reviews VALUES %s", reviews, page_size=5000)


@pytest.mark.slow
def test_the_four_histories(project, postgres_url):
    fill(postgres_url)
    feedback = {"id": "request_id", "handled": "request_id", "expected": "corrected_team"}
    project.configure(
        production={
            "url": postgres_url,
            "table": "requests",
            "columns": {"id": "id", "time": "time", "tenant": "tenant", "input": "body", "output": "team"},
            "feedback": {"table": "reviews", "columns": feedback},
            "uncorrected_is_confirmed": True,
        },
        skills={"routing": {"graders": [{"type": "match"}], "gate": {"min": 0.7}}},
        tiers={"nightly": {"from_production": {}}},
        monitor={},
    )

    def night(number, tenants=(), points=0):
        project.write("agent.py", AGENT.format(tenants=list(tenants), points=points, night=number))
        result = project.cli("run", "--tier", "nightly", "--date", FIRST_NIGHT + timedelta(number), "--unattended")
        return result.code, project.card()

    assert night(0)[0] == 0
    code, card = night(1)
    assert (code, card["regression"]["verdict"]) == (0, "pass")
    assert card["trials"]["planned"] + card["trials"]["extra"] <= 250

    code, card = night(2, ["delta"], 12)
    assert code == 1 and "in tenant delta" in card["regression"]["rule"]
    assert night(3)[0] == 0

    assert any(night(3 + points, TENANTS, points)[0] == 1 for points in range(1, 6))

    before, after = (project.cli("monitor", "--date", FIRST_NIGHT + timedelta(day)) for day in DAYS[-2:])
    assert (before.code, after.code) == (0, 1)
    assert "rose in tenant birch" in " ".join(after.out.split())
