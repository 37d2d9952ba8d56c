"""OpenTelemetry's SDK, which writes each span as a line of JSON to a file of its process."""

import json
import os

import worker
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter


def span_line(span):
    fields = {
        "name": span.name,
        "kind": span.kind.name,
        "trace_id": trace.format_trace_id(span.context.trace_id),
        "span_id": trace.format_span_id(span.context.span_id),
        "start_unix_ns": span.start_time,
        "end_unix_ns": span.end_time,
        "pid": os.getpid(),
    }
    return json.dumps(fields) + "\n"


def start():
    file = (worker.DIRECTORY / f"{os.getpid()}.spans").open("w")
    exporter = ConsoleSpanExporter(out=file, formatter=span_line)
    provider = TracerProvider()
    provider.add_span_processor(
        BatchSpanProcessor(exporter, schedule_delay_millis=200, max_queue_size=100_000)
    )
    trace.set_tracer_provider(provider)
