"""`bdr bench`: steps per second of the game and of other environments, by one method."""
