"""Write as JSON the states that Airflow's own `dag.test()` gives each task of some DAGs.

    python judge.py FOLDER OUTPUT DATES

DATES is JSON: the logical date of each DAG, in the order to run them.
It runs in the environment with Airflow, and uses nothing of Headwater's.
"""

import gc
import json
import os
import sys
from datetime import datetime
from pathlib import Path
from unittest import mock

gc.set_threshold(200_000)
folder, output, given = sys.argv[1:]
dates = {name: datetime.fromisoformat(text) for name, text in json.loads(given).items()}
os.environ.update(
    AIRFLOW__CORE__DAGS_FOLDER=folder,
    AIRFLOW__CORE__LOAD_EXAMPLES="True",  # for their plugins
    AIRFLOW__LOGGING__LOGGING_LEVEL="ERROR",
)

from airflow.dag_processing import dagbag  # noqa: E402
from airflow.dag_processing.bundles.manager import DagBundlesManager  # noqa: E402
from airflow.utils import db  # noqa: E402

db.initdb()
DagBundlesManager().sync_bundles_to_db()
bag = dagbag.BundleDagBag(dag_folder=folder, bundle_path=folder, bundle_name="dags-folder")
bag.dags = {name: bag.dags[name] for name in dates}
dagbag.sync_bag_to_db(bag, "dags-folder", None)
results = {}
# Each call would import and store the whole folder again.
with mock.patch.object(dagbag, "BundleDagBag"), mock.patch.object(dagbag, "sync_bag_to_db"):
    for name, moment in dates.items():
        run = bag.dags[name].test(logical_date=moment, run_after=moment)
        tasks = {
            each.task_id + (f"[{each.map_index}]" if each.map_index >= 0 else ""): each.state
            for each in run.get_task_instances()
        }
        results[name] = {"state": run.state, "tasks": tasks}
        Path(output).write_text(json.dumps(results))
