"""What a format must provide, and the conversions of values that all formats share."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple

from eval_assets.llm import price
from eval_assets.llm.usage import hour_writes, parse_usage
from eval_assets.model import Json, Trace, Usage
from eval_assets.production import signals
from eval_assets.production.importers.records import loads
from eval_assets.production.times import read_time


class TracePart(NamedTuple):
    """A piece of a trace, such as a span or a log line, as a reader hands it over to be put with the others."""

    trace: str
    key: str | None
    """Of a trace's parts with one key, the last of the highest rank is kept. None: this part is a whole trace."""
    data: Any
    rank: float = 0


class Reader(ABC):
    """One format. An instance reads the records of one file, or builds one trace."""

    name: ClassVar[str]

    def __init__(self, skipped: Counter[str]) -> None:
        self.skipped = skipped

    @abstractmethod
    def claims(self, record: dict[str, Json]) -> bool: ...

    @abstractmethod
    def parts(self, record: dict[str, Json]) -> Iterator[TracePart]: ...

    @abstractmethod
    def trace(self, id: str, source: str, parts: Iterable[Any]) -> Trace | None: ...


class Call(NamedTuple):
    """What one call of a model consumed. Cache reads and writes are inside `input`, and reasoning inside `output`."""

    model: str | None = None
    input: int | None = None
    output: int | None = None
    cached: int | None = None
    written: int = 0
    usd: float | None = None
    provider: str | None = None
    written_for_an_hour: int = 0

    def usage(self) -> Usage:
        """With the reported cost, or else the model's list price."""
        usage = Usage(input_tokens=self.input, output_tokens=self.output, cached_tokens=self.cached, usd=self.usd)
        if self.usd is None and self.model and self.input is not None and self.output is not None:
            return replace(usage, usd=price(self.model, usage, self.provider, self.written, self.written_for_an_hour))
        return usage


def first(record: Mapping[str, Json], *keys: str) -> Json:
    """The value under the first of these names that has one."""
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)


def text(value: Json) -> str | None:
    return None if value in (None, "") else str(value)


def number(value: Json) -> float | None:
    """An amount, which some exporters write as text."""
    try:
        amount = float(value)
    except TypeError:
        return None
    except ValueError:
        try:
            amount = signals.number(value)  # as a spreadsheet saved it: 0,0015 or $0.0015
        except ValueError:
            return None
    return amount if 0 <= amount < math.inf else None


def count(value: Json) -> int | None:
    amount = number(value)
    return None if amount is None else int(amount)


def decoded(value: Json) -> Json:
    """The list or mapping that a text holds as JSON, or else the value itself."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def json_content(value: Json) -> Json:
    """An input or an output that was written as JSON text, sometimes twice over."""
    if isinstance(value, str) and value.startswith('"') and value.endswith('"'):
        try:
            value = loads(value)
        except ValueError:
            return value
    return None if value in ("", "null") else decoded(value)


def seconds(value: Json) -> float | None:
    """Unix time from any spelling of a time, which is UTC where it names no zone."""
    try:
        return read_time(value, UTC, None).timestamp()
    except ValueError:
        return None


def moment(unix: float | None) -> datetime | None:
    return None if unix is None else datetime.fromtimestamp(unix, UTC)


def extras(fields: Json) -> dict[str, Json]:
    """The entries of a record's metadata that an A/B test reads, and the one that marks an eval's own request."""
    keys = ("variant", "outcome", "eval_run_id") if isinstance(fields, dict) else ()
    return {key: fields[key] for key in keys if fields.get(key) is not None}


def vendor_call(model: Json, raw: Json, usd: float | None) -> Call:
    """From the `usage` of OpenAI's or Anthropic's API."""
    given = raw.items() if isinstance(raw, dict) else ()
    usage, written = parse_usage({key: count(value) if isinstance(value, str) else value for key, value in given})
    tokens = (usage.input_tokens, usage.output_tokens, usage.cached_tokens, written)
    return Call(text(model), *tokens, usd, written_for_an_hour=hour_writes(dict(given)))
