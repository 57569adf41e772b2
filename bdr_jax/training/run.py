"""Carries a plan out: trains, logs, validates and saves, until it is done or told to stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bdr_agents.ppo.policy import Policy, write_policy
from bdr_agents.ppo.settings import labels_of
from bdr_jax import hosts
from bdr_jax.core.ops.trees import row
from bdr_jax.errors import Diverged, InputError
from bdr_jax.evaluation.players import POLICY_FILE
from bdr_jax.limits import Real, check_count, refuse
from bdr_jax.outputs import atomic_file, check_local
from bdr_jax.scenarios.lookup import TierLike
from bdr_jax.training.checkpoints import Checkpoints, Position
from bdr_jax.training.folder import check_nothing_is_lost, exclusive_use, resumed_plan
from bdr_jax.training.metrics import Log, Record, open_log, summarised
from bdr_jax.training.plan import Plan
from bdr_jax.training.stages import TrainingState
from bdr_jax.training.starts import first_weights, new_plan
from bdr_jax.training.trainer import UPDATES_PER_CALL, Advance, StageTrainer
from bdr_jax.training.validation import Validation


def train(
    tier: TierLike | None = None,
    *,
    out: str | Path,
    resume: bool = False,
    devices: int | None = None,
    checkpoint_seconds: float = 60,
    validations: int = 5,
    validation_episodes: int = 1024,
    on_progress: Callable[[float, list[Record]], None] | None = None,
    callback: Callable[[Record], None] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Trains PPO into the folder `out`, and returns what `bdr train --json` prints.

    `docs/training.md` explains the arguments and the settings. `on_progress` is given the share of
    the run that is done, and each seed's latest line of metrics. `callback` is given every line.
    """
    folder = Path(out)
    check_local(folder)
    if callback is not None and not callable(callback):
        refuse("callback", "a function", callback)
    checkpoint_seconds = Real().check("checkpoint_seconds", checkpoint_seconds)
    validations = check_count("validations", validations, least=0)
    validation_episodes = check_count("validation_episodes", validation_episodes, most=2**20)
    plan = resumed_plan(folder, tier, settings) if resume else new_plan(tier or "hard", settings)[0]
    trainers = [StageTrainer(plan, stage, hosts.chosen_devices(devices)) for stage in plan.stages]
    trainers[0].program.learner().check_division(len(trainers[0].devices))

    with ExitStack() as stack:
        signals = stack.enter_context(_caught_signals())
        hosts.leader_does(stack.enter_context, exclusive_use(folder, plan, resume))
        validation = Validation(plan, validations, validation_episodes)
        run = _Run(plan, folder, checkpoint_seconds, validation, signals, on_progress, callback)
        hosts.leader_does(run.open_log, stack)
        try:
            run.carry_out(trainers)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
                raise
            raise InputError(
                "the devices ran out of memory; lower num_envs, rollout_length, seeds or a width, "
                "or raise minibatches"
            ) from None
    return run.summary(trainers[0].devices)


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Turns Ctrl-C and SIGTERM into requests to stop, and lists them."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def note(number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt  # The second does not wait for a checkpoint.
        received.append(number)

    earlier = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@dataclass
class _Run:
    plan: Plan
    folder: Path
    checkpoint_seconds: float
    validation: Validation
    signals: list[int]
    on_progress: Callable[[float, list[Record]], None] | None
    callback: Callable[[Record], None] | None
    log: Log | None = None  # The leader's alone.

    def __post_init__(self) -> None:
        self.checkpoints, self.saved_at = Checkpoints(self.folder), time.monotonic()
        self.position = self.checkpoints.latest() or Position()

    def open_log(self, stack: ExitStack) -> None:
        check_nothing_is_lost(self.folder, self.plan, self.position.updates)
        opened = open_log(self.folder, self.plan.seed_numbers, self.position.updates)
        self.log = stack.enter_context(opened)

    def carry_out(self, trainers: list[StageTrainer]) -> None:
        state = None
        for trainer in trainers:
            stage, done = trainer.stage, self.position.updates
            if done > stage.stop:
                continue
            if done > stage.start:
                state = self.checkpoints.restore(self.position, trainer)
                hosts.leader_does(self._write_policies, state)  # They may be from a lost future.
            if done == stage.stop:
                continue
            with self._timed("compile_seconds"):
                if done == stage.start:
                    state = trainer.enter(state.learning) if state else self._first_state(trainer)
                assert state is not None
                advance = trainer.compiled(state)
            while self.position.updates < stage.stop:
                state, stops = self._advance(advance, state, trainer)
                if stops:
                    return

    def _first_state(self, trainer: StageTrainer) -> TrainingState:
        return trainer.enter(None, first_weights(self.plan))

    def _advance(
        self, advance: Advance, state: TrainingState, trainer: StageTrainer
    ) -> tuple[TrainingState, bool]:
        """As far as the next line of the log. It also says whether to stop there."""
        plan, position = self.plan, self.position
        before, seconds_before = position.updates, position.training_seconds
        count = min(UPDATES_PER_CALL, trainer.stage.stop - before)
        with self._timed("training_seconds"):
            state, metrics = advance(state, count)
        self._check_finite(metrics, state)
        position.updates += count

        steps = count * plan.algorithm.steps_per_update * plan.seeds
        speed = {"steps_per_second": steps / (position.training_seconds - seconds_before)}
        records = [
            self._record("train", seed, trainer.stage.tier, summarised(metrics, index) | speed)
            for index, seed in enumerate(plan.seed_numbers)
        ]
        if self.on_progress:
            self.on_progress(position.updates / plan.updates, records)
        if self.log and self.validation.is_due(before, position.updates):
            with self._timed("evaluation_seconds"):
                for seed, policy in self._policies(state).items():
                    self._record("validation", seed, plan.tier, self.validation.score(policy))

        is_due = time.monotonic() - self.saved_at >= self.checkpoint_seconds
        stops, is_due = hosts.on_any_host([bool(self.signals), is_due])
        if stops or is_due or position.updates == plan.updates:
            self.checkpoints.save(state, position)
            hosts.leader_does(self._write_policies, state)
            self.saved_at = time.monotonic()
        return state, stops

    def _check_finite(self, metrics: list[dict[str, np.ndarray]], state: TrainingState) -> None:
        arrays = jax.tree.leaves((metrics, jax.device_get(state.learning.params)))
        for index, seed in enumerate(self.plan.seed_numbers):
            if not all(np.isfinite(array[index]).all() for array in arrays):
                first, saved = self.position.updates + 1, self.checkpoints.latest()
                kept = (
                    f"The checkpoint of update {saved.updates} is kept"
                    if saved
                    else "Nothing is saved"
                )
                raise Diverged(
                    f"the loss or the weights of seed {seed} stopped being finite within updates "
                    f"{first} to {first + len(metrics) - 1}. {kept}; try a lower learning_rate"
                )

    def _record(self, kind: str, seed: int, tier: str, figures: Record) -> Record:
        position = self.position
        record = {
            "kind": kind,
            "seed": seed,
            "tier": tier,
            "training": labels_of(self.plan.aids)["training"],
            "update": position.updates,
            "steps": self._steps,
            "training_seconds": position.training_seconds,
            **figures,
        }
        if self.log:
            self.log.write(record)
            if self.callback:
                self.callback(dict(record))
        return record

    def _policies(self, state: TrainingState) -> dict[int, Policy]:
        plan, weights = self.plan, jax.device_get(state.learning.params["actor"])
        # A sweep may generate from it, and the room for one system's edges would cut graphs short.
        config = plan.config.replace(max_documented_edges=None) if plan.systems else plan.config
        return {
            seed: Policy(
                architecture=plan.architecture,
                weights=row(weights, index),
                config=config,
                observation=plan.observation,
                about={
                    "seed": seed,
                    "steps": self._steps,
                    "command": plan.command(seed),
                    **labels_of(plan.aids),
                },
            )
            for index, seed in enumerate(plan.seed_numbers)
        }

    def _write_policies(self, state: TrainingState) -> None:
        for seed, policy in self._policies(state).items():
            path = self.folder / POLICY_FILE.format(seed)
            with atomic_file(path, overwrite=True) as file:
                write_policy(file, policy)

    @property
    def _steps(self) -> int:
        return self.position.updates * self.plan.algorithm.steps_per_update

    @contextmanager
    def _timed(self, clock: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        setattr(self.position, clock, getattr(self.position, clock) + time.perf_counter() - started)

    def summary(self, devices: tuple[Any, ...]) -> dict[str, Any]:
        plan, latest = self.plan, self.log.latest if self.log else {}
        finished = self.position.updates == plan.updates
        # A host that got no signal of its own was stopped by another's.
        cause = signal.Signals(self.signals[0] if self.signals else signal.SIGTERM).name
        return {
            "out": str(self.folder),
            "tier": plan.tier,
            "finished": finished,
            "stopped_by": None if finished else cause,
            "steps": self._steps,
            **asdict(self.position),
            "steps_per_second": self._steps * plan.seeds / self.position.training_seconds,
            "devices": len(devices),
            "device_kind": devices[0].device_kind,
            "untimed_preset": plan.preset == "accelerator",
            **labels_of(plan.aids),
            "settings": plan.settings,
            "seeds": [
                {
                    "seed": seed,
                    "policy": str(self.folder / POLICY_FILE.format(seed)),
                    **{
                        f"{kind}_success_rate": latest.get((kind, seed), {}).get("success_rate")
                        for kind in ("train", "validation")
                    },
                }
                for seed in plan.seed_numbers
            ],
        }
