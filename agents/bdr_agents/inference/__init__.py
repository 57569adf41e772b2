"""The posterior over the hidden half, from observations alone.

`exact` enumerates it where that is possible, and `particles` approximates it elsewhere. Both draw
whole worlds with `replay`, which follows a guess at the hidden half through the history.

Shapes: N components, K kinds, M changes, C chains of up to D faults, R rows of the ledger, and U
undocumented edges that may still be undiscovered.
"""
