"""What the `tracker` network reads: notes that it keeps over an episode, and features of them.

Both come from observations alone. A stored policy is tied to them, so a change needs a new
`versions.POLICY`.
"""
