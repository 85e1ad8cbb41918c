"""Talks to a team's own service, for the http and webhook targets."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from eval_assets.errors import BadInput
from eval_assets.llm import Caller, CallFailed, Transient
from eval_assets.llm.addresses import Headers, Url, display_url, without_tokens
from eval_assets.llm.endpoint import DOWN_AFTER
from eval_assets.llm.faults import Blame, ErrorReply
from eval_assets.llm.streams import Body
from eval_assets.model import Json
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


class ServiceReply(NamedTuple):
    status: int
    text: str
    body: Body


class RemoteService:
    """Sends requests to the team's service. `llm.faults` has the table that says whose fault a failure is."""

    def __init__(self, spec: RemoteSpec, caller: Caller, *, asks_for_stream: bool = False) -> None:
        from eval_assets.llm.connections import Connections

        self._spec = spec
        self._accepted_types = "text/event-stream, */*;q=0.5" if asks_for_stream else "*/*"
        self.endpoint = caller.endpoint(display_url(spec.url))
        self._connections = {url: Connections(url) for url in (spec.url, spec.version_url) if url}
        self._sending = 0
        self._accepted = caller.target_has_answered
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

    async def post(
        self, body: Json, subject: str | None, on_outage: Callable[[str], None] | None = None
    ) -> ServiceReply:
        """The reply, if its status says success. `on_outage` is given the text of one that is to be retried."""
        self._sending += 1
        try:
            try:
                reply = await self._request("POST", self._spec.url, body)
            finally:
                self._sending -= 1
        except ErrorReply as error:
            if error.status < 400:
                name = self.endpoint.name
                raise BadInput(f"{name} redirects ({error}), which is not followed. Use the final URL.") from None
            blame = error.blame_at_service()
            if blame is Blame.OUTAGE and on_outage:
                on_outage(error.body)
            if blame is Blame.UNCLEAR and await self._refuses_all(subject):
                blame = Blame.CONFIG
            cure = "Check the target's url, headers and body."
            raise error.shared_failure(blame, self.endpoint.name, cure) or CallFailed(str(error)) from None
        self._accepted = True
        return reply

    def failure_inside(self, error: Json) -> Exception:
        """What to raise for an error in a reply with the status 200. It is never the fault of the config."""
        found = ErrorReply.inside(error, usual_status=500)
        blame = found.blame_at_service()
        failure = found.shared_failure(blame, self.endpoint.name, "") if blame in (Blame.OUTAGE, Blame.CREDIT) else None
        return failure or CallFailed(str(found))

    async def version(self, *, first: bool = False) -> str | None:
        """The deployed version. We ask every few seconds, so that a deploy during a run shows in its trials."""
        if (url := self._spec.version_url) is None:
            return None
        async with self._asking:
            if time.monotonic() >= self._version_due:
                with suppress(Transient, CallFailed, TimeoutError):
                    status, version = await self._ask_version(url)
                    if first and version is None and status < 500 and status not in (408, 429):
                        raise BadInput(
                            f"version_url: {display_url(url)} gave no version (HTTP {status}). It must answer GET "
                            'with the commit, as one line of text or as {"version": ...}.'
                        )
                    self._version = version or self._version
                self._version_due = time.monotonic() + _VERSION_SECONDS
        return self._version

    async def _ask_version(self, url: str) -> tuple[int, str | None]:
        try:
            async with asyncio.timeout(5):
                reply = await self._request("GET", url, None)
        except ErrorReply as error:
            return error.status, None
        return reply.status, _version_in(reply.text) if reply.status == 200 else None

    async def _refuses_all(self, subject: str | None) -> bool:
        """Whether the service has refused several cases and accepted none, which means a wrong URL, key or body."""
        self._refused.add(subject)
        while self._sending and not self._accepted:
            await asyncio.sleep(0.01)
        return not self._accepted and len(self._refused) >= DOWN_AFTER

    async def _request(self, method: str, url: str, body: Json) -> ServiceReply:
        """Raises ErrorReply for a redirect or an error status."""
        headers = self._spec.headers if urlsplit(url)[:2] == urlsplit(self._spec.url)[:2] else {}
        if body is not None and "content-type" not in map(str.lower, headers):
            headers = headers | {"Content-Type": "application/json"}
        if body is not None and "accept" not in map(str.lower, headers):
            headers = headers | {"Accept": self._accepted_types}
        data = None if body is None else json.dumps(body).encode()
        response, received = await self._connections[url].send(method, url, headers, data)
        try:
            text = received.content.decode(response.charset or "utf-8-sig", errors="replace")
        except LookupError:
            raise CallFailed("the reply names an unknown charset") from None
        if response.status >= 300:
            said = without_tokens(text, url) if response.status >= 400 else ""
            raise ErrorReply(response.status, said, response.headers)
        return ServiceReply(response.status, text, received)


def _version_in(text: str) -> str | None:
    version = text.strip()
    if version.startswith(("{", '"')):
        with suppress(ValueError, RecursionError):
            value = json.loads(version)
            version = str((value.get("version") if isinstance(value, dict) else value) or "").strip()
    return version if 0 < len(version) <= 200 and version.isprintable() and version[0] not in "<{" else None
