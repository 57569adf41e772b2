"""The evaluator's side: splits, sweeps, parity, benchmarks and the audit."""
