"""Sweeps: playing agents on a split, and the statistics of their results."""
