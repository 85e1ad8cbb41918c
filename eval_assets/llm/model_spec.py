"""The config of one model: a chat target, a judge, or the model that plays the user in a chain."""

import os
import re
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from eval_assets.errors import BadInput
from eval_assets.llm.addresses import BodyFields, Headers, Url, display_url, is_loopback, url_identity
from eval_assets.llm.apis import APIS
from eval_assets.llm.apis.base import Api
from eval_assets.llm.prices import HOUR_WRITE_SURCHARGE, price
from eval_assets.llm.providers import PROVIDERS
from eval_assets.model import Usage, digest
from eval_assets.privacy.secrets import declare
from eval_assets.support.spec import Share, Spec

if TYPE_CHECKING:
    ProviderName = str
    ApiName = str
else:
    ProviderName = Literal[tuple(PROVIDERS)]
    ApiName = Literal[tuple(APIS)]

_RESERVED = {"model", "messages", "input", "system", "tools", "stream", "background", "n"}
_CACHE_WRITE_FACTOR = 1.25
"""What Anthropic and OpenAI charge for an input token that is written to their cache, as a multiple of its price."""
_PlaceName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.:-]*$")]


class Price(Spec):
    """Dollars for a million tokens."""

    input: NonNegativeFloat
    """For input tokens."""
    output: NonNegativeFloat
    """For output tokens, reasoning included."""
    cached: NonNegativeFloat | None = None
    """For input tokens read from the provider's cache. By default, the same as `input`."""
    cache_write: NonNegativeFloat | None = None
    """For input tokens written to the provider's cache. By default, 1.25 times `input`."""


class ModelSpec(Spec):
    """A model at a provider, on a server of your own, or behind a function of your own."""

    provider: ProviderName
    """Who serves it. `openai` and `anthropic` also reach any compatible server, through `base_url`."""
    model: Annotated[str, Field(min_length=1)]
    """The model's name, as the provider spells it. For `azure`, the name of the deployment."""
    api: ApiName | None = None
    """The protocol. For `openai` and `azure` it is `chat` by default, and `responses` where the model needs that."""
    stream: bool = False
    """Have replies streamed, which measures the time to the first token."""
    batch: bool = False
    """In the unattended runs of a scheduled tier, call through the provider's batch API: half the price, up to a day's
    wait, and no latency. For the judge or a one-turn chat target at `openai` or `anthropic`."""
    base_url: Url | None = None
    """Where to call. By default the provider's variable, such as OPENAI_BASE_URL, or else its own API."""
    api_key_env: str | None = None
    """The name of the environment variable that holds the key. Without it, the provider's own variable, such as
    OPENAI_API_KEY, goes to the default URL and to this machine, and to no other host."""
    region: _PlaceName | None = None
    """For `bedrock`, by default AWS_REGION. For `vertex`, by default CLOUD_ML_REGION or else `global`."""
    project: _PlaceName | None = None
    """For `vertex`: the Google Cloud project. By default ANTHROPIC_VERTEX_PROJECT_ID or GOOGLE_CLOUD_PROJECT."""
    function: str | None = None
    """For `python`: the function that answers, as `module:function`."""
    headers: Headers = {}
    """Further headers for each request."""
    max_tokens: PositiveInt | None = None
    """The most tokens in a reply. Anthropic's protocol requires a limit, and gets 21,000 by default."""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    """The sampling temperature. Not for Anthropic's protocol."""
    top_p: Share | None = None
    """The nucleus to sample from. Not for Anthropic's protocol."""
    seed: int | None = None
    """The sampling seed. Not for Anthropic's protocol."""
    stop: list[str] = []
    """Texts at which the reply ends."""
    options: BodyFields = {}
    """Further fields of the request's body, sent as they are, such as `reasoning_effort`."""
    price: Price | None = None
    """What the model costs, where genai-prices does not know it or you pay another rate."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.api_key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            raise ValueError("api_key_env takes the name of an environment variable, such as MY_KEY, not the key.")
        if reserved := _RESERVED & self.options.keys():
            raise ValueError(f"options cannot set '{min(reserved)}', which the harness decides. Remove it.")
        for api in APIS.values():
            if self.base_url and urlsplit(self.base_url).path.rstrip("/").endswith(api.path):
                raise ValueError(f"base_url ends with the path that the SDK adds. Remove {api.path}.")
        provider = PROVIDERS[self.provider]
        if self.api and self.api not in provider.apis:
            raise ValueError(f"{self.provider} has no api '{self.api}'. Use {' or '.join(provider.apis)}.")
        for name in ("region", "project", "function"):
            if getattr(self, name) and name not in provider.own_options:
                raise ValueError(f"the provider {self.provider} takes no '{name}'. Remove it.")
        if self.batch and not provider.has_batch_api:
            raise ValueError(f"`batch` is for the providers openai and anthropic, not {self.provider}. Remove it.")
        if self.api_key_env and (key := self.api_key()):
            declare(self.api_key_env, key)
        return self

    @property
    def url(self) -> str:
        """The base URL that is called."""
        return PROVIDERS[self.provider].normalize_url(self.base_url or self._default_url())

    @property
    def key_name(self) -> str:
        """The environment variable that the key is read from."""
        return self.api_key_env or PROVIDERS[self.provider].key_variable

    @property
    def key_cure(self) -> str:
        """What to tell a user whose key or login was refused."""
        if self.uses_login:
            return f"Check your {self.provider} login and its permissions, or set {self.key_name}."
        if self.function:
            return f"Check the key that {self.function} uses."
        return f"Check {self.key_name}." if self.api_key() else "Name its key's variable in api_key_env."

    @property
    def display_name(self) -> str:
        return f"{self.model} at {self.function or display_url(self.url)}"

    @property
    def usual_api(self) -> Api:
        return APIS[self.api or PROVIDERS[self.provider].apis[0]]

    def _default_url(self) -> str:
        return PROVIDERS[self.provider].usual_url(self)

    def _at_host_of(self, url: str) -> bool:
        return bool(url) and urlsplit(self.url)[:2] == urlsplit(url)[:2]

    @property
    def at_usual_host(self) -> bool:
        """Whether the key and headers in the provider's own variables, such as OPENAI_API_KEY, may go to this URL."""
        provider, parts = PROVIDERS[self.provider], urlsplit(self.url)
        at_own_host = parts.scheme == "https" and bool(re.fullmatch(provider.own_hosts, parts.hostname or "?"))
        usual = (self._default_url(), provider.default_url)
        return at_own_host or is_loopback(self.url) or any(map(self._at_host_of, usual))

    @property
    def uses_login(self) -> bool:
        """Whether a cloud's own library finds the credentials, since no key is set.

        Its search may ask the machine's metadata service. For a server on this machine it is therefore made only if a
        variable names a login.
        """
        variables = PROVIDERS[self.provider].login_variables
        if not variables or self.api_key_env or self.api_key() or not self.at_usual_host:
            return False
        return not is_loopback(self.url) or any(map(os.environ.get, variables))

    @property
    def at_providers_api(self) -> bool:
        """Whether it is called at some provider's `default_url`, after OPENAI_BASE_URL and the like are applied."""
        origin = urlsplit(self.url)[:2]
        return any(each.default_url and urlsplit(each.default_url)[:2] == origin for each in PROVIDERS.values())

    @property
    def is_local(self) -> bool:
        """Whether it is a function or at a plain HTTP address, where a stub or another model often stands in for it."""
        return bool(self.function) or urlsplit(self.url).scheme == "http"

    def load_sdk(self) -> None:
        """Import now what the first call would import."""
        if sdk := PROVIDERS[self.provider].sdk:
            import_module(sdk)
            import_module("eval_assets.llm.sdk_transport")

    def api_key(self) -> str | None:
        """The key to send. One provider's key never goes to another's host unless the config names it."""
        if self.api_key_env or self.at_usual_host:
            return os.environ.get(self.key_name, "").strip() or None
        return None

    def digest(self) -> str:
        return self.model_digest()

    def model_digest(self) -> str:
        """Of the model and its options alone. A chat target's `digest` covers its prompt too."""
        sampling = [self.max_tokens, self.temperature, self.top_p, self.seed, self.stop, self.options]
        parts = [self.provider, self.model, url_identity(self.url, self.headers), sampling]
        # These count only where they are set, so that stored digests stay as they are.
        further = [self.api, self.stream, self.region, self.project, PROVIDERS[self.provider].identity(self)]
        return digest([*parts, further] if any(further) else parts)

    def option_missing_in(self, api: Api) -> str | None:
        """An option that is set, and that the protocol has no field for."""
        return next((name for name in api.unsupported_options if getattr(self, name) not in (None, [])), None)

    def check(self) -> None:
        """Raise BadInput for an option or a key that can never work. A missing key is for `require_key` to find."""
        PROVIDERS[self.provider].check(self)
        if name := self.option_missing_in(self.usual_api):
            raise BadInput(
                f"the {self.usual_api.title} API takes no '{name}', which is set for {self.model}. Remove it, or put "
                "it under `options` if your server accepts it."
            )
        if (key := self.api_key()) and not (key.isascii() and key.isprintable()):
            raise BadInput(f"{self.key_name} holds a character that no key has. Set it again.")

    def require_key(self) -> None:
        """Raise BadInput if the model needs a key and none is set. A server of one's own may need none."""
        provider = PROVIDERS[self.provider]
        if self.uses_login:
            provider.check_login(self)
        elif self.api_key() is None and (self.api_key_env or self._at_host_of(provider.default_url)):
            raise BadInput(f"{self.display_name} needs a key. Set {self.key_name} in the environment.")

    def same_model(self, other: "ModelSpec") -> bool:
        """Compares names only, since many URLs serve one model. `openai/o3` is the same as `o3-2025-04-16`."""
        return _family(self.model) == _family(other.model)

    def has_price(self) -> bool:
        return self.cost(Usage(input_tokens=1, output_tokens=1)) is not None

    def cost(self, usage: Usage, cache_write_tokens: int = 0, hour_write_tokens: int = 0) -> float | None:
        """Dollars, at the config's `price` or else the list price. None if the price or a token count is unknown."""
        if self.price is None:
            seller = PROVIDERS[self.provider].seller or self.provider
            return price(self.model, usage, seller, cache_write_tokens, hour_write_tokens, url=self.url or None)
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        rates, cached = self.price, min(usage.cached_tokens or 0, usage.input_tokens)
        written = min(cache_write_tokens, usage.input_tokens - cached)
        reading = (usage.input_tokens - cached - written) * rates.input
        reading += written * (rates.input * _CACHE_WRITE_FACTOR if rates.cache_write is None else rates.cache_write)
        reading += min(hour_write_tokens, written) * rates.input * HOUR_WRITE_SURCHARGE
        reading += cached * (rates.input if rates.cached is None else rates.cached)
        return (reading + usage.output_tokens * rates.output) / 1e6


def _family(model: str) -> str:
    """The name without its vendor prefix and its date or `latest` suffix."""
    name = model.lower().rpartition("/")[2]
    name = re.sub(r"^(?:[a-z-]+\.)?(?:anthropic|openai)\.(.*?)(?:-v\d+(?::\d+)?)?$", r"\1", name)  # Bedrock's spelling
    return re.sub(r"[-@:](\d{4}-?\d\d-?\d\d|latest)$", "", name).replace(".", "-")
