"""Runs one of the online analyses over a day of production's traffic, and stores its report."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Literal, TypeAlias

from eval_assets.config import Project
from eval_assets.errors import BadInput
from eval_assets.graders import without_optional
from eval_assets.judge import label_store
from eval_assets.llm import Caller, ModelSpec, StopCause
from eval_assets.model import Trace, digest
from eval_assets.online import Experiment, Monitor, Shadow, daily_reports
from eval_assets.online.ab import AbReport, ab
from eval_assets.online.daily_reports import DailyReport
from eval_assets.online.mine import MiningReport, mine
from eval_assets.online.monitor import MonitorReport, monitor
from eval_assets.online.shadow import ShadowReport, shadow
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.traffic import Traffic
from eval_assets.steps.dataset import traffic_of
from eval_assets.store import Store
from eval_assets.store.production_cache import ProductionCache
from eval_assets.support import process_state
from eval_assets.support.event_loop import run_async
from eval_assets.targets.blocking import unblocking

AnalysisName: TypeAlias = Literal["monitor", "shadow", "experiment", "failure_patterns"]
"""The name of an analysis, which is that of its section in the config."""

REPORTS: dict[AnalysisName, type[DailyReport]] = {
    "monitor": MonitorReport,
    "shadow": ShadowReport,
    "experiment": AbReport,
    "failure_patterns": MiningReport,
}


def monitored(project: Project) -> Monitor:
    """The `monitor` section, without its optional graders where there is no judge."""
    spec: Monitor = project.section("monitor")
    kept = spec.graders if project.file.judge else without_optional(spec.graders)
    return spec.model_copy(update={"graders": kept})


def version(project: Project, kind: AnalysisName) -> str:
    """A digest of everything in the config that can change the report."""
    spec = project.section(kind)
    source = project.production.meaning()
    graders = [each.digest(project.file.judge) for each in spec.graders] if kind == "monitor" else []
    unset = {"compare_from"} if kind == "monitor" and spec.compare_from is None else set()
    own = spec.model_dump(mode="json", exclude={"candidate", "graders", *unset})
    return digest([own, graders, spec.digest() if kind == "shadow" else None, source, project.file.timezone])


def stored_under(project: Project, kind: AnalysisName) -> str:
    """The version that a report is stored under. A shadow's ignores the floors, so that its days stay pooled."""
    return str(project.section(kind).digest()) if kind == "shadow" else version(project, kind)


@dataclass(frozen=True)
class Analysis:
    """Hands an analysis of `online/` its options, the day's traces, a redactor and a model caller."""

    project: Project
    store: Store
    day: date
    run_id: str
    unattended: bool = False
    _skipped: Counter[str] = field(default_factory=Counter)

    def run(self, kind: AnalysisName) -> DailyReport:
        spec, key = self.project.section(kind), stored_under(self.project, kind)
        from eval_assets.steps.erasing import expire_old_text  # slow to import

        expire_old_text(self.project)
        redactor = self._traffic.redactor
        report: DailyReport
        if kind == "monitor":
            report = run_async(self._monitor(monitored(self.project), redactor))
        elif kind == "shadow":
            report = run_async(self._shadow(spec, redactor, key))
        elif kind == "experiment":
            report = self._experiment(spec, redactor)
        else:
            report = mine(self._read(days=1), redactor, spec, self._skipped)
        with self._traffic.keeping():
            daily_reports.save(self.store, kind, self.day, key, report)
        return report

    async def _monitor(self, spec: Monitor, redactor: Redactor) -> MonitorReport:
        start, end = self._traffic.window(self.day, 1)
        judge, columns = self.project.file.judge, self.project.production.columns
        async with self._caller(judge if any(each.uses_judge for each in spec.graders) else None) as caller:
            return await monitor(
                self._traffic.between(spec.since(start), end, self._skipped),
                spec,
                start=start,
                end=end,
                local_day=self.day,
                previous=daily_reports.newest_before(self.store, "monitor", self.day, MonitorReport),
                redactor=redactor,
                caller=caller,
                judge=judge,
                validations=label_store.validations(self.store),
                records_errors=not columns or "error" in columns,
                skipped=self._skipped,
            )

    async def _shadow(self, spec: Shadow, redactor: Redactor, key: str) -> ShadowReport:
        self._require("shadow", "output", "input" if spec.candidate else "candidate")
        async with self._caller(spec.candidate.model if spec.candidate else None) as caller:
            with unblocking(caller.timeout, self.project.file.limits.deadline()):
                return await shadow(
                    self._read(days=1),
                    spec,
                    redactor=redactor,
                    caller=caller,
                    eval_run_id=f"shadow-{self.run_id}",
                    earlier=daily_reports.before(self.store, "shadow", self.day, ShadowReport, key),
                    skipped=self._skipped,
                    cache=not self.unattended,
                )

    def _experiment(self, spec: Experiment, redactor: Redactor) -> AbReport:
        self._require("experiment", "variant", "outcome")
        return ab(self._read(spec.days), spec, redactor, self._skipped)

    @cached_property
    def _traffic(self) -> Traffic:
        return traffic_of(self.project, self.store)

    def _read(self, days: int) -> Iterator[Trace]:
        return self._traffic.read(self.day, days, self._skipped)

    def _require(self, section: str, *names: str) -> None:
        """Refuse a table whose mapping would leave every day unmeasured."""
        mapped = {key.partition(".")[0] for key in self.project.production.mapped}
        if mapped and (absent := [f"`{name}`" for name in names if name not in mapped]):
            raise BadInput(f"{section}: production.columns maps nothing to {' or '.join(absent)}. Map a column to it.")

    @asynccontextmanager
    async def _caller(self, model: ModelSpec | None) -> AsyncIterator[Caller]:
        limits = self.project.file.limits
        limits.check_price(model)
        cache = ProductionCache(self.store, self._traffic.redactor.redact)
        async with limits.unattended(self.unattended).caller(cache) as caller:
            why = (StopCause.TIME_LIMIT, "the time limit (max_time) is reached")
            timer = limits.max_time and asyncio.get_running_loop().call_later(limits.max_time, caller.stop, *why)
            try:
                with process_state.muted() if self.project.redaction_policy.enabled else nullcontext():
                    yield caller
            finally:
                if timer:
                    timer.cancel()
