"""Users' own agents: finding them, and telling their faults from weak play."""
