"""A function that runs in another Python reaches its task's supervisor."""

from tests.runtimes.airflow.rig import airflow_project

DAG = """
import sys
from airflow.sdk import DAG, Variable, task

with DAG("d"):
    @task
    def before():
        Variable.set("given", "20")

    @task.external_python(python=sys.executable, expect_airflow=False)
    def elsewhere():
        import logging
        from airflow.sdk import Variable
        from airflow.sdk.log import mask_secret

        mask_secret("hunter2" * 2)
        logging.getLogger("airflow.task").warning("logged %s", "hunter2" * 2)
        assert Variable.get("absent", default=None) is None
        try:
            Variable.set("api_key", "plain")
        except Exception:
            pass
        Variable.set("left", "2")
        return int(Variable.get("given")) * 2

    @task
    def after(value):
        print("sum", value + int(Variable.get("left")))

    before() >> (value := elsewhere())
    after(value)
"""


def test_a_python_that_has_airflow_uses_variables_and_logs_without_secrets(tmp_path):
    with airflow_project(tmp_path) as made:
        (made.folder / "dags" / "a.py").write_text(DAG)
        made.run("trigger", "d")
    log = "".join(path.read_text() for path in (made.folder / ".headwater").rglob("*.log"))
    assert "sum 42" in log
    assert "logged ***" in log
    assert "hunter2hunter2" not in log
