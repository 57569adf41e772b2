"""Follows guesses at the hidden half through what was observed, and says how well each fits.

A step is written for one guess. `in_lanes` runs it on P of them, which lie along the last axis.
"""
