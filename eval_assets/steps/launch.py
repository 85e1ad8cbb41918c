"""A launch is one start of a tier. A run that is resumed takes several launches."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path

from eval_assets.config import Project, RunOptions, Tier, load_project
from eval_assets.errors import BadInput, suggest
from eval_assets.llm import Cache, Caller
from eval_assets.model import Case, Run
from eval_assets.privacy.redaction import Redactor
from eval_assets.privacy.run_redaction import RunRedaction
from eval_assets.regression.tier_baseline import TierBaseline
from eval_assets.steps.sanity_agents import sanity_target
from eval_assets.steps.unredacted import passed_unredacted
from eval_assets.store import Store, datasets, media, people, runs, settings
from eval_assets.store.cache import StoreCache
from eval_assets.store.production_cache import ProductionCache
from eval_assets.support import process_state
from eval_assets.support.git import Checkout, checkout
from eval_assets.support.home import report_folder

_WHILE_DEBUGGING = {"concurrency": 1, "timeout": 24 * 3600.0, "max_time": None}
"""Limits under which a person can stop in a debugger: calls are made on the main thread, and may take all day."""


@dataclass(frozen=True)
class Launch:
    """What every step works with: the tier with this launch's options applied, the store and the baseline."""

    project: Project
    tier_name: str
    options: RunOptions = field(default_factory=RunOptions)
    day: date | None = None
    """The partition, for a tier from production."""

    @property
    def store(self) -> Store:
        return self.project.store

    @cached_property
    def tier(self) -> Tier:
        tier, options = self.project.tier(self.tier_name), self.options
        given = options.model_dump(include={"concurrency", "max_time"}, exclude_none=True)
        given = _WHILE_DEBUGGING | given if self.is_debugging else given
        tier = replace(
            tier,
            has_chosen_trials=tier.has_chosen_trials or bool(options.trials),
            limits=tier.limits.unattended(options.unattended).model_copy(update=given),
            spec=tier.spec.model_copy(
                update={
                    "trials": options.trials or tier.spec.trials,
                    "real_values": tier.spec.real_values and not options.dataset,  # a file is sent as it is
                }
            ),
        )
        if options.sanity_agent:
            return replace(tier, target_or_problem=sanity_target(tier, options.sanity_agent, self.store))
        if options.target_from:
            other = load_project(Path(options.target_from)).tier(tier.name)
            return replace(tier, target_or_problem=other.target_or_problem)
        if (name := options.matrix_target) is None:
            return tier
        matrix = self.project.section("matrix")
        if name not in matrix:
            raise BadInput(f"the matrix has no target '{name}'. {suggest(name, matrix)}")
        return replace(tier, target_or_problem=matrix[name])

    @cached_property
    def baseline(self) -> TierBaseline:
        return TierBaseline(
            store=self.store,
            tier=self.tier_name,
            tier_names=self.project.tiers.keys(),
            root=self.project.root,
            file=self.tier.spec.baseline,
            default_branch=self.project.file.default_branch,
            gates=self.tier.rules.gates,
            action=self.options.baseline_action,
            named_run=self.options.baseline,
            unattended=self.options.unattended,
            is_scheduled=bool(self.tier.spec.schedule),
            is_sampled=bool(self.tier.spec.from_production),
        )

    @property
    def dataset(self) -> Path | None:
        """The file to read, or None to sample production."""
        return self.project.root / self.options.dataset if self.options.dataset else self.tier.dataset

    @property
    def has_other_dataset(self) -> bool:
        own = self.tier.dataset
        return self.dataset is not None and (own is None or self.dataset.resolve() != own.resolve())

    @property
    def ad_hoc(self) -> bool:
        """Whether the options make this something other than the tier's own evaluation."""
        return self.why_ad_hoc is not None

    @property
    def why_ad_hoc(self) -> str | None:
        options, trials = self.options, self.project.tier(self.tier_name).spec.trials
        causes = {
            f"its dataset, {Path(options.dataset or '').name}, is not the tier's own": self.has_other_dataset,
            "it has only a part of the tier's cases": options.is_partial,
            "its target is not the tier's own": options.matrix_target or options.target_from or options.sanity_agent,
            f"it has fewer trials a case than the tier's {trials}": self.tier.spec.trials < trials,
            f"it is compared with run {options.baseline}, and not with the tier's baseline": options.baseline,
            "its sample of production is provisional": options.provisional,
        }
        return next((cause for cause, applies in causes.items() if applies), None)

    @property
    def is_debugging(self) -> bool:
        """Whether a person asked for one case of a target with code of its own, which may call `breakpoint()`."""
        options, target = self.options, self.project.tier(self.tier_name).target_or_problem
        is_one_case = options.limit == 1 or len(set(options.cases or ())) == 1
        has_code = not isinstance(target, str) and bool(target.python or target.environment)
        return is_one_case and has_code and not options.unattended

    @property
    def use_cache(self) -> bool:
        return self.tier.spec.cache is not False

    @property
    def renews_replies(self) -> bool:
        """Unattended runs exist to catch drift. They replace cached replies, or the next run would hide it again."""
        return self.options.fresh or self.options.unattended

    @property
    def renews_verdicts(self) -> bool:
        """A judge of the team's own may have been a stub when it was cached. An approval takes no such risk at all."""
        judge, tier = self.tier.rules.judge, self.tier.spec
        if self.renews_replies or judge is None or judge.at_providers_api:
            return self.renews_replies
        return tier.approval or (judge.is_local and tier.cache is not True)

    @property
    def wants_batches(self) -> bool:
        """A batch may take a day, so by default a launch that someone may be waiting for sends none."""
        options = self.options
        if options.batch is not None:
            return options.batch
        return options.unattended and bool(self.tier.spec.schedule) and not (options.is_partial or options.fail_fast)

    @property
    def on_workers(self) -> bool:
        if self.options.workers and self.options.fail_fast:
            raise BadInput("--fail-fast runs its trials in this process, and not on --workers. Leave one of them out.")
        by_default = self.tier.limits.workers and not (self.is_debugging or self.options.fail_fast)
        return by_default if self.options.workers is None else self.options.workers

    @property
    def target_root(self) -> Path:
        """The folder of the config that the target comes from."""
        return Path(self.options.target_from).parent if self.options.target_from else self.project.root

    def checkout(self) -> Checkout:
        """What git says of the target's code at this moment."""
        return checkout(self.target_root, self.project.home)

    def cases(self, run: Run, only: Collection[str] | None = None) -> list[Case]:
        cases = datasets.load(self.store, run.dataset_digest)
        return cases if only is None else [case for case in cases if case.id in only]

    def redaction(self, run: Run) -> RunRedaction | None:
        """What redacts the answers that may hold personal data from production. None if the run has none."""
        policy, target = self.project.redaction_policy, self.tier.target_or_problem
        if not policy.enabled:
            return None
        from_production = self._cases_from_production(run)
        if not (cases := self.cases(run) if self._looks_people_up else from_production):
            return None
        config = [each.model_dump(mode="json") for each in (*self.tier.graders, target) if not isinstance(each, str)]
        return RunRedaction(
            redactor=Redactor(settings.redaction_key(self.store), policy=policy),
            cases={case.id: case for case in cases},
            config=config,
            known_people=people.known(self.store),
            grade_unredacted=partial(passed_unredacted, self.tier.rules.plan, {case.id for case in from_production}),
        )

    @property
    def _looks_people_up(self) -> bool:
        """A system that needs `real_values` looks its customers up, and may do so for a case of any tier."""
        return any(tier.spec.real_values for tier in self.project.tiers.values())

    def _cases_from_production(self, run: Run) -> list[Case]:
        """All cases of a sample, or the promoted rows of a dataset file with their variants."""
        cases = self.cases(run)
        if self._is_sampled(run):
            return cases
        # Without a `production` section, `source_id` alone may be a column of the team's own. `promote` adds `reason`.
        has_production = self.project.has("production")
        promoted = {case.id for case in cases if case.source_id and (has_production or case.reason)}
        return [case for case in cases if (case.variant.of if case.variant else case.id) in promoted]

    def _is_sampled(self, run: Run) -> bool:
        return any(case.stratum for case in self.cases(run)[:1])

    def report_folder(self, eval_run_id: str) -> Path:
        if self.options.out:
            return self.project.root / self.options.out
        return report_folder(self.project.home, eval_run_id)

    @asynccontextmanager
    async def caller(self, eval_run_id: str) -> AsyncIterator[Caller]:
        """A caller whose budget counts on from what the run has already spent.

        While it is open for a sample of production, what the user's code prints is dropped. It cannot be redacted,
        and would be kept in the logs of CI or Dagster.
        """
        run = runs.get(self.store, eval_run_id)
        cache = self._cache(run)
        caller = self.tier.limits.caller(cache, *runs.spending(self.store, eval_run_id))
        caller.read_media = partial(media.read, self.store)
        caller.caches_any_url = self.tier.spec.cache is True
        caller.renews_replies, caller.renews_verdicts = self.renews_replies, self.renews_verdicts
        is_private = self._is_sampled(run) and self.project.redaction_policy.enabled and not self.is_debugging
        with process_state.muted() if is_private else nullcontext():
            async with caller:
                yield caller

    def _cache(self, run: Run) -> Cache:
        """A reply about a promoted row can hold real values only if tools or the user's own server gave them."""
        target = self.tier.target_or_problem
        may_look_up = self.tier.spec.cache is True or (not isinstance(target, str) and target.environment)
        if not (self._is_sampled(run) or (may_look_up and (self._looks_people_up or self._cases_from_production(run)))):
            return StoreCache(self.store)
        redaction = self.redaction(run)
        return ProductionCache(self.store, redaction.reply if redaction else lambda reply: reply)
