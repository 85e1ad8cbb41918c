"""Where this copy was installed from, as a pinned URL that installs it again.

The project is on no package index, where anyone could take its name, so the name alone is never installed.
"""

import hashlib
import json
import re
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from eval_assets.model import Json
from eval_assets.support.git import commit_of, git


def origin() -> str | None:
    """None if the installer left no record. A checkout's own egg-info, which has none, may come first on the path."""
    records = (each.read_text("direct_url.json") for each in distributions(name="eval-assets"))
    return next((pinned(json.loads(record)) for record in records if record), None)


def pinned(record: dict[str, Json]) -> str:
    """From the installer's direct_url.json (PEP 610)."""
    url, inside = _without_login(record["url"]), record.get("subdirectory")
    path = Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else None
    if vcs := record.get("vcs_info"):
        return _with_fragment(f"{vcs['vcs']}+{url}@{vcs['commit_id']}", subdirectory=inside)
    if "archive_info" in record:
        sha256 = record["archive_info"].get("hashes", {}).get("sha256")
        if not sha256 and path and path.is_file():  # uv records no hash for a local file
            sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
        return _with_fragment(url, sha256=sha256, subdirectory=inside)
    return (path and _checkout(path / (inside or ""))) or _with_fragment(url, subdirectory=inside)


def _checkout(folder: Path) -> str | None:
    """The folder's commit: at its origin if that has it, which other machines can reach, else in the folder."""
    commit, top = commit_of(folder, "HEAD"), git(folder, "rev-parse", "--show-toplevel")
    if not commit or not top or git(folder, "cat-file", "-e", "HEAD:./pyproject.toml") is None:
        return None
    pushed = git(folder, "for-each-ref", "--contains", commit, "--count=1", "refs/remotes/origin")
    remote = (pushed and git(folder, "config", "remote.origin.url")) or top
    if "://" not in remote:
        scp = re.fullmatch(r"([^/:]+):/?(.*)", remote)
        remote = f"ssh://{scp[1]}/{scp[2]}" if scp else (Path(top) / remote).resolve().as_uri()
    inside = (git(folder, "rev-parse", "--show-prefix") or "").rstrip("/")
    return _with_fragment(f"git+{_without_login(remote)}@{commit}", subdirectory=inside)


def _without_login(url: str) -> str:
    """eval.sh gets committed. Over HTTP even a bare user name may be a token; over SSH it is needed."""
    return re.sub(r"^(\w+)://([^/:@]*)[^/]*@", lambda m: f"ssh://{m[2]}@" if m[1] == "ssh" else f"{m[1]}://", url)


def _with_fragment(url: str, **parts: str | None) -> str:
    fragment = "&".join(f"{key}={quote(value)}" for key, value in parts.items() if value)
    return f"{url}#{fragment}" if fragment else url
