"""Changes from outside and from a load, and the slots that they reach."""
