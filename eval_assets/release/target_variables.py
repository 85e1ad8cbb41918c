"""Recognises an environment variable that makes a Python target another system than the one in its commit."""

import os
import re
from contextlib import suppress
from pathlib import Path

from eval_assets.privacy.secret_values import is_name_of_secret
from eval_assets.privacy.secrets import env_file_values
from eval_assets.release.documentation import paths_in_code
from eval_assets.support.git import is_tracked
from eval_assets.support.used_code import prefixes_of_variables, variables_read
from eval_assets.support.usercode import files_opened_by
from eval_assets.support.wording import some
from eval_assets.targets import Target

CHANGES_A_SETTING = "changes a setting in the target's code"

_STUB = re.compile(r"(?:mock|stub+|fake|dummy|demo|canned)(?:s|e?d)?")
_MODEL = {"llm", "model", "ai", "agent", "gpt", "openai", "anthropic", "claude", "answers", "responses"}
_SWITCH = {"use", "enable", "enabled", "mode"}
_OFF = ("", "0", "false", "no", "off", "none")
_NAMES_AN_ENVIRONMENT = re.compile(r"(?:^|_)(?:ENV|ENVIRONMENT|STAGE)$", re.IGNORECASE)
_NAMES_A_MODEL_OR_PROMPT = re.compile(r"(?:^|_)(?:MODEL|PROMPT)(?:_(?:NAME|ID|VERSION|VARIANT))?$", re.IGNORECASE)
_ENV_FILE = re.compile(r"^\.env(?:\.|$)|\.env$")
_SERVICES = {"billing", "crm", "email", "mail", "payment", "payments", "sms", "stripe", "twilio"}
_FOR_DEVELOPMENT = ("dev", "development", "local", "test", "testing", "ci")
_UNKNOWN = "an unknown default"
_ON = ("1", "true", "yes", "on")
_OF_THE_MACHINE = re.compile(
    r"(?:^|_)(?:"
    # Where a service or a file is, and who may use it
    r"URL|URI|HOST(?:NAME)?|PORT|ADDR(?:ESS)?|SERVER|ENDPOINT|DSN|DIR|PATH|FILE|HOME|REGION|LOCATION|BUCKET|DB|DATABASE|"
    r"SCHEMA|PG[A-Z]+|PROJECT|NAMESPACE|ID|USER(?:NAME)?|PROFILE|PROXY|SSL|TLS|ENV|ENVIRONMENT|STAGE|"
    # How it runs, and what it records
    r"TIMEOUT|RETRY|RETRIES|WORKERS|THREADS|CONCURRENCY|POOL|CACHE|DEVICE|OFFLINE|LOG|LOGLEVEL|LOGGING|VERBOSE|TRACE|"
    r"TRACING|TELEMETRY|OTEL|SENTRY|CI|GITHUB|EVALS?|GIT|COMMIT|SHA|BUILD|RELEASE|(?:APP|SERVICE)_VERSION|"
    # Side effects that an evaluation suppresses
    r"DRY|SANDBOX|MOCK|STUB|FAKE|SUPPRESS|SEND|NOTIFY|NOTIFICATIONS|EMAILS?|SMS|READ_?ONLY|SIDE_EFFECTS"
    r")(?:_|$)",
    re.IGNORECASE,
)


def why_a_variable_replaces_it(target: Target) -> str | None:
    """A reason that names the variable. Ask once the target is imported, since it may load a `.env` file."""
    for name, value, defaults in _variables_of(target):
        if _switches_to_a_stub(name, value):
            return f"the variable {name} puts a stub in place of the target's model. Unset it, also in `.env`"
        if _switches_to_development(name, value) and value not in defaults:
            return f"the variable {name} sets the target up for development, and not as it is released. Unset it"
        usual = defaults or _files_like(value, target)
        if value and usual and all(_replaces(name, value, default, target.root.resolve()) for default in usual):
            return (
                f"the variable {name} replaces the model, prompt or file that the target's code names. Unset it, also "
                "in `.env`, or commit its value as the default"
            )
    return None


def why_a_setting_differs(target: Target) -> str | None:
    """A reason that names the variables which change other settings. It has the words `CHANGES_A_SETTING`."""
    changed = [name for name, value, defaults in _variables_of(target) if _changes_a_setting(name, value, defaults)]
    if not changed:
        return None
    others = f" (as {'do' if changed[2:] else 'does'} {some(changed[1:])})" if changed[1:] else ""
    return (
        f"the variable {changed[0]} {CHANGES_A_SETTING}{others}, so the commit alone may answer differently. Unset "
        "it, also in `.env`, or commit its value as the default"
    )


def _variables_of(target: Target) -> list[tuple[str, str, set[str]]]:
    """The name, value and defaults of each variable that a Python target reads.

    A committed file such as `.env.shared` gives defaults too. If the code puts a name together, as in `"RATE_" + key`,
    each variable with that prefix has an unknown default.
    """
    if not (python := target.python):
        return []
    committed, local = _in_env_files(target)
    values = local | dict(os.environ)
    found = variables_read(python.function, python.root, shared=())
    for name, default in committed.items():
        found.setdefault(name, set()).add(default)
    prefixes = tuple(prefixes_of_variables(python.function, python.root))
    found = {name: {_UNKNOWN} for name in values if name.startswith(prefixes)} | found
    return [(name, values.get(name, ""), defaults) for name, defaults in sorted(found.items())]


def _in_env_files(target: Target) -> tuple[dict[str, str], dict[str, str]]:
    """The variables in such files that the target has opened: those that git has, and the others.

    The target may use them without changing its environment.
    """
    committed: dict[str, str] = {}
    local: dict[str, str] = {}
    for path in sorted(files_opened_by(target.functions(), target.root)):
        if _ENV_FILE.search(path.name):
            variables = committed if is_tracked(path.resolve().parent, path) else local
            variables.update((name.upper(), value) for name, value in env_file_values(path).items())
    return committed, local


def _changes_a_setting(name: str, value: str, defaults: set[str]) -> bool:
    """Such as `PRICE_YEAR=2025` where the code's default is 2024, or a switch such as `NEW_PRICES=1`.

    Any other variable that has no default is one that every deployment must set.
    """
    if not value or "/" in value or _OF_THE_MACHINE.search(name) or is_name_of_secret(name):
        return False
    given = {_meaning(each) for each in defaults if each}
    return _meaning(value) not in given if given else _meaning(value) == "on"


def _meaning(value: str) -> str:
    value = value.strip().lower()
    with suppress(ValueError):
        value = f"{float(value):.15g}"
    return "on" if value in _ON else "off" if value in _OFF else value


def _files_like(value: str, target: Target) -> set[str]:
    """If the value names a file in the project, those of its kind that the code names. One may be its default."""
    if not ((suffix := Path(value).suffix) and _file_inside(target.root.resolve(), value)):
        return set()
    named = {path.removeprefix("*/") for path in paths_in_code(target) if path.endswith(suffix)}
    return {path for path in named if _file_inside(target.root.resolve(), path)}


def _replaces(name: str, value: str, default: str, root: Path) -> bool:
    """An address or a key may differ between machines, but a model, a prompt and a committed file may not."""
    if not default or value == default:
        return False
    if file := _file_inside(root, default):
        return is_tracked(root, file) and (root / value).resolve() != file
    return _NAMES_A_MODEL_OR_PROMPT.search(name) is not None


def _file_inside(root: Path, text: str) -> Path | None:
    if not os.path.isfile(root / text):  # noqa: PTH113 (Path.is_file raises for a text that is too long for a name)
        return None
    return file if (file := (root / text).resolve()).is_relative_to(root) else None


def _switches_to_development(name: str, value: str) -> bool:
    """Such as `APP_ENV=test` or `DEBUG=1`. `staging` is chosen on purpose, to suppress side effects."""
    if name.upper() == "DEBUG":
        return value.strip().lower() not in _OFF
    return bool(_NAMES_AN_ENVIRONMENT.search(name)) and value.strip().lower() in _FOR_DEVELOPMENT


def _switches_to_a_stub(name: str, value: str) -> bool:
    """Such as `USE_MOCK_LLM=1` or `LLM_PROVIDER=fake`. A mock of something else, such as payments, is usual."""
    words, value = set(name.lower().split("_")), value.strip().lower()
    others = {word for word in words if not _STUB.fullmatch(word)}
    is_on = (others != words and value not in _OFF) or _STUB.fullmatch(value) is not None
    # In `SHOP_USE_STUB`, the first word is only the prefix of the system's own variables.
    has_a_prefix = _STUB.fullmatch(name.lower().rpartition("_use_")[2]) and others.isdisjoint(_SERVICES)
    return is_on and bool(others & _MODEL or others <= _SWITCH or has_a_prefix)
