"""Talks to a team's own service, for the http and webhook targets."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit

from eval_assets.errors import BadInput
from eval_assets.llm import Caller, CallFailed, Transient
from eval_assets.llm.addresses import Headers, Url, display_url, without_tokens
from eval_assets.llm.endpoint import DOWN_AFTER
from eval_assets.llm.failures import status_message
from eval_assets.model import Json
from eval_assets.privacy.secrets import scrub
from eval_assets.support.spec import Spec

_VERSION_SECONDS = 2.0


class RemoteSpec(Spec):
    """The options that the http and webhook targets share."""

    url: Url
    """Where to POST each case."""
    headers: Headers = {}
    """Headers for each request, such as `Authorization: Bearer ${TOKEN}`."""
    version_url: Url | None = None
    """A URL that answers GET with the deployed commit, as text or as `{"version": ...}`."""


class RemoteService:
    """Sends requests to the team's service, and decides whose fault a failure is.

    A 500 means that the service's own code failed, so the trial crashes. A 408, 429, 502, 503, 504 or a lost
    connection means that the service was not reached, so the call is retried.
    """

    def __init__(self, spec: RemoteSpec, caller: Caller) -> None:
        from eval_assets.llm.connections import Connections

        self._spec = spec
        self.endpoint = caller.endpoint(display_url(spec.url))
        self._connections = {url: Connections(url) for url in (spec.url, spec.version_url) if url}
        self._sending = 0
        self._accepted = False
        self._refused: set[str | None] = set()
        self._version: str | None = None
        self._version_due = 0.0
        self._asking = asyncio.Lock()

    async def __aenter__(self) -> Self:
        try:
            await self.version(first=True)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        for each in self._connections.values():
            await each.close()

    async def post(self, body: Json, subject: str | None) -> tuple[str, bool]:
        """The text of a successful reply, and whether it claims to be JSON."""
        self._sending += 1
        try:
            status, text, is_json = await self._request("POST", self._spec.url, body)
        finally:
            self._sending -= 1
        if 200 <= status < 300:
            self._accepted = True
            return text, is_json
        said = status_message(status, text)
        if status < 400:
            raise BadInput(f"{self.endpoint.name} redirects (HTTP {status}), which is not followed. Use the final URL.")
        if status in (401, 405, 407) or (status in (403, 404) and await self._refuses_all(subject)):
            raise BadInput(scrub(f"{self.endpoint.name} answered {said}. Check the target's url and headers."))
        raise CallFailed(said)

    async def version(self, *, first: bool = False) -> str | None:
        """The deployed version. We ask every few seconds, so that a deploy during a run shows in its trials."""
        if (url := self._spec.version_url) is None:
            return None
        async with self._asking:
            if time.monotonic() >= self._version_due:
                with suppress(Transient, CallFailed, TimeoutError):
                    async with asyncio.timeout(5):
                        status, text, _ = await self._request("GET", url, None)
                    version = _version_in(text) if status == 200 else None
                    if first and version is None and status < 500:
                        raise BadInput(
                            f"version_url: {display_url(url)} gave no version (HTTP {status}). It must answer GET "
                            'with the commit, as one line of text or as {"version": ...}.'
                        )
                    self._version = version or self._version
                self._version_due = time.monotonic() + _VERSION_SECONDS
        return self._version

    async def _refuses_all(self, subject: str | None) -> bool:
        """Whether the service has refused several cases and accepted none, which means a wrong URL or key."""
        self._refused.add(subject)
        while self._sending and not self._accepted:
            await asyncio.sleep(0.01)
        return not self._accepted and len(self._refused) >= DOWN_AFTER

    async def _request(self, method: str, url: str, body: Json) -> tuple[int, str, bool]:
        headers = self._spec.headers if urlsplit(url)[:2] == urlsplit(self._spec.url)[:2] else {}
        if body is not None and "content-type" not in map(str.lower, headers):
            headers = headers | {"Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        response, content = await self._connections[url].send(method, url, headers, data)
        try:
            text = content.decode(response.charset or "utf-8-sig", errors="replace")
        except LookupError:
            raise CallFailed("the reply names an unknown charset") from None
        if response.status >= 400:
            text = without_tokens(text, url)
        if response.status in (408, 429, 502, 503, 504):
            raise Transient.from_status(response.status, response.headers, text)
        return response.status, text, response.content_type.endswith("json")


def _version_in(text: str) -> str | None:
    version = text.strip()
    if version.startswith(("{", '"')):
        with suppress(ValueError, RecursionError):
            value = json.loads(version)
            version = str((value.get("version") if isinstance(value, dict) else value) or "").strip()
    return version if 0 < len(version) <= 200 and version.isprintable() and version[0] not in "<{" else None
