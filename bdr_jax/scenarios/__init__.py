"""Which scenarios are played: scenario files, the splits and the secret."""
