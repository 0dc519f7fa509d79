"""What `import dagster` gives."""

from types import ModuleType

from headwater.compat import dagster as package

VERSION = "1.10.0"  # for files that choose a spelling by it


def aliased(name: str) -> ModuleType:
    """Every module of Dagster's has the same names here, wherever a version kept them."""
    module = ModuleType(name)
    for each in (*package.__all__, "__all__", "__getattr__"):
        setattr(module, each, getattr(package, each))
    vars(module)["__version__"] = VERSION
    return module
