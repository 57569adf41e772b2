"""The game in words, for people and language models: `docs/text.md`.

Wording moves scores, so raise `versions.TEXT` with any change to what a released tier says here,
in `core/sensors.py` or in the playbook.
"""
