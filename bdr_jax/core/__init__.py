"""The game in JAX. `docs/rules.md` is its specification."""
