"""A language model as an agent of a sweep: `docs/language_models.md`."""
