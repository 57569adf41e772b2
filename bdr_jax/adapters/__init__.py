"""The game in the shapes that other libraries expect. No rule of the game lives here."""

from importlib.util import find_spec

from bdr_jax.errors import install_hint


def require(package: str, extra: str | None = None) -> None:
    """The extra has the name of the package, unless it is given."""
    if find_spec(package) is None:
        message = f"This adapter needs {package}: {install_hint(extra or package)}"
        raise ModuleNotFoundError(message, name=package)
