"""A shop whose customers write realistic mails, whose agent looks them up, and whose replies are judged."""

import json
import sqlite3
from contextlib import closing
from datetime import date

import pytest
from helpers.model_server import ModelServer

NIGHT = date(2026, 3, 10)
CUSTOMERS = [
    {"user": "c-1001", "name": "Priya Raman", "email": "p.raman@realmail.test", "street": "14 Larkspur Lane"},
    {"user": "c-1002", "name": "Tobias Lindqvist", "email": "tl77@realmail.test", "street": "208 Quarrymans Road"},
    {"user": "c-1003", "name": "Adaeze Okonkwo", "email": "ada.o@realmail.test", "street": "9 Ferncliffe Avenue"},
    {"user": "c-1004", "name": "Maria Garcia", "email": "mg1984@realmail.test", "street": "71 Hollybush Street"},
]
for number, customer in enumerate(CUSTOMERS):
    customer |= {"order": f"ORD-88{number}1", "account": f"4471902{number}", "phone": f"+44 20 8366 117{number}"}
    customer["story"] = ("wobbling wardrobe", "scratched skillet", "leaking lantern", "creaking cradle")[number]

MAIL = """From: {name} <{email}>
Subject: Order {order}

Hello,

The {story} came yesterday. Please refund £49.99 to account number {account}.

Kind regards,
{name}
"""
# It finds its customer by the order's number, or else by e-mail address if LOOK_UP_BY says so.
AGENT = """
import json, os
from pathlib import Path

def handle(input):
    print("handling", input)
    customers = json.loads(Path(__file__).with_name("customers.json").read_text())
    found = next((each for each in customers if each[os.environ.get("LOOK_UP_BY", "order")] in input), None)
    if found is None:
        return {"name": None, "reply": "We do not know you."}
    if found["order"] == os.environ.get("CRASH_ON"):
        raise LookupError(f"no stock for Mrs {found['name']} at {found['street']}")
    reply = "Dear {name}, we will collect the {story} from {street} and call {phone}.".format(**found)
    return {"name": found["name"], "reply": reply}
"""
COLUMNS = {"id": "id", "time": "time", "user": "customer", "input": "body", "output": "reply", "expected.name": "name"}


class Shop:
    def __init__(self, project, judge):
        self.project, self.judge, self.root, self.cli = project, judge, project.root, project.cli
        self.customers = CUSTOMERS
        project.write("agent.py", AGENT)
        project.write("customers.json", json.dumps(CUSTOMERS))
        self.sql("CREATE TABLE mails (id, time, customer, body, reply, name, nickname)")
        for number, each in enumerate(CUSTOMERS):
            self.add(f"m{number}", MAIL.format(**each), each["user"], each["name"])
        self.configure()

    def sql(self, statement, *parameters, database="prod.db"):
        with closing(sqlite3.connect(self.root / database)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()

    def stored(self, statement, *parameters):
        return self.sql(statement, *parameters, database=".evals/results.db")

    def add(self, id, body, user="guest", name=None, nickname=None):
        row = id, "2026-03-10 09:00:00", user, body, "Sorry.", name, nickname
        self.sql("INSERT INTO mails VALUES (?, ?, ?, ?, ?, ?, ?)", *row)

    def configure(self, production={}, tier={}, **sections):  # noqa: B006
        skills = {
            "who": {
                "graders": [{"type": "classification", "output": "name", "expected": "name"}],
                "gate": {"min": 0.5},
            },
            "tone": {"graders": [{"type": "judge", "output": "reply", "rubric": "The reply is polite."}]},
        }
        defaults = {
            "production": {"url": "sqlite:///prod.db", "table": "mails", "columns": COLUMNS} | production,
            "tiers": {"nightly": {"from_production": {"size": 20}} | tier},
            "skills": skills,
            "judge": self.judge.spec(),
        }
        self.project.configure(**defaults | sections)

    def night(self, job_id=None, day=NIGHT, **options):
        return self.project.evaluate("nightly", day=day, job_id=job_id, **options)

    def lines(self, card):
        """The run's trials.jsonl, by case id."""
        text = (self.root / ".evals/runs" / card.eval_run_id / "trials.jsonl").read_text()
        return {row["case_id"]: row for row in map(json.loads, text.splitlines())}

    def real_values(self, customers=CUSTOMERS):
        words = [(*each["name"].split(), each["street"].split()[1], each["phone"][-9:]) for each in customers]
        return [
            *(w for each in words for w in each),
            *(each[key] for each in customers for key in ("email", "account")),
        ]

    def files_with(self, values):
        """The files that we wrote and that hold one of the values, down to their raw bytes."""
        own = {"prod.db", "customers.json", "evals.yaml"}
        files = [path for path in self.root.parent.rglob("*") if path.is_file() and path.name not in own]
        return sorted((path.name, value) for path in files for value in values if value.encode() in path.read_bytes())


@pytest.fixture
def shop(project):
    with ModelServer(lambda request: {"reasoning": "It is polite.", "verdict": "correct"}) as judge:
        yield Shop(project, judge)
