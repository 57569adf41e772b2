"""The exceptions that a command reports without a traceback, and the advice on extras."""

from importlib.util import find_spec


class InputError(ValueError):
    """Something that the user supplied is wrong; the message names the place and the cause."""


class Disagreement(RuntimeError):
    """The Verifier and the core judge an episode differently, so no score can be trusted."""


class Diverged(ArithmeticError):
    """A training run's loss or weights stopped being finite."""


class HostLost(ConnectionError):
    """The hosts of a sweep have lost touch, so they cannot even agree to stop."""


def install_hint(extra: str) -> str:
    return f'run pip install ".[{extra}]" in the checkout'


def require(package: str, extra: str | None = None, user: str = "This adapter") -> None:
    """The extra has the name of the package, unless it is given."""
    if find_spec(package) is None:
        message = f"{user} needs {package}: {install_hint(extra or package)}"
        raise ModuleNotFoundError(message, name=package)
