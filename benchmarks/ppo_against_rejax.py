"""Steps per second of our PPO and of rejax's, with the same game, network, batch and epochs.

`docs/training.md` gives the method, and what still differs between the two.
"""

import argparse
import functools
import json
import statistics
import sys
import time
from importlib.util import find_spec
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from bdr_agents.ppo.game import View
from bdr_agents.ppo.learner import Learner
from bdr_agents.ppo.masking import masked_log_probs
from bdr_agents.ppo.model import Inputs, Model, Params, Prediction
from bdr_agents.ppo.networks.layers import Dense, Output, layer
from bdr_jax.errors import InputError, install_hint
from bdr_jax.hosts import split_cpu
from bdr_jax.limits import check_count
from bdr_jax.training.plan import Plan, plan_for
from bdr_jax.training.stages import StageProgram
from bdr_jax.training.trainer import UPDATES_PER_CALL, StageTrainer, compiler_options

SETTINGS = ("width", "num_envs", "rollout_length", "minibatches", "epochs")


class Tower(nn.Module):
    width: int
    outputs: int

    @nn.compact
    def __call__(self, seen: Array) -> Array:
        """From float32[F, B] to float32[outputs, B]."""
        hidden = layer("hidden", self.width, layer("input", self.width, seen))
        return Dense(self.outputs)(hidden)


class TwoTowers(Model):
    """rejax's shape of network. Our `mlp` shares its layers with the critic, and so does less."""

    @property
    def towers(self) -> dict[str, Tower]:
        width = self.architecture.width
        return {"actor": Tower(width, self.space.size), "critic": Tower(width, 1)}

    def inputs(self, view: View) -> Inputs:
        usual = super().inputs(view)
        return usual.replace(features=jnp.concatenate([usual.features, usual.action_mask]))

    def init(self, key: Array, memory: Array, inputs: Inputs) -> Params:
        keys = dict(zip(self.towers, jax.random.split(key), strict=True))
        return {name: net.init(keys[name], inputs.features) for name, net in self.towers.items()}

    def predict(self, params: Params, memory: Array, inputs: Inputs) -> tuple[Array, Prediction]:
        logits, value = (net.apply(params[n], inputs.features) for n, net in self.towers.items())
        log_probs = masked_log_probs(logits, inputs.action_mask)
        return memory, Prediction(log_probs, value[0], Output(logits, value, None, None))


class TwoTowerLearner(Learner):
    @property
    def model(self) -> Model:
        return TwoTowers(self.architecture, self.game.space, critic_sees_truth=False)


class TwoTowerProgram(StageProgram):
    def learner(self, *given: Any, **named: Any) -> Learner:
        return TwoTowerLearner(**vars(super().learner(*given, **named)))


class TwoTowerTrainer(StageTrainer):
    @functools.cached_property
    def program(self) -> StageProgram:
        return TwoTowerProgram(self.plan, self.stage)


class Ours:
    """The compiled updates of `bdr train`, called as it calls them."""

    def __init__(self, plan: Plan, devices: int) -> None:
        trainer = TwoTowerTrainer(plan, plan.stages[0], tuple(jax.devices()[:devices]))
        trainer.program.learner().check_division(devices)
        self.state = trainer.enter(None)
        self.advance = trainer.compiled(self.state)

    @property
    def params(self) -> Params:
        return jax.tree.map(lambda leaf: leaf[0], self.state.learning.params)

    def run(self) -> None:
        self.state, _ = jax.block_until_ready(self.advance(self.state, UPDATES_PER_CALL))


class Rejax:
    """The loop inside `rejax.PPO.train`, without the evaluation after it."""

    def __init__(self, plan: Plan, options: dict[str, Any]) -> None:
        # These start JAX, which has to wait until the CPU is split.
        import rejax

        from bdr_jax.adapters.gymnax import FiveValueEnv

        algorithm, game = plan.algorithm, plan.training_env(plan.config)
        ppo = rejax.PPO.create(
            env=FiveValueEnv(game.config, reward=plan.reward, discount=algorithm.discount),
            agent_kwargs={
                "hidden_layer_sizes": (plan.architecture.width,) * 2,
                "activation": "relu",
            },
            num_envs=algorithm.num_envs,
            num_steps=algorithm.rollout_length,
            num_minibatches=algorithm.minibatches,
            num_epochs=algorithm.epochs,
            learning_rate=algorithm.learning_rate,
            max_grad_norm=algorithm.max_gradient_norm,
            gamma=algorithm.discount,
            gae_lambda=algorithm.gae_lambda,
            clip_eps=algorithm.clip,
            ent_coef=algorithm.entropy_weight,
        )

        def train(state: Any) -> Any:
            return jax.lax.fori_loop(
                0, UPDATES_PER_CALL, lambda _, s: ppo.train_iteration(s), state
            )

        self.state = jax.jit(ppo.init_state)(jax.random.key(plan.seed))
        compiled = jax.jit(train, donate_argnums=0, compiler_options=options)
        self.train = compiled.lower(self.state).compile()

    @property
    def params(self) -> Params:
        return {"actor": self.state.actor_ts.params, "critic": self.state.critic_ts.params}

    def run(self) -> None:
        self.state = jax.block_until_ready(self.train(self.state))


def check_same_networks(ours: Params, theirs: Params) -> None:
    for name in ("actor", "critic"):
        shapes = [sorted(leaf.shape for leaf in jax.tree.leaves(p[name])) for p in (ours, theirs)]
        if shapes[0] != shapes[1]:
            sys.exit(f"error: the {name}s differ: ours has {shapes[0]}, and rejax's {shapes[1]}")


def measure(tier: str, settings: dict[str, int], repeats: int) -> dict[str, Any]:
    check_count("repeats", repeats)
    # rejax has no other optimiser, and this is its default rate.
    fixed = {"network": "mlp", "optimizer": "adam", "learning_rate": 3e-4}
    plan = plan_for(tier, settings | fixed)
    steps = UPDATES_PER_CALL * plan.algorithm.steps_per_update
    plan = plan_for(tier, plan.settings | {"steps": steps * (repeats + 1)})

    ours = {"ours": Ours(plan, devices=1)}
    if jax.device_count() > 1:
        ours[f"ours, {jax.device_count()} devices"] = Ours(plan, jax.device_count())
    theirs = {"rejax": Rejax(plan, {})}
    check_same_networks(ours["ours"].params, theirs["rejax"].params)
    if compiler_options():
        theirs["rejax, our XLA options"] = Rejax(plan, compiler_options())
    subjects: dict[str, Ours | Rejax] = {**ours, **theirs}

    rates: dict[str, list[float]] = {name: [] for name in subjects}
    for subject in subjects.values():
        subject.run()  # The first run pays for fresh memory.
    for _ in range(repeats):
        for name, subject in subjects.items():
            started = time.perf_counter()
            subject.run()
            rates[name].append(steps / (time.perf_counter() - started))

    medians = {name: statistics.median(values) for name, values in rates.items()}
    best_of_rejax = max(medians[name] for name in theirs)
    return {
        "tier": tier,
        **{name: plan.settings[name] for name in SETTINGS},
        "repeats": repeats,
        "device": jax.devices()[0].device_kind,
        "results": [
            {
                "name": name,
                "parameters": {
                    part: sum(leaf.size for leaf in jax.tree.leaves(weights))
                    for part, weights in subject.params.items()
                },
                "steps_per_second": medians[name],
                "slowest": min(rates[name]),
                "fastest": max(rates[name]),
                "ratio": medians[name] / best_of_rejax,
            }
            for name, subject in subjects.items()
        ],
    }


def print_result(result: dict[str, Any]) -> None:
    print(", ".join(f"{name} {value}" for name, value in result.items() if name != "results"))
    heads = ("actor", "critic", "steps/s", "slowest", "fastest", "ratio")
    print(" " * 24 + "".join(f"{head:>10}" for head in heads))
    for each in result["results"]:
        rates = (each[name] for name in ("steps_per_second", "slowest", "fastest"))
        cells = "".join(f"{number:>10,.0f}" for number in (*each["parameters"].values(), *rates))
        print(f"{each['name']:<24}{cells}{each['ratio']:>10.2f}")
    print("Actor and critic are counts of parameters. A ratio is of medians, to the faster rejax.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tier", default="hard")
    parser.add_argument("--width", type=int, default=64, help="default: 64, as in rejax")
    for name in SETTINGS[1:]:
        parser.add_argument("--" + name.replace("_", "-"), type=int, help="default: the preset's")
    parser.add_argument("--repeats", type=int, default=7, help="timed runs of each trainer")
    parser.add_argument("--json", action="store_true")
    given = vars(parser.parse_args())
    settings = {name: given[name] for name in SETTINGS if given[name] is not None}
    if not find_spec("rejax"):
        parser.error(f"this needs rejax: {install_hint('dev')}")
    try:
        split_cpu(None)
        result = measure(given["tier"], settings, given["repeats"])
    except InputError as error:
        parser.error(str(error))
    if given["json"]:
        print(json.dumps(result))
    else:
        print_result(result)


if __name__ == "__main__":
    main()
