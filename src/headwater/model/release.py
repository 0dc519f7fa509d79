"""The number of this release, which pyproject.toml repeats."""

RELEASE = "0.2.0"
