"""Sends one request to a model, and turns what comes back into a reply or one of our errors."""

import asyncio
import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from eval_assets.errors import BadInput
from eval_assets.llm.addresses import without_tokens
from eval_assets.llm.apis import APIS
from eval_assets.llm.apis.base import Api, ModelRequest, Workaround
from eval_assets.llm.failures import CallFailed, Transient
from eval_assets.llm.faults import Blame, ErrorReply
from eval_assets.llm.messages import NativeMessage, Reply
from eval_assets.llm.model_spec import ModelSpec
from eval_assets.llm.providers import PROVIDERS
from eval_assets.llm.providers.base import Sender
from eval_assets.llm.streams import END_OF_STREAM, Body, is_bare_error
from eval_assets.llm.usage import hour_writes, parse_usage, stated_cost
from eval_assets.model import Json, ToolCall, Usage
from eval_assets.model.batches import BATCH_PRICE_SHARE
from eval_assets.privacy.secrets import excerpt, scrub
from eval_assets.support.limits import too_deep

_WRONG_SHAPE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_CURE = "Check model, base_url and options."
_WITHOUT_REASONING = re.compile(r"(ft:)?(chat)?gpt-[34]|.*(audio|search-(api|preview))")
"""The models of OpenAI's that have no reasoning to keep between tool calls."""


class SendAgain(Transient):
    """The server refused a request that can be written in another way. The client now writes it in that way."""


class UnclearError(CallFailed):
    """An error that does not say whether this request is wrong, or every request with this config."""

    def __init__(self, message: str, reply: ErrorReply) -> None:
        super().__init__(message)
        self.reply = reply


class Sent(NamedTuple):
    """A request as it is sent."""

    request: ModelRequest
    api: Api
    body: Json


class ModelClient:
    """The connection to one model, and what a run has learnt about its server.

    The SDK is imported only when a request has to be sent, so a run from the cache does not wait for the import.
    """

    def __init__(self, model: ModelSpec) -> None:
        self.model, self.digest, self.name = model, model.digest(), model.display_name
        self.has_replied = False
        self._provider = PROVIDERS[model.provider]
        self._may_choose_responses = (
            model.api is None and "responses" in self._provider.apis and not model.option_missing_in(APIS["responses"])
        )
        self._prefers_responses = (
            self._may_choose_responses and model.at_providers_api and not _WITHOUT_REASONING.match(model.model)
        )
        self._workarounds: set[Workaround] = set()
        self._sender: Sender | None = None
        self._opening = asyncio.Lock()

    async def open(self) -> None:
        if self._sender is None:
            async with self._opening:
                if self._sender is None:
                    # The imports take seconds. On the event loop, they would add to the latency of calls in flight.
                    sender = await asyncio.to_thread(self._connect)
                    await sender.warm_up()
                    self._sender = sender

    async def close(self) -> None:
        if self._sender is not None:
            await self._sender.close()

    def _connect(self) -> Sender:
        self.model.check()
        self.model.require_key()
        self.model.has_price()  # Loads the price list now, while it does not hold up the event loop.
        return self._provider.connect(self.model)

    def api_for(self, request: ModelRequest) -> Api:
        """The protocol that the request's key in the cache is made from. It does not depend on what was learnt."""
        has_items = any(isinstance(each, NativeMessage) and isinstance(each.native, list) for each in request.messages)
        if has_items or (self._prefers_responses and request.tools):
            return APIS["responses"]
        return self.model.usual_api

    def prepare(self, request: ModelRequest, *, also: Workaround | None = None) -> Sent:
        workarounds = self._workarounds | {also} if also else self._workarounds
        switches = Workaround.RESPONSES_API in workarounds and self._may_choose_responses
        api = APIS["responses"] if switches else self.api_for(request)
        drops_schema = Workaround.NO_SCHEMA in workarounds and request.schema_is_optional
        body = api.request_body(self.model, replace(request, schema=None) if drops_schema else request)
        return Sent(request, api, api.body_to_send(self.model, body, workarounds))

    async def post(self, sent: Sent) -> Body | Reply:
        """The reply's body, or a refusal if a content filter stopped the request."""
        assert self._sender is not None
        try:
            return await self._sender.post(sent.api.path, sent.body)
        except ErrorReply as error:
            return self._refusal_or_raise(error, sent)

    def read(
        self, sent: Sent, body: Body, started: float, bill: Callable[[Usage], None], price_share: float = 1.0
    ) -> Reply:
        """The reply in a body. Its usage goes to `bill` even if it holds no answer, since it was paid for."""
        api, first_token = sent.api, None
        try:
            raw, first_token = self._join_stream(api, body) if body.is_stream else (json.loads(body.content), None)
            usage, written = self._priced_usage(raw, price_share)
            if raw.get("usage"):
                bill(usage)
            error = api.error_in(raw)
            reply = Reply(text="") if error else api.read_reply(raw)
            if reply.native is not None and too_deep([reply.native, *(call.arguments for call in reply.tool_calls)]):
                raise ValueError("it is nested too deeply")
        except _WRONG_SHAPE as fault:
            raise self._wrong_shape(api, body, fault) from None
        if error:
            reply = self._refusal_or_raise(ErrorReply.inside(error, usual_status=502), sent)
        reply.usage, reply.cache_write_tokens = usage, written
        reply.hour_write_tokens = hour_writes(raw.get("usage") or {})
        reply.first_token = None if first_token is None else max(first_token - started, 0.0)
        self.has_replied = True
        return reply

    def read_batched(self, sent: Sent, outcome: bytes | ErrorReply, bill: Callable[[Usage], None]) -> Reply:
        """The reply in a batch's result for one request. An error is sorted like that of a direct call."""
        if isinstance(outcome, ErrorReply):
            reply = self._refusal_or_raise(outcome, sent)
        else:
            reply = self.read(sent, Body([(0.0, outcome)]), 0.0, bill, BATCH_PRICE_SHARE)
        reply.batched = True
        return reply

    def batched_cost(self, answer: bytes) -> float | None:
        try:
            return self._priced_usage(json.loads(answer), BATCH_PRICE_SHARE)[0].usd
        except _WRONG_SHAPE:
            return None

    def _priced_usage(self, raw: Json, price_share: float) -> tuple[Usage, int]:
        usage, written = parse_usage(raw.get("usage") or {})
        usd = stated_cost(raw.get("usage") or {}) if self.model.price is None else None
        usd = self.model.cost(usage, written, hour_writes(raw.get("usage") or {})) if usd is None else usd
        return replace(usage, usd=usd and usd * price_share), written

    def with_usable_calls(self, reply: Reply, request: ModelRequest) -> Reply:
        """Give each tool call an id of its own. Some servers send none, or the same one for every call."""
        if not reply.tool_calls:
            return reply
        taken = {"", "null", "None", *(message.call_id for message in request.messages)}
        calls: list[ToolCall] = []
        for call in reply.tool_calls:
            number = len(taken)
            while call.id in taken:
                call, number = replace(call, id=f"call{number:05d}"), number + 1  # Mistral takes nine characters.
            taken.add(call.id)
            calls.append(call)
        api = APIS["responses"] if isinstance(reply.native, list) else self.model.usual_api
        return replace(reply, tool_calls=tuple(calls), native=api.with_calls(reply.native, calls))

    def config_error(self, error: ErrorReply) -> BadInput:
        return BadInput(scrub(f"{self.name} refuses even a request that only says hello ({error}). {_CURE}"))

    def _join_stream(self, api: Api, body: Body) -> tuple[Json, float]:
        """The reply that a stream adds up to, and the time at which its first token came."""
        events: list[Json] = []
        first_token, has_end_mark = None, False
        for event in self._provider.events(body):
            if has_end_mark := event.data.strip() == END_OF_STREAM:
                break
            try:
                data = json.loads(event.data)
            except ValueError:
                if event.name == "ping":
                    continue
                if event.name != "error":
                    raise ValueError(f"event {len(events) + 1} is not JSON: {excerpt(event.data, 80)!r}") from None
                data = {"message": event.data}
            is_error = event.name == "error" or is_bare_error(data)
            events.append({"error": data} if is_error and "error" not in data else data)
            if first_token is None and api.has_token(data):
                first_token = event.arrived
        # A reply that is empty, or that came in one piece, began when it ended.
        return api.join_stream(events, has_end_mark), first_token or body.chunks[-1][0]

    def _wrong_shape(self, api: Api, body: Body, fault: Exception) -> Transient:
        """A model cannot write the envelope around its answer, so a wrong one is the server's fault."""
        why = str(fault) if type(fault) is ValueError else repr(excerpt(body.content.decode(errors="replace")))
        what = "a malformed stream" if body.is_stream else f"a reply that is not in the {api.title} format"
        return Transient(scrub(f"{what}: {why}"))

    def _refusal_or_raise(self, error: ErrorReply, sent: Sent) -> Reply:
        error.message = without_tokens(error.message, self.model.url)
        blame = error.blame_at_model()
        if blame is Blame.REFUSAL:
            return Reply(text="", stop="refusal")
        if blame in (Blame.CONFIG, Blame.UNCLEAR, Blame.OUTAGE) and self._works_around(error, blame, sent):
            raise SendAgain(str(error))
        if error.status == 403 and blame is Blame.UNCLEAR:
            # Gateways also answer 403 to one input that their moderation flags.
            blame = Blame.TARGET if self.has_replied else Blame.KEY
        if failure := error.shared_failure(blame, self.name, self.model.key_cure if blame is Blame.KEY else _CURE):
            raise failure
        message = f"{self.name} refused the request ({error})"
        raise UnclearError(message, error) if blame is Blame.UNCLEAR else CallFailed(message)

    def _works_around(self, error: ErrorReply, blame: Blame, sent: Sent) -> bool:
        """Whether the request would now be written in another way, after what this error or an earlier one taught."""
        if self.prepare(sent.request) != sent:
            return blame is not Blame.OUTAGE or error.status == 500
        if self.has_replied or error.status == 429:  # One odd case must not change how all the others are asked.
            return False
        called_for = [each for each in Workaround if error.mentions(each.value)]
        # Many servers do not say that it is the schema that they refuse.
        for each in called_for + [Workaround.NO_SCHEMA] * (blame is Blame.UNCLEAR and error.status != 403):
            if self.prepare(sent.request, also=each) != sent:
                self._workarounds.add(each)
                return True
        return False
