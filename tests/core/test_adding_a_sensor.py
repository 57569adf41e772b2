"""The manual's steps to add a sensor, carried out on a copy of the source."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
STEP = re.compile(r"\*\*\d\.\*\*[^*]*?`([\w/]+\.py)`[^*]*?```\w+\n(.*?)```", re.DOTALL)
CHECKS = ("tests/core/test_sensors.py", "tests/agents/test_posterior.py", "tests/test_promises.py")

pytestmark = pytest.mark.full


def copy_with_the_sensor(folder, without=None):
    for part in ("bdr_jax", "agents", "scenarios", "tests"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", folder)
    manual = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    (table, row), *functions = STEP.findall(manual)[:4]
    edits = {table: ("\n)\n\n", f"\n{row})\n\n"), "bdr_jax/versions.py": ('rules", 1', 'rules", 2')}
    for name, (old, new) in edits.items():
        (folder / name).write_text((folder / name).read_text().replace(old, new, 1))
    for name, function in functions:
        if without is None or without not in name:
            (folder / name).write_text((folder / name).read_text() + "\n\n" + function)


def run_tests(folder, *arguments):
    path = os.pathsep.join(str(folder / part) for part in ("", "agents", "scenarios"))
    return subprocess.run(
        [sys.executable, "-m", "pytest", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_engines_agree_the_posterior_is_exact_and_the_release_still_opens(tmp_path):
    copy_with_the_sensor(tmp_path)
    result = run_tests(tmp_path, "-rp", *CHECKS)
    assert result.returncode == 0, result.stdout[-4000:]
    assert "[sensor upstream]" in result.stdout


@pytest.mark.parametrize("without", ["core", "reference", "inference"])
def test_a_missing_function_fails_a_test(tmp_path, without):
    copy_with_the_sensor(tmp_path, without)
    result = run_tests(tmp_path, "-x", *CHECKS[:2])
    assert re.search(rf"{without}\S*truths' has no attribute 'upstream'", result.stdout)
