"""A function of the user's own as a model. It takes a Chat Completions request, and returns a text or a completion."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from eval_assets.errors import BadInput, Unreached, describe
from eval_assets.llm.addresses import url_identity
from eval_assets.llm.failures import CallFailed
from eval_assets.llm.faults import cause_in_http_client, cause_in_sdk
from eval_assets.llm.providers.base import Provider, Sender
from eval_assets.llm.streams import Body
from eval_assets.model import Json
from eval_assets.privacy.setting_variables import variable_digests
from eval_assets.support import named_files, source_files, threads, usercode

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec

_SDK_ADDRESSES = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "AZURE_OPENAI_ENDPOINT")
"""An SDK reads these by itself, so they can send the function's calls to a stub though its code never names them."""


class PythonProvider(Provider):
    apis = ("chat",)
    own_options = ("function",)

    def check(self, model: ModelSpec) -> None:
        if not model.function:
            raise BadInput(f"the provider python needs a `function` for {model.model}, such as models:complete.")
        for name in ("base_url", "api_key_env", "headers", "stream"):
            if getattr(model, name):
                raise BadInput(f"the provider python takes no '{name}', which is set for {model.model}. Remove it.")
        usercode.load_function(model.function, model.root)

    def identity(self, model: ModelSpec) -> Json:
        """Its code, and the files and variables that the code names, such as a prompt or a switch to a stub."""
        if not model.function:
            return None
        code = source_files.source_digest(model.function, model.root)
        files = named_files.data_file_digests(model.function, model.root, shared=())
        addresses = {f"${name}": url_identity(url, {}) for name in _SDK_ADDRESSES if (url := os.environ.get(name))}
        return [code, files | variable_digests(model.function, model.root, shared=()) | addresses]

    def connect(self, model: ModelSpec) -> Sender:
        name = model.function or ""
        return _FunctionSender(name, usercode.load_function(name, model.root))


class _FunctionSender:
    def __init__(self, name: str, function: Callable[[Json], Any]) -> None:
        self._name, self._function = name, function

    async def warm_up(self) -> None:
        pass

    async def post(self, path: str, body: Json) -> Body:
        try:
            reply = await threads.call(self._function, deepcopy(body))
        except Unreached:
            raise
        except (Exception, SystemExit) as error:
            cause = cause_in_sdk(error) or cause_in_http_client(error)
            raise cause or CallFailed(f"{self._name} raised {describe(error)}") from None
        if isinstance(reply, str):
            reply = {"choices": [{"message": {"content": reply}}]}
        elif hasattr(reply, "model_dump"):
            reply = reply.model_dump(mode="json", exclude_none=True)
        if not isinstance(reply, dict) or "choices" not in reply:
            raise CallFailed(f"{self._name} returned neither a text nor a completion with `choices`")
        return Body([(time.perf_counter(), json.dumps(reply, default=str).encode())])

    async def close(self) -> None:
        return
