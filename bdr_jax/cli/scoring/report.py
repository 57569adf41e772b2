"""`bdr report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bdr_jax.cli.compile_cache import use_compile_cache
from bdr_jax.cli.output import (
    JsonFlag,
    OverwriteFlag,
    percent,
    percent_range,
    print_json,
    print_table,
    say,
    status_bar,
)
from bdr_jax.cli.scoring import options
from bdr_jax.cli.scoring.tables import print_training
from bdr_jax.errors import InputError
from bdr_jax.outputs import check_writable, write_text


def report(
    out: Annotated[Path, Option(help="The page to write, as card.html.")],
    agent: Annotated[list[str] | None, Option(help="The agent, as for `bdr sweep`.")] = None,
    tier: Annotated[
        list[str] | None,
        Option(help="Repeat it for several. Default: easy, medium, hard, very_hard and frontier."),
    ] = None,
    split: Annotated[
        list[str] | None, Option(help="Repeat it for several. Default: test and shifted.")
    ] = None,
    episodes: Annotated[int, Option("--episodes", "-n", help="Of each tier and split.")] = 256,
    against: Annotated[
        list[str] | None,
        Option(help="A baseline to show, such as search. Repeat it for several."),
    ] = None,
    seed: Annotated[int, Option(help="Seeds the agents.")] = 0,
    observation: Annotated[
        str | None, Option(help="ledger or stream. Default: ledger, or the run's.")
    ] = None,
    secret_file: options.SecretFile = None,
    network: options.Network = None,
    sealed: options.Sealed = False,
    share: options.Share = None,
    agent_command: options.AgentCommand = None,
    agent_timeout: options.AgentTimeout = 120,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Score one agent on the whole suite, and write its report card as a web page."""
    agents, commands = agent or [], agent_command or []
    if len(agents) + len(commands) != 1:
        raise InputError("agent: a card is for one agent; give one --agent or one --agent-command")
    if agents and agents[0].lower() == "llm":
        raise InputError("agent: score a language model with bdr sweep --agent llm")
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: the name must end in .html")
    check_writable(out, overwrite)
    from bdr_jax.report_card import page, suite

    splits = [name.lower() for name in split or suite.SPLITS]
    if commands:
        options.stop_others_on_sigterm()
    use_compile_cache(read_only="hidden" in splits)
    entrant = {"agents": agents, "agent_command": commands, "agent_timeout": agent_timeout}
    entrant |= {"network": network, "sealed": sealed, "share": share or ()}
    terms = {"episodes": episodes, "seed": seed, "secret_file": secret_file}
    with status_bar("Scoring", "compiling", hidden=False) as show:
        card = suite.play_suite(
            entrant,
            tier or suite.TIERS,
            splits,
            against or suite.BASELINES,
            terms | {"observation": observation and observation.lower()},
            show,
        )
    write_text(out, page.card_page(card), overwrite)
    if as_json:
        print_json(card.to_dict())
    else:
        _print_summary(card.to_dict(), out)
    for warning in card.warnings:
        say(f"warning: {warning}", stderr=True)


def _print_summary(card: dict[str, Any], out: Path) -> None:
    entries = [(s, e) for s in card["sections"] if s["agent"] for e in s["agent"]["results"]]
    rows = [
        [
            *(section["tier"], section["split"], entry["agent"], percent(entry["success_rate"])),
            *(percent_range(entry["success_interval"]), f"{entry['score']:.3f}"),
        ]
        for section, entry in entries
    ]
    print_table("", ["tier", "split", "agent", "success", "95% interval", "score"], rows, left=3)
    print_training([entry for _, entry in entries])
    say(f"Wrote {out}.")
