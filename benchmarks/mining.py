"""Time and peak memory of mining one large log file: python benchmarks/mining.py [MEGABYTES] [SHAPE ...]"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

OUTPUT = "def handle(request):\n    return route(request)\n" * 40


def result(step: int) -> tuple[str, bool]:
    return (f"Error: order {step} is locked", True) if step % 10 == 0 else (OUTPUT, False)


def claude_code(steps_a_session: int) -> Iterator[dict[str, Any]]:
    for step in count():
        line = {"sessionId": f"s{step // steps_a_session}", "timestamp": "2026-03-01T09:00:00Z"}
        call = {"type": "tool_use", "id": f"c{step}", "name": "Bash", "input": {"command": f"orders show {step}"}}
        usage = {"input_tokens": 10, "cache_read_input_tokens": 9000, "output_tokens": 50}
        reply = {"id": f"m{step}", "model": "claude-sonnet-4-5", "usage": usage, "content": [call]}
        text, failed = result(step)
        answer = {"type": "tool_result", "tool_use_id": f"c{step}", "content": text, "is_error": failed}
        yield line | {"type": "assistant", "uuid": f"a{step}", "message": reply}
        yield line | {"type": "user", "uuid": f"u{step}", "message": {"content": [answer]}}


def otel() -> Iterator[dict[str, Any]]:
    """Each trace's spans lie a thousand lines apart."""
    for step in count():
        text, failed = result(step)
        fields = {"operation.name": "execute_tool", "tool.name": "orders", "tool.call.result": text}
        span = {
            "traceId": f"{step // 20_000:016x}{step % 1000:016x}",
            "spanId": f"{step:016x}",
            "startTimeUnixNano": str(1772355600 * 10**9 + step * 10**6),
            "endTimeUnixNano": str(1772355601 * 10**9 + step * 10**6),
            "attributes": [{"key": f"gen_ai.{key}", "value": {"stringValue": value}} for key, value in fields.items()],
            "status": {"code": 2 if failed else 0},
        }
        yield {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


SHAPES = {"sessions": lambda: claude_code(50), "one-session": lambda: claude_code(10**9), "otel-document": otel}


def write(path: Path, shape: str, size: int) -> None:
    is_document = shape.endswith("document")
    with path.open("w") as file:
        written = file.write("[" * is_document)
        for record in SHAPES[shape]():
            written += file.write(json.dumps(record))
            if written >= size:
                break
            written += file.write("," if is_document else "\n")
        file.write("]" * is_document)


def measure(path: Path) -> None:
    from eval_assets.online.mine import mine
    from eval_assets.privacy.redaction import Redactor
    from eval_assets.production.importers import import_traces

    report = mine(import_traces([path]), Redactor(b"benchmark"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
    print(
        f"{path.stem}: {path.stat().st_size / 1024**2:,.0f} MB, {report.total:,} traces, {report.calls:,} tool calls, "
        f"{time.process_time():.0f} CPU seconds, peak {peak:.0f} MB"
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(Path(sys.argv[2]))
    else:
        for name in sys.argv[2:] or SHAPES:
            with tempfile.TemporaryDirectory() as folder:
                log = Path(folder, f"{name}.json")
                write(log, name, int(sys.argv[1] if sys.argv[1:] else 1024) * 1024**2)
                subprocess.run([sys.executable, __file__, "--measure", log], check=True)
