"""A loopback server for one repository, which answers as GitHub's REST API is documented to."""

import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPOSITORY = "acme/agent"
REPOSITORY_ID = 1
TOKEN = "ghs_made_up_for_the_tests"
BOT = "github-actions[bot]"
NUMBER = 7
HEAD, BASE = "a" * 40, "b" * 40

_PERMISSIONS = {"admin": "admin", "maintain": "write", "write": "write", "triage": "read", "read": "read"}
_REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes")


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


@dataclass
class Failure:
    """Answers the next `times` requests that match. With `after`, the request takes effect first."""

    pattern: str
    status: int | None
    """None drops the connection."""
    times: int = 1
    headers: dict = field(default_factory=dict)
    message: str = "Server Error"
    after: bool = False


class GitHubServer:
    def __init__(self):
        self.roles = {"admin": "admin", "maintainer": "maintain", "writer": "write", "triager": "triage"}
        repository = {"id": REPOSITORY_ID, "full_name": REPOSITORY, "default_branch": "main"}
        self.pull = {
            "number": NUMBER,
            "state": "open",
            "head": {"sha": HEAD, "ref": "topic", "repo": dict(repository)},
            "base": {"sha": "0" * 40, "ref": "main", "repo": repository},
        }
        self.branches = {"main": BASE}
        self.merge_base = BASE
        self.comments, self.statuses, self.reactions, self.requests, self.failures = [], [], [], [], []
        self._ids = itertools.count(100)
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.github = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/api/v3"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def fail(self, pattern, status, **options):
        self.failures.append(Failure(pattern, status, **options))

    def comment(self, login, body):
        """Add a comment, and give the issue_comment event for it."""
        time = "2026-01-01T00:00:00Z"
        comment = {"id": next(self._ids), "user": user(login), "body": body, "created_at": time, "updated_at": time}
        self.comments.append(comment)
        issue = {"number": NUMBER, "pull_request": {}}
        return {"action": "created", "issue": issue, "comment": comment, "sender": user(login)}

    def push(self, login, sha=HEAD):
        """Move the head, and give the pull_request_target event for it."""
        self.pull["head"]["sha"] = sha
        return {"action": "synchronize", "pull_request": json.loads(json.dumps(self.pull)), "sender": user(login)}

    def states(self, sha=HEAD):
        """The newest state of each context."""
        return {each["context"]: each["state"] for each in self.statuses if each["sha"] == sha}

    @property
    def report(self):
        """The text of the bot's comment, of which there must be one."""
        [comment] = [each for each in self.comments if each["user"]["login"] == BOT]
        return comment["body"]

    def answer(self, method, path, query, body):
        path = re.sub(f"^/api/v3/(repos/{REPOSITORY}|repositories/{REPOSITORY_ID})/", "", path)
        comments = {str(each["id"]): each for each in self.comments}
        if len((body or {}).get("body", "")) > 65_536:
            return _invalid("body is too long (maximum is 65536 characters)")
        match method, *path.split("/"):
            case "GET", "collaborators", login, "permission" if login != "nobody":
                role = self.roles.get(login, "read")
                return 200, {"permission": _PERMISSIONS[role], "role_name": role, "user": user(login)}, {}
            case "GET", "pulls", number if number == str(NUMBER):
                return 200, self.pull, {}
            case "GET", "git", "ref", "heads", *name if "/".join(name) in self.branches:
                return 200, {"object": {"type": "commit", "sha": self.branches["/".join(name)]}}, {}
            case "GET", "compare", _:
                return 200, {"merge_base_commit": {"sha": self.merge_base}}, {}
            case "GET", "issues", number, "comments" if number == str(NUMBER):
                return self._page(path, query, self.comments)
            case "POST", "issues", number, "comments" if number == str(NUMBER):
                return 201, self.comment(BOT, body["body"])["comment"], {}
            case "PATCH", "issues", "comments", id if id in comments:
                comments[id].update(body=body["body"], updated_at="2026-01-02T00:00:00Z")
                return 200, comments[id], {}
            case "DELETE", "issues", "comments", id if id in comments:
                self.comments.remove(comments[id])
                return 204, None, {}
            case "POST", "issues", "comments", id, "reactions" if id in comments and body["content"] in _REACTIONS:
                self.reactions.append(body["content"])
                return 201, body, {}
            case "GET", "commits", sha, "statuses":
                return self._page(path, query, [each for each in reversed(self.statuses) if each["sha"] == sha])
            case "POST", "statuses", sha:
                if body["state"] not in ("error", "failure", "pending", "success"):
                    return _invalid("state is not included in the list")
                if len(body.get("description", "")) > 140:
                    return _invalid("description is too long (maximum is 140 characters)")
                self.statuses.append({"target_url": None, **body, "sha": sha})
                return 201, self.statuses[-1], {}
        return 404, {"message": "Not Found"}, {}

    def _page(self, path, query, items):
        size, page = min(int(query.get("per_page", [30])[0]), 100), int(query.get("page", [1])[0])
        last = max(-(-len(items) // size), 1)
        pages = ({"prev": page - 1} if page > 1 else {}) | ({"next": page + 1, "last": last} if page < last else {})
        address = f"{self.url}/repositories/{REPOSITORY_ID}/{path}?per_page={size}"
        link = ", ".join(f'<{address}&page={number}>; rel="{name}"' for name, number in pages.items())
        return 200, items[(page - 1) * size : page * size], {"link": link} if link else {}


def _invalid(message):
    return 422, {"message": "Validation Failed", "errors": [{"message": message}]}, {}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        github, address = self.server.github, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "null")
        line = f"{self.command} {address.path}"
        github.requests.append(line)
        failure = next((each for each in github.failures if each.times and re.search(each.pattern, line)), None)
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            reply = 401, {"message": "Bad credentials"}, {}
        elif not failure or failure.after:
            reply = github.answer(self.command, unquote(address.path), parse_qs(address.query), body)
        if failure:
            failure.times -= 1
            reply = failure.status, {"message": failure.message}, failure.headers
        status, document, headers = reply
        if status is None:
            return
        content = b"" if document is None else json.dumps(document).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass
