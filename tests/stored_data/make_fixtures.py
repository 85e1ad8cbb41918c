"""Make a release's fixtures by running that release on the project in FOLDER/project.

PYTHONPATH=tests python tests/stored_data/make_fixtures.py PYTHON_OF_THE_RELEASE FOLDER
"""

import csv
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from helpers.model_server import ModelServer
from helpers.project import wait_for
from stored_data.surroundings import NIGHT, answer_as_the_models, commit_reproducibly, proxy_variables


class Release:
    """Runs the released command in a copy of the project."""

    def __init__(self, python, root, server):
        self.python, self.root = python, root
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(root.parent)} | proxy_variables(server)

    def start(self, command, **variables):
        arguments = [self.python, "-m", "eval_assets", *command.split()]
        return subprocess.Popen(arguments, cwd=self.root, env=self.environment | variables)

    def run(self, command, code=0, **variables):
        if (actual := self.start(command, **variables).wait()) != code:
            sys.exit(f"`{command}` exited with {actual}, not {code}")


def label_the_unlabelled_message(release):
    queue = release.root.parent / "queue.csv"
    release.run(f"labels export {queue} --only expected --as script")
    with queue.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with queue.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"label": "billing"} for row in rows)
    release.run(f"labels import {queue} --as script --model")


def interrupt_a_run(release):
    """Press Ctrl-C during the third of four trials."""
    log = release.root / "calls.log"
    log.write_text("")
    process = release.start("run --job-id interrupted", HANG_ON="c2")
    wait_for(lambda: "c2" in log.read_text())
    process.send_signal(signal.SIGINT)
    process.wait()


def fill_the_store(release):
    release.run("baseline record --tier filed --job-id file-baseline")
    commit_reproducibly(release.root)
    release.run("baseline record --job-id store-baseline")
    release.run("run --job-id failed", code=1, WRONG_ON="c0", CRASH_ON="c1")
    release.run("regrade failed --job-id regraded --baseline file-baseline", code=1)
    release.run("run --tier release --job-id approved")
    release.run("labels import verdicts.csv --as script --model")
    release.run("judge validate")
    release.run("run --tier chat --job-id judged")
    release.run(f"run --tier nightly --date {NIGHT} --job-id night")
    label_the_unlabelled_message(release)
    for analysis, code in {"monitor": 0, "shadow": 3, "ab": 3, "mine": 0}.items():
        release.run(f"{analysis} --date {NIGHT}", code)
    interrupt_a_run(release)


def main(python, folder):
    with tempfile.TemporaryDirectory() as scratch, ModelServer(answer_as_the_models) as server:
        root = Path(scratch) / "project"
        shutil.copytree(folder / "project", root, ignore=shutil.ignore_patterns("baseline.json", "__pycache__"))
        fill_the_store(Release(python, root, server))
        shutil.copy(root / "baseline.json", folder / "project")
        shutil.copy(root / ".evals/runs/failed/scorecard.json", folder)
        with closing(sqlite3.connect(root / ".evals/results.db")) as store:
            (folder / "store.sql").write_text("\n".join(store.iterdump()) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]))
