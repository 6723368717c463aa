command: [python3, agent.py]
