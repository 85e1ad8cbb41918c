"""Which proxy a URL goes through. aiohttp could work that out too, but would use a thread for each request."""

import ipaddress
import urllib.request
from contextlib import suppress
from urllib.parse import urlsplit

from eval_assets.errors import BadInput
from eval_assets.llm.addresses import display_url, is_loopback


def proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    kind = parts.scheme if proxies.get(parts.scheme) else "all"
    if not proxies.get(kind) or is_loopback(url) or _excluded(url, proxies.get("no", "")):
        return None
    proxy = proxies[kind] if "://" in proxies[kind] else f"http://{proxies[kind]}"
    with suppress(ValueError):
        via = urlsplit(proxy)
        if via.scheme in ("http", "https") and via.hostname and via.port != 0 and "@" not in "".join(via[2:]):
            return proxy
    raise BadInput(  # without its value, which may hold a password
        f"{kind.upper()}_PROXY is not the URL of an HTTP proxy, so {display_url(url)} cannot be called. Write it as "
        "http://user:password@host:port, with the password percent-encoded, or add the host to NO_PROXY."
    )


def _excluded(url: str, no_proxy: str) -> bool:
    """Whether NO_PROXY lists the host. As in the SDKs, an entry may also be a URL, a network or `*`."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    entries = [each.strip().rpartition("://")[2].removeprefix("*.").rstrip("/") for each in no_proxy.split(",")]
    for entry in entries:
        with suppress(ValueError):
            if ipaddress.ip_address(parts.hostname or "") in ipaddress.ip_network(entry, strict=False):
                return True
    listed = urllib.request.proxy_bypass_environment(host, {"no": ",".join(entries)})  # type: ignore[attr-defined]
    return "*" in entries or bool(listed or urllib.request.proxy_bypass(host))
