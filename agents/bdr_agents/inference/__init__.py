"""The posterior over the hidden half, from observations alone.

Shapes: N components, K kinds, M changes, C chains, and E hypotheses about the one edge that is
still undiscovered, which `edges` lists.
"""
