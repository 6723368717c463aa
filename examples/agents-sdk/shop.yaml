# pip install openai-agents, then: etude run examples/agents-sdk --trust
agent: shop.agent.yaml
caller: {model: ollama/smollm2:1.7b}
judge: {model: ollama/smollm2:1.7b}
limits: {turn_timeout_s: 300} # the agent's model is local
scenarios:
  - id: scripted
    turns: ["Where is order A-1?"]
    expected_tool_calls: [{name: lookup_order, args: {order_id: A-1}}]
    must_contain: [shipped]
  - id: simulated
    title: Asks after a parcel
    persona: {name: Ines, mood: anxious}
    situation: She wants to know where her order A-1 is.
    objective: Tell her the status of her order.
    max_turns: 2
    expected_tool_calls: [lookup_order]
