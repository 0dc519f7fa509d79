"""Runs the cases of some modules in one process, as importing Dagster takes seconds.

python -m tests.runtimes.dagster.inside REPORT MODULE[.CASE]...
"""

import contextlib
import importlib
import json
import sys
import tempfile
import time
import traceback
from pathlib import Path

report, *chosen = sys.argv[1:]
failures = {}
for each in chosen:
    title, _, only = each.partition(".")
    module = importlib.import_module(f"{__package__}.{title}")
    for case in [only] if only else [name for name in vars(module) if name.startswith("case_")]:
        began = time.process_time()
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            try:
                getattr(module, case)()
                failures[f"{title}.{case}"] = None
            except Exception:
                failures[f"{title}.{case}"] = traceback.format_exc()
        print(f"{title}.{case}: {time.process_time() - began:.1f} s")
        print(failures[f"{title}.{case}"] or "", end="")
Path(report).write_text(json.dumps(failures))
sys.exit(any(failures.values()))
