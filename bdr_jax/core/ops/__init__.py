"""Array operations that know nothing of the game: sets, chance, graphs, pytrees and devices."""
