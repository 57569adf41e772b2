"""The one exception that stands for bad input."""


class InputError(ValueError):
    """Something that the user supplied is wrong; the message names the place and the cause."""
