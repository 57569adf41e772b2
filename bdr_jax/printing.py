"""Makes text from users or models safe to show in a terminal or a plot."""


def printable(text: object) -> str:
    """Text with its control characters spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
