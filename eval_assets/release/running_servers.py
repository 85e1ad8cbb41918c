"""Finds an MCP server of the repository that was already running, and so may run the code of an earlier commit."""

from pathlib import Path

from eval_assets.llm.addresses import display_url, is_loopback
from eval_assets.support.git import git
from eval_assets.targets import Target

_IMPORTS_A_SERVER = r"^(from|import) (mcp\.server|fastmcp)|@modelcontextprotocol/(sdk/)?server"
_CODE_BUT_TESTS = ("*.py", "*.ts", "*.js", "*.mjs", ":(exclude,glob)**/test*/**", ":(exclude,glob)**/test_*")


def why_server_may_be_stale(target: Target) -> str | None:
    """A reason if tools came from a `url` on this machine, and the repository has a server that no `command` starts."""
    servers = target.environment.servers if target.environment else []
    url = next((each.url for each in servers if each.url and is_loopback(each.url)), None)
    if not url or not (top := git(target.root, "rev-parse", "--show-toplevel")):
        return None
    started = {path.resolve() for each in servers for path in each.named_files()}
    defined = (git(Path(top), "grep", "-lzE", _IMPORTS_A_SERVER, "--", *_CODE_BUT_TESTS) or "").split("\0")
    if file := next((each for each in defined if each and Path(top, each).resolve() not in started), None):
        return (
            f"the MCP server at {display_url(url)} was already running, so nothing shows that it runs this commit's "
            f"{file}. Have the run start it, with `command` in place of `url`"
        )
    return None
