"""What the planner holds: its copy of the ledger's rows, and its timers."""
