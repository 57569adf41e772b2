"""Players that have only the text of the latest observation, as a model has."""

import json
import re

_SIGNAL = re.compile(r"^> (?:SET|DEFINE|EXPIRE) (\w+)(?: = (.*))?$", re.MULTILINE)


def idle(observation: str) -> str:
    return json.dumps({"op": "NO_OP"})


def reference(observation: str) -> str:
    signal = _SIGNAL.search(observation)
    if signal is None:
        return idle(observation)
    key, value = signal.groups()
    if value is None:
        return json.dumps({"op": "FORGET", "key": key})
    op = "UPDATE" if f"\n{key}: " in observation else "WRITE"
    return json.dumps({"op": op, "key": key, "value": value})


def never_forget(observation: str) -> str:
    return idle(observation) if "\n> EXPIRE " in observation else reference(observation)
