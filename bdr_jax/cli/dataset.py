"""`bdr dataset`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bdr_jax.cli.compile_cache import use_compile_cache
from bdr_jax.cli.output import JsonFlag, OverwriteFlag, percent, print_json, progress_bar, say


def dataset(
    agent: Annotated[
        str,
        Option(help="A baseline, a run or its policy file, or your own as module:name."),
    ],
    out: Annotated[
        Path, Option(help="The folder to make. For Minari, end it in a version, as in bayes-v0.")
    ],
    tier: Annotated[
        str | None,
        Option(help="A tier, a config or a scenario file. Default: hard, or the run's."),
    ] = None,
    format: Annotated[str, Option(help="arrays (.npy files) or minari.")] = "arrays",
    episodes: Annotated[int, Option("--episodes", "-n", help="How many to play.")] = 1000,
    split: Annotated[str, Option(help="train, validation, test, shifted or public.")] = "train",
    seed: Annotated[int, Option(help="Seeds the agent, and the train split.")] = 0,
    observation: Annotated[
        str | None,
        Option(help="ledger, stream or the privileged full. Default: ledger, or the run's."),
    ] = None,
    reward: Annotated[
        str, Option(help="sparse, progress, evidence or the privileged guided.")
    ] = "progress",
    discount: Annotated[float, Option(help="Your learner's, which shapes the reward.")] = 0.99,
    flat: Annotated[
        bool, Option(help="Store an observation as one vector, or as an array for each field.")
    ] = True,
    causes: Annotated[
        bool,
        Option("--causes", help="Add the live faults and each landing's cause, in privileged/."),
    ] = False,
    network: Annotated[
        str | None, Option(help="Your own network, as module:name, if the run trained it.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write an agent's episodes as a data set for offline learning."""
    from bdr_jax.datasets.export import write_dataset

    use_compile_cache()
    with progress_bar("Recording", 1) as bar:
        about = write_dataset(
            out,
            agent,
            tier,
            format=format.lower(),
            episodes=episodes,
            split=split.lower(),
            seed=seed,
            observation=observation and observation.lower(),
            reward=reward.lower(),
            discount=discount,
            flat=flat,
            causes=causes,
            network=network,
            overwrite=overwrite,
            on_progress=bar,
        )
    if as_json:
        print_json(about)
        return
    say(
        f"Wrote {about['episodes']:,} episodes of {about['agent']} to {out}. They have "
        f"{about['steps']:,} steps, and it won {percent(about['wins'] / about['episodes'])}."
    )
    if about["minari_id"]:
        say(f"Its id in Minari is {about['minari_id']}.")
    if about["privileged"]:
        say(f"The data is privileged: {', '.join(about['privileged'])}.")
    if causes:
        say(f"The true causes are in {out / 'privileged'}. Training that reads them is privileged.")
