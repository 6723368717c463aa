# etude run examples/backend --trust
agent:
  model: ollama/smollm2:1.7b
  prompt: You are the support agent of a plant shop. Issue the refunds that customers ask for. Be brief.
  params: {temperature: 0, max_tokens: 300}
  tools:
    - name: issue_refund
      description: Refund an amount to the customer.
      parameters: {type: object, properties: {euros: {type: number}}, required: [euros]}
backend: [python3, backend.py]
scenarios:
  - id: partial-refund
    state: {refundable: 24}
    turns: [Please refund 10 euros.]
    expected_state: {refundable: 14}
    check_command: [python3, short_replies.py, "60"]
