"""The rules in plain Python and NumPy, with the Oracle and the Verifier.

This is the place to start reading: `game.Game.step` plays one tick.
"""
