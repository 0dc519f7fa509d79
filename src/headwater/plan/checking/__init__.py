"""What checks decide: which versions count, and when a check has to run."""
