"""Changes from outside, from time and from a load, and the slots that they reach."""
