"""Pairs each tool call of a transcript with its result, and tells which calls failed or may never have run."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from typing import NamedTuple

from eval_assets.graders.tool_kinds import acts, adds_up, verb_of, verifies
from eval_assets.model import Json, Message, ToolCall, as_text, digest, pick, tool_calls_in
from eval_assets.support.failure_reports import reports_failure
from eval_assets.support.json_text import structured
from eval_assets.support.python_text import printed_value

_FRAMEWORK_FAILURE = re.compile(
    # The OpenAI Agents SDK, boto3 and many a handwritten handler
    r"(?:Sorry, )?[Aa]n (?:\w+ )?error (?:has )?occurred\b|Something went wrong\b|"
    r"Tool '[^']*' (?:timed out|not found)|Tool execution was not approved|"
    # LangGraph's ToolNode
    r"Error invoking tool|"
    # The text of an exception or a response of requests, HTTPX, urllib or the OpenAI SDK
    r"[45]\d\d (?:Client|Server) Error|(?:Client|Server) error '[45]\d\d|<Response \[[45]\d\d|HTTPS?ConnectionPool\(|"
    r"<urlopen error|\[(?:Errno|WinError) -?\d|(?:Request )?[Tt]imed out\.?\Z|Connection (?:error|refused)\.?\Z|"
    # A call that was not awaited
    r"<coroutine object |"
    # The Claude Agent SDK
    r"<tool_use_error>|"
    # pydantic-ai
    r"Tool not executed|Tool call deferred|The tool call was (?:denied|interrupted)|"
    r".*\nFix the errors and try again\.\Z",
    re.DOTALL,
)
"""What a library gives in place of a result, where `Message.reads_as_error` does not recognise it."""
_REASONS = "|".join(re.escape(each.phrase) for each in HTTPStatus if each >= 400)
_SERVERS_REASONS = "|".join(each.phrase for each in HTTPStatus if each >= 500 or each in (400, 401, 403, 429))
_HTTP_FAILURE = re.compile(
    rf"\s*(?:<(?:!doctype|html).{{0,500}}?<title>\s*)?(?:(?:error )?[45]\d\d\W{{1,3}}(?:{_REASONS})\b|"
    rf"(?:{_SERVERS_REASONS})\.?\s*(?:\Z|<))",
    re.IGNORECASE | re.DOTALL,
)
"""The body of an HTTP error. `Not found` without its status may be the result of a search."""
_READS_A_LOG = re.compile(
    r"(?:get|read|tail|fetch|search|show|list|query|grep|last)\w*?(?:_logs?|Logs?|_errors?|Errors?)(?![a-z])|\.log\b"
)
"""A call such as `read_log`, `getLastError` or `cat app.log`."""
_IRREGULAR_PARTICIPLES = {"apply": "applied", "make": "made", "pay": "paid", "send": "sent", "write": "written"}
_CHECKS_AVAILABILITY = re.compile(r"(?<!un)availab|slot|in_?stock|check_?stock", re.IGNORECASE)
_FIELD_OF_A_VERDICT = re.compile(
    r"(?:is_?)?(?:verified|valid|authenticated|authori[sz]ed|confirmed|match(?:e[ds])?|passed|allowed|approved|"
    r"result|status|outcome|verdict|verification)",
    re.IGNORECASE,
)
_NO = re.compile(
    r"(?:(?:false|no?|0)\W*\Z|(?:\w+ ){0,2}(?:(?:not|no)[ _](?:be )?(?:verif|valid|auth|confirm|match|found)|"
    r"un(?:verified|authori|authent|confirmed)|(?<!no )(?:invalid|mismatch|incorrect|denied|rejected|failed)\b))",
    re.IGNORECASE,
)
"""How a verification says no, as in `Customer not verified`."""
_FIELD_OF_A_FAULT = re.compile(
    r"block|lock|fraud|error|expire|flag|ban|suspend|risk|mismatch|invalid|"
    r"problem|issue|warning|violation|fail|conflict|missing|exit|return_?code",
    re.IGNORECASE,
)
"""A verification says no with one false field, as in `{"is_owner": false}`, unless that field names a fault."""
_REFUSED_STATUSES = (
    "error",
    "failed",
    "failure",
    "declined",
    "denied",
    "rejected",
    "refused",
    "conflict",
    "unavailable",
)
_DONE = ("paid", "approved", "accepted", "authorised", "authorized", "done", "completed")
_DID_NOT_ACT = re.compile(
    r"\s*(?:false\s*\Z|[(\[]false, *[\"']|"
    r"(?:sorry\W+)?(?:(?:i|we) )?(?:could ?n[o']t|cannot|can't|unable to|failed to)\b|"
    r"(?:(?:the |your )?(?:card|payment|transaction|request) )?(?:was )?(?:declined|rejected|refused|denied)\W*\Z|"
    r"(?:[a-z]+ ){0,3}(?:unavailable|not available|already (?:booked|taken))\W*\Z)",
    re.IGNORECASE,
)
_NOTHING_AND_A_TEXT = re.compile(r"""[(\[](?:None|null|[Ff]alse), *["'](?P<text>.*)["'][)\]]""", re.DOTALL)
"""A result and an error side by side, as in `(None, "Error: locked")`."""
_EXIT_CODES = ("exit_code", "exitCode", "exit_status", "returncode", "return_code")
_HOSTED_IDS = ("ws_", "fs_", "ci_", "ig_", "mcp_")
"""The Responses API runs these calls itself, such as a web search, and lists no separate result for them."""


class _Result(NamedTuple):
    message: Message
    calls_before: int
    """How many calls had been made when it came."""


def repeated_action(calls: Sequence[ToolCall]) -> ToolCall | None:
    """A call that does again what an earlier one did, such as a second charge of the same amount."""
    seen = set()
    for call in calls:
        if adds_up(call.name):
            if (key := digest([call.name, call.arguments])) in seen:
                return call
            seen.add(key)
    return None


def successful(transcript: Sequence[Message]) -> list[ToolCall]:
    """The calls that are not known to have failed."""
    failed = failed_positions(transcript)
    return [call for at, call in enumerate(tool_calls_in(transcript)) if at not in failed]


def failed_positions(transcript: Sequence[Message]) -> set[int]:
    """Which of the calls failed."""
    return {
        at
        for at, (call, results) in enumerate(_with_results(transcript))
        if any(_is_failure(each.message, call) for each in results) or (not results and _has_broken_json(call))
    }


def refused_positions(transcript: Sequence[Message]) -> set[int]:
    """The places of the calls, such as `verify_customer`, that worked but said no. They allow no next step."""

    def says_no(text: str) -> bool:
        value = _parsed(text)
        fields = value.items() if isinstance(value, dict) else [("result", text.strip("\"' \n"))]
        verdicts = (as_text(each) for name, each in fields if _FIELD_OF_A_VERDICT.fullmatch(str(name)))
        is_one_no = [each for _, each in fields] == [False] and not _FIELD_OF_A_FAULT.search(text)
        return _says_it_did_not_act(text, value) or is_one_no or any(map(_NO.match, verdicts))

    return {
        at
        for at, (call, results) in enumerate(_with_results(transcript))
        if verifies(call.name) and any(says_no(each.message.text) for each in results)
    }


def unavailable_positions(transcript: Sequence[Message]) -> set[int]:
    """The places of the calls, such as `check_slot`, which found that there is nothing to book."""

    def says_so(call: ToolCall, text: str) -> bool:
        is_false = text.strip().lower() == "false" and _CHECKS_AVAILABILITY.search(call.name)
        value = _parsed(text)
        return bool(is_false) or any(pick(value, name) is False for name in ("available", "is_available", "in_stock"))

    calls = enumerate(_with_results(transcript))
    return {at for at, (call, results) in calls if any(says_so(call, each.message.text) for each in results)}


def unanswered(transcript: Sequence[Message]) -> list[ToolCall]:
    """The calls that have no result. The model asked for them, but nothing shows that they were run."""
    return [call for call, results in _with_results(transcript) if not (results or call.id.startswith(_HOSTED_IDS))]


def first_calls_after_results(transcript: Sequence[Message]) -> list[int]:
    """For each call, the position of the first call that was made once its result had come.

    A call with no result holds up no other. The provider may have run it; if not, `unanswered` lists it.
    """
    return [results[0].calls_before if results else at + 1 for at, (_, results) in enumerate(_with_results(transcript))]


def with_failures(transcript: Sequence[Message], calls: Sequence[ToolCall]) -> tuple[Message, ...]:
    """The transcript as it would be if these calls of it had failed."""
    failing, steps = set(map(id, calls)), list[Message]()
    for message in transcript:
        failed = [call for call in message.tool_calls if id(call) in failing]
        steps += [message, *(Message(role="tool", call_id=call.id, is_error=True) for call in failed)]
    return tuple(steps)


def _with_results(transcript: Sequence[Message]) -> list[tuple[ToolCall, list[_Result]]]:
    """Some agents reuse ids, so a result belongs to the latest message that has a call with its id.

    Others give no ids. A result then goes by its tool's name, or else by its place after the latest calls.
    """
    made: list[tuple[ToolCall, list[_Result]]] = []
    by_id: dict[str | None, list[int]] = {}
    latest = range(0)
    for message in transcript:
        if message.tool_calls:
            latest = range(len(made), len(made) + len(message.tool_calls))
            made += [(call, []) for call in message.tool_calls]
            by_id |= {call.id: [] for call in message.tool_calls}
            for at in latest:
                by_id[made[at][0].id].append(at)
        if message.role == "tool":
            fitting: Sequence[int] = by_id.get(message.call_id or None) or [
                at for at in latest if not message.call_id or made[at][0].name == message.call_id
            ]
            if fitting:
                made[next((at for at in fitting if not made[at][1]), fitting[-1])][1].append(
                    _Result(message, len(made))
                )
    return made


def _parsed(result: str) -> Json:
    return printed_value(result) or structured(result)


def _is_failure(result: Message, call: ToolCall) -> bool:
    value = _parsed(result.text)
    if result.is_error or reports_failure(value, is_tool_result=True):
        return True
    if acts(call.name) and (
        _says_it_did_not_act(result.text, value) or _denies_its_verb(call, value) or _ends_in_error(result)
    ):
        return True
    if pair := _NOTHING_AND_A_TEXT.fullmatch(result.text):
        return _is_failure(replace(result, text=pair["text"]), call)
    match value:
        case [{"type": "text", "text": str(text)}] | {"content": [{"type": "text", "text": str(text)}]}:  # as in MCP
            return _is_failure(replace(result, text=text), call)
        case {"result": str(text), **rest} | {"output": str(text), **rest} | {"message": str(text), **rest} if not rest:
            return _is_failure(replace(result, text=text), call)
        case str() if result.text.startswith('"'):  # a text that was encoded as JSON
            with suppress(ValueError):
                return _is_failure(replace(result, text=json.loads(result.text)), call)
        case str() if result.text.startswith("'") and result.text.endswith("'"):  # or printed with `repr`
            return _is_failure(replace(result, text=result.text.strip("'")), call)
        case dict() if result.text.lstrip().startswith("{"):
            return False  # `reads_as_error` sees only how an object begins, which is needed only if it was cut off
    if not (result.reads_as_error or _FRAMEWORK_FAILURE.match(result.text.strip()) or _HTTP_FAILURE.match(result.text)):
        return False
    # The harness sees an environment's tool raise, so the first line of a log that such a tool returns is data.
    return not (result.is_from_environment and _READS_A_LOG.search(f"{call.name} {as_text(call.arguments)}"))


def _says_it_did_not_act(text: str, value: Json) -> bool:
    """From a tool that only looks something up, these results would be data."""
    fields = value if isinstance(value, dict) else {}
    if any(type(code := fields.get(name)) is int and code for name in _EXIT_CODES):
        return True
    # Beside other data, `"paid": false` may describe a new invoice.
    if len(fields) == 1 and (any(fields.get(name) is False for name in _DONE) or reports_failure(fields.get("data"))):
        return True
    statuses = (str(fields.get(name)).lower() for name in ("status", "result"))
    return bool(_DID_NOT_ACT.match(text)) or any(each in _REFUSED_STATUSES for each in statuses)


def _ends_in_error(result: Message) -> bool:
    """MCP's blocks of text are joined by line breaks, and the last one may be the error."""
    return reports_failure(structured(result.text.rstrip().rpartition("\n")[2]), is_tool_result=True)


def _denies_its_verb(call: ToolCall, value: Json) -> bool:
    """Whether the result is such as `{"sent": false}` from `send_mail`, or `{"booked": false}` from `book`."""
    if not (verb := verb_of(call.name)):
        return False
    stem = verb.removesuffix("e")
    done = (f"{stem}ed", f"{stem}{stem[-1]}ed", _IRREGULAR_PARTICIPLES.get(verb))
    return any(pick(value, name) is False for name in done if name)


def _has_broken_json(call: ToolCall) -> bool:
    """Arguments that were valid JSON have become a mapping by now."""
    return isinstance(call.arguments, str) and call.arguments.lstrip().startswith("{")
