"""Data sets for offline learning: an agent's episodes as plain arrays, or for Minari."""
