"""A change that cannot alter the results gets its status without a paid run."""

import pytest

from eval_assets.config import load_project
from eval_assets.steps.approval import relevant_digest

FILES = (
    "README.md",
    "uv.lock",
    "libs/shared.py",
    "web/page.js",
    "bot/prompt.md",
    "bot/notes/a.txt",
    "bot/kb/README.md",
)


@pytest.mark.parametrize(
    ("patterns", "ignored"),
    [
        (None, {"README.md"}),
        (["!../web"], {"README.md", "web/page.js"}),
        (["."], {"README.md", "libs/shared.py", "web/page.js"}),
        (["../libs/", "!notes/**"], {"README.md", "web/page.js", "bot/notes/a.txt"}),
        (["../libs/*.py"], {"README.md", "web/page.js"}),
        (["../lbis"], {"README.md"}),
    ],
)
def test_which_files_are_relevant(project, patterns, ignored):
    for name in FILES:
        project.write(name, "before")
    project.config = project.root / "bot/evals.yaml"
    project.configure(relevant_files=patterns)
    loaded = load_project(project.config)
    digest, unnoticed = relevant_digest(loaded, loaded.root, project.commit()), set()
    for name in FILES:
        project.write(name, "after")
        before, digest = digest, relevant_digest(loaded, loaded.root, project.commit())
        unnoticed |= {name} if digest == before else set()
    assert unnoticed == ignored


@pytest.mark.slow
def test_a_change_of_the_readme_passes_with_no_run_unless_someone_asks(bot):
    bot.project.commit()
    head = bot.branch()
    head.write("README.md", "Hello")
    head.commit()
    status = bot.run()
    assert (status["state"], bot.launches) == ("success", [])
    assert status["description"].startswith("Not run")
    assert bot.run("/run-eval")["state"] == "success" and len(head.calls()) == 10


@pytest.mark.slow
def test_neither_side_can_declare_the_targets_code_irrelevant(bot):
    bot.project.configure(relevant_files=["!*.py"])
    bot.project.commit()
    head = bot.branch()
    head.write("agent.py", "def handle(input): return 'ops'")
    head.commit()
    assert bot.run()["state"] == "failure"
