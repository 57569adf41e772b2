"""The `search` agent: it tries its likeliest moves in worlds that it samples from its belief.

A playout must be played by someone who cannot see the world that it is in, or it would credit a
move with knowledge that nobody has. That player keeps a rough belief, its `Hunch`, and a small
network, the guide, picks its moves. A move is a query, a whole change or a whole wait.

Shapes are those of `inference`, with B branches, S strategies and Q queries on offer.
"""
