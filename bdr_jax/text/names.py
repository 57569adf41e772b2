"""What components, branches, strategies and actions are called in text."""

import json
import re
from dataclasses import dataclass

from bdr_jax.core.tables import DEFAULT_SENSORS, ActiveSensors, Verb
from bdr_jax.reference.actions import ActionSpace, action_space

# From upstream to downstream, as components are numbered.
_SERVICES = (
    *("storage", "vault", "users_db", "orders_db", "catalog_db", "cache", "queue", "scheduler"),
    *("auth", "sessions", "ledger", "inventory", "pricing", "search", "profiles", "fraud"),
    *("payments", "shipping", "orders", "reviews", "mailer", "billing", "cart", "checkout"),
    *("reports", "admin", "partner_api", "mobile_api", "web", "gateway", "balancer", "cdn"),
)
_PLAIN = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)


def service_names(count: int) -> tuple[str, ...]:
    """Names for a generated system. They depend on its size alone, so they tell nothing."""
    last = len(_SERVICES) - 1
    return tuple(_SERVICES[round(index * last / (count - 1))] for index in range(count))


def shown(name: str) -> str:
    """In quotes, if it could be mistaken for a number or for the text around it."""
    plain = _PLAIN.fullmatch(name) and name != "none"
    return name if plain else json.dumps(name, ensure_ascii=False)


@dataclass(frozen=True)
class Names:
    components: tuple[str, ...]
    branches: tuple[str, ...]
    strategies: tuple[str, ...]
    sensors: ActiveSensors = DEFAULT_SENSORS

    @property
    def space(self) -> ActionSpace:
        sizes = len(self.components), len(self.branches), len(self.strategies)
        return action_space(*sizes, self.sensors)

    def component(self, index: int) -> str:
        return shown(self.components[index])

    def arguments(self, verb: Verb) -> tuple[str, ...]:
        """Empty for a verb that takes none."""
        if verb.takes_component:
            return self.components
        others = {Verb.SELECT_BRANCH: self.branches, Verb.SELECT_STRATEGY: self.strategies}
        return others.get(verb, ())

    def action(self, number: int) -> str:
        verb, argument = self.space.meanings[number]
        choices = self.arguments(verb)
        return f"{verb.label}({shown(choices[argument])})" if choices else verb.label


def argument_kind(verb: Verb) -> str | None:
    if verb.takes_component:
        return "service"
    return {Verb.SELECT_BRANCH: "branch", Verb.SELECT_STRATEGY: "strategy"}.get(verb)
