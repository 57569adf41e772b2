"""Evidence that the benchmark is sound: the audit, the parity check and speed measurements."""
