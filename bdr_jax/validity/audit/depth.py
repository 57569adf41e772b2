"""The ladder and the ablations of a game with mechanisms. Their bounds are set for `frontier`."""

from collections.abc import Iterator

import numpy as np

from bdr_agents.ppo.policy import shipped_policy
from bdr_agents.script import agent_of
from bdr_agents.triage.planner import triage_agent
from bdr_agents.triage.settings import Triage
from bdr_jax.core.config import TIERS
from bdr_jax.core.ops.trees import row
from bdr_jax.core.tables import NONE, Verb
from bdr_jax.evaluation.players import agent_player
from bdr_jax.evaluation.rollout import Episodes
from bdr_jax.reference.game import Game
from bdr_jax.reference.state import Record
from bdr_jax.validity.audit.measurements import Finding, Sample, loss, rate
from bdr_jax.validity.audit.scripts import best_script

LONG_DELAY = 40  # Ticks from a change to its consequence.


def deep_ladder(
    test: Sample, validation: Sample, planned: Episodes, restarts: int
) -> Iterator[Finding]:
    """`planned` is the play of `search` on `test`."""
    env = test.env
    for name in ("random", "alarm"):
        yield rate(f"{name} wins", test.verified_play(name).won, at_most=0.01)
    script = best_script(validation, restarts)
    players = (None, agent_player(env, agent_of(script)))
    scripted = max((test.verified_play("script", each).won for each in players), key=np.mean)
    yield rate("script wins (searched)", scripted, at_most=0.15, details={"searched": vars(script)})
    if not env.config.sensors.in_use.added:
        classic = agent_player(env, shipped_policy("ppo", TIERS["very_hard"]).agent)
        yield rate("the policy of very_hard wins", test.play(classic).won, at_most=0.10)
    yield rate("search wins", planned.won, at_least=0.60)
    yield from horizon(test, planned)
    yield rate("oracle wins", test.verified_play("oracle").won, at_least=1.0)


def horizon(test: Sample, planned: Episodes) -> Iterator[Finding]:
    """How long the planner's wins are, and how far its consequences lie from their causes."""
    for name, counts, least in (
        ("ticks", planned.outcome.steps, 200),
        ("changes", planned.outcome.changes, 8),
    ):
        median = float(np.median(counts[planned.won])) if planned.won.any() else 0.0
        yield Finding(f"median {name} of its wins", median, at_least=least, is_rate=False)
    records = list(_records(test, planned))
    waits = [step.verb == Verb.WAIT for record in records for step in record.steps]
    yield Finding("its ticks that are waits", float(np.mean(waits)), at_most=0.20)
    # A seed has no cause, so it counts against the share, however long its fuse was.
    is_far = [
        landing.cause != NONE and landing.tick - landing.cause >= LONG_DELAY
        for record in records
        for landing in record.landings
    ]
    share = float(np.mean(is_far or 0))
    yield Finding(
        f"consequences {LONG_DELAY} ticks or more after their cause", share, at_least=0.10
    )


def _records(test: Sample, played: Episodes) -> Iterator[Record]:
    scenarios = test.scenarios
    for index in range(len(played.won)):
        game = Game(test.env, row(scenarios, index))
        for action in played.actions_of(index):
            game.step(action)
        yield game.record


def deep_ablations(test: Sample, planned: Episodes) -> Iterator[Finding]:
    env = test.env
    denied = {"looking one decision ahead": (Triage(lookahead=1), 0.15)}
    for name in env.config.mechanisms.names:
        denied[f"ignoring {name}"] = Triage().replace(**{f"heeds_{name}": False}), 0.10
    for name, (triage, least) in denied.items():
        ablated = test.play(agent_player(env, triage_agent(env.config, triage))).won
        yield loss(f"search loses, {name}", planned.won, ablated, at_least=least)
