"""What a model provider must define, and the helpers that providers share."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from eval_assets.llm.addresses import basic_login, without_login_or_query
from eval_assets.llm.messages import Reply, ToolSchema
from eval_assets.model import Json, Message

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec

_PROTOCOL_HEADERS = ("accept", "anthropic-version", "content-type")


@dataclass(frozen=True, kw_only=True, slots=True)
class ModelRequest:
    """What a model is asked, in the same form for every provider."""

    messages: Sequence[Message]
    schema: Json = None
    """The JSON Schema that the reply must fit, if any."""
    tools: Sequence[ToolSchema] = ()
    logprobs: bool = False


class Provider(ABC):
    """All that differs between providers: the key's variable, the address, the SDK client, the request and the reply.

    Retries, limits, the cache and prices are the `Caller`'s job. A provider that speaks the protocol of another one
    subclasses it, and overrides only what differs.
    """

    key_variable: str
    """The environment variable that holds the key, unless the config names another in `api_key_env`."""
    url_variable: str
    """The environment variable that overrides `default_url`."""
    default_url: str
    """The provider's own API. It needs a key, and its replies are cached by default."""
    path: str
    """What follows the base URL in the address of a request."""
    unsupported_options: tuple[str, ...] = ()
    """The options of `ModelSpec` that a config must not set for this provider."""
    gives_logprobs = False

    @abstractmethod
    def sdk_client(self, model: ModelSpec, http_client: Any) -> Any:
        """An async client of the openai or anthropic SDK that sends through `http_client`.

        Import the SDK inside this method: the import takes seconds, and a run from the cache does not need it.
        """

    @abstractmethod
    def request_body(self, model: ModelSpec, request: ModelRequest) -> Json:
        """The JSON of a request. It is part of the cache's key, so build it without importing the SDK."""

    @abstractmethod
    def read_reply(self, raw: Json) -> tuple[Reply, int]:
        """The reply, and how many of its input tokens were written to the provider's prompt cache.

        For JSON of the wrong shape it raises ValueError, LookupError, TypeError or AttributeError.
        """

    def body_to_send(self, body: Json) -> Json:
        """Make any last change that needs the SDK. This runs only for a request that the cache could not answer."""
        return body

    def normalize_url(self, url: str) -> str:
        """The base URL in the form that `path` can follow."""
        return url.rstrip("/")


def client_options(model: ModelSpec, omit: Any, headers_from_environment: Sequence[str]) -> dict[str, Any]:
    """The arguments that the clients of both SDKs take: the key, the URL and the headers.

    An SDK adds `headers_from_environment` by itself. They may hold a gateway's token, so for any host but the usual
    one they are replaced by `omit`, the SDK's own marker for a header that it must leave out.
    """
    key = model.api_key() or "none"  # Without any key, the SDKs would look for credentials of their own.
    withheld = {
        name: f"Bearer {key}" if name.lower() == "authorization" else omit
        for name in (() if model.at_usual_host else headers_from_environment)
        if name.lower() not in _PROTOCOL_HEADERS
    }
    login = basic_login(model.url)
    return {
        "api_key": key,
        "base_url": without_login_or_query(model.url),
        "default_query": dict(parse_qsl(urlsplit(model.url).query)),
        "default_headers": withheld | model.headers | ({"Authorization": f"Basic {login}"} if login else {}),
    }


def header_names_in(variable: str) -> list[str]:
    """The names of the headers in an environment variable that has a `Name: value` on each line."""
    return [line.partition(":")[0].strip() for line in os.environ.get(variable, "").splitlines() if ":" in line]
