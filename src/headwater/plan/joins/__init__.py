"""Consistent joins: runs whose inputs all derive from one version of each common ancestor."""
