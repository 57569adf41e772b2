"""The posterior over the hidden half, from observations alone.

Shapes: N components, K kinds, M changes, C chains, and E = 1 + N(N-1) hypotheses about the one
edge that is still undiscovered: none, or one between any two components.
"""
