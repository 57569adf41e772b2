"""Logs a run to Weights & Biases: `python examples/wandb_logging.py OUT`.

It needs `pip install wandb`. The log stays on this machine unless you set `WANDB_MODE=online`, or
later run `wandb sync`.
"""

import os
import sys
from typing import Any

import wandb

import bdr_jax


def train_and_log(out: str, **settings: Any) -> None:
    mode = os.environ.get("WANDB_MODE", "offline")
    with wandb.init(project="bdr-jax", config=settings, mode=mode) as run:
        # Several lines share a step, so it is a metric of ours and not the log's own counter.
        run.define_metric("*", step_metric="steps")

        def log(line: dict[str, Any]) -> None:
            prefix = f"{line['kind']}/seed{line['seed']}"
            figures = {f"{prefix}/{k}": v for k, v in line.items() if isinstance(v, float)}
            run.log({"steps": line["steps"], **figures})

        result = bdr_jax.train(out=out, callback=log, **settings)
        run.summary.update({"training": result["training"], "aids": result["aids"]})


if __name__ == "__main__":
    train_and_log(sys.argv[1], tier="easy", privileged=False)
