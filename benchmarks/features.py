"""Times the features that speed.py leaves out, on a small and on a large dataset, in a store that exists.

Usage: python benchmarks/features.py [CASES ...]
"""

import json
import sys
import tempfile
from pathlib import Path

from harnesses.measure import Measured, measure
from speed import ENVIRONMENT, Scenario, model_server, write_cases

COMMAND = [sys.executable, "-m", "eval_assets"]
AGENT = "def answer(input):\n    return input.split()[-1]\n"
MATRIX_TARGETS = 8
FEATURES = {
    "a Python target": [*COMMAND, "run", "--job-id", "plain"],
    "the same through the library": [sys.executable, "-c", "import eval_assets; eval_assets.run('evals.yaml')"],
    "recording a baseline": [*COMMAND, "baseline", "record"],
    "a run against it": [*COMMAND, "run", "--job-id", "compared"],
    "one case of them": [*COMMAND, "run", "--case", "c1"],
    "regrading": [*COMMAND, "regrade", "plain"],
    "comparing two runs": [*COMMAND, "compare", "plain", "compared"],
    "a run as DataFrames": [sys.executable, "-c", "import eval_assets; eval_assets.results('plain').trials"],
    "robustness variants": [*COMMAND, "run", "--tier", "reworded"],
    "a chat target": [*COMMAND, "run", "--tier", "chat"],
    "a streamed chat target": [*COMMAND, "run", "--tier", "streamed"],
    f"a matrix of {MATRIX_TARGETS} Python targets": [*COMMAND, "matrix"],
}


def write_project(folder: Path, cases: int, server: str) -> None:
    write_cases(folder, Scenario(title="", cases=cases))
    (folder / "agent.py").write_text(AGENT)
    target, tier = {"python": "agent:answer"}, {"dataset": "cases.jsonl"}
    chat = {"provider": "openai", "base_url": f"{server}/0/0/0", "model": "target"}
    config = {
        "target": target,
        "skills": {"routing": {"graders": [{"type": "match"}], "gate": {"min": 0.5}}},
        "matrix": {f"target{number}": target for number in range(MATRIX_TARGETS)},
        "tiers": {
            "prime": tier,
            "reworded": tier | {"variants": {"robustness": True}},
            "chat": tier | {"target": {"chat": chat}},
            "streamed": tier | {"target": {"chat": chat | {"stream": True}}},
        },
    }
    (folder / "evals.yaml").write_text(json.dumps(config))


def time_features(cases: int, server: str) -> list[Measured]:
    with tempfile.TemporaryDirectory() as name:
        folder, environment = Path(name), ENVIRONMENT | {"HOME": name}
        write_project(folder, cases, server)
        measure([*COMMAND, "run"], folder, environment)  # This makes the store and validates the dataset.
        return [measure(command, folder, environment) for command in FEATURES.values()]


def main() -> None:
    sizes = [int(each) for each in sys.argv[1:]] or [50, 5000]
    with model_server() as server:
        columns = [time_features(cases, server) for cases in sizes]
    print("Wall seconds (CPU seconds, peak MB).\n")
    print(f"| Job | {' | '.join(f'{cases:,} cases' for cases in sizes)} |\n|---|{'--:|' * len(sizes)}")
    for title, *row in zip(FEATURES, *columns, strict=True):
        print(f"| {title} | {' | '.join(f'{each.wall:.1f} ({each.cpu:.1f}, {each.megabytes:.0f})' for each in row)} |")


if __name__ == "__main__":
    main()
