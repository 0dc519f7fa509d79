"""The read side: states, explanations and warnings. Nothing here decides."""
