"""Anthropic's models on Google's Vertex AI, with an access token or with Application Default Credentials."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from eval_assets.errors import BadInput
from eval_assets.llm.providers.anthropic import anthropic_options
from eval_assets.llm.providers.base import SdkProvider, require_extra

if TYPE_CHECKING:
    from eval_assets.llm.model_spec import ModelSpec

_SHARED_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
"""The hosts of the locations that span several regions."""


class VertexProvider(SdkProvider):
    apis = ("messages",)
    sdk = "anthropic"
    key_variable = "GOOGLE_OAUTH_ACCESS_TOKEN"
    url_variable = "ANTHROPIC_VERTEX_BASE_URL"
    own_hosts = r"([\w-]+-)?aiplatform\.(\w+\.rep\.)?googleapis\.com"
    login_variables = ("GOOGLE_APPLICATION_CREDENTIALS",)
    own_options = ("region", "project")
    seller = "google"

    def usual_url(self, model: ModelSpec) -> str:
        host = _SHARED_HOSTS.get(region := _region(model), f"{region}-aiplatform")
        return super().usual_url(model) or f"https://{host}.googleapis.com/v1"

    def normalize_url(self, url: str) -> str:
        parts = urlsplit(url)
        return parts._replace(path=parts.path.rstrip("/") or "/v1").geturl()

    def check(self, model: ModelSpec) -> None:
        if not _project(model):
            raise BadInput(f"{model.model} at vertex needs a project. Set `project` or ANTHROPIC_VERTEX_PROJECT_ID.")

    def check_login(self, model: ModelSpec) -> None:
        require_extra(model, "google.auth", f"to sign in, since {self.key_variable} is not set")

    def address(self, model: ModelSpec, path: str) -> str:
        return path

    def sdk_client(self, model: ModelSpec, http_client: Any) -> Any:
        import anthropic

        options = anthropic_options(model)
        token = options.pop("api_key")
        return anthropic.AsyncAnthropicVertex(
            **options,
            access_token=None if model.uses_login else token,
            region=_region(model),
            project_id=_project(model),
            http_client=http_client,
        )


def _region(model: ModelSpec) -> str:
    return model.region or os.environ.get("CLOUD_ML_REGION") or "global"


def _project(model: ModelSpec) -> str:
    return model.project or os.environ.get("ANTHROPIC_VERTEX_PROJECT_ID") or os.environ.get("GOOGLE_CLOUD_PROJECT", "")
