"""A span processor that numbers the spans of each trace, so that a dropped one leaves a visible hole."""

import threading
from dataclasses import dataclass, field
from secrets import token_hex

from teamwatch.errors import TeamwatchError, needs
from teamwatch.readers.otlp.span import LAST, NUMBER, PART

with needs("agents"):
    from opentelemetry.context import Context
    from opentelemetry.sdk.trace import Span, SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.sampling import ALWAYS_ON, DEFAULT_ON

__all__ = ["SpanNumbering"]


@dataclass
class _Part:
    name: str = field(default_factory=lambda: token_hex(8))
    open_spans: set[int] = field(default_factory=set)
    ended: int = 0


class SpanNumbering(SpanProcessor):
    """Add it beside the exporter: `provider.add_span_processor(SpanNumbering(provider))`."""

    def __init__(self, provider: TracerProvider) -> None:
        # No processor ever sees a span that the sampler drops, so that loss would leave no hole.
        if (sampler := provider.sampler.get_description()) not in (
            s.get_description() for s in (ALWAYS_ON, DEFAULT_ON)
        ):
            raise TeamwatchError(
                f"spans that a sampler drops cannot be numbered, and this provider has {sampler}."
                " Set OTEL_TRACES_SAMPLER=always_on, and sample in the Collector for your other backends."
            )
        self._parts: dict[int, _Part] = {}
        self._lock = threading.Lock()

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        with self._lock:
            part = self._parts.setdefault(span.context.trace_id, _Part())
            part.open_spans.add(span.context.span_id)
        # At the limit on attributes, some versions of the SDK drop the newest and others the oldest, so set them twice.
        span.set_attributes({NUMBER: 0, LAST: False, PART: part.name})

    def _on_ending(self, span: Span) -> None:
        """The SDK's hook for a last change."""
        trace, own = span.context.trace_id, span.context.span_id
        with self._lock:
            part = self._parts.get(trace)
            if part is None or own not in part.open_spans:  # It began before this processor was added.
                return
            part.open_spans.remove(own)
            part.ended += 1
            number, is_last = part.ended, not part.open_spans
            if is_last:
                del self._parts[trace]
        span.set_attributes({NUMBER: number, LAST: is_last, PART: part.name})
