"""Runs the rules, which are written for one episode, quickly on many. Only `core` imports this."""
