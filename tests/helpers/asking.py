"""Asks the model behind a `ModelServer` once, through a `Caller` of its own."""

import asyncio

from eval_assets.llm import Caller, ModelSpec
from eval_assets.model import Message

HELLO = [Message(role="system", text="Be brief."), Message(role="user", text="hello")]


def ask(server, provider="openai", spec=None, caller=None, **request):
    async def main():
        async with Caller(**{"backoff": 0.001} | (caller or {})) as opened:
            return await opened.complete(ModelSpec(**server.spec(provider, **spec or {})), HELLO, **request)

    return asyncio.run(main())
