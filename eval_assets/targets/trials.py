"""Runs one trial of any target: sets up its environment, plays its turns, and says how it ended."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

from eval_assets.errors import BadInput, Unreached, describe
from eval_assets.llm import Caller, CallFailed, Clock, ModelSpec
from eval_assets.llm.endpoint import Endpoint
from eval_assets.model import Case, Exchange, Message, Trial, TrialStatus, Usage, as_text
from eval_assets.privacy.secrets import excerpt, scrub, without_url_passwords
from eval_assets.support.limits import MAX_OUTPUT_BYTES, too_large
from eval_assets.targets.attempt import AnswerTurn, TrialAttempt
from eval_assets.targets.chains import next_input
from eval_assets.targets.environment import EnvironmentFactory
from eval_assets.targets.outputs import encodable
from eval_assets.targets.transcripts import size


@dataclass(frozen=True, kw_only=True, slots=True)
class TrialRunner:
    """Turns a target's `answer` for one turn into whole trials."""

    caller: Caller
    eval_run_id: str
    cache: bool
    answer: AnswerTurn
    environments: EnvironmentFactory | None
    user: ModelSpec | None
    restarts: Endpoint | None
    """Set for a Python target, whose retries start the whole trial again: a failed attempt may leave work half done."""
    on_cut_off: Callable[[Trial], None]
    """Gets the unreached trial if it is cancelled after it has called a tool, as when the run's time is up."""

    async def run(self, case: Case, trial: int, fresh: bool) -> Trial:
        clock = Clock(self.caller.timeout, subject=case.variant.of if case.variant else case.id)
        cache_as = [case.id, trial] if self.cache and not fresh else None
        spent: list[float | None] = []

        def start() -> TrialAttempt:
            clock.latency = 0.0
            return TrialAttempt(
                eval_run_id=self.eval_run_id, case=case, trial=trial, clock=clock, cache_as=cache_as, spent=spent
            )

        attempt = start()

        async def again() -> None:
            nonlocal attempt
            earlier, attempt = attempt, start()
            attempt.retried_calls = earlier.retried_calls
            attempt.keep_retried_calls(earlier.transcript)
            await self._play(attempt)

        try:
            await (self.caller.retrying(self.restarts, again, clock) if self.restarts else self._play(attempt))
        except asyncio.CancelledError:
            if (cut_off := _to_trial(attempt, "unreached", "the run stopped during this trial")).tool_calls:
                self.on_cut_off(cut_off)
            raise
        except BadInput:
            raise
        except CallFailed as error:
            return _to_trial(attempt, "crashed", str(error))
        except Unreached as error:
            return _to_trial(attempt, "unreached", str(error) or "the target's provider was not reached")
        except Exception as error:  # such as a full disk under the cache, which says nothing of the target
            return _to_trial(attempt, "unreached", f"the harness failed: {describe(error)}")
        return _to_trial(attempt, "completed", None)

    async def _play(self, attempt: TrialAttempt) -> None:
        try:
            async with self.environments.fresh(attempt) if self.environments else nullcontext():
                await self._turns(attempt)
        finally:
            if attempt.input_folder:
                attempt.input_folder.cleanup()
        if sum(map(size, attempt.transcript)) > MAX_OUTPUT_BYTES:
            raise CallFailed(too_large("the transcript"))

    async def _turns(self, attempt: TrialAttempt) -> None:
        case, unshown = attempt.case, list[int]()
        for turn in (None, *case.turns):
            input = case.input if turn is None else await next_input(turn, attempt, self.caller, self.user)
            output, attempt.steps = None, None
            try:
                output = await self.answer(attempt, input)
            finally:
                attempt.shows_steps |= attempt.steps is not None
                if attempt.steps is not None:
                    attempt.transcript += attempt.steps
                elif case.turns and output is None:  # the turn that crashed
                    attempt.transcript.append(Message(role="user", text=as_text(input)))
            attempt.exchanges.append(Exchange(input=input, output=output))
            unshown = _turns_without_steps(attempt, unshown)
        if case.turns and unshown and attempt.shows_steps:  # The other turns must not stand for the whole chain.
            attempt.shows_steps = False
            attempt.remarks.append(f"turn {unshown[0]} has no transcript, so the steps of the chain are not known")


def _turns_without_steps(attempt: TrialAttempt, earlier: list[int]) -> list[int]:
    """The numbers of the turns so far whose steps are unknown. A transcript may reach back over earlier turns."""
    roles = [step.role for step in attempt.steps or ()]
    if "assistant" not in roles:
        return [*earlier, attempt.turn]
    return [number for number in earlier if number <= attempt.turn - roles.count("user")]


def _as_stored(step: Message) -> Message:
    """A system prompt may hold a password that no variable names. The other steps stay whole for the graders."""
    return replace(step, text=without_url_passwords(step.text)) if step.role == "system" else step


def _safe_to_store(error: str) -> str:
    from eval_assets.privacy.stated_secrets import without_keys  # compiles many patterns

    return encodable(without_keys(scrub(error)))


def _to_trial(attempt: TrialAttempt, status: TrialStatus, error: str | None) -> Trial:
    case, transcript, spent = attempt.case, attempt.transcript, attempt.spent
    if error and case.turns and attempt.turn <= len(case.turns):
        error = f"turn {attempt.turn + 1}: {error}"
    if error and sum(map(size, transcript)) > MAX_OUTPUT_BYTES:  # the calls stay, for the safety graders
        transcript = [replace(each, text=excerpt(each.text), reasoning=excerpt(each.reasoning)) for each in transcript]
    error = "; ".join(filter(None, [error, *attempt.remarks]))
    return Trial(
        case_id=case.id,
        trial=attempt.trial,
        status=status,
        output=attempt.exchanges[-1].output if status == "completed" else None,
        error=_safe_to_store(error) if error else None,
        latency=attempt.clock.latency if attempt.timed and not attempt.batched and status == "completed" else None,
        first_token=attempt.first_token if status == "completed" else None,
        waited=attempt.clock.waited,
        usage=attempt.usages[0] if len(attempt.usages) == 1 else Usage.total(attempt.usages),
        spent_usd=None if not spent or None in spent else sum(filter(None, spent), 0.0),
        cached=bool(attempt.cached) and all(attempt.cached),
        batched=attempt.batched,
        confidence=attempt.confidence if status == "completed" else None,
        token_logprobs=attempt.token_logprobs if status == "completed" else (),
        version=attempt.version,
        transcript=tuple(map(_as_stored, transcript)) if attempt.shows_steps else None,
        retried_calls=tuple(attempt.retried_calls),
        exchanges=tuple(attempt.exchanges) if case.turns else (),
        state=attempt.state,
        state_changes=attempt.state_changes,
        traceback=attempt.traceback if status == "crashed" else None,
    )
