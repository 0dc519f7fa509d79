"""A project: its definitions, together with what its pyproject.toml says of them."""
