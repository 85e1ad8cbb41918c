import asyncio
import os

import pytest
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput
from eval_assets.llm import Transient
from eval_assets.llm.connections import Connections
from eval_assets.llm.proxies import proxy_for


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("", "http://model.invalid", False),
        ("", "http://localhost:8000", True),
        ("localhost, *", "http://model.invalid", True),
        ("http://model.invalid/", "http://me:pw@model.invalid/v1", True),
        ("*.invalid", "https://model.invalid", True),
        ("del.invalid", "https://model.invalid", False),
        ("model.invalid:8000", "http://model.invalid:8000", True),
        ("model.invalid:8000", "http://model.invalid:9000", False),
        ("192.0.2.0/24", "http://192.0.2.7:8000", True),
        ("192.0.2.0/24", "http://198.51.100.7", False),
    ],
)
def test_which_hosts_are_called_directly(no_proxy, url, direct, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(url) == (None if direct else "http://proxy.invalid:3128")


@pytest.mark.parametrize(
    "proxy", ["socks5://me:SECRET@proxy.invalid", "http://me:SECRET/x@proxy.invalid", "me:12/SECRET@proxy.invalid"]
)
def test_a_proxy_that_cannot_be_used_is_refused_and_not_quoted(proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy)
    with pytest.raises(BadInput, match="HTTPS_PROXY") as raised:
        proxy_for("https://model.invalid")
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize("login", ["SECRET:", "SECRET", "me:SECRET"])
def test_a_proxys_login_is_sent_and_in_no_error(login, monkeypatch):
    async def call(url):
        connections = Connections(url)
        try:
            await connections.send("GET", url, {}, None)
        finally:
            await connections.close()

    with ModelServer(Answer(status=407)) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", f"//{login}@"))
        with pytest.raises(Transient, match="407") as raised:
            asyncio.run(call("https://model.invalid"))
    assert proxy.requests[0].headers["Proxy-Authorization"].startswith("Basic ")
    assert "SECRET" not in str(raised.value)
