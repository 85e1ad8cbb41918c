"""A target that answers each case in the reply to a POST."""

import json
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from http import HTTPStatus

from eval_assets.errors import BadInput, describe
from eval_assets.llm import Caller, CallFailed, Clock, Transient
from eval_assets.llm.addresses import Body, display_url, url_identity
from eval_assets.model import Case, Json, digest, pick
from eval_assets.privacy.secrets import excerpt
from eval_assets.support.failure_reports import is_error, is_error_text
from eval_assets.support.json_text import structured
from eval_assets.targets.attempt import AnswerTurn, TrialAttempt
from eval_assets.targets.failed_replies import (
    as_filtered,
    early_ending,
    is_filtered,
    is_web_page,
    limits_tokens,
    says_it_failed,
)
from eval_assets.targets.remote import RemoteService, RemoteSpec, ServiceReply
from eval_assets.targets.streamed_replies import join_events
from eval_assets.targets.target_report import TargetReport
from eval_assets.targets.transcripts import read_transcript

_PATHS = ("usage", "usd", "version", "transcript", "state")


class HttpTarget(RemoteSpec):
    """An endpoint that is sent each case as JSON. The paths into its reply are dotted, such as `choices.0.text`."""

    body: Body = None
    """The JSON to send, in which each text is a Jinja template. By default an object of all that a template can use:
    eval_run_id, case_id, trial, turn, tenant, input and history."""
    output: str | None = None
    """The path of the output. By default `output`, and where the reply has no such key, the whole reply."""
    error: str | None = "error"
    """The path of an error. A reply that holds one there has crashed, whatever its status. Null if your answers can
    look like failures: a field of that name, `errors`, `success: false`, a web page or the status 202."""
    stream: bool = False
    """Ask for server-sent events, and time the first bytes of a plain text. Events are joined and timed either way."""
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
        parts = ["http", url_identity(self.url, self.headers), self.body, self.output, paths]
        # These count only where they are set, so that stored digests stay as they are.
        return digest(parts if (self.error, self.stream) == ("error", False) else [*parts, self.error, self.stream])

    def check_cases(self, cases: Sequence[Case]) -> None:
        if self.body is not None:
            body = self._body()
            for case in cases:
                body(TrialAttempt(eval_run_id="", case=case, trial=0, clock=Clock(0)), case.input)

    @asynccontextmanager
    async def open(self, caller: Caller, eval_run_id: str) -> AsyncIterator[AnswerTurn]:
        body = TrialAttempt.request if self.body is None else self._body()
        async with RemoteService(self, caller, asks_for_stream=self.stream) as service:

            async def answer(attempt: TrialAttempt, input: Json) -> Json:
                request = body(attempt, input)
                on_outage = partial(self._keep_calls, attempt)

                async def post() -> Json:
                    async with caller.admitted(service.endpoint):
                        with attempt.clock.unless_retried():
                            async with attempt.clock.running():
                                started = time.perf_counter()
                                reply = await service.post(request, attempt.clock.subject, on_outage)
                            values, first_token = self._read(reply)
                            if not attempt.turn and first_token is not None:
                                attempt.first_token = first_token - started
                            try:
                                report = self._report(values, reply, service)
                            except Transient:
                                self._keep_calls(attempt, reply.text, values.get("transcript"))
                                raise
                            return report.apply_to(attempt, caller)

                output = await caller.retrying(service.endpoint, post, attempt.clock)
                attempt.version = attempt.version or await service.version()
                return output

            yield answer

    def _body(self) -> Callable[[TrialAttempt, Json], Json]:
        from eval_assets.support import templates

        render = templates.body(self.body, "target.http.body")
        if not (templates.uses(self.body, "input") or templates.uses(self.body, "case_id")):
            raise BadInput("target.http.body never uses `input`, so no case would be sent. Add {{ input }}.")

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

    def _read(self, reply: ServiceReply) -> tuple[dict[str, Json], float | None]:
        """The output and the values beside it, by their names. Also when the first token came, if it was streamed."""
        if not reply.text.strip():
            raise CallFailed("the reply is empty")
        if self.error and is_web_page(reply.text):
            raise CallFailed(f"the reply is a web page, and not an answer: {excerpt(reply.text)!r}")
        if self.error and is_error_text(reply.text):
            raise CallFailed(f"the reply is an error, and not an answer: {excerpt(reply.text)!r}")
        if self.error and reply.status == HTTPStatus.ACCEPTED:
            raise CallFailed("HTTP 202 says that the answer is not ready. For a later answer, use a webhook target")
        may_run_out = limits_tokens(self.body)
        if reply.body.is_stream:
            paths = {name: path for name in ("error", *_PATHS) if (path := getattr(self, name))}
            return join_events(reply.body.events(), self.output, paths, may_run_out=may_run_out)
        parsed = self._parse(reply)
        path = self.output or ("output" if isinstance(parsed, dict) and "output" in parsed else None)
        # Where the whole reply is the output, a field of it that happens to be named `state` is not about the trial.
        names = [name for name in _PATHS if getattr(self, name) and (path or name in self.model_fields_set)]
        values = {name: pick(parsed, getattr(self, name)) for name in names} | {"output": pick(parsed, path)}
        if self.error and self.error != self.output and isinstance(parsed, dict | list):
            is_usual = self.error == "error" and self.output not in ("status", "errors")
            is_problem = reply.body.content_type == "application/problem+json"
            says_so = is_usual and (is_problem or says_it_failed(parsed, path))
            ending = early_ending(parsed, may_run_out=may_run_out)
            error = pick(parsed, self.error)
            values["error"] = error if is_error(error) else parsed if says_so else ending
            values = as_filtered(values) if is_filtered(parsed) else values
        is_streamed_text = self.stream and parsed is reply.text
        return values, reply.body.chunks[0][0] if is_streamed_text else None

    def _keep_calls(self, attempt: TrialAttempt, text: str, streamed: Json = None) -> None:
        """Keep the tool calls of a reply that is to be retried, if its text or its stream has a readable transcript."""
        if self.transcript and (transcript := streamed or pick(structured(text), self.transcript)):
            with suppress(CallFailed):
                attempt.keep_retried_calls(read_transcript(structured(transcript)))

    def _parse(self, reply: ServiceReply) -> Json:
        must_be_json = self.output or reply.body.content_type.endswith("json")
        try:
            return json.loads(reply.text) if must_be_json or reply.text.lstrip().startswith(("{", "[")) else reply.text
        except (ValueError, RecursionError):
            if must_be_json:
                raise CallFailed(f"the reply is not JSON: {excerpt(reply.text)!r}") from None
            return reply.text

    def _report(self, values: dict[str, Json], reply: ServiceReply, service: RemoteService) -> TargetReport:
        """Raises the failure at once if the reply holds an error that is not the target's fault."""
        problem = None
        if is_error(values.get("error")):
            if not isinstance(failure := service.failure_inside(values["error"]), CallFailed):
                raise failure
            problem = str(failure)
        elif values["output"] is None and reply.body.is_stream:
            problem = f"no event of the stream holds a text. Give its path as `output`: {excerpt(reply.text)!r}"
        elif values["output"] is None:
            problem = f"the reply has nothing at '{self.output or 'output'}': {excerpt(reply.text)!r}"
        return TargetReport.read(values | {"error": problem})
