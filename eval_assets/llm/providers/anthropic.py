"""Anthropic, and any server that speaks its protocol."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from eval_assets.llm.providers.base import SdkProvider, client_options, header_names_in

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec


class AnthropicProvider(SdkProvider):
    apis = ("messages",)
    sdk = "anthropic"
    key_variable = "ANTHROPIC_API_KEY"
    url_variable = "ANTHROPIC_BASE_URL"
    default_url = "https://api.anthropic.com"
    has_batch_api = True

    def normalize_url(self, url: str) -> str:
        """Users often end the URL with /v1, as they must for OpenAI. Here that is part of the protocol's path."""
        return url.rstrip("/").removesuffix("/v1")

    def sdk_client(self, model: ModelSpec, http_client: Any) -> Any:
        import anthropic

        return anthropic.AsyncAnthropic(**anthropic_options(model), http_client=http_client)


def anthropic_options(model: ModelSpec) -> dict[str, Any]:
    import anthropic

    options = client_options(model, anthropic.omit, header_names_in("ANTHROPIC_CUSTOM_HEADERS"))
    traces_itself = "open_telemetry" in inspect.signature(anthropic.AsyncAnthropic).parameters  # 1.8 does not
    return options | {"open_telemetry": False} if traces_itself else options
