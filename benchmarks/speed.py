"""Runs eval-assets beside inspect-ai and pydantic-evals on one loopback server, and checks the speed targets.

Each figure is of a whole process, from its start to its exit. For eval-assets that is `eval-assets run` with Dagster,
the store and all reports, on the default `prime` tier: each reply is looked up in the cache and then kept there. Every
run names another model, so none is ever found. It is measured in two states:

  first  a new store and a new Dagster instance; Great Expectations validates the dataset
  warm   both exist, and the validation of the unchanged dataset comes from the cache

The peers are installed from PyPI into an environment of their own, with the same version of the openai SDK.
pydantic-evals has no model client, so it gets the bare SDK on its quicker aiohttp transport.
"""

import argparse
import importlib.metadata
import json
import math
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from harnesses.measure import Measured, measure

HERE = Path(__file__).resolve().parent
INSPECT, PYDANTIC = "inspect-ai", "pydantic-evals"
PEERS = {PYDANTIC: "with_pydantic_evals.py", INSPECT: "with_inspect.py"}
FIRST, WARM = "eval-assets, first", "eval-assets, warm"
SLOW_SECONDS = 20
# No key, proxy or tracing endpoint of the user's gets through. The peers send telemetry only where a variable asks.
ENVIRONMENT = {name: os.environ[name] for name in ("PATH", "LANG", "TMPDIR") if name in os.environ} | {
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


@dataclass(frozen=True, kw_only=True)
class Scenario:
    title: str
    cases: int
    seconds: float = 0
    concurrency: int | None = None
    """None leaves each tool at its default."""
    judge: bool = False
    cap: int = 0
    slots: int = 0
    slow_cases: int = 0
    tools: tuple[str, ...] = (FIRST, WARM, *PEERS)
    repeats: int = 1
    """The run with the median wall time is shown."""

    @property
    def floor(self) -> float:
        """The seconds that a server with a cap or with slots needs for all cases."""
        return math.ceil(self.cases / (self.cap or self.slots)) * self.seconds


SCENARIOS = {
    "help": Scenario(title="`--help`", cases=0, tools=(WARM, INSPECT), repeats=9),
    "judge": Scenario(title="100 cases of 1 s and a judge of 1 s", cases=100, seconds=1, judge=True, repeats=3),
    "one": Scenario(title="1 case", cases=1, repeats=5),
    "20k": Scenario(title="20,000 cases, no latency, 64 at once", cases=20_000, concurrency=64, repeats=3),
    "200k": Scenario(title="200,000 such cases", cases=200_000, concurrency=64, tools=(FIRST,)),
    "1m": Scenario(title="1,000,000 such cases", cases=1_000_000, concurrency=64, tools=(FIRST,)),
    "slow": Scenario(title="100 judged cases, five of 20 s", cases=100, seconds=1, judge=True, slow_cases=5),
    "slots": Scenario(title="100 cases of 1 s, four slots and a queue", cases=100, seconds=1, slots=4),
    "capped": Scenario(title="640 cases of 0.5 s, a 429 past 16", cases=640, seconds=0.5, cap=16, concurrency=64),
}


@dataclass(frozen=True)
class Row:
    measured: Measured
    scored: int = 0
    turned_away: int = 0
    after_target: float = math.nan
    """The seconds from the target's last answer to the exit."""
    p50: float = math.nan
    """The median latency that eval-assets reports."""


@dataclass(frozen=True)
class Target:
    """The figure must be at most `most`. It is computed from our row and from the rows of all tools."""

    scenario: str
    tool: str
    what: str
    most: float
    figure: Callable[[Row, dict[str, Row]], float]


def time_over(scenario: str, tool: str, peer: str, most: float) -> Target:
    what = f"time over that of {peer}"
    return Target(scenario, tool, what, most, lambda own, rows: own.measured.wall / rows[peer].measured.wall)


def time_over_floor(scenario: str, most: float) -> Target:
    floor = SCENARIOS[scenario].floor
    return Target(
        scenario, FIRST, f"time over the floor of {floor:g} s", most, lambda own, _: own.measured.wall / floor
    )


TARGETS = [
    Target("help", WARM, "seconds", 0.4, lambda own, _: own.measured.wall),
    time_over("judge", FIRST, PYDANTIC, 1.5),
    time_over("judge", FIRST, INSPECT, 1 / 3),
    time_over("one", FIRST, PYDANTIC, 1.5),
    time_over("one", WARM, PYDANTIC, 1.1),
    time_over("20k", FIRST, PYDANTIC, 1 / 2),
    time_over("20k", WARM, PYDANTIC, 1 / 2),
    Target("200k", FIRST, "peak MB", 400, lambda own, _: own.measured.megabytes),
    Target("1m", FIRST, "peak MB", 1000, lambda own, _: own.measured.megabytes),
    Target("slow", FIRST, "seconds after the slowest case and its judge", 2, lambda own, _: own.after_target - 1),
    time_over_floor("slots", 1.3),
    Target("slots", FIRST, "reported p50 latency over the true 1 s", 1.5, lambda own, _: own.p50),
    time_over_floor("capped", 1.5),
]


def write_cases(folder: Path, scenario: Scenario) -> None:
    """Every tenth case gets a wrong answer, so a tool that did not compare cannot report the right score."""
    slow = {(2 * each + 1) * scenario.cases // (2 * scenario.slow_cases) for each in range(scenario.slow_cases)}
    with (folder / "cases.jsonl").open("w") as file:
        for number in range(scenario.cases):
            team = ("billing", "shipping", "returns")[number % 3]
            text = f"Ticket {number}: my order has not turned up. Say {'wrongly' if number % 10 == 9 else team}"
            text += f". Take {SLOW_SECONDS} s" * (number in slow)
            print(json.dumps({"id": f"c{number}", "input": text, "expected": team}), file=file)


def ours(job: dict, folder: Path) -> list[object]:
    model = {"provider": "openai", "base_url": job["url"]}
    grader = {"type": "judge", "rubric": "The answer is the reference."} if job["judge"] else {"type": "match"}
    config = {
        "target": {"chat": model | {"model": job["model"]}},
        "judge": model | {"model": job["judge"]} if job["judge"] else None,
        "skills": {"routing": {"graders": [grader], "gate": {"min": 0.5}}},
        "limits": {"concurrency": job["concurrency"]} if job["concurrency"] else {},
        "tiers": {"prime": {"dataset": "cases.jsonl", "cache": True}},  # as for a provider's own API
    }
    (folder / "evals.yaml").write_text(json.dumps(config))
    return [Path(sys.executable).with_name("eval-assets"), "run", "--out", "out"]


def run_once(tool: str, scenario: Scenario, folder: Path, server: str, peers: Path) -> Row:
    environment = ENVIRONMENT | {"HOME": str(folder)}
    if not scenario.cases:
        program = peers / "bin/inspect" if tool in PEERS else Path(sys.executable).with_name("eval-assets")
        return Row(measure([program, "--help"], folder, environment))
    unique = uuid.uuid4().hex[:8]
    job = {
        "url": f"{server}/{scenario.seconds}/{scenario.cap}/{scenario.slots}",
        "model": f"target-{unique}",
        "judge": f"judge-{unique}" if scenario.judge else None,
        "concurrency": scenario.concurrency,
        "cap": scenario.cap,
    }
    if tool == FIRST:
        shutil.rmtree(folder / ".evals", ignore_errors=True)
    if tool in PEERS:
        command = [peers / "bin/python", HERE / "harnesses" / PEERS[tool], json.dumps(job)]
    else:
        command = ours(job, folder)
    measured, exited = measure(command, folder, environment), time.time()
    if tool in PEERS:
        (scored, passed), p50 = json.loads((folder / "scored.json").read_text()), math.nan
    else:
        card = json.loads((folder / "out/scorecard.json").read_text())
        skill, p50 = card["skills"]["routing"], card["latency"]["p50"]
        scored, passed = skill["passed"] + skill["failed"], skill["passed"]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(server) as reply:
        seen = json.load(reply)
    due = (scenario.cases - scenario.cases // 10, scenario.cases * (1 + scenario.judge))
    if scored == scenario.cases and (passed, seen["answered"]) != due:
        sys.exit(f"{tool} passed {passed} cases on {seen['answered']} answers, and not {due[0]} on {due[1]}.")
    return Row(measured, scored, seen.get("turned_away", 0), exited - seen["target_done"], p50)


def run(scenario: Scenario, server: str, peers: Path | None) -> dict[str, Row]:
    runs: dict[str, list[Row]] = {tool: [] for tool in scenario.tools if peers or tool not in PEERS}
    with tempfile.TemporaryDirectory() as name:
        write_cases(Path(name), scenario)
        for _ in range(scenario.repeats):  # In turns, so that a spell of load on the machine falls on all of them.
            for tool, rows in runs.items():
                if not rows or rows[0].measured.wall < 120:  # One run of minutes is enough.
                    rows.append(run_once(tool, scenario, Path(name), server, peers or Path()))
    return {tool: sorted(rows, key=lambda row: row.measured.wall)[len(rows) // 2] for tool, rows in runs.items()}


def table_line(scenario: Scenario, rows: dict[str, Row]) -> str:
    def cell(row: Row | None) -> str:
        if row is None:
            return ""
        each, lost = row.measured, scenario.cases - row.scored
        notes = f", {row.turned_away} refused" * bool(row.turned_away) + f", {lost} cases lost" * bool(lost)
        return f"**{each.wall:.2f}** ({each.cpu:.1f}, {each.megabytes:.0f}){notes}"

    return f"| {scenario.title} | {' | '.join(cell(rows.get(tool)) for tool in (FIRST, WARM, *PEERS))} |"


def print_targets(results: dict[str, dict[str, Row]]) -> None:
    print("\n| Job | Store | Figure | At most | Measured | |\n|---|---|---|--:|--:|---|")
    for target in TARGETS:
        scenario = SCENARIOS[target.scenario]
        try:
            rows = results[target.scenario]
            figure = target.figure(rows[target.tool], rows)
        except KeyError:  # The scenario or its peer was left out.
            continue
        is_met = figure <= target.most and rows[target.tool].scored == scenario.cases
        cells = [scenario.title, target.tool.split()[-1], target.what, f"{round(target.most, 2):g}", f"{figure:.2f}"]
        print(f"| {' | '.join(cells)} | {'met' if is_met else '**missed**'} |")


def install_peers(folder: Path) -> str:
    """Gives the versions. Bytecode is compiled now, as it is for eval-assets, so that no measured run pays for it."""
    uv = shutil.which("uv") or HERE.parent / ".uv/bin/uv"
    python = folder / "bin/python"
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--no-project", "--python", sys.executable, folder], check=True)
    packages = [*PEERS, f"openai[aiohttp]=={importlib.metadata.version('openai')}"]
    subprocess.run([uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *packages], check=True)
    frozen = subprocess.check_output([uv, "pip", "freeze", "--quiet", "--python", python], text=True).split()
    return ", ".join(each.replace("==", " ") for each in frozen if each.partition("==")[0] in (*PEERS, "openai"))


@contextmanager
def model_server() -> Iterator[str]:
    """Gives the server's address. The server ends when its input is closed."""
    serving = [sys.executable, HERE / "harnesses/server.py"]
    with subprocess.Popen(serving, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"of {', '.join(SCENARIOS)}; by default all")
    parser.add_argument("--no-peers", action="store_true", help="measure eval-assets alone")
    parser.add_argument("--peers", type=Path, metavar="DIR", help="keep the peers' environment here, to use it again")
    parser.add_argument("--smoke", action="store_true", help="at most 40 cases, once each, to try the harness")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"unknown scenario {min(unknown)}; choose from {', '.join(SCENARIOS)}")

    with tempfile.TemporaryDirectory() as scratch, model_server() as server:
        peers = None if options.no_peers else (options.peers or Path(scratch, "peers")).absolute()
        print(
            f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, "
            f"Python {platform.python_version()}, {install_peers(peers) if peers else 'no peers'}"
        )
        print(
            "\nWall seconds (CPU seconds, peak MB). First: a new store. Warm: the store exists. No reply is cached.\n"
        )
        print(f"| Job | {' | '.join((FIRST, WARM, *PEERS))} |\n|---|--:|--:|--:|--:|")
        results = {}
        for name in options.scenarios or SCENARIOS:
            scenario = SCENARIOS[name]
            if options.smoke:
                scenario = replace(scenario, cases=min(scenario.cases, 40), repeats=1)
            results[name] = run(scenario, server, peers)
            print(table_line(scenario, results[name]), flush=True)
    if not options.smoke:
        print_targets(results)


if __name__ == "__main__":
    main()
