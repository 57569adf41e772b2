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
from bdr_jax.evaluation.cautions import cautions, unsealed_on_hidden
from bdr_jax.evaluation.external_agents import OutsideAgent
from bdr_jax.evaluation.lineup import Lineup, lineup_of, listed, references_of
from bdr_jax.evaluation.players import AgentLike
from bdr_jax.evaluation.rows import row_writer
from bdr_jax.evaluation.scoring import Keeper, Part, Scorer
from bdr_jax.evaluation.sealing.entrants import DEFAULT_SECONDS, Remotes
from bdr_jax.evaluation.seeds import differences_of, runs_of
from bdr_jax.evaluation.sharing.workload import Workload, digests
from bdr_jax.evaluation.statistics import Rows
from bdr_jax.evaluation.variation import checked_variation
from bdr_jax.hosts import Team
from bdr_jax.limits import Flag, Whole, check_count, refuse
from bdr_jax.outputs import check_apart
from bdr_jax.printing import printable
from bdr_jax.scenarios import lookup
from bdr_jax.scenarios.files import public_paths
from bdr_jax.scenarios.secret import default_secret_path, load_secret, secret_path
from bdr_jax.scenarios.splits import MAX_SEED, is_from_file
from bdr_jax.trajectories import Trajectory, trajectory_writer
from bdr_jax.versions import GENERATOR, RESULTS, RULES

DEFAULT_EPISODES = 1000
DEFAULT_MODEL_EPISODES = 30  # Each of a model's turns takes time, and may cost money.

_log = logging.getLogger(__name__)


def sweep(
    agents: AgentLike | OutsideAgent | Sequence[AgentLike | OutsideAgent] = (),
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
    sealed: bool = False,
    share: str | Path | Sequence[str | Path] = (),
    agent_command: str | Sequence[str] = (),
    agent_timeout: float = DEFAULT_SECONDS,
    journal: str | Path | None = None,
    resume: bool = False,
    distributed: bool = False,
    on_progress: Callable[[float], None] | None = None,
    _on_scored: Callable[[dict[str, Any]], None] | None = None,
    _keeper: Keeper | None = None,
) -> dict[str, Any]:
    """Plays each agent on the same scenarios, and returns what `bdr sweep --json` prints.

    The arguments are that command's; `docs/evaluation.md` explains them and the result.
    `on_progress` is given each further share of the work, and the shares sum to 1.
    """
    started, team = time.perf_counter(), Team(Flag().check("distributed", distributed))
    with team.failing_together(), ExitStack() as stack:
        outputs = {"the rows": rows, "the trajectories": trajectories, "the journal": journal}
        inputs = {
            "the secret file": secret_path(secret_file),
            "the usual secret file": secret_path(),
            "the default secret file": default_secret_path(),
            "the tier's file": lookup.file_behind(tier),
        }
        published = set(map(str, public_paths().values()))  # They come with the package.
        guarded = {role: path for role, path in inputs.items() if path not in published}
        remotes = Remotes(sealed, listed(share), agent_timeout, guarded | outputs)
        stack.callback(remotes.stop)
        lineup = lineup_of(agents, agent_command, network, remotes)
        entrants, outsider = lineup.entrants.values(), lineup.outsider
        _check_sharing(outsider, journal, resume, distributed)
        if tier is None and split != "public":
            tier = lineup.trained_on("config", "tier")
        observation = observation or lineup.trained_on("observation", "observation") or "ledger"
        envs = lookup.split_environments(tier, split, observation)
        if episodes is None:
            default = DEFAULT_MODEL_EPISODES if outsider else DEFAULT_EPISODES
            episodes = len(envs) if is_from_file(envs[0]) else default
        episodes = check_count("episodes", episodes)
        seed = check_count("seed", seed, least=0, most=MAX_SEED)
        regret = check_count("regret", regret, least=0)
        references = references_of(regret_against, regret)
        if isinstance(verify, str) and verify != "all":
            refuse("verify", "a number of episodes or 'all'", verify)
        checked = episodes if verify == "all" else Whole(0).check("verify", verify)
        if values is not None and vary is None:
            raise InputError("values: name the knob that they are for, with vary")
        knob, tried = checked_variation(vary, values, envs[0].config) if vary else (None, (None,))
        check_apart(
            {**outputs, **(outsider._files() if outsider else {})},
            inputs
            | {f"the file of the agent {e.name} ({f})": f for e in entrants for f in e.files},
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
            Part(i, env, *(len(range(i, total, len(envs))) for total in totals))
            for i, env in enumerate(envs[:episodes])
        ]
        switches = zip(*(part.env.config.mechanisms for part in parts), strict=True)
        head = {
            **about,
            "mechanisms": list(Mechanisms(*map(any, switches)).names),
            "episodes": episodes,
            "sealed": remotes.are_sealed,
        }
        on_progress, workload = on_progress or (lambda share: None), Workload(team)
        scorer = Scorer(lineup, about, tried, parts, secret, on_progress, references, workload)

        def on_scored(results: list[dict[str, Any]]) -> None:
            if _on_scored:  # The command prints each agent's rows while the next one plays.
                _on_scored({**head, "agents": lineup.names, "results": results})

        with ExitStack() as files:
            if team.leads:
                scorer.keepers += _writers(rows, trajectories, overwrite, about, files)
                scorer.keepers += filter(None, [_keeper])
            if journal is not None or distributed:
                counts = {"regret": regret, "regret_against": references, "verify": checked}
                played = {"agents": lineup.names, "values": tried, **digests(envs, entrants)}
                workload.open(head | played | counts, journal, resume, overwrite, files)
            scorer.play(overwrite, on_scored)
        result = _result(head, scorer.results(lineup.names), lineup) if team.leads else {}
        result = team.values_of_all(result | {"seconds": time.perf_counter() - started})[0]

    # The command prints them below its tables.
    for warning in result["warnings"] if team.leads and not _on_scored else []:
        _log.warning("warning: %s", printable(warning))
    return result


def _check_sharing(
    outsider: OutsideAgent | None, journal: str | Path | None, resume: bool, distributed: bool
) -> None:
    if Flag().check("resume", resume) and journal is None:
        raise InputError("resume: name the journal to go on from")
    if outsider and journal is not None:
        raise InputError("journal: with a language model, give it to the LanguageModel")
    if outsider and distributed:
        raise InputError("distributed: a language model plays on one host; raise its concurrency")


def _writers(
    rows: str | Path | None,
    trajectories: str | Path | None,
    overwrite: bool,
    about: dict[str, Any],
    files: ExitStack,
) -> list[Keeper]:
    keepers = list[Keeper]()
    if rows is not None:
        write_rows = files.enter_context(row_writer(Path(rows), overwrite, about))
        keepers.append(lambda batch, trajectory: write_rows(batch))
    if trajectories is not None:
        write = files.enter_context(trajectory_writer(Path(trajectories), overwrite))

        def write_each(batch: Rows, trajectory: Callable[[int], Trajectory]) -> None:
            for position in range(len(batch["episode"])):
                write(trajectory(position))

        keepers.append(write_each)
    return keepers


def _result(head: dict[str, Any], results: list[dict[str, Any]], lineup: Lineup) -> dict[str, Any]:
    entrants = lineup.entrants.values()
    warnings = [caution for entry in results for caution in cautions(entry)]
    if head["split"] == "hidden":
        unsealed = (e.name for e in entrants if e.is_users and not lineup.seals(e.name))
        warnings += map(unsealed_on_hidden, unsealed)
    runs = runs_of(results, {entrant.name: entrant.seed for entrant in entrants if entrant.seed})
    return {
        **head,
        **(results[0] if len(results) == 1 else {}),
        "results": results,
        "runs": runs,
        "run_differences": list(differences_of(runs)),
        "warnings": warnings,
    }


def _tier_name(tier: str | Path | Config | None, split: str) -> str:
    if tier is None:
        return "all" if split == "public" else "hard"
    return tier_name(tier) if isinstance(tier, Config) else str(tier)
