"""The one method by which everything is timed."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

Step = Callable[[Any, Any], tuple[Any, Any]]


class Subject(NamedTuple):
    run: Callable[[], Any]  # It returns when the work is done.
    steps: int  # Of each environment, in one run.
    num_envs: int
    compile_seconds: float | None = None
    state_bytes: int | None = None  # For each environment, like the next.
    output_bytes: int | None = None  # The observation, the mask, the reward and the flags.


def random_actions(steps: int, num_envs: int, choices: Any, *shape: int) -> np.ndarray:
    """int32[steps, num_envs, *shape], uniform over the whole space."""
    return np.random.default_rng(1).integers(
        choices, size=(steps, num_envs, *shape), dtype=np.int32
    )


def scanned(step: Step, state: Any, inputs: Any) -> Subject:
    """`step(state, inputs)` gives the next state and all that a learner would read.

    The inputs have the leading axes [steps, num_envs].
    """
    started = time.perf_counter()
    steps, num_envs = jax.tree.leaves(inputs)[0].shape[:2]
    shapes = jax.eval_shape(step, state, jax.tree.map(lambda leaf: leaf[0], inputs))[1]
    blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)

    def scan(start: Any, inputs: Any) -> Any:
        def body(carry: Any, step_inputs: Any) -> tuple[Any, None]:
            # The outputs ride in the carry, so every step has to produce all of them.
            return jax.lax.optimization_barrier(step(carry[0], step_inputs)), None

        return jax.lax.scan(body, start, inputs)[0]

    arguments = jax.device_put(((state, blank), inputs))
    executable = jax.jit(scan).lower(*arguments).compile()
    seconds = time.perf_counter() - started

    def run() -> Any:
        return jax.block_until_ready(executable(*arguments))

    sizes = (sum(leaf.nbytes for leaf in jax.tree.leaves(tree)) for tree in (state, blank))
    return Subject(run, steps, num_envs, seconds, *(size // num_envs for size in sizes))


def looped(reset: Callable[[], Any], step: Callable[[Any], Any], actions: np.ndarray) -> Subject:
    """A loop in Python over int32[steps, num_envs]. It compiles in its first reset and step."""
    each = list(actions)

    def run() -> None:
        for action in each:
            step(action)

    started = time.perf_counter()
    reset()
    step(each[0])
    seconds = time.perf_counter() - started
    return Subject(run, len(actions), actions.shape[1], seconds)


def in_turn(
    subjects: Sequence[Subject], repeats: int, on_round: Callable[[], None]
) -> list[dict[str, Any]]:
    """The subjects take turns, so that a machine that drifts slows them all alike."""
    rates: list[list[float]] = [[] for _ in subjects]
    for subject in subjects:
        subject.run()  # Untimed: the first run pays for fresh memory, and for any compile.
    for _ in range(repeats):
        for subject, own in zip(subjects, rates, strict=True):
            started = time.perf_counter()
            subject.run()
            own.append(subject.steps * subject.num_envs / (time.perf_counter() - started))
        on_round()
    return [
        {
            "num_envs": subject.num_envs,
            "steps_per_second": statistics.median(own),
            "slowest": min(own),
            "fastest": max(own),
            "compile_seconds": subject.compile_seconds,
            "state_bytes": subject.state_bytes,
            "output_bytes": subject.output_bytes,
        }
        for subject, own in zip(subjects, rates, strict=True)
    ]
