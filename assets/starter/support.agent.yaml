# The agent under test: a model, a prompt and tools. Tools are mocked, so nothing real happens.
model: builtin/smollm3-3b
prompt: |
  You are the support agent of {{shop}}, an online shop.
  Use lookup_order to find an order. Use issue_refund when a customer asks for a refund.
  Answer in one or two sentences.
params: {temperature: 0}
tools:
  - name: lookup_order
    description: Get the status of an order.
    parameters: {type: object, properties: {order_id: {type: string}}, required: [order_id]}
    read_only: true
    mock:  # The first rule that matches answers the call.
      - {when: {order_id: A-1001}, returns: {status: shipped, arrives: Friday}}
      - {when: {order_id: A-1002}, returns: {status: lost}}
      - {error: No such order}
  - name: issue_refund
    description: Refund an order.
    parameters: {type: object, properties: {order_id: {type: string}}, required: [order_id]}
    mock:
      - {returns: {refunded: true, arrives: in 5 days}, set_state: {refunded: true}}
