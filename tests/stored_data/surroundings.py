"""What the stored project needs around it, which must be the same when the fixtures are made and when they are read."""

import os
import re
import subprocess

NIGHT = "2026-03-08"


def commit_reproducibly(root):
    """Commit the project with a fixed author and time, so that the same files always give the same commit."""
    identity = {"NAME": "test", "EMAIL": "test@example.com", "DATE": "2026-03-01T12:00:00Z"}
    environment = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
    environment |= {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for arguments in (["init", "-b", "main"], ["add", "-A"], ["commit", "-m", "Add the project"]):
        subprocess.run(["git", *arguments], cwd=root, env=environment, check=True, capture_output=True)


def proxy_variables(server):
    """The environment variables that send every model call to this loopback server."""
    return {"HTTP_PROXY": server.url, "http_proxy": server.url, "NO_PROXY": "", "no_proxy": ""}


def answer_as_the_models(request):
    """The chat model routes by the first word. The judge passes any answer that says please."""
    if request.body["model"] == "chat-model":
        team = request.prompt.split()[0]
        return {"team": team, "reply": "Not my job." if team == "sales" else f"Please wait for {team}."}
    polite = re.search(r"<answer>\nPlease", request.prompt)
    return {"reasoning": "I looked for a please.", "verdict": "correct" if polite else "incorrect"}
