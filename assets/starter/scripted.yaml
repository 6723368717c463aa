- id: $ID
  turns:
    - Hello, can you help me?
  must_contain: [help]
  # Other checks: must_not_contain, expected_tool_calls, forbidden_tool_calls, trajectory
