"""A tool for each verb. One server serves all rollouts, each with its own state."""

import inspect
import json
from collections.abc import Callable
from typing import TYPE_CHECKING

import verifiers.v1 as vf

from bdr_jax.core.tables import DEFAULT_SENSORS, ActiveSensors, Mechanisms, Verb
from bdr_jax.llm.verifiers.harness import FALLBACK_TOOL
from bdr_jax.llm.verifiers.state import IncidentState
from bdr_jax.text.names import argument_kind
from bdr_jax.text.rules import described

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

AFTER_THE_END = "The incident is over, so nothing was done."


class ToolsConfig(vf.SharedToolsetConfig):
    sensors: tuple[str, ...] = DEFAULT_SENSORS
    mechanisms: tuple[str, ...] = ()


class IncidentToolset(vf.Toolset[ToolsConfig, IncidentState]):
    TOOL_PREFIX = None

    @vf.tool(name=FALLBACK_TOOL)
    def act(self, action: str) -> str:
        """Take any action, written as text, such as probe_state(3)."""
        return AFTER_THE_END if self.state.finished else self.state.play(action)

    def register(self, mcp: "MCPServer") -> None:
        super().register(mcp)
        on = Mechanisms(**dict.fromkeys(self.config.mechanisms, True))
        for verb in ActiveSensors(self.config.sensors).verbs:
            tool = self._with_state(self._tool(verb))
            mcp.add_tool(tool, name=verb.label, description=described(verb, on))

    def _tool(self, verb: Verb) -> Callable[..., str]:
        def tool(**arguments: str | int) -> str:
            return self.act(json.dumps({"action": verb.label, **arguments}))

        kind, keyword = argument_kind(verb), inspect.Parameter.KEYWORD_ONLY
        parameters = [inspect.Parameter(kind, keyword, annotation=str | int)] if kind else []
        tool.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        tool.__name__ = verb.label
        return tool


if __name__ == "__main__":  # Verifiers starts the server by running this module.
    IncidentToolset.run()
