import json
import os
from collections import Counter

import pytest
import sqlalchemy as sql
from faults.launching import Launched
from helpers.model_server import Answer, ModelServer

from eval_assets.tables.database import engine_for

CASES, TRIALS, AT_ONCE = 30, 2, 4
PLAN = Counter((f"c{case}", trial) for case in range(CASES) for trial in range(TRIALS))


class Scene:
    """A chat target and a judge on one server. Every tenth case is answered wrongly, and every call costs a cent.

    `trouble` is given each request, and may return an Answer to send in place of the right one.
    """

    planned, at_once = len(PLAN), AT_ONCE

    def __init__(self, project, server):
        self.project, self.server = project, server
        self.trouble = lambda request: None
        server.script = lambda request: self.trouble(request) or self.answer(request)
        rows = (f"c{n},{'wrong' if n % 10 == 9 else 'ops'} request {n},ops\n" for n in range(CASES))
        project.write("cases.csv", "id,input,expected\n" + "".join(rows))
        self.configure()

    def configure(self, cache=False, **limits):
        price = {"input": 1000, "output": 0}
        self.project.configure(
            target={"chat": self.server.spec(price=price)},
            judge=self.server.spec(model="judge", price=price),
            skills={
                "routing": {"graders": [{"type": "match"}], "gate": {"min": 0.5}},
                "tone": {"graders": [{"type": "judge", "rubric": "It is polite."}]},
            },
            limits={"concurrency": AT_ONCE} | limits,
            tiers={"prime": {"dataset": "cases.csv", "trials": TRIALS, "cache": cache}},
        )

    def answer(self, request):
        if request.body["model"] == "judge":
            return Answer({"reasoning": "It is.", "verdict": "correct"}, delay=0.01)
        return Answer(request.prompt.split()[0], delay=0.01)

    def calls(self, model="test-model"):
        return sum(request.body["model"] == model for request in self.server.requests)

    def launch(self, run="j", *arguments, **options):
        return Launched(self.project, "--job-id", run, *arguments, **options)

    def rows(self, query):
        """Read with no help from the product."""
        engine = engine_for(os.environ.get("EVALS_DATABASE_URL", "sqlite:///.evals/results.db"), self.project.root)
        try:
            with engine.connect() as connection:
                return list(map(tuple, connection.execute(sql.text(query))))
        finally:
            engine.dispose()

    def settled(self):
        return self.rows("SELECT count(*) FROM eval_trials WHERE status != 'unreached'")[0][0]

    def counted_once(self, run="j", crashed=0):
        """The store, trials.jsonl and the scorecard each hold every planned trial once, with its right result."""
        folder = self.project.root / ".evals/runs" / run
        lines = [json.loads(line) for line in (folder / "trials.jsonl").read_text().splitlines()]
        assert Counter((line["case_id"], line["trial"]) for line in lines) == PLAN
        assert Counter(self.rows(f"SELECT case_id, trial FROM eval_trials WHERE eval_run_id = '{run}'")) == PLAN
        completed = len(PLAN) - crashed
        assert self.rows(f"SELECT count(*) FROM eval_grades WHERE eval_run_id = '{run}'") == [(2 * completed,)]
        card = json.loads((folder / "scorecard.json").read_text())
        counts = [card["trials"][name] for name in ("planned", "completed", "crashed", "unreached")]
        assert counts == [len(PLAN), completed, crashed, 0]
        results = {name: (skill["passed"], skill["failed"]) for name, skill in card["skills"].items()}
        assert results == {"routing": (54 - crashed, 6 + crashed), "tone": (completed, crashed)}
        assert card["cost"]["usd"] == (None if crashed else pytest.approx(0.01 * len(PLAN)))
        return card


@pytest.fixture
def server():
    with ModelServer() as started:
        yield started


@pytest.fixture
def scene(project, server):
    return Scene(project, server)
