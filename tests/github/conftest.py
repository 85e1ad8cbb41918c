import pytest
from helpers.bot import Bot
from helpers.github_server import REPOSITORY, TOKEN, GitHubServer

from eval_assets.github.client import GitHub


@pytest.fixture
def server():
    with GitHubServer() as running:
        yield running


@pytest.fixture
def waits():
    return []


@pytest.fixture
def github(server, waits):
    return GitHub(api_url=server.url, repository=REPOSITORY, token=TOKEN, sleep=waits.append)


@pytest.fixture
def bot(server, project, tmp_path, monkeypatch):
    return Bot(server, project, tmp_path, monkeypatch)
