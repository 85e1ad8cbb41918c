"""Azure, Bedrock and Vertex through the SDKs' own clients. Every credential here is made up, and none is looked for."""

import base64
import json
import os
import struct
import time
import zlib

import pytest
from helpers.asking import ask
from helpers.model_server import Answer, ModelServer
from helpers.model_streams import events_of

from eval_assets.errors import BadInput, Unreached
from eval_assets.llm import ModelSpec

KEY = "made-up-0123456789"
BEDROCK = {"model": "us.anthropic.claude-haiku-5-5", "region": "us-east-1"}
VERTEX = {"model": "claude-haiku-5-5", "region": "us-east5", "project": "shop"}


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "CLOUD_ML_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")


@pytest.mark.parametrize(
    ("ending", "api", "address", "header"),
    [
        ("/", None, "/openai/v1/chat/completions?", "Authorization"),
        ("/openai/v1/", "responses", "/openai/v1/responses?", "Authorization"),
        (
            "?api-version=2024-10-21",
            None,
            "/openai/deployments/mine/chat/completions?api-version=2024-10-21",
            "api-key",
        ),
        ("?api-version=2025-04-01-preview", "responses", "/openai/responses?api-version=2025-04-01-preview", "api-key"),
    ],
)
@pytest.mark.parametrize("variable", ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"])
def test_azure(monkeypatch, variable, ending, api, address, header):
    monkeypatch.setenv(variable, KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", "private")
    with ModelServer("hi") as server:
        assert ask(server, "azure", {"model": "mine", "base_url": server.url + ending, "api": api}).text == "hi"
    (request,) = server.requests
    assert f"{request.path}?{request.query}" == address
    assert request.headers[header if variable.endswith("KEY") else "Authorization"].removeprefix("Bearer ") == KEY
    assert "private" not in request.headers.values()


def test_entra_tokens_come_from_azure_identity(monkeypatch):
    from azure import identity
    from azure.core.credentials import AccessToken

    class FixedCredential:
        def get_token(self, scope, **_):
            return AccessToken(f"{KEY}-for-{scope}", int(time.time()) + 3600)

    monkeypatch.setattr(identity, "DefaultAzureCredential", FixedCredential)
    monkeypatch.setenv("AZURE_CLIENT_ID", "made-up")
    with ModelServer() as server:
        ask(server, "azure")
    sent = server.requests[0].headers["Authorization"]
    assert sent == f"Bearer {KEY}-for-https://cognitiveservices.azure.com/.default"


def test_bedrock_gets_a_signature_that_fits_the_request_as_it_arrived(monkeypatch):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIAMADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEY)
    with ModelServer("hi") as server:
        assert ask(server, "bedrock", BEDROCK).text == "hi"
    (request,) = server.requests
    assert request.path == "/model/us.anthropic.claude-haiku-5-5/invoke"
    assert request.body.keys() & {"anthropic_version", "model"} == {"anthropic_version"}
    fields = dict(part.split("=") for part in request.headers["Authorization"].replace(",", "").split()[1:])
    signed = {name: request.headers[name] for name in fields["SignedHeaders"].split(";")}
    again = AWSRequest("POST", server.url + request.path, signed, request.raw)
    again.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials("AKIAMADEUP", KEY), "bedrock", "us-east-1")
    assert signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again) == fields["Signature"]


def frame(payload, **headers):
    """One message of Amazon's event stream encoding."""
    named = ((f":{name.replace('_', '-')}".encode(), value.encode()) for name, value in headers.items())
    head = b"".join(bytes([len(name)]) + name + struct.pack("!BH", 7, len(value)) + value for name, value in named)
    body = json.dumps(payload).encode()
    message = struct.pack("!II", len(head) + len(body) + 16, len(head))
    message += struct.pack("!I", zlib.crc32(message)) + head + body
    return message + struct.pack("!I", zlib.crc32(message))


def test_bedrock_streams_in_binary_frames(monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    events = events_of("messages", {"content": [{"type": "text", "text": "It is Paris"}], "stop_reason": "end_turn"})
    frames = [
        frame({"bytes": base64.b64encode(json.dumps(each).encode()).decode()}, message_type="event") for each in events
    ]
    throttled = frame({"message": "Too many"}, message_type="exception", exception_type="throttlingException")
    streams = [[frames[0], throttled], frames, [frames[0][:-1] + b"?"]]
    headers = {"Content-Type": "application/vnd.amazon.eventstream"}
    with ModelServer([Answer(stream=each, headers=headers) for each in streams]) as server:
        reply = ask(server, "bedrock", BEDROCK | {"stream": True})
        with pytest.raises(Unreached, match="a malformed stream: a frame is damaged"):
            ask(server, "bedrock", BEDROCK | {"stream": True}, {"retries": 0})
    assert (reply.text, reply.first_token > 0) == ("It is Paris", True)
    assert server.requests[0].path.endswith("/invoke-with-response-stream")
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(("stream", "method"), [(False, "rawPredict"), (True, "streamRawPredict")])
def test_vertex(monkeypatch, stream, method):
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", KEY)
    with ModelServer("hi") as server:
        assert ask(server, "vertex", VERTEX | {"stream": stream}).text == "hi"
    (request,) = server.requests
    assert request.path == f"/v1/projects/shop/locations/us-east5/publishers/anthropic/models/claude-haiku-5-5:{method}"
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    assert request.body.keys() & {"anthropic_version", "model"} == {"anthropic_version"}


def test_a_login_that_fails_is_the_configs_fault(monkeypatch, tmp_path):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    with ModelServer() as server, pytest.raises(BadInput, match=r"cannot sign in.*was not found"):
        ask(server, "vertex", VERTEX)
    assert not server.requests


@pytest.mark.parametrize(
    ("provider", "url", "is_trusted"),
    [
        ("azure", "https://shop.openai.azure.com", True),
        ("azure", "https://shop.openai.azure.com.example.com", False),
        ("bedrock", "https://vpce-1.bedrock-runtime.us-east-1.vpce.amazonaws.com", True),
        ("bedrock", "https://someone.execute-api.us-east-1.amazonaws.com", False),
        ("vertex", "https://us-east5-aiplatform.googleapis.com", True),
        ("vertex", "http://127.0.0.1:1", False),
    ],
)
def test_a_login_goes_only_to_the_clouds_own_hosts(provider, url, is_trusted):
    assert ModelSpec(provider=provider, model="m", base_url=url).uses_login is is_trusted


@pytest.mark.parametrize(("provider", "lacks"), [("azure", "endpoint"), ("bedrock", "region"), ("vertex", "project")])
def test_a_missing_setting_is_named(provider, lacks):
    with pytest.raises(BadInput, match=f"needs an? {lacks}"):
        ModelSpec(provider=provider, model="m").check()


@pytest.mark.parametrize(("provider", "options"), [("bedrock", BEDROCK), ("vertex", VERTEX)])
def test_a_clouds_model_has_a_price_and_is_known_as_the_same_model(provider, options):
    model = ModelSpec(provider=provider, **options)
    assert (model.has_price(), model.same_model(ModelSpec(provider="anthropic", model="claude-haiku-5-5"))) == (
        True,
        True,
    )
