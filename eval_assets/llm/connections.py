"""The HTTP connections to one host, for models and for a team's own service alike. Slow to import."""

import os
import re
import resource
import ssl
import time
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from eval_assets.errors import BadInput, describe
from eval_assets.llm.addresses import display_url, without_tokens
from eval_assets.llm.failures import CallFailed, Transient
from eval_assets.llm.proxies import proxy_for
from eval_assets.llm.streams import STREAM_TYPES, Body
from eval_assets.privacy.secrets import scrub
from eval_assets.support.limits import MAX_OUTPUT_BYTES, too_large

_STREAM_OVERHEAD = 8
"""A stream wraps each token in hundreds of bytes, so it may be this many times as large as another reply."""


class Connections:
    """A pool of connections that follows no redirect and keeps no cookie.

    It has no limit on a reply's time or on the number of connections, because the `Caller` sets both.
    """

    def __init__(self, url: str, *, keep_alive: bool = True) -> None:
        self._url, self._keep_alive = url, keep_alive
        _allow_open_files()
        self._proxy = proxy_for(url)
        self._ssl = ssl_context() if urlsplit(url).scheme == "https" else True

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        # Many servers drop a connection after five idle seconds.
        reuse: dict[str, Any] = {"keepalive_timeout": 4} if self._keep_alive else {"force_close": True}
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._ssl, **reuse),
            cookie_jar=aiohttp.DummyCookieJar(),  # one trial's cookie must not reach the next
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=5),
            proxy=self._proxy,
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self, method: str, url: str, headers: Mapping[str, str] | Iterable[tuple[str, str]], body: bytes | None
    ) -> tuple[aiohttp.ClientResponse, Body]:
        """The reply, whatever its status, and its decompressed body. Raises Transient if no reply came."""
        try:
            async with self._session.request(method, url, data=body, headers=headers, allow_redirects=False) as reply:
                received, size = Body([], reply.content_type), 0
                most = MAX_OUTPUT_BYTES * (_STREAM_OVERHEAD if reply.content_type in STREAM_TYPES else 1)
                while chunk := await reply.content.readany():
                    received.chunks.append((time.perf_counter(), chunk))
                    if (size := size + len(chunk)) > most:
                        raise CallFailed(too_large("the reply"))
        except (aiohttp.ClientConnectorCertificateError, ValueError) as error:
            cure = "Check the URL; SSL_CERT_FILE can name a certificate authority of your own."
            raise BadInput(
                scrub(f"{display_url(self._url)} cannot be called: {self._describe(error)}. {cure}")
            ) from None
        except (aiohttp.ClientError, OSError) as error:
            general = isinstance(error, aiohttp.ClientConnectorError)
            raise Transient(f"no connection: {self._describe(error)}", general=general) from None
        return reply, received

    def _describe(self, error: Exception) -> str:
        """The error for people. aiohttp quotes a proxy's URL with its login, so any login is removed."""
        return without_tokens(re.sub(r"(?<=://)[^/\s]*@", "", describe(error)), self._url)


def _allow_open_files(count: int = 1024) -> None:
    """macOS starts a process with a limit of 256, which is too few for a target and a judge at full speed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:  # On Linux, a negative number means no limit.
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))


def ssl_context() -> ssl.SSLContext:
    """Trust the certificate authorities in SSL_CERT_FILE or SSL_CERT_DIR, or else the system's.

    httpx2 finds the system's on macOS too, where the standard library does not.
    """
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context()
    import httpx2

    return httpx2.create_ssl_context()
