"""Times report.html at its limit of cases: writing it, and opening and searching it in Chromium.

python benchmarks/reports.py [CASES]
"""

import random
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

import eval_assets
from eval_assets.cli.common import store_of
from eval_assets.reports import write_reports
from eval_assets.reports.stored import stored_report

CONFIG = """
target: {python: "agent:handle"}
skills: {routing: {graders: [{type: match, output: team}], gate: {min: 0.5}}}
tiers: {prime: {dataset: cases.csv}}
"""
AGENT = """
def handle(input):
    number = int(input.split()[0])
    return {"team": "sales" if number % EVERY == 0 else "billing", "reply": f"Version EVERY. {input} {input}"}
"""


@contextmanager
def timed(what: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    print(f"{what}: {time.perf_counter() - started:.2f} s", flush=True)


def two_runs(folder: Path, cases: int) -> None:
    """Every output of the second run differs from the first's, and about a fifth of the results do."""
    generator = random.Random(0)
    words = ["".join(generator.choices("abcdefghij", k=5)) for _ in range(2000)]
    rows = (f"c{n},{n} {' '.join(generator.choices(words, k=40))},billing\n" for n in range(cases))
    (folder / "cases.csv").write_text("id,input,expected\n" + "".join(rows))
    (folder / "evals.yaml").write_text(CONFIG)
    for every in ("7", "10"):
        (folder / "agent.py").write_text(AGENT.replace("EVERY", every))
        eval_assets.run(folder / "evals.yaml")


def main() -> None:
    cases = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        two_runs(folder, cases)
        with timed("read the run and write all its reports"):
            write_reports(stored_report(store_of(folder / "evals.yaml"), "latest"), folder)
        with timed("results().trials"):
            assert len(eval_assets.results("latest", folder / "evals.yaml").trials) == cases
        file = folder / "report.html"
        print(f"report.html: {file.stat().st_size / 1e6:.1f} MB")
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            with timed("open it at its last case"):
                page.goto(f"{file.as_uri()}#cases?case=c{cases - 1}")
                page.wait_for_selector(".case[open]")
            for what, words in (("first search", "version 17"), ("next search", "version 18")):
                with timed(what):
                    page.fill("#search", words)


if __name__ == "__main__":
    main()
