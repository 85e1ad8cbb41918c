"""Runs eval-assets beside inspect-ai and pydantic-evals on one loopback server, and checks the speed targets.

Each figure is of a whole process, from its start to its exit. For eval-assets that is `eval-assets run` with Dagster,
the store and all reports, on the default `prime` tier: each reply is looked up in the cache and then kept there. Every
run names another model, so none is ever found. It is measured in two states:

  first  a new store and a new Dagster instance; Great Expectations validates the dataset
  warm   both exist, and the validation of the unchanged dataset comes from the cache

The peers are installed from PyPI into an environment of their own, with the same version of the openai SDK.
pydantic-evals has no model client, so it gets the SDK twice: as it comes, and on its quicker aiohttp transport.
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
import urllib.request
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harnesses.measure import Measured, measure

HERE = Path(__file__).resolve().parent
PACKAGES = ("inspect-ai", "pydantic-evals")
STOCK, TUNED = "pydantic-evals", "pydantic-evals, aiohttp"
PEERS = {"inspect-ai": "with_inspect.py", STOCK: "with_pydantic_evals.py", TUNED: "with_pydantic_evals.py"}
FIRST, WARM = "eval-assets, first", "eval-assets, warm"
# No key, proxy or tracing endpoint of the user's gets through. The peers send telemetry only where a variable asks.
ENVIRONMENT = {name: os.environ[name] for name in ("PATH", "LANG", "TMPDIR") if name in os.environ} | {
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


@dataclass(frozen=True)
class Scenario:
    cases: int
    seconds: float = 0.05
    concurrency: int | None = 64
    """None leaves each tool at its default."""
    judge: bool = False
    cap: int = 0
    peers: tuple[str, ...] = tuple(PEERS)
    repeats: int = 1
    """The run with the median wall time is shown."""

    @property
    def floor(self) -> float:
        """The seconds that the server's delays alone take."""
        return math.ceil(self.cases / (self.cap or self.concurrency or self.cases)) * self.seconds * (1 + self.judge)

    def __str__(self) -> str:
        if not self.cases:
            return "`--help`"
        parts = [
            f"{self.cases:,} case{'s' * (self.cases > 1)} of {self.seconds:g} s",
            f"a judge of {self.seconds:g} s" if self.judge else "one match check each",
            f"{self.concurrency} at once" if self.concurrency else "default settings",
            *[f"a server that admits {self.cap}"] * bool(self.cap),
        ]
        return f"{', '.join(parts)}; floor {self.floor:.2f} s"


SCENARIOS = {
    "help": Scenario(0, repeats=9),
    "one": Scenario(1, repeats=5),
    "2k": Scenario(2_000),
    "20k": Scenario(20_000, peers=(STOCK, TUNED), repeats=3),  # inspect-ai is far behind at 2,000 already
    "200k": Scenario(200_000, peers=()),
    "judge": Scenario(100, seconds=1, concurrency=None, judge=True),
    "capped": Scenario(640, seconds=0.5, cap=16),
}


@dataclass(frozen=True)
class Row:
    measured: Measured
    scored: int = 0
    answered: int = 0
    turned_away: int = 0


def write_cases(folder: Path, cases: int) -> None:
    """Every tenth case gets a wrong answer, so a tool that did not compare cannot report the right score."""
    with (folder / "cases.jsonl").open("w") as file:
        for number in range(cases):
            team = ("billing", "shipping", "returns")[number % 3]
            text = f"Ticket {number}: my order has not turned up. Say {'wrongly' if number % 10 == 9 else team}"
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
        "url": f"{server}/{scenario.seconds}/{scenario.cap}",
        "model": f"target-{unique}",
        "judge": f"judge-{unique}" if scenario.judge else None,
        "concurrency": scenario.concurrency,
        "cap": scenario.cap,
        "aiohttp": tool != STOCK,
    }
    if tool in PEERS:
        command = [peers / "bin/python", HERE / "harnesses" / PEERS[tool], json.dumps(job)]
        measured = measure(command, folder, environment)
        scored, passed = json.loads((folder / "scored.json").read_text())
    else:
        if tool == FIRST:
            shutil.rmtree(folder / ".evals", ignore_errors=True)
        measured = measure(ours(job, folder), folder, environment)
        skill = json.loads((folder / "out/scorecard.json").read_text())["skills"]["routing"]
        scored, passed = skill["passed"] + skill["failed"], skill["passed"]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(server) as reply:
        row = Row(measured, scored, **json.load(reply))
    due = (scenario.cases - scenario.cases // 10, scenario.cases * (1 + scenario.judge))
    if scored == scenario.cases and (passed, row.answered) != due:
        sys.exit(f"{tool} passed {passed} cases on {row.answered} answers, and not {due[0]} on {due[1]}.")
    return row


def run(scenario: Scenario, server: str, peers: Path | None) -> dict[str, Row]:
    others = list(scenario.peers) if peers else []
    tools = [FIRST, WARM, *others] if scenario.cases else [WARM, *others[:1]]
    with tempfile.TemporaryDirectory() as name:
        write_cases(Path(name), scenario.cases)
        # In turns, so that a spell of load on the machine falls on all of them.
        rounds = [
            {tool: run_once(tool, scenario, Path(name), server, peers or Path()) for tool in tools}
            for _ in range(scenario.repeats)
        ]
    return {
        tool: sorted((each[tool] for each in rounds), key=lambda row: row.measured.wall)[len(rounds) // 2]
        for tool in tools
    }


def print_rows(name: str, scenario: Scenario, rows: dict[str, Row]) -> None:
    print(f"\n{name}: {scenario}{f'; median of {scenario.repeats}' * (scenario.repeats > 1)}\n")
    print("| tool                    | wall s |  CPU s | peak MB | cases/s | x warm |        scored |  429s |")
    print("|-------------------------|-------:|-------:|--------:|--------:|-------:|--------------:|------:|")
    for tool, row in rows.items():
        each, scored = row.measured, f"{row.scored}/{scenario.cases}"
        print(
            f"| {tool:23} | {each.wall:6.2f} | {each.cpu:6.2f} | {each.megabytes:7.0f} | {row.scored / each.wall:7.1f} "
            f"| {each.wall / rows[WARM].measured.wall:6.2f} | {scored:>13} | {row.turned_away:5} |",
            flush=True,
        )


def targets(results: dict[str, dict[str, Row]], tool: str) -> Iterator[tuple[str, float, bool]]:
    """Each target that the results bear on, with its figure and whether it is met. A lost case misses it."""
    whole = {
        (name, each): row.measured
        for name, rows in results.items()
        for each, row in rows.items()
        if row.scored == SCENARIOS[name].cases
    }
    lost = Measured(math.nan, math.nan, math.nan)
    own = {name: whole.get((name, tool), lost) for name, rows in results.items() if tool in rows}
    if "help" in own:
        yield "`--help`: seconds, under 0.4", own["help"].wall, own["help"].wall < 0.4
    if tool == WARM and (peer := whole.get(("one", "inspect-ai"))):
        yield "one case: time over inspect-ai's, at most 0.7", (ratio := own["one"].wall / peer.wall), ratio <= 0.7
    if "20k" in own:
        for name in PEERS:
            if peer := whole.get(("20k", name)):
                ratio = peer.wall / own["20k"].wall
                yield f"20,000 cases: speed over that of {name}, at least 2", ratio, ratio >= 2
        yield "20,000 cases: MB, under 400", own["20k"].megabytes, own["20k"].megabytes < 400
    if "200k" in own:
        if "20k" in own:
            ratio = own["200k"].wall / own["20k"].wall
            yield "200,000 cases: time over that of 20,000, at most 11", ratio, ratio <= 11
        yield "200,000 cases: MB, under 1,000", own["200k"].megabytes, own["200k"].megabytes < 1000
    if "judge" in own:
        yield "100 judged cases: seconds, at most 15", own["judge"].wall, own["judge"].wall <= 15
    if "capped" in own:
        ratio = own["capped"].wall / SCENARIOS["capped"].floor
        yield "a cap of 16: time over its floor, at most 1.5", ratio, ratio <= 1.5


def install_peers(folder: Path) -> str:
    """Gives the versions. Bytecode is compiled now, as it is for eval-assets, so that no measured run pays for it."""
    uv = shutil.which("uv") or HERE.parent / ".uv/bin/uv"
    python = folder / "bin/python"
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--no-project", "--python", sys.executable, folder], check=True)
    packages = [*PACKAGES, f"openai[aiohttp]=={importlib.metadata.version('openai')}"]
    subprocess.run([uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *packages], check=True)
    frozen = subprocess.check_output([uv, "pip", "freeze", "--quiet", "--python", python], text=True).split()
    return ", ".join(each.replace("==", " ") for each in frozen if each.partition("==")[0] in (*PACKAGES, "openai"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"of {', '.join(SCENARIOS)}; by default all")
    parser.add_argument("--no-peers", action="store_true", help="measure eval-assets alone")
    parser.add_argument("--peers", type=Path, metavar="DIR", help="keep the peers' environment here, to use it again")
    parser.add_argument("--smoke", action="store_true", help="at most 40 cases, once each, to try the harness")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"unknown scenario {min(unknown)}; choose from {', '.join(SCENARIOS)}")

    serving = [sys.executable, HERE / "harnesses/server.py"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(serving, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process,
    ):
        server = f"http://127.0.0.1:{process.stdout.readline().strip()}"
        peers = None if options.no_peers else (options.peers or Path(scratch, "peers")).absolute()
        print(
            f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, "
            f"Python {platform.python_version()}, {install_peers(peers) if peers else 'no peers'}"
        )
        print("first: new store, dataset validated. warm: store exists, validation cached. No reply is from a cache.")
        results = {}
        for name in options.scenarios or SCENARIOS:
            scenario = SCENARIOS[name]
            if options.smoke:
                scenario = replace(scenario, cases=min(scenario.cases, 40), repeats=1)
            results[name] = run(scenario, server, peers)
            print_rows(name, scenario, results[name])
    if not options.smoke:
        print("\n| target | state | measured | |\n|---|---|--:|---|")
        for tool in (FIRST, WARM):
            for target, figure, met in targets(results, tool):
                print(f"| {target} | {tool.split()[-1]} | {figure:.2f} | {'met' if met else 'MISSED'} |")


if __name__ == "__main__":
    main()
