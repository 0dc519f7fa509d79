"""Alembic's scripts. Each is frozen once released, and imports nothing of ours."""
