"""The stated limits on size and nesting (docs/limits.md), all far above real use."""

from typing import Any

MAX_FILE_BYTES = 1024**3
"""A dataset or a file of recorded outputs, which is held in memory. Production traffic is streamed and has no limit."""

MAX_CELL_BYTES = 16 * 1024**2
"""One cell, one input file, or the config."""

MAX_OUTPUT_BYTES = 16 * 1024**2
"""One reply of a target, with its transcript and final state."""

MAX_DEPTH = 100
"""Lists and mappings inside one another."""


def too_large(what: str) -> str:
    return f"{what} is larger than the limit of {MAX_OUTPUT_BYTES // 2**20} MiB"


def too_deep(value: Any) -> bool:
    """Whether `value` nests past MAX_DEPTH. A structure that contains itself does."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = {id(each): each for each in level if isinstance(each, dict | list | tuple)}
        if not containers:
            return False
        level = [item for each in containers.values() for item in (each.values() if isinstance(each, dict) else each)]
    return True
