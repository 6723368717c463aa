"""The agent that every server offers: a model with one tool."""

from pydantic_ai import Agent

agent = Agent("openai-chat:agent")


@agent.tool_plain
def lookup(id: str) -> dict[str, str]:
    """Finds an order."""
    return {"status": "shipped"}
