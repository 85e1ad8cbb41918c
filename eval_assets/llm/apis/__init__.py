"""The protocols in which a model can be asked. To add one, write its file in this folder and list it here."""

from eval_assets.llm.apis.base import Api
from eval_assets.llm.apis.chat import ChatApi
from eval_assets.llm.apis.messages import MessagesApi
from eval_assets.llm.apis.responses import ResponsesApi

APIS: dict[str, Api] = {"chat": ChatApi(), "responses": ResponsesApi(), "messages": MessagesApi()}
"""Each protocol, by the name that a config gives as `api`."""
