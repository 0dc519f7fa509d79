"""Each attempt gets its own copy of a task, as Airflow's do by importing the DAG's file again.

Airflow renders the `template_fields` of an argument in place, and operators change their own lists
and dicts. A worker runs many attempts, so a later one would get the dates of the first.
"""

import copy
from typing import Any

from airflow import sdk


def own_copy(task: Any) -> Any:
    made = copy.copy(task)
    if task.is_mapped:
        made.partial_kwargs = _copied(task.partial_kwargs, {})
        made.params = copy.deepcopy(task.params)  # unmapping fills the context from these again
    else:
        vars(made).update(_copied(vars(task), {}))
    return made


def _copied(value: Any, seen: dict[int, Any]) -> Any:
    """Not `deepcopy`, which would copy the whole DAG, and fail on a client that holds a lock."""
    if id(value) in seen:
        return seen[id(value)]
    kind = type(value)
    if kind in (tuple, set):
        return kind(_copied(each, seen) for each in value)
    if kind is list:
        made: Any = seen.setdefault(id(value), [])
        made.extend(_copied(each, seen) for each in value)
    elif kind is dict:
        made = seen.setdefault(id(value), {})
        made.update({key: _copied(each, seen) for key, each in value.items()})
    elif names := _templated(value):
        made = seen.setdefault(id(value), copy.copy(value))
        for name in names:
            object.__setattr__(made, name, _copied(getattr(value, name), seen))
    else:
        return value
    return made


def _templated(value: Any) -> list[str]:
    """Return the attributes of an argument that Airflow will render."""
    if isinstance(value, type | sdk.BaseOperator | sdk.DAG | sdk.XComArg):
        return []
    own = getattr(value, "__dict__", {})
    names = own.get("template_fields", getattr(type(value), "template_fields", ()))
    if not isinstance(names, list | tuple | set):
        return []
    return [name for name in names if name in own or name in getattr(value, "__slots__", ())]
