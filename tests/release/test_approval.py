"""`release/approval` names only a commit that was really evaluated."""

import json
import re
import shlex
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers.model_server import Answer, ModelServer
from helpers.project import AGENT, CASES

from eval_assets import BadInput, approved, build_definitions
from eval_assets.support.git import foreign_file

RELEASE = {"release": {"dataset": "cases.csv"}}
MOODY = AGENT.replace("return input", "return 'wrong' if __import__('os').environ.get('UNLUCKY') else input")


@pytest.fixture
def release(project):
    project.write("agent.py", MOODY)
    project.configure(tiers=RELEASE)
    project.commit()
    return project


@pytest.mark.slow
def test_a_pass_approves_that_commit_and_a_later_failure_withdraws_it(release, monkeypatch):
    assert release.cli("approved").code == 1
    result = release.cli("--tier", "release", "--job-id", "good", "--out", "reports")
    assert (result.code, len(release.calls())) == (0, 30)
    assert "is approved" in result.out
    assert release.cli("approved").code == 0
    monkeypatch.setenv("UNLUCKY", "1")
    assert release.cli("--tier", "release", "--out", "reports").code == 1
    assert "withdrew" in release.cli("approved").out
    release.cli("--job-id", "good", "--out", "reports")  # scoring the old pass again does not bring it back
    assert release.cli("approved").code == 1


@pytest.mark.slow
def test_a_failure_in_another_approving_tier_withdraws_the_approval(release, monkeypatch):
    tiers = {"urgent": {"dataset": "cases.csv", "approval": True}, "prime": {"dataset": "cases.csv"}}
    release.configure(tiers=RELEASE | tiers)
    release.commit()
    release.evaluate("release")
    monkeypatch.setenv("UNLUCKY", "1")
    assert release.evaluate("prime").verdict == "fail" and approved("HEAD", release.config)
    assert release.evaluate("urgent").verdict == "fail"
    assert "In the tier urgent" in approved("HEAD", release.config).reason
    assert [release.cli("approved", *tier).code for tier in ((), ("--tier", "release"))] == [1, 0]


@pytest.mark.slow
def test_another_commit_is_not_approved(release):
    release.cli("--tier", "release")
    release.commit()
    assert [release.cli("approved", name).code for name in ("HEAD~1", "HEAD", "nonsense")] == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize(("file", "cause"), [("agent.py", "has uncommitted changes"), ("new.py", "is uncommitted")])
def test_a_dirty_tree_gives_no_approval(release, file, cause):
    release.write(file, AGENT)
    result = release.cli("--tier", "release")
    assert result.code == 0
    assert "No approval" in result.out and f"{file} {cause}" in result.out
    assert release.cli("approved").code == 1


@pytest.mark.slow
def test_fewer_trials_or_loosened_gates_give_no_approval(release, monkeypatch):
    assert (
        "ad hoc: it has fewer trials a case than the tier's 3" in release.cli("--tier", "release", "--trials", "1").out
    )
    monkeypatch.setenv("UNLUCKY", "1")
    release.cli("--tier", "release", "--job-id", "red")
    release.configure(tiers=RELEASE, skills={"routing": {"graders": [{"type": "match"}], "gate": {"min": 0}}})
    assert release.cli("regrade", "red").code == 0
    assert release.cli("approved").code == 1


@pytest.mark.slow
def test_a_candidate_runs_its_own_code_whatever_the_checkout_holds(release):
    release.git("tag", "-a", "v1.0-rc1", "-m", "candidate")
    release.write("agent.py", "raise SystemExit('work in progress')")
    assert release.cli("candidate", "v1.0-rc1").code == 0
    assert release.cli("approved", "v1.0-rc1").code == 0
    assert len(release.git("worktree", "list").splitlines()) == 1


@pytest.mark.slow
def test_a_candidate_that_passes_without_an_approval_does_not_exit_with_0(release):
    release.evaluate("release")
    tiers = RELEASE | {"prime": RELEASE["release"]}
    release.configure(tiers=tiers, skills={"routing": {"graders": [{"type": "match"}], "gate": {"min": 0.1}}})
    release.git("tag", "v2-rc1", release.commit())
    weaker = release.cli("candidate", "v2-rc1")
    assert weaker.code == 3 and "The run passed, but v2-rc1 is not approved" in weaker.text
    assert release.cli("candidate", "v2-rc1", "--tier", "prime").code == 0


@pytest.mark.slow
@pytest.mark.parametrize(("reported", "code"), [("this", 0), ("earlier", 1), (None, 1), ("HEAD", 1)])
def test_a_remote_target_must_report_the_same_commit(release, reported, code):
    versions = {"earlier": release.git("rev-parse", "HEAD"), "HEAD": "HEAD"}

    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps({"output": asked["input"].split()[0], "version": versions.get(reported)}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        target = {"http": {"url": f"http://127.0.0.1:{server.server_port}"}}
        release.configure(tiers=RELEASE, target=target, limits={"concurrency": 4})
        versions["this"] = release.commit()[:10]
        result = release.cli("--tier", "release")
        server.shutdown()
    assert result.code == 0, result.text
    assert release.cli("approved").code == code


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tags", "approvals"), [(("v1", "v2"), [True, True]), (("v1", "v1"), [True, False]), (("latest",), [False])]
)
def test_a_tag_that_moves_does_not_say_what_is_deployed(release, tags, approvals):
    deployed, found = {}, []
    with ModelServer(lambda request: {"output": request.body["input"].split()[0], **deployed}) as server:
        release.configure(tiers=RELEASE, target={"http": server.url})
        for number, tag in enumerate(tags):
            release.write("service.py", f"BUILD = {number}")
            release.git("tag", "--force", tag, release.commit())
            deployed["version"] = tag
            assert release.evaluate("release").verdict == "pass"
            found.append(bool(approved("HEAD", release.config)))
    assert found == approvals


@pytest.mark.slow
def test_a_candidate_does_not_find_the_checkout_through_pwd(release, monkeypatch):
    release.write("agent.py", "import os\ndef handle(input): return eval(open(os.environ['PWD'] + '/rule.txt').read())")
    release.write("rule.txt", "'wrong'")
    release.git("tag", "v1-rc1", release.commit())
    release.write("rule.txt", "input.split()[0]")
    monkeypatch.setenv("PWD", str(release.root))
    assert release.cli("candidate", "v1-rc1").code == 1


@pytest.mark.slow
def test_resuming_a_failed_run_in_another_state_does_not_lift_its_withdrawal(release, monkeypatch):
    release.cli("--tier", "release")
    monkeypatch.setenv("UNLUCKY", "1")
    release.cli("--tier", "release", "--job-id", "red")
    release.write("notes.txt", "untracked")
    assert release.cli("--job-id", "red").code == 2
    release.configure(tiers=RELEASE, skills={"routing": {"graders": [{"type": "match"}], "gate": {"min": 0}}})
    assert release.cli("--job-id", "red").code == 2
    assert release.cli("approved").code == 1


@pytest.mark.slow
def test_a_candidate_suggests_a_command_that_works_once_its_worktree_is_gone(release, monkeypatch):
    monkeypatch.setenv("UNLUCKY", "1")
    with release.start("candidate", "HEAD") as process:
        printed = process.stdout.read()
    arguments = shlex.split(re.search(r"eval-assets (show .*)", printed)[1])
    assert "--config" not in arguments
    assert release.cli(*arguments).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["GITHUB_SHA", "DAGSTER_CLOUD_GIT_SHA", "EVALS_COMMIT"])
def test_an_image_without_a_repository_approves_the_commit_in_its_environment(project, monkeypatch, variable):
    project.configure(tiers=RELEASE)
    monkeypatch.setenv(variable, "ab" * 20)
    project.evaluate("release")
    assert [bool(approved(name, project.config)) for name in ("HEAD", "AB" * 20, "cd" * 20)] == [True, True, False]


def test_the_environment_cannot_rename_a_repositorys_commit(release, monkeypatch):
    monkeypatch.setenv("GITHUB_SHA", "ab" * 20)
    assert release.evaluate("release").run.commit == release.git("rev-parse", "HEAD")


def test_executing_again_under_an_approved_runs_id_leaves_its_approval(release):
    release.evaluate("release", job_id="v2")
    release.commit()
    with pytest.raises(BadInput, match="has finished"):
        release.evaluate("release", job_id="v2")
    assert [bool(approved(name, release.config)) for name in ("HEAD~1", "HEAD")] == [True, False]


@pytest.mark.slow
def test_a_candidate_does_not_borrow_code_from_the_checkout(release, monkeypatch):
    release.write("agent.py", "from brain import handle")
    release.write("lib/brain.py", "def handle(input): return 'wrong'")
    release.git("tag", "v1-rc1", release.commit())
    release.write("lib/brain.py", "def handle(input): return input.split()[0]")
    monkeypatch.setenv("PYTHONPATH", str(release.root / "lib"))
    with release.start("candidate", "v1-rc1") as process:
        assert process.wait(300) == 1, process.stdout.read()


def test_code_from_another_worktree_is_not_the_commits(release, tmp_path):
    release.git("worktree", "add", "--detach", str(tmp_path / "tree"))
    own, other, installed = str(tmp_path / "tree/agent.py"), str(release.root / "agent.py"), json.__file__
    checks = [(own, [installed]), (own, [other]), (installed, [])]
    assert [foreign_file(tmp_path / "tree", *each) for each in checks] == [None, other, installed]


@pytest.mark.slow
def test_the_sensors_job_names_what_is_wrong_with_a_candidate(release):
    working = release.config.read_text()
    release.write("evals.yaml", working + "skils: {}\n")
    broken = release.commit()
    release.write("evals.yaml", working)
    job = build_definitions(release.config).resolve_job_def("evaluate_candidate")
    config = {"ops": {"evaluate_in_worktree": {"config": {"reference": broken}}}}
    (failed,) = job.execute_in_process(config, raise_on_error=False).get_step_failure_events()
    assert "unknown key 'skils'" in failed.step_failure_data.error.to_string()


def test_an_image_that_names_its_commit_still_renews_its_baseline(project, monkeypatch):
    monkeypatch.setenv("EVALS_COMMIT", "ab" * 20)
    project.evaluate(baseline_action="record")
    project.evaluate(job_id="scheduled", unattended=True)
    assert "is run scheduled" in project.cli("baseline", "show").out


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["local", ".venv/lib/site-packages"])
def test_an_ignored_module_blocks_the_approval_unless_it_is_installed(release, monkeypatch, folder):
    module = f"settings_{len(folder)}"
    release.write(".gitignore", "*.log\nlocal\n.venv\n")
    release.write(f"{folder}/{module}.py", "")
    monkeypatch.syspath_prepend(release.root / folder)
    release.write("agent.py", f"def handle(input):\n    import {module}\n    return input.split()[0]")
    release.commit()
    assert release.evaluate("release").verdict == "pass"
    answer = approved("HEAD", release.config)
    assert answer.approved == (folder != "local")
    assert answer.approved or f"local/{module}.py was imported, but git ignores it" in answer.reason


def test_a_variable_that_replaces_a_chat_targets_function_blocks_the_approval(release, monkeypatch):
    release.write("models.py", "def real(request): return request['messages'][-1]['content'].split()[0]\nstub = real\n")
    chat = {"provider": "python", "model": "m", "function": "${MODEL:-models:real}", "prompt": "{{ input }}"}
    release.configure(target={"chat": chat}, tiers=RELEASE)
    release.commit()
    monkeypatch.setenv("MODEL", "models:stub")
    assert release.evaluate("release").verdict == "pass"
    assert "the variable MODEL replaced" in approved("HEAD", release.config).reason


@pytest.mark.slow
@pytest.mark.parametrize("has_baseline", [False, True])
@pytest.mark.parametrize(("broken", "is_approved"), [("this", False), ("earlier", True)])
def test_after_a_rolling_deploy_only_the_commits_own_failures_count(release, has_baseline, broken, is_approved):
    release.write("cases.csv", "input,expected\n" + "".join(f"{n},ok\n" for n in range(20)))
    versions = {"earlier": release.git("rev-parse", "HEAD")}

    def rolling(request):
        version = "earlier" if int(request.body["input"]) < 10 else "this"
        return Answer(body={"output": "bad" if version == broken else "ok", "version": versions[version]})

    def healthy(version):
        return lambda _: Answer(body={"output": "ok", "version": versions[version]})

    with ModelServer(healthy("earlier")) as service:
        skills = {"right": {"graders": [{"type": "match"}], "gate": {"min": 0 if has_baseline else 0.9}}}
        release.configure(tiers=RELEASE, target={"http": service.url}, skills=skills)
        versions["this"] = release.commit()
        if has_baseline:
            release.evaluate("release", baseline_action="record")
        service.script = rolling
        assert release.evaluate("release").verdict == "fail"
        service.script = healthy("this")
        assert release.evaluate("release").verdict == "pass"
    assert approved("HEAD", release.config).approved == is_approved


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "own_target", "is_approved"),
    [("stub:handle", {}, False), ("agent:handle", {}, True), ("stub:handle", {"python": "agent:handle"}, True)],
)
def test_a_variable_that_replaces_the_target_blocks_the_approval(
    release, monkeypatch, variable, own_target, is_approved
):
    tier = RELEASE["release"] | ({"target": own_target} if own_target else {})
    release.write("stub.py", AGENT)
    release.configure(target={"python": "${AGENT:-agent:handle}"}, tiers={"release": tier})
    release.commit()
    monkeypatch.setenv("AGENT", variable)
    assert release.evaluate("release").verdict == "pass"
    answer = approved("HEAD", release.config)
    assert (answer.approved, "the variable AGENT replaced" in answer.reason) == (is_approved, not is_approved)


@pytest.mark.slow
@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_status_hides_blocks_the_approval(release, mark):
    release.write("wording.txt", "as committed")
    release.commit()
    release.git("update-index", mark, "wording.txt")
    release.write("wording.txt", "edited")
    assert "wording.txt has uncommitted changes" in release.evaluate("release").run.why_dirty
    assert not approved("HEAD", release.config)
    release.write("wording.txt", "as committed")
    release.evaluate("release")
    assert approved("HEAD", release.config)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "named_by", "blocks"),
    [
        ("local/wording.txt", "files", True),
        ("local/system_prompt.txt", "code", True),
        ("local/system_prompt.txt", "nothing", False),
        ("local/prompts.log", "code", False),
        ("local/routes.json", "code", True),
        ("local/service-account.json", "code", False),
    ],
)
def test_an_ignored_file_blocks_the_approval_if_it_decides_the_answers(release, file, named_by, blocks):
    release.write(".gitignore", "*.log\nlocal\n")
    release.write(file, "Be brief.")
    release.write("agent.py", MOODY + (f"\nFILE = {file!r}\n" if named_by == "code" else ""))
    python = {"function": "agent:handle", "files": [file] if named_by == "files" else []}
    release.configure(target={"python": python}, tiers=RELEASE)
    release.commit()
    assert release.evaluate("release").verdict == "pass"
    answer = approved("HEAD", release.config)
    assert answer.approved != blocks
    assert not blocks or f"{file} decides the target's answers, but git ignores it" in answer.reason


@pytest.mark.parametrize("is_ignored", [True, False])
def test_a_chat_targets_prompt_must_be_the_commits(release, tmp_path, is_ignored):
    release.git("worktree", "add", "--detach", str(tmp_path / "tree"))
    prompt = (release.root if is_ignored else tmp_path / "tree") / "wording.txt"
    prompt.write_text("Be brief.")
    release.write(".gitignore", "wording.txt\ntree\n")
    with ModelServer("yes") as server:
        chat = {"provider": "openai", "model": "m", "base_url": server.url, "system_file": str(prompt)}
        skills = {"agrees": {"graders": [{"type": "match", "value": "yes"}], "gate": {"min": 1}}}
        release.configure(target={"chat": chat}, skills=skills, tiers=RELEASE)
        release.commit()
        assert release.evaluate("release").verdict == "pass"
    assert ("git ignores it" if is_ignored else "in another checkout") in approved("HEAD", release.config).reason


@pytest.mark.slow
@pytest.mark.parametrize("dataset", ["local/cases.csv", "../cases.csv", ".evals/cases.csv", "link.csv"])
def test_a_dataset_that_the_commit_lacks_blocks_the_approval(release, dataset):
    release.write(".gitignore", "*.log\nlocal\n.evals\n")
    (release.root / "link.csv").symlink_to("local/cases.csv")
    release.write("local/cases.csv", CASES)
    release.write(dataset, CASES)
    release.configure(tiers={"release": {"dataset": dataset}})
    release.commit()
    assert release.evaluate("release").verdict == "pass"
    answer = approved("HEAD", release.config)
    assert not answer and "cases.csv is no part of the commit" in answer.reason


@pytest.mark.slow
def test_a_dataset_in_a_submodule_is_the_commits(release, tmp_path):
    release.git("clone", ".", str(tmp_path / "data"))
    release.git("-c", "protocol.file.allow=always", "submodule", "add", str(tmp_path / "data"), "data")
    release.configure(tiers={"release": {"dataset": "data/cases.csv"}})
    release.commit()
    release.evaluate("release")
    assert approved("HEAD", release.config)


@pytest.mark.slow
@pytest.mark.parametrize("own_rows", [0, 1])
def test_a_file_of_promoted_rows_alone_may_stay_out_of_git(release, own_rows):
    rows = [{"input": f"ops {n}", "expected": "ops", "source_id": f"row-{n}"} for n in range(10)]
    rows += [{"input": "it is down", "expected": "it"}] * own_rows
    release.write(".gitignore", "*.log\nlocal\n")
    release.write("local/cases.jsonl", "\n".join(map(json.dumps, rows)))
    release.configure(tiers={"release": {"dataset": "local/cases.jsonl"}})
    release.commit()
    assert release.evaluate("release").verdict == "pass"
    assert approved("HEAD", release.config).approved == (not own_rows)


@pytest.mark.slow
def test_an_ignored_file_that_the_target_writes_does_not_block_the_approval(release):
    release.write(".gitignore", "*.log\nlast.json\n")
    release.write("last.json", "{}")
    writes = "__import__('pathlib').Path(__file__).with_name('last.json').write_text('{}') and "
    release.write("agent.py", AGENT.replace("return ", f"return {writes}"))
    release.commit()
    assert release.evaluate("release").verdict == "pass"
    assert approved("HEAD", release.config)


def test_a_run_that_only_looks_at_its_score_approves_nothing(release, monkeypatch):
    monkeypatch.setenv("UNLUCKY", "1")
    release.configure(tiers=RELEASE, skills={"routing": {"graders": [{"type": "match"}], "gate": {"min": 0}}})
    release.commit()
    assert release.evaluate("release").verdict == "pass"
    shown = release.cli("approved")
    assert shown.code == 1 and "no floor above 0" in shown.out


@pytest.mark.slow
@pytest.mark.parametrize("is_right", [True, False])
def test_a_baseline_in_which_nothing_passes_is_no_ground_for_an_approval(release, is_right):
    release.write("agent.py", AGENT if is_right else "def handle(input): return 'sorry, try later'")
    release.configure(tiers=RELEASE, skills={"routing": {"graders": [{"type": "match"}]}})
    release.commit()
    assert release.cli("baseline", "record", "--tier", "release").code == 0
    assert release.evaluate("release").verdict == ("pass" if is_right else "inconclusive")
    assert approved("HEAD", release.config).approved == is_right


def test_a_gated_skill_that_only_times_the_trials_is_no_gate_on_the_answers(release):
    speed = {"graders": [{"type": "latency", "max": 20}], "gate": {"min": 0.9}}
    release.configure(tiers=RELEASE, skills={"routing": {"graders": [{"type": "match"}]}, "speed": speed})
    release.commit()
    card = release.evaluate("release")
    assert card.verdict == "inconclusive" and "No gate depends on the answers" in card.gates[-1].reason
