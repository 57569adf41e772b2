"""Scenario files and config files, as `docs/scenarios.md` describes them.

Nothing is imported here, because pydantic must load only when a file does.
"""
