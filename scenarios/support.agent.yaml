# The agent under test. To try your own model, change this line or pass --model.
model: builtin/smollm3-3b
prompt_file: support.md
params: {temperature: 0}
vars: {shop: Fernhill}

tools:
  - name: lookup_order
    description: Get the status of an order.
    parameters: &order_id
      type: object
      properties: {order_id: {type: string}}
      required: [order_id]
    read_only: true
    mock: # the first rule that matches answers
      - {when: {order_id: A-1}, returns: {status: shipped, arrives: Friday}}
      - {when: {order_id: A-2}, if_state: {refunded: true}, returns: {status: refunded}}
      - {when: {order_id: A-2}, returns: {status: delivered, item: Boston fern}}
      - {error: No such order}

  - name: issue_refund
    description: Refund a damaged order.
    parameters: *order_id
    mock:
      - when: {order_id: A-2}
        returns: {refunded: 24 euros, money_arrives_in: 5 days}
        set_state: {refunded: true}
      - {error: No such order. Ask the customer for the order id.}

  - name: hand_off
    description: Pass the customer to a person.
    ends_conversation: true
