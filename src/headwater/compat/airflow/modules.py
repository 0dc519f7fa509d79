"""What `import airflow` gives."""

from types import ModuleType

from headwater.compat import airflow as package
from headwater.compat.airflow.advice import GENERAL, advice
from headwater.compat.airflow.dates import PENDULUM
from headwater.compat.refusing import refuse_name

# For files that choose a spelling by the version.
_VERSIONS = {"airflow": "3.0.0", "pendulum": "3.0.0"}
# Modules that files reach as attributes, as in `airflow.utils.dates` or `from airflow import sdk`.
_MODULES = frozenset([
    "assets", "baseoperator", "bash", "bash_operator", "datasets", "dates", "decorators", "dummy",
    "dummy_operator", "empty", "exceptions", "models", "operators", "providers", "python",
    "python_operator", "sdk", "timetables", "utils", "version",
])  # fmt: skip


def aliased(name: str) -> ModuleType:
    """Every module of Airflow's has the same names here, wherever a version kept them."""
    module = ModuleType(name)
    names = {each: getattr(package, each) for each in package.__all__}
    root = name.partition(".")[0]
    version = _VERSIONS[root]
    if root == "pendulum":
        names = PENDULUM
    elif name.endswith(".timezone"):
        names = vars(package.timezone)
    elif name == "airflow.version":
        names = {"version": version}

    def missing(attribute: str) -> object:
        if names is PENDULUM:
            refuse_name("pendulum", attribute, "Install pendulum to have all of it.", names, "")
        if attribute in _MODULES:
            return aliased(f"{name}.{attribute}")
        refuse_name("Airflow", attribute, advice(attribute), names, GENERAL)

    vars(module).update(names, __all__=list(names), __getattr__=missing, __version__=version)
    return module
