"""The Bayes planner: it keeps the posterior and looks one answer ahead. It is not optimal."""
