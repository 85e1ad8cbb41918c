"""Turns promptfoo's prompts and providers into targets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from eval_assets.llm.addresses import holds_secret
from eval_assets.model import Json
from eval_assets.privacy.secret_values import is_name_of_secret, looks_like_key, secrets_among
from eval_assets.promptfoo import nunjucks
from eval_assets.promptfoo.suite import FILE, Suite, Unsupported, text_of
from eval_assets.support import yaml_text
from eval_assets.support.equality import listed

_COMPATIBLE = {
    "ollama": ("http://localhost:11434/v1", None),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "togetherai": ("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
    "google": ("https://generativelanguage.googleapis.com/v1beta/openai", "GOOGLE_API_KEY"),
}
"""The providers that speak OpenAI's protocol, each with its URL and the variable of its key."""

_MODEL_OPTIONS = {
    **{name: name for name in ("temperature", "top_p", "seed", "stop", "max_tokens")},
    **dict.fromkeys(("max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict"), "max_tokens"),
    "apiBaseUrl": "base_url",
    "apiKeyEnvar": "api_key_env",
}
_BODY_FIELDS = ("response_format", "reasoning_effort", "frequency_penalty", "presence_penalty", "top_k", "thinking")
_OF_NO_EFFECT = ("showThinking", "maxRetries", "timeout", "apiKeyRequired")
_NOT_CHAT = ("completion", "embedding", "embeddings", "assistant", "image", "realtime", "moderation", "agents", "live")
_ENVIRONMENT = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}|\$\{(\w+)\}")
_SECRET_NAME = re.compile(r"auth|key|token(?!s)|secret|cookie|password", re.IGNORECASE)
_REPLY_PATH = re.compile(r"json((?:\??\.\w+|\[\d+\])*);?")
_PROMPT_FILE = re.compile(r"[^\s{]+\.(?:txt|md|j2|json|ya?ml|csv|jsonl|[cm]?[jt]s|py)(?::\w+)?")

PREFIX, SUFFIX = "prompt_prefix", "prompt_suffix"
"""The parts of an input that hold a test's `options.prefix` and `options.suffix`."""


@dataclass(frozen=True)
class Prompt:
    """Nunjucks templates."""

    user: str
    system: str | None = None


def prompts_in(entry: Json, suite: Suite) -> Iterator[Prompt]:
    """The prompts that one entry of `prompts` stands for. Raises Unsupported."""
    if isinstance(entry, dict):
        if entry.get("config"):
            raise Unsupported("a prompt's own `config` is not carried over. Move it to the provider")
        entry = entry.get("raw") or entry.get("id")
    if not isinstance(entry, str):
        raise Unsupported("a prompt is neither a text nor a file")
    if not (entry.startswith((FILE, "exec:")) or _PROMPT_FILE.fullmatch(entry)):
        yield _prompt(entry)
        return
    for path in suite.files(entry):
        if path.suffix in (".csv", ".jsonl"):
            raise Unsupported(f"prompts in a {path.suffix} file are not carried over. Put each in a .txt file")
        text = text_of(path)
        if path.suffix in (".yaml", ".yml"):
            yield _chat(suite.content(path))
        else:
            parts = re.split(r"(?m)^---\s*$", text) if path.suffix == ".txt" else [text]
            yield from (_prompt(part.strip()) for part in parts if part.strip())


def _prompt(text: str) -> Prompt:
    if not re.match(r'\s*(?:\[\s*\{.*"role"|- role:)', text, re.DOTALL):
        return Prompt(text)
    try:
        return _chat(next(yaml_text.documents(text)))
    except yaml_text.YamlError:
        raise Unsupported("a template builds the list of messages. Make that list each case's `input`") from None


def _chat(messages: Json) -> Prompt:
    is_text = all(isinstance(each, dict) and isinstance(each.get("content"), str) for each in listed(messages))
    roles = [each.get("role") for each in listed(messages)] if is_text else []
    if roles not in (["user"], ["system", "user"]) or any(
        each["content"].startswith(FILE) for each in listed(messages)
    ):
        raise Unsupported(
            "only a system text and one user text are carried over. Make the list of messages each case's `input`"
        )
    return Prompt(listed(messages)[-1]["content"], messages[0]["content"] if len(roles) == 2 else None)


def provider_parts(written: Json) -> tuple[str, dict[str, Json]]:
    """The provider's id and its other keys, in any of the three ways to write it."""
    if not isinstance(written, dict):
        return str(written), {}
    if "id" not in written and len(written) == 1 and isinstance(inner := next(iter(written.values())), dict):
        return next(iter(written)), inner
    return str(written.get("id")), written


def target(provider: Json, prompt: Prompt) -> tuple[dict[str, Json], set[str]]:
    """The target, and the variables that it reads. Raises Unsupported."""
    name, settings = provider_parts(provider)
    if other := sorted(settings.keys() - {"id", "label", "config", "delay"}):
        raise Unsupported(f"the provider's `{other[0]}` is not carried over")
    variables = nunjucks.variables_in(prompt.user) | nunjucks.variables_in(prompt.system or "")
    user = nunjucks.over_input(prompt.user)
    if name in ("http", "https") or name.startswith(("http://", "https://")):
        if prompt.system:
            raise Unsupported("a prompt of several messages cannot be sent to an http target")
        return {"http": _http(name, _config(settings), user, variables)}, variables
    system = {"system": nunjucks.over_input(prompt.system)} if prompt.system else {}
    if not variables:
        raise Unsupported("the prompt uses no variable, so every case would send the same")
    return {"chat": model(provider) | system | {"prompt": user}}, variables


def model(provider: Json) -> dict[str, Json]:
    """The options of a chat model or a judge. A key that is written in the config is never copied."""
    name, settings = provider_parts(provider)
    vendor, _, rest = name.partition(":")
    api, _, after_api = rest.partition(":")
    if vendor not in ("openai", "anthropic", *_COMPATIBLE) or api in _NOT_CHAT or rest in ("", "chat", "messages"):
        raise Unsupported("no provider here does the same. Use `python`, `http`, or `chat` with a `base_url`")
    spec: dict[str, Json] = {
        "provider": "anthropic" if vendor == "anthropic" else "openai",
        "model": _with_variables(after_api if api in ("chat", "messages", "responses") else rest),
    }
    if vendor == "openai" and api == "responses":
        spec["api"] = "responses"
    if vendor in _COMPATIBLE:
        spec |= {key: each for key, each in zip(("base_url", "api_key_env"), _COMPATIBLE[vendor], strict=True) if each}
    if vendor == "openai" and re.match(r"gpt-[34]", spec["model"]):
        spec["temperature"] = 0  # promptfoo's default, where OpenAI's is 1
    for key, value in _config(settings).items():
        if key in _BODY_FIELDS or (vendor == "anthropic" and key in ("temperature", "top_p")):
            if FILE in str(value):
                raise Unsupported(f"the provider's `{key}` is in a file. Put it under the target's `options`")
            spec.setdefault("options", {})[key] = value
        elif key in _MODEL_OPTIONS:
            spec[_MODEL_OPTIONS[key]] = _with_variables(listed(value) if key == "stop" else value)
        elif key == "headers":
            spec["headers"] = _without_secrets(value)
        elif key == "apiKey":
            if variable := _ENVIRONMENT.fullmatch(str(value)):
                spec["api_key_env"] = variable[1] or variable[2]
        elif key not in _OF_NO_EFFECT:
            raise Unsupported(f"the provider's `config.{key}` is not carried over")
    _refuse_secret_in(str(spec.get("base_url", "")))
    return spec


def _refuse_secret_in(url: str) -> None:
    written = re.findall(r"[?&]([\w-]+)=([^$&][^&]*)", url)
    if re.search(r"//[^/$]*@", url) or any(
        _SECRET_NAME.search(name) or holds_secret(name, value) for name, value in written
    ):
        raise Unsupported("its URL holds a secret. Write the target with a ${VARIABLE} in that place")


def _config(settings: dict[str, Json]) -> dict[str, Json]:
    if not isinstance(config := settings.get("config") or {}, dict):
        raise Unsupported("the provider's `config` is not a mapping")
    return config


def _http(name: str, config: dict[str, Json], prompt: str, variables: set[str]) -> dict[str, Json]:
    """Adds the variables that the body reads to `variables`."""
    known = {"url", "method", "headers", "body", "transformResponse", "responseParser", *_OF_NO_EFFECT}
    if other := sorted(config.keys() - known):
        raise Unsupported(f"the provider's `config.{other[0]}` is not carried over")
    url, body = _with_variables(str(config.get("url", name))), config.get("body")
    if str(config.get("method", "POST")).upper() != "POST" or not isinstance(body, dict) or nunjucks.is_template(url):
        raise Unsupported("an http target POSTs a JSON object to one URL. For anything else, use a `python` target")
    _refuse_secret_in(url)
    path = _REPLY_PATH.fullmatch(str(config.get("transformResponse") or config.get("responseParser") or "json").strip())
    if not path:
        raise Unsupported("its `transformResponse` is code. Give the http target's `output` the path of the answer")

    def rewritten(value: Json) -> Json:
        if isinstance(value, dict):
            return {key: rewritten(part) for key, part in value.items()}
        if not isinstance(value, str) or (isinstance(value, Variable) and not nunjucks.is_template(value)):
            return list(map(rewritten, value)) if isinstance(value, list) else value
        variables.update(nunjucks.variables_in(value) - {"prompt"})
        parts = re.split(r"\{\{\s*prompt\s*\}\}", value)
        if any("prompt" in nunjucks.variables_in(part) for part in parts):
            raise Unsupported("its body changes the prompt with a filter. Write the http target's `body` yourself")
        return prompt.join(map(nunjucks.over_input, parts))

    headers = _without_secrets(config.get("headers") or {})
    headers = {key: value for key, value in headers.items() if key.lower() != "content-type"}
    if any(nunjucks.is_template(str(value)) for value in headers.values()):
        raise Unsupported("a header differs from test to test. Use a `python` target")
    spec = {"url": url, "headers": headers, "body": rewritten(_without_secrets(body))}
    return {key: value for key, value in spec.items() if value} | (
        {"output": ".".join(re.findall(r"\w+", path[1]))} if path[1] else {}
    )


class Variable(str):
    """A text whose `${NAME}` is meant as an environment variable, and so is not escaped."""


def _with_variables(value: Json) -> Json:
    if isinstance(value, str) and _ENVIRONMENT.search(value):
        return Variable(_ENVIRONMENT.sub(lambda found: f"${{{found[1] or found[2]}}}", value))
    return value


def _without_secrets(fields: Json) -> dict[str, Json]:
    """Headers or a body, with an environment variable in place of each secret that is written out."""
    if not isinstance(fields, dict):
        raise Unsupported("its `headers` are not a mapping")
    return {name: _without_secret(name, value) for name, value in fields.items()}


def _holds_a_secret(name: str, text: str) -> bool:
    """By its name, by its look, or as the password in a URL or a connection string."""
    is_named_so = _SECRET_NAME.search(name) or is_name_of_secret(name)
    return bool(is_named_so or looks_like_key(text) or any(secrets_among([(name, text)], ())))


def _without_secret(name: str, value: Json) -> Json:
    if isinstance(value, dict):
        return _without_secrets(value)
    if isinstance(value, list):
        return [_without_secret(name, each) for each in value]
    is_written_out = isinstance(value, str) and not re.search(r"\{\{|\$\{", value)
    if is_written_out and _holds_a_secret(name, value):
        variable = re.sub(r"\W", "_", name).upper()
        return Variable("${" + ("TARGET_PWD" if variable == "PWD" else variable) + "}")  # Every shell sets PWD.
    return _with_variables(value)
