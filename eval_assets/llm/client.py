"""Sends one request through a provider's SDK, and turns what comes back into a reply or one of our errors."""

import asyncio
import json
from dataclasses import replace
from typing import Any

from eval_assets.errors import BadInput, describe
from eval_assets.llm.addresses import display_url, without_login_or_query, without_tokens
from eval_assets.llm.failures import CallFailed, Transient, sdk_message, status_message, transient_from_sdk
from eval_assets.llm.messages import Reply
from eval_assets.llm.model_spec import ModelSpec
from eval_assets.llm.providers import PROVIDERS
from eval_assets.model import Json
from eval_assets.privacy.secrets import excerpt, scrub
from eval_assets.support.limits import too_deep

# The caller retries, and the trial's clock ends a slow call. `headers` is given because the SDK would otherwise make a
# deep copy of its default for each request.
_OPTIONS: Json = {"max_retries": 0, "timeout": None, "headers": {}}
_BAD_SETTING = ("unsupported_parameter", "unsupported_value", "unknown_parameter", "model_not_found")


class OutOfCredit(Exception):
    """The account cannot pay, which waiting does not mend."""


class ModelClient:
    """The connection to one model.

    The SDK is imported only when a request has to be sent, so a run from the cache does not wait for the import.
    """

    def __init__(self, model: ModelSpec) -> None:
        self.model = model
        self.provider = PROVIDERS[model.provider]
        self.digest = model.digest()
        self.name = f"{model.model} at {display_url(model.url)}"
        # The full address, because joining a path to the base URL takes a tenth of the SDK's time for a request.
        self._address = without_login_or_query(model.url) + self.provider.path
        self._sdk: Any = None
        self._opening = asyncio.Lock()

    async def open(self) -> None:
        if self._sdk is None:
            async with self._opening:
                if self._sdk is None:
                    # The imports take seconds. On the event loop, they would add to the latency of calls in flight.
                    self._sdk = await asyncio.to_thread(self._connect)

    async def close(self) -> None:
        if self._sdk is not None:
            await self._sdk.close()

    def _connect(self) -> Any:
        from eval_assets.llm.connections import Connections
        from eval_assets.llm.sdk_transport import SdkHttpClient

        self.model.check()
        self.model.require_key()
        self.model.has_price()  # Loads the price list now, while it does not hold up the event loop.
        return self.provider.sdk_client(self.model, SdkHttpClient(Connections(self.model.url)))

    async def post(self, body: Json, *, answered_before: bool) -> bytes:
        """Send the request, and return the reply's bytes. `answered_before` says whether the endpoint ever answered.

        The SDKs' typed methods would cost a fifth more, and turn a reply of the wrong shape into an object of Nones.
        """
        try:
            content: bytes = await self._sdk.post(
                self._address, body=self.provider.body_to_send(body), cast_to=bytes, options=_OPTIONS
            )
        except Exception as error:
            raise self._classify(error, answered_before) from None
        return content

    def read(self, content: bytes) -> Reply:
        try:
            reply, cache_write_tokens = self.provider.read_reply(json.loads(content))
            if reply.native is not None and too_deep([reply.native, *(call.arguments for call in reply.tool_calls)]):
                raise ValueError("nested too deeply")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            start = excerpt(content.decode(errors="replace"))
            raise CallFailed(
                scrub(f"{self.name} did not reply in the {self.model.provider} format: {start!r}")
            ) from None
        reply.usage = replace(reply.usage, usd=self.model.cost(reply.usage, cache_write_tokens))
        return reply

    def _classify(self, error: Exception, answered_before: bool) -> Exception:
        """Our error for the SDK's. Its type says whether to retry, fail this request, or stop the run."""
        for each in (error, error.__cause__):
            if isinstance(each, CallFailed | BadInput | Transient):
                return each
        status = getattr(error, "status_code", None)
        if status is None:
            if isinstance(error, ValueError):  # text that cannot be encoded
                return CallFailed(f"the request could not be sent: {describe(error)}")
            return transient_from_sdk(error) or Transient(f"no connection: {describe(error)}")
        url = self.model.url
        code, said = getattr(error, "code", None), status_message(status, without_tokens(sdk_message(error), url))
        if status == 402 or code == "insufficient_quota" or "credit balance is too low" in said:
            return OutOfCredit(f"the account for {self.name} is out of credit ({said})")
        if transient := transient_from_sdk(error):
            return transient
        # Gateways also answer 403 to one input that their moderation flags.
        if status == 401 or (status == 403 and not answered_before):
            cure = (
                f"Check {self.model.key_name}." if self.model.api_key() else "Name its key's variable in api_key_env."
            )
            return BadInput(f"{self.name} refused the key ({said}). {cure}")
        if status in (404, 405) or status < 400 or code in _BAD_SETTING:
            return BadInput(f"{self.name} cannot be called as configured ({said}). Check model, base_url and options.")
        return CallFailed(f"{self.name} refused the request ({said})")
