"""From an asset's URI to the namespace and name that OpenLineage's conventions give its data.

A collector joins our events to those of Spark, dbt or Airflow only if both are spelled alike.
"""

import re

from headwater.model.names import canonical

_ALIASES = {
    "athena": "awsathena",
    "bq": "bigquery",
    "cratedb": "crate",
    "gcs": "gs",
    "mariadb": "mysql",
    "postgresql": "postgres",
}
# Databases, each with the port that its namespace has when the URI leaves it out.
_DATABASES = {
    "awsathena": None,
    "cassandra": 9042,
    "clickhouse": None,
    "crate": 4200,
    "db2": 50000,
    "hive": 10000,
    "mssql": 1433,
    "mysql": 3306,
    "oceanbase": 2881,
    "oracle": 1521,
    "postgres": 5432,
    "redshift": 5439,
    "snowflake": None,
    "sqlserver": 1433,
    "teradata": 1025,
    "trino": 8080,
}
_REDSHIFT_HOST = re.compile(r"([\w-]+)\.\w+\.([\w-]+)\.redshift\.amazonaws\.com")


def dataset_name(uri: str) -> tuple[str, str]:
    scheme, _, rest = canonical(uri).partition("?")[0].partition("://")
    scheme = scheme.partition("+")[0]  # SQLAlchemy adds its driver
    scheme = _ALIASES.get(scheme, scheme)
    authority, _, path = rest.partition("/")
    if scheme == "file":
        return f"file://{authority}" if authority else "file", f"/{path}"
    if scheme == "bigquery":
        return "bigquery", rest.strip("/").replace("/", ".")
    if scheme not in _DATABASES:
        return f"{scheme}://{authority}", path or "/"
    host, name = authority.rpartition("@")[2], path.replace("/", ".")
    if scheme == "snowflake":
        host = host.removesuffix(".snowflakecomputing.com")
    elif scheme == "redshift":
        host = _REDSHIFT_HOST.sub(r"\1.\2", host)
    if (port := _DATABASES[scheme]) and host and not re.search(r":\d+$", host):
        host = f"{host}:{port}"
    return f"{scheme}://{host}", name or "/"
