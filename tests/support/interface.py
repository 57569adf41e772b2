"""The public names, signatures and flags as plain data, and what one such list lacks of another."""

import dataclasses
import enum
import inspect
from importlib import import_module

import typer

from bdr_jax.cli.main import app

MODULES = (
    "bdr_jax",
    "bdr_agents",
    "bdr_jax.plots",
    "bdr_jax.adapters.gymnax",
    "bdr_jax.adapters.gymnasium",
    "bdr_jax.companions.babyai_text",
    "bdr_jax.companions.maze_subgoal",
    "bdr_jax.companions.shadow_state",
)
# Users build these themselves. The constructors of the other classes are internal.
BUILT_BY_USERS = {"Agent", "Config", "LanguageModel", "TextGame"}
BUILT_BY_USERS |= {"FiveValueEnv", "GymnasiumEnv", "GymnasiumVectorEnv", "GymnaxEnv"}
REQUIRED = "required"


def parameters(function):
    """Each parameter's position, or its kind if it has none, and its default."""
    found = {}
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = position if each.kind <= each.POSITIONAL_OR_KEYWORD else each.kind.name.lower()
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            found[place] = [place, "optional"]
        elif not each.name.startswith("_"):
            found[each.name] = [place, _default(each.default)]
    return found


def _default(value):
    if value is inspect.Parameter.empty:
        return REQUIRED
    return repr(value) if isinstance(value, str | int | float | None) else "optional"


def _members(kind):
    if issubclass(kind, enum.Enum):
        return {each.name: each.value for each in kind}
    ours = [base for base in kind.__mro__ if base.__module__.startswith("bdr_")]
    names = {name for base in ours for name in vars(base)} | set(getattr(kind, "_fields", ()))
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    members = {name: getattr(kind, name, None) for name in sorted(names) if name[0] != "_"}
    return {
        name: parameters(member) if inspect.isfunction(member) and name != "replace" else None
        for name, member in members.items()
    }


def names(modules=MODULES):
    found = {}
    for module in map(import_module, modules):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            is_class = inspect.isclass(value)
            is_called = name in BUILT_BY_USERS if is_class else callable(value)
            found[path] = parameters(value) if is_called else None
            if is_class:
                found |= {f"{path}.{member}": about for member, about in _members(value).items()}
    return found


def commands(command=None, path="bdr"):
    command = command or typer.main.get_command(app)
    flags = {}
    for position, each in enumerate(command.params):
        default = REQUIRED if each.required else _default(each.default)
        if each.param_type_name == "argument":
            flags[f"argument {position}"] = ["value", default]
        else:
            takes = "nothing" if each.is_flag else "values" if each.multiple else "value"
            flags |= {flag: [takes, default] for flag in each.opts + each.secondary_opts}
    found = {path: flags}
    for name, child in getattr(command, "commands", {}).items():
        found |= commands(child, f"{path} {name}")
    return found


def broken(promised, offered):
    """What a program written for `promised` could trip over in `offered`."""
    faults = []
    for name, before in promised.items():
        if name not in offered:
            faults.append(f"{name} is gone")
        elif isinstance(before, dict):
            faults += [f"{name}: {fault}" for fault in _broken_call(before, offered[name] or {})]
        elif before is not None and offered[name] != before:
            faults.append(f"{name} was {before} and is {offered[name]}")
    return faults


def _broken_call(before, now):
    for name, (place, default) in before.items():
        if name not in now:
            yield f"{name} is gone"
            continue
        if place not in (now[name][0], "keyword_only"):
            yield f"{name} was {place} and is {now[name][0]}"
        if default not in (now[name][1], REQUIRED):
            yield f"the default of {name} was {default} and is {now[name][1]}"
    for name, (_, default) in now.items():
        if name not in before and default == REQUIRED:
            yield f"{name} is new and required"
