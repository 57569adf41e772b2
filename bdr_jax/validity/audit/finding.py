"""One measured figure and the bound that it must keep."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Finding:
    """With neither bound, the figure is only reported."""

    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    interval: tuple[float, float] | None = None
    is_rate: bool = True  # Shown as a percentage.
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        high_enough = self.at_least is None or self.value >= self.at_least
        return high_enough and (self.at_most is None or self.value <= self.at_most)
