"""What a child process that a step spawns finds under the names of the aliases."""
