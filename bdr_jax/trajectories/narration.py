"""An episode in words: what the agent was told at each step, beside what really happened."""

from collections.abc import Iterable
from typing import Any

from bdr_jax.core.sensors import SENSORS
from bdr_jax.core.tables import ComponentClass, Consequence, Kind, Reading, Receipt, Verb
from bdr_jax.reference.game import Game
from bdr_jax.reference.state import Step
from bdr_jax.reference.world import members
from bdr_jax.trajectories.causes import buried_under
from bdr_jax.trajectories.environment import StoredEnv
from bdr_jax.trajectories.trajectory import Trajectory, replay

_BLINDED = (Verb.INSPECT_COMPONENT, Verb.INSPECT_HISTORY, Verb.PROBE_STATE)  # To a buried fault.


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
        **_mechanisms(game, environment),
        "steps": [_play(game, action, environment, fresh) for action in fresh["actions"]],
        **{name: value for name, value in fresh.items() if name not in ("actions", "rewards")},
    }


def _play(game: Game, action: int, environment: StoredEnv, fresh: dict[str, Any]) -> dict[str, Any]:
    tick, names = game.tick, environment.component_names
    buried = {fault.site: buried_under(game, fault.site) for fault in game.live_faults()}
    reward = game.step(action)
    step = game.record.steps[-1]
    above = buried.get(step.argument) if game.just_answered and step.verb in _BLINDED else None
    unseen = [f"its fault is buried under {_listed(names[c] for c in above)}"] if above else []
    return {
        "tick": tick,
        "action": action,
        "name": _action_name(step, environment),
        "receipt": step.receipt.label,
        "told": _told(game, step, names),
        "truth": unseen + _truth(game, fresh, names),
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
    if seeds := sum(seeding.tick == game.tick for seeding in game.record.seedings):
        told.append(f"seeded: {seeds}")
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


def _truth(game: Game, fresh: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    """Of the step that was just played."""
    tick, truth = game.tick - 1, []
    for lie in fresh.get("lies", ()):
        if lie["step"] == tick:
            truth.append(f"{lie['reading']} lies about every {_class_of(game, lie['component'])}")
    for change in fresh["changes"]:
        if change["step"] == tick:
            truth += _outcome(game, change, names)
    for entry in fresh["unlanded"]:
        if entry["removed_by"] == tick:
            truth.append(f"{describe(entry, names)} {entry['fate']}")
    # The clock rises before anything lands, so this is the step that is told of it.
    for entry in fresh["consequences"]:
        if entry["tick"] == tick + 1:
            truth.append(f"{describe(entry, names)} lands")
    for entry in (*fresh["consequences"], *fresh["unlanded"]):
        if entry.get("seed") and entry["seed"]["lit"] == tick + 1:
            truth.append(f"fuse lit at {names[entry['seed']['neglected_site']]}")
    return truth


def _outcome(game: Game, change: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    outcome = change["outcome"]
    if above := change.get("buried_under"):
        outcome += f" (right site, but buried under {_listed(names[c] for c in above)})"
    elif outcome == "mask" and change["at_live_site"]:
        outcome += " (right site, wrong kind)"
    if not change["spilled"]:
        return [outcome]
    reasons = [_reason(game, each, change, names) for each in change.get("spill_reasons", ())]
    return [outcome, f"spill queued ({', and '.join(reasons)})" if reasons else "spill queued"]


def _reason(game: Game, reason: str, change: dict[str, Any], names: tuple[str, ...]) -> str:
    if reason == "risky_trait":
        return f"the strategy is risky on every {_class_of(game, change['component'])}"
    if reason == "surge":
        return f"a surge onto {_listed(names[c] for c in change['surged_onto'])}"
    return "an undocumented dependant" if reason == "undocumented" else "too much risk"


def describe(consequence: dict[str, Any], names: tuple[str, ...]) -> str:
    site = names[consequence["site"]]
    if seed := consequence.get("seed"):
        neglected = f"{seed['neglected_kind']} at {names[seed['neglected_site']]}"
        return f"seed at {site} from the neglected {neglected} (fuse lit at tick {seed['lit']})"
    lift = "the lift at " if consequence.get("origin") == "lift" else ""
    return f"{consequence['type']} at {site} from {lift}step {consequence['cause']}"


def _class_of(game: Game, component: int) -> str:
    return ComponentClass(game.world.component_class[component]).label


def _mechanisms(game: Game, environment: StoredEnv) -> dict[str, Any]:
    world = game.world
    found: dict[str, Any] = (
        {"mechanisms": list(world.mechanisms.names)} if world.mechanisms.names else {}
    )
    if not world.mechanisms.traits:
        return found
    return found | {
        "component_classes": [_class_of(game, c) for c in world.components],
        "traits": {
            name: {
                "lies": [Reading(row).label for row in sorted(members(lies))],
                "risky": [environment.strategy_names[s] for s in sorted(members(risky))],
            }
            for name, lies, risky in zip(
                ComponentClass.labels(), world.lies, world.risky, strict=True
            )
        },
    }


def _undocumented_edges(game: Game) -> list[list[int]]:
    return [[i, j] for i, others in enumerate(game.world.undocumented) for j in sorted(others)]


def _listed(items: Iterable[str]) -> str:
    return ", ".join(items) or "none"
