"""Watchers of files: in local folders, by listing a store, and by its notifications."""
