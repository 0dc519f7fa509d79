"""Write as JSON the states that Airflow's own `dag.test()` gives each task of some DAGs.

    python judge.py FOLDER OUTPUT [FILE_NAME_TO_LEAVE_OUT ...]

It runs in the environment with Airflow, and uses nothing of Headwater's.
"""

import gc
import json
import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

gc.set_threshold(200_000)
folder, output, *left_out = sys.argv[1:]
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
bag.dags = {k: dag for k, dag in bag.dags.items() if Path(dag.fileloc).name not in left_out}
dagbag.sync_bag_to_db(bag, "dags-folder", None)
results = {}
# Each call would import and store the whole folder again.
with mock.patch.object(dagbag, "BundleDagBag"), mock.patch.object(dagbag, "sync_bag_to_db"):
    for name in sorted(bag.dags, key=lambda name: name.startswith("read_asset_event")):
        # A minute ago, so that a sensor which waits some seconds from then need not.
        moment = datetime.now(UTC) - timedelta(minutes=1)
        run = bag.dags[name].test(logical_date=moment, run_after=moment)
        tasks = {
            each.task_id + (f"[{each.map_index}]" if each.map_index >= 0 else ""): each.state
            for each in run.get_task_instances()
        }
        results[name] = {"state": run.state, "tasks": tasks}
        Path(output).write_text(json.dumps(results))
