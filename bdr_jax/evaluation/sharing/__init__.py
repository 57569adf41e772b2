"""Shares a sweep's batches out between hosts, and between a killed sweep and its resume."""
