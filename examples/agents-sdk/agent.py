"""An agent on the OpenAI Agents SDK. It runs its own tool, and reports the calls to Etude."""

import json
import os
import sys
from typing import Any

from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    Runner,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI

ORDERS = {"A-1": "shipped", "A-2": "delivered"}
calls: list[dict[str, Any]] = []


@function_tool
def lookup_order(order_id: str) -> str:
    """Get the status of an order."""
    result = {"status": ORDERS.get(order_id, "no such order")}
    calls.append({"name": "lookup_order", "args": {"order_id": order_id}, "result": result})
    return json.dumps(result)


def main() -> None:
    set_tracing_disabled(True)
    ollama = AsyncOpenAI(base_url="http://127.0.0.1:11434/v1", api_key="ollama")
    agent = Agent(
        name="Support",
        instructions="You are the support agent of a plant shop. Look orders up. Be brief.",
        model=OpenAIChatCompletionsModel(os.environ.get("AGENT_MODEL", "smollm2:1.7b"), ollama),
        model_settings=ModelSettings(temperature=0, max_tokens=300),
        tools=[lookup_order],
    )
    for line in sys.stdin:
        messages = json.loads(line)["messages"]
        spoken = [m for m in messages if m["role"] != "tool" and m["content"]]
        calls.clear()
        run = Runner.run_sync(agent, [{"role": m["role"], "content": m["content"]} for m in spoken])
        usage = run.context_wrapper.usage
        answer = {
            "content": run.final_output,
            "tool_calls": calls,
            "available_tools": [tool.name for tool in agent.tools],
            "usage": {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens},
        }
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
