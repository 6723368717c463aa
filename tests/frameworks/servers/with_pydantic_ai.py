"""Pydantic AI's own endpoints for AG-UI and for Vercel's useChat."""

from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from shop import agent
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route


async def ag_ui(request: Request) -> Response:
    return await AGUIAdapter.dispatch_request(request, agent=agent)


async def vercel(request: Request) -> Response:
    return await VercelAIAdapter.dispatch_request(request, agent=agent)


app = Starlette(
    routes=[Route("/ag-ui", ag_ui, methods=["POST"]), Route("/vercel", vercel, methods=["POST"])]
)
