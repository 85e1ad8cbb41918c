"""What a protocol must define, and the helpers that protocols share."""

from __future__ import annotations

import codecs
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import accumulate
from typing import TYPE_CHECKING

from eval_assets.llm.messages import NamedMessage, Reply, ToolSchema
from eval_assets.model import Json, Message, ToolCall
from eval_assets.model.logprobs import TokenLogprobs, of_part

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec

UNFINISHED = "it ended before the reply was complete"


@dataclass(frozen=True, kw_only=True, slots=True)
class ModelRequest:
    """What a model is asked, in the same form for every protocol."""

    messages: Sequence[Message]
    schema: Json = None
    """The JSON Schema that the reply must fit, if any."""
    schema_is_optional: bool = False
    """Whether the messages ask for the same JSON, so that a server without structured output can answer too."""
    tools: Sequence[ToolSchema] = ()
    logprobs: bool = False


class Workaround(Enum):
    """Another way to ask the same thing, for a server that refuses the usual way.

    The value is a pattern for the error that calls for it.
    """

    RESPONSES_API = r"v1/responses|responses (api|endpoint)|not a chat model|chatcompletion operation does not work"
    NO_SCHEMA = r"response_format|json_schema|structured.output|output_config|text\.format"
    OTHER_NAME_OF_LIMIT = r"max_completion_tokens"
    LOW_DEFAULT_LIMIT = r"max_tokens|maximum tokens"
    NO_STREAM_OPTIONS = r"stream_options|include_usage"
    NO_ENCRYPTED_REASONING = r"encrypted.content|\binclude\b"


class Api(ABC):
    """One protocol: how a request is written, and how a reply or a stream is read.

    A reply or a stream of the wrong shape raises ValueError, LookupError, TypeError or AttributeError.
    """

    title: str
    path: str
    """What follows the base URL in the address of a request."""
    unsupported_options: tuple[str, ...] = ()
    """The options of `ModelSpec` that this protocol has no field for."""
    gives_logprobs = True

    @abstractmethod
    def request_body(self, model: ModelSpec, request: ModelRequest) -> Json:
        """The JSON of a request. It is part of the cache's key, so build it without importing an SDK."""

    @abstractmethod
    def body_to_send(self, model: ModelSpec, body: Json, workarounds: Collection[Workaround]) -> Json:
        """Make the changes that depend on the server or need an SDK. They are no part of the cache's key."""

    @abstractmethod
    def read_reply(self, raw: Json) -> Reply:
        """The reply, apart from its usage."""

    @abstractmethod
    def join_stream(self, events: list[Json], has_end_mark: bool) -> Json:
        """The reply that the events add up to, as the server would have sent it without streaming."""

    @abstractmethod
    def has_token(self, event: Json) -> bool:
        """Whether the event holds something that the model wrote: text, reasoning or a part of a tool call."""

    @abstractmethod
    def with_calls(self, native: Json, calls: Sequence[ToolCall]) -> Json:
        """`Reply.native` with the ids of these calls, and with arguments that a server will accept back."""

    def error_in(self, raw: Json) -> Json:
        """The error that a reply with the status 200 holds, if any."""
        return raw.get("error")

    def check_schema(self, schema: Json) -> None:
        """Raise ValueError if a reply that fits the schema cannot be asked for."""
        return


def text_with_name(message: Message) -> str:
    """The text, after the speaker's name if there is one. This is for protocols that have no field for a name."""
    if isinstance(message, NamedMessage) and message.role != "tool":
        return f"{message.name}: {message.text}"
    return message.text


def arguments_to_send_back(written: Json, call: ToolCall) -> str:
    """Servers refuse a conversation in which a call's arguments are not the text of a JSON object."""
    if not isinstance(call.arguments, dict):
        return "{}"
    return written if isinstance(written, str) and written else json.dumps(call.arguments)


def probability(tokens: Sequence[Json]) -> float | None:
    """The probability of a whole text, from the logprobs of its tokens."""
    total = sum(token["logprob"] for token in tokens)
    return None if not tokens or math.isnan(total) else math.exp(min(total, 0))


def token_logprobs(tokens: Sequence[Json], text: str) -> TokenLogprobs:
    """The tokens of `text`, which may be a part of what they spell. Empty if they spell something else."""
    if probability(tokens) is None:
        return ()
    # A token may hold a part of a character, which only its `bytes` show.
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    pieces = [decoder.decode(bytes(each["bytes"])) if each.get("bytes") else each.get("token", "") for each in tokens]
    logprobs = (max(each["logprob"], -9999.0) for each in tokens)  # JSON has no infinity
    return of_part(tuple(zip(accumulate(map(len, pieces)), logprobs, strict=True)), "".join(pieces), text)


def without_none(body: dict[str, Json]) -> Json:
    return {key: value for key, value in body.items() if value is not None}


def described_schema(schema: Json) -> dict[str, Json]:
    """A schema as both of OpenAI's protocols take it."""
    return {"name": "reply", "schema": schema, "strict": _is_strict(schema)}


def _is_strict(schema: Json) -> bool:
    """Whether OpenAI's strict mode takes the schema: each object must require all its properties and allow no more."""
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.keys() & {"allOf", "oneOf", "not", "if", "dependentRequired", "uniqueItems"}:
        return False
    properties = schema.get("properties", {})
    if (properties or schema.get("type") == "object") and (
        schema.get("additionalProperties") is not False or set(schema.get("required", ())) != set(properties)
    ):
        return False
    parts = [*properties.values(), *schema.get("$defs", {}).values(), schema.get("items"), schema.get("anyOf")]
    return _is_strict(parts)
