"""What `clean-room` asks of a fresh install without extras."""

import json
import shutil
import subprocess
import sys
from importlib import import_module, metadata
from pathlib import Path

PREFIX = Path(sys.prefix)
PACKAGES = {"bdr_jax", "bdr_agents", "bdr_scenarios"}
TASKSETS = {"babyai_text", "branching_decision_recovery_v1", "maze_subgoal", "shadow_state"}

for package in PACKAGES:
    assert Path(import_module(package).__file__).is_relative_to(PREFIX), package
installed = {file.parts[0] for file in metadata.files("bdr-jax") if file.suffix == ".py"}
assert installed == PACKAGES | TASKSETS, installed

ADAPTERS = {"adapters.gymnax": "gymnax", "adapters.gymnasium": "gymnasium", "llm.verifiers": "llm"}
for adapter, extra in ADAPTERS.items():
    command = [sys.executable, "-c", f"import bdr_jax.{adapter}"]
    message = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert f'pip install ".[{extra}]"' in message, message

floors = [sys.executable, "-m", "bdr_jax.companions", "babyai-text"]
message = subprocess.run(floors, capture_output=True, text=True, check=False).stderr
assert 'pip install ".[babyai]"' in message, message

agents = ["--agent", "ppo", "--agent", "oracle"]
sweep = [PREFIX / "bin" / "bdr", "sweep", "--tier", "blog_platform", *agents, "-n", "64", "--json"]
stored = PREFIX / "episodes.jsonl"
results = json.loads(subprocess.check_output([*sweep, "--trajectories", stored]))["results"]
rates = {result["agent"]: result["success_rate"] for result in results}
assert rates["oracle"] == 1, rates
assert rates["ppo"] > 0.25, rates
print(rates)

subprocess.check_call([PREFIX / "bin" / "bdr", "verify", stored])

card = [PREFIX / "bin" / "bdr", "report", "--tier", "blog_platform", "--split", "test", "-n", "64"]
card += ["--agent", "script", "--against", "oracle", "--out", PREFIX / "card.html", "--json"]
seal = ["--sealed"] if shutil.which("bwrap") else []
[section] = json.loads(subprocess.check_output([*card, *seal]))["sections"]
assert section["agent"]["success_rate"] > 0.25, section["agent"]["warnings"]
assert "function drawGraph" in (PREFIX / "card.html").read_text(encoding="utf-8")

play = [PREFIX / "bin" / "bdr", "play", "--tier", "nginx_crash"]
assert "Verdict: lost" in subprocess.check_output(play, input="final_verify", text=True)
