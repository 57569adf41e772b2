"""Memory: keep a bounded notebook equal to the state that a noisy log describes."""

# Raise it with any change to the log, the scoring or the wording, the notebook's included.
VERSION = 2

__all__ = ["VERSION"]
