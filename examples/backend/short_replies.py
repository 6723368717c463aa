"""A check of one's own: no reply may be longer than the number of words given as the argument."""

import json
import sys


def main() -> None:
    limit = int(sys.argv[1])
    trace = json.load(sys.stdin)["trace"]
    longest = max(len(turn["assistant_response"].split()) for turn in trace)
    reason = f"the longest reply has {longest} words, and {limit} are allowed"
    print(json.dumps({"pass": longest <= limit, "reason": reason}))


if __name__ == "__main__":
    main()
