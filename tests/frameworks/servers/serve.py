"""Serves one agent in the way that its framework's own manual does, and prints its address.

Usage: serve.py fastapi|pydantic-ai|a2a. Each asks the model at OPENAI_BASE_URL.
"""

import importlib
import os
import socket
import sys

import uvicorn

# Set before any framework is imported, so that none reports its use or looks for updates.
os.environ.update(
    DO_NOT_TRACK="1",
    OTEL_INSTRUMENTATION_A2A_SDK_ENABLED="false",
    OTEL_SDK_DISABLED="true",
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)
if not os.environ.get("OPENAI_BASE_URL", "").startswith("http://127.0.0.1:"):
    sys.exit("OPENAI_BASE_URL must name a model on loopback")

app = importlib.import_module(f"with_{sys.argv[1].replace('-', '_')}").app
listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
