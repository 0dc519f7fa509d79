"""Put a report in front of a library's function, leaving all else about it as it was."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from headwater.lineage import scope
from headwater.lineage.capture import Access, Capture


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def argument(self, position: int, *names: str) -> Any:
        """Return an argument however it was passed, or None. A method's `self` is at 0."""
        if position < len(self.args):
            return self.args[position]
        return next((self.kwargs[name] for name in names if name in self.kwargs), None)


Describe = Callable[[Capture, Call], None]

# `warnings` passes over the frames of a file that has "importlib" and "_bootstrap" in its name.
# So a library's warning names the user's line, and meets the user's filters, as without us.
SKIPPED_FILE = "<frozen headwater.lineage, skipped like importlib._bootstrap>"


def wrap(owner: object, names: str, describe: Describe) -> None:
    """Report each call of a module's or class's functions. `names` are separated by spaces."""
    replace(owner, names, lambda original: _reporting(original, describe))


def source(access: Access, position: int, *names: str) -> Describe:
    """Describe a function that takes a path, or a list of them, as one of its arguments."""
    return lambda capture, call: capture.source(access, call.argument(position, *names))


def replace(owner: object, names: str, make: Callable[[Any], Callable[..., Any]]) -> None:
    """Replace those of the functions that this release of the library has."""
    for name in names.split():
        original = vars(owner).get(name)
        if not callable(original):
            continue
        wrapper = make(original)
        wrapper.__code__ = wrapper.__code__.replace(co_filename=SKIPPED_FILE)
        wrapper = functools.wraps(original)(wrapper)
        setattr(owner, name, wrapper)
        # Pickle finds a function by its home module, and insists on finding the same object.
        home = sys.modules.get(getattr(original, "__module__", None) or "")
        if home is not None and vars(home).get(wrapper.__name__) is original:
            setattr(home, wrapper.__name__, wrapper)
            _replace_aliases(wrapper.__module__.partition(".")[0], name, original, wrapper)


def _replace_aliases(package: str, name: str, original: object, wrapper: object) -> None:
    for module_name, module in list(sys.modules.items()):
        if (
            module_name.startswith(package)
            and getattr(module, "__dict__", {}).get(name) is original
        ):
            setattr(module, name, wrapper)


def _reporting(original: Callable[..., Any], describe: Describe) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if scope.active:
            scope.report(describe, Call(args, kwargs))
        return original(*args, **kwargs)

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        return await wrapper(*args, **kwargs)

    return async_wrapper if inspect.iscoroutinefunction(original) else wrapper
