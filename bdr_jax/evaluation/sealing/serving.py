"""The agent's end of the protocol, for any agent that a sweep can name."""

import json
from collections.abc import Callable, Sequence
from typing import BinaryIO

import numpy as np

from bdr_agents import Agent
from bdr_jax.core.config import Config
from bdr_jax.core.env import Env, make
from bdr_jax.errors import InputError
from bdr_jax.evaluation.players import entrants_of
from bdr_jax.evaluation.rollout import chooser_of
from bdr_jax.evaluation.sealing import protocol
from bdr_jax.evaluation.user_agents.imports import own_network
from bdr_jax.evaluation.user_agents.playing import blamed
from bdr_jax.versions import AGENT_PROTOCOL


def serve(name: str, networks: Sequence[str], questions: BinaryIO, answers: BinaryIO) -> None:
    """Answers until the questions end. A JAX agent is compiled for the whole batch."""
    agent_for = None

    def answer(message: object) -> None:
        answers.write(protocol.line(message))
        answers.flush()

    for raw in questions:
        with blamed("expected a message of `bdr sweep --agent-command`", "standard input"):
            message = json.loads(raw)
            arrays = None if message["type"] == "game" else protocol.read_arrays(message, questions)
        if arrays is None:
            try:
                AGENT_PROTOCOL.check("version", message.get("version"))
                env = make(
                    Config().replace(**message["config"]), observation=message["observation"]
                )
                agent_for = agent_for or _found(name, networks)
                agent = agent_for(env)
            except InputError as error:
                cause = str(error).removeprefix("agent: ")
                return answer({"version": AGENT_PROTOCOL.current, "refusal": cause})
            answer({"version": AGENT_PROTOCOL.current})
            continue
        with blamed(f"{name} failed"):
            if message["tick"] == 0:
                choose = chooser_of(agent, arrays["key"])
            actions = np.asarray(choose(message["tick"], protocol.timestep_of(arrays, env.config)))
        answer(actions.tolist())
    return None


def _found(name: str, networks: Sequence[str]) -> Callable[[Env], Agent]:
    entrant, *others = entrants_of(name, [own for own in map(own_network, networks) if own])
    if others:
        raise InputError(f"agent: {name} has several seeds; name one, such as {entrant.files[0]}")
    if entrant.agent_for is None:
        raise InputError(f"agent: {name} does not play from observations, so it cannot be served")
    return entrant.agent_for
