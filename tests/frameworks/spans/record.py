"""Holds two conversations with a model under real instrumentation, and writes their spans.

Usage: record.py genai|openinference. It writes sdk.json and otlp.json in the current folder.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToJson
from openai import OpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInference
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor as GenAi
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

TOOLS: list[Any] = [
    {
        "type": "function",
        "function": {
            "name": "lookup",
            "parameters": {"type": "object", "properties": {"id": {"type": "string"}}},
        },
    }
]
# The sessions take turns, so that the spans of each lie apart.
TURNS = [("ann", "lookup A-1"), ("bob", "Hello"), ("ann", "lookup A-2"), ("ann", "Thanks")]


def ask(client: OpenAI, messages: list[Any]) -> dict[str, Any]:
    """Streams one reply. The test's model sends each call in one piece."""
    text = ""
    calls: list[dict[str, Any]] = []
    for chunk in client.chat.completions.create(
        model="agent", messages=messages, tools=TOOLS, stream=True
    ):
        delta = chunk.choices[0].delta
        text += delta.content or ""
        calls += [call.model_dump(exclude={"index"}) for call in delta.tool_calls or []]
    return {"role": "assistant", "content": text, "tool_calls": calls}


def answer(client: OpenAI, messages: list[Any]) -> None:
    while True:
        reply = ask(client, messages)
        messages.append(reply)
        if not reply["tool_calls"]:
            return
        for call in reply["tool_calls"]:
            result = json.dumps({"status": "shipped"})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def main() -> None:
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrumentors: dict[str, Any] = {"genai": GenAi, "openinference": OpenInference}
    instrumentors[sys.argv[1]]().instrument(tracer_provider=provider)

    client, tracer = OpenAI(), provider.get_tracer("shop")
    sessions: dict[str, list[Any]] = {}
    for session, text in TURNS:
        messages = sessions.setdefault(session, [{"role": "system", "content": "Be brief."}])
        messages.append({"role": "user", "content": text})
        with tracer.start_as_current_span("turn", attributes={"session.id": session}):
            answer(client, messages)

    spans = exporter.get_finished_spans()
    Path("sdk.json").write_text("\n".join(span.to_json() for span in spans))
    Path("otlp.json").write_text(MessageToJson(encode_spans(spans)))


if __name__ == "__main__":
    main()
