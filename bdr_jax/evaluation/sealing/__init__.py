"""Agents in another process: the protocol, the sandbox, and both ends of the pipe."""
