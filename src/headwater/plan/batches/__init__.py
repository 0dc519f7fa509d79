"""Runs that share one call on one worker: a range of partitions, or the jobs of a group."""
