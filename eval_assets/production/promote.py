"""Copies cases from production into a tier's dataset file (docs/production.md)."""

import difflib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

from eval_assets.cases import append_cases
from eval_assets.cases.labels import leaves, overlaid, without
from eval_assets.cases.validation import is_empty
from eval_assets.config import Project, Tier
from eval_assets.errors import BadInput, suggest
from eval_assets.graders import Grader
from eval_assets.judge import label_store
from eval_assets.model import Case, Json, Trace, as_text, pick
from eval_assets.online.draw import Draw
from eval_assets.online.mine import pattern_ids
from eval_assets.privacy.redaction import Redactor
from eval_assets.privacy.secrets import scrubber
from eval_assets.production.importers import import_traces
from eval_assets.production.sampling import Sampling, case_from, is_failure, window
from eval_assets.steps.dataset import redactor_for
from eval_assets.store import Store, datasets, runs, settings


@dataclass(frozen=True)
class Chosen:
    case: Case
    problem: str | None
    """Why the tier cannot take it."""


@dataclass(frozen=True, kw_only=True)
class Promoter:
    project: Project
    store: Store
    tier: Tier
    expected: Json = None
    """The label that the user gave, which wins over any other."""
    paths: Sequence[Path] = ()
    """Files of traces to look in, in place of production."""
    format: str = "auto"

    def __post_init__(self) -> None:
        if self.tier.dataset is None:
            files = [name for name, each in self.project.tiers.items() if each.dataset]
            raise BadInput(f"--to: {self.tier.name} has no dataset file. {suggest(self.tier.name, files)}")
        if self.expected is not None:
            self._check_shape()

    def nightly(self, case_ids: Sequence[str], run_id: str | None, day: date | None) -> list[Chosen]:
        """Each case as the newest run that has it stored it, which is redacted already."""
        listed = [runs.get(self.store, run_id)] if run_id else [each.run for each in runs.listed(self.store)]
        listed = [run for run in listed if run.partition and (not day or run.partition == day.isoformat())]
        if not listed:
            which = f"run {run_id} is not one" if run_id else f"there is none{f' for {day}' if day else ''}"
            raise BadInput(f"a case id needs a run of a tier from production, and {which}. For a row, use --trace ID.")
        found: dict[str, Chosen] = {}
        for run in listed:
            for case in datasets.some(self.store, run.dataset_digest, set(case_ids) - set(found)):
                if case.source_id and not case.variant:
                    found[case.id] = self._stored(case, f"{run.tier} {run.partition}")
            if found.keys() >= set(case_ids):
                return list(found.values())
        absent = next(each for each in case_ids if each not in found)
        known = [case.id for case in datasets.load(self.store, listed[0].dataset_digest) if not case.variant]
        where = f"run {listed[0].eval_run_id} has no" if len(listed) == 1 else "no run from production has a"
        raise BadInput(f"{where} case '{absent}'. For a row's own id, use --trace. {suggest(absent, known)}")

    def reported(self, trace_ids: Sequence[str]) -> list[Chosen]:
        if self.paths:
            found = {each.id: each for each in import_traces(self.paths, self.format) if each.id in trace_ids}
        else:
            found = {each.id: each for each in map(self.project.production.find, trace_ids) if each}
        if absent := [each for each in trace_ids if each not in found]:
            raise BadInput(f"--trace: there is no trace '{absent[0]}' in {self._source()}. Check its id.")
        return [
            self._raw(trace, ": ".join(filter(None, ("reported failure", is_failure(trace, Sampling())))))
            for trace in found.values()
        ]

    def pattern(self, pattern_id: str, day: date, days: int, limit: int) -> tuple[list[Chosen], int]:
        """At most `limit` of the pattern's traces, the same ones each time, and how many it has."""
        traces: Iterable[Trace]
        if self.paths:
            traces, when = import_traces(self.paths, self.format), ""
        else:
            traces = self.project.production.read(*window(day, days, self.project.file.timezone))
            when = f" in the {days} days to {day}"
        draw = Draw(limit, 0, lambda trace: trace)
        for trace in traces:
            if pattern_id in pattern_ids(trace):
                draw.offer(trace)
        if not draw.offered:
            raise BadInput(f"--pattern: no trace of {self._source()}{when} has '{pattern_id}'. `mine` lists the ids.")
        return [self._raw(trace, f"failure pattern {pattern_id}") for trace in draw.items()], draw.offered

    def add(self, cases: Sequence[Case]) -> int:
        """Write those that the file lacks, and say how many."""
        assert self.tier.dataset
        return append_cases(self.tier.dataset, cases, self.tier.columns)

    def skills(self, case: Case) -> list[str]:
        """The skills that grade it. Toxicity watches every output, and says nothing of whether it was right."""
        return list(
            dict.fromkeys(
                planned.skill for planned in self.tier.rules.plan.planned_grades(case) if planned.skill != "toxicity"
            )
        )

    def _source(self) -> str:
        return ", ".join(map(str, self.paths[:3])) or self.project.production.describe()

    @cached_property
    def _labels(self) -> dict[str, Json]:
        return label_store.expected_by_source(self.store)

    @cached_property
    def _redactor(self) -> Redactor:
        """`production.redact` speaks for production alone."""
        return Redactor(settings.redaction_key(self.store)) if self.paths else redactor_for(self.project, self.store)

    def _stored(self, case: Case, night: str) -> Chosen:
        assert case.source_id
        own = overlaid(case.expected, self._labels.get(case.source_id))
        given = self.expected
        if given is not None:
            # The label may name a real value or the stand-in that the case shows. Only the raw row tells them apart.
            if trace := self.project.production.find(case.source_id):
                given = self._redactor.trace(replace(trace, expected=given)).expected
            else:
                given = self._unless_shown(given, as_text([case.input, own]))
        promoted = replace(case, expected=overlaid(own, given), stratum=None, reason=f"{night}, {case.reason}")
        return self._chosen(promoted, labelled=own is not None)

    def _unless_shown(self, label: Json, shown: str) -> Json:
        if isinstance(label, dict):
            return {key: self._unless_shown(each, shown) for key, each in label.items()}
        if isinstance(label, list):
            return [self._unless_shown(each, shown) for each in label]
        return label if as_text(label) in shown else self._redactor.redact(label)

    def _raw(self, trace: Trace, reason: str) -> Chosen:
        own = trace.expected
        if not self.paths and self.project.production.uncorrected_is_confirmed and not trace.corrected:
            # That nobody corrected a failure does not make production's answer right.
            own = without(
                own, [path for path, label in leaves(own).items() if pick(trace.output, path or None) == label]
            )
        own = overlaid(own, None if self.paths else self._labels.get(trace.id))
        case = case_from(replace(trace, expected=overlaid(own, self.expected)), self._redactor, reason=reason)
        return self._chosen(case, labelled=bool(leaves(own)))

    def _chosen(self, case: Case, *, labelled: bool) -> Chosen:
        """Without secrets, which redaction does not look for: the file gets committed."""
        input, expected = json.loads(scrubber()(as_text([case.input, case.expected])))
        case = replace(case, input=input, expected=expected)
        return Chosen(case, self._problem(case, labelled=labelled))

    def _problem(self, case: Case, *, labelled: bool) -> str | None:
        """`labelled`: someone has gone over the row, so a label that it lacks is one that should be empty."""
        if is_empty(case.input):
            return "it has no input to replay."
        if not self.skills(case):
            return f"nothing in {self.tier.name} would grade it. Give it a label: {self._example()}"
        for grader in self._readers():
            if grader.assumes_label and not labelled and grader.label(case.expected) is None:
                name = ".".join(filter(None, ("expected", grader.expected)))
                return f"it has no `{name}`, which would be graded as empty. Give it, empty or not: {self._example()}"
        try:
            for planned in self.tier.rules.plan.planned_grades(case):
                planned.grader.check_case(case, planned.expected)
        except ValueError as error:
            return f"the grader '{planned.name}' of {planned.skill} cannot use it: {error}"
        try:
            if self._target_usable:
                self.tier.target.check([case])
        except BadInput as error:
            return f"the target cannot take it: {error}"
        return None

    @cached_property
    def _target_usable(self) -> bool:
        """Promoting must work even where the target cannot be loaded."""
        try:
            self.tier.target.check([])
        except BadInput:
            return False
        return True

    def _readers(self) -> list[Grader]:
        return [grader for grader in self.tier.graders if grader.needs_label or grader.assumes_label]

    def _example(self) -> str:
        keys = dict.fromkeys(grader.expected.partition(".")[0] for grader in self._readers() if grader.expected)
        return "--expected " + ("'{" + ", ".join(f'"{key}": ...' for key in keys) + "}'" if keys else "TEXT")

    def _check_shape(self) -> None:
        """Refuse a label that no grader would read. A user's own grader may read keys that the config does not name."""
        paths = [grader.expected for grader in self._readers()]
        if not paths or None in paths or isinstance(self.expected, list):
            return
        keys = {path.partition(".")[0] for path in paths if path}
        given = set(self.expected) if isinstance(self.expected, dict) else set()
        for key in sorted(given - keys):
            if difflib.get_close_matches(key.lower(), keys - given, cutoff=0.75):
                raise BadInput(f"--expected: no grader of {self.tier.name} reads '{key}'. {suggest(key, keys)}")
        if given.isdisjoint(keys):
            raise BadInput(f"--expected: no grader of {self.tier.name} reads this. Write {self._example()}")
