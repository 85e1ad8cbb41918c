"""Turns exported traces and agents' logs into `Trace`s, with units and token conventions converted once."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

from eval_assets.errors import BadInput, suggest
from eval_assets.model import Trace
from eval_assets.targets.capture import Captured

Format: TypeAlias = Literal["auto", "otel", "langfuse", "claude_code", "codex", "messages"]
FORMATS: tuple[Format, ...] = get_args(Format)

SUBAGENT = "subagent:"
"""Begins the ids of the tool calls that a session's subagents made."""


def import_traces(paths: Iterable[Path], format: str = "auto", skipped: Counter[str] | None = None) -> Iterator[Trace]:
    """The traces in these files and folders, one at a time and not redacted.

    What could not be read is counted in `skipped`, under a plural noun such as `files of no known format`.
    """
    from eval_assets.production.importers.gather import gather

    format = format.lower().replace("-", "_")
    if format not in FORMATS:
        raise BadInput(f"unknown trace format '{format}'. {suggest(format, FORMATS)}")
    return gather(list(paths), format, Counter() if skipped is None else skipped)


def read_spans(spans: Sequence[Any], returned: bool) -> Captured:
    """The steps and the cost that a Python target's spans show. The importers are loaded only once there are spans."""
    from eval_assets.production.importers import live_spans

    return live_spans.read_spans(spans, returned)
