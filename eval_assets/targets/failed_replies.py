"""Recognises a reply, or an event of a stream, that says it has failed although its status is 200."""

import re

from eval_assets.llm.endings import BROKEN, FILTERED, OUT_OF_TOKENS
from eval_assets.model import Json, as_text, pick
from eval_assets.support.failure_reports import is_error, reports_failure

CUT_BY_FILTER = "the reply was cut off by a content filter"

_ENDING_PATHS = (
    "choices.0.finish_reason",  # Chat Completions
    "finish_reason",
    "response.incomplete_details.reason",  # the Responses API, streamed
    "incomplete_details.reason",
    "delta.stop_reason",  # Anthropic, streamed
    "stop_reason",
    "finishReason",  # Vercel's AI SDK
    "done_reason",  # Ollama
    "candidates.0.finishReason",  # Gemini
    "stopReason",  # Bedrock's Converse API
)
_UNFINISHED = ("incomplete", "failed", "cancelled", "in_progress", "queued")
"""Every status of a response in the Responses API but `completed`."""
_TOKEN_LIMITS = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "options.num_predict",
    "generationConfig.maxOutputTokens",
    "inferenceConfig.maxTokens",
)
_NOT_YET_RUN = ("queued", "pending", "processing", "running", "in_progress", "accepted")
_JOB_FIELD = re.compile(r"(?:job|task|run|request)_?id|(?:status|poll)_?url", re.IGNORECASE)
_WEB_PAGE = re.compile(r"\s*<(?:!doctype html|html)\b", re.IGNORECASE)


def limits_tokens(request: Json) -> bool:
    """Whether the request itself asks for a short reply, so that one which runs out of tokens is no fault."""
    return any(pick(request, path) for path in _TOKEN_LIMITS)


def early_ending(data: Json, *, may_run_out: bool) -> str | None:
    """Says why the model stopped before the end of its reply, if a known protocol reports that it did."""
    ending = _ending_among(data, BROKEN if may_run_out else (*BROKEN, *OUT_OF_TOKENS))
    status = pick(data, "status") if pick(data, "object") == "response" else None
    status = "incomplete" if pick(data, "type") == "response.incomplete" else status
    if status in _UNFINISHED and not _ending_among(data, (*OUT_OF_TOKENS, *FILTERED)):
        ending = status
    if pick(data, "truncated") is True and not may_run_out:
        ending = ending or "truncated"
    return f"the reply was cut off, with the reason '{ending}'" if ending else None


def is_filtered(data: Json) -> bool:
    """Whether a known protocol reports that a content filter ended the reply."""
    return _ending_among(data, FILTERED) is not None


def as_filtered(values: dict[str, Json]) -> dict[str, Json]:
    """The values of a reply that a filter ended. As with a chat target, it is a refusal only if no text had come."""
    if is_error(values.get("error")):
        return values
    return values | ({"error": CUT_BY_FILTER} if as_text(values["output"]).strip() else {"output": ""})


def _ending_among(data: Json, endings: tuple[str, ...]) -> str | None:
    return next((found for path in _ENDING_PATHS if (found := str(pick(data, path)).lower()) in endings), None)


def says_it_failed(reply: Json, output_path: str | None) -> bool:
    """Whether the envelope around the output reports a failure or lists `errors`.

    With no path there is no envelope, and `success: false` or a list of `errors` may be the answer itself.
    """
    if not isinstance(reply, dict) or output_path is None:
        return reports_failure(reply, may_be_verdict=True) or _holds_no_answer(reply)
    envelope = reply | {output_path.partition(".")[0]: None}
    return bool(envelope.get("errors")) or reports_failure(envelope)


def _holds_no_answer(reply: Json) -> bool:
    """Whether the whole reply is FastAPI's form of an error, or the receipt for a job that has yet to run."""
    match reply:
        case {"detail": _, **rest} if not rest:
            return True
        case {"status": str(status), **rest} if status.lower() in _NOT_YET_RUN:
            return bool(rest) and all(_JOB_FIELD.fullmatch(str(name)) for name in rest)
    return False


def is_web_page(text: str) -> bool:
    """Whether the reply is a whole page, such as a proxy's login form. Its declared type is no guide."""
    return _WEB_PAGE.match(text) is not None
