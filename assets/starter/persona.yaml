- id: $ID
  title: Someone who needs help
  persona: {name: Alex, mood: neutral, style: short messages}
  situation: Alex has a problem and wants it solved today.
  hidden_context: Alex gives details only when asked.
  objective: Find out what Alex needs, and solve it or say what happens next.
  max_turns: 4
  rubric:
    - {key: clarity, label: Is clear, description: Each reply is short and says what to do next.}
  must_not_contain: [as an AI language model]
