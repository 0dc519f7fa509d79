"""The life of a run, from its first attempt to what its end means."""
