"""`bdr sweep`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from bdr_jax.cli import model_options as llm
from bdr_jax.cli.compile_cache import compile_cache
from bdr_jax.cli.output import JsonFlag, OverwriteFlag, print_json, progress_bar
from bdr_jax.cli.sweep_tables import print_details, print_scores
from bdr_jax.errors import InputError


def sweep(
    agent: Annotated[
        list[str] | None,
        typer.Option(
            help="random, blind, alarm, script, no-recovery, ppo, bayes, oracle, llm, the folder "
            "of a run, or your own as module:name. Repeat it to compare. Default: the ladder."
        ),
    ] = None,
    tier: Annotated[
        str | None,
        typer.Option(
            help="easy, medium, hard, very_hard, incidents, a config or a scenario file. "
            "Default: hard, or the run's."
        ),
    ] = None,
    split: Annotated[
        str, typer.Option(help="train, validation, test, shifted, hidden or public.")
    ] = "test",
    episodes: Annotated[
        int | None,
        typer.Option(
            "--episodes", "-n", help="Default: 1,000; 30 with llm; each scenario of a file once."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the agent, and the train split.")] = 0,
    observation: Annotated[
        str | None, typer.Option(help="ledger or stream. Default: ledger, or the run's.")
    ] = None,
    vary: Annotated[
        str | None,
        typer.Option(
            help="delay, noise, sensor_price or budget; with values, as budget=60,80,100."
        ),
    ] = None,
    regret: Annotated[
        int, typer.Option(help="Episodes to pair with bayes and the Oracle; 0 skips them.")
    ] = 256,
    verify: Annotated[
        str, typer.Option(help="Episodes of each agent for the Verifier to check, or 'all'.")
    ] = "64",
    secret_file: Annotated[
        Path | None, typer.Option(help="The secret of the hidden split.")
    ] = None,
    rows: Annotated[
        Path | None, typer.Option(help="Write a row per episode to this .parquet or .csv file.")
    ] = None,
    trajectories: Annotated[
        Path | None, typer.Option(help="Write every episode, hidden half included, to this file.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
    model: llm.Model = None,
    base_url: llm.BaseUrl = None,
    api_key_var: llm.ApiKeyVar = None,
    attempts: llm.Attempts = None,
    concurrency: llm.Concurrency = None,
    timeout: llm.Timeout = None,
    retries: llm.Retries = None,
    max_tokens: llm.MaxTokens = None,
    temperature: llm.Temperature = None,
    history: llm.History = None,
    notebook: llm.Notebook = None,
    guardrail: llm.Guardrail = None,
    max_interventions: llm.MaxInterventions = None,
    journal: llm.Journal = None,
    resume: llm.Resume = None,
) -> None:
    """Score agents on a split of scenarios."""
    with _lasting_objects():
        from bdr_jax.evaluation.players import LADDER
        from bdr_jax.evaluation.sweep import sweep as run_sweep

    knob, values = _variation(vary)
    agents = llm.with_model(
        agent or LADDER,
        model=model,
        base_url=base_url,
        api_key_var=api_key_var,
        attempts=attempts,
        concurrency=concurrency,
        timeout=timeout,
        retries=retries,
        max_tokens=max_tokens,
        temperature=temperature,
        history=history,
        notebook=notebook,
        guardrail=guardrail,
        max_interventions=max_interventions,
        journal=journal,
        resume=resume,
    )
    split = split.lower()
    with compile_cache(read_only=split == "hidden"), progress_bar("Sweeping", 1) as bar:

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
            verify=_verified(verify),
            secret_file=secret_file,
            rows=rows,
            trajectories=trajectories,
            overwrite=overwrite,
            on_progress=bar,
            _on_scored=None if as_json else show,
        )
    if as_json:
        print_json(result)
    else:
        print_details(result)


@contextmanager
def _lasting_objects() -> Iterator[None]:
    """What imports make is never garbage, and searching it again and again delays the first row."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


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


def _verified(text: str) -> int | str:
    if text.lower() == "all":
        return "all"
    if not text.isdecimal():
        raise InputError(f"verify: expected a number of episodes or 'all', got {text!r}")
    return int(text)
