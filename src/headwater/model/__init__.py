"""Plain data that every other package shares. It imports nothing else of Headwater's."""
