"""Decides which values are secrets: by a variable's name, by where they stand in a URL, and by how they look."""

import json
import os
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

# These words mark a secret anywhere in a variable's name. The words in the next two patterns do so only at the end of
# the name: DB_PASS is a secret, but PASS_RATE is not.
_SECRET_WORD = re.compile(r"(?:^|_)(?:(?:API)?KEY|TOKEN|SECRET|(?:PG)?PASSWORD|PASSWD|AUTHORIZATION|COOKIE)(?:$|_)")
_KEY_AT_END = re.compile(
    r"(?:(?:^|_)(?:KEYS?|PAT|AUTH|JWT|BEARER|CREDS?|CREDENTIALS?|WEBHOOK(?:_URL)?)"
    r"|TOKENS?|SECRETS?|(?:API|ACCESS|ADMIN|APP|AUTH|MASTER|SECRET|PRIVATE)KEY)_?\d*$"
)
_PASSWORD_AT_END = re.compile(r"(?:(?:^|_)(?:(?:DB|PG|SSH)?PASS|PW)|_PWD|PASSWORD|PASSWD|PASSPHRASE|PASSCODE)_?\d*$")
_MAY_HOLD_KEYS = re.compile(r"(?:KEY|(?:^|_)(?:SK|HEADERS?))_?\d*$")
"""Such names also hold ordinary text, as HOTKEY and CSV_HEADER do, so only the parts that look random are hidden."""
_DEPLOYMENT_AT_END = re.compile(
    r"(?:_(?:PROD(?:UCTION)?|STAG(?:E|ING)|DEV|TEST|LIVE|QA|UAT|OLD|NEW|EU|UK|US|R[OW]|V\d))+$"
)
"""DB_PASS_PROD is named like DB_PASS."""
_RANDOM = re.compile(r"(?<![^\W_])(?=[^\W_]*\d)(?=[^\W_]*[a-zA-Z])[^\W_]{20,}")
_AFTER_SCHEME = re.compile(r"\b(Bearer|Basic) ([\w.~+/-]{12,}=*)")
_NAMES_A_FIELD = re.compile(r"(?:^|_)(?:SORT|PARTITION|ROUTING|FOREIGN|CACHE|GROUP|LOOKUP)_KEY$")
_LOGIN = re.compile(r"://([^\s/:@]*)(?::([^\s]+))?@")
_NAMES_A_LOGIN = re.compile(r"(?:^|_)(?:LOG[IO]N|SIGNIN|BASIC|USER|USERPASS|USERPWD|ACCOUNT)$")
_USER_AND_PASSWORD = re.compile(r"[^\s:/]+:(?!/)(?P<password>\S+)")
_SETTING = re.compile(r"""(?:^|[\s;?&])(?:password|pwd|\w*(?:key|token|secret)|sig)=('[^']+'|"[^"]+"|[^\s;&]+)""", re.I)
_HEADER = re.compile(r"(?:^|[,;\n])\s*([\w-]+) ?[:=] ?([^,;\n]+)")
_PART = re.compile(r"""[^\s,;:"'\\{}\[\]]{16,}""")
_AFTER_NAME = ("=", '="', "='", " = ", ": ", " is ", "': '", '": "', '":"')

_LONG = 12
"""A value shorter than this is a secret only if it is unlikely to be part of a right answer."""
_WELL_KNOWN = frozenset(
    "postgres postgresql password changeme localhost wordpress cassandra clickhouse minioadmin rabbitmq "  # noqa: SIM905
    "mariadb mongodb elastic airflow dagster grafana keycloak default example secret testing developer development "
    "production placeholder anything undefined disabled".split()
)
"""The default passwords of common software, and placeholders. They protect nothing, and right answers mention them."""


class SecretValue(NamedTuple):
    """A value to hide, under the name of the variable or the setting that holds it."""

    name: str
    value: str
    before: str = ""
    after: str = ""
    """Patterns for what must stand around the value."""


def secrets_among(variables: Iterable[tuple[str, str]], declared: Iterable[tuple[str, str]]) -> Iterator[SecretValue]:
    """The secrets in environment variables, and in values that the config has declared, each under its name."""
    for name, value in variables:
        words, value = _words(name), value.strip()
        if _NAMES_A_FIELD.search(words) and not _has_letter_and_digit(value):
            continue
        is_password, is_key = bool(_PASSWORD_AT_END.search(words)), bool(_KEY_AT_END.search(words))
        is_file = is_key and value.startswith("/") and os.access(value, os.F_OK)  # GOOGLE_APPLICATION_CREDENTIALS
        if (is_password or is_key) and not is_file:
            yield from _with_parts(name, value, is_password)
        elif _SECRET_WORD.search(words) and len(value) >= _LONG:
            yield from _with_parts(name, value, is_password=False)
        elif _MAY_HOLD_KEYS.search(words):
            yield from (SecretValue(name, part) for part in _RANDOM.findall(value))
        if login := _NAMES_A_LOGIN.search(words) and _USER_AND_PASSWORD.fullmatch(value):
            yield from _with_parts(name, login["password"], is_password=True)
        yield from _in_address(name, value)
        yield from _after_scheme(name, value)
        if fields := _fields(words, value):
            yield from (each._replace(name=name) for each in secrets_among(fields, ()))
    for name, value in declared:
        yield from _with_parts(name, value.strip(), bool(_PASSWORD_AT_END.search(_words(name))))
        yield from _after_scheme(name, value)


def named_texts(value: object, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text in JSON data, under its key. A text inside a key such as `credentials` goes under that one too."""
    if isinstance(value, dict):
        for key, each in value.items():
            for inner_name, text in named_texts(each, key):
                yield inner_name, text
                if is_name_of_secret(name) and not is_name_of_secret(inner_name) and _RANDOM.search(text):
                    yield name, text
    elif isinstance(value, list):
        for each in value:
            yield from named_texts(each, name)
    elif isinstance(value, str):
        yield name, value


def _fields(name: str, value: str) -> list[tuple[str, str]]:
    """The named parts of a variable that holds JSON, or headers such as `api-key=...,team=search`."""
    if value.startswith("{"):
        with suppress(ValueError, RecursionError):
            return list(named_texts(json.loads(value)))
    return _HEADER.findall(unquote(value)) if re.search(r"HEADERS?$", name) else []


def looks_like_key(value: str) -> bool:
    """Whether a header or a query parameter holds a key, whatever its name. A hash or a UUID has one letter case."""
    has_both_cases = any(part not in (part.lower(), part.upper()) for part in _RANDOM.findall(value))
    return has_both_cases or any(_after_scheme("", value))


def _after_scheme(name: str, value: str) -> Iterator[SecretValue]:
    """The token after `Bearer` or `Basic`, and the password that a Basic login encodes."""
    for scheme, token in _AFTER_SCHEME.findall(value):
        if _has_letter_and_digit(token) or re.search("[a-z][A-Z]", token):  # "Basic understanding" is prose
            yield SecretValue(name, token)
        if scheme == "Basic":
            with suppress(ValueError):
                user, _, password = b64decode(token, validate=True).decode().partition(":")
                yield from _with_parts(name, password or user, is_password=True)


def _words(name: str) -> str:
    """`dbPassword` and `db-password` as DB_PASSWORD. A field `pwd` is a password, unlike the shell's PWD."""
    if name in ("pwd", "Pwd"):
        return "PASSWORD"
    return _DEPLOYMENT_AT_END.sub("", re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).upper())


def _with_parts(name: str, value: str, is_password: bool) -> Iterator[SecretValue]:
    """The value, and each key inside it: after `Bearer`, in a list or a JSON object, or as a line of a PEM file."""
    if len(value) >= _LONG and not value.isdigit():
        yield SecretValue(name, value)
        for part in _PART.findall(value) if "://" not in value or value.startswith("{") else ():
            if _has_letter_and_digit(part) and not part.startswith("//"):
                yield SecretValue(name, part)
                if _RANDOM.search(setting := part.partition("=")[2]):  # one cookie of several
                    yield SecretValue(name, setting)
    elif _looks_like_secret(value, is_password):
        # Not inside a longer word or number, although it may follow an escape such as \n or %20.
        longer = r"\d" if value.isdigit() else r"[a-z\d]"
        yield SecretValue(name, value, rf"(?:(?<!{longer})|(?<=\\[nrt])|(?<=%[\da-f]{{2}}))", rf"(?!{longer})")
    elif is_password and len(value) >= 4 and value.lower() not in _WELL_KNOWN:
        # An ordinary word or a short number is hidden only after its name, as in a dump of the environment.
        after_name = "|".join(f"(?<={re.escape(name + between)})" for between in _AFTER_NAME)
        yield SecretValue(name, value, f"(?:{after_name})", r"(?![a-z\d])")


def _in_address(name: str, value: str) -> Iterator[SecretValue]:
    """The password or token in a URL or a connection string, whatever the variable is called."""
    for user, password in _LOGIN.findall(value) if "@" in value else ():
        if password:
            for spelling in (unquote(password), password):
                yield from _with_parts(name, spelling, is_password=True)
            # An ordinary word is hidden only where it stands as the password.
            yield SecretValue(name, password, "(?<=:)", "(?=@)")
        elif len(user) >= 20 and _has_letter_and_digit(user):
            yield SecretValue(name, user)
    for setting in _SETTING.finditer(value) if "=" in value else ():
        is_password = bool(re.match(r"\W?(?:password|pwd)=", setting[0], re.I))
        if is_password or _has_letter_and_digit(setting[1]):
            for spelling in (setting[1], unquote(setting[1])):
                yield from _with_parts(name, spelling.strip("'\""), is_password)


def _looks_like_secret(value: str, is_password: bool) -> bool:
    """Whether a short value, or one of digits alone, is unlikely to be part of a right answer."""
    if not any(map(str.isalpha, value)):
        is_round = value.endswith("000") and not is_password  # such as MAX_TOKENS
        return len(value) >= 10 and not is_round
    if value.lower() in _WELL_KNOWN:
        return False
    has_symbol = re.search(r"[^\w\s.'-]", value) is not None
    has_odd_capitals = value not in (value.lower(), value.upper(), value.title(), value.capitalize())
    if _has_letter_and_digit(value) or has_symbol or has_odd_capitals:
        return len(value) >= (6 if is_password else 8)
    return len(value) >= 9


def _has_letter_and_digit(value: str) -> bool:
    return any(map(str.isalpha, value)) and any(map(str.isdigit, value))


def is_name_of_secret(name: str) -> bool:
    """Whether an environment variable with this name would be taken to hold a secret."""
    words = _words(name)
    return any(pattern.search(words) for pattern in (_SECRET_WORD, _KEY_AT_END, _PASSWORD_AT_END))
