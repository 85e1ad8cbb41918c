"""Every call that a run makes passes through here, for one retry policy, one budget and one cache."""

import asyncio
import random
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar
from urllib.parse import urlsplit

from eval_assets.errors import Unreached
from eval_assets.llm.apis.base import ModelRequest
from eval_assets.llm.budget import Budget
from eval_assets.llm.cache import BackgroundCache, Cache
from eval_assets.llm.client import ModelClient, SendAgain, UnclearError
from eval_assets.llm.clock import Clock
from eval_assets.llm.endpoint import Endpoint
from eval_assets.llm.failures import CallFailed, OutOfCredit, StopCause, StopReason, TimedOut, Transient
from eval_assets.llm.messages import Reply, ToolSchema
from eval_assets.llm.model_endpoint import ModelEndpoint
from eval_assets.llm.model_spec import ModelSpec
from eval_assets.llm.reasoning import split_reasoning
from eval_assets.llm.server_queue import ServerQueue
from eval_assets.llm.usage import estimated_usage
from eval_assets.model import Json, Message, ToolCall, Usage, digest, fields_of
from eval_assets.model.batches import BATCH_PRICE_SHARE
from eval_assets.model.logprobs import of_part
from eval_assets.model.media import ReadMedia
from eval_assets.privacy.secrets import scrub

if TYPE_CHECKING:
    from eval_assets.llm.batches.queue import BatchQueue

T = TypeVar("T")

LONGEST_WAIT = 120.0
"""A Retry-After beyond this many seconds is not waited out."""
_MOST_PROBES = 5
"""The most kinds of unclear error, for each model, that a probe is sent for."""


class Caller:
    """Makes calls within a run's limits on concurrency, retries, calls and dollars.

    The target and the judge each have their own caller, so that one can stop while the other goes on.
    `complete` asks a model. Other targets wrap their own calls in `admitted` and `retrying`.
    """

    def __init__(
        self,
        *,
        concurrency: int = 32,
        model_concurrency: int | None = None,
        retries: int = 5,
        timeout: float = 120,
        max_calls: int | None = None,
        max_usd: float | None = None,
        cache: Cache | None = None,
        calls: int = 0,
        spent_usd: float = 0.0,
        backoff: float = 0.5,
    ) -> None:
        self.concurrency, self.retries, self.timeout, self.backoff = concurrency, retries, timeout, backoff
        self.model_concurrency = model_concurrency or concurrency
        """The most calls at once that a model may climb to. It starts at `concurrency`."""
        self.hosts: dict[str, ServerQueue] = defaultdict(lambda: ServerQueue(timeout))
        """The queue at each model server. Callers that work at the same time share this, as they share the budget."""
        self.budget = Budget(max_calls=max_calls, max_usd=max_usd, calls=calls, spent_usd=spent_usd)
        self.exhausted: StopReason | None = None
        """Why no further call will be made, or None while calls go on."""
        self.caches_any_url = False
        """Whether replies from any URL may be reused, as in a tier that says `cache: true`."""
        self.renews_replies = False
        """Whether a chat target is asked again even where its reply is cached, as with `--fresh`."""
        self.renews_verdicts = False
        """Whether the judge is asked again even where its verdict is cached, as with `--fresh`."""
        self.target_has_answered = False
        """Whether an earlier part of this run got an answer, which shows that the target is configured rightly."""
        self.read_media: ReadMedia = lambda digest: None
        """Where the images and PDFs of the cases come from."""
        self.batches: BatchQueue | None = None
        """Set for a step whose calls go through a batch API."""
        self._cache = None if cache is None else BackgroundCache(cache)
        self._endpoints: dict[str, Endpoint] = {}
        self._model_endpoints: dict[str, ModelEndpoint] = {}
        self._clients: dict[int, ModelClient] = {}
        self._probed: dict[int, dict[str, UnclearError | None]] = defaultdict(dict)
        """For each model and each kind of unclear error: the error that the probe got, or None if it was answered."""
        self._probing = asyncio.Lock()
        self._stopped = asyncio.Event()

    @property
    def calls(self) -> int:
        return self.budget.calls

    @property
    def spent_usd(self) -> float:
        return self.budget.spent_usd

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for client in self._clients.values():
            await client.close()
        if self._cache is not None:
            await self._cache.aclose()

    async def complete(
        self,
        model: ModelSpec,
        messages: Sequence[Message],
        *,
        schema: Json = None,
        schema_is_optional: bool = False,
        tools: Sequence[ToolSchema] = (),
        logprobs: bool = False,
        cache_as: Json = None,
        cache_group: str | None = None,
        max_age: timedelta | None = None,
        renew: bool = False,
        keep: Callable[[Reply], bool] | None = None,
        clock: Clock | None = None,
        paid: list[Usage] | None = None,
    ) -> Reply:
        """Ask a model once.

        The cache's key is made of the whole request and `cache_as`. If `cache_as` is None, the cache is not used.
        A reply for which `keep` returns False is not stored.
        `cache_group` is a digest that many requests share. If none of them was ever stored, none is looked up.
        A cached reply that is older than `max_age` is asked for again. With `renew`, any is, and the old one is
        forgotten even if the new one fails or is not stored.
        The usage of each attempt that was billed is appended to `paid`, whether or not it gave an answer.

        Raises Unreached if no answer came, BadInput if no request can succeed, and CallFailed if only this one failed.
        """
        client = self._clients.get(id(model)) or self._clients.setdefault(id(model), ModelClient(model))
        clock, paid = clock or Clock(self.timeout), [] if paid is None else paid
        request = ModelRequest(
            messages=messages, schema=schema, schema_is_optional=schema_is_optional, tools=tools, logprobs=logprobs
        )
        body = client.api_for(request).request_body(model, request)
        cache = None if cache_as is None else self._cache
        key = "" if cache is None else digest([client.digest, body, cache_as])
        batches = self.batches
        request_id = batches and batches.request_id(body)
        renew = renew or bool(batches and request_id and batches.was_sent(request_id))  # its answer is paid for
        if cache is not None and not renew and (stored := await cache.get(key, cache_group, max_age)) is not None:
            reply = _from_cache(stored, model)
            clock.latency += reply.latency
            return _separate_reasoning(client.with_usable_calls(reply, request))

        if not self.exhausted:
            await client.open()
        latency, waited = clock.latency, clock.waited
        try:
            if batches and request_id:
                reply = await batches.ask(client, request, request_id, paid)
            else:
                reply = await self._ask(client, request, clock, body, paid)
        except CallFailed as error:
            if cache is not None and renew:
                cache.forget(key)
            if not isinstance(error, UnclearError):
                raise
            await self._raise_if_all_are_refused(client, request, error)
            if batches and request_id and not batches.has_answers:
                raise Unreached(scrub(f"{error}, as it has all others in a batch. Try it without `batch`")) from None
            raise
        reply.latency, reply.waited = clock.latency - latency, clock.waited - waited
        answer = _separate_reasoning(client.with_usable_calls(reply, request))
        if cache is not None and (keep is None or keep(answer)):
            cache.put(key, _for_cache(reply), cache_group)
        elif cache is not None and renew:
            cache.forget(key)
        return answer

    async def _ask(
        self, client: ModelClient, request: ModelRequest, clock: Clock, subject: Json, paid: list[Usage]
    ) -> Reply:
        endpoint = self.model_endpoint(client.name, client.model)

        def bill(usage: Usage) -> None:
            self.charge(usage.usd)
            paid.append(usage)

        async def attempt() -> Reply:
            while True:
                with suppress(SendAgain):
                    # Trials under way go first, so that a run that is cut short leaves few of them half done.
                    async with self.admitted(endpoint, goes_first=clock.latency > 0):
                        sent, started = client.prepare(request), time.perf_counter()
                        with clock.unless_retried():
                            body, queued = await endpoint.timed(partial(client.post, sent), clock)
                            if isinstance(body, Reply):
                                return body
                            reply = client.read(sent, body, started + queued, bill)
                            if reply.usage.usd is None and self.budget.max_usd is not None:
                                self.charge(client.model.cost(estimated_usage(request.messages, [reply])))
                            return reply

        return await self.retrying(endpoint, attempt, clock, subject)

    async def _raise_if_all_are_refused(self, client: ModelClient, request: ModelRequest, error: UnclearError) -> None:
        """Find out whether an error is about this case, by a probe with the same options that only says hello.

        If the probe is refused too, the config is wrong. If the same config has had replies, the provider has changed.
        """
        probed, kind = self._probed[id(client)], re.sub(r"\d+", "", str(error))[:200]
        async with self._probing:
            if kind not in probed and len(probed) < _MOST_PROBES:
                has_system = request.messages[0].role == "system"
                hello = [Message(role="system", text="Be brief.")] if has_system else []
                hello.append(Message(role="user", text="Say hello, in JSON."))  # `json_object` needs that word.
                try:
                    await self._ask(client, replace(request, messages=hello), Clock(self.timeout), "probe", [])
                except CallFailed as failure:
                    probed[kind] = failure if isinstance(failure, UnclearError) else None
                else:
                    probed[kind] = None
        if (refused := probed.get(kind)) is None:
            return
        if client.has_replied:
            raise self.stop(StopCause.UNREACHABLE, f"{client.name} has begun to refuse all requests ({refused.reply})")
        raise client.config_error(refused.reply)

    def may_reuse(self, model: ModelSpec) -> bool:
        """Whether a trial may take this model's replies from the cache.

        By default it may only at a provider's own API. The server at any other URL can change or stop while the config
        stays the same.
        """
        return self.caches_any_url or model.at_providers_api

    def endpoint(self, name: str) -> Endpoint:
        return self._endpoints.get(name) or self._endpoints.setdefault(name, Endpoint(name, self.concurrency))

    def model_endpoint(self, name: str, model: ModelSpec) -> ModelEndpoint:
        if name not in self._model_endpoints:
            ceiling = self.concurrency if model.function else self.model_concurrency  # A function is the team's code.
            host = self.hosts[model.function or urlsplit(model.url).netloc]
            self._model_endpoints[name] = ModelEndpoint(name, self.concurrency, ceiling, self.timeout, host)
        return self._model_endpoints[name]

    @asynccontextmanager
    async def admitted(self, endpoint: Endpoint, *, goes_first: bool = False) -> AsyncIterator[None]:
        """Wrap one real call: wait until the limits allow it, count it, and tell the endpoint how it ended."""
        await endpoint.enter(goes_first=goes_first)
        try:
            async with endpoint.starting:
                await asyncio.sleep(0)
            await self._take_from_budget()
            try:
                yield
            except Transient as failure:
                if failure.throttled:
                    endpoint.throttled(failure.wait)
                raise
            except CallFailed as failure:
                if not isinstance(failure, TimedOut):
                    endpoint.answered()
                raise
            else:
                endpoint.answered()
                self.budget.charge(0.0)
            finally:
                self.budget.end_call()
        finally:
            endpoint.leave()

    async def retrying(
        self, endpoint: Endpoint, attempt: Callable[[], Awaitable[T]], clock: Clock, request: Json = None
    ) -> T:
        """Repeat `attempt` while it raises Transient, and raise Unreached once the retries are used up.

        If the endpoint seems to be down for all requests, the caller stops too.
        """
        answers_at_start = seen = endpoint.answers
        tenths_used = attempts = 0
        while True:
            started = time.perf_counter()
            try:
                return await attempt()
            except Transient as error:
                failure = error
            except OutOfCredit as error:
                raise self.stop(StopCause.OUT_OF_CREDIT, str(error)) from None
            attempts += 1
            # A 429 while other calls are being served is only queueing, so it costs a tenth of a retry.
            queueing = failure.throttled and (endpoint.answers > seen or endpoint.active > 0)
            tenths_used += 1 if queueing else 10
            seen = endpoint.answers
            if tenths_used > self.retries * 10 or failure.wait > LONGEST_WAIT:
                clock.waited += time.perf_counter() - started
                break
            backoff = self.backoff * 2 ** min(max(tenths_used // 10 - 1, 0), 4) * random.uniform(0.75, 1)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), max(failure.wait, backoff))
            clock.waited += time.perf_counter() - started

        asks = f", and asks to wait {failure.wait:.0f} s" if failure.wait > LONGEST_WAIT else ""
        reason = f"{endpoint.name} gave no answer in {attempts} attempt{'s' * (attempts > 1)}{asks} ({failure})"
        if endpoint.answers == answers_at_start and (
            failure.general or endpoint.is_down_after(clock.subject or digest(request))
        ):
            raise self.stop(StopCause.UNREACHABLE, reason)
        raise Unreached(scrub(reason))

    def charge(self, usd: float | None) -> None:
        if usd is not None:
            self.budget.charge(usd)

    def stop(self, cause: StopCause, message: str) -> Unreached:
        """Make no further call. The first reason is kept. Returns the error that the current call should raise."""
        self.exhausted = self.exhausted or StopReason(cause, scrub(message))
        self._stopped.set()
        self.budget.changed.set()
        return Unreached(self.exhausted.message)

    async def _take_from_budget(self) -> None:
        """Count one call, or raise Unreached at a limit. Near `max_usd`, first wait for the calls in flight to end."""
        while not self.exhausted and self.budget.may_overspend():
            self.budget.changed.clear()
            await self.budget.changed.wait()
        if reason := self.exhausted or self.budget.limit_reached():
            raise self.stop(reason.cause, reason.message)
        self.budget.start_call()


def _separate_reasoning(reply: Reply) -> Reply:
    """Move reasoning out of the text. The cache holds the text as it came, so cached replies pass here too."""
    reasoning, answer = split_reasoning(reply.text)
    if answer == reply.text:
        return reply
    # The logprobs cover the reasoning too, so they do not say how sure the model is of its answer.
    confidence = None if reasoning else reply.confidence
    reasoning = "\n\n".join(filter(None, [reply.reasoning, reasoning]))
    tokens = of_part(reply.token_logprobs, reply.text, answer)
    return replace(reply, text=answer, reasoning=reasoning, confidence=confidence, token_logprobs=tokens)


def _for_cache(reply: Reply) -> Json:
    """A reply from a batch is stored at the usual price, since a run without batches may reuse it."""
    fields, usage = dict(fields_of(reply)), reply.usage
    if fields.pop("batched") and usage.usd:
        usage = replace(usage, usd=usage.usd / BATCH_PRICE_SHARE)
    return fields | {"usage": fields_of(usage), "tool_calls": list(map(fields_of, reply.tool_calls))}


def _from_cache(stored: Json, model: ModelSpec) -> Reply:
    usage = Usage(**stored["usage"])
    if model.price is not None:
        writes = stored.get("cache_write_tokens", 0), stored.get("hour_write_tokens", 0)
        usage = replace(usage, usd=model.cost(usage, *writes))
    calls = tuple(ToolCall(**call) for call in stored["tool_calls"])
    tokens = tuple(map(tuple, stored.get("token_logprobs", ())))
    return Reply(
        **stored | {"usage": usage, "tool_calls": calls, "token_logprobs": tokens, "cached": True, "waited": 0.0}
    )
