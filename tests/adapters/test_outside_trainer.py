import json
import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "rejax_ppo.py"


@pytest.mark.full
def test_rejax_learns_without_masks_and_beats_random_on_easy(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(EXAMPLE)])
    runpy.run_path(str(EXAMPLE))
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    intervals = {(line["agent"], line["tier"]): line["success_interval"] for line in lines}
    assert intervals["rejax", "gentle"][0] > intervals["random", "gentle"][1] + 0.2
    assert intervals["rejax", "easy"][0] > intervals["random", "easy"][1] + 0.03
