"""A digest of each step's function, by which `diff` finds edits that `code_version` misses.

It must come out alike on a laptop and on a server. So a variable of a module counts by the
statement that sets it and never by its value, which may come from the environment.
"""

import dis
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, ModuleType

from headwater.define.declarations import Decorated
from headwater.define.definitions import Definitions
from headwater.define.digests import Digests, constant, nested
from headwater.model.graph import Code

_LOADS_CONSTANT = frozenset(dis.hasconst)


def code_of(definitions: Definitions) -> Code:
    reader, digests = _Reader(definitions.files), {}
    # A factory makes many functions of one code. They differ only by the values that they hold.
    of_code: dict[object, str | None] = {}
    for (job, step), body in definitions.bodies.items():
        function = body.function
        if isinstance(function, FunctionType) and not _holds_values(function):
            place = id(function.__code__), id(function.__globals__)
            if place not in of_code:
                of_code[place] = reader.digest(function)
            digest = of_code[place]
        else:
            digest = reader.digest(function)
        if digest:
            digests[Code.key(job, step)] = digest
    return Code(f"{sys.version_info.major}.{sys.version_info.minor}", digests)


class _Reader:
    """It follows what a function uses, as far as that is in the project's own files."""

    def __init__(self, files: list[str]) -> None:
        self._found_own_code = False
        self._files = set(files)
        self._digests = Digests()
        self._read: dict[int, tuple[str, list[str]]] = {}
        self._statements: dict[tuple[str, str], str] = {}

    def digest(self, function: object) -> str | None:
        """Return None if none of it is the project's own code."""
        self._found_own_code = False
        parts = list(self.parts(function, set()))
        return _digest(parts) if self._found_own_code else None

    def parts(self, value: object, seen: set[int]) -> Iterator[object]:
        if isinstance(value, Decorated):
            value = value.__wrapped__
        if isinstance(value, partial):
            for each in (value.func, *value.args, *value.keywords.values()):
                yield from self.parts(each, seen)
        elif not isinstance(value, FunctionType):
            yield constant(value)
        elif id(value) not in seen:
            seen.add(id(value))
            own = value.__code__.co_filename in self._files
            if own:
                yield from self._own(value, seen)
            # A library's wrapper counts only for the functions that it holds.
            for each in _held(value):
                if own or isinstance(each, FunctionType | partial):
                    yield from self.parts(each, seen)

    def _own(self, function: FunctionType, seen: set[int]) -> Iterator[object]:
        self._found_own_code = True
        code = function.__code__
        if id(code) not in self._read:  # a factory makes many functions of one code
            self._read[id(code)] = _digest(_instructions(code)), _names(code)
        instructions, names = self._read[id(code)]
        yield instructions
        spaces = [function.__globals__]
        for space in spaces:
            for name in (name for name in names if name in space):
                value = space[name]
                if isinstance(value, ModuleType):
                    if self._is_own(value) and all(vars(value) is not each for each in spaces):
                        spaces.append(vars(value))
                elif isinstance(value, FunctionType | Decorated):
                    yield from self.parts(value, seen)
                else:
                    yield self._statement(str(space.get("__file__")), name)

    def _is_own(self, module: ModuleType) -> bool:
        return vars(module).get("__file__") in self._files

    def _statement(self, file: str, name: str) -> str:
        if (file, name) not in self._statements:
            self._statements[file, name] = _digest(list(self._digests.definitions(file, [name])))
        return self._statements[file, name]


def _digest(parts: object) -> str:
    text = repr(parts).encode(errors="backslashreplace")
    return hashlib.blake2b(text, digest_size=5).hexdigest()


def _instructions(code: CodeType) -> list[object]:
    """Constants stand by value and not by number, which a docstring would shift."""
    found: list[object] = [code.co_names]
    high, raw = 0, code.co_code
    for operation, low in zip(raw[::2], raw[1::2], strict=True):
        argument, high = high | low, (high | low) << 8 if operation == dis.EXTENDED_ARG else 0
        if operation in _LOADS_CONSTANT:
            value = code.co_consts[argument]
            found.append(
                (operation, _instructions(value) if type(value) is CodeType else constant(value))
            )
        elif operation:  # else it is room for the interpreter's caches
            found.append(argument << 8 | operation)
    return found


def _names(code: CodeType) -> list[str]:
    return list(dict.fromkeys(name for each in nested(code) for name in each.co_names))


def _holds_values(function: FunctionType) -> bool:
    return bool(function.__closure__ or function.__defaults__ or function.__kwdefaults__)


def _held(function: FunctionType) -> Iterator[object]:
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            yield cell.cell_contents
