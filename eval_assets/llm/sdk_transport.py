"""Lets the openai and anthropic SDKs send through our `Connections`. Slow to import.

This is the only module that relies on how the SDKs use their HTTP client: they call `build_request` and then `send`.
That is no documented interface, so pyproject.toml puts an upper bound on both SDKs.
"""

from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Any

import httpx2

from eval_assets.errors import BadInput, describe
from eval_assets.llm.connections import Connections
from eval_assets.llm.failures import CallFailed, Transient
from eval_assets.llm.faults import cause_in_sdk
from eval_assets.llm.model_spec import ModelSpec
from eval_assets.llm.providers.base import SdkProvider
from eval_assets.llm.streams import Body
from eval_assets.model import Json
from eval_assets.privacy.secrets import scrub

_READ_HEADERS = (b"content-type", b"retry-after", b"retry-after-ms")
# The caller retries, and the trial's clock ends a slow call. The other options only save work for each request: the SDK
# would make deep copies of their defaults, and draw a random key that it never sends.
_OPTIONS: Json = {
    "max_retries": 0,
    "timeout": None,
    "headers": {},
    "params": {},
    "security": {"bearer_auth": True},
    "idempotency_key": "",
}
_NO_CONTENT = httpx2.ByteStream(b"")


class SdkSender:
    """Posts through an SDK's client, which adds the credentials and, for a cloud, works out the address.

    The SDKs' typed methods would cost a fifth more, and turn a reply of the wrong shape into an object of Nones.
    """

    def __init__(self, provider: SdkProvider, model: ModelSpec) -> None:
        self._model = model
        self._address = cache(partial(provider.address, model))
        # llama.cpp drops a connection after a stream without saying so, and the next request on it would be lost.
        # Without TLS, a new connection costs next to nothing.
        connections = Connections(model.url, keep_alive=not (model.stream and model.url.startswith("http:")))
        self._http = SdkHttpClient(connections)
        self._sdk = provider.sdk_client(model, self._http)
        self._is_signed_in = not model.uses_login

    async def warm_up(self) -> None:
        """Take one request through the SDK, and drop it unsent.

        An SDK's first calls each wait for a thread. That would count as latency, and would send them in another order
        than `ServerQueue` has noted, so that it would count more slots than the server has.
        """
        if self._is_signed_in:  # Signing in is left to a real call, which has a time-out and retries.
            self._http.is_offline = True
            with suppress(CallFailed, BadInput, Transient):
                await self.post(self._model.usual_api.path, {"model": self._model.model})
            self._http.is_offline = False

    async def post(self, path: str, body: Json) -> Body:
        try:
            response = await self._sdk.post(self._address(path), body=body, cast_to=httpx2.Response, options=_OPTIONS)
        except Exception as error:
            raise self._our_error(error) from None
        self._is_signed_in = True
        received: Body = response.extensions["body"]
        return received

    async def close(self) -> None:
        await self._sdk.close()

    def _our_error(self, error: Exception) -> Exception:
        for each in (error, error.__cause__):
            if isinstance(each, CallFailed | BadInput | Transient):
                return each
        if cause := cause_in_sdk(error):
            return cause
        if isinstance(error, ValueError) and (self._is_signed_in or isinstance(error, UnicodeError)):
            return CallFailed(f"the request could not be sent: {describe(error)}")
        if self._is_signed_in:
            return Transient(f"no connection: {describe(error)}")
        name, cure = self._model.display_name, self._model.key_cure
        return BadInput(scrub(f"cannot sign in to call {name}: {describe(error).rstrip('.')}. {cure}"))


class SdkHttpClient(httpx2.AsyncClient):
    """Takes the place of the SDKs' own aiohttp client, which is slower (see docs/benchmarks.md).

    Unlike theirs, it also limits the size of a reply and keeps no cookies.
    """

    def __init__(self, connections: Connections) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._connections = connections
        self.is_offline = False

    def build_request(self, method: str, url: httpx2.URL | str, **given: Any) -> httpx2.Request:
        body = httpx2.ByteStream(given["content"])  # As a stream, so that aiohttp sets Host and Content-Length.
        headers = given["headers"]  # One SDK gives pairs, and the other `Headers`.
        headers = _without_statistics(tuple(headers.raw if isinstance(headers, httpx2.Headers) else headers))
        return httpx2.Request(method, url, params=given["params"], headers=headers, stream=body)

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        if self.is_offline:
            raise Transient("the request was only for warming up")
        sent = request.headers.multi_items()
        reply, body = await self._connections.send(request.method, str(request.url), sent, request.read())
        if reply.status < 300:  # The SDK reads only errors.
            return httpx2.Response(reply.status, stream=_NO_CONTENT, request=request, extensions={"body": body})
        headers = [(name, value) for name, value in reply.raw_headers if name.lower() in _READ_HEADERS]
        return httpx2.Response(reply.status, headers=headers, content=body.content, request=request)

    async def aclose(self) -> None:
        await self._connections.close()


@lru_cache(maxsize=8)
def _without_statistics(headers: tuple[tuple[Any, Any], ...]) -> httpx2.Headers:
    """The x-stainless headers describe this machine for the provider's statistics, so they are left out."""
    given = httpx2.Headers(headers).raw
    return httpx2.Headers([(name, value) for name, value in given if not name.lower().startswith(b"x-stainless-")])
