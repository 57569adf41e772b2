"""The rules of `docs/rules.md` in JAX, for one episode. `tick.advance` is the place to start.

Every rule is worked out on every tick, and a condition says whether it counts. So a lookup with an
index of -1 is harmless wherever that condition is false.
"""
