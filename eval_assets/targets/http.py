"""A target that answers each case in the reply to a POST."""

import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from pydantic import JsonValue

from eval_assets.errors import BadInput, describe
from eval_assets.llm import Caller, CallFailed, Clock
from eval_assets.llm.addresses import display_url, url_identity
from eval_assets.model import Case, Json, digest, pick
from eval_assets.privacy.secrets import excerpt
from eval_assets.targets.attempt import AnswerTurn, TrialAttempt
from eval_assets.targets.remote import RemoteService, RemoteSpec
from eval_assets.targets.target_report import TargetReport

_PATHS = ("usage", "usd", "version", "transcript", "state")


class HttpTarget(RemoteSpec):
    """An endpoint that is sent each case as JSON. The paths into its reply are dotted, such as `choices.0.text`."""

    body: JsonValue = None
    """The JSON to send, in which each text is a Jinja template. By default an object of all that a template can use:
    eval_run_id, case_id, trial, turn, tenant, input and history."""
    output: str | None = None
    """The path of the output. By default `output`, and where the reply has no such key, the whole reply."""
    usage: str | None = "usage"
    """The path of the token counts, under OpenAI's or Anthropic's names."""
    usd: str | None = "usd"
    """The path of the cost in dollars."""
    version: str | None = "version"
    """The path of the deployed commit."""
    transcript: str | None = "transcript"
    """The path of the steps, as OpenAI or Anthropic messages."""
    state: str | None = "state"
    """The path of the final state."""

    def describe(self) -> str:
        return f"POST {display_url(self.url)}"

    def digest(self) -> str:
        paths = [getattr(self, name) for name in _PATHS]
        return digest(["http", url_identity(self.url, self.headers), self.body, self.output, paths])

    def check_cases(self, cases: Sequence[Case]) -> None:
        if self.body is not None:
            body = self._body()
            for case in cases:
                body(TrialAttempt(eval_run_id="", case=case, trial=0, clock=Clock(0)), case.input)

    @asynccontextmanager
    async def open(self, caller: Caller, eval_run_id: str) -> AsyncIterator[AnswerTurn]:
        body = TrialAttempt.request if self.body is None else self._body()
        async with RemoteService(self, caller) as service:

            async def answer(attempt: TrialAttempt, input: Json) -> Json:
                request = body(attempt, input)

                async def post() -> Json:
                    async with caller.admitted(service.endpoint):
                        async with attempt.clock.running():
                            reply = await service.post(request, attempt.clock.subject)
                        return self._report(*reply).apply_to(attempt, caller)

                output = await caller.retrying(service.endpoint, post, attempt.clock)
                attempt.version = attempt.version or await service.version()
                return output

            yield answer

    def _body(self) -> Callable[[TrialAttempt, Json], Json]:
        from eval_assets.support import templates

        render = templates.body(self.body, "target.http.body")

        def body(attempt: TrialAttempt, input: Json) -> Json:
            values = attempt.request(input)
            try:
                return render(values)
            except Exception as error:
                raise BadInput(
                    f"target.http.body cannot be filled in for {attempt.case.source or attempt.case.id}: "
                    f"{describe(error)}. It can use {', '.join(values)}."
                ) from None

        return body

    def _report(self, text: str, is_json: bool) -> TargetReport:
        if not text.strip():
            raise CallFailed("the reply is empty")
        try:
            reply = json.loads(text) if is_json or self.output or text.lstrip().startswith(("{", "[")) else text
        except (ValueError, RecursionError):
            if is_json or self.output:
                raise CallFailed(f"the reply is not JSON: {excerpt(text)!r}") from None
            reply = text
        path = self.output or ("output" if isinstance(reply, dict) and "output" in reply else None)
        # Where the whole reply is the output, a field of it that happens to be named `state` is not about the trial.
        names = [name for name in _PATHS if getattr(self, name) and (path or name in self.model_fields_set)]
        values = {name: pick(reply, getattr(self, name)) for name in names} | {"output": pick(reply, path)}
        if path and values["output"] is None:
            values["error"] = f"the reply has nothing at '{path}': {excerpt(text)!r}"
        return TargetReport.read(values)
