"""The one table that says whose fault a failed call is: the provider's, the account's, the config's or the target's."""

import json
import re
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from eval_assets.errors import BadInput, describe, start_of
from eval_assets.llm.failures import OutOfCredit, Transient, retry_after
from eval_assets.model import Json, pick
from eval_assets.privacy.secrets import excerpt, scrub
from eval_assets.support.python_text import printed_value


class Blame(Enum):
    OUTAGE = auto()
    """The other side is down or busy. The call is retried, and in the end the trial is unreached."""
    CREDIT = auto()
    """The account cannot pay. The run stops at once, and is inconclusive."""
    KEY = auto()
    CONFIG = auto()
    """With KEY: no request can succeed. The run stops with exit code 2."""
    REFUSAL = auto()
    """A content filter stopped the request. That is the model's reply, as a refusal."""
    TARGET = auto()
    """This case's request, or the answer to it, is wrong. The trial has crashed."""
    UNCLEAR = auto()
    """It is the config's fault if other requests get the same error, and otherwise the target's."""


@dataclass(frozen=True, slots=True)
class _Row:
    """An error fits a row if it has one of the statuses, one of the codes, or the words."""

    blame: Blame
    statuses: Collection[int] = ()
    codes: str = ""
    """A pattern for the error's `code` or `type`."""
    words: str = ""
    """A pattern for the start of the error's message."""


_BEDROCK_CALLS = ("Converse", "InvokeModel")
_NO_CREDIT = "insufficient_quota|billing_.*|budget_exceeded"

# The first row that fits decides.
_MODEL_ROWS = (
    _Row(
        Blame.CREDIT,
        [402],
        _NO_CREDIT,
        "credit balance is too low|usage limit|insufficient (balance|credit)|spend(ing)? (limit|cap)"
        "|budget has been exceeded|key limit exceeded",
    ),
    _Row(
        Blame.REFUSAL,
        codes="content_filter|(image_)?content_policy_violation|data_inspection_failed|(bio|cyber)_policy",
        words="content filtering policy|content management policy|(input|prompt) was flagged",
    ),
    # Groq checks a model's tool call or JSON itself, and reports the model's mistake as an error.
    _Row(Blame.TARGET, codes="tool_use_failed|json_validate_failed|output_parse_failed"),
    _Row(Blame.TARGET, [413], "context_length_exceeded|exceed_context_size_error|string_above_max_length"),
    _Row(Blame.OUTAGE, [408, 409, 424, 429, *range(498, 600)]),
    _Row(Blame.KEY, [401, 407], "invalid_api_key", "api key (not valid|expired)|pass a valid api key"),
    _Row(
        Blame.CONFIG,
        [*range(300, 400), 404, 405],
        "unsupported_parameter|unsupported_value|unknown_parameter|model_not_found",
    ),
    # An error about the length that also names the limit on the reply may mean that this limit fits no request.
    _Row(
        Blame.TARGET,
        words=r"^(?!.*max_\w*tokens).*(too long|context (length|window|size)|token limit|no tool output)",
    ),
)
# A team's own service is the target, so its 500 is a crash. Only the statuses of a gateway mean that it is down.
_SERVICE_ROWS = (
    _Row(Blame.CREDIT, codes=_NO_CREDIT),
    _Row(Blame.OUTAGE, [408, 429, 502, 503, 504]),
    _Row(Blame.KEY, [401, 407]),
    _Row(Blame.CONFIG, [*range(300, 400), 405]),
    _Row(Blame.UNCLEAR, [400, 403, 404, 415, 422]),
)
_STATUS_OF_CODE = (
    (429, "rate_limit.*|throttling.*|too_many_requests|resource_exhausted"),
    (503, "overloaded.*|service_?unavailable.*"),
    (401, "authentication_error"),
    (400, "invalid_.*|validation.*|image_.*|unsupported_.*"),
)
"""What an error inside a reply with the status 200 stands for, where it gives no status of its own."""


class ErrorReply(Exception):
    """An error that a server sent, under an error status or inside a reply with the status 200."""

    def __init__(self, status: int, body: Json, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status)
        details = _details(body)
        self.status, self.body, self.wait = status, body, retry_after(headers or {})
        self.message = str(details.get("message") or details or "")
        self.codes = [details[key].lower() for key in ("code", "type", "status") if isinstance(details.get(key), str)]
        self.parameter = str(details.get("param") or "")
        self._is_inside = False

    def __str__(self) -> str:
        status = "HTTP 200 with an error" if self._is_inside else f"HTTP {self.status}"
        return f"{status}: {start_of(' '.join(excerpt(self.message, 2000).split()), 500)}".removesuffix(": ")

    @classmethod
    def inside(cls, error: Json, usual_status: int) -> "ErrorReply":
        """The `error` field of a reply with the status 200. It counts as the status that it names, if it names one."""
        found, details = cls(usual_status, error), _details(error)
        named = [str(details.get(key)) for key in ("code", "status_code", "status")]
        statuses = [int(each) for each in named if re.fullmatch(r"[45][0-9][0-9]", each)]
        statuses += [status for status, codes in _STATUS_OF_CODE if found._has_code(codes)]
        found.status, found._is_inside = next(iter(statuses), usual_status), True
        return found

    @classmethod
    def from_sdk(cls, error: BaseException) -> "ErrorReply | None":
        """The reply behind an error of the openai or anthropic SDK, if there was one."""
        failure: Any = error
        if _is_sdk_error(error, "APIStatusError"):
            if failure.status_code < 300:  # Anthropic's SDK gives an error in a stream the status of the stream.
                return cls.inside(failure.body, 502)
            return cls(failure.status_code, failure.body or failure.message, failure.response.headers)
        if _is_sdk_error(error, "APIError") and isinstance(failure.body, dict):  # OpenAI's, for an error in a stream
            return cls.inside(failure.body, 502)
        return None

    def blame_at_model(self) -> Blame:
        names_a_message = re.match(r"(messages|input)\b", self.parameter)
        return self._first_fit(_MODEL_ROWS) or (Blame.TARGET if names_a_message else Blame.UNCLEAR)

    def blame_at_service(self) -> Blame:
        return self._first_fit(_SERVICE_ROWS) or Blame.TARGET

    def mentions(self, pattern: str) -> bool:
        """Only the start of the message counts, since a server may go on to quote the whole request."""
        return bool(re.search(pattern, f"{self.parameter} {self.message[:300]}", re.I | re.S))

    def shared_failure(self, blame: Blame, name: str, cure: str) -> Exception | None:
        """The error to raise where the target is not at fault. `name` says who was called, and `cure` what to check."""
        if blame is Blame.OUTAGE:
            return Transient(str(self), throttled=self.status in (429, 529), wait=self.wait)
        if blame is Blame.CREDIT:
            return OutOfCredit(f"the account for {name} is out of credit ({self})")
        if blame in (Blame.KEY, Blame.CONFIG):
            what = "refused the key" if blame is Blame.KEY else "cannot be called as configured"
            return BadInput(scrub(f"{name} {what} ({self}). {cure}"))
        return None

    def _has_code(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, code) for code in self.codes if code)

    def _first_fit(self, rows: tuple[_Row, ...]) -> Blame | None:
        for row in rows:
            if self.status in row.statuses or self._has_code(row.codes) or (row.words and self.mentions(row.words)):
                return row.blame
        return None


def cause_in_sdk(error: BaseException) -> ErrorReply | Transient | None:
    """What went wrong with a call of a model, even if a framework has wrapped the SDK's error in its own."""
    chain = [error]
    while chain[-1].__cause__ is not None and chain[-1].__cause__ not in chain:
        chain.append(chain[-1].__cause__)
    for each in chain:
        if reply := ErrorReply.from_sdk(each):
            return reply
        if _is_sdk_error(each, "APIConnectionError"):
            refused = next((link for link in chain if isinstance(link, ConnectionRefusedError)), None)
            return Transient(f"no connection: {describe(refused or chain[-1])}", general=refused is not None)
    return next(filter(None, map(_cause_in_other_library, chain)), None)


def _cause_in_other_library(error: Any) -> ErrorReply | Transient | None:
    """For the libraries that reach a model without either SDK, or that read its stream themselves."""
    if _is_error_of(error, ["pydantic_ai.exceptions"], "ModelHTTPError"):
        return ErrorReply(error.status_code, error.body, getattr(error, "headers", None))
    if _is_error_of(error, ["google.genai.errors"], "APIError") and isinstance(error.code, int):
        return ErrorReply(error.code, error.details)
    if _is_error_of(error, ["botocore.exceptions"], "ClientError") and error.operation_name.startswith(_BEDROCK_CALLS):
        said, status = error.response.get("Error", {}), pick(error.response, "ResponseMetadata.HTTPStatusCode")
        body = {"code": said.get("Code"), "message": said.get("Message")}
        return ErrorReply(status, body) if status else ErrorReply.inside(body, 502)
    if _is_error_of(error, ["agents.exceptions"], "ModelBehaviorError"):  # Only its message tells what happened.
        if "The stream ended before" in str(error):
            return Transient("a malformed stream: it ended before the reply was complete")
        if re.search(r"terminal event `(response\.failed|(response\.)?error)`", str(error)):
            code = re.search(r"\bcode='?(\w+)", str(error))
            return ErrorReply.inside({"code": code and code[1], "message": str(error)}, 502)
    return None


def cause_in_http_client(error: Any) -> ErrorReply | Transient | None:
    """What went wrong with a plain HTTP request. Use it only where that request can only have been to a model."""
    response = getattr(error, "response", None)
    if _is_error_of(error, ["httpx", "httpx2", "requests"], "HTTPStatusError", "HTTPError") and response is not None:
        text = ""
        with suppress(RuntimeError):  # The body of a streamed reply may not have been read.
            text = response.text
        return ErrorReply(response.status_code, text, response.headers)
    if _is_error_of(error, ["urllib.error"], "HTTPError"):
        return ErrorReply(error.code, str(error.reason), {name.lower(): value for name, value in error.headers.items()})
    libraries = ["httpx", "httpx2", "requests", "urllib.error", "builtins"]
    if _is_error_of(error, libraries, "NetworkError", "RemoteProtocolError", "ConnectionError", "URLError"):
        return Transient(f"no connection: {describe(error)}")
    return None


def cause_in_record(kind: str, message: str) -> ErrorReply | Transient | None:
    """What went wrong with a call through either SDK, from the type and the text of its error, as a span holds them."""
    if kind.endswith(("APIConnectionError", "APITimeoutError")):
        return Transient(f"no connection: {message}")
    said = re.fullmatch(r"(?:Error code: )?([3-5]\d\d)(?: (?:- )?(.*))?", message, re.DOTALL)
    if not (said and kind.startswith(("openai.", "anthropic."))):
        return None
    return ErrorReply(int(said[1]), printed_value(said[2] or "") or said[2])


def failure_outside_target(cause: ErrorReply | Transient | None, name: str) -> Exception | None:
    """For a Python target's failed call of a model: what to raise, if the target is not at fault."""
    if not isinstance(cause, ErrorReply):
        return cause
    if cause.status == 404 and not cause.mentions("model|deployment"):  # such as a file that the target asked for
        return None
    cure = "Check the key, the model and the options that it calls with."
    return cause.shared_failure(cause.blame_at_model(), f"the model behind {name}", cure)


def _is_sdk_error(error: BaseException, kind: str) -> bool:
    return _is_error_of(error, ["openai", "anthropic"], kind)


def _is_error_of(error: BaseException, modules: Collection[str], *kinds: str) -> bool:
    # A class is absent until its library has been imported.
    return any(isinstance(error, getattr(sys.modules.get(name), kind, ())) for name in modules for kind in kinds)


def _details(body: Json) -> dict[str, Json]:
    """The object that describes the error. Gemini puts it in a list, and some servers give only a text."""
    if isinstance(body, str):
        with suppress(ValueError, RecursionError):
            body = json.loads(body) if body.lstrip().startswith(("{", "[")) else body
    if isinstance(body, list) and body and isinstance(body[0], dict):
        body = body[0]
    if isinstance(body, dict) and isinstance(inner := body.get("error"), dict | str):
        body = inner if isinstance(inner, dict) else {"message": inner} | body
    return body if isinstance(body, dict) else {"message": body} if body else {}
