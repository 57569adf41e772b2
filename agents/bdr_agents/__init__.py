"""Agents for bdr_jax, and the posterior behind `bayes`. They see observations, never the state."""

from bdr_agents.bayes.planner import bayes_agent
from bdr_agents.inference.belief import init_belief, posterior, update_belief
from bdr_agents.inference.marginals import Posterior
from bdr_agents.inference.sampling import sample_states
from bdr_agents.ppo.features import GraphFeatures, graph_features
from bdr_agents.ppo.policy import load_policy, ppo_agent
from bdr_agents.protocol import Agent
from bdr_agents.script import script_agent
from bdr_agents.search.planner import search_agent

__all__ = [
    "Agent",
    "GraphFeatures",
    "Posterior",
    "bayes_agent",
    "graph_features",
    "init_belief",
    "load_policy",
    "posterior",
    "ppo_agent",
    "sample_states",
    "script_agent",
    "search_agent",
    "update_belief",
]
