"""The belief for games with a mechanism, which run too long for a guess to be replayed.

It keeps a distribution for each chain, and treats them as independent after every event. Between
events, Gibbs sampling weighs the answers against all the live faults jointly.
"""
