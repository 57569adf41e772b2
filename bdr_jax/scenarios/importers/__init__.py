"""Reads real systems from the files that describe them, as `docs/importing.md` explains.

`formats` parses a file and tells its format, one reader for each format gives a `Graph`, `joining`
makes one graph of several, and `imported` turns that into a scenario file. These files hold
passwords, so a message may quote names and places, but never a variable's value.
"""
