"""`bdr train`."""

import json
import signal
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from bdr_jax.cli.compile_cache import use_compile_cache
from bdr_jax.cli.hosts import Coordinator, CoordinatorBind, Distributed, HostId, Hosts, joined
from bdr_jax.cli.output import (
    JsonFlag,
    command_line,
    percent,
    print_json,
    print_table,
    say,
    status_bar,
)
from bdr_jax.errors import InputError
from bdr_jax.limits import check_names
from bdr_jax.printing import redirected


def train(
    out: Annotated[Path, Option(help="A new or empty folder for the run.")],
    tier: Annotated[
        str | None,
        Option(help="A tier (default: hard), a config file, a scenario file or a public scenario."),
    ] = None,
    steps: Annotated[
        str | None,
        Option(help="Steps for each seed, as 5000000 or 5e6. Default: the preset's."),
    ] = None,
    preset: Annotated[
        str | None,
        Option(help="cpu, or accelerator, which is untimed. Default: by the device."),
    ] = None,
    seed: Annotated[int | None, Option(help="The first seed. Default: 0.")] = None,
    seeds: Annotated[int | None, Option(help="How many seeds to train at once.")] = None,
    network: Annotated[
        str | None,
        Option(help="graph, tracker, mlp, or your own as module:name. Default: the preset's."),
    ] = None,
    privileged: Annotated[
        bool | None,
        Option(
            "--privileged/--no-privileged",
            help="Whether training may read the hidden half. Default: it does.",
        ),
    ] = None,
    warm_start: Annotated[
        str | None, Option(help="Start from a policy file, a run, ppo or ppo-unaided.")
    ] = None,
    recurrent: Annotated[bool | None, Option("--recurrent", help="Add a GRU.")] = None,
    observation: Annotated[str | None, Option(help="ledger (the default) or stream.")] = None,
    curriculum: Annotated[
        str | None,
        Option(help="Tiers to start on, with shares of the steps: easy=0.3,medium=0.2 or none."),
    ] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", help="Any other setting, as learning_rate=0.003. Repeat it for more."),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the folder's run.")] = False,
    devices: Annotated[int | None, Option(help="Devices on each host. Default: all.")] = None,
    checkpoint_seconds: Annotated[float, Option(help="Time between checkpoints.")] = 60,
    validations: Annotated[int, Option(help="How often to score on validation.")] = 5,
    validation_episodes: Annotated[int, Option(help="Episodes of each such score.")] = 1024,
    distributed: Distributed = False,
    coordinator: Coordinator = None,
    hosts: Hosts = None,
    host_id: HostId = None,
    coordinator_bind: CoordinatorBind = None,
    as_json: JsonFlag = False,
) -> None:
    """Train PPO. Ctrl-C saves a checkpoint and stops."""
    from bdr_jax import hosts as cluster
    from bdr_jax.training.plan import SETTINGS
    from bdr_jax.training.run import train as run_training

    flags = {
        "steps": None if steps is None else _value(steps),
        "preset": preset and preset.lower(),
        "seed": seed,
        "seeds": seeds,
        "network": network and _text("network", network),
        "privileged": privileged,
        "warm_start": warm_start,
        "recurrent": recurrent,
        "observation": observation and observation.lower(),
        "curriculum": None if curriculum is None else _curriculum(curriculum),
    }
    settings = _settings({name: v for name, v in flags.items() if v is not None}, changes or [])
    check_names(settings, SETTINGS, noun="setting")
    cluster.split_cpu(devices)
    joined(distributed, coordinator, hosts, host_id, coordinator_bind)

    use_compile_cache()
    with (
        redirected(1, 2),  # Libraries in C write to stdout, which has to hold the result alone.
        status_bar("Training", "compiling", hidden=not cluster.is_leader()) as show,
    ):
        result = run_training(
            tier,
            out=out,
            resume=resume,
            devices=devices,
            checkpoint_seconds=checkpoint_seconds,
            validations=validations,
            validation_episodes=validation_episodes,
            on_progress=lambda share, records: show(share, _status(records)),
            **settings,
        )
    if cluster.is_leader() and as_json:
        print_json(result)
    elif cluster.is_leader():
        print_summary(result, tier)
    if result["stopped_by"]:
        raise typer.Exit(128 + signal.Signals[result["stopped_by"]])


def _settings(flags: dict[str, Any], changes: list[str]) -> dict[str, Any]:
    settings = dict(flags)
    for change in changes:
        name, equals, text = change.partition("=")
        name = name.strip().replace("-", "_")
        if not equals:
            raise InputError(f"set: expected NAME=VALUE, got {change!r}")
        if name in settings:
            raise InputError(f"{name}: it is given twice")
        settings[name] = _curriculum(text) if name == "curriculum" else _text(name, text)
    return settings


def _text(name: str, text: str) -> Any:
    """Paths and the names of modules keep their letter case."""
    is_literal = ":" in text if name == "network" else name == "warm_start"
    return text.strip() if is_literal and _value(text) is not None else _value(text)


def _value(text: str) -> Any:
    """A number, a flag or nothing, if the text reads as one. `5e6` is a whole number."""
    text = text.strip().lower()
    if text in ("true", "false", "null", "none"):
        return json.loads(text.replace("none", "null"))
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _curriculum(text: str) -> dict[str, Any]:
    shares: dict[str, Any] = {}
    for part in [] if _value(text) is None else text.lower().split(","):
        tier, equals, share = (piece.strip() for piece in part.partition("="))
        if not equals or tier in shares:
            raise InputError(
                f"curriculum: expected each tier once with its share, as easy=0.3; got {text!r}"
            )
        shares[tier] = _value(share)
    return shares


def _status(records: list[dict[str, Any]]) -> str:
    rates = [each["success_rate"] for each in records if each["success_rate"] is not None]
    success = percent(sum(rates) / len(rates) if rates else None)
    return f"{records[0]['tier']}: success {success}, {records[0]['steps_per_second']:,.0f} steps/s"


def print_summary(result: dict[str, Any], tier: str | None = None) -> None:
    from bdr_jax.core.config import TIERS
    from bdr_jax.evaluation.players import as_agent

    rows = [
        [
            each["policy"],
            *(percent(each[f"{kind}_success_rate"]) for kind in ("train", "validation")),
        ]
        for each in result["seeds"]
    ]
    title = f"Tier {result['tier']}, {result['steps']:,} steps for each seed"
    print_table(title, ["policy", "success in\ntraining", "success on\nvalidation"], rows)
    say(
        f"Trained for {result['training_seconds']:.0f} s at {result['steps_per_second']:,.0f} "
        f"steps/s on {result['devices']} x {result['device_kind']}. Compiling took "
        f"{result['compile_seconds']:.0f} s, and validation {result['evaluation_seconds']:.0f} s."
    )
    if result["aids"]:
        say(f"Training was privileged ({', '.join(result['aids'])}); say so beside any score.")
    else:
        say("Training was unaided: it read nothing of the hidden half.")
    network = result["settings"]["network"]
    own = ["--network", network] if ":" in network else []
    if result["untimed_preset"]:
        say("The accelerator preset is untimed; --preset cpu gives the tuned one.")
    if result["finished"]:
        is_generated = result["tier"] in (*TIERS, "custom")
        systems = [] if is_generated or tier is None else ["--tier", tier, "-n", "1000"]
        sweep = command_line("bdr", "sweep", "--agent", as_agent(result["out"]), *systems, *own)
        say(f"Score it with: {sweep}")
    else:
        again = command_line("bdr", "train", "--out", result["out"], "--resume", *own)
        say(f"Stopped and saved. Continue with: {again}")
