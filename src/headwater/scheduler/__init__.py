"""The loop that joins the planner, the ledger and the workers, and the process around it."""
