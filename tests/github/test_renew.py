"""The workflow step that keeps the default branch's baseline current."""

import pytest
from helpers.project import CASES


def test_with_nowhere_to_keep_a_baseline_nothing_is_paid_for(project):
    done = project.cli("bot", "renew", "--since", project.commit())
    assert (done.code, "keeps no baseline" in done.out, project.calls()) == (0, True, [])


@pytest.mark.slow
def test_a_baseline_file_is_recorded_then_renewed_only_after_a_relevant_push(project, tmp_path, monkeypatch):
    def push():
        """The step's exit code and output, and whether it called the target."""
        before, calls = project.git("rev-parse", "HEAD"), project.calls()
        project.commit()
        output.write_text("")
        return project.cli("bot", "renew", "--since", before).code, output.read_text(), project.calls() != calls

    monkeypatch.setenv("GITHUB_OUTPUT", str(output := tmp_path / "output"))
    project.configure(tiers={"prime": {"dataset": "cases.csv", "baseline": "evals/baseline.json"}})
    project.commit()
    assert push() == (0, "file=evals/baseline.json\n", True)
    assert push() == (0, "", False)  # the baseline's own pull request is merged
    project.write("cases.csv", CASES + "new,ops again,ops\n")
    assert push() == (0, "file=evals/baseline.json\n", True)
