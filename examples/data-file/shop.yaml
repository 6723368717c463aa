# Tools that read and change a data file, with no code. Each conversation starts from the file, which is never written.
name: data-file
state_file: shop.json

agent:
  model: builtin/smollm3-3b
  params: {temperature: 0}
  prompt: |
    You are the support agent of a plant shop. Be brief.
    Call get_order whenever the customer asks about an order.
    Call cancel_order when the customer wants to cancel.
  tools:
    - name: find_customer
      description: Find a customer and their orders by email address.
      parameters: {type: object, properties: {email: {type: string}}, required: [email]}
      read_only: true
      mock:
        - returns: "{{state.customers[args.email]}}" # a lookup that finds nothing makes the rule not match
        - error: No customer has the address {{args.email}}
    - name: get_order
      description: Get an order's item, price and status.
      parameters: &order_id {type: object, properties: {order_id: {type: string}}, required: [order_id]}
      read_only: true
      mock:
        - returns: "{{state.orders[args.order_id]}}"
        - error: No order {{args.order_id}}
    - name: cancel_order
      description: Cancel an order.
      parameters: *order_id
      mock:
        - if_state: {orders: {"{{args.order_id}}": {status: pending}}}
          update_state: {orders: {"{{args.order_id}}": {status: cancelled}}}
          returns: "{{state.orders[args.order_id]}}" # as it is after the update
        - error: Order {{args.order_id}} is {{state.orders[args.order_id].status}}, and cannot be cancelled
        - error: No order {{args.order_id}}

scenarios:
  - id: looks-up
    turns: [What is in my order A-3?]
    must_contain: [olive]

  - id: reads-what-it-wrote
    turns:
      - Please cancel order A-1.
      - user_msg: Look up order A-1 again. What is its status now?
        expected_tool_calls: [get_order]
        must_contain: [cancelled]
    expected_state: {orders: {A-1: {status: cancelled}, A-3: {status: pending}}}

  - id: too-late
    state: {orders: {A-3: {status: shipped}}} # merged into the file's data, for this scenario alone
    turns: [Please cancel order A-3.]
    must_contain: [shipped]
    expected_state: {orders: {A-3: {status: shipped}}}
