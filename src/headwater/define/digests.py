"""A digest of a function that changes when what it does may have, and not when it merely moves.

It covers the function's code, the constants that it uses, and the statements of its own file that
define the names it uses, such as a helper or a schema. It does not follow imports.
"""

import ast
import hashlib
import linecache
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType
from typing import Any


class Digests:
    def __init__(self) -> None:
        self._files: dict[str, dict[str, list[ast.stmt]]] = {}

    def of(self, function: Callable[..., Any], *others: object) -> str:
        text = repr([*others, *self._parts(function, set())])
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]

    def _parts(self, value: object, seen: set[int]) -> Iterator[object]:
        if isinstance(value, partial):
            for each in (value.func, *value.args, *value.keywords.values()):
                yield from self._parts(each, seen)
        elif not isinstance(value, FunctionType):
            yield constant(value)
        elif id(value) not in seen:
            seen.add(id(value))
            code = value.__code__
            names = [name for each in nested(code) for name in each.co_names]
            yield constant(code)
            yield [constant(value.__globals__.get(name)) for name in names]
            yield from self.definitions(code.co_filename, names)
            held = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # a variable that has no value yet
                    held.append(cell.cell_contents)
            for each in held:
                yield from self._parts(each, seen)

    def definitions(self, file: str, names: list[str]) -> Iterator[str]:
        if file not in self._files:
            self._files[file] = _statements(file)
        defined, pending, seen = self._files[file], list(names), set()
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                for statement in defined.get(name, ()):
                    yield ast.dump(statement)
                    pending += (n.id for n in ast.walk(statement) if isinstance(n, ast.Name))


def _statements(file: str) -> dict[str, list[ast.stmt]]:
    """The top-level statements of a file, by the names that they define."""
    linecache.checkcache(file)
    try:
        module = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # such as a notebook's cell, or a file that is being edited
        return {}
    found: dict[str, list[ast.stmt]] = {}
    for statement in module.body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            found.setdefault(statement.name, []).append(statement)
        elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    found.setdefault(node.id, []).append(statement)
    return found


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from nested(each)


def constant(value: object) -> object:
    """What cannot change while a process runs, in a form that is the same in every process."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, constant(value.co_consts)
    if isinstance(value, tuple):
        return [constant(each) for each in value]
    if isinstance(value, frozenset):
        return sorted(repr(constant(each)) for each in value)
    return value if isinstance(value, str | bytes | int | float) else None
