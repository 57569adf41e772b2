"""`bdr parity`: the JAX core and the NumPy reference must agree at every step."""
