"""Three small text tasks, each of which isolates one skill: `docs/companions.md`."""
