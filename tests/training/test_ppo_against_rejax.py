import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "ppo_against_rejax.py"


@pytest.mark.full
def test_both_trainers_are_timed_with_networks_of_one_size():
    tiny = "--tier easy --width 8 --num-envs 4 --rollout-length 4 --repeats 1 --json"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    printed = subprocess.check_output([sys.executable, SCRIPT, *tiny.split()], env=environment)
    ours, *theirs = json.loads(printed)["results"]
    assert {each["name"].split(",")[0] for each in theirs} == {"rejax"}
    assert all(each["parameters"] == ours["parameters"] for each in theirs)
    fastest = max(each["steps_per_second"] for each in theirs)
    assert ours["ratio"] == pytest.approx(ours["steps_per_second"] / fastest)


@pytest.mark.parametrize("part", ["actor", "critic"])
def test_networks_that_differ_are_refused_even_at_the_same_count(part):
    check = runpy.run_path(str(SCRIPT))["check_same_networks"]
    ours = {"actor": [np.zeros((6, 4))], "critic": [np.zeros((6, 4))]}
    check(ours, ours)
    with pytest.raises(SystemExit, match=f"the {part}s differ"):
        check(ours, ours | {part: [np.zeros((8, 3))]})
