import pytest
from helpers.github_server import BASE, HEAD

NEW = "c" * 40
AT_ONCE = {"times": 99, "headers": {"Retry-After": 0}}


@pytest.mark.parametrize("login", ["writer", "maintainer", "admin"])
def test_a_writer_is_acknowledged(bot, server, login):
    server.merge_base = "d" * 40
    request = bot.authorise(server.comment(login, "/run-eval --tier release"))
    assert (request.tier, request.head, request.base, request.start) == ("release", HEAD, BASE, "d" * 40)
    assert server.states() == {"eval-assets/release": "pending"}
    assert server.reactions == ["eyes"]
    assert "running" in server.report


@pytest.mark.parametrize("login", ["triager", "stranger", "nobody", "dependabot[bot]"])
def test_others_start_nothing_and_cannot_touch_the_comment(bot, server, login):
    assert bot.authorise(server.comment(login, "/run-eval --nonsense")) is None
    assert (bot.said.code, server.statuses, len(server.comments), server.reactions) == (0, [], 1, ["-1"])
    assert bot.authorise(server.push(login)) is None
    assert "write access" in server.report and not server.statuses


def test_what_is_not_a_new_command_on_a_pull_request_is_ignored(bot, server):
    event = server.comment("writer", "/run-eval")
    for other in (
        event | {"action": "edited"},
        event | {"issue": {"number": 7}},
        server.comment("writer", "/run-evals"),
    ):
        assert bot.authorise(other) is None
    assert not server.requests


def test_a_writers_mistake_is_answered_in_the_comment(bot, server):
    assert bot.authorise(server.comment("writer", "/run-eval @everyone")) is None
    assert "unknown option `'@everyone'.`" in server.report
    assert (server.reactions, server.statuses) == (["confused"], [])


def test_a_closed_pull_request_is_refused(bot, server):
    server.pull["state"] = "closed"
    assert bot.authorise(server.comment("writer", "/run-eval")) is None
    assert "closed" in server.report


@pytest.mark.parametrize("repository", [{"id": 2}, None])
def test_a_fork_is_refused_by_default(bot, server, repository):
    server.pull["head"]["repo"] = repository
    for event in (server.push("admin"), server.comment("admin", f"/run-eval --sha {HEAD}")):
        assert bot.authorise(event) is None
        assert "fork" in server.report and not server.statuses


def test_an_allowed_fork_runs_only_at_the_commit_that_a_writer_named(bot, server, monkeypatch):
    monkeypatch.setenv("EVALS_ALLOW_FORKS", "true")
    server.pull["head"]["repo"] = {"id": 2}
    assert bot.authorise(server.push("writer")) is None
    assert bot.authorise(server.comment("writer", "/run-eval")) is None
    assert f"--sha {HEAD}" in server.report
    assert bot.authorise(server.comment("stranger", f"/run-eval --sha {HEAD}")) is None
    event = server.comment("writer", f"/run-eval --sha {HEAD}")
    assert bot.authorise(event).head == HEAD
    server.push("stranger", NEW)
    assert bot.authorise(event) is None


def test_a_push_that_was_overtaken_does_not_run_the_newer_commit(bot, server):
    event = server.push("writer")
    server.push("dependabot[bot]", NEW)
    assert bot.authorise(event) is None


@pytest.mark.parametrize("pattern", ["permission", "pulls", "git/ref", "compare", "GET .*comments"])
def test_an_api_error_starts_nothing(bot, server, pattern):
    server.fail(pattern, 503, **AT_ONCE)
    assert bot.authorise(server.comment("admin", "/run-eval")) is None
    assert (bot.said.code, server.statuses) == (3, [])
    assert "503" in bot.said.err


def test_a_run_goes_ahead_where_the_bot_cannot_comment(bot, server):
    server.fail("POST .*comments", 403, times=99, message="Unable to create comment because issue is locked.")
    assert bot.authorise(server.comment("writer", "/run-eval"))
    assert (bot.said.code, server.states()) == (0, {"eval-assets/prime": "pending"})


def test_a_store_that_cannot_be_read_ends_in_an_error_and_not_in_a_run_without_baseline(bot, server, monkeypatch):
    monkeypatch.setenv("EVALS_DATABASE_URL", f"sqlite:///{bot.project.root}/cases.csv/store.db")
    request = bot.authorise(server.push("writer"))
    assert bot.said.code in (2, 3) and not bot.shared.exists()
    bot.report(request, "skipped")
    assert server.states() == {"eval-assets/prime": "error"}


def test_only_the_default_branchs_own_dataset_gives_the_required_status(bot, server):
    assert (
        bot.authorise(server.comment("writer", "/run-eval --dataset easy.csv")).context == "eval-assets/prime/dataset"
    )
    server.pull["base"]["ref"], server.branches["try/lax#1"] = "try/lax#1", NEW
    request = bot.authorise(server.push("writer"))
    assert (request.context, request.base) == ("eval-assets/prime into try/lax#1", NEW)


def test_an_acceptance_is_a_maintainers_and_holds_for_one_commit_and_tier(bot, server):
    def accepted(comment="/run-eval"):
        return bot.authorise(server.comment("writer", comment)).accepted_by

    assert bot.authorise(server.comment("writer", f"/run-eval --accept {HEAD}")) is None
    assert "maintain or admin" in server.report
    assert bot.authorise(server.comment("maintainer", f"/run-eval --accept {NEW}")) is None
    assert accepted() is None
    event = server.comment("maintainer", f"/run-eval --accept {HEAD}")
    assert bot.authorise(event).accepted_by == accepted() == "maintainer"
    assert accepted("/run-eval --tier release") is None
    assert bot.authorise(server.push("writer", "e" * 40)).accepted_by is None
    server.push("writer", HEAD)
    event["comment"]["updated_at"] = "2026-02-01T00:00:00Z"
    assert accepted() is None
