"""The planner behind `bayes` and `search` in games with a mechanism.

A *decision* is which fault to attend to next, and whether to cure it or to lift it. `futures` plays
each decision out in sampled worlds, and `inquiry` and `treatment` then carry the best one out.
"""
