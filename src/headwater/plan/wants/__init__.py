"""Who wants which slots, and when a want becomes a run."""
