"""The part of GitHub's REST API that the bot uses, with paging and bounded retries."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from email.message import Message
from http.client import HTTPException
from typing import Literal, TypeAlias
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from eval_assets.errors import BadInput, describe
from eval_assets.model import Json
from eval_assets.support.wording import clipped, one_line

State: TypeAlias = Literal["pending", "success", "failure", "error"]
Role: TypeAlias = Literal["maintainer", "writer", "reader"]

ATTEMPTS = 4
_LONGEST_WAIT = 90
_MAX_PAGES = 100
_DESCRIPTION = 140


class ApiError(Exception):
    """GitHub refused a request or stayed down. `wait` is the seconds until another try; None if none can help."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.status, self.wait = status, wait


def variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise BadInput(f"{name} is not set. The bot's commands are steps of the workflows in .github/workflows.")
    return value


@dataclass(frozen=True, kw_only=True)
class GitHub:
    """One repository. Paths are from its own address, such as `pulls/7`."""

    api_url: str
    repository: str
    token: str = field(repr=False)
    sleep: Callable[[float], None] = time.sleep

    @staticmethod
    def from_environment() -> "GitHub":
        return GitHub(
            api_url=variable("GITHUB_API_URL").rstrip("/"),
            repository=variable("GITHUB_REPOSITORY"),
            token=variable("GITHUB_TOKEN"),
        )

    def call(self, method: str, path: str, body: Json = None, *, attempts: int = ATTEMPTS) -> Json:
        return self._retried(method, self._url(path), body, attempts)[0]

    def listed(self, path: str) -> Iterator[Json]:
        """The items of every page."""
        url = self._url(f"{path}?per_page=100")
        for _ in range(_MAX_PAGES):
            items, headers = self._retried("GET", url, None, ATTEMPTS)
            yield from items
            if not (link := re.search(r'<([^>]+)>;\s*rel="next"', headers.get("Link", ""))):
                return
            if not (url := link[1]).startswith(f"{self.api_url}/"):
                raise ApiError(f"the next page of {path} is not at {self.api_url}")
        raise ApiError(f"{path} has over {_MAX_PAGES} pages")

    def role(self, login: str) -> Role:
        """GitHub's `permission` calls a maintainer a writer, so the role's own name is read too."""
        try:
            found = self.call("GET", f"collaborators/{quote(login, safe='')}/permission")
        except ApiError as error:
            if error.status == 404:
                return "reader"
            raise
        if found["permission"] == "admin" or found.get("role_name") == "maintain":
            return "maintainer"
        return "writer" if found["permission"] == "write" else "reader"

    def set_status(self, sha: str, context: str, state: State, description: str, url: str) -> None:
        plain = one_line(description).encode("ascii", "replace").decode()
        status = {"state": state, "context": context, "description": clipped(plain, _DESCRIPTION), "target_url": url}
        self.call("POST", f"statuses/{sha}", status)

    def _url(self, path: str) -> str:
        return f"{self.api_url}/repos/{self.repository}/{path}"

    def _retried(self, method: str, url: str, body: Json, attempts: int) -> tuple[Json, Message]:
        for attempt in range(attempts - 1):
            try:
                return self._send(method, url, body, backoff=2**attempt)
            except ApiError as error:
                if error.wait is None:
                    raise
                self.sleep(error.wait)
        return self._send(method, url, body, backoff=2 ** (attempts - 1))

    def _send(self, method: str, url: str, body: Json, backoff: float) -> tuple[Json, Message]:
        headers = {
            "Accept": "application/vnd.github+json",
            "Content-Type": "application/json",
            "User-Agent": "eval-assets",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        request = Request(url, None if body is None else json.dumps(body).encode(), headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        what = f"{method} {url.removeprefix(self.api_url)}"
        try:
            with urlopen(request, timeout=20) as response:
                return None if response.status == 204 else json.load(response), response.headers
        except HTTPError as error:
            with error:
                said = clipped(one_line(error.read(2000).decode(errors="replace")), 300)
            wait = _wait(error.code, error.headers, said, backoff)
            bounded = wait if wait is not None and wait <= _LONGEST_WAIT else None
            raise ApiError(f"GitHub answered {error.code} to {what}: {said}", error.code, bounded) from None
        except (OSError, HTTPException, ValueError) as error:
            raise ApiError(f"GitHub gave no answer to {what}: {describe(error)}", wait=backoff) from None


def _wait(status: int, headers: Message, said: str, backoff: float) -> float | None:
    """A rate limit is a 403 or a 429, and GitHub asks for a minute's rest where its headers name no time."""
    if status not in (403, 429) and status < 500:
        return None
    if (after := headers.get("Retry-After", "")).isdecimal():
        return int(after)
    if headers.get("X-RateLimit-Remaining") == "0" and (reset := headers.get("X-RateLimit-Reset", "")).isdecimal():
        return max(int(reset) - time.time(), 1)
    if status >= 500:
        return backoff
    return 60 if status == 429 or "rate limit" in said.lower() else None
