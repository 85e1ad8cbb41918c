"""The registry of model providers. To add one, write its file in this folder and list it here."""

from eval_assets.llm.providers.anthropic import AnthropicProvider
from eval_assets.llm.providers.base import Provider
from eval_assets.llm.providers.openai import OpenAIProvider

PROVIDERS: dict[str, Provider] = {
    "openai": OpenAIProvider(),
    "anthropic": AnthropicProvider(),
}
"""Each provider, by the name that a config gives as `provider`."""
