"""Tells an object that reports a failure from one that holds data, for tools' results and services' replies alike."""

import re
from http import HTTPStatus

from eval_assets.model import Json, as_text
from eval_assets.support.empty_replies import is_reply_field
from eval_assets.support.limits import too_deep

# Names are in lower case and without underscores, so that `statusCode` is `status_code`.
_WRAPPERS = {"result", "response", "output", "value"}
_SAYS_SUCCESS = ("success", "ok", "issuccess", "issuccessful", "wassuccessful", "successful", "succeeded", "isok")
_REPORT_FIELDS = {
    *("success", "ok", "iserror", "status", "statuscode", "code", "type", "requestid", "timestamp"),
    *("error", "errors", "errorcode", "errormessage", "errortype", "message", "reason", "title", "detail", "details"),
}
"""The fields that say how a call went. An object with any other field is about something, such as an order."""
_SERVER_ERRORS = "|".join(each.phrase for each in HTTPStatus if each >= HTTPStatus.INTERNAL_SERVER_ERROR)
_ERROR_TEXT = re.compile(
    rf"(?i:(?:5\d\d\W{{1,3}})?(?:{_SERVER_ERRORS})\.?)|(?:<\?xml[^>]*>\s*)?<Error>\s*<Code>.*</Error>"
    r"|Traceback \(most recent call last\):\s+File \".*"  # Python's
    r"|[\w.]*(?:Error|Exception)\b[^\n]*(?:\n\s+at [^\n]+)+",  # that of Node.js, Java or .NET
    re.DOTALL,
)
_OPENS_AS_AN_ERROR = re.compile(r"\W{0,2}(?:\w*(?:error|exception)\W{0,2}:|\[error\])", re.IGNORECASE)
_APOLOGY_FOR_A_FAULT = re.compile(
    r"(?:(?:sorry|oops)\W{1,3})?(?:something went wrong|an (?:\w+ )?error (?:has )?occurred)"
    r"(?:\W{1,3}(?:please )?try again(?: later)?)?[.!]?",
    re.IGNORECASE,
)
_NO_ANSWER = re.compile(
    r"Agent stopped due to (?:iteration limit|max iterations)[\w ]*\.?|\[object Object\]|undefined|Workflow was started"
)
"""What LangChain, JavaScript and n8n give in place of an answer."""
_OUTAGE = re.compile(
    r"time[d ]{0,2}out|unavailable|overloaded|exception|traceback|internal.(?:server.)?error|connection|upstream"
    r"|\bdown\b|rate.?limit|quota|api.?key|\b5\d\d\b|(?-i:[a-z]Error\b)",
    re.IGNORECASE,
)


def is_error(value: Json) -> bool:
    """Whether the value of an `error` field says that something went wrong."""
    return bool(value) and as_text(value).strip().lower() not in ("", "0", "false", "none", "null")


def reports_failure(value: Json, *, may_be_verdict: bool = False, is_tool_result: bool = False) -> bool:
    """Whether the value as a whole says that the call which gave it has failed. A failure among its data does not.

    With `may_be_verdict`, `success: false` is taken for an answer, such as that of a model asked to check something.
    A bare `{"status": "failed"}` may be a target's answer too, so it is a failure only with `is_tool_result`.
    """
    return not too_deep(value) and _reports_failure(value, may_be_verdict, is_tool_result)


def is_error_text(text: str) -> bool:
    """Whether a reply that is not JSON is nothing but a server's error, in words, as a stack trace or as XML."""
    return _ERROR_TEXT.fullmatch(text.strip()) is not None


def reports_only_an_outage(value: Json) -> bool:
    """Whether the value is nothing but the report of a technical fault. An error that refuses the request is not."""
    if isinstance(value, dict) and value.keys() == {"message"}:  # as from API Gateway
        return reports_only_an_outage(value["message"])
    if not isinstance(value, str):
        return _is_only_a_report(value) and reports_failure(value) and _OUTAGE.search(as_text(value)) is not None
    is_one_line_on_a_fault = "\n" not in value.strip() and _OPENS_AS_AN_ERROR.match(value) and _OUTAGE.search(value)
    is_a_fixed_text = _APOLOGY_FOR_A_FAULT.fullmatch(value.strip()) or _NO_ANSWER.fullmatch(value.strip())
    return bool(is_one_line_on_a_fault or is_a_fixed_text) or is_error_text(value)


def reply_reports_an_outage(output: Json) -> bool:
    """Whether the output, or a field of it such as `reply`, is nothing but the report of a technical fault."""
    replies = [each for name, each in output.items() if is_reply_field(name)] if isinstance(output, dict) else []
    return any(map(reports_only_an_outage, [output, *replies]))


def _reports_failure(value: Json, may_be_verdict: bool, is_tool_result: bool) -> bool:
    match value:
        case [body, int(code), *_] | [int(code), body] if is_tool_result and 400 <= code < 600:  # as in Flask
            if _is_only_a_report(body) or _reports_failure(body, may_be_verdict, is_tool_result):
                return True
        case [None | False, report] | [report, None | False] if is_tool_result:  # a result and an error, side by side
            return _reports_failure([report], may_be_verdict, is_tool_result)
    if isinstance(value, list):  # Google's APIs wrap an error in a list. The rows of a log have other fields too.
        return bool(value) and all(
            _is_only_a_report(each) and _reports_failure(each, may_be_verdict, is_tool_result) for each in value
        )
    if not isinstance(value, dict):
        return False
    fields = _by_plain_name(value)
    if len(names := fields.keys() - {"type"}) == 1 and names <= _WRAPPERS:
        return _reports_failure(fields[names.pop()], may_be_verdict, is_tool_result)
    status, is_only_a_report = _word(fields.get("status")), _is_only_a_report(value)
    has_failed = status.startswith("fail") or _lists_errors(fields)
    if is_tool_result and (status.startswith("error") or (has_failed and is_only_a_report)):
        return True
    denies_success = "false" in (_word(fields.get(name)) for name in _SAYS_SUCCESS)
    if is_only_a_report:  # Beside other data, a 0 may be a count, as in `{"success": 0, "skipped": 4}`.
        says_no = any(fields.get(name) in (0, "0", "no") for name in ("success", "ok"))
        denies_success |= says_no or _gives_a_cause(fields)
    return (denies_success and not may_be_verdict) or _holds_an_error(fields) or _has_error_status(fields)


def _lists_errors(fields: dict[str, Json]) -> bool:
    """A number of errors is a measurement."""
    return is_error(errors := fields.get("errors")) and not isinstance(errors, int | float)


def _gives_a_cause(fields: dict[str, Json]) -> bool:
    """A `detail` alone is how FastAPI reports an error."""
    has_failed = _word(fields.get("status")) in ("failed", "failure") and bool(fields.keys() & {"reason", "message"})
    return has_failed or is_error(fields.get("errorcode")) or fields.keys() == {"detail"}


def _holds_an_error(fields: dict[str, Json]) -> bool:
    error = fields.get("error")
    if is_error(error) and type(error) not in (int, float):  # A number is a measurement, such as a margin of error.
        return True
    match fields:
        case {"errormessage": message} if is_error(message):  # With `errorType`, it is an exception in AWS Lambda.
            return "errortype" in fields or _is_only_a_report(fields)
        case {"errors": [{"message": _}, *_], **rest} if rest.keys() <= {"data", "extensions"}:  # GraphQL
            data = rest.get("data")
            return not (any(each is not None for each in data.values()) if isinstance(data, dict) else data)
    return False


def _has_error_status(fields: dict[str, Json]) -> bool:
    if "error" in (_word(fields.get("status")), _word(fields.get("object"))) or _word(fields.get("iserror")) == "true":
        return True
    code = fields.get("statuscode", fields.get("status"))
    return isinstance(code, int) and 400 <= code < 600 and ("body" in fields or _is_only_a_report(fields))


def _is_only_a_report(value: Json) -> bool:
    """A field that is null, as in `"booking_id": null`, holds no data."""
    if not isinstance(value, dict):
        return False
    return all(name in _REPORT_FIELDS or each is None for name, each in _by_plain_name(value).items())


def _by_plain_name(fields: dict[str, Json]) -> dict[str, Json]:
    return {name.lower().replace("_", ""): value for name, value in fields.items()}


def _word(value: Json) -> str:
    return str(value).lower() if isinstance(value, str | bool) else ""
