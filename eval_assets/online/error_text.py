"""Reduces a tool's error to what its recurrences have in common."""

import re
from collections.abc import Sequence

_SCANNED = 4000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|</?tool_use_error>")
_EXIT = re.compile(r"(?:Error: )?Exit code:? -?\d+")
_NAMES_A_FAULT = re.compile(
    r"(?:error|exception)\b|\b(?:fatal|failed|denied|not found|no such|cannot|timed out)\b", re.I
)
_VARIABLE_PARTS = [
    (re.compile(pattern), name)
    for pattern, name in (
        (r"\b[a-z]{2,10}://\S+", "<url>"),
        (r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+", "<email>"),
        (r"""(?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`|‘[^’]*’)(?!\w)""", "<value>"),
        (r"(?:\b[A-Za-z]:)?[\w.~-]*(?:[/\\]+[\w.@+-]+)+[/\\]?|\b[\w-]{2,}\.(?:[a-z]{1,4}|jsonl)\b(?![.(])", "<path>"),
        (r"\b\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.]+(?:Z|[+-]\d\d:?\d\d)?)?", "<date>"),
        (
            r"(?i)\b((?:http|status|code|errno|error)[ :=]{1,2}\d{1,3})\b(?![.,-]\d)"
            r"|(?<![\w-])-?\d+(?:[.,]\d+)*(?![\w-])",
            "",
        ),
        (r"(?<![\w-])(?!\d{1,3}\b(?!-))(?=[\w-]*\d)[\w-]+", "<id>"),
    )
]
_JSON_MESSAGE = re.compile(r'"(?:message|error|detail)"\s*:\s*"((?:[^"\\]|\\.)+)"')


def excerpt(error: str) -> str:
    """The beginning and the end of a long output, in whole lines where it has any."""
    if len(error) > 2 * _SCANNED:
        start, end = error[:_SCANNED], error[-_SCANNED:]
        error = (start.rpartition("\n")[0] or start) + "\n" + end.partition("\n")[2]
    return _COLOUR.sub("", error)


def headline(error: str) -> str:
    """The line that says what went wrong."""
    text = excerpt(error).strip()
    if text.startswith("{") and (message := _JSON_MESSAGE.search(text)):
        return message[1]
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    said = [line for line in lines if not _EXIT.fullmatch(line)]
    if any(line.startswith("Traceback (most recent") for line in said):
        said = [line for line in reversed(said) if not line[0].isspace()]
    return next(filter(_NAMES_A_FAULT.search, said), lines[0] if lines else "no message").strip()


def normalise(line: str, personal: Sequence[str] = ()) -> str:
    """`line` with its ids, numbers, paths and quoted values replaced by their kinds. Status codes stay."""
    for value in personal:
        if len(value) > 1:
            line = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "<value>", line, flags=re.I)
    if len(line) > 300:
        line = line[:300].rpartition(" ")[0] + " …"
    for pattern, name in _VARIABLE_PARTS:
        line = pattern.sub(name or (lambda found: found[1] or "<n>"), line)
    return " ".join(line.split())
