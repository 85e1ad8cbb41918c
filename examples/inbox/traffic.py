"""Fills the inbox's table with synthetic traffic: `python -m examples.inbox.traffic`.

The agent really answers each message. The customers and the staff who correct it are simulated. A day's messages
depend on its date alone, so running this again adds only those that have come due since.

The staff correct a wrong kind, team or field, but never a draft. A few messages have no text, and crash the agent.
"""

import random
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from examples.inbox import messages
from examples.inbox.customers import Mail, write_mail
from examples.inbox.routing import route

DAYS = 45
HANDLED = 0.8
"""The share of messages that a person looks at. The rest never get a label."""
RESOLVED = {"control": 0.70, "call_back": 0.80}
"""The planted effect of the A/B test: by arm, the chance that a rightly routed request is resolved at once."""


def day_of_traffic(day: date) -> Iterator[dict[str, Any]]:
    chance = random.Random(day.isoformat())
    seconds = sorted(chance.randrange(86_400) for _ in range(chance.randint(130, 170)))
    for number, second in enumerate(seconds, 1):
        mail = write_mail(chance)
        row = messages.process(mail.tenant, {"sender": mail.sender, "body": mail.body})
        yield {
            "id": f"{day:%Y%m%d}-{number:03}",
            "received_at": (datetime.combine(day, time(), UTC) + timedelta(seconds=second)).isoformat(),
            "customer": f"c{mail.customer}",
            "synthetic": True,
            **row,
            **_afterwards(mail, row.get("output"), random.Random(f"{day} {number}")),
        }


def _afterwards(mail: Mail, output: dict[str, Any] | None, chance: random.Random) -> dict[str, Any]:
    """What the staff correct, and how it goes for the customer."""
    right = {"kind": mail.kind, "team": route(mail.tenant, mail.kind, mail.fields.get("amount")), "fields": mail.fields}
    row: dict[str, Any] = {"handled": chance.random() < HANDLED}
    if output and row["handled"]:
        row |= {f"corrected_{key}": value for key, value in right.items() if output[key] != value}
    if mail.kind != "none":
        astray = output is None or output["team"] != right["team"]
        variant = random.Random(mail.customer).choice(list(RESOLVED))
        resolved = chance.random() < RESOLVED[variant] - 0.4 * astray
        row |= {"variant": variant, "outcome": "resolved" if resolved else "reopened"}
        if chance.random() < 0.3:  # the others give no feedback
            row["complaint"] = chance.random() < (0.5 if astray else 0.03)
    return row


def main() -> None:
    now, version = datetime.now(UTC), messages.version()
    rows = (row for back in reversed(range(DAYS)) for row in day_of_traffic(now.date() - timedelta(back)))
    with closing(messages.connect()) as database, database:
        due = (row for row in rows if row["received_at"] <= now.isoformat())
        added = sum(messages.insert(database, row | {"version": version}) for row in due)
    print(f"Added {added:,} synthetic messages from the last {DAYS} days to {messages.database_path()}")


if __name__ == "__main__":
    main()
