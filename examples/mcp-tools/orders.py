"""A shop's tools on the MCP Python SDK: over stdio, or over HTTP when given a port."""

import sys

from mcp.server import MCPServer

server = MCPServer("orders")


@server.tool()
def lookup_order(order_id: str) -> dict[str, str]:
    """Get the status of an order."""
    return {"status": "shipped" if order_id == "A-1" else "no such order"}


@server.tool()
def cancel_order(order_id: str) -> str:
    """Cancel an order."""
    return f"Order {order_id} is cancelled"


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
