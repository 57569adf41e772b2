"""`bdr sweep`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from bdr_jax.cli.compile_cache import use_compile_cache
from bdr_jax.cli.hosts import Coordinator, CoordinatorBind, Distributed, HostId, Hosts, joined
from bdr_jax.cli.output import JsonFlag, OverwriteFlag, print_json, progress_bar
from bdr_jax.cli.scoring import options
from bdr_jax.cli.scoring.importing import quick_imports
from bdr_jax.cli.scoring.tables import print_details, print_scores
from bdr_jax.errors import InputError
from bdr_jax.files import parse_json

_MODEL_PANEL = "For --agent llm"


def _llm(text: str, *names: str) -> Any:
    """An option of `LanguageModel`. One that is left out keeps that class's default."""
    return Option(*names, help=text, rich_help_panel=_MODEL_PANEL)


def sweep(
    context: typer.Context,
    agent: Annotated[
        list[str] | None,
        Option(
            help="random, blind, alarm, script, script-0.1, no-recovery, ppo-unaided, ppo, bayes, "
            "search, search-N for N simulations, oracle, llm, the folder of a run, or your own as "
            "module:name or FILE.py:name. Repeat it to compare. Default: the ladder but search."
        ),
    ] = None,
    tier: Annotated[
        str | None,
        Option(
            help="easy, medium, hard, very_hard, frontier_small, frontier_medium, frontier, "
            "incidents, a config or a scenario file. Default: hard, or the run's."
        ),
    ] = None,
    split: Annotated[
        str, Option(help="train, validation, test, shifted, hidden or public.")
    ] = "test",
    episodes: Annotated[
        int | None,
        Option(
            "--episodes", "-n", help="Default: 1,000; 30 with llm; each scenario of a file once."
        ),
    ] = None,
    seed: Annotated[int, Option(help="Seeds the agent, and the train split.")] = 0,
    observation: Annotated[
        str | None, Option(help="ledger or stream. Default: ledger, or the run's.")
    ] = None,
    vary: Annotated[
        str | None,
        Option(help="delay, noise, sensor_price or budget; with values, as budget=60,80,100."),
    ] = None,
    regret: Annotated[
        int, Option(help="Episodes to pair with bayes and the Oracle; 0 skips them.")
    ] = 256,
    regret_against: Annotated[
        list[str] | None, Option(help="A further built-in agent to pair them with, such as search.")
    ] = None,
    verify: Annotated[
        str, Option(help="Episodes of each agent for the Verifier to check, or 'all'.")
    ] = "64",
    secret_file: options.SecretFile = None,
    rows: Annotated[
        Path | None, Option(help="Write a row per episode to this .parquet or .csv file.")
    ] = None,
    trajectories: Annotated[
        Path | None, Option(help="Write every episode, hidden half included, to this file.")
    ] = None,
    network: options.Network = None,
    journal: Annotated[
        Path | None,
        Option(help="Keep each finished batch in this file; with llm, each reply instead."),
    ] = None,
    resume: Annotated[bool | None, Option("--resume", help="Go on from the journal.")] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
    sealed: options.Sealed = False,
    share: options.Share = None,
    agent_command: options.AgentCommand = None,
    agent_timeout: options.AgentTimeout = 120,
    distributed: Distributed = False,
    coordinator: Coordinator = None,
    hosts: Hosts = None,
    host_id: HostId = None,
    coordinator_bind: CoordinatorBind = None,
    model: Annotated[str | None, _llm("The name that the endpoint knows the model by.")] = None,
    base_url: Annotated[str | None, _llm("An OpenAI-compatible endpoint; most end in /v1.")] = None,
    api_key_var: Annotated[
        str | None, _llm("The variable that holds the key. Default: BDR_API_KEY.")
    ] = None,
    attempts: Annotated[int | None, _llm("Plays of each scenario, for pass^k. Default: 1.")] = None,
    concurrency: Annotated[int | None, _llm("Requests at once. Default: 8.")] = None,
    timeout: Annotated[float | None, _llm("Seconds for one request. Default: 600.")] = None,
    retries: Annotated[int | None, _llm("Further tries of a failed request. Default: 4.")] = None,
    max_tokens: Annotated[int | None, _llm("Of one reply. Default: the endpoint's.")] = None,
    temperature: Annotated[float | None, _llm("Default: the endpoint's.")] = None,
    extra_body: Annotated[
        list[str] | None,
        _llm("A further field of each request, as reasoning_effort=low. Repeat it for more."),
    ] = None,
    history: Annotated[
        int | None, _llm("Earlier turns that the model is shown. Default: all.")
    ] = None,
    notebook: Annotated[
        int | None, _llm("Give the model a notebook of so many characters, and no earlier turn.")
    ] = None,
    guardrail: Annotated[bool | None, _llm("Play again with the guardrail.", "--guardrail")] = None,
    max_interventions: Annotated[
        int | None, _llm("Of the guardrail, per episode. Default: 64.")
    ] = None,
) -> None:
    """Score agents on a split of scenarios."""
    with quick_imports():
        from bdr_jax.evaluation.players import LADDER
        from bdr_jax.evaluation.sweep import sweep as run_sweep
        from bdr_jax.hosts import is_leader

    knob, values = _variation(vary)
    agents = _with_model(agent or (() if agent_command else LADDER), context)
    has_model = not all(isinstance(each, str) for each in agents)
    split = split.lower()
    distributed = joined(distributed, coordinator, hosts, host_id, coordinator_bind)
    if distributed or agent_command:
        options.stop_others_on_sigterm()
    use_compile_cache(read_only=split == "hidden")
    with progress_bar("Sweeping", 1) as bar:

        def show(scored: dict[str, Any]) -> None:
            with bar.set_aside():
                print_scores(scored)

        result = run_sweep(
            agents,
            tier,
            split=split,
            episodes=episodes,
            seed=seed,
            observation=observation and observation.lower(),
            vary=knob,
            values=values,
            regret=regret,
            regret_against=regret_against or (),
            verify=int(verify) if verify.isdecimal() else verify.lower(),
            secret_file=secret_file,
            rows=rows,
            trajectories=trajectories,
            overwrite=overwrite,
            network=network,
            sealed=sealed,
            share=share or (),
            agent_command=agent_command or (),
            agent_timeout=agent_timeout,
            journal=None if has_model else journal,
            resume=bool(resume) and not has_model,
            distributed=distributed,
            on_progress=bar,
            _on_scored=None if as_json else show,
        )
    if distributed and not is_leader():
        return
    if as_json:
        print_json(result)
    else:
        print_details(result)


def _with_model(agents: Sequence[str], context: typer.Context) -> list[Any]:
    """The agents, with a `LanguageModel` in the place of `llm`."""
    params: list[Any] = context.command.params
    flags = {each.name: each.opts[0] for each in params if each.rich_help_panel == _MODEL_PANEL}
    given = {name: context.params[name] for name in flags if context.params[name] not in (None, ())}
    if "llm" not in map(str.lower, agents):
        if given:
            raise InputError(f"{flags[next(iter(given))]}: this option needs --agent llm")
        return list(agents)
    for name in ("model", "base_url"):
        if name not in given:
            raise InputError(f"agent: llm needs {flags[name]}")

    from bdr_jax.llm.model import LanguageModel

    given["extra_body"] = _fields(given.get("extra_body", ()))
    given |= {"journal": context.params["journal"], "resume": bool(context.params["resume"])}
    return [LanguageModel(**given) if agent.lower() == "llm" else agent for agent in agents]


def _fields(texts: Sequence[str]) -> dict[str, Any]:
    """Each text is NAME=VALUE, or a JSON object of several. A value is JSON, or else a word."""
    fields: dict[str, Any] = {}
    for text in map(str.strip, texts):
        name, equals, value = map(str.strip, text.partition("="))
        if text.startswith("{"):
            more = parse_json(text, "extra_body")
        elif not (name and equals):
            raise InputError(f"extra_body: expected NAME=VALUE or a JSON object, got {text!r}")
        elif value.startswith(("{", "[", '"')):
            more = {name: parse_json(value, f"extra_body: {name}")}
        else:
            more = {name: value}
            with suppress(ValueError):
                more = {name: json.loads(value.lower())}
        for name in more.keys() & fields.keys():
            raise InputError(f"extra_body: {name} is given twice")
        fields |= more
    return fields


def _variation(text: str | None) -> tuple[str | None, list[float] | None]:
    if text is None or "=" not in text:
        return text, None
    knob, _, listed = text.partition("=")
    try:
        return knob, [float(value) for value in listed.split(",")]
    except ValueError:
        raise InputError(
            f"vary: expected numbers with commas between them, got {listed!r}"
        ) from None
