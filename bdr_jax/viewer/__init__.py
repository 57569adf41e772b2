"""One episode as a page to step through: `docs/pictures.md`."""
