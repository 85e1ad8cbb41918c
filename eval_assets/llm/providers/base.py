"""What a model provider must define, and the helpers that providers share."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import parse_qsl, urlsplit

from eval_assets.errors import BadInput
from eval_assets.llm.addresses import basic_login, without_login_or_query
from eval_assets.llm.streams import Body, Event
from eval_assets.model import Json

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec

_PROTOCOL_HEADERS = ("accept", "anthropic-version", "content-type")
NO_KEY = "none"
"""The key for a server that needs none. Without any key, the SDKs would look for credentials of their own."""


class Sender(Protocol):
    """An open connection to a model."""

    async def post(self, path: str, body: Json) -> Body:
        """Raises ErrorReply if the model's server sent an error, and otherwise one of the errors of `failures`."""

    async def warm_up(self) -> None:
        """Do now what would hold up the first calls. Nothing is sent."""

    async def close(self) -> None: ...


class Provider(ABC):
    """Where a model is called, and with which credentials.

    The request and the reply are the job of an `Api`. Retries, limits, the cache and prices are the `Caller`'s.
    """

    apis: tuple[str, ...]
    """The names of the protocols that it speaks, with the usual one first."""
    key_variable = ""
    """The environment variable that holds the key, unless the config names another in `api_key_env`."""
    url_variable = ""
    """The environment variable that says where to call, unless the config has a `base_url`."""
    default_url = ""
    """The provider's own API, if all its customers share one. It needs a key, and its replies are cached by default."""
    own_hosts = ""
    """For a cloud: a pattern for the hosts that may be given its credentials."""
    login_variables: tuple[str, ...] = ()
    """For a cloud: the variables that hold or name a login, which stands in for a key."""
    own_options: tuple[str, ...] = ()
    """The options of `ModelSpec` that only some providers take."""
    sdk = ""
    """The package that its client comes from, which a run loads early if it has time to spare."""
    has_batch_api = False
    """Whether `llm/batches/` can send its requests in batches."""
    seller: str | None = None
    """Its name in genai-prices, where that is not its name here."""

    @abstractmethod
    def connect(self, model: ModelSpec) -> Sender:
        """This runs on a thread. Import an SDK inside it: that takes seconds, and a run from the cache needs none."""

    def usual_url(self, model: ModelSpec) -> str:
        """Where to call if the config has no `base_url`."""
        return os.environ.get(self.url_variable) or self.default_url

    def normalize_url(self, url: str) -> str:
        """The base URL in the form that a protocol's path can follow."""
        return url.rstrip("/")

    def check(self, model: ModelSpec) -> None:
        """Raise BadInput if the model lacks a setting or a package that this provider needs."""
        return

    def check_login(self, model: ModelSpec) -> None:
        """Raise BadInput if a package is missing that signing in to this cloud needs."""
        return

    def identity(self, model: ModelSpec) -> Json:
        """What decides the replies besides the model's name, its URL and the request."""
        return None

    def events(self, body: Body) -> Iterable[Event]:
        return body.events()


class SdkProvider(Provider):
    """A provider that is called through a client of the openai or anthropic SDK."""

    @abstractmethod
    def sdk_client(self, model: ModelSpec, http_client: Any) -> Any:
        """An async client that sends through `http_client`."""

    def address(self, model: ModelSpec, path: str) -> str:
        """The full address, because joining a path to the base URL takes a tenth of the SDK's time for a request.

        A provider whose client works out the address returns the path alone.
        """
        return without_login_or_query(model.url) + path

    def connect(self, model: ModelSpec) -> Sender:
        from eval_assets.llm.sdk_transport import SdkSender

        return SdkSender(self, model)


def client_options(model: ModelSpec, omit: Any, headers_from_environment: Sequence[str]) -> dict[str, Any]:
    """The arguments that the clients of both SDKs take: the key, the URL and the headers.

    An SDK adds `headers_from_environment` by itself. They may hold a gateway's token, so for a cloud and for any host
    but the usual one they are replaced by `omit`, the SDK's own marker for a header that it must leave out.
    """
    key = model.api_key() or NO_KEY
    keeps_them = model.at_usual_host and model.provider in ("openai", "anthropic")
    withheld = {
        name: f"Bearer {key}" if name.lower() == "authorization" else omit
        for name in (() if keeps_them else headers_from_environment)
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


def require_extra(model: ModelSpec, module: str, purpose: str) -> None:
    """Raise BadInput unless the module is installed. The extra that brings it has the provider's name."""
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        raise BadInput(f"{model.model} needs a further package {purpose}. Install eval-assets[{model.provider}].")
