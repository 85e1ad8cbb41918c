"""Production's traffic as one project reads it, and the dataset that a night samples from it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cached_property

from eval_assets.cases import Variants
from eval_assets.errors import BadInput
from eval_assets.graders import Grader
from eval_assets.model import Case, Finding, Json, Trace
from eval_assets.privacy.erased_phrases import ErasedPhrases
from eval_assets.privacy.people import is_about, people_in
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.sampling import Sampling, sample, window, with_held
from eval_assets.production.source import Production
from eval_assets.store import Store, datasets, people, settings
from eval_assets.store.datasets import DatasetVersion


class ErasedMeanwhile(BadInput):
    """What was read may be about someone who has been erased since."""


@dataclass(frozen=True)
class Traffic:
    """Production's rows by the project's own days, with the redactor that they pass before they are kept or sent."""

    source: Production
    store: Store
    timezone: str
    """The zone in which the project's days begin and end."""
    last_erasure: datetime | None
    """When someone had last been erased, before any row was read."""
    _links: set[tuple[str, tuple[str, str]]] = field(default_factory=set, init=False, compare=False)

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self._key, policy=self.source.policy, on_row=self._link)

    @cached_property
    def strict_redactor(self) -> Redactor:
        """With the default policy, whatever the config says."""
        return Redactor(self._key)

    def store_links(self) -> None:
        """Record whom the rows that were redacted are about, for `erase`. Call it before any of them is kept."""
        people.link(self.store, self._links)
        self._links.clear()

    @contextmanager
    def keeping(self) -> Iterator[None]:
        """Store what was read inside this block. Any `erase` then either finds it there, or keeps it out."""
        with self.store.apart_from_erasures():
            if people.last_erasure(self.store) != self.last_erasure:
                raise ErasedMeanwhile("someone was erased while production was being read. Run the command again.")
            self.store_links()
            yield

    def _link(self, trace: Trace, redacted_input: Json) -> None:
        key = people.input_key(trace.source, redacted_input)
        self._links.update((person, key) for person in people_in(self._key, trace))

    @cached_property
    def _key(self) -> bytes:
        return settings.redaction_key(self.store)

    def window(self, last_day: date, days: int) -> tuple[datetime, datetime]:
        return window(last_day, days, self.timezone)

    def read(self, last_day: date, days: int, skipped: Counter[str] | None = None) -> Iterator[Trace]:
        """The traces of the `days` days that end with `last_day`. They are not redacted."""
        return self.between(*self.window(last_day, days), skipped)

    def between(self, start: datetime, end: datetime, skipped: Counter[str] | None = None) -> Iterator[Trace]:
        return self._without_erased(self.source.read(start, end, skipped))

    def find(self, trace_id: str) -> Trace | None:
        return next(self._without_erased(filter(None, [self.source.find(trace_id)])), None)

    def rows(self, cases: Sequence[Case], last_day: date, days: int) -> dict[str, list[Trace]]:
        """By their id, the rows that these cases were drawn from. Most of them lie in the given days."""
        wanted, found = {case.source_id for case in cases if case.source_id}, dict[str, list[Trace]]()
        start, end = self.window(last_day, days)
        if self.source.files:  # they are read from end to end whatever the window
            start = datetime(1970, 1, 2, tzinfo=UTC)
        for trace in self.between(start, end) if wanted else ():
            if trace.id in wanted:
                found.setdefault(trace.id, []).append(trace)
        elsewhere = map(self.find, wanted - found.keys()) if "id" in self.source.columns and self.source.url else ()
        return found | {trace.id: [trace] for trace in elsewhere if trace}

    def _without_erased(self, traces: Iterator[Trace]) -> Iterator[Trace]:
        if not (erased := people.erased(self.store)):
            return traces
        phrases = ErasedPhrases(self._key, erased)
        others = (trace for trace in traces if not is_about(self._key, trace, erased))
        return (trace for trace in others if not phrases.occur_in([trace.input, trace.output, trace.expected]))


def sampled_dataset(
    traffic: Traffic,
    spec: Sampling,
    day: date,
    *,
    labels: Mapping[str, Json],
    graders: Sequence[Grader],
    to_hold: Callable[[Sequence[Case]], Sequence[Case]],
    variants: Variants | None,
    freeze_as: str | None,
) -> DatasetVersion:
    """Sample and store the dataset of one day. `labels` are those that people gave, by the id of the production row.

    `graders` decide the verdict. `to_hold` takes the drawn cases, and gives the earlier ones that must stay with them.
    With `freeze_as`, the sample becomes the day's fixed dataset under that name, unless another run fixed one first.
    """
    store = traffic.store
    start, end = traffic.window(day, spec.days)
    skipped: Counter[str] = Counter()
    traces = traffic.read(day, spec.days, skipped)
    drawn = sample(
        traces,
        spec,
        start=start,
        end=end,
        redactor=traffic.redactor,
        labels=labels,
        graders=graders,
        timezone=traffic.timezone,
    )
    cases = with_held(drawn.cases, to_hold(drawn.cases)) if drawn.cases else []
    with_variants = cases + (variants.of(cases) if variants else [])
    with traffic.keeping():
        saved = datasets.save(store, with_variants)
    held = f", and {len(cases) - len(drawn.cases):,} held cases" if len(cases) > len(drawn.cases) else ""
    version = DatasetVersion(
        digest=saved,
        name=f"{len(drawn.cases)} of {drawn.rows:,} production rows from the {spec.days} days to {day}{held}",
        production=drawn.production,
        policy=traffic.source.policy.digest(),
        findings=(*drawn.findings, _rows_readable(drawn.rows, skipped)),
    )
    if not freeze_as or not cases or drawn.production.stopped_after:  # the missing rows may only be late
        return version
    return datasets.freeze(store, freeze_as, day.isoformat(), version)


def _rows_readable(rows: int, skipped: Counter[str]) -> Finding:
    reasons = "".join(f"; {count:,} left out: {reason}" for reason, count in skipped.most_common(5))
    return Finding(name="rows_readable", passed=not skipped, blocking=False, message=f"{rows:,} rows read{reasons}.")
