import json

import pytest

MATRIX = {"first_word": {"python": "agent:handle"}, "always_ops": {"python": "lazy:handle"}}


@pytest.mark.slow
def test_each_cell_is_an_ordinary_run_and_they_are_set_side_by_side(project):
    project.write("lazy.py", "def handle(input): return 'ops'")
    project.configure(matrix=MATRIX)
    result = project.cli("matrix", "--job-id", "m", "--out", "out")
    assert result.code == 0, result.text
    assert "win rate" in result.out
    assert [project.card(f"m-{name}")["verdict"] for name in MATRIX] == ["pass", "fail"]
    assert json.loads((project.root / "out/always_ops/scorecard.json").read_text())["run"]["ad_hoc"]
    assert "first_word/report.html" in (project.root / "out/matrix.html").read_text()


def test_a_mistake_in_the_last_cell_is_refused_before_the_first_spends(project):
    project.configure(matrix=MATRIX)
    stale = project.write("out/matrix.json", "{}")
    result = project.cli("matrix", "--out", "out")
    assert not stale.exists()
    assert (result.code, project.calls()) == (2, [])
    assert "cannot import 'lazy'" in result.err


@pytest.mark.slow
def test_a_dataset_is_found_beside_the_config_and_a_cut_off_matrix_says_how_to_resume(project):
    project.configure(matrix={"one": MATRIX["first_word"], "two": MATRIX["first_word"]}, limits={"max_calls": 2})
    for name in ("evals.yaml", "agent.py", "cases.csv"):
        project.write(f"inner/{name}", (project.root / name).read_text())
    (project.root / "cases.csv").unlink()
    result = project.cli("matrix", "cases.csv", "--config", "inner/evals.yaml", "--job-id", "m")
    assert result.code == 3, result.text
    assert result.out.endswith("repeat the command with --job-id m\n")
