"""The base of every section of the config."""

from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PrivateAttr, model_validator

from eval_assets.errors import suggest

NOT_IMPORTED = "not_imported"
"""The key that marks what `import` could not carry over. A config that holds it anywhere is refused."""


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"unknown time zone '{name}'. Use an IANA name, such as America/New_York.") from None
    return name


Zone = Annotated[str, AfterValidator(_known_zone)]
Share = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$", max_length=60)]


class Spec(BaseModel):
    """Frozen, and strict about keys. A field's docstring is its text in the JSON Schema and the config reference.

    Paths stay as the user wrote them, so that digests agree between checkouts; `root / path` resolves one.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )
    _root: Path = PrivateAttr()

    @classmethod
    def parse(cls, data: Any, root: Path) -> Self:
        return cls.model_validate(data, context={"root": root})

    @property
    def root(self) -> Path:
        """The config's folder."""
        return self._root

    def model_post_init(self, context: Any, /) -> None:
        self._root = context["root"] if context else Path.cwd()

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            valid = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in valid:
                    raise ValueError(f"unknown key '{key}'. {suggest(str(key), valid)}")
        return data
