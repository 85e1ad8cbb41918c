import asyncio
import textwrap

import pytest
from helpers.cache import MemoryCache

from eval_assets.llm import Caller
from eval_assets.model import Case
from eval_assets.production.importers import read_spans
from eval_assets.targets import Target


class Project:
    """A folder in which targets are checked and run as the runner does it."""

    def __init__(self, root):
        self.root, self.cache = root, MemoryCache()

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(textwrap.dedent(text))

    def target(self, config):
        return Target.parse(config, self.root)

    async def running(self, config, *inputs, trials=1, eval_run_id="run", cache=False, fresh=False, **limits):
        cases = [each if isinstance(each, Case) else Case(id=f"c{n}", input=each) for n, each in enumerate(inputs)]
        target = self.target(config)
        target.check(cases)
        async with (
            Caller(**{"backoff": 0.001, "cache": self.cache} | limits) as self.caller,
            target.open(self.caller, eval_run_id=eval_run_id, cache=cache, read_spans=read_spans) as run,
        ):
            self.caller.caches_any_url = True  # as with `cache: true`, since the tests' servers are on loopback
            return await asyncio.gather(*(run(case, trial, fresh) for case in cases for trial in range(trials)))

    def run(self, *arguments, **options):
        return asyncio.run(self.running(*arguments, **options))

    def one(self, config, input="hello", **options):
        (trial,) = self.run(config, input, **options)
        return trial

    def agent(self, source, **more):
        self.write("agent.py", source)
        return {"python": "agent:handle", **more}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
