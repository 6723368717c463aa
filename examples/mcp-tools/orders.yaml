# pip install mcp, then: etude run examples/mcp-tools --trust [--live-tools]
agent:
  model: ollama/smollm2:1.7b
  prompt: You are the support agent of a plant shop. Look an order up before you say where it is. Be brief.
  params: {temperature: 0, max_tokens: 300}
  mcp:
    - command: [python3, orders.py] # or, after `python3 orders.py 8000`, url: http://127.0.0.1:8000/mcp
      read_only: [lookup_order] # cancel_order never runs
      mocks:
        lookup_order: [{returns: {status: shipped}}]
scenarios:
  - id: where-is-my-order
    turns: ["Where is order A-1?"]
    expected_tool_calls: [lookup_order]
    forbidden_tool_calls: [cancel_order]
    must_contain: [shipped]
