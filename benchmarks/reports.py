"""Times report.html at its limit of cases: writing it, and opening and searching it in Chromium.

python benchmarks/reports.py [CASES]
"""

import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from playwright.sync_api import sync_playwright

from eval_assets.metrics.rules import Rules, Skill
from eval_assets.model import Case, Grade, Results, Run, Trial
from eval_assets.reports import Report, write_reports
from eval_assets.reports.changes import case_changes
from eval_assets.steps.scorecard import build_scorecard

RULES = Rules(
    {"routing": Skill.model_validate({"graders": [{"type": "match", "output": "team"}], "gate": {"min": 0.5}})}
)


@contextmanager
def timed(what: str, cpu_time: Callable[[], float] = time.process_time) -> Iterator[None]:
    started, used = time.perf_counter(), cpu_time()
    yield
    print(f"{what}: {time.perf_counter() - started:.2f} s, {cpu_time() - used:.2f} s of CPU", flush=True)


def made_up_run(cases: list[Case], wrong_every: int) -> Report:
    """Each reply is about 500 characters, and differs in one word from that of a run with another `wrong_every`."""
    trials, grades = [], []
    for number, case in enumerate(cases):
        team, status = ("billing", "passed") if number % wrong_every else ("sales", "failed")
        output = {"team": team, "reply": f"Version {wrong_every}. {case.input} {case.input}"}
        trials.append(Trial(case_id=case.id, trial=0, status="completed", output=output, latency=0.2))
        found = {"status": status, "score": float(status == "passed"), "expected": "billing", "actual": team}
        grades.append(Grade(case_id=case.id, trial=0, skill="routing", grader="match", **found))
    names = ("tier", "dataset", "target", "dataset_digest", "target_digest", "graders_digest", "config_digest")
    run = Run(eval_run_id=f"v{wrong_every}", started=datetime.now(UTC), trials=1, **dict.fromkeys(names, "made-up"))
    results = Results(run=run, cases=cases, trials=trials, grades=grades)
    return Report(*build_scorecard(results, RULES, baseline=None, validations={}, findings=[]), results)


def main() -> None:
    size, generator = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000, random.Random(0)
    words = ["".join(generator.choices("abcdefghij", k=5)) for _ in range(2000)]
    cases = [Case(id=f"c{n}", input=" ".join(generator.choices(words, k=40)), expected="billing") for n in range(size)]
    before, now = made_up_run(cases, 7), made_up_run(cases, 10)
    outputs = {trial.case_id: [trial] for trial in before.results.trials}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with timed("compare the outputs and write all reports"):
            changes = case_changes(
                now.results, now.outcomes, before.outcomes, (), lambda ids: {case: outputs[case] for case in ids}
            )
            write_reports(replace(now, changes=changes), folder)
        file = folder / "report.html"
        print(f"report.html: {file.stat().st_size / 1e6:.1f} MB")
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page, session = browser.new_page(), browser.new_browser_cdp_session()

            def browser_time() -> float:
                return sum(each["cpuTime"] for each in session.send("SystemInfo.getProcessInfo")["processInfo"])

            page.wait_for_timeout(3000)  # for the browser to finish starting
            with timed("open it at its last case", browser_time):
                page.goto(f"{file.as_uri()}#cases?case=c{size - 1}")
                page.wait_for_selector(".case[open]")
            for what, typed in (("first search", "version abc"), ("next search", "version abd")):
                with timed(what, browser_time):
                    page.fill("#search", typed)


if __name__ == "__main__":
    main()
