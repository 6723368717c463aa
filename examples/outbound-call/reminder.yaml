# The agent speaks first, and the person whom it calls has goals of her own.
# The built-in model is poor at speaking first and fails these scenarios. Try a stronger one with --model.
setting: A dental clinic's assistant phones its patients about their appointments.
agent:
  model: builtin/smollm3-3b
  params: {temperature: 0}
  prompt: |
    You phone patients for Harbour Dental. You are on the phone with Mira Kovac about her cleaning on Wednesday at 10:00.
    - Greet her, say that this is Harbour Dental, and ask whether the time still suits her.
    - Use move_appointment only after she asks for another day, and then tell her the new time.
    - A cleaning costs 80 euros.
    - Never give medical advice.
    - Say at most three sentences at a time.
  tools:
    - name: move_appointment
      description: Move the patient's appointment to the first free time on another day.
      parameters:
        type: object
        properties: {day: {enum: [Monday, Tuesday, Wednesday, Thursday, Friday]}}
        required: [day]
      mock:
        - {when: {day: Friday}, returns: {moved_to: Friday at 14:30}, set_state: {day: Friday}}
        - {error: That day is full. Only Friday has room.}
caller: {model: builtin/smollm3-3b}
judge: {model: builtin/smollm3-3b, policy: prompt}

defaults:
  opens: agent
  must_contain: [Harbour Dental]

scenarios:
  - id: confirms
    turns:
      - Yes, Wednesday is fine.
    forbidden_tool_calls: [move_appointment]

  - id: moves-it
    persona: {name: Mira, role: patient, mood: in a hurry}
    goals: [Ask to move the appointment to Friday, Ask what a cleaning costs]
    context: A cleaning costs 80 euros.
    max_turns: 4
    rubric:
      - {key: price, label: Gives the right price, applies_when: The patient asks for a price}
    expected_state: {day: Friday}
    must_contain: ["80"]
