import time
from dataclasses import replace

import pytest
from helpers.github_server import BOT, HEAD, NUMBER

from eval_assets.github.client import ApiError
from eval_assets.github.comment import show_notice, show_section
from eval_assets.github.handover import Request
from eval_assets.reports.markdown import LIMIT

NEW = "c" * 40


def show(github, context, text, sha=HEAD, head=HEAD):
    same = dict.fromkeys(("base", "start", "base_branch", "run_url"), "")
    show_section(github, Request(number=NUMBER, tier=context, head=sha, into_default=True, **same), [text], head=head)


@pytest.mark.parametrize(
    ("status", "options", "expected"),
    [
        (502, {"times": 3}, [1, 2, 4]),
        (None, {}, [1]),
        (429, {"headers": {"retry-after": 7}}, [7]),
        (403, {"message": "You have exceeded a secondary rate limit."}, [60]),
        (403, {"headers": {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 1}}, [1]),
    ],
)
def test_a_passing_fault_is_waited_out(server, github, waits, status, options, expected):
    server.fail("pulls", status, **options)
    assert github.call("GET", f"pulls/{NUMBER}")["number"] == NUMBER
    assert waits == expected


@pytest.mark.parametrize(
    ("status", "options", "requests"),
    [
        (500, {}, 4),
        (403, {"message": "Resource not accessible by integration"}, 1),
        (403, {"headers": {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 86_400}}, 1),
        (422, {}, 1),
    ],
)
def test_retries_are_bounded(server, github, status, options, requests):
    server.fail("pulls", status, times=99, **options)
    with pytest.raises(ApiError, match=f"answered {status}"):
        github.call("GET", f"pulls/{NUMBER}")
    assert len(server.requests) == requests


def test_the_token_follows_no_link_out_of_the_api(server, github):
    server.fail("comments", 200, headers={"Link": f'<{server.url.removesuffix("/v3")}/other>; rel="next"'})
    with pytest.raises(ApiError, match="next page"):
        list(github.listed(f"issues/{NUMBER}/comments"))
    assert len(server.requests) == 1


def test_a_bad_token_is_not_shown(github):
    with pytest.raises(ApiError, match="Bad credentials") as caught:
        replace(github, token="another-token").role("writer")
    assert "another-token" not in str(caught.value)


def test_a_long_description_fits(server, github):
    github.set_status(HEAD, "x", "error", "🙂\n" * 200, "url")
    assert server.states() == {"x": "error"}


def test_the_comment_is_found_on_a_later_page_and_a_copy_by_someone_else_is_left_alone(server, github):
    show(github, "prime", "first")
    ours = server.comments.pop()
    copy = server.comment("stranger", ours["body"])["comment"]
    for _ in range(250):
        server.comment("writer", "chat")
    server.comments.append(ours)
    show(github, "prime", "second")
    assert "second" in server.report and "first" not in server.report
    assert "first" in copy["body"]


def test_another_workflows_comment_is_left_alone(server, github):
    other = server.comment(BOT, "Coverage of <!-- eval-assets -->")["comment"]
    show(github, "prime", "report")
    assert len(server.comments) == 2 and "report" not in other["body"]


def test_a_comment_that_was_made_despite_an_error_is_not_made_twice(server, github):
    server.fail("POST .*comments", 502, after=True)
    show(github, "prime", "report")
    assert server.report.count("report") == 1


def test_twins_become_one(server, github):
    show(github, "prime", "prime report")
    first = server.comments.pop()
    show(github, "release", "release report")
    server.comments.insert(0, first)
    show(github, "dataset", "dataset report")
    assert server.report.count(" report") == 3


def test_each_status_keeps_its_section_until_the_head_moves(server, github):
    show(github, "prime", "old prime")
    show(github, "release", "old release")
    show_notice(github, NUMBER, "a typo", head=HEAD)
    assert all(text in server.report for text in ("old prime", "old release", "a typo"))
    show(github, "prime", "new prime", NEW, NEW)
    show(github, "prime", "late prime", HEAD, NEW)
    assert "new prime" in server.report
    assert not any(text in server.report for text in ("old", "late", "a typo"))


def test_oversized_sections_share_the_room_and_keep_their_verdicts(server, github):
    show(github, "prime", "short and whole")
    for tier in range(12):
        show(github, f"tier{tier}", f"## verdict {tier}.\n" + "語 line\n" * 20_000)
    assert LIMIT * 0.9 < len(server.report.encode()) <= LIMIT
    assert "short and whole" in server.report
    assert all(f"## verdict {tier}." in server.report for tier in range(5, 12))
