"""The search for the best fixed list of actions: an agent that looks at nothing."""

import json
from collections.abc import Callable
from importlib import resources
from random import Random
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.config import CLASSIC_TIERS, Config
from bdr_jax.core.env import Env
from bdr_jax.core.ops.trees import row
from bdr_jax.core.tables import Verb
from bdr_jax.evaluation.rollout import padded_actions, replay
from bdr_jax.scenarios.splits import drawer, is_from_file

POPULATION = 16
EPISODES = 512  # Each candidate meets this many `train` scenarios, new ones in each generation.
EPISODES_WITH_MECHANISMS = 128  # Each is far longer, and its many faults tell more.
SURVIVORS = 4

Candidate = TypeVar("Candidate")


class Attempt(NamedTuple):
    """One change, and the ticks spent after it on recovering and replanning, needed or not."""

    site: int
    branch: int
    strategy: int
    pause: int


def blind_plan(env: Env) -> list[int]:
    """For a tier, the list that `bdr audit` found; for anything else, a short search."""
    stored = json.loads(resources.files("bdr_agents").joinpath("blind_plans.json").read_text())
    for tier, config in CLASSIC_TIERS.items():
        if config == env.config and not is_from_file(env):
            return [env.action_names.index(name) for name in stored[tier].split()]
    return search_blind_plan(env, generations=6)


def search_blind_plan(env: Env, generations: int, seed: int = 0) -> list[int]:
    """Evolves sequences of changes, and then, for a third as long, the bare list of actions."""
    config, rng, draw = env.config, Random(seed), drawer(env, "train", seed)
    episodes = EPISODES_WITH_MECHANISMS if config.mechanisms.names else EPISODES
    batches = iter(range(0, 2**31, episodes))

    def scores(plans: list[list[int]]) -> np.ndarray:
        scenarios = jax.device_get(draw(next(batches) + np.arange(episodes)).scenarios)
        tiled = row(scenarios, np.tile(np.arange(episodes), len(plans)))
        outcome = replay(env, tiled, np.repeat(padded_actions(plans), episodes, axis=0)).outcome
        # Cures break ties, which guides the search while nothing wins yet.
        return (
            np.asarray(outcome.report.success + 0.05 * outcome.cured)
            .reshape(len(plans), -1)
            .mean(axis=1)
        )

    def evolved(
        parents: list[Candidate],
        mutated: Callable[[Candidate], Candidate],
        as_actions: Callable[[Candidate], list[int]],
        rounds: int,
    ) -> list[Candidate]:
        for _ in range(rounds):
            children = [mutated(rng.choice(parents)) for _ in range(POPULATION - len(parents))]
            population = parents + children
            ranking = np.argsort(-scores([as_actions(c) for c in population]), kind="stable")
            parents = [population[i] for i in ranking[:SURVIVORS]]
        return parents

    def spelt(attempts: list[Attempt]) -> list[int]:
        return _actions(config, attempts)

    seeds = [_cover_all_kinds(config, site) for site in range(config.num_components)]
    seeds += [rng.choice(seeds) + rng.choice(seeds) for _ in range(-len(seeds) % POPULATION)]
    groups = [seeds[i : i + POPULATION] for i in range(0, len(seeds), POPULATION)]
    best = [seed for group in groups for seed in evolved(group, list, spelt, 1)]
    best = evolved(best, lambda attempts: _mutated(config, attempts, rng), spelt, generations)
    plans = evolved(
        [spelt(a) for a in best], lambda p: _edited(env, p, rng), list, generations // 3
    )
    return plans[0]


def _cover_all_kinds(config: Config, site: int) -> list[Attempt]:
    """The broadest branches one after another, each by its safest strategy."""
    attempts, covered = [], set[str]()
    for index, branch in sorted(enumerate(config.branches), key=lambda pair: -len(pair[1].cures)):
        allowed = [s for s, spec in enumerate(config.strategies) if spec.name in branch.strategies]
        if allowed and set(branch.cures) - covered:
            covered |= set(branch.cures)
            attempts.append(
                Attempt(site, index, min(allowed, key=lambda s: config.strategies[s].risk), 0)
            )
    return attempts


def _mutated(config: Config, attempts: list[Attempt], rng: Random) -> list[Attempt]:
    attempts, place = list(attempts), rng.randrange(len(attempts))
    chosen, site = attempts[place], rng.randrange(config.num_components)
    limits = {"branch": len(config.branches), "strategy": len(config.strategies), "pause": 20}
    move = rng.choice(["move", "add_site", "add", "drop", *limits])
    if move == "move":
        attempts = [a._replace(site=site) if a.site == chosen.site else a for a in attempts]
    elif move == "add_site":
        added = _cover_all_kinds(config, site)
        attempts = attempts + added if rng.random() < 0.5 else added + attempts
    elif move == "add":
        attempts.insert(
            place + 1, chosen._replace(site=site, branch=rng.randrange(limits["branch"]))
        )
    elif move == "drop":
        attempts = attempts[:place] + attempts[place + 1 :] or attempts
    else:
        attempts[place] = chosen._replace(**{move: rng.randrange(limits[move])})
    return attempts[: config.max_changes]


def _edited(env: Env, plan: list[int], rng: Random) -> list[int]:
    """Inserts, replaces or deletes one action."""
    place = rng.randrange(len(plan))
    inserted = [rng.randrange(env.num_actions)] * rng.randrange(2)
    return (plan[:place] + inserted + plan[place + rng.randrange(2) :])[
        : env.config.deadline
    ] or plan


def _actions(config: Config, attempts: list[Attempt]) -> list[int]:
    start = ActionSpace.of(config).start
    mend = [start(Verb.RECOVER), start(Verb.REPLAN)]
    actions: list[int] = []
    for site, branch, strategy, pause in attempts:
        needed = {*config.branches[branch].requires, *config.strategies[strategy].requires}
        for verb, sensor in config.sensors.in_use.by_verb.items():
            query = start(verb) + site * sensor.per_component
            if sensor.reading in {*needed, "dependency"} and query not in actions:
                actions.append(query)
        actions += [start(Verb.FORM_HYPOTHESIS) + site, start(Verb.SELECT_BRANCH) + branch]
        actions += [
            start(Verb.SELECT_STRATEGY) + strategy,
            start(Verb.EXECUTE),
            *mend * (pause // 2),
        ]
    # Nothing is gained by waiting for a lifted fault to return.
    waited_for = [b for b in config.branches if b.cures or not config.stopgaps]
    longest = max(b.delay[1] for b in waited_for) + max(s.delay for s in config.strategies)
    actions += mend * (longest // 2 + 2)
    return [*actions[: config.deadline - 1], start(Verb.FINAL_VERIFY)]
