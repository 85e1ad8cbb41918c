"""A provider's SDK client, with the harness's connections under it. Slow to import."""

import importlib
import os
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2

from eval_assets.llm.addresses import bare, basic_login
from eval_assets.llm.connections import Connections
from eval_assets.llm.model_spec import ModelSpec

_PROTOCOL_HEADERS = ("accept", "anthropic-version", "content-type")
_READ_HEADERS = (b"content-type", b"retry-after", b"retry-after-ms")


def sdk_client(model: ModelSpec) -> Any:
    sdk = importlib.import_module(model.provider)
    key = model.api_key() or "none"  # given none at all, the SDKs look for credentials of their own
    options = {
        "api_key": key,
        "base_url": bare(model.url),
        "default_query": dict(parse_qsl(urlsplit(model.url).query)),
        "default_headers": _withheld(model, key, sdk.omit) | model.headers | _login(model.url),
        "http_client": _HttpClient(Connections(model.url)),
    }
    if model.provider == "openai":
        return sdk.AsyncOpenAI(**options)
    return sdk.AsyncAnthropic(**options, open_telemetry=False)


def _withheld(model: ModelSpec, key: str, omit: Any) -> dict[str, Any]:
    """Undoes, for another's host, the headers that the SDK takes from variables. They may hold a gateway's token."""
    if model.at_usual_host:
        return {}
    lines = os.environ.get(f"{model.provider.upper()}_CUSTOM_HEADERS", "").splitlines()
    names = [
        "OpenAI-Organization",
        "OpenAI-Project",
        *(line.partition(":")[0].strip() for line in lines if ":" in line),
    ]
    return {
        name: f"Bearer {key}" if name.lower() == "authorization" else omit
        for name in names
        if name.lower() not in _PROTOCOL_HEADERS
    }


def _login(url: str) -> dict[str, str]:
    login = basic_login(url)
    return {"Authorization": f"Basic {login}"} if login else {}


class _HttpClient(httpx2.AsyncClient):
    """The two methods that the SDKs call. Their own aiohttp client reads a reply of any size and keeps cookies."""

    def __init__(self, connections: Connections) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._connections = connections

    def build_request(self, method: str, url: httpx2.URL | str, **given: Any) -> httpx2.Request:
        body = httpx2.ByteStream(given["content"])  # as a stream, it leaves Host and Content-Length to aiohttp
        # Those of the SDKs' generator describe this machine, for the provider's statistics.
        headers = [
            (name, value)
            for name, value in httpx2.Headers(given["headers"]).raw
            if not name.lower().startswith(b"x-stainless-")
        ]
        return httpx2.Request(method, url, params=given["params"], headers=headers, stream=body)

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        sent = request.headers.multi_items()
        reply, content = await self._connections.send(request.method, str(request.url), sent, request.read())
        headers = [(name, value) for name, value in reply.raw_headers if name.lower() in _READ_HEADERS]
        return httpx2.Response(reply.status, headers=headers, content=content, request=request)

    async def aclose(self) -> None:
        await self._connections.close()
