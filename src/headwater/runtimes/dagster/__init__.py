"""The real Dagster, as a library that loads a project and executes one asset at a time.

`internals` and `instance` use parts of Dagster that are not public. The others do not import any.
"""

import importlib.util
import os
import re
import warnings

from headwater.define.importing import Importer
from headwater.define.registry import Definition
from headwater.model.errors import DefinitionError
from headwater.model.graph import Origin
from headwater.runtimes.dagster import releases

# Dagster reports on its use unless told not to, and so does the dbt that `dagster-dbt` starts.
_NO_TELEMETRY = {"DAGSTER_DISABLE_TELEMETRY": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}


def find(origin: Origin, importer: Importer) -> list[Definition]:
    if importlib.util.find_spec("dagster") is None:
        raise DefinitionError(
            "--runtime dagster needs Dagster, which is not installed beside Headwater. Install it "
            "with `pip install dagster`, or leave the runtime out to use the small stand-in."
        )
    for name, value in _NO_TELEMETRY.items():
        os.environ.setdefault(name, value)
    releases.check_usable()
    # Dagster warns of its beta and deprecated parts, and the user cannot mend our use of them.
    warnings.filterwarnings("ignore", module=re.escape(__name__))
    from headwater.runtimes.dagster import hosting

    return hosting.host(origin, importer)
