"""The ladder's bounds and the ablations of `bayes`, all on the same `test` scenarios."""

from collections.abc import Iterator

import numpy as np

from bdr_agents.bayes.settings import Abilities, Waiting
from bdr_agents.script import agent_of
from bdr_jax.evaluation import players
from bdr_jax.evaluation.blind import search_blind_plan
from bdr_jax.evaluation.players import Player
from bdr_jax.evaluation.rollout import Episodes
from bdr_jax.validity.audit.measurements import Finding, Sample, loss, rate
from bdr_jax.validity.audit.scripts import best_script

MOST_SEARCHED = 1024  # Episodes. `search` takes twenty times as long as `bayes`.


def ladder(
    test: Sample, validation: Sample, bayes: Episodes, generations: int
) -> Iterator[Finding]:
    env, won = test.env, bayes.won

    def wins(name: str, player: Player | None = None) -> np.ndarray:
        return test.verified_play(name, player).won

    yield rate("random wins", wins("random"), at_most=0.01)
    plan = search_blind_plan(env, generations)
    listed = {"actions": " ".join(env.action_names[action] for action in plan)}
    blind = wins("blind", players.list_player(env, plan))
    yield rate("blind wins (searched)", blind, at_most=0.10, details=listed)
    yield rate("alarm wins", wins("alarm"), at_most=0.35)

    script = best_script(validation, restarts=generations // 6)
    candidates = [wins("script"), wins("script", players.agent_player(env, agent_of(script)))]
    scripted = max(candidates, key=np.mean)
    yield rate("script wins (searched)", scripted, details={"searched": vars(script)})
    yield loss("bayes leads script by", won, scripted, at_least=None)
    paired = test.first(MOST_SEARCHED)
    searched = paired.verified_play("search").won
    yield rate("search wins", searched)
    best = max([won, searched], key=np.mean)
    yield loss("the best honest agent leads script by", best, scripted[: len(best)], at_least=0.20)
    yield rate("no-recovery wins", wins("no-recovery"), at_most=0.55)
    yield rate("bayes wins", won, at_least=0.80)
    recovered = np.asarray(bayes.outcome.report.recoveries)[won] > 0
    yield rate("bayes wins with a recovery", recovered, at_least=0.40)
    yield rate("oracle wins", wins("oracle"), at_least=1.0)


def ablations(test: Sample, bayes: Episodes) -> Iterator[Finding]:
    denied = {
        "without dependency inspection": Abilities(inspects_dependencies=False),
        "without evidence of the kind": Abilities(reads_kind=False),
        **{
            f"held to {strategy.name}": Abilities(fixed_strategy=index)
            for index, strategy in enumerate(test.env.config.strategies)
        },
        "never waiting": Abilities(waiting=int(Waiting.NEVER)),
        "always waiting": Abilities(waiting=int(Waiting.ALWAYS)),
    }
    for name, abilities in denied.items():
        ablated = test.play(players.planner_player(test.env, abilities)).won
        yield loss(f"bayes loses, {name}", bayes.won, ablated, at_least=0.05)
