"""A resample-move particle filter, for the games that are too large to enumerate."""
