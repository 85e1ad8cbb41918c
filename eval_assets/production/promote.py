"""Copies cases from production into a tier's dataset file (docs/production.md)."""

import difflib
import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

from eval_assets.cases import append_cases
from eval_assets.cases.case_table import is_empty
from eval_assets.cases.labels import overlaid, without
from eval_assets.errors import BadInput, suggest
from eval_assets.graders import Grader
from eval_assets.metrics.rules import Rules
from eval_assets.model import Case, Json, Trace, as_text, leaves, pick
from eval_assets.privacy.pseudonyms import EMAIL_PSEUDONYM
from eval_assets.privacy.redaction import Redactor
from eval_assets.privacy.secrets import scrubber
from eval_assets.privacy.spelling import ClearedText
from eval_assets.production.importers import import_traces
from eval_assets.production.reservoir import TraceSample
from eval_assets.production.sampling import Sampling, case_from, is_failure
from eval_assets.production.traffic import Traffic
from eval_assets.store import Store, datasets, runs, settings
from eval_assets.targets import Target


@dataclass(frozen=True, kw_only=True)
class Destination:
    """The tier whose dataset file gets the cases."""

    name: str
    dataset: Path
    columns: Mapping[str, str]
    rules: Rules
    graders: Sequence[Grader]
    target: Target | None
    """None if it cannot be set up in this environment."""
    approves: bool
    """Whether it approves releases, and so runs with this store. A pull request's run has a store of its own."""


@dataclass(frozen=True)
class ProposedCase:
    case: Case
    problem: str | None
    """Why the tier cannot take the case, if it cannot."""


@dataclass(frozen=True, kw_only=True)
class Promoter:
    """Finds cases by nightly id, trace id or failure pattern, checks that a tier can grade them, and adds them."""

    tier: Destination
    store: Store
    traffic: Callable[[], Traffic]
    """Called only when production is read, since stored cases and files of traces need no `production:` section."""
    labels: Mapping[str, Json]
    """The labels that people gave, by the id of the production row."""
    expected: Json = None
    """The label that the user gave, which wins over any other."""
    paths: Sequence[Path] = ()
    """Files of traces to look in, in place of production."""
    format: str = "auto"

    def __post_init__(self) -> None:
        if self.expected is not None:
            self._check_shape()

    def nightly(self, case_ids: Sequence[str], run_id: str | None, day: date | None) -> list[ProposedCase]:
        """Each case is taken from the newest run that has it. Stored cases are already redacted."""
        listed = [runs.get(self.store, run_id)] if run_id else [each.run for each in runs.listed(self.store)]
        listed = [run for run in listed if run.partition and (not day or run.partition == day.isoformat())]
        if not listed:
            which = f"run {run_id} is not one" if run_id else f"there is none{f' for {day}' if day else ''}"
            raise BadInput(f"a case id needs a run of a tier from production, and {which}. For a row, use --trace ID.")
        found: dict[str, ProposedCase] = {}
        for run in listed:
            for case in datasets.some(self.store, run.dataset_digest, set(case_ids) - set(found)):
                if case.source_id and not (case.variant or case.erased):
                    found[case.id] = self._from_stored_case(case, f"{run.tier} {run.partition}")
            if found.keys() >= set(case_ids):
                return list(found.values())
        absent = next(each for each in case_ids if each not in found)
        known = [case.id for case in datasets.load(self.store, listed[0].dataset_digest) if not case.variant]
        if absent in known:
            raise BadInput(f"the text of case '{absent}' has been erased or has expired. For its row, use --trace ID.")
        where = f"run {listed[0].eval_run_id} has no" if len(listed) == 1 else "no run from production has a"
        raise BadInput(f"{where} case '{absent}'. For a row's own id, use --trace. {suggest(absent, known)}")

    def reported(self, trace_ids: Sequence[str]) -> list[ProposedCase]:
        if self.paths:
            found = {each.id: each for each in import_traces(self.paths, self.format) if each.id in trace_ids}
        else:
            found = {each.id: each for each in map(self.traffic().find, trace_ids) if each}
        if absent := [each for each in trace_ids if each not in found]:
            raise BadInput(
                f"--trace: there is no trace '{absent[0]}' in {self._source()}. Check its id. The rows of a person "
                "who was erased are not read."
            )
        return [
            self._from_trace(trace, ": ".join(filter(None, ("reported failure", is_failure(trace, Sampling())))))
            for trace in found.values()
        ]

    def pattern(
        self, pattern_id: str, patterns_of: Callable[[Trace], Collection[str]], day: date, days: int, limit: int
    ) -> tuple[list[ProposedCase], int]:
        """At most `limit` of the pattern's traces, the same ones each time, and how many traces the pattern has."""
        traces: Iterable[Trace]
        if self.paths:
            traces, when = import_traces(self.paths, self.format), ""
        else:
            traces = self.traffic().read(day, days)
            when = f" in the {days} days to {day}"
        sampler = TraceSample(limit, 0, lambda trace: trace)
        for trace in traces:
            if pattern_id in patterns_of(trace):
                sampler.offer(trace)
        if not sampler.offered:
            raise BadInput(f"--pattern: no trace of {self._source()}{when} has '{pattern_id}'. `mine` lists the ids.")
        return [self._from_trace(trace, f"failure pattern {pattern_id}") for trace in sampler.items()], sampler.offered

    def add(self, cases: Sequence[Case]) -> int:
        """Add the cases that the file does not have yet, and return how many that were."""
        return append_cases(self.tier.dataset, cases, self.tier.columns)

    def skills(self, case: Case) -> list[str]:
        """The skills that grade it. Toxicity watches every output, and says nothing of whether it was right."""
        return list(
            dict.fromkeys(
                planned.skill for planned in self.tier.rules.plan.planned_grades(case) if planned.skill != "toxicity"
            )
        )

    def _source(self) -> str:
        return ", ".join(map(str, self.paths[:3])) or self.traffic().source.describe()

    @cached_property
    def _redactor(self) -> Redactor:
        """Files of traces are always redacted: `production.redact: false` applies to production's rows alone."""
        return Redactor(settings.redaction_key(self.store)) if self.paths else self._traffic.redactor

    @cached_property
    def _traffic(self) -> Traffic:
        return self.traffic()

    def _from_stored_case(self, case: Case, night: str) -> ProposedCase:
        assert case.source_id
        own = overlaid(case.expected, self.labels.get(case.source_id))
        given = self.expected
        if given is not None:
            # The label may name a real value or the pseudonym that the case shows. Only the raw row tells them apart.
            if trace := self.traffic().find(case.source_id):
                given = self._redactor.trace(replace(trace, expected=given)).expected
            else:
                given = self._redact_unless_shown(given, as_text([case.input, own]))
        promoted = replace(case, expected=overlaid(own, given), stratum=None, reason=f"{night}, {case.reason}")
        return self._proposed(promoted, labelled=own is not None)

    def _redact_unless_shown(self, label: Json, shown: str) -> Json:
        if isinstance(label, dict):
            return {key: self._redact_unless_shown(each, shown) for key, each in label.items()}
        if isinstance(label, list):
            return [self._redact_unless_shown(each, shown) for each in label]
        return label if as_text(label) in shown else self._redactor.redact(label)

    def _from_trace(self, trace: Trace, reason: str) -> ProposedCase:
        own = trace.expected
        if not self.paths and self.traffic().source.uncorrected_is_confirmed and not trace.corrected:
            # This row is a failure, so production's answer is no label, even though nobody corrected it.
            own = without(
                own, [path for path, label in leaves(own).items() if pick(trace.output, path or None) == label]
            )
        own = overlaid(own, None if self.paths else self.labels.get(trace.id))
        case = case_from(replace(trace, expected=overlaid(own, self.expected)), self._redactor, reason=reason)
        if not self.paths:
            self._traffic.store_links()
        return self._proposed(case, labelled=bool(leaves(own)))

    def _proposed(self, case: Case, *, labelled: bool) -> ProposedCase:
        """Remove secrets too, because redaction does not look for them and the file gets committed."""
        input, expected = json.loads(scrubber()(as_text([case.input, case.expected])))
        case = replace(case, input=input, expected=expected)
        return ProposedCase(case, self._problem(case, labelled=labelled))

    def _problem(self, case: Case, *, labelled: bool) -> str | None:
        """Why the tier cannot take the case. In a `labelled` row, a missing label means that it should be empty."""
        if is_empty(case.input):
            return "it has no input to replay."
        if not self.skills(case):
            return f"nothing in {self.tier.name} would grade it. Give it a label: {self._example()}"
        for grader in self._label_readers():
            if grader.assumes_label and not labelled and grader.label(case.expected) is None:
                name = ".".join(filter(None, ("expected", grader.expected)))
                return f"it has no `{name}`, which would be graded as empty. Give it, empty or not: {self._example()}"
        try:
            for planned in self.tier.rules.plan.planned_grades(case):
                planned.grader.check_case(case, planned.expected)
        except ValueError as error:
            return f"the grader '{planned.name}' of {planned.skill} cannot use it: {error}"
        if not self.tier.approves and self._needs_this_stores_key(case):
            return (
                "its label holds personal data whose pseudonym would not match in a pull request's run, which has a "
                "key of its own. If the value is public, list it under `production.not_personal`. Otherwise give "
                "another label with --expected, or promote it to a release tier."
            )
        try:
            if self._usable_target:
                self._usable_target.check([case])
        except BadInput as error:
            return f"the target cannot take it: {error}"
        return None

    def _needs_this_stores_key(self, case: Case) -> bool:
        """Whether a label has a pseudonym that the target cannot simply repeat from the input, or a forbidden one."""
        if not self._redactor.policy.enabled:
            return False
        for planned in self.tier.rules.plan.planned_grades(case):
            label = [*leaves(planned.grader.label(planned.expected)).values()] if planned.grader.needs_label else []
            given = ClearedText(None if planned.grader.forbids_text else case.input, also=self._redactor.not_personal)
            has_new_address = any(each not in given.text for each in EMAIL_PSEUDONYM.findall(as_text(label)))
            if has_new_address or self._redactor.beyond(label, given) != label:
                return True
        return False

    @cached_property
    def _usable_target(self) -> Target | None:
        """None if the target cannot be checked here, as when its API key is not set: promoting must not need it."""
        try:
            if self.tier.target:
                self.tier.target.check([])
        except BadInput:
            return None
        return self.tier.target

    def _label_readers(self) -> list[Grader]:
        return [grader for grader in self.tier.graders if grader.needs_label or grader.assumes_label]

    def _example(self) -> str:
        keys = dict.fromkeys(grader.expected.partition(".")[0] for grader in self._label_readers() if grader.expected)
        return "--expected " + ("'{" + ", ".join(f'"{key}": ...' for key in keys) + "}'" if keys else "TEXT")

    def _check_shape(self) -> None:
        """Refuse a label that no grader would read. A user's own grader may read keys that the config does not name."""
        paths = [grader.expected for grader in self._label_readers()]
        if not paths or None in paths or isinstance(self.expected, list):
            return
        keys = {path.partition(".")[0] for path in paths if path}
        given = set(self.expected) if isinstance(self.expected, dict) else set()
        for key in sorted(given - keys):
            if difflib.get_close_matches(key.lower(), keys - given, cutoff=0.75):
                raise BadInput(f"--expected: no grader of {self.tier.name} reads '{key}'. {suggest(key, keys)}")
        if given.isdisjoint(keys):
            raise BadInput(f"--expected: no grader of {self.tier.name} reads this. Write {self._example()}")
