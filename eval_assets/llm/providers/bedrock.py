"""Anthropic's models on Amazon Bedrock, with a Bedrock API key or with AWS credentials."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from eval_assets.errors import BadInput
from eval_assets.llm.providers.anthropic import anthropic_options
from eval_assets.llm.providers.base import SdkProvider, require_extra
from eval_assets.llm.streams import Body, Event

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec


class BedrockProvider(SdkProvider):
    apis = ("messages",)
    sdk = "anthropic"
    key_variable = "AWS_BEARER_TOKEN_BEDROCK"
    url_variable = "ANTHROPIC_BEDROCK_BASE_URL"
    own_hosts = r"([\w-]+\.)?bedrock-runtime(-fips)?\.[\w-]+\.(vpce\.)?amazonaws\.com"
    login_variables = ("AWS_ACCESS_KEY_ID", "AWS_PROFILE")
    own_options = ("region",)
    seller = "aws"

    def usual_url(self, model: ModelSpec) -> str:
        return super().usual_url(model) or f"https://bedrock-runtime.{_region(model)}.amazonaws.com"

    def check(self, model: ModelSpec) -> None:
        if not _region(model):
            raise BadInput(f"{model.model} at bedrock needs a region. Set `region` or AWS_REGION.")
        if model.stream:
            require_extra(model, "botocore", "to read Bedrock's streams")

    def check_login(self, model: ModelSpec) -> None:
        require_extra(model, "boto3", f"to sign its requests, since {self.key_variable} is not set")

    def address(self, model: ModelSpec, path: str) -> str:
        return path

    def sdk_client(self, model: ModelSpec, http_client: Any) -> Any:
        import anthropic

        options = anthropic_options(model)
        if model.uses_login:
            options["api_key"] = None
        return anthropic.AsyncAnthropicBedrock(**options, aws_region=_region(model), http_client=http_client)

    def events(self, body: Body) -> Iterator[Event]:
        """Bedrock wraps each of Anthropic's events in a binary frame."""
        if not body.content_type.endswith("amazon.eventstream"):
            yield from body.events()
            return
        from botocore.eventstream import EventStreamBuffer, ParserError

        frames = EventStreamBuffer()
        for arrived, chunk in body.chunks:
            frames.add_data(chunk)
            try:
                for frame in frames:
                    yield _event(frame.headers, frame.payload, arrived)
            except ParserError as error:
                raise ValueError(f"a frame is damaged: {error}") from None


def _region(model: ModelSpec) -> str:
    return model.region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or ""


def _event(headers: dict[str, str], payload: bytes, arrived: float) -> Event:
    if headers.get(":message-type") == "event":
        return Event("message", base64.b64decode(json.loads(payload)["bytes"]).decode(), arrived)
    kind = headers.get(":exception-type") or headers.get(":error-code")
    error = {"type": kind, "message": headers.get(":error-message") or payload.decode(errors="replace")}
    return Event("error", json.dumps({"error": error}), arrived)
