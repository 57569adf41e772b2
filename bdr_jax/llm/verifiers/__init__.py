"""The game as a Verifiers V1 taskset: "Verifiers" in `docs/language_models.md`."""

from bdr_jax.errors import require

require("verifiers", "llm")
