"""Sends one request through a provider's SDK, and sorts what comes back."""

import asyncio
import json
from dataclasses import replace
from typing import Any

from eval_assets.errors import BadInput, describe
from eval_assets.llm import anthropic_protocol, openai_protocol
from eval_assets.llm.addresses import bare, shown, without_tokens
from eval_assets.llm.failures import CallFailed, Transient, sdk_message, status_message, transient_from_sdk
from eval_assets.llm.messages import Reply
from eval_assets.llm.model_spec import ModelSpec
from eval_assets.model import Json
from eval_assets.privacy.secrets import excerpt, scrub
from eval_assets.support.limits import too_deep

# The trial's clock ends a slow call. For each of these that is not given, the SDK makes a deep copy of its default.
_OPTIONS: Json = {"max_retries": 0, "timeout": None, "headers": {}}
_BAD_SETTING = ("unsupported_parameter", "unsupported_value", "unknown_parameter", "model_not_found")


class OutOfCredit(Exception):
    """The account cannot pay, which waiting does not mend."""


class Client:
    """The SDK is imported only when a request has to be sent, so a run from the cache does not pay for it."""

    def __init__(self, model: ModelSpec) -> None:
        self.model = model
        self.protocol = openai_protocol if model.provider == "openai" else anthropic_protocol
        self.digest = model.digest()
        self.name = f"{model.model} at {shown(model.url)}"
        # Whole, because the SDK spends a tenth of a request on joining a path to its base URL.
        self._address = bare(model.url) + self.protocol.PATH
        self._sdk: Any = None
        self._opening = asyncio.Lock()

    async def open(self) -> None:
        if self._sdk is None:
            async with self._opening:
                if self._sdk is None:
                    # Seconds of imports, which on the event loop would count as the latency of calls in flight.
                    self._sdk = await asyncio.to_thread(self._connect)

    async def close(self) -> None:
        if self._sdk is not None:
            await self._sdk.close()

    def _connect(self) -> Any:
        from eval_assets.llm.sdks import sdk_client

        self.model.check()
        self.model.has_price()  # loads the price list
        return sdk_client(self.model)

    async def post(self, body: Json, *, answered_before: bool) -> bytes:
        """The typed methods cost a fifth more, and turn a reply of the wrong shape into an object of Nones."""
        try:
            content: bytes = await self._sdk.post(
                self._address, body=self.protocol.final(body), cast_to=bytes, options=_OPTIONS
            )
        except Exception as error:
            raise self._sorted(error, answered_before) from None
        return content

    def read(self, content: bytes) -> Reply:
        try:
            reply, cache_write_tokens = self.protocol.reply(json.loads(content))
            if reply.native is not None and too_deep([reply.native, *(call.arguments for call in reply.tool_calls)]):
                raise ValueError("nested too deeply")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            start = excerpt(content.decode(errors="replace"))
            raise CallFailed(
                scrub(f"{self.name} did not reply in the {self.model.provider} format: {start!r}")
            ) from None
        reply.usage = replace(reply.usage, usd=self.model.cost(reply.usage, cache_write_tokens))
        return reply  # type: ignore[no-any-return]

    def _sorted(self, error: Exception, answered_before: bool) -> Exception:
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
