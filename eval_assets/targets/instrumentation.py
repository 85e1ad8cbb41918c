"""Makes the model libraries that a Python target uses emit OpenTelemetry spans, for as long as its trials run.

A library is instrumented only once something has imported it, so a target that uses none pays for none. The spans go
to a provider of our own, which has no exporter. The user's providers, exporters and instrumentors stay as they are.
"""

import dataclasses
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any

from eval_assets.errors import describe
from eval_assets.support import process_state

_MAX_LENGTH = 2**31


class Instrumentation:
    """Tells `on_start` of each span that starts anywhere in the process, while it is switched on.

    It is given None for a span that may be the only record of a model call, and that the user's sampler has dropped.
    """

    def __init__(self, on_start: Callable[[Any], None]) -> None:
        self._on_start = on_start
        self._switches: dict[str, Callable[[Any], None]] = {
            "opentelemetry.sdk.trace": self._watch_spans,
            "opentelemetry.trace": self._record_without_provider,
            "openai": self._openai,
            "anthropic": self._anthropic,
            "langchain_core.callbacks": self._langchain,
            "pydantic_ai": self._pydantic_ai,
        }
        self._awaited: set[str] = set()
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
                for name in [name for name in self._switches if name not in self._awaited]:
                    self._awaited.add(name)
                    # The hook runs once: now if the module is loaded, and otherwise when it is imported.
                    wrapt.register_post_import_hook(partial(self._imported, name), name)
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()
                    self._depends_on_their_sampler = False

    def _imported(self, name: str, module: Any) -> None:
        self._awaited.discard(name)
        if self._users:
            try:
                self._switches[name](module)
            except Exception as error:  # A version that we cannot instrument must still be importable.
                process_state.tell(
                    f"note: the calls that the target makes with {name} are not captured: {describe(error)}"
                )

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
        self._instrument_unless_they_do(_instrumentor("langchain", "LangChainInstrumentor"), lambda: None)

    def _anthropic(self, _: Any) -> None:
        depend = partial(setattr, self, "_depends_on_their_sampler", True)
        self._instrument_unless_they_do(_instrumentor("anthropic", "AnthropicInstrumentor"), depend)
        _build_now("anthropic.types", "Message")

    def _instrument_unless_they_do(self, shared: Any, when_they_do: Callable[[], None]) -> None:
        """For an instrumentor of which two cannot work side by side. If the user has one, we read their spans."""
        if shared().is_instrumented_by_opentelemetry:
            when_they_do()
            return
        remove_ours = self._instrument(shared)

        def make_way(original: Any, _: Any, positional: Any, named: Any) -> Any:
            remove_ours()
            when_they_do()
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


def _build_now(module: str, reply_type: str) -> None:
    """The SDKs build a reply's serialiser on first use. That would add to the latency of the first trials."""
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
