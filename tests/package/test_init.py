import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from eval_assets.cli.origin import pinned

COMMIT = "a" * 40
OWN = {
    "agent.py": "raise SystemExit('agent.py was imported')\n",
    "sensors.py": "raise SystemExit('sensors.py was imported')\n",
    "eval_target.py": "raise SystemExit('eval_target.py was imported')\n",
    "datasets/prime.csv": "their,own\n1,2\n",
    "workspace.yaml": "load_from: [{python_file: theirs.py}]\n",
    "dagster.yaml": "telemetry: {enabled: false}\n",
    "eval.sh": "exit 9\n",
}


def contents(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_beside_a_users_own_files_nothing_is_overwritten_and_the_project_passes(empty):
    for name, text in OWN.items():
        empty.write(name, text)
    done = empty.cli("init")
    assert done.code == 0, done.text
    assert {name: (empty.root / name).read_text() for name in OWN} == OWN
    skipped = {line.split()[1].rstrip(":") for line in done.out.splitlines() if line.startswith("skipped")}
    assert skipped == {"eval.sh", "workspace.yaml", "dagster.yaml"}
    assert "Next: eval-assets run" in done.out
    ran = empty.cli("run")
    assert ran.code == 0, ran.text
    assert empty.card()["cases"] == 10


@pytest.mark.slow
def test_runs_do_not_go_to_the_instance_that_a_users_own_dagster_yaml_describes(empty, tmp_path):
    empty.write("dagster.yaml", f"storage: {{sqlite: {{base_dir: {tmp_path / 'theirs'}}}}}\n")
    empty.cli("init")
    assert empty.cli("run").code == 0
    assert not (tmp_path / "theirs").exists()


def test_a_second_init_changes_nothing_and_adds_only_the_workflows(empty):
    empty.cli("init", "new/evals")
    root = empty.root / "new/evals"
    (root / "eval_target.py").unlink()
    (root / "evals.yaml").write_text("# edited\n")
    before = contents(root)
    assert "wrote" not in empty.cli("init", root).out
    assert empty.cli("init", root, "--workflows").code == 0
    assert contents(root) == before | {
        f".github/workflows/{name}.yml": (files("eval_assets.cli") / f"starter/workflow-{name}.yml").read_bytes()
        for name in ("run-eval", "eval-baseline", "eval-release")
    }


def test_a_dangling_link_is_not_written_through(empty, tmp_path):
    (empty.root / "workspace.yaml").symlink_to(tmp_path / "elsewhere")
    assert "skipped workspace.yaml" in empty.cli("init").out
    assert not (tmp_path / "elsewhere").exists()


def test_a_file_in_place_of_the_folder_is_bad_input(empty):
    done = empty.cli("init", empty.write("notes.txt", "mine"))
    assert (done.code, "cannot write" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("record", "source"),
    [
        (
            {
                "url": "https://example.com/e.git",
                "vcs_info": {"vcs": "git", "commit_id": COMMIT, "requested_revision": "main"},
            },
            f"git+https://example.com/e.git@{COMMIT}",
        ),
        (
            {
                "url": "https://token@example.com/e",
                "subdirectory": "py",
                "vcs_info": {"vcs": "git", "commit_id": COMMIT},
            },
            f"git+https://example.com/e@{COMMIT}#subdirectory=py",
        ),
        (
            {"url": "ssh://git@example.com/e.git", "vcs_info": {"vcs": "git", "commit_id": COMMIT}},
            f"git+ssh://git@example.com/e.git@{COMMIT}",
        ),
        (
            {"url": "https://example.com/e.whl", "archive_info": {"hashes": {"sha256": "0f"}}},
            "https://example.com/e.whl#sha256=0f",
        ),
        ({"url": "file:///no/such/folder", "dir_info": {}}, "file:///no/such/folder"),
    ],
)
def test_the_source_is_pinned_and_holds_no_login(record, source):
    assert pinned(record) == source


@pytest.mark.parametrize(
    ("remote", "url"),
    [
        ("https://me:secret@example.com/team/e.git", "https://example.com/team/e.git"),
        ("git@example.com:team/e.git", "ssh://git@example.com/team/e.git"),
    ],
)
def test_a_clone_is_pinned_at_its_origin_once_that_has_the_commit(empty, remote, url):
    empty.write("pyproject.toml", "")
    commit = empty.commit()
    empty.git("remote", "add", "origin", remote)
    record = {"url": empty.root.as_uri(), "dir_info": {"editable": True}}
    assert pinned(record) == f"git+{empty.root.as_uri()}@{commit}"
    empty.git("update-ref", "refs/remotes/origin/main", commit)
    assert pinned(record) == f"git+{url}@{commit}"


def eval_sh(project, *arguments, path, cwd=None):
    environment = os.environ | {"PATH": os.pathsep.join(map(str, path))}
    command = [project.root / "eval.sh", *arguments]
    return subprocess.run(command, cwd=cwd or project.root, env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_eval_sh_uses_an_installed_copy_from_any_folder(empty, tmp_path):
    empty.cli("init")
    done = eval_sh(empty, "run", "--tier", "no such", path=[Path(sys.executable).parent, os.defpath], cwd=tmp_path)
    assert done.returncode == 2
    assert "evals.yaml has no tier 'no such'" in done.stderr
    assert not (empty.root / ".evals/venv").exists()


def test_a_failed_set_up_exits_with_3_and_never_asked_for_the_bare_name(empty, tmp_path):
    empty.cli("init")
    empty.write("requirements.txt", "theirs\n")
    empty.write("pyproject.toml", "[tool.ruff]\n")
    tools = tmp_path / "tools"
    tools.mkdir()
    for name, script in {"python3": "exit 1", "uv": 'printf "%s\\n" "$@" >>asked; [ "$1" = venv ]'}.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    done = eval_sh(empty, path=[tools, os.defpath])
    assert (done.returncode, done.stdout) == (3, "")
    *_, package, flag, file = (empty.root / "asked").read_text().splitlines()
    assert package.startswith("eval-assets @ ")
    assert "://" in package
    assert (flag, file) == ("-r", "requirements.txt")
