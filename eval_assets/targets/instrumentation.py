"""Makes the model libraries that a Python target uses emit OpenTelemetry spans, for as long as its trials run.

A library is instrumented only once something has imported it, so a target that uses none pays for none. The spans go
to a provider of our own, which has no exporter. The user's providers, exporters and instrumentors stay as they are.
"""

import dataclasses
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial, wraps
from importlib import import_module
from typing import Any

from eval_assets.errors import describe
from eval_assets.support import process_state

_MAX_LENGTH = 2**31
_ENTRY_CLASSES = {"langchain_core.callbacks.base": "BaseCallbackManager", "pydantic_ai.agent": "Agent"}
"""For each framework, a class of which it makes an instance before it takes any step, by the module that defines it."""


class Instrumentation:
    """Tells `on_start` of each span that starts anywhere in the process, while it is switched on.

    It is given None for a span that may be the only record of a step, and that the user's sampler has dropped.
    """

    def __init__(self, on_start: Callable[[Any], None]) -> None:
        self._on_start = on_start
        self._switches: dict[str, Callable[[Any], None]] = {
            "opentelemetry.sdk.trace": self._watch_spans,
            "opentelemetry.trace": self._record_without_provider,
            "openai": self._openai,
            "anthropic": self._anthropic,
            "langchain_core.callbacks.base": self._langchain,
            "pydantic_ai.agent": self._pydantic_ai,
        }
        self.failures: list[str] = []
        """A sentence for each imported library that could not be instrumented. Any call may then have unseen steps."""
        self._awaited: set[str] = set()
        self._switched: set[str] = set()
        self._switch_locks = {name: threading.RLock() for name in self._switches}
        self._undo = ExitStack()
        self._users = 0
        self._depends_on_their_sampler = False
        self._lock = threading.RLock()

    @contextmanager
    def switched_on(self) -> Iterator[None]:
        import wrapt

        with self._lock:
            self._users += 1
            if self._users == 1:
                for name in self._switches:
                    if sys.modules.get(name):
                        self._switch(name, import_module(name))  # waits for a thread that is still importing it
                    elif name not in self._awaited:
                        self._awaited.add(name)
                        wrapt.register_post_import_hook(partial(self._imported, name), name)
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()
                    self._switched.clear()
                    self.failures.clear()
                    self._depends_on_their_sampler = False

    def _imported(self, name: str, module: Any) -> None:
        """Called from inside the target's import statement.

        A framework is only half imported then, so that importing its instrumentor would be circular, and other threads
        can use its submodules meanwhile. It is therefore instrumented at its first use, for which all threads wait.
        """
        self._awaited.discard(name)
        if not self._users:
            return
        if name in _ENTRY_CLASSES:
            with self._noting_failure(name):
                _before_each_instance(getattr(module, _ENTRY_CLASSES[name]), partial(self._switch, name, module))
        else:
            self._switch(name, module)

    def _switch(self, name: str, module: Any) -> None:
        if self._users and name not in self._switched:
            with self._switch_locks[name]:
                if name not in self._switched:
                    with self._noting_failure(name):
                        self._switches[name](module)
                    self._switched.add(name)

    @contextmanager
    def _noting_failure(self, name: str) -> Iterator[None]:
        """A version that we cannot instrument must still work for the target."""
        try:
            yield
        except Exception as error:
            failure = (
                f"the calls that the target makes with {name.partition('.')[0]} are not captured: {describe(error)}"
            )
            self.failures.append(failure)
            process_state.tell(f"note: {failure}")

    def wrap(self, owner: type, name: str, wrapper: Callable[..., Any]) -> None:
        """Wrap a method until the instrumentation is switched off. `wrapper` has wrapt's signature."""
        import wrapt

        self._undo.callback(setattr, owner, name, vars(owner)[name])
        wrapt.wrap_function_wrapper(owner, name, wrapper)

    def _watch_spans(self, sdk: Any) -> None:
        """A span processor would have to be added to each provider, and the user's cannot all be found."""

        def start(original: Any, _: Any, positional: Any, named: Any) -> Any:
            span = original(*positional, **named)
            if span.is_recording() or self._depends_on_their_sampler:
                self._on_start(span if span.is_recording() else None)
            return span

        self.wrap(sdk.Tracer, "start_span", start)

    def _record_without_provider(self, api: Any) -> None:
        """Record the spans that would be dropped because the user has set no provider. They can still set one later."""

        def start(original: Any, _: Any, positional: Any, named: Any) -> Any:
            if isinstance(api.get_tracer_provider(), api.ProxyTracerProvider):
                original = getattr(_provider().get_tracer("target"), original.__name__)
            return original(*positional, **named)

        self.wrap(api.ProxyTracer, "start_span", start)
        self.wrap(api.ProxyTracer, "start_as_current_span", start)

    def _openai(self, _: Any) -> None:
        self._instrument(_instrumentor("openai", "OpenAIInstrumentor"))
        _build_now("openai.types.chat", "ChatCompletion")
        _build_now("openai.types.responses", "Response")

    def _langchain(self, _: Any) -> None:
        self._instrument_unless_they_do(_instrumentor("langchain", "LangChainInstrumentor"))

    def _anthropic(self, _: Any) -> None:
        self._instrument_unless_they_do(_instrumentor("anthropic", "AnthropicInstrumentor"))
        _build_now("anthropic.types", "Message")

    def _instrument_unless_they_do(self, shared: Any) -> None:
        """For an instrumentor of which two cannot work side by side. If the user has one, we read their spans."""
        if shared().is_instrumented_by_opentelemetry:
            self._depends_on_their_sampler = True
            return
        remove_ours = self._instrument(shared)

        def make_way(original: Any, _: Any, positional: Any, named: Any) -> Any:
            remove_ours()
            self._depends_on_their_sampler = True
            return original(*positional, **named)

        self.wrap(shared, "_instrument", make_way)  # the method that every OpenTelemetry instrumentor implements

    def _instrument(self, shared: Any) -> Callable[[], None]:
        """Returns a function that undoes it early."""
        from openinference.instrumentation import TraceConfig

        # An instrumentor is a singleton. A subclass is a second one, which leaves the first free for the user.
        instrumentor = type(shared.__name__, (shared,), {"_instance": None})()
        # Variables such as OPENINFERENCE_HIDE_OUTPUTS are meant for exporters. Here they would hide a forbidden call.
        shown: Any = {each.name: False for each in dataclasses.fields(TraceConfig) if each.name.startswith("hide_")}
        config = TraceConfig(**shown | {"hide_input_images": True})
        instrumentor.instrument(tracer_provider=_provider(), config=config, raise_exception_on_conflict=True)
        undo = self._undo.enter_context(ExitStack())
        undo.callback(instrumentor.uninstrument)
        import_module("genai_prices")  # Loading it during the first trial would hold up the others.
        return undo.close

    def _pydantic_ai(self, library: Any) -> None:
        # pydantic-ai has no public way to ask whether the user has instrumented it. If they have, we read their spans.
        if library.Agent._instrument_default is False:
            settings = import_module("pydantic_ai.models.instrumented").InstrumentationSettings
            no_metrics = import_module("opentelemetry.metrics").NoOpMeterProvider()
            ours = settings(tracer_provider=_provider(), meter_provider=no_metrics, include_binary_content=False)
            library.Agent.instrument_all(ours)
            self._undo.callback(
                lambda: library.Agent._instrument_default is ours and library.Agent.instrument_all(False)
            )


def _before_each_instance(owner: Any, prepare: Callable[[], None]) -> None:
    """Uses `__new__`, since Python looks up `__init__` afterwards and so finds the one that `prepare` has wrapped.

    It stays in place, because CPython cannot restore a class's inherited `__new__`.
    """
    create = owner.__new__

    @wraps(owner.__init__)  # keeps the class's signature
    def new(cls: type, /, *positional: Any, **named: Any) -> Any:
        prepare()
        return create(cls) if create is object.__new__ else create(cls, *positional, **named)

    owner.__new__ = staticmethod(new)


def _build_now(module: str, reply_type: str) -> None:
    """The SDKs build a reply's serialiser on first use. That would add to the latency of the first trials."""
    with suppress(ImportError, AttributeError):  # an older SDK lacks the type, and is captured all the same
        getattr(import_module(module), reply_type).model_rebuild()


def _instrumentor(library: str, name: str) -> Any:
    return getattr(import_module(f"openinference.instrumentation.{library}"), name)


@cache
def _provider() -> Any:
    """A provider that keeps each span whole, whatever the OTEL_ variables say about sampling and limits."""
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import SpanLimits, TracerProvider, sampling

    limits = SpanLimits(
        max_span_attributes=_MAX_LENGTH, max_attribute_length=_MAX_LENGTH, max_span_attribute_length=_MAX_LENGTH
    )
    return TracerProvider(sampling.ALWAYS_ON, Resource({}), shutdown_on_exit=False, span_limits=limits)
