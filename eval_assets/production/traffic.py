"""Production's traffic as one project reads it, and the dataset that a night samples from it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property

from eval_assets.cases import Variants
from eval_assets.model import Finding, Json, Trace
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.sampling import Sampling, sample, window
from eval_assets.production.source import Production
from eval_assets.store import Store, datasets, settings
from eval_assets.store.datasets import DatasetVersion


@dataclass(frozen=True)
class Traffic:
    """Production's rows by the project's own days, with the redactor that they pass before they are kept or sent."""

    source: Production
    store: Store
    timezone: str
    """The zone in which the project's days begin and end."""

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(settings.redaction_key(self.store), enabled=self.source.redact)

    def window(self, last_day: date, days: int) -> tuple[datetime, datetime]:
        return window(last_day, days, self.timezone)

    def read(self, last_day: date, days: int, skipped: Counter[str] | None = None) -> Iterator[Trace]:
        """The traces of the `days` days that end with `last_day`. They are not redacted."""
        return self.source.read(*self.window(last_day, days), skipped)


def sampled_dataset(
    traffic: Traffic,
    spec: Sampling,
    day: date,
    *,
    labels: Mapping[str, Json],
    variants: Variants | None,
    freeze_as: str | None,
) -> DatasetVersion:
    """Sample and store the dataset of one day. `labels` are those that people gave, by the id of the production row.

    With `freeze_as`, the sample becomes the day's fixed dataset under that name, unless another run fixed one first.
    """
    store = traffic.store
    start, end = traffic.window(day, spec.days)
    skipped: Counter[str] = Counter()
    traces = traffic.read(day, spec.days, skipped)
    drawn = sample(traces, spec, start=start, end=end, redactor=traffic.redactor, labels=labels)
    version = DatasetVersion(
        digest=datasets.save(store, drawn.cases + (variants.of(drawn.cases) if variants else [])),
        name=f"{len(drawn.cases)} of {drawn.rows:,} production rows from the {spec.days} days to {day}",
        findings=(*drawn.findings, _rows_readable(drawn.rows, skipped)),
    )
    # An empty sample is not frozen, because the window's rows may only be late.
    return datasets.freeze(store, freeze_as, day.isoformat(), version) if freeze_as and drawn.cases else version


def _rows_readable(rows: int, skipped: Counter[str]) -> Finding:
    reasons = "".join(f"; {count:,} left out: {reason}" for reason, count in skipped.most_common(5))
    return Finding(name="rows_readable", passed=not skipped, blocking=False, message=f"{rows:,} rows read{reasons}.")
