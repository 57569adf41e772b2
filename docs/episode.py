"""Draws the README's picture, with Chromium: `python docs/episode.py`."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import bdr_jax


def main() -> None:
    """The first win of `bayes` on `online_store` with a wrong change and a recovery."""
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder, "episodes.jsonl")
        bdr_jax.sweep("bayes", "online_store", episodes=24, regret=0, trajectories=file)
        chosen = next(
            each
            for each in bdr_jax.read_trajectories(file)
            if all(each.report[name] for name in ("success", "wrong_decisions", "recoveries"))
        )
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1240, "height": 600}, offline=True)
        recovered = chosen.consequences[0]["tick"] + 1
        page.set_content(bdr_jax.view(chosen, tick=recovered, truth=True).html)
        page.screenshot(path=Path(__file__).with_suffix(".png"), full_page=True)


if __name__ == "__main__":
    main()
