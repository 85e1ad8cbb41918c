"""The options of the `production` section that say what is redacted."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import TypeAdapter

from eval_assets.model import Json, digest

_RULES_VERSION = 2
"""Raise this when redaction finds more than it did. Frozen days are then redacted again."""


@dataclass(frozen=True)
class RedactionPolicy:
    enabled: bool
    personal_columns: tuple[str, ...] = ()
    not_personal: tuple[str, ...] = ()

    @staticmethod
    def of(section: Mapping[str, Json]) -> "RedactionPolicy":
        """From the section as it is written, so that the policy is known even where the database's URL is not."""

        def listed(key: str) -> tuple[str, ...]:
            value = section.get(key) or []
            return tuple(sorted(map(str, value if isinstance(value, list) else [value])))

        enabled = TypeAdapter(bool).validate_python(section.get("redact", True))
        return RedactionPolicy(enabled, listed("personal"), listed("not_personal"))

    def digest(self) -> str:
        return digest([_RULES_VERSION, self.personal_columns, self.not_personal])[:12] if self.enabled else "off"
