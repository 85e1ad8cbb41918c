"""The HTTP connections to one host, for models and for a team's own service alike. Slow to import."""

import ssl
import urllib.request
from collections.abc import Iterable, Mapping
from functools import cached_property
from urllib.parse import urlsplit

import aiohttp

from eval_assets.errors import BadInput, describe
from eval_assets.limits import MAX_OUTPUT_BYTES, too_large
from eval_assets.llm.addresses import is_loopback, shown, without_tokens
from eval_assets.llm.failures import CallFailed, Transient
from eval_assets.secrets import scrub


class Connections:
    """They follow no redirect, keep no cookie and wait as long as the caller does, which also limits how many."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._proxy = _proxy(url)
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
            cause = without_tokens(describe(error), self._url)
            cure = "Check the URL; SSL_CERT_FILE can name a certificate authority of your own."
            raise BadInput(scrub(f"{shown(self._url)} cannot be called: {cause}. {cure}")) from None
        except (aiohttp.ClientError, OSError) as error:
            general = isinstance(error, aiohttp.ClientConnectorError)
            raise Transient(f"no connection: {without_tokens(describe(error), self._url)}", general=general) from None
        return reply, bytes(content)


def _trusted() -> ssl.SSLContext:
    """The authorities that the SDKs trust: the system's, or those in SSL_CERT_FILE."""
    import httpx2

    return httpx2.create_ssl_context()


def _proxy(url: str) -> str | None:
    """aiohttp can read the variables itself, but on a thread for each request, and it then sends .netrc's logins."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    if is_loopback(url) or urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
