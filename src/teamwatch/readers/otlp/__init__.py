"""OpenTelemetry spans, in the conventions of GenAI, OpenInference, Google ADK and Traceloop. Each trace is a mission.

`requests` and `exports` decode, `conventions` and `messages` find what one span says, `acts` joins the spans of a trace
into events, and `wholeness` says what may be missing. Files and the service share all but `exports`.
"""

from teamwatch.readers.otlp.reader import OtlpReader, looks_like_otlp

__all__ = ["OtlpReader", "looks_like_otlp"]
