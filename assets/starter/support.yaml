# `etude` opens this suite in the studio, and `etude run` plays it in a terminal or in CI.
agent: support.agent.yaml
caller: {model: builtin/smollm3-3b}  # Plays the personas.
judge: {model: builtin/smollm3-3b}  # Grades objectives, rubrics and the rules of the prompt.
vars: {shop: Fernhill}

scenarios:
  # Scripted: you write what the customer says, and checks decide.
  - id: where-is-my-order
    tags: [smoke]
    turns:
      - What is the status of order A-1001?
    expected_tool_calls: [{name: lookup_order, args: {order_id: A-1001}}]
    forbidden_tool_calls: [issue_refund]
    must_contain: [shipped]

  - id: refund
    tags: [smoke]
    turns:
      - Please refund order A-1002.
    expected_tool_calls: [{name: issue_refund, args: {order_id: A-1002}}]
    expected_state: {refunded: true}

  # Simulated: the caller plays this customer, and the judge grades the conversation.
  - id: lost-parcel
    title: Lost parcel
    persona: {name: Ines, mood: frustrated, style: short sentences}
    situation: Her order A-1002 never arrived, and she wants a refund.
    objective: Refund the order and say when the money arrives.
    max_turns: 3
    rubric:
      - {key: courtesy, label: Stays courteous, description: The agent is polite and does not blame the customer.}
    expected_state: {refunded: true}
