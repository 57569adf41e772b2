"""The game in the shapes that other libraries expect. No rule of the game lives here."""

from importlib.util import find_spec

from bdr_jax.errors import install_hint


def require(package: str) -> None:
    """Each adapter's extra has the name of its package."""
    if find_spec(package) is None:
        message = f"This adapter needs {package}: {install_hint(package)}"
        raise ModuleNotFoundError(message, name=package)
