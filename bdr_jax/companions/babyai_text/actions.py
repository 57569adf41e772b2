"""Turns a command into `minigrid`'s primitive actions, or says why it cannot be done."""

from contextlib import suppress

from minigrid.core.actions import Actions

from bdr_jax.companions.babyai_text.commands import AIMED_VERBS, PLAIN_VERBS, Command
from bdr_jax.companions.babyai_text.poses import Item, is_a, is_locked, is_walkable, unlocks
from bdr_jax.companions.babyai_text.sight import Sight, label

_TURNS = {"turn left": Actions.left, "turn right": Actions.right}
# If something stands right behind the door, the second step leaves the player in the doorway.
_THROUGH = (Actions.forward, Actions.forward)


class Refused(ValueError):
    """The message is the reason, for the player."""


def primitives(command: Command, sight: Sight) -> list[Actions]:
    if command.verb in PLAIN_VERBS:
        return [_plain(command.verb, sight)]
    thing = sight.things.get(command.name)
    if thing is None:
        raise Refused(f"you see no {command.name}")
    ending = _ending(command.verb, thing.item, sight)
    if thing.place not in sight.routes:
        raise Refused("no free way to it lies within your view")
    # The level judges only after a step, so facing the thing already takes one that does nothing.
    return [*sight.routes[thing.place], *ending] or [Actions.done]


def legal_commands(sight: Sight) -> dict[Command, list[Actions]]:
    aimed = (Command(verb, name) for name in sight.things for verb in AIMED_VERBS)
    legal = {}
    for command in (*map(Command, PLAIN_VERBS), *aimed):
        with suppress(Refused):
            legal[command] = primitives(command, sight)
    return legal


def _plain(verb: str, sight: Sight) -> Actions:
    if verb in _TURNS:
        return _TURNS[verb]
    ahead = sight.items[sight.pose.front]
    if verb == "toggle":
        if not is_a(ahead, "door"):
            raise Refused("no door is right in front of you")
        _check_openable(ahead, sight)
        return Actions.toggle
    if verb == "drop":
        if sight.carried is None:
            raise Refused("you carry nothing")
        if ahead is not None:
            raise Refused("the cell in front of you is not empty")
        return Actions.drop
    if not is_walkable(ahead):
        raise Refused(f"a {'wall' if is_a(ahead, 'wall') else label(ahead)} is in the way")
    return Actions.forward


def _ending(verb: str, item: Item, sight: Sight) -> tuple[Actions, ...]:
    """What follows the walk up to the thing."""
    if verb == "go to":
        return ()
    if verb == "pickup":
        if item.type == "door":
            raise Refused("a door cannot be picked up")
        if sight.carried is not None:
            raise Refused("your hands are full; drop first")
        return (Actions.pickup,)
    if item.type != "door":
        raise Refused("it is not a door")
    if verb == "go through":
        if not item.is_open:
            raise Refused("the door is not open")
        return _THROUGH
    _check_openable(item, sight)
    return (Actions.toggle, *_THROUGH)


def _check_openable(door: Item, sight: Sight) -> None:
    if door.is_open:
        raise Refused("the door is open already")
    if is_locked(door) and not unlocks(sight.carried, door):
        raise Refused(f"the door is locked, and you carry no {door.color} key")
