"""A provider's SDK client, with the harness's connections under it. Slow to import."""

import importlib
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2

from eval_assets.llm.connections import Connections
from eval_assets.llm.model_spec import ModelSpec

_READ_HEADERS = (b"content-type", b"retry-after", b"retry-after-ms")


def sdk_client(model: ModelSpec, timeout: float) -> Any:
    sdk, url = importlib.import_module(model.provider), urlsplit(model.url)
    http = httpx2.AsyncClient(transport=_Transport(Connections(model.url)), trust_env=False)
    http.headers.clear()  # aiohttp asks for the encodings that it can read
    options = {
        "api_key": model.api_key() or "none",  # given none at all, the SDKs look for credentials of their own
        "base_url": url._replace(query="").geturl(),
        "default_query": dict(parse_qsl(url.query)),
        "default_headers": model.headers,
        "max_retries": 0,
        "timeout": timeout + 60,  # only told to the provider; the trial's clock ends a slow call
        "http_client": http,
    }
    if model.provider == "openai":
        return sdk.AsyncOpenAI(**options)
    return sdk.AsyncAnthropic(**options, open_telemetry=False)


class _Transport(httpx2.AsyncBaseTransport):
    """The SDKs' own aiohttp transport reads a reply of any size, and keeps cookies."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # By now a user and password in the URL are a header too, and aiohttp refuses to have both.
        url = request.url.copy_with(userinfo=b"") if request.url.userinfo else request.url
        reply, content = await self._connections.send(
            request.method, str(url), request.headers.multi_items(), request.content
        )
        headers = [(name, value) for name, value in reply.raw_headers if name.lower() in _READ_HEADERS]
        return httpx2.Response(reply.status, headers=headers, content=content)

    async def aclose(self) -> None:
        await self._connections.close()
