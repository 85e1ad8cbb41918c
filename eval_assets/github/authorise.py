"""The first job: decides whether an event may start a run, and fixes the commits that the run is about."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote

from eval_assets.errors import BadInput
from eval_assets.github.client import ApiError, GitHub, Role
from eval_assets.github.command import NAME, Command, is_command, parse
from eval_assets.github.comment import show_notice, show_section
from eval_assets.github.handover import Request
from eval_assets.model import Json
from eval_assets.reports.markdown import code, prose


class Declined(Exception):
    """The event starts no run, for the reason given. Nothing is wrong with the bot."""


def authorise(github: GitHub, event: Json, *, run_url: str, allow_forks: bool, project: str | None = None) -> Request:
    """Raises Declined, or ApiError where GitHub could not say who is asking: either way nothing runs.

    A refusal sets no status. Anyone can open a pull request on a commit, and must not spoil the status that it has.
    """
    comment = event.get("comment")
    if comment and not (event["action"] == "created" and "pull_request" in event["issue"]):
        raise Declined("this is not a new comment on a pull request.")
    if comment and not is_command(comment["body"]):
        raise Declined(f"the comment does not start with {NAME}.")
    role = _role(github, comment["user"] if comment else event["sender"])
    if comment and role == "reader":
        _react(github, comment, "-1")
        raise Declined("only people with write access can start a run.")
    number = (event["issue"] if comment else event["pull_request"])["number"]
    pull = github.call("GET", f"pulls/{number}")
    head = pull["head"]["sha"]
    if not comment and event["pull_request"]["head"]["sha"] != head:
        raise Declined("the head has moved on, and the newer push has a run of its own.")
    try:
        command = parse(comment["body"]) if comment else Command()
        if not command.is_for(project):
            raise Declined(f"the comment is for the project {command.project}.")
        _check(pull, command, role, allow_forks)
    except BadInput as error:
        _react(github, comment, "confused")
        with tolerated():
            show_notice(github, number, f"**Not run:** {prose(str(error))}", head=head, project=project)
        raise Declined(str(error)) from None
    # The pull request's own `base.sha` stays behind when the branch moves.
    branch = pull["base"]["ref"]
    base = github.call("GET", f"git/ref/heads/{quote(branch)}")["object"]["sha"]
    accepted_by = (
        comment["user"]["login"] if command.accept else _accepted_by(github, number, project, command.tier, head)
    )
    return Request(
        number=number,
        project=project,
        tier=command.tier,
        dataset=command.dataset,
        head=head,
        base=base,
        start=github.call("GET", f"compare/{base}...{head}?per_page=1")["merge_base_commit"]["sha"],
        base_branch=branch,
        into_default=branch == pull["base"]["repo"]["default_branch"],
        accepted_by=accepted_by,
        may_skip=not comment,
        run_url=run_url,
    )


def acknowledge(github: GitHub, event: Json, request: Request) -> None:
    github.set_status(request.head, request.context, "pending", "Running.", request.run_url)
    _react(github, event.get("comment"), "eyes")
    lines = [f"## ⏳ {code(request.context)}: running", "", f"Commit {request.head}. [Workflow run]({request.run_url})"]
    with tolerated():
        show_section(github, request, lines, head=request.head)


@contextmanager
def tolerated() -> Iterator[None]:
    """For what is only a courtesy. The status must be set even where a comment cannot be, as in a locked thread."""
    try:
        yield
    except ApiError as error:
        print(f"::warning::{error}", file=sys.stderr)


def _check(pull: Json, command: Command, role: Role, allow_forks: bool) -> None:
    head, named = pull["head"]["sha"], {command.accept, command.sha} - {None}
    if pull["state"] != "open":
        raise BadInput("this pull request is closed. Reopen it first.")
    if named - {head}:
        raise BadInput(f"the head is now {head}, not the commit that you named. Read what changed, and name that one.")
    # The repository is null once a fork is deleted.
    if (pull["head"]["repo"] or {}).get("id") != pull["base"]["repo"]["id"]:
        if not allow_forks:
            raise BadInput(
                "this pull request comes from a fork, whose code would run with the repository's secrets. Someone "
                "with write access can push its commits to a branch here, and open a pull request from that."
            )
        if not named:
            raise BadInput(
                f"this pull request comes from a fork. Someone with write access can read its code and then comment: "
                f"{NAME} --sha {head}"
            )
    if role == "reader":
        raise BadInput(f"only people with write access can start a run. One of them can comment {NAME}")
    if command.accept and role != "maintainer":
        raise BadInput("--accept needs the maintain or admin role. Ask someone who has it.")


def _role(github: GitHub, user: Json) -> Role:
    return github.role(user["login"]) if user and user["type"] == "User" else "reader"


def _accepted_by(github: GitHub, number: int, project: str | None, tier: str, head: str) -> str | None:
    """An acceptance stands as long as its comment does. An edited one is void: any writer can edit another's words."""
    for comment in github.listed(f"issues/{number}/comments"):
        if is_command(comment["body"]) and comment["updated_at"] == comment["created_at"]:
            with suppress(BadInput):
                said = parse(comment["body"])
                is_this_one = said.is_for(project) and (said.accept, said.tier) == (head, tier)
                if is_this_one and _role(github, comment["user"]) == "maintainer":
                    return str(comment["user"]["login"])
    return None


def _react(github: GitHub, comment: Json, content: str) -> None:
    if comment:
        with tolerated():
            github.call("POST", f"issues/comments/{comment['id']}/reactions", {"content": content})
