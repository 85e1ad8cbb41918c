"""Follows each guide from an empty folder, as a reader would.

A block whose sentence ends with a file's name and a colon is written to that file. Each line of a shell block is run
by bash, and must exit with 0 or with the code that its comment states. Lines that start the UI are left out. Each line
of a text block must occur in what the shell block before it printed, where `...` stands for any text.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.pages import SHELLS, blocks
from helpers.project import CHECKOUT, Project

pytestmark = pytest.mark.slow

GIT_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "reader"), ("EMAIL", "reader@example.com"))
}


@pytest.mark.parametrize("guide", sorted(CHECKOUT.glob("docs/guides/*.md")), ids=lambda page: page.stem)
def test_a_guide_works_from_an_empty_folder(guide, tmp_path):
    reader, printed, commands = Project(tmp_path), "", 0
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for block in blocks(guide):
        if block.language in SHELLS:
            printed = ""
            for line in block.text.replace("\\\n", " ").splitlines():
                if not re.search(r"(eval-assets|eval\.sh) ui\b", line):
                    printed += run(line, tmp_path, os.environ | GIT_IDENTITY | {"PATH": path})
                    commands += 1
        elif block.file:
            reader.write(block.file, block.text)
        elif block.language == "text":
            for line in block.text.splitlines():
                shown = ".*".join(re.escape(part) for part in " ".join(line.split()).split("..."))
                assert re.search(shown, " ".join(printed.split())), f"{block}: {line}\nis not in\n{printed}"
    assert commands


def run(line, folder, environment):
    stated = re.search(r"# exits (\d)", line)
    done = subprocess.run(["bash", "-c", line], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == (int(stated[1]) if stated else 0), f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr
