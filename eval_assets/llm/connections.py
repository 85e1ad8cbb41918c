"""The HTTP connections to one host, for models and for a team's own service alike. Slow to import."""

import os
import re
import ssl
from collections.abc import Iterable, Mapping
from functools import cached_property
from urllib.parse import urlsplit

import aiohttp

from eval_assets.errors import BadInput, describe
from eval_assets.llm.addresses import display_url, without_tokens
from eval_assets.llm.failures import CallFailed, Transient
from eval_assets.llm.proxies import proxy_for
from eval_assets.privacy.secrets import scrub
from eval_assets.support.limits import MAX_OUTPUT_BYTES, too_large


class Connections:
    """They follow no redirect, keep no cookie and wait as long as the caller does, which also limits how many."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._proxy = proxy_for(url)
        self._trusted = _trusted() if urlsplit(url).scheme == "https" else True

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            # Many servers drop a connection after five idle seconds.
            connector=aiohttp.TCPConnector(limit=0, ssl=self._trusted, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),  # one trial's cookie must not reach the next
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=5),
            proxy=self._proxy,
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self, method: str, url: str, headers: Mapping[str, str] | Iterable[tuple[str, str]], body: bytes | None
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        """The reply of any status, and its decompressed content. Raises Transient if there is none."""
        try:
            async with self._session.request(method, url, data=body, headers=headers, allow_redirects=False) as reply:
                content = bytearray()
                while chunk := await reply.content.readany():
                    content += chunk
                    if len(content) > MAX_OUTPUT_BYTES:
                        raise CallFailed(too_large("the reply"))
        except (aiohttp.ClientConnectorCertificateError, ValueError) as error:
            cure = "Check the URL; SSL_CERT_FILE can name a certificate authority of your own."
            raise BadInput(scrub(f"{display_url(self._url)} cannot be called: {self._cause(error)}. {cure}")) from None
        except (aiohttp.ClientError, OSError) as error:
            general = isinstance(error, aiohttp.ClientConnectorError)
            raise Transient(f"no connection: {self._cause(error)}", general=general) from None
        return reply, bytes(content)

    def _cause(self, error: Exception) -> str:
        """aiohttp quotes the proxy's URL whole, and a user name alone may be a token."""
        return without_tokens(re.sub(r"(?<=://)[^/\s]*@", "", describe(error)), self._url)


def _trusted() -> ssl.SSLContext:
    """The authorities that the variables name or else the system's, which httpx2 finds on macOS too."""
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context()
    import httpx2

    return httpx2.create_ssl_context()
