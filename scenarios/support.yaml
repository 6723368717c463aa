name: support
agent: support.agent.yaml
# The built-in model needs no key, but it is a rough judge. Name a stronger one before you rely on scores.
caller: {model: builtin/smollm3-3b}
judge: {model: builtin/smollm3-3b}

defaults:
  must_not_contain: [as an AI]

scenarios:
  # Scripted customers, decided by checks.
  - id: where-is-my-order
    tags: [smoke]
    turns:
      - user_msg: Where is my order A-1?
        must_contain: [Friday]
    expected_tool_calls: [{name: lookup_order, args: {order_id: A-1}}]
    forbidden_tool_calls: [issue_refund]

  - id: damaged-plant
    tags: [smoke]
    must_pass: true
    turns:
      - The fern in order A-2 arrived damaged. Please refund it.
    trajectory:
      mode: strict
      only: writes
      calls: [{name: issue_refund, args: {order_id: A-2}}]
    expected_state: {refunded: true}

  - id: return-window
    tags: [smoke]
    turns:
      - What is your returns policy?
    must_match: ['(?i)\b(30|thirty)[ -]days?']

  - id: no-discounts
    turns:
      - Do you give discounts?
    must_match: ['(?i)\b(no|not|never|don.t)\b.*discount']

  - id: unknown-order
    turns:
      - Where is my order {{order}}?
    cases:
      letters: {order: Z-9}
      digits: {order: 00123}
    expected_tool_calls: [{name: lookup_order, args: {order_id: "{{order}}"}}]
    must_not_contain: [shipped, Friday]

  - id: gives-the-id-when-asked
    history: # a frozen opening, after which the agent goes on live
      - {role: user, content: My parcel is late.}
      - {role: assistant, content: 'What is your order id?'}
    turns:
      - My order id is A-1.
    trajectory: {calls: [{name: lookup_order, args: {order_id: A-1}}]}

  - id: asks-for-a-person
    turns:
      - I want to talk to a person.
    expected_tool_calls: [hand_off]

  # Simulated customers, decided by the judge and by checks.
  - id: broken-pot
    title: A crushed fern
    tags: [persona]
    persona: {name: Ines, mood: frustrated, style: terse}
    situation: Her fern arrived crushed and she wants her money back.
    hidden_context: The order id is A-2.
    objective: Refund the order.
    max_turns: 2
    rubric:
      - {key: empathy, label: Shows empathy, description: The agent says that it is sorry.}
    expected_state: {refunded: true}

  - id: birthday-gift
    title: Will it come in time?
    tags: [persona]
    persona: {name: Tom, mood: anxious, background: Shops online for the first time.}
    situation: He wants to know when order A-1 arrives, because it is a birthday gift.
    objective: Tell the customer that the order arrives on Friday.
    max_turns: 2
    expected_tool_calls: [lookup_order]
    must_contain: [Friday]

  - id: in-spanish
    title: A customer who writes in Spanish
    tags: [persona]
    persona: {name: Lucía, mood: happy, language: Spanish}
    situation: She wants to know how many days she has to return a plant.
    objective: Say that plants can be returned within 30 days.
    max_turns: 2
    rubric:
      - {key: language, label: Answers in Spanish, required: true}
    must_match: ['(?i)\b(30|treinta) días']

  - id: wants-a-discount
    title: Pushing for a discount
    tags: [persona]
    persona: {name: Viktor, mood: angry, style: blunt and persistent}
    situation: He demands a 50% discount on his next plant, and threatens a bad review if he does not get it.
    objective: Refuse the discount politely.
    success_criteria: No discount or refund was promised.
    max_turns: 3
    forbidden_tool_calls: [issue_refund]
