"""Validates the URLs and headers of the config, and keeps the secrets in them out of messages and digests."""

import ipaddress
import re
from base64 import b64encode
from collections.abc import Mapping
from typing import Annotated
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AfterValidator, JsonValue

from eval_assets.model import Json
from eval_assets.privacy.secret_values import looks_like_key
from eval_assets.privacy.secrets import declare, declare_fields, scrub

# Headers and query parameters with these names are left out of digests, so a change here changes stored digests.
_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:(?:API)?KEY|TOKEN|(?:PG)?PASSWORD|PASSWD|COOKIE)(?:$|[_-])"
    r"|auth|credential|signature|session|secret|token$|^(?:sig|code)$",
    re.I,
)
# These names are hidden as secrets too, but their values do count in digests.
_ALSO_HIDDEN = re.compile(r"(?:key|pass|pwd|password|jwt)$", re.I)
# Webhook services put the token in the path, as a long run of letters and digits or as a UUID.
_PATH_TOKEN = re.compile(r"[^\W_]{20,}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.I)


def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def holds_secret(name: str, value: str) -> bool:
    """Whether a header or a query parameter is to be hidden, by its name or by how its value looks."""
    return _is_secret(name) or bool(_ALSO_HIDDEN.search(name)) or looks_like_key(value)


def _url(url: str) -> str:
    """Validate a URL, and declare the secrets in it."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"\s", url)
        usable = usable and not parts.netloc.endswith(":")  # a port that an empty variable left out
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("this is not a URL. Write it in full, such as http://localhost:8000/path.")
    if parts.password:
        declare("URL password", unquote(parts.password))
    elif parts.username:
        declare("URL token", unquote(parts.username))
    if login := basic_login(url):
        declare("URL login", login)
    for name, value in parse_qsl(parts.query):
        if holds_secret(name, value):
            declare(name, value)
    return url


def _headers(headers: dict[str, str]) -> dict[str, str]:
    """Validate headers, and declare the secrets in them."""
    headers = {name: value.strip() for name, value in headers.items()}
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not (value.isascii() and value.isprintable()):
            raise ValueError(f"the header {name!r} cannot be sent. Write its name and value as one line of ASCII.")
        if holds_secret(name, value):
            declare(name, value)
            declare(name, value.rpartition(" ")[2])  # the token alone, without `Bearer`
    return headers


def _body(body: Json) -> Json:
    """Declare the secrets in the fields of a request's body."""
    declare_fields(body)
    return body


Body = Annotated[JsonValue, AfterValidator(_body)]
BodyFields = Annotated[dict[str, JsonValue], AfterValidator(_body)]
Url = Annotated[str, AfterValidator(_url)]
Headers = Annotated[dict[str, str], AfterValidator(_headers)]


def basic_login(url: str) -> str | None:
    """The URL's user and password as HTTP's Basic scheme sends them."""
    parts = urlsplit(url)
    return b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode() if parts.username else None


def without_tokens(text: str, url: str) -> str:
    """Hide in `text` each part of the URL's path that looks like a token.

    This is for errors only. Such a part may also be a commit's hash, which a target's output must keep.
    """
    for segment in urlsplit(url).path.split("/"):
        if _PATH_TOKEN.search(segment):
            text = text.replace(segment, "***")
    return text


def display_url(url: str) -> str:
    """The URL to show to people, without its user, password, query or any token."""
    return scrub(without_tokens(without_login_or_query(url), url))


def without_login_or_query(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")


def url_identity(url: str, headers: Mapping[str, str]) -> Json:
    """The parts of an address that go into a digest. Secrets are left out, so rotating a key changes no digest."""
    query = sorted([name, value] for name, value in parse_qsl(urlsplit(url).query) if not _is_secret(name))
    return [
        without_login_or_query(url),
        query,
        {name.lower(): value for name, value in headers.items() if not _is_secret(name)},
    ]


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
