"""A fake of a shop's systems, for what mock rules cannot say: refunds come out of a balance."""

import json
import sys
from typing import Any


def answer(tool: str, args: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    if tool != "issue_refund":
        return {"error": f"There is no tool {tool}"}
    left = state["refundable"] - args["euros"]
    if left < 0:
        return {"error": f"Only {state['refundable']} euros can be refunded"}
    return {"result": {"refunded_euros": args["euros"]}, "state": {**state, "refundable": left}}


if __name__ == "__main__":
    for line in sys.stdin:
        call = json.loads(line)
        print(json.dumps(answer(call["tool"], call["args"], call["state"])), flush=True)
