"""A target that is a model and a prompt, with a loop over the environment's tools."""

import json
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, JsonValue, PositiveInt, model_validator

from eval_assets.errors import BadInput, Ungraded, Unreached, describe
from eval_assets.llm import Caller, CallFailed, ModelSpec, Reply, parse_messages
from eval_assets.llm.cache import MAX_REPLY_AGE
from eval_assets.llm.media_messages import refusal_of_media, with_media
from eval_assets.llm.messages import NamedMessage, NativeMessage
from eval_assets.model import Case, Json, Message, ToolCall, Usage, as_text, digest, fields_of
from eval_assets.model.media import media_in
from eval_assets.privacy.secrets import excerpt
from eval_assets.support import threads
from eval_assets.support.json_text import parse_json, without_fence
from eval_assets.targets.attempt import AnswerTurn, TrialAttempt
from eval_assets.targets.failed_replies import CUT_BY_FILTER
from eval_assets.targets.outputs import encodable, to_output
from eval_assets.targets.transcripts import read_transcript

_JUST_INPUT = re.compile(r"\{\{\s*input\s*\}\}\n?")
_MEDIA = ("image", "image_url", "input_audio", "file", "document", "input_image", "input_file")


class ChatTarget(ModelSpec):
    """A model and a prompt. Prompts are Jinja templates over `input` and `tenant`."""

    model_config = ConfigDict(serialize_by_alias=True)

    prompt: str | None = None
    """The user's message. By default the input itself, and an input that is a list of messages is sent as such."""
    prompt_file: str | None = None
    """A file that holds `prompt`."""
    system: str | None = None
    """The system prompt."""
    system_file: str | None = None
    """A file that holds `system`."""
    parse_json: bool = Field(False, alias="json")
    """Read the reply as a JSON object, so that graders can pick its fields. Any other reply is a crash."""
    reply_schema: dict[str, JsonValue] | str | None = Field(None, alias="schema")
    """A JSON Schema, or a file of one, to ask for as structured output. A reply that does not fit is a crash."""
    logprobs: bool = False
    """Take the reply's probability as its confidence. Not for Anthropic's protocol."""
    max_steps: PositiveInt = 20
    """The most replies in one turn. A model that still calls tools in the last has crashed."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in ("prompt", "system"):
            if getattr(self, name) is not None and getattr(self, f"{name}_file") is not None:
                raise ValueError(f"give either {name} or {name}_file, not both.")
        if self.logprobs and not self.usual_api.gives_logprobs:
            raise ValueError(
                f"{self.provider} gives no logprobs. Have the model state its confidence in a field instead."
            )
        return self

    def describe(self) -> str:
        return f"{self.provider} {self.model}"

    def digest(self) -> str:
        asking = [self._text("prompt"), self._text("system"), self._schema(), self.parse_json, self.logprobs]
        return digest([super().digest(), asking, self.max_steps])

    def named_files(self) -> list[Path]:
        """The files of the prompts and the schema."""
        names = (self.prompt_file, self.system_file, self.reply_schema)
        return [self.root / name for name in names if isinstance(name, str)]

    def check_cases(self, cases: Sequence[Case]) -> None:
        self.check()
        if self._validator():
            try:
                self.usual_api.check_schema(self._schema())
            except ValueError as error:
                raise BadInput(f"target.chat.schema: {error}") from None
        opening = self._opening()
        for case in cases:
            said = opening(case)
            if any(each.role == "system" and media_in(each.text) for each in said):
                raise BadInput("target.chat: a system prompt cannot hold an image or a PDF. Move it to `prompt`.")
            if media_in(case.input) and not any(each.role == "user" and media_in(each.text) for each in said):
                fields = case.input.items() if isinstance(case.input, dict) else ()
                place = next((f"input.{name}" for name, value in fields if media_in(value)), "input")
                raise BadInput(
                    f"target.chat: the prompt leaves out the image or PDF of {case.source or case.id}, so the model "
                    f"would not see it. Add {{{{ {place} }}}}, with no filter, or remove the file from the dataset."
                )

    @asynccontextmanager
    async def open(self, caller: Caller, eval_run_id: str) -> AsyncIterator[AnswerTurn]:
        opening, schema, validator = self._opening(), self._schema(), self._validator()
        # Only the model's own options, so that changing one such as `json` or `max_steps` keeps the cached replies.
        model = ModelSpec.model_construct(**{name: getattr(self, name) for name in ModelSpec.model_fields})
        model.model_post_init({"root": self.root})
        group = digest([model.digest(), self._text("prompt"), self._text("system")])

        async def answer(attempt: TrialAttempt, input: Json) -> Json:
            said = _messages(input) if attempt.turn else opening(attempt.case)
            files = [] if attempt.turn else media_in(input)
            attempt.conversation += [await with_media(each, files, model, caller) for each in said]
            attempt.steps = list(map(_for_transcript, said))
            reply = await self._converse(attempt, caller, model, schema, group)
            attempt.confidence, attempt.token_logprobs = reply.confidence, reply.token_logprobs
            if reply.filtered and reply.text.strip():
                raise CallFailed(CUT_BY_FILTER)
            if reply.stop == "cut_off" and not (self.max_tokens and reply.text.strip()):
                raise CallFailed("the reply was cut off. A higher max_tokens may help")
            has_acted = any(step.role == "tool" or step.tool_calls for step in attempt.steps[len(said) :])
            if reply.stop == "answer" and reply.reasoning and not reply.text.strip() and not has_acted:
                raise CallFailed("the reply holds only reasoning, and no answer")
            return to_output(await _parsed(reply, validator) if self.parse_json or validator else reply.text)

        yield answer

    async def _converse(
        self, attempt: TrialAttempt, caller: Caller, model: ModelSpec, schema: Json, group: str
    ) -> Reply:
        """Ask the model and run the tools that it calls, until it replies without a tool call."""
        toolbox, clock, steps = attempt.toolbox, attempt.clock, attempt.steps
        assert steps is not None
        tools = [tool.schema for tool in toolbox.tools.values()] if toolbox else []
        for _ in range(self.max_steps):
            paid: list[Usage] = []
            reply = None
            try:
                reply = await caller.complete(
                    model,
                    attempt.conversation,
                    schema=schema,
                    tools=tools,
                    logprobs=self.logprobs,
                    cache_as=attempt.cache_as if caller.may_reuse(model) else None,
                    max_age=MAX_REPLY_AGE,
                    renew=caller.renews_replies,
                    cache_group=group,
                    keep=lambda reply: not reply.batched,  # a run that reused it would have no latency to show
                    clock=clock,
                    paid=paid,
                )
            except CallFailed as error:
                raise refusal_of_media(error, media_in(attempt.case.input)) or error from None
            finally:
                _record_call(attempt, reply, paid)
            steps += read_transcript(reply.hosted_steps) if reply.hosted_steps else ()
            step = Message(role="assistant", text=encodable(reply.text), tool_calls=reply.tool_calls)
            seconds = None if reply.batched else reply.latency
            steps.append(replace(step, reasoning=encodable(reply.reasoning), usage=reply.usage, seconds=seconds))
            if not reply.tool_calls:
                attempt.conversation.append(step)
                return reply
            if reply.stop != "answer":
                raise CallFailed("the reply ended in the middle of a tool call. A higher max_tokens may help")
            if toolbox is None:
                raise CallFailed(f"the model called '{reply.tool_calls[0].name}', and the target has no tools")
            attempt.conversation.append(NativeMessage(role="assistant", native=reply.native))
            for call in reply.tool_calls:
                async with clock.running():
                    result = await toolbox.run(call) if isinstance(call.arguments, dict) else _bad_arguments(call)
                steps.append(result)
                attempt.conversation.append(result)
        raise CallFailed(f"no answer within {self.max_steps} steps (max_steps)")

    def _opening(self) -> Callable[[Case], list[Message]]:
        """A function that gives the first messages for a case: the system prompt and the user's message."""
        source = self._text("prompt")
        system = self._template("system")
        prompt = None if source is None or _JUST_INPUT.fullmatch(source) else self._template("prompt")

        def opening(case: Case) -> list[Message]:
            values = {"input": case.input, "tenant": case.tenant}
            try:
                first = [Message(role="system", text=system(values))] if system else []
                return first + ([Message(role="user", text=prompt(values))] if prompt else _messages(case.input))
            except Exception as error:
                has = f"the fields {', '.join(case.input)}" if isinstance(case.input, dict) else "no fields"
                raise BadInput(
                    f"target.chat: the prompt cannot be filled in for {case.source or case.id}: {describe(error)}. "
                    f"It can use `tenant` and `input`, which has {has}."
                ) from None

        return opening

    def _template(self, name: str) -> Callable[[Mapping[str, Json]], str] | None:
        if not (source := self._text(name)):
            return None
        from eval_assets.support import templates

        render = templates.prompt(source, f"target.chat.{name}")
        if name == "prompt" and not any(templates.uses(each, "input") for each in (source, self._text("system") or "")):
            raise BadInput("target.chat: the prompt never uses `input`, so no case would be sent. Add {{ input }}.")
        return render

    def _text(self, name: str) -> str | None:
        file = getattr(self, f"{name}_file")
        return getattr(self, name) if file is None else self._read(f"{name}_file", file)

    def _read(self, key: str, file: str) -> str:
        try:
            return (self.root / file).read_text("utf-8-sig")
        except (OSError, ValueError) as error:
            raise BadInput(f"target.chat.{key}: cannot read {file}: {error}. Name a UTF-8 text file.") from None

    def _schema(self) -> Json:
        if not isinstance(self.reply_schema, str):
            return self.reply_schema
        try:
            schema = json.loads(self._read("schema", self.reply_schema))
        except ValueError as error:
            raise BadInput(f"target.chat.schema: {self.reply_schema} is not JSON: {error}. Mend it.") from None
        if not isinstance(schema, dict):
            raise BadInput(f"target.chat.schema: {self.reply_schema} holds no JSON object. Mend it.")
        return schema

    def _validator(self) -> Any:
        if (schema := self._schema()) is None:
            return None
        from eval_assets.support.json_schemas import validator_of

        try:
            return validator_of(schema)
        except BadInput as error:
            raise BadInput(f"target.chat.schema: {error}") from None


def _record_call(attempt: TrialAttempt, reply: Reply | None, paid: list[Usage]) -> None:
    """Note what a call took. An attempt that the provider billed and then failed counts as spent, but not as cost."""
    attempt.spent += [usage.usd for usage in paid]
    if reply is None:
        attempt.usages += paid[-1:]
        return
    if not attempt.usages:
        attempt.first_token = reply.first_token
    if not paid:
        attempt.spent.append(0.0 if reply.cached else None)
    attempt.usages.append(reply.usage)
    attempt.cached.append(reply.cached)
    attempt.batched |= reply.batched


def _bad_arguments(call: ToolCall) -> Message:
    text = f"The arguments are not one JSON object: {excerpt(as_text(call.arguments))}. Call the tool again."
    return Message(role="tool", text=encodable(text), call_id=call.id, is_error=True)


def _for_transcript(message: Message) -> Message:
    """The message without what is kept only to send it."""
    if type(message) is Message:
        return message
    return Message(role=message.role, text=message.text, tool_calls=message.tool_calls, call_id=message.call_id)


def _messages(input: Json) -> list[Message]:
    if isinstance(input, list) and input:
        with suppress(ValueError):
            return [message for entry in input for message in _input_messages(entry)]
    return [Message(role="user", text=as_text(input))]


def _input_messages(entry: Json) -> Sequence[Message]:
    """Text and tool calls are translated for the provider; a message with an image or a file is sent untouched."""
    messages = parse_messages([entry])
    content = entry.get("content")
    if isinstance(content, list) and any(isinstance(block, dict) and block["type"] in _MEDIA for block in content):
        return [NativeMessage(role=messages[-1].role, text=messages[-1].text, native=entry)]
    if isinstance(name := entry.get("name"), str) and name and len(messages) == 1:
        return [NamedMessage(**fields_of(messages[0]), name=name)]
    return messages


async def _parsed(reply: Reply, validator: Any) -> Json:
    if reply.stop != "answer":
        raise CallFailed(f"the model {'refused' if reply.stop == 'refusal' else 'was cut off'} and gave no JSON")
    try:
        value = parse_json(without_fence(reply.text))
    except ValueError:
        raise CallFailed(f"the reply is not JSON: {excerpt(reply.text)!r}") from None
    if validator is None and not isinstance(value, dict):
        raise CallFailed(f"the reply is not a JSON object: {excerpt(reply.text)!r}")
    if validator is not None:
        from eval_assets.support.json_schemas import first_fault

        try:
            fault = await threads.call(first_fault, validator, to_output(value))
        except Ungraded as error:
            raise Unreached(f"the reply could not be checked against the schema: {error}") from None
        if fault:
            raise CallFailed(f"the reply does not fit the schema at {excerpt(fault)}")
    return value
