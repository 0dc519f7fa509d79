"""DAGs with providers' operators."""

from datetime import datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.databricks.operators.databricks import DatabricksRunNowOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, task

import headwater as hw

days = {"start_date": datetime(2025, 3, 1), "end_date": datetime(2025, 3, 3), "catchup": True}

with DAG("sql", schedule="@daily", **days):
    insert = SQLExecuteQueryOperator(task_id="insert", conn_id="shop", sql="insert.sql")

    @task
    def read_back(inserted, ds=None):
        assert [list(row) for row in inserted] == [[ds]]
        assert PostgresHook("shop").get_first("SELECT 1 FROM days WHERE day = %s", [ds])

    read_back(insert.output)

for job, name in enumerate(["plain", "deferred", "plain_cancelled", "deferred_cancelled", "fails"]):
    with DAG(name):
        DatabricksRunNowOperator(
            task_id="job",
            job_id=job + 1,
            notebook_params={"day": "{{ params.day }}"},
            params={"day": "none"},
            polling_period_seconds=0.1,
            deferrable=not name.startswith("plain"),
        ) >> EmptyOperator(task_id="publish", outlets=[Asset(f"lake.{name}", f"s3://lake/{name}")])


@hw.asset(reads={"place": "lake.deferred"}, schedule=["lake.deferred"])
def native_reader(place):
    assert place == "s3://lake/deferred"
