"""An agent that speaks the agent protocol with nothing but Python's standard library.

It takes a valid action at random. Score it with:

    bdr sweep --sealed --agent-command "python examples/command_agent.py"
"""

import json
import math
import random
import sys

CODES = {"bool": "?", "int8": "b", "int32": "i", "uint32": "I"}  # As `memoryview` names them.


def rows_of(step: dict, data: bytes) -> dict[str, list[memoryview]]:
    """By the name of the array, a flat row for each episode."""
    rest, rows = memoryview(data), {}
    for array in step["arrays"]:
        code, width = CODES[array["type"]], math.prod(array["shape"][1:])
        size = step["episodes"] * width * (4 if code in "iI" else 1)
        values, rest = rest[:size].cast(code), rest[size:]
        rows[array["name"]] = [values[i * width : (i + 1) * width] for i in range(step["episodes"])]
    return rows


def choose(mask: memoryview, key: memoryview, tick: int) -> int:
    chance = random.Random(f"{key.tolist()} {tick}")  # So that a sweep can be repeated.
    return chance.choice([action for action, is_valid in enumerate(mask) if is_valid])


for line in sys.stdin.buffer:
    message = json.loads(line)
    if message["type"] == "game":
        print(json.dumps({"version": 1}), flush=True)
        continue
    rows = rows_of(message, sys.stdin.buffer.read(message["bytes"]))
    episodes = zip(rows["done"], rows["action_mask"], rows["key"], strict=True)
    actions = [0 if done[0] else choose(mask, key, message["tick"]) for done, mask, key in episodes]
    print(json.dumps(actions), flush=True)
