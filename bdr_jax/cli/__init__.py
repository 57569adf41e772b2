"""The `bdr` command."""
