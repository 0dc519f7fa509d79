"""Who wants which slots, and what stands in their way."""
