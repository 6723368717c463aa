"""An application with events of its own, which keeps each chat behind an id and a cookie."""

import secrets
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Cookie, FastAPI, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel
from pydantic_ai.messages import ModelMessage, ToolCallPart
from shop import agent

app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False})
chats: dict[tuple[str, str], list[ModelMessage]] = {}


class Question(BaseModel):
    text: str


@app.post("/chats")
def start(response: Response) -> dict[str, str]:
    chat, visitor = secrets.token_hex(8), secrets.token_hex(16)
    chats[chat, visitor] = []
    response.set_cookie("visitor", visitor, httponly=True)
    return {"id": chat}


@app.post("/chats/{chat}", response_class=EventSourceResponse)
async def ask(
    chat: str, question: Question, visitor: Annotated[str, Cookie()]
) -> AsyncIterator[ServerSentEvent]:
    async with agent.run_stream(question.text, message_history=chats[chat, visitor]) as run:
        for part in (part for message in run.new_messages() for part in message.parts):
            if isinstance(part, ToolCallPart):
                call = {"name": part.tool_name, "args": part.args_as_dict()}
                yield ServerSentEvent(event="tool", data={"call": call})
        async for token in run.stream_text(delta=True, debounce_by=None):
            yield ServerSentEvent(event="token", data={"token": token})
    chats[chat, visitor] = run.all_messages()
    yield ServerSentEvent(event="done", data={})
