"""Recognises a reply, or an event of a stream, that says it has failed although its status is 200."""

import re

from eval_assets.model import Json, pick

_ENDING_PATHS = (
    "choices.0.finish_reason",  # Chat Completions
    "response.incomplete_details.reason",  # the Responses API, streamed
    "incomplete_details.reason",
    "delta.stop_reason",  # Anthropic, streamed
    "stop_reason",
    "finishReason",  # Vercel's AI SDK
    "done_reason",  # Ollama
    "candidates.0.finishReason",  # Gemini
    "stopReason",  # Bedrock's Converse API
)
_BROKEN = ("error", "abort", "insufficient_system_resource")
_OUT_OF_TOKENS = ("length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
_TOKEN_LIMITS = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "options.num_predict",
    "generationConfig.maxOutputTokens",
    "inferenceConfig.maxTokens",
)
_SUCCESS_FLAGS = ("success", "ok")
_WEB_PAGE = re.compile(r"\s*<(?:!doctype html|html)\b", re.IGNORECASE)


def limits_tokens(request: Json) -> bool:
    """Whether the request itself asks for a short reply, so that one which runs out of tokens is no fault."""
    return any(pick(request, path) for path in _TOKEN_LIMITS)


def early_ending(data: Json, *, may_run_out: bool) -> str | None:
    """Says why the model stopped before the end of its reply, if a known protocol reports that it did."""
    endings = _BROKEN if may_run_out else (*_BROKEN, *_OUT_OF_TOKENS)
    ending = next((found for path in _ENDING_PATHS if (found := str(pick(data, path)).lower()) in endings), None)
    return f"the reply was cut off, with the reason '{ending}'" if ending else None


def is_error_document(reply: Json, content_type: str) -> bool:
    """Whether the whole reply is an error in a usual format that has no `error` field at its top."""
    match reply:
        case {"status": "error"} | {"object": "error"}:
            return True
        case [{"error": error, **rest}] if not rest:  # Google's APIs wrap an error in a list
            return bool(error)
        case {"errorMessage": _, "errorType": _}:  # an exception in AWS Lambda
            return True
        case {"statusCode": int(status), "body": _}:  # a Lambda's response that no gateway has unwrapped
            return status >= 500
        case {"errors": [{"message": _}, *_], **rest} if rest.keys() <= {"data", "extensions"}:  # GraphQL
            data = rest.get("data")
            return not (any(each is not None for each in data.values()) if isinstance(data, dict) else data)
    return content_type == "application/problem+json"


def denies_success(reply: Json, output_path: str | None) -> bool:
    """Whether the envelope around the output says `success: false` or lists `errors`.

    With no envelope, that may be the answer itself.
    """
    if not isinstance(reply, dict) or output_path is None:
        return False
    lists_errors = bool(reply.get("errors")) and output_path.partition(".")[0] != "errors"
    return lists_errors or any(reply.get(flag) is False for flag in _SUCCESS_FLAGS if flag != output_path)


def is_web_page(text: str, content_type: str) -> bool:
    """Whether the reply is a whole page, such as a proxy's login form. Flask calls any plain text HTML."""
    return content_type == "text/html" and bool(_WEB_PAGE.match(text))
