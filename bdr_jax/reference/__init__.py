"""The same rules in plain Python and NumPy, with the Oracle and the Verifier."""
