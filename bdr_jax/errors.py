"""The exceptions that a command reports without a traceback."""


class InputError(ValueError):
    """Something that the user supplied is wrong; the message names the place and the cause."""


class Disagreement(RuntimeError):
    """The Verifier and the core judge an episode differently, so no score can be trusted."""


class Diverged(ArithmeticError):
    """A training run's loss or weights stopped being finite."""


def install_hint(extra: str) -> str:
    return f'run pip install ".[{extra}]" in the checkout'
