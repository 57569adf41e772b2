"""Scores agents on a split, a chunk of episodes at a time, in constant memory."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bdr_jax.core.config import Config, tier_name
from bdr_jax.core.tables import Mechanisms
from bdr_jax.errors import InputError
from bdr_jax.evaluation.cautions import cautions
from bdr_jax.evaluation.external_agents import OutsideAgent
from bdr_jax.evaluation.players import AgentLike, Entrant, entrant_of, entrants_of, is_built_in
from bdr_jax.evaluation.rows import row_writer
from bdr_jax.evaluation.scoring import Part, Scorer
from bdr_jax.evaluation.seeds import differences_of, runs_of
from bdr_jax.evaluation.user_agents.imports import own_network
from bdr_jax.evaluation.variation import checked_variation
from bdr_jax.limits import Whole, check_count, refuse
from bdr_jax.outputs import check_apart
from bdr_jax.printing import printable
from bdr_jax.scenarios import lookup
from bdr_jax.scenarios.secret import load_secret, secret_path
from bdr_jax.scenarios.splits import MAX_SEED, is_from_file
from bdr_jax.trajectories import trajectory_writer
from bdr_jax.versions import GENERATOR, RESULTS, RULES

DEFAULT_EPISODES = 1000
DEFAULT_MODEL_EPISODES = 30  # Each of a model's turns takes time, and may cost money.

_log = logging.getLogger(__name__)


def sweep(
    agents: AgentLike | OutsideAgent | Sequence[AgentLike | OutsideAgent],
    tier: str | Path | Config | None = None,
    *,
    split: str = "test",
    episodes: int | None = None,
    seed: int = 0,
    observation: str | None = None,
    vary: str | None = None,
    values: Sequence[float] | None = None,
    regret: int = 256,
    regret_against: str | Sequence[str] = (),
    verify: int | str = 64,
    secret_file: str | Path | None = None,
    rows: str | Path | None = None,
    trajectories: str | Path | None = None,
    overwrite: bool = False,
    network: Any = None,
    on_progress: Callable[[float], None] | None = None,
    _on_scored: Callable[[dict[str, Any]], None] | None = None,
) -> dict[str, Any]:
    """Plays each agent on the same scenarios, and returns what `bdr sweep --json` prints.

    The arguments are that command's; `docs/evaluation.md` explains them and the result.
    `on_progress` is given each further share of the work, and the shares sum to 1.
    """
    started = time.perf_counter()
    names, entrants, outsider = _field(agents, network)
    if tier is None and split != "public":
        tier = _trained_on(entrants, "config", "tier")
    observation = observation or _trained_on(entrants, "observation", "observation") or "ledger"
    envs = lookup.split_environments(tier, split, observation)
    if episodes is None:
        default = DEFAULT_MODEL_EPISODES if outsider else DEFAULT_EPISODES
        episodes = len(envs) if is_from_file(envs[0]) else default
    episodes = check_count("episodes", episodes)
    seed = check_count("seed", seed, least=0, most=MAX_SEED)
    regret = check_count("regret", regret, least=0)
    references = _references(regret_against, regret)
    if isinstance(verify, str) and verify != "all":
        refuse("verify", "a number of episodes or 'all'", verify)
    checked = episodes if verify == "all" else Whole(0).check("verify", verify)
    if values is not None and vary is None:
        raise InputError("values: name the knob that they are for, with vary")
    knob, settings = checked_variation(vary, values, envs[0].config) if vary else (None, (None,))
    check_apart(
        {
            "the rows": rows,
            "the trajectories": trajectories,
            **(outsider._files() if outsider else {}),
        },
        {
            "the secret file": secret_path(secret_file),
            "the tier's file": lookup.file_behind(tier),
            **{f"the file of the agent {entrant.name}": entrant.file for entrant in entrants},
        },
    )
    secret = load_secret(secret_file) if split == "hidden" else None
    about = {
        "results_version": RESULTS.current,
        "rules_version": RULES.current,
        "generator_version": GENERATOR.current,
        "tier": _tier_name(tier, split),
        "split": split,
        "observation": observation,
        "seed": seed,
        "secret_fingerprint": secret.fingerprint if secret else None,
        "knob": knob,
    }

    totals = (episodes, min(regret, episodes), checked)
    parts = [
        Part(env, *(len(range(i, total, len(envs))) for total in totals))
        for i, env in enumerate(envs[:episodes])
    ]
    switches = zip(*(part.env.config.mechanisms for part in parts), strict=True)
    head = {
        **about,
        "mechanisms": list(Mechanisms(*map(any, switches)).names),
        "episodes": episodes,
    }
    on_progress = on_progress or (lambda share: None)
    scorer = Scorer(
        names, entrants, outsider, about, settings, parts, secret, on_progress, references
    )

    def on_scored(results: list[dict[str, Any]]) -> None:
        if _on_scored:  # The command prints each agent's rows while the next one plays.
            _on_scored({**head, "agents": names, "results": results})

    with ExitStack() as outputs:
        if rows is not None:
            scorer.write_rows = outputs.enter_context(row_writer(Path(rows), overwrite, about))
        if trajectories is not None:
            writer = trajectory_writer(Path(trajectories), overwrite)
            scorer.write_trajectory = outputs.enter_context(writer)
        scorer.play(overwrite, on_scored)

    results = scorer.results(names)
    seconds = time.perf_counter() - started
    alone = results[0] if len(results) == 1 else {}
    warnings = [caution for entry in results for caution in cautions(entry)]
    for warning in [] if _on_scored else warnings:  # The command prints them below its tables.
        _log.warning("warning: %s", printable(warning))
    runs = runs_of(results, {entrant.name: entrant.seed for entrant in entrants if entrant.seed})
    ending = {"results": results, "runs": runs, "run_differences": list(differences_of(runs))}
    closing = {"warnings": warnings, "seconds": seconds}
    return {**head, **alone, **ending, **closing}


def _field(agents: Any, network: Any) -> tuple[list[str], list[Entrant], OutsideAgent | None]:
    """Every name in order, those who play in the core, and the one who does not."""
    names, entrants, outsider = list[str](), list[Entrant](), None
    given = network if isinstance(network, list | tuple) else [network]
    networks = [own for own in map(own_network, given) if own]
    for agent in agents if isinstance(agents, list | tuple) else [agents]:
        if isinstance(agent, OutsideAgent):
            outsider = agent
            names += agent._arms()
        else:
            found = entrants_of(agent, networks)
            entrants += found
            names += [entrant.name for entrant in found]
    if given != [None] and not any(e.policy and e.policy.architecture.own for e in entrants):
        raise InputError("network: it is for a policy of your own network, and no agent is one")
    if not names:
        raise InputError("agent: name at least one")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"agent: {name} is named twice")
    return names, entrants, outsider


def _references(further: str | Sequence[str], episodes: int) -> tuple[str, ...]:
    named: Sequence[Any] = further if isinstance(further, list | tuple) else [further]
    if named and not episodes:
        raise InputError("regret_against: it needs some episodes, but regret is 0")
    for name in named:
        if not isinstance(name, str) or not is_built_in(name):
            refuse("regret_against", "the name of a built-in agent, such as search", name)
    return tuple(dict.fromkeys(["bayes", *(entrant_of(name).name for name in named), "oracle"]))


def _trained_on(entrants: list[Entrant], field: str, option: str) -> Any:
    """What the policies from files have in common, or None if there are none."""
    values = [getattr(entrant.policy, field) for entrant in entrants if entrant.policy]
    if any(value != values[0] for value in values):
        raise InputError(f"{option}: the policies were trained on different ones; choose one")
    return values[0] if values else None


def _tier_name(tier: str | Path | Config | None, split: str) -> str:
    if tier is None:
        return "all" if split == "public" else "hard"
    return tier_name(tier) if isinstance(tier, Config) else str(tier)
