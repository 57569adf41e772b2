"""Players that ignore the mission."""

import random

from bdr_jax.companions.babyai_text.actions import legal_commands
from bdr_jax.companions.babyai_text.episode import BabyAIEpisode


def idle(episode: BabyAIEpisode) -> str:
    """The task has no action for doing nothing, so this gives none."""
    return ""


def spinning(episode: BabyAIEpisode) -> str:
    return "Action: turn left"


def random_legal(chance: random.Random, episode: BabyAIEpisode) -> str:
    return f"Action: {chance.choice(list(legal_commands(episode.sight)))}"
