"""The job in pydantic-evals: no progress bar, no tracing, and the bare openai SDK on aiohttp. It stores nothing."""

import asyncio
import json
import sys
from dataclasses import dataclass
from pathlib import Path

from openai import AsyncOpenAI, DefaultAioHttpClient
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected, Evaluator, EvaluatorContext

job = json.loads(sys.argv[1])
client = AsyncOpenAI(base_url=job["url"], api_key="none", max_retries=5, http_client=DefaultAioHttpClient())


async def ask(prompt: str, model: str = job["model"]) -> str:
    reply = await client.chat.completions.create(model=model, messages=[{"role": "user", "content": prompt}])
    return reply.choices[0].message.content


@dataclass
class Judge(Evaluator):
    async def evaluate(self, ctx: EvaluatorContext) -> bool:
        return await ask(f"Is {ctx.output} the same as {ctx.expected_output}?", job["judge"]) == "GRADE: C"


async def main() -> None:
    with Path("cases.jsonl").open() as lines:
        rows = map(json.loads, lines)
        cases = [Case(name=row["id"], inputs=row["input"], expected_output=row["expected"]) for row in rows]
    dataset = Dataset(name="benchmark", cases=cases, evaluators=[Judge() if job["judge"] else EqualsExpected()])
    async with client:
        report = await dataset.evaluate(ask, max_concurrency=job["concurrency"], progress=False)
    verdicts = [assertion.value for case in report.cases for assertion in case.assertions.values()]
    Path("scored.json").write_text(json.dumps([len(verdicts), sum(verdicts)]))


asyncio.run(main())
