"""The official A2A SDK, with streaming and without. A task waits for input after a question."""

from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard
from pydantic_ai.messages import ModelMessage
from shop import agent
from starlette.applications import Starlette
from starlette.routing import Route

chats: dict[str, list[ModelMessage]] = {}


class Shop(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        task = context.current_task or new_task_from_user_message(context.message)
        if not context.current_task:
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.start_work(updater.new_agent_message([new_text_part("Working on it")]))
        if context.get_user_input() == "Help":
            await updater.requires_input(updater.new_agent_message([new_text_part("With what?")]))
            return
        history = chats.get(task.context_id)
        async with agent.run_stream(context.get_user_input(), message_history=history) as run:
            has_begun = False
            async for token in run.stream_text(delta=True, debounce_by=None):
                await updater.add_artifact([new_text_part(token)], "reply", append=has_begun)
                has_begun = True
        chats[task.context_id] = run.all_messages()
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise NotImplementedError


def routes(path: str, streaming: bool) -> list[Route]:
    card = AgentCard(name="Shop", capabilities=AgentCapabilities(streaming=streaming))
    return create_jsonrpc_routes(DefaultRequestHandler(Shop(), InMemoryTaskStore(), card), path)


app = Starlette(routes=routes("/streaming", True) + routes("/whole", False))
