"""The registry of model providers. To add one, write its file in this folder and list it here."""

from eval_assets.llm.providers.anthropic import AnthropicProvider
from eval_assets.llm.providers.azure import AzureProvider
from eval_assets.llm.providers.base import Provider
from eval_assets.llm.providers.bedrock import BedrockProvider
from eval_assets.llm.providers.openai import OpenAIProvider
from eval_assets.llm.providers.python import PythonProvider
from eval_assets.llm.providers.vertex import VertexProvider

PROVIDERS: dict[str, Provider] = {
    "openai": OpenAIProvider(),
    "anthropic": AnthropicProvider(),
    "azure": AzureProvider(),
    "bedrock": BedrockProvider(),
    "vertex": VertexProvider(),
    "python": PythonProvider(),
}
"""Each provider, by the name that a config gives as `provider`."""
