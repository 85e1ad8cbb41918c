"""OpenAI, and any server that speaks one of its protocols."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from eval_assets.llm.providers.base import SdkProvider, client_options, header_names_in

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec


class OpenAICompatibleProvider(SdkProvider):
    """The base for a provider that speaks OpenAI's chat protocol. It has none of OpenAI's variables or addresses."""

    apis: tuple[str, ...] = ("chat",)
    sdk = "openai"

    def sdk_client(self, model: ModelSpec, http_client: Any) -> Any:
        import openai

        return openai.AsyncOpenAI(**openai_options(model), http_client=http_client)


class OpenAIProvider(OpenAICompatibleProvider):
    apis = ("chat", "responses")
    key_variable = "OPENAI_API_KEY"
    url_variable = "OPENAI_BASE_URL"
    default_url = "https://api.openai.com/v1"
    has_batch_api = True


def openai_options(model: ModelSpec) -> dict[str, Any]:
    import openai

    from_environment = ["OpenAI-Organization", "OpenAI-Project", *header_names_in("OPENAI_CUSTOM_HEADERS")]
    return client_options(model, openai.omit, from_environment)
