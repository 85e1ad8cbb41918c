"""Decides whether a run approves a commit for release."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean

from eval_assets.metrics.rules import Rules
from eval_assets.model import Results, Run, Trial
from eval_assets.model.outcomes import Outcomes
from eval_assets.model.scorecard import Gate, Scorecard, Validation
from eval_assets.regression.flips import Comparison
from eval_assets.regression.pairing import Pairing, gated_series, measured
from eval_assets.regression.regrading import GradeOutputs
from eval_assets.release import approval_store
from eval_assets.release.attempts import Attempt, Review, Rulebook, Weakening
from eval_assets.release.changes import case_changes, rule_changes
from eval_assets.release.commits import other_versions, why_not_of_its_commit
from eval_assets.release.pooling import pooled, unmet_gates
from eval_assets.release.renames import attempts_before_rename
from eval_assets.store import Store, datasets, results, runs
from eval_assets.support.wording import count, some
from eval_assets.targets import Target

_FLOORS = ("min", "min_score")
_GATES_THAT_STAY_FAILED = ("regression", "safety")
"""They count extra trials, which a pool leaves out. A regression has also been confirmed by those repeats."""


@dataclass(frozen=True, kw_only=True)
class Reviewer:
    """Reviews one finished run under the rules that apply now."""

    store: Store
    run: Run
    target: Target
    rules: Rules
    rulebook: Rulebook
    config_digest: str
    tier_names: Collection[str]
    """The tiers that the config has now."""
    makes_a_baseline: bool
    validations: Mapping[str, Validation]
    grade: GradeOutputs
    _loaded: dict[str, Results] = field(default_factory=dict, init=False)
    """By run id, what `_of_this_code` has read from the store."""

    def approve(self) -> str | None:
        """Record that the run approves its commit, or give the reason why it does not."""
        store, run = self.store, self.run
        card = runs.scorecard(store, run.eval_run_id)
        if card.verdict != "pass":
            return f"the verdict of run {run.eval_run_id} is {card.verdict}"
        # An approval that the run has, as after an accept, does not depend on the checkout that asks about it.
        if not (self._own and self._own.has_approval) and (why_not := self._earn_approval(card)):
            return why_not
        assert run.commit
        standing = approval_store.standing(store, run.tier, run.commit)
        return None if standing.approved else _as_clause(standing.reason)

    def _earn_approval(self, card: Scorecard) -> str | None:
        store, run = self.store, self.run
        if run.config_digest != self.config_digest:
            return f"the graders or gates changed since run {run.eval_run_id}"
        not_evidence = why_not_of_its_commit(store, run, self._results.trials, self.target, self.rules.root)
        if self._own is None:
            return not_evidence or f"the tier gave no approvals when run {run.eval_run_id} was scored"
        review = Review(rules=self.rulebook, obstacle=not_evidence) if not_evidence else self._review(card)
        approval_store.record_review(store, run, review)
        if problem := review.pool_problem or review.obstacle:
            return problem
        if review.weakenings:
            return _as_clause(approval_store.why_not(replace(self._own, review=review)))
        approval_store.record(store, run.eval_run_id)
        return None

    def _review(self, card: Scorecard) -> Review:
        others = [each.eval_run_id for each in self._pooled_attempts]
        problem, failed = None, False
        if confirmed := next(self._confirmed_failures(), None):
            problem, failed = confirmed, True
        elif others and (unmet := unmet_gates(self._pool, self.rules)):
            gate, failed = unmet[0], unmet[0].verdict == "fail"
            outcome = "fails" if failed else "is inconclusive"
            problem = f"when pooled with {some(others)}, the gate {gate.name} {outcome}: {_as_clause(gate.reason)}"
        weakenings: dict[str, Weakening] = {}
        for reference in self._references():
            for change in self._weaker_than(reference):
                weakenings.setdefault(change, Weakening(since=reference.eval_run_id, change=change))
        return Review(
            rules=self.rulebook,
            pooled=others,
            pool_problem=problem,
            pool_failed=failed,
            obstacle=self._only_looks(card) or _unvalidated_judge(card, self.rules, self.validations),
            weakenings=list(weakenings.values()),
            judge_digests=_judge_digests(self.rules),
            made_a_baseline=self.makes_a_baseline,
        )

    def _only_looks(self, card: Scorecard) -> str | None:
        """`gate: {min: 0}` lets a run pass so that its scores can be read. That is no ground for a release."""
        zero = {gate.name for gate in self.rules.configured_gates() if gate.key in _FLOORS and gate.limit == 0}
        could_fail = {gate.name for gate in card.gates} - zero - self.rules.gates_blind_to_answers()
        if could_fail - {"regression"}:
            return None
        if could_fail and (baseline := runs.baseline(self.store, self.run.eval_run_id)) and baseline.has_a_success():
            return None
        return "no wrong answer could have failed the run: it has no floor above 0, nor a baseline with a pass"

    @cached_property
    def _results(self) -> Results:
        return results.load(self.store, self.run)

    @cached_property
    def _attempts(self) -> list[Attempt]:
        return approval_store.attempts(self.store, self.run.tier)

    @cached_property
    def _own(self) -> Attempt | None:
        return next((each for each in self._attempts if each.eval_run_id == self.run.eval_run_id), None)

    # Luck

    @cached_property
    def _same_code(self) -> list[Attempt]:
        """The other attempts on this code that nobody has set aside."""
        assert self._own
        others = (each for each in self._attempts if each is not self._own and not each.set_aside)
        return [each for each in others if each.is_of_same_code(self._own)]

    @cached_property
    def _pooled_attempts(self) -> list[Attempt]:
        """A regraded run holds a copy of another's trials, and each trial counts once."""
        source = self.run
        while source.regraded_from and (earlier := runs.find(self.store, source.regraded_from)):
            source = earlier
        originals = (each for each in self._same_code if not each.run.regraded_from)
        return [each for each in originals if each.eval_run_id != source.eval_run_id and self._is_evidence(each)]

    def _is_evidence(self, attempt: Attempt) -> bool:
        """A run whose tree changed before it ended can count against its commit, but a pass of it is no credit."""
        if attempt.speaks_for_commit:
            return True
        trials = [] if attempt.verdict == "pass" else self._of_this_code(attempt).trials
        return any(trial.status != "unreached" for trial in trials)

    def _of_this_code(self, attempt: Attempt) -> Results:
        if attempt.eval_run_id not in self._loaded:
            self._loaded[attempt.eval_run_id] = self._load_of_this_code(attempt)
        return self._loaded[attempt.eval_run_id]

    def _load_of_this_code(self, attempt: Attempt) -> Results:
        """The attempt's results, in which what another version answered, as in a rolling deploy, is unreached."""
        stored = _with_secrets(self.store, attempt.run)
        versions = {trial.version for trial in stored.trials}
        if not (others := other_versions(attempt.run, versions, self.rules.root)):
            return stored
        # A crash reports no version. It counts if the commit was among those that were deployed.
        own = versions - others if versions - others - {None} else set()
        trials = [each if each.version in own else replace(each, status="unreached") for each in stored.trials]
        return replace(stored, trials=trials)

    @cached_property
    def _pool(self) -> Results:
        earlier = [*map(self._of_this_code, self._pooled_attempts)]
        return pooled(self._results, earlier, self.rules, self.grade)

    def _confirmed_failures(self) -> Iterator[str]:
        for attempt in self._pooled_attempts:
            run = f"run {attempt.eval_run_id}"
            for name, gate in self._failed_gates(attempt).items():
                if name in _GATES_THAT_STAY_FAILED and name in self.rules.gate_names() and self._is_own(attempt, gate):
                    yield f"{run} failed the {name} gate on the same code, and no pass undoes that"

    def _is_own(self, attempt: Attempt, gate: Gate) -> bool:
        """Whether this code, and not only another version, failed one of the cases that the gate blames."""
        if attempt.speaks_for_commit or not gate.cases:
            return True
        own = self._of_this_code(attempt)
        failed = {(grade.case_id, grade.trial) for grade in own.grades if grade.status == "failed"}
        return any(
            each.status == "crashed" or (each.status == "completed" and (each.case_id, each.trial) in failed)
            for each in own.trials
            if each.case_id in gate.cases
        )

    def _failed_gates(self, attempt: Attempt) -> dict[str, Gate]:
        gates = runs.scorecard(self.store, attempt.eval_run_id).gates if attempt.verdict == "fail" else []
        return {gate.name: gate for gate in gates if gate.verdict == "fail"}

    # Weaker rules

    def _references(self) -> list[Attempt]:
        """The attempts whose rules this run's must not be weaker than.

        They are the last one that was approved and, since then, those that failed and those on this code. An attempt
        that was set aside is still one of them, since only its results were in doubt.
        """
        own = self._own
        assert own
        place = self._attempts.index(own)
        earlier = [*self._attempts[:place], *(each for each in self._attempts[place:] if each.verdict is None)]
        approved = [each for each in earlier if each.has_approval]

        def is_open(attempt: Attempt) -> bool:
            since = [each for each in approved if each.time >= attempt.time]
            if attempt.is_of_same_code(own):  # an approval of other code settles nothing about this code
                return not any(each.is_of_same_code(own) for each in since)
            return attempt.verdict == "fail" and not since

        return [*approved[-1:], *filter(is_open, earlier), *self._references_before_rename(approved), own]

    def _references_before_rename(self, approved: Sequence[Attempt]) -> list[Attempt]:
        """The last approval under a former name of the config or tier and the failures since, until one under this."""
        assert self._own
        references: list[Attempt] = []
        former = attempts_before_rename(self.store, self.run.tier, self.tier_names)
        for attempt in sorted(former, key=lambda each: each.time):
            if attempt.time > self._own.time or (approved and attempt.time <= approved[-1].time):
                continue
            if attempt.has_approval:
                references = [attempt]
            elif attempt.verdict == "fail":
                references.append(attempt)
        return references

    def _weaker_than(self, reference: Attempt) -> Iterator[str]:
        was, now = reference.run, self.run
        rulebooks = [reference.review.rules] if reference.has_approval and reference.review else reference.rulebooks
        for rulebook in rulebooks:
            yield from (each.sentence for each in rule_changes(rulebook, self.rulebook) if each.is_weaker)
        if not rulebooks and was.config_digest != now.config_digest:
            yield "the graders or gates differ, and release 0.1.0 did not record what they were."
        if not rulebooks and now.trials < was.trials:
            yield f"trials goes from {was.trials} to {now.trials}."
        yield from self._baseline_changes(reference)
        if reference.has_approval and not runs.baseline(self.store, now.eval_run_id):
            yield from _no_longer_graded(*(runs.outcomes(self.store, each.eval_run_id) for each in (was, now)))
        if was.dataset_digest != now.dataset_digest and not (was.partition or now.partition):
            yield from self._case_changes(was, rulebooks)

    def _baseline_changes(self, reference: Attempt) -> Iterator[str]:
        before, now = (runs.baseline(self.store, each.eval_run_id) for each in (reference, self.run))
        had_one = before or (reference.has_approval and reference.review and reference.review.made_a_baseline)
        if had_one and not now and self.rules.gates.regression:
            yield "the baseline is gone."
        elif before and now and before != now and "regression" in self._failed_gates(reference):
            yield "the baseline that it failed against was replaced."
        elif now and before != now and reference.has_approval:
            # A run that was approved with no baseline is itself the standard for the first one.
            standard = before or runs.outcomes(self.store, reference.eval_run_id)
            yield from _drops_in_baseline(standard, now.model_copy(update={"gated": self.rulebook.compared_skills}))

    def _case_changes(self, was: Run, rulebooks: Sequence[Rulebook]) -> Iterator[str]:
        found = case_changes(datasets.load(self.store, was.dataset_digest), self._results.cases)
        yield from (each.sentence for each in found.changes(rulebooks[-1] if rulebooks else None) if each.is_weaker)
        # More cases are stricter, unless they are easy ones that lift a score over its floor.
        added = {case.id for case in found.added}
        if not added:
            return
        # A pool that misses a gate, as after an outage, says nothing about the added cases. The run can then be
        # approved only once the other attempts are set aside, so its own trials decide.
        evidence = self._results if unmet_gates(self._pool, self.rules) else self._pool
        for gate in unmet_gates(evidence, self.rules, without=added):
            if gate.verdict == "fail":
                yield f"the gate {gate.name} fails without the {count(len(added), 'added case')}."


def _drops_in_baseline(standard: Outcomes, baseline: Outcomes) -> Iterator[str]:
    """Where the baseline is worse than the standard, by the regression gate's own test for a broad drop."""
    comparison = Comparison(baseline, standard)
    for series in comparison.best.dropped:
        cases = [pair for pair in comparison.tested[series] if measured(pair.planned)]
        was = fmean(fmean(pair.before_unselected) for pair in cases)
        now = fmean(fmean(measured(pair.planned)) for pair in cases)
        yield f"the baseline is worse: {series} goes from {was:.3g} to {now:.3g} on {count(len(cases), 'case')}."


def _no_longer_graded(approved: Outcomes, now: Outcomes) -> Iterator[str]:
    """Without a baseline, nothing else would show that cases have left a skill, as when their replies are empty."""
    pairing = Pairing(now, approved)
    for series in gated_series(now):
        if cases := pairing.no_longer_graded(series):
            share = f"{len(cases)} of {len(now.cases)} cases"
            yield f"{series.skill} no longer applies to {share}, as when replies are empty: {some(cases)}."


def _with_secrets(store: Store, run: Run) -> Results:
    """The run's results as graders see them."""
    return replace(results.load(store, run), trials=results.read(store, run.eval_run_id, Trial, with_secrets=True))


def _as_clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].removesuffix(".")


def _judge_digests(rules: Rules) -> list[str]:
    return [each.digest(rules.judge) for skill in rules.scored.values() for each in skill.graders if each.uses_judge]


def _unvalidated_judge(card: Scorecard, rules: Rules, validations: Mapping[str, Validation]) -> str | None:
    for name, skill in card.skills.items():
        if any(each.validation and each.validation.status != "validated" for each in skill.graders.values()):
            return f"the judge of '{name}' is not validated; see `eval-assets judge validate`"
    for validation in map(validations.get, _judge_digests(rules)):
        if validation is None or validation.status != "validated":
            return "the judge has not stayed validated since the run; see `eval-assets judge validate`"
    return None
