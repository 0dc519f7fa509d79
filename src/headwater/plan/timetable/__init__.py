"""When each target pulls, how much, and which step gets the next worker."""
