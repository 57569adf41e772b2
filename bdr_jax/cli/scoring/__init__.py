"""The commands that score agents."""
