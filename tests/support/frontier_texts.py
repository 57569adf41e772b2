"""Episodes in text with the mechanisms. All come from one generator, which compiles once."""

import functools
import json

import jax

import bdr_jax
from bdr_jax.core.tables import Mechanisms
from bdr_jax.scenarios.splits import scenario_reader
from bdr_jax.text.game import TextEpisode

TIER = "frontier_small"
ROOMY = {"budget": 999, "deadline": 300}  # So that the Oracle can make up for a detour.
_TERMS = {
    "order": ("surge_penalty",),
    "traits": ("component_class", "trait_risk"),
    "stopgaps": ("stopgaps",),
    "neglect": ("min_fuse", "max_fuse", "seed_penalty"),
}


@functools.cache
def _reader():
    return scenario_reader(bdr_jax.make(TIER, **ROOMY), "test")


def config_file(folder):
    """Of the config whose `test` split `scenario` draws from."""
    path = folder / "roomy.json"
    path.write_text(json.dumps({"version": 1, "tier": TIER, "config": ROOMY}))
    return str(path)


def scenario(index=0, on=Mechanisms._fields, **terms):
    """Only the mechanisms in `on` are left on. Other keywords change fields of `Terms`."""
    drawn = jax.device_get(_reader()(index))
    off = {term: None for name in _TERMS if name not in on for term in _TERMS[name]}
    public = drawn.public.replace(terms=drawn.public.terms.replace(**terms | off))
    hidden = drawn.hidden if "traits" in on else drawn.hidden.replace(lies=None, risky=None)
    return drawn.replace(public=public, hidden=hidden)


def begun(played, observation="ledger", notebook=None):
    return TextEpisode.of(bdr_jax.make(TIER, observation=observation), played, notebook)


def throttling(episode):
    """The replies that lift a fault that is not buried."""
    game = episode.game
    site = next(fault.site for fault in game.live_faults() if not game.is_buried(fault.site))
    plan = [f"form_hypothesis {site}", "select_branch throttle", "select_strategy direct"]
    return [f"inspect_metrics {site}", *plan, "execute"]
