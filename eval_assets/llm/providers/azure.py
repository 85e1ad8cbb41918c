"""Azure OpenAI, with a key or with Microsoft Entra ID. The config's `model` is the name of a deployment."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, urlsplit

from eval_assets.errors import BadInput
from eval_assets.llm.providers.base import SdkProvider, require_extra
from eval_assets.llm.providers.openai import openai_options
from eval_assets.privacy.secrets import declare

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec

_TOKEN_VARIABLE = "AZURE_OPENAI_AD_TOKEN"
_SCOPE = "https://cognitiveservices.azure.com/.default"


class AzureProvider(SdkProvider):
    """Calls the v1 API, which takes OpenAI's own client. A URL with a dated `api-version` gets Azure's client."""

    apis = ("chat", "responses")
    sdk = "openai"
    key_variable = "AZURE_OPENAI_API_KEY"
    url_variable = "AZURE_OPENAI_ENDPOINT"
    own_hosts = r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.com"
    login_variables = (_TOKEN_VARIABLE, "AZURE_CLIENT_ID")

    def normalize_url(self, url: str) -> str:
        """The portal gives the endpoint alone."""
        parts = urlsplit(url)
        path = parts.path.rstrip("/")
        if url and path in ("", "/openai"):
            path = "/openai" if _dated_version(url) else "/openai/v1"
        return parts._replace(path=path).geturl()

    def check(self, model: ModelSpec) -> None:
        if not model.url:
            raise BadInput(f"{model.model} at azure needs an endpoint. Set base_url or {self.url_variable}.")

    def check_login(self, model: ModelSpec) -> None:
        if not os.environ.get(_TOKEN_VARIABLE):
            require_extra(model, "azure.identity", f"to sign in with Entra ID, since {self.key_variable} is not set")

    def address(self, model: ModelSpec, path: str) -> str:
        return path if _dated_version(model.url) else super().address(model, path)

    def sdk_client(self, model: ModelSpec, http_client: Any) -> Any:
        import openai

        options = openai_options(model) | {"http_client": http_client}
        if version := _dated_version(model.url):
            if model.uses_login:
                options |= {"api_key": None, "azure_ad_token_provider": _entra_token()}
            return openai.AsyncAzureOpenAI(**options, api_version=version)
        if model.uses_login:
            options["api_key"] = _entra_token()
        return openai.AsyncOpenAI(**options)


def _dated_version(url: str) -> str | None:
    return next((each for each in parse_qs(urlsplit(url).query).get("api-version", ()) if each[0].isdigit()), None)


def _entra_token() -> Callable[[], Awaitable[str]]:
    """A function that gives a valid token. azure-identity keeps a token, and renews it before it expires."""
    if given := os.environ.get(_TOKEN_VARIABLE, "").strip():
        return lambda: asyncio.sleep(0, given)
    from azure import identity

    fetch = identity.get_bearer_token_provider(identity.DefaultAzureCredential(), _SCOPE)
    one_at_a_time = asyncio.Lock()

    async def token() -> str:
        async with one_at_a_time:
            value: str = await asyncio.to_thread(fetch)
        declare("Entra token", value)
        return value

    return token
