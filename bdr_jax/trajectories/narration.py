"""An episode in words: what the agent was told at each step, beside what really happened."""

from collections.abc import Iterable
from typing import Any

from bdr_jax.core.sensors import SENSORS
from bdr_jax.core.tables import Consequence, Kind, Receipt, Verb
from bdr_jax.reference.game import Game
from bdr_jax.reference.state import Step
from bdr_jax.trajectories.environment import StoredEnv
from bdr_jax.trajectories.trajectory import Trajectory, replay


def narrate(trajectory: Trajectory) -> dict[str, Any]:
    """Plain data from a fresh replay, so that an edited claim is never shown as the truth."""
    environment, scenario = trajectory.environment, trajectory.scenario
    fresh = replay(environment, scenario, trajectory.actions)
    game = Game(environment.for_reference(), scenario)
    world, names = game.world, environment.component_names
    return {
        "labels": trajectory.labels,
        "budget": world.budget,
        "deadline": world.deadline,
        "component_names": list(names[: len(world.components)]),
        "faults": [
            [{"site": fault.site, "kind": Kind(fault.kind).label} for fault in chain]
            for chain in world.chains
            if chain
        ],
        "undocumented_edges": _undocumented_edges(game),
        "steps": [_play(game, action, environment, fresh) for action in fresh["actions"]],
        **{name: value for name, value in fresh.items() if name not in ("actions", "rewards")},
    }


def _play(game: Game, action: int, environment: StoredEnv, fresh: dict[str, Any]) -> dict[str, Any]:
    tick = game.tick
    reward = game.step(action)
    step = game.record.steps[-1]
    return {
        "tick": tick,
        "action": action,
        "name": _action_name(step, environment),
        "receipt": step.receipt.label,
        "told": _told(game, step, environment.component_names),
        "truth": _truth(tick, fresh, environment.component_names),
        "cost": step.cost,
        "budget_left": game.budget_left,
        "reward": reward,
    }


def _action_name(step: Step, environment: StoredEnv) -> str:
    if step.verb is None:
        return f"{step.action} (no such action)"
    arguments = {
        Verb.SELECT_BRANCH: environment.branch_names,
        Verb.SELECT_STRATEGY: environment.strategy_names,
    }
    names = environment.component_names if step.verb.takes_component else arguments.get(step.verb)
    return f"{step.verb.label}({names[step.argument]})" if names else step.verb.label


def _told(game: Game, step: Step, names: tuple[str, ...]) -> list[str]:
    told = [] if step.receipt == Receipt.ACCEPTED else [step.receipt.label]
    if step.receipt != Receipt.INVALID:
        told += _answers(game, step, names)
    landed = [kind for kind in Consequence if game.failure_last_tick[kind] == game.tick]
    told += [f"failure: {kind.label}" for kind in landed]
    if game.finished:
        told.append("truncated" if game.truncated else game.status.label)
    return told


def _answers(game: Game, step: Step, names: tuple[str, ...]) -> list[str]:
    answers = {cell: game.ledger.answers[cell] > 0 for cell in game.just_answered}
    if step.verb == Verb.INSPECT_SYSTEM:
        return ["alarms: " + _listed(names[c] for (_, c), rings in answers.items() if rings)]
    if step.verb == Verb.INSPECT_DEPENDENCY:
        edges = [edge for edge in _undocumented_edges(game) if step.argument in edge]
        return ["undocumented: " + _listed(f"{names[i]} -> {names[j]}" for i, j in edges)]
    if step.verb == Verb.QUERY_VALIDATION:
        return [SENSORS[step.verb].words(game.ledger.validation > 0).summary]
    said = (game.world.sensors.readings[row].words(yes) for (row, _), yes in answers.items())
    return [words.in_replay or words.summary for words in said]


def _truth(tick: int, fresh: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    truth = []
    for change in fresh["changes"]:
        if change["step"] == tick:
            wrong_kind = change["outcome"] == "mask" and change["at_live_site"]
            truth.append(change["outcome"] + (" (right site, wrong kind)" if wrong_kind else ""))
            if change["spilled"]:
                truth.append("spill queued")
    for entry in fresh["unlanded"]:
        if entry["removed_by"] == tick:
            truth.append(f"{describe(entry, names)} {entry['fate']}")
    for entry in fresh["consequences"]:
        # The clock rises before anything lands, so this is the step that is told of it.
        if entry["tick"] == tick + 1:
            truth.append(f"{describe(entry, names)} lands")
    return truth


def describe(consequence: dict[str, Any], names: tuple[str, ...]) -> str:
    return f"{consequence['type']} at {names[consequence['site']]} from step {consequence['cause']}"


def _undocumented_edges(game: Game) -> list[list[int]]:
    return [[i, j] for i, others in enumerate(game.world.undocumented) for j in sorted(others)]


def _listed(items: Iterable[str]) -> str:
    return ", ".join(items) or "none"
