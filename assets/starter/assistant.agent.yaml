# The agent under test. Its tools are mocked, so nothing real happens.
#
# Each tool starts with a stub. Replace it with what the real tool would answer:
#   mock:
#     - {when: {order_id: A-1}, returns: {status: shipped}}
#     - {error: No such order}
# or let `etude run --fill-mocks` propose the answers.
# `read_only: true` is a guess from the name: keep it on the tools that change nothing, and on no others.
# A suite's `backend` answers in place of the stubs.
model: builtin/smollm3-3b
prompt: You are a helpful assistant. Use your tools when they help.
