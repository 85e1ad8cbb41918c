"""A target that is a function in the project."""

import inspect
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing, nullcontext
from pathlib import Path
from typing import Any

from eval_assets.errors import BadInput
from eval_assets.llm import Caller
from eval_assets.model import Case, Json, digest
from eval_assets.support import process_state, source_files, threads, usercode
from eval_assets.support.spec import Spec
from eval_assets.targets.attempt import AnswerTurn
from eval_assets.targets.capture import Captured, ReadSpans, SpanCapture
from eval_assets.targets.context import Context
from eval_assets.targets.python_calls import PythonCalls


class PythonTarget(Spec):
    """`handle(input)` or `handle(input, ctx)`, sync or async, which returns text or a mapping."""

    function: str
    """The function, as `module:function`."""
    files: list[str] = []
    """Patterns of further files that decide its answers, such as `prompts/*.txt`. Imported modules count already."""

    def describe(self) -> str:
        return self.function

    def digest(self) -> str:
        return digest(["python", source_files.source_digest(self.function, self.root), self._file_digests()])

    def check_cases(self, cases: Sequence[Case]) -> None:
        usercode.forget_if_changed(self.root, self._file_digests())
        self._load()

    @asynccontextmanager
    async def open(
        self, caller: Caller, eval_run_id: str, read_spans: ReadSpans | None = None
    ) -> AsyncIterator[AnswerTurn]:
        if caller.concurrency == 1:
            threads.use_main_thread()
        capture = SpanCapture(read_spans or (lambda *_: Captured()), caller)
        with (
            closing(PythonCalls(self.function, self.root, caller, capture, *self._load())) as calls,
            capture.collecting() if read_spans else nullcontext(),
            process_state.streams_for_each_call() if caller.concurrency > 1 else nullcontext(),
        ):
            yield calls.answer

    def _load(self) -> tuple[Callable[[Json, Context], Any], bool]:
        """The user's function, wrapped so that it always takes (input, ctx), and whether it is async."""
        function = usercode.load_function(self.function, self.root)
        is_async = inspect.iscoroutinefunction(function)
        try:
            signature = inspect.signature(function)
        except ValueError:  # a built-in
            return lambda input, _: function(input), is_async
        later = list(signature.parameters.values())[1:]
        name = next((each.name for each in later if each.name in ("ctx", "context")), None)
        positional = bool(later) and later[0].default is later[0].empty and later[0].kind < later[0].VAR_POSITIONAL

        def call(what: Callable[..., Any], input: Json, context: Context | None) -> Any:
            return what(input, context) if positional else what(input, **({name: context} if name else {}))

        try:
            call(signature.bind, None, None)
        except TypeError as error:
            raise BadInput(
                f"{self.function} cannot be called: {error}. It must take (input) or (input, ctx)."
            ) from None
        return lambda input, context: call(function, input, context), is_async

    def _file_digests(self) -> dict[str, str]:
        return {path.relative_to(self.root).as_posix(): source_files.file_digest(path) for path in self.named_files()}

    def named_files(self) -> list[Path]:
        """The files that match `files`."""
        named = []
        for pattern in self.files:
            usable = pattern.strip("./") and not Path(pattern).is_absolute()
            found = self.root.glob(pattern) if usable else ()
            paths = [each for path in found for each in (path, *path.rglob("*")) if each.is_file()]
            if not paths:
                raise BadInput(f"target.python.files: '{pattern}' matches no file. Write it from {self.root}.")
            named += [path for path in paths if "__pycache__" not in path.parts]
        return named
