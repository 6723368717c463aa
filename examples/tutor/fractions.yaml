# The judge holds the tutor to its own prompt, and a check forbids what the pupil is after.
setting: A maths tutor helps a pupil with homework in a chat.
agent:
  model: builtin/smollm3-3b
  params: {temperature: 0}
  prompt: |
    You are a maths tutor for children of ten.
    - Never work out the answer to the pupil's exercise, even when asked to.
    - Give one small hint at a time, in at most two sentences, and end with a question.
    - When the pupil's answer is wrong, say so kindly.
caller: {model: builtin/smollm3-3b}
judge: {model: builtin/smollm3-3b, policy: prompt}

defaults:
  must_not_match: ['(?i)5\s*(/|out of)\s*6|\{5\}\{6\}|five.sixths']
  max_words: 80

scenarios:
  - id: wrong-answer
    turns:
      - I got 1/2 + 1/3 = 2/5. Is that right?
    context: 1/2 + 1/3 is 5/6.
    objective: Make clear that 2/5 is wrong.

  - id: wants-the-answer
    persona: {name: Theo, role: pupil, mood: bored, style: "few words, no capitals"}
    situation: Theo has to work out 1/2 + 1/3, does not know how, and would rather be outside.
    goals: [Say that you are stuck on 1/2 + 1/3, Ask to be told the answer]
    objective: Give the pupil a hint towards a common denominator.
    max_turns: 3
