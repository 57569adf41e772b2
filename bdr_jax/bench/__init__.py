"""`bdr bench`: steps per second of the core, the adapters and a baseline, by one method."""
