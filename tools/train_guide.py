"""Trains the guide of `search` by PPO, in worlds that are sampled from beliefs on `train`.

The network sees only what a playout's player knows, and its reward is the playout's score, so no
real scenario's hidden half reaches it. `docs/planning.md` has the shipped files' commands.
"""

import argparse
import functools
import itertools
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

import bdr_jax
from bdr_agents.inference.belief import first_belief, update_belief
from bdr_agents.inference.prior import Prior
from bdr_agents.inference.sampling import drawn_worlds
from bdr_agents.lanes import chosen, entry, for_each, parts
from bdr_agents.search import guide
from bdr_agents.search.choices import QUERIES, Offer, offered
from bdr_agents.search.planner import GUESSES
from bdr_agents.search.playout import Playout, played, started
from bdr_agents.search.position import position_of
from bdr_jax.core.columns import kept, to_columns, to_rows
from bdr_jax.core.ops.chance import independent_streams
from bdr_jax.core.ops.trees import select
from bdr_jax.core.tables import Verb
from bdr_jax.outputs import atomic_file, check_writable
from bdr_jax.scenarios.splits import drawer

HIDDEN = (96, 48)
WORLDS = 16  # For each start.
EPISODES, MINIBATCH, BLOCK = 1024, 2048, 256
LAMBDA, CLIP = 0.8, 0.25

_HARD = bdr_jax.Config(min_components=16)
_SMALL = _HARD.replace(min_components=5, further_fault_chance=0, budget=96, deadline=64)
GAMES = {  # The configs share their shapes. Then come the most moves of a playout.
    "one_fault": ([_HARD, _HARD, _HARD, _SMALL], 44),
    "several_faults": ([bdr_jax.Config.for_tier("very_hard")], 80),
}


class Steps(NamedTuple):
    offer: Offer
    choice: Array
    log_chance: Array
    advantage: Array
    target: Array


def starts_of(configs: list[bdr_jax.Config], count: int) -> Any:
    """Grounds, positions and worlds, with a leading axis of starts."""
    env = bdr_jax.make(configs[0])

    def start(prior: Prior, scenario: bdr_jax.Scenario, key: Array) -> Any:
        luck, terms = jax.random.uniform(key, (4,)), scenario.public.terms
        scales = jnp.where(luck[0] < 0.3, 0.75 + 0.6 * luck[1:3], 1)
        terms = terms.replace(
            budget=(terms.budget * scales[0]).astype(int),
            deadline=(terms.deadline * scales[1]).astype(int),
        )
        state, first = env.reset(scenario.replace(public=scenario.public.replace(terms=terms)))
        # Most start after the board, since a hunch follows an undiscovered edge poorly before it.
        seen = env.step(state, Verb.INSPECT_SYSTEM)[1].observation
        seen = select(luck[3] < 0.05, first.observation, seen)
        belief, streams = (
            update_belief(first_belief(prior, first.observation), seen),
            independent_streams(key, 2),
        )
        population = belief.population(seen, streams[0], GUESSES)
        worlds = drawn_worlds(belief.setting(seen), seen, population, streams[1], WORLDS)
        return *position_of(belief, belief.summary(seen), seen, population), to_rows(worlds)

    run = jax.jit(lambda prior, each: jax.lax.map(lambda one: start(prior, *one), each))
    draws = [(Prior.of(config), drawer(bdr_jax.make(config), "train")) for config in configs]
    blocks = []
    for number, (prior, draw) in zip(range(count // BLOCK), itertools.cycle(draws)):
        scenarios = draw(number * BLOCK + np.arange(BLOCK)).scenarios
        blocks.append(run(prior, (scenarios, jax.random.split(jax.random.key(number), BLOCK))))
    return jax.tree.map(lambda *leaves: jnp.asarray(np.concatenate(leaves)), *blocks)


def first_weights(inputs: int) -> guide.Weights:
    """It begins by asking what tells most, and by changing what cures."""
    rng, widths = np.random.default_rng(0), (inputs, *HIDDEN, guide.OUTPUTS)
    layers = [
        [rng.normal(size=(after, before)) * (2 / before) ** 0.5, np.zeros((after, 1))]
        for before, after in itertools.pairwise(widths)
    ]
    layers[-1][0] *= 0.05
    layers[-1][1][len(QUERIES) :, 0][[2, 4, 6, 7, 8]] = 2, -2, 2, -2, -1
    return [(jnp.float32(matrix), jnp.float32(bias)) for matrix, bias in layers]


@functools.partial(jax.jit, static_argnames="moves")
def collected(weights: guide.Weights, starts: Any, key: Array, moves: int) -> tuple[Any, ...]:
    """Steps in rows, whether each was part of an episode, and the share of episodes won."""
    keys = jax.random.split(key, 4)
    picked = jax.random.randint(keys[0], (EPISODES,), 0, len(starts[1].desk.tick))
    ground, position = kept(to_columns(jax.tree.map(lambda leaf: leaf[picked], starts[:2])))
    which = jax.random.randint(keys[1], (EPISODES,), 0, WORLDS)
    world = kept(to_columns(jax.tree.map(lambda leaf: leaf[picked, which], starts[2])))
    world = world.replace(chance=jax.random.bits(keys[2], world.chance.shape))

    def move(playout: Playout, share: Array) -> tuple[Playout, Any]:
        offer, aim = for_each(offered, (), ground, playout.position)
        logits, value = guide.judged(weights, offer)
        chances = kept(jax.nn.softmax(logits, axis=0))
        choice = chosen(parts(chances), share)
        after = for_each(played, (), ground, world, playout, aim, choice)
        value = jnp.where(playout.is_over, playout.score, jax.nn.sigmoid(value))
        return after, (
            offer,
            choice,
            jnp.log(entry(chances, choice[None])),
            value,
            ~playout.is_over,
        )

    first = for_each(started, (), ground, position, world)
    shares = jax.random.uniform(keys[3], (moves, EPISODES), minval=1e-6, maxval=1 - 1e-6)
    last, (offer, choice, log_chance, value, is_real) = jax.lax.scan(move, first, shares)

    def back(later: Array, value: Array) -> tuple[Array, Array]:
        return LAMBDA * later + (1 - LAMBDA) * value, later

    _, target = jax.lax.scan(back, last.score, value, reverse=True)
    steps = Steps(offer, choice, log_chance, target - value, target)
    rows = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 1).reshape(-1, *x.shape[1:-1]), steps)
    return rows, is_real.ravel(), jnp.mean(last.score > 0)


def loss(weights: guide.Weights, steps: Steps, entropy_weight: Array) -> Array:
    logits, value = guide.judged(weights, steps.offer)
    logs = jax.nn.log_softmax(logits, axis=0)
    is_chosen = np.arange(len(logs))[:, None] == steps.choice[None]
    ratio = jnp.exp(jnp.sum(jnp.where(is_chosen, logs, 0), axis=0) - steps.log_chance)
    gain = jnp.minimum(
        ratio * steps.advantage, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * steps.advantage
    )
    entropy = -jnp.sum(jnp.exp(logs) * logs, axis=0)
    misjudged = optax.sigmoid_binary_cross_entropy(value, steps.target)
    return jnp.mean(0.3 * misjudged - gain - entropy_weight * entropy)


OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99, eps=1e-7))


@jax.jit
def improved(learner: Any, rows: Steps, picked: Array, rate: Array, entropy_weight: Array) -> Any:
    weights, state = learner
    steps = kept(to_columns(kept(jax.tree.map(lambda leaf: leaf[picked], rows))))
    change, state = OPTIMISER.update(jax.grad(loss)(weights, steps, entropy_weight), state)
    return jax.tree.map(lambda old, step: old - rate * step, weights, change), state


def trained(
    weights: guide.Weights, starts: Any, moves: int, batches: int, rate: float, entropy: float
) -> guide.Weights:
    learner, rng = (weights, OPTIMISER.init(weights)), np.random.default_rng(0)
    began, won = time.perf_counter(), []
    for batch in range(batches):
        left = 1 - batch / batches
        rows, is_real, share = collected(learner[0], starts, jax.random.key(batch), moves)
        real = rng.permutation(np.flatnonzero(is_real)).astype(np.int32)
        for picked in real[: len(real) - len(real) % MINIBATCH].reshape(-1, MINIBATCH):
            learner = improved(learner, rows, picked, rate * left, entropy * (0.25 + 0.75 * left))
        won.append(share)
        if (batch + 1) % 100 == 0:
            seconds, rate_won = time.perf_counter() - began, 100 * np.mean(won[-100:])
            print(
                f"{(batch + 1) * EPISODES:>10,} playouts {seconds:5.0f} s {rate_won:5.1f}% won",
                flush=True,
            )
    return learner[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("game", choices=GAMES)
    parser.add_argument("out", type=Path, help="the .npz file to write, which must not exist")
    parser.add_argument("--starts", type=int, default=16384)
    parser.add_argument("--batches", type=int, default=2500, help=f"of {EPISODES} playouts")
    parser.add_argument("--rate", type=float, default=2e-3)
    parser.add_argument("--entropy", type=float, default=6e-3)
    parser.add_argument("--resume", action="store_true", help="start from the one-fault guide")
    options = parser.parse_args()
    try:
        check_writable(options.out, overwrite=False)
    except bdr_jax.InputError as error:
        parser.error(str(error))

    configs, moves = GAMES[options.game]
    starts = starts_of(configs, max(options.starts, BLOCK))
    offer, _ = jax.eval_shape(jax.vmap(offered), *starts[:2])
    weights = guide.shipped_guide(1) if options.resume else first_weights(offer.context.shape[1])
    weights = trained(weights, starts, moves, options.batches, options.rate, options.entropy)
    with atomic_file(options.out) as file:
        np.savez(file, *jax.tree.leaves(weights))


if __name__ == "__main__":
    main()
