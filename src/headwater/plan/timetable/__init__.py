"""When each target pulls, and how much."""
