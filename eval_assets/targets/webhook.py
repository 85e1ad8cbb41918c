"""A target that accepts each case at a webhook and writes its answer to a table, as it does in production."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Self

from pydantic import PositiveFloat, field_validator, model_validator

from eval_assets.errors import BadInput, Unreached
from eval_assets.llm import Caller
from eval_assets.llm.addresses import display_url, url_identity
from eval_assets.model import Case, Json, digest
from eval_assets.support.spec import Spec
from eval_assets.tables.columns import RowFields
from eval_assets.targets.attempt import AnswerTurn, TrialAttempt
from eval_assets.targets.remote import RemoteService, RemoteSpec
from eval_assets.targets.target_report import FIELDS, TargetReport

_FIELDS = RowFields(("eval_run_id", "case_id", "trial", "turn", *FIELDS), nested=("output",))


class ResultsSpec(Spec):
    """The system's own table. It is only read."""

    url: str
    """The database, as a SQLAlchemy URL."""
    table: str
    """The table or view, as `name` or `schema.name`."""
    columns: dict[str, str | None] = {}
    """Maps these fields to columns with other names. Required: eval_run_id, case_id, trial, and output or
    output.*. Optional: turn, error, latency, usage, input_tokens, output_tokens, cached_tokens, usd, model, version,
    transcript, state. Null ignores a column that only shares a field's name."""

    @field_validator("columns")
    @classmethod
    def _known_fields(cls, columns: dict[str, str | None]) -> dict[str, str | None]:
        _FIELDS.check(columns)
        return columns


class WebhookTarget(RemoteSpec):
    """Each case is POSTed with its eval_run_id, case_id, trial and turn, and its row is read back by those."""

    side_effects_suppressed: bool = False
    """Must be `true`: your statement that a request with an eval_run_id sends no mail and changes nothing real."""
    results: ResultsSpec
    """Where the system writes its answers."""
    poll_interval: PositiveFloat = 0.25
    """Seconds between looks at the table."""

    @model_validator(mode="after")
    def _harmless(self) -> Self:
        if not self.side_effects_suppressed:
            raise ValueError(
                "a replayed case could send real mail or change real records. Make the system suppress side effects "
                "for requests that carry an eval_run_id, then set side_effects_suppressed: true."
            )
        return self

    def describe(self) -> str:
        return f"webhook {display_url(self.url)}"

    def digest(self) -> str:
        return digest(["webhook", url_identity(self.url, self.headers), self.results.table, self.results.columns])

    def check_cases(self, cases: Sequence[Case]) -> None:
        from eval_assets.targets.results_table import ResultsTable

        with ResultsTable(self.results.url, self.results.table, self.results.columns, _FIELDS, self.root) as table:
            if "turn" not in table.columns and (chain := next((case for case in cases if case.turns), None)):
                raise BadInput(
                    f"{chain.source or chain.id} is a chain, so the table {self.results.table} needs a column for the "
                    "request's `turn`. Add one, or name it in results.columns."
                )

    def check_new_run(self, eval_run_id: str) -> None:
        """Refuse an id that the table already has. Its rows may be an older system's, and would be graded as new."""
        from eval_assets.tables.database import explained
        from eval_assets.targets.results_table import ResultsTable

        with (
            ResultsTable(self.results.url, self.results.table, self.results.columns, _FIELDS, self.root) as table,
            explained(self.results.url, "target.webhook.results.url"),
        ):
            if table.read(eval_run_id):
                raise BadInput(
                    f"the table {self.results.table} already has rows of a run {eval_run_id}, which this store does "
                    "not know. They may come from an older version of the system. Use a new --job-id."
                )

    @asynccontextmanager
    async def open(self, caller: Caller, eval_run_id: str) -> AsyncIterator[AnswerTurn]:
        from eval_assets.targets.results_table import Poller, ResultsTable

        with ResultsTable(self.results.url, self.results.table, self.results.columns, _FIELDS, self.root) as table:
            async with (
                Poller(table, eval_run_id, self.poll_interval, caller) as poller,
                RemoteService(self, caller) as service,
            ):

                async def answer(attempt: TrialAttempt, input: Json) -> Json:
                    key, clock = (attempt.case.id, attempt.trial, attempt.turn), attempt.clock
                    if (row := poller.earlier.pop(key, None)) is not None:
                        return _apply_row(attempt, row, None, caller)
                    posts = 0

                    async def replay() -> Json:
                        nonlocal posts
                        async with caller.admitted(service.endpoint):
                            # The last POST may have been accepted although its reply was lost.
                            if posts and (row := await poller.look(key)) is not None:
                                return _apply_row(attempt, row, None, caller)
                            posts += 1
                            before, started = clock.latency, time.perf_counter()
                            deadline = asyncio.get_running_loop().time() + clock.remaining()
                            async with clock.running():
                                await service.post(attempt.request(input), clock.subject)
                            try:
                                row = await poller.wait(key, deadline, clock.timeout)
                            finally:
                                clock.latency = before + time.perf_counter() - started
                            return _apply_row(attempt, row, before, caller)

                    output = await caller.retrying(service.endpoint, replay, clock)
                    attempt.version = attempt.version or await service.version()
                    return output

                yield answer


def _apply_row(attempt: TrialAttempt, row: Json, before: float | None, caller: Caller) -> Json:
    """Record a turn's row in the attempt, and return its output.

    `before` is the trial's latency before this turn, or None if we did not time the turn.
    """
    from eval_assets.targets.results_table import HAS_OTHER_RESULT

    if row.get(HAS_OTHER_RESULT):
        raise Unreached("the table has two different results for this trial. Have the system write only one")
    report = TargetReport.read(row)
    if report.latency is not None:
        attempt.clock.latency = (attempt.clock.latency if before is None else before) + report.latency
    elif before is None:
        attempt.timed = False
    return report.apply_to(attempt, caller)
