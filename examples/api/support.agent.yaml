# The agent behind the examples in docs/api.md: etude serve examples/api
model: ollama/smollm2:1.7b
prompt: You are the support agent of a plant shop. Look an order up before you say where it is. Be brief.
params: {temperature: 0, max_tokens: 300}
tools:
  - name: lookup_order
    description: Get the status of an order.
    parameters: {type: object, properties: {order_id: {type: string}}, required: [order_id]}
    read_only: true
    mock:
      - {when: {order_id: A-1}, returns: {status: shipped}}
      - {error: No such order}
