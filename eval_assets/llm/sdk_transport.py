"""Lets the openai and anthropic SDKs send through our `Connections`. Slow to import.

This is the only module that relies on how the SDKs use their HTTP client: they call `build_request` and then `send`.
That is no documented interface, so pyproject.toml puts an upper bound on both SDKs.
"""

from typing import Any

import httpx2

from eval_assets.llm.connections import Connections

_READ_HEADERS = (b"content-type", b"retry-after", b"retry-after-ms")


class SdkHttpClient(httpx2.AsyncClient):
    """Takes the place of the SDKs' own aiohttp client, which is slower (see docs/benchmarks.md).

    Unlike theirs, it also limits the size of a reply and keeps no cookies.
    """

    def __init__(self, connections: Connections) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._connections = connections

    def build_request(self, method: str, url: httpx2.URL | str, **given: Any) -> httpx2.Request:
        body = httpx2.ByteStream(given["content"])  # As a stream, so that aiohttp sets Host and Content-Length.
        # The x-stainless headers describe this machine for the provider's statistics, so they are left out.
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
