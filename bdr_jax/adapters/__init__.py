"""The game in the shapes that other libraries expect. No rule of the game lives here."""
