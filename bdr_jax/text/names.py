"""What components, branches, strategies and actions are called in text."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from bdr_jax.core.tables import DEFAULT_SENSORS, ActiveSensors, ComponentClass, Verb
from bdr_jax.reference.actions import ActionSpace, action_space

# From upstream to downstream, as components are numbered.
_SERVICES = (
    *("storage", "vault", "users_db", "orders_db", "catalog_db", "cache", "queue", "scheduler"),
    *("auth", "sessions", "ledger", "inventory", "pricing", "search", "profiles", "fraud"),
    *("payments", "shipping", "orders", "reviews", "mailer", "billing", "cart", "checkout"),
    *("reports", "admin", "partner_api", "mobile_api", "web", "gateway", "balancer", "cdn"),
)
# With traits, a name is one of these and the ending of its class, so that no `cache` is a queue.
_SUBJECTS = (
    *("users", "accounts", "catalog", "media", "stock", "tax", "rates", "jobs"),
    *("auth", "sessions", "ledger", "inventory", "pricing", "search", "profiles", "fraud"),
    *("payments", "shipping", "orders", "reviews", "mail", "billing", "cart", "checkout"),
    *("reports", "admin", "partners", "support", "ads", "feeds", "mobile", "web"),
)
_ENDINGS = {
    ComponentClass.DATABASE: "_db",
    ComponentClass.CACHE: "_cache",
    ComponentClass.QUEUE: "_queue",
    ComponentClass.SERVICE: "_api",
}
_PLAIN = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)


def service_names(count: int, classes: Sequence[int] | None = None) -> tuple[str, ...]:
    """Names for a generated system. They tell nothing but its size and its public classes."""
    if classes is None:
        stems = _spread(_SERVICES, count)
        numbered = set(stems) if count > len(_SERVICES) else set()
    else:
        subjects = enumerate(_spread(_SUBJECTS, count))
        stems = [subject + _ENDINGS[ComponentClass(classes[c])] for c, subject in subjects]
        numbered = {stem for stem, copies in Counter(stems).items() if copies > 1}
    # The first copy has a number too, since `cache` would be too easy to write for `cache_2`.
    return tuple(
        f"{stem}_{stems[: c + 1].count(stem)}" if stem in numbered else stem
        for c, stem in enumerate(stems)
    )


def _spread(stems: tuple[str, ...], count: int) -> list[str]:
    last = len(stems) - 1
    if count <= len(stems):
        return [stems[round(index * last / max(count - 1, 1))] for index in range(count)]
    return [stems[index * len(stems) // count] for index in range(count)]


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
    padding: int = 0  # Components that have actions, but no name that a player could use.

    @property
    def space(self) -> ActionSpace:
        sizes = len(self.components) + self.padding, len(self.branches), len(self.strategies)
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
        if not choices:
            return verb.label
        return f"{verb.label}({shown(choices[argument]) if argument < len(choices) else argument})"


def argument_kind(verb: Verb) -> str | None:
    if verb.takes_component:
        return "service"
    return {Verb.SELECT_BRANCH: "branch", Verb.SELECT_STRATEGY: "strategy"}.get(verb)
