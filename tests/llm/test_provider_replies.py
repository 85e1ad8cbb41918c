"""Replies that hosted providers really sent, served on loopback and held against what the official SDKs read."""

import asyncio
import gzip
import json
from collections import Counter
from functools import cache

import anthropic
import openai
import pytest
from helpers.asking import HELLO
from helpers.model_server import Answer, ModelServer
from openai.lib.streaming.chat import ChatCompletionStreamState

from eval_assets.errors import BadInput, Unreached
from eval_assets.llm import Caller, CallFailed, ModelSpec
from eval_assets.llm.reasoning import split_reasoning

ASKED = {"model": "m", "messages": []}
# By a part of the provider's message. The first that fits counts.
ERRORS = {
    "model: claude-sonet": BadInput,
    "does not exist": BadInput,
    "does not support effort": BadInput,
    "does not support 'developer'": BadInput,
    "Web search options": BadInput,
    "rate-limited upstream": Unreached,
    '"status": "queued"': Unreached,
    "tool_use_failed": CallFailed,
    "Token limit reached": CallFailed,
    "No tool output found": CallFailed,
    '"param": "messages[3]"': CallFailed,
    '"param": "input': CallFailed,
}


@cache
def sdk_client(kind, url):
    return kind(base_url=url, api_key="none", max_retries=0)


def is_stream(row):
    return isinstance(row["body"], str) and "data:" in row["body"]


def read_chat(url, row):
    client = sdk_client(openai.OpenAI, url)
    reply = client.chat.completions.create(**ASKED, stream=is_stream(row))
    if is_stream(row):
        state, chunks = ChatCompletionStreamState(), list(reply)
        for chunk in chunks:
            for choice in chunk.choices:
                choice.delta.model_extra.clear()  # The SDK cannot join some of OpenRouter's own fields.
            state.handle_chunk(chunk)
        reply = state.current_completion_snapshot
        reply.usage = next((chunk.usage for chunk in reversed(chunks) if chunk.usage), None)
    message, usage = reply.choices[0].message, reply.usage
    text = message.content or ""
    text = text if isinstance(text, str) else "".join(part.get("text", "") for part in text)
    calls = [(call.function.name, json.loads(call.function.arguments or "{}")) for call in message.tool_calls or ()]
    return text, calls, usage and (usage.prompt_tokens, usage.total_tokens - usage.prompt_tokens)


def read_responses(url, row):
    client = sdk_client(openai.OpenAI, url)
    reply = client.responses.create(model="m", input="", stream=is_stream(row))
    if is_stream(row):
        reply = list(reply)[-1].response
    calls = [(item.name, json.loads(item.arguments)) for item in reply.output if item.type == "function_call"]
    return reply.output_text, calls, reply.usage and (reply.usage.input_tokens, reply.usage.output_tokens)


def read_messages(url, row):
    messages = sdk_client(anthropic.Anthropic, url).beta.messages
    if is_stream(row):
        with messages.stream(**ASKED, max_tokens=1) as stream:
            reply = stream.get_final_message()
    else:
        reply = messages.create(**ASKED, max_tokens=1)
    parts = [reply.usage, *(each for each in reply.usage.iterations or () if each.type != "message")]
    given = sum(p.input_tokens + (p.cache_read_input_tokens or 0) + (p.cache_creation_input_tokens or 0) for p in parts)
    text = "".join(block.text for block in reply.content if block.type == "text")
    calls = [(block.name, block.input) for block in reply.content if block.type == "tool_use"]
    return text, calls, (given, sum(part.output_tokens for part in parts))


async def read_by_us(server, row):
    provider = "anthropic" if row["api"] == "messages" else "openai"
    async with Caller(retries=0) as caller:
        reply = await caller.complete(ModelSpec(**server.spec(provider, api=row["api"], stream=row["stream"])), HELLO)
    tokens = reply.usage.input_tokens, reply.usage.output_tokens
    assert (reply.first_token is not None) == is_stream(row), row["id"]
    return reply.text, [(call.name, call.arguments) for call in reply.tool_calls], None if None in tokens else tokens


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")  # the SDKs' own, about providers' unusual fields
def test_every_reply_gives_what_the_sdk_reads_and_every_error_is_sorted(public_data):
    seen, differing = Counter(), []
    with gzip.open(public_data / "provider_replies/replies.jsonl.gz") as lines, ModelServer() as server:
        for row in map(json.loads, lines):
            headers = {"Content-Type": "text/event-stream"} if is_stream(row) else {}
            server.script = Answer(status=row["status"], body=row["body"], headers=headers)
            try:
                ours = asyncio.run(read_by_us(server, row))
            except (BadInput, Unreached, CallFailed) as error:
                body = row["body"] if isinstance(row["body"], str) else json.dumps(row["body"])
                assert type(error) is next((kind for words, kind in ERRORS.items() if words in body), None), error
                seen[type(error).__name__] += 1
                continue
            read = {"chat": read_chat, "responses": read_responses, "messages": read_messages}[row["api"]]
            text, calls, tokens = read(server.url if row["api"] == "messages" else f"{server.url}/v1", row)
            if ours != (split_reasoning(text)[1], calls, tokens):
                differing.append((row["id"], ours, (text, calls, tokens)))
            seen["streamed" if is_stream(row) else "whole"] += 1
    assert differing == []
    assert seen == {"whole": 686, "streamed": 74, "BadInput": 7, "CallFailed": 15, "Unreached": 7}
