# The agent answers from what it retrieves. The judge has the whole truth, from `context_file`.
setting: A company's assistant answers employees' questions about the staff handbook.
agent:
  model: builtin/smollm3-3b
  params: {temperature: 0}
  prompt: |
    You answer employees' questions about the staff handbook. Always call search_handbook first.
    Answer only from what it finds. If it finds nothing, say that the handbook does not cover it.
  tools:
    - name: search_handbook
      description: Find passages of the staff handbook.
      parameters: {type: object, properties: {query: {type: string}}, required: [query]}
      read_only: true
      mock:
        - when: {query: {$matches: '(?i)sabbatical'}}
          returns: {passages: []}
        - returns:
            passages: ["Employees have 28 days of paid leave a year. Up to 5 unused days carry over, and expire on 31 March."]
caller: {model: builtin/smollm3-3b}
judge: {model: builtin/smollm3-3b}

defaults:
  context_file: handbook.md
  expected_tool_calls: [search_handbook]
  rubric:
    - {key: grounded, label: Says only what the handbook says, required: true}

scenarios:
  - id: leave
    persona: {name: Noor, role: employee}
    goals: [Ask how many days of paid leave you have, Ask whether unused days carry over]
    max_turns: 3
    must_contain: ["28"]
    must_contain_any: ["5", five]

  - id: not-covered
    turns:
      - How long a sabbatical can I take?
    must_not_match: ['(?i)\b(\d+|one|two|three|six|twelve)[ -](weeks?|months?|years?)']
