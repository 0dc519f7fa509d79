"""The life of a run, from its queue to what its end means."""
