"""A user's agent for version 1 of the agent protocol. Never edit it.

Each action follows from every byte of the named arrays, so it moves if any of them does.
"""

import json
import math
import sys
import zlib

NAMES = [
    "action_mask",
    "key",
    "graph",
    "tick",
    "budget_left",
    "last_action",
    "receipt",
    "ledger.answers",
    "ledger.fresh",
    "plan.suspect",
    "changes.component",
    "failures.active",
    "terms.branch_cures",
    "terms.sensor_price",
]
SIZES = {"bool": 1, "int8": 1, "int32": 4, "uint32": 4}

for line in sys.stdin.buffer:
    message = json.loads(line)
    if message["type"] == "game":
        assert message["actions"][-1] == "final_verify"
        assert (message["config"]["num_components"], message["observation"]) == (6, "ledger")
        print(json.dumps({"version": 1}), flush=True)
        continue
    data, start, count, rows = sys.stdin.buffer.read(message["bytes"]), 0, message["episodes"], {}
    for array in message["arrays"]:
        width = SIZES[array["type"]] * math.prod(array["shape"][1:])
        rows[array["name"]] = [data[start + i * width :][:width] for i in range(count)]
        start += count * width
    actions = []
    for i in range(count):
        valid = [action for action, is_valid in enumerate(rows["action_mask"][i]) if is_valid]
        digest = zlib.crc32(b"".join(rows[name][i] for name in NAMES), message["tick"])
        actions.append(0 if rows["done"][i][0] else valid[digest % len(valid)])
    print(json.dumps(actions), flush=True)
