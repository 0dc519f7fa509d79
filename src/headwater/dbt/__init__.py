"""dbt projects as assets. dbt itself is never imported: it runs as the user's own executable."""

from headwater.dbt.project import Project

__all__ = ["Project"]
