"""The config of one model: a chat target, a judge, or the model that plays the user in a chain."""

import os
import re
from typing import TYPE_CHECKING, Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveInt, model_validator

from eval_assets.errors import BadInput
from eval_assets.llm.addresses import Headers, Url, display_url, is_loopback, url_identity
from eval_assets.llm.prices import price
from eval_assets.llm.providers import PROVIDERS
from eval_assets.model import Usage, digest
from eval_assets.privacy.secrets import declare
from eval_assets.support.spec import Share, Spec

if TYPE_CHECKING:
    ProviderName = str
else:
    ProviderName = Literal[tuple(PROVIDERS)]

_RESERVED = {"model", "messages", "system", "tools", "stream", "n"}


class Price(Spec):
    """Dollars for a million tokens."""

    input: NonNegativeFloat
    """For input tokens."""
    output: NonNegativeFloat
    """For output tokens, reasoning included."""
    cached: NonNegativeFloat | None = None
    """For input tokens read from the provider's cache. By default, the same as `input`."""


class ModelSpec(Spec):
    """A model behind OpenAI's chat completions protocol or Anthropic's messages protocol."""

    provider: ProviderName
    """The SDK to call with. `openai` also serves any compatible server, through `base_url`."""
    model: Annotated[str, Field(min_length=1)]
    """The model's name, as the provider spells it."""
    base_url: Url | None = None
    """Where to call. By default OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or else the provider's own API."""
    api_key_env: str | None = None
    """The name of the environment variable that holds the key. Without it, OPENAI_API_KEY or ANTHROPIC_API_KEY goes
    to the default URL and to this machine, and to no other host."""
    headers: Headers = {}
    """Further headers for each request."""
    max_tokens: PositiveInt | None = None
    """The most tokens in a reply. Anthropic requires a limit, and gets 4096 by default."""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    """The sampling temperature, for `openai` only."""
    top_p: Share | None = None
    """The nucleus to sample from, for `openai` only."""
    seed: int | None = None
    """The sampling seed, for `openai` only."""
    stop: list[str] = []
    """Texts at which the reply ends."""
    options: dict[str, JsonValue] = {}
    """Further fields of the request's body, sent as they are, such as `reasoning_effort`."""
    price: Price | None = None
    """What the model costs, where genai-prices does not know it or you pay another rate."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.api_key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            raise ValueError("api_key_env takes the name of an environment variable, such as MY_KEY, not the key.")
        if reserved := _RESERVED & self.options.keys():
            raise ValueError(f"options cannot set '{min(reserved)}', which the harness decides. Remove it.")
        if self.base_url and urlsplit(self.base_url).path.rstrip("/").endswith(("/chat/completions", "/v1/messages")):
            raise ValueError("base_url ends with the path that the SDK adds. Remove /chat/completions or /v1/messages.")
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

    def _default_url(self) -> str:
        provider = PROVIDERS[self.provider]
        return os.environ.get(provider.url_variable) or provider.default_url

    def _at_host_of(self, url: str) -> bool:
        return urlsplit(self.url)[:2] == urlsplit(url)[:2]

    @property
    def at_usual_host(self) -> bool:
        """Whether the key and headers in the provider's own variables, such as OPENAI_API_KEY, may go to this URL."""
        usual = (self._default_url(), PROVIDERS[self.provider].default_url)
        return is_loopback(self.url) or any(map(self._at_host_of, usual))

    @property
    def at_providers_api(self) -> bool:
        """Whether it is called at some provider's own API, after OPENAI_BASE_URL and the like are applied."""
        return any(self._at_host_of(provider.default_url) for provider in PROVIDERS.values())

    def api_key(self) -> str | None:
        """The key to send. One provider's key never goes to another's host unless the config names it."""
        if self.api_key_env or self.at_usual_host:
            return os.environ.get(self.key_name, "").strip() or None
        return None

    def digest(self) -> str:
        sampling = [self.max_tokens, self.temperature, self.top_p, self.seed, self.stop, self.options]
        return digest([self.provider, self.model, url_identity(self.url, self.headers), sampling])

    def check(self) -> None:
        """Raise BadInput for an option or a key that can never work. A missing key is for `require_key` to find."""
        for name in PROVIDERS[self.provider].unsupported_options:
            if getattr(self, name) is not None:
                raise BadInput(
                    f"the {self.provider} SDK takes no '{name}', which is set for {self.model}. Remove it, or put it "
                    "under `options` if your server accepts it."
                )
        if (key := self.api_key()) and not (key.isascii() and key.isprintable()):
            raise BadInput(f"{self.key_name} holds a character that no key has. Set it again.")

    def require_key(self) -> None:
        """Raise BadInput if the model needs a key and none is set. A server of one's own may need none."""
        if self.api_key() is None and (self.api_key_env or self._at_host_of(PROVIDERS[self.provider].default_url)):
            raise BadInput(
                f"{self.model} at {display_url(self.url)} needs a key. Set {self.key_name} in the environment."
            )

    def same_model(self, other: "ModelSpec") -> bool:
        """Compares names only, since many URLs serve one model. `openai/gpt-4o` is the same as `gpt-4o-2024-08-06`."""
        return _family(self.model) == _family(other.model)

    def has_price(self) -> bool:
        return self.cost(Usage(input_tokens=1, output_tokens=1)) is not None

    def cost(self, usage: Usage, cache_write_tokens: int = 0) -> float | None:
        """Dollars, at the config's `price` or else the list price. None if the price or a token count is unknown."""
        if self.price is None:
            return price(self.model, usage, self.provider, cache_write_tokens, url=self.url)
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        rates, cached = self.price, min(usage.cached_tokens or 0, usage.input_tokens)
        reading = (usage.input_tokens - cached) * rates.input
        reading += cached * (rates.input if rates.cached is None else rates.cached)
        return (reading + usage.output_tokens * rates.output) / 1e6


def _family(model: str) -> str:
    """The name without its vendor prefix and its date or `latest` suffix."""
    name = model.lower().rpartition("/")[2]
    return re.sub(r"[-@:](\d{4}-?\d\d-?\d\d|latest)$", "", name).replace(".", "-")
