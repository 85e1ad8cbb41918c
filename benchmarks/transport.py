"""Compares the CPU time of calls through our connections with that of calls through each SDK's own aiohttp client.

Both send the same request with the same SDK to one loopback server, which runs in a process of its own. Only the HTTP
client under the SDK differs. Our connections are worth their code only while they are over 15% faster.
"""

import argparse
import asyncio
import importlib
import statistics
import subprocess
import sys
import time
from pathlib import Path

from eval_assets.llm import ModelSpec
from eval_assets.llm.apis.base import ModelRequest
from eval_assets.llm.client import ModelClient
from eval_assets.llm.providers import PROVIDERS
from eval_assets.model import Message

CONCURRENCY = 64
SDK_OPTIONS = {"max_retries": 0, "timeout": None, "headers": {}}
REQUEST = ModelRequest(messages=[Message(role="user", text="My order has not turned up. Say shipping")])


async def cpu_seconds(model: ModelSpec, calls: int, *, ours: bool) -> float:
    provider, sent = PROVIDERS[model.provider], ModelClient(model).prepare(REQUEST)
    if ours:
        client = provider.connect(model)
    else:
        client = provider.sdk_client(model, importlib.import_module(model.provider).DefaultAioHttpClient())
    address = provider.address(model, sent.api.path)

    async def post() -> bytes:
        if ours:
            return (await client.post(sent.api.path, sent.body)).content
        return await client.post(address, body=sent.body, cast_to=bytes, options=SDK_OPTIONS)

    async def work(numbers) -> None:
        for _ in numbers:
            assert b"shipping" in await post()

    async def call(times: int) -> None:
        numbers = iter(range(times))
        await asyncio.gather(*(work(numbers) for _ in range(CONCURRENCY)))

    await call(CONCURRENCY)  # Opens the connections.
    started = time.process_time()
    await call(calls)
    seconds = time.process_time() - started
    await client.close()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=3000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    serving = [sys.executable, Path(__file__).with_name("harnesses") / "server.py"]
    with subprocess.Popen(serving, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        url = f"http://127.0.0.1:{server.stdout.readline().strip()}/0.01/0/0"
        print(f"CPU seconds for {options.calls:,} calls, {CONCURRENCY} at once; median of {options.rounds}\n")
        print("| SDK | Its own aiohttp client | Our connections | CPU time saved |\n|---|--:|--:|--:|")
        for provider in ("openai", "anthropic"):
            model = ModelSpec(provider=provider, model="benchmark", base_url=url)
            # In turns, so that a spell of load on the machine falls on both.
            rounds = [
                [asyncio.run(cpu_seconds(model, options.calls, ours=ours)) for ours in (False, True)]
                for _ in range(options.rounds)
            ]
            theirs, ours = map(statistics.median, zip(*rounds, strict=True))
            print(f"| {provider} | {theirs:.2f} | {ours:.2f} | {1 - ours / theirs:.0%} |", flush=True)


if __name__ == "__main__":
    main()
