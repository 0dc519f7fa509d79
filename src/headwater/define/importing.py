"""Importing the user's files afresh, as Python would run them."""

import importlib
import importlib.util
import linecache
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from headwater.define.location import STANDARD_LIBRARY, is_installed, is_machinery
from headwater.define.registry import Definition
from headwater.model.errors import DefinitionError, suggest
from headwater.model.graph import Origin

MAX_FILES = 20_000
DBT_PROJECT = "dbt_project.yml"
_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages", "tests"}
_SKIPPED_FILES = {"__main__.py", "conftest.py", "setup.py"}
# Python's words for a file in a code page, and for one in UTF-16.
_UNDECODABLE = re.compile(r"'utf-8' codec|Non-UTF-8 code|null bytes")


class _SourceLoader(SourceFileLoader):
    """Never uses cached bytecode, which misses an edit of equal size within one second."""

    def __init__(self, name: str, path: str, executed: dict[str, ModuleType]) -> None:
        super().__init__(name, path)
        self._executed = executed

    def get_code(self, fullname: str) -> CodeType:
        data = self.get_data(self.path)
        try:
            return compile(data, self.path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            if not _UNDECODABLE.search(str(error)):
                raise
            raise DefinitionError(
                f"Python cannot read the file as text: {error.args[0]}. "
                "Save it with the encoding UTF-8.",
                f"{self.path}:{getattr(error, 'lineno', None) or 1}",
            ) from None

    def exec_module(self, module: ModuleType) -> None:
        # One file reached as `pkg.shared` and as `shared` must not define everything twice.
        path = os.path.realpath(self.path)
        if (first := self._executed.setdefault(path, module)) is not module:
            sys.modules[module.__name__] = first
            return
        try:
            super().exec_module(module)
        except BaseException:
            del self._executed[path]
            raise


class Importer:
    """One load. Its modules stay importable, for pickle and late imports, until the next."""

    _last: "Importer | None" = None

    def __init__(self) -> None:
        self.files: dict[str, None] = {}
        self._executed: dict[str, ModuleType] = {}
        self._added_paths: list[str] = []
        self._folders: list[str] = []
        self._modules_before: set[str] = set()

    def run(self, origin: Origin) -> list[ModuleType]:
        """Import what an origin names, and return those modules."""
        with self.following(origin.directory):
            if origin.kind == "module":
                return self._module(origin.target)
            return self._path(Path(os.path.abspath(Path(origin.directory, origin.target))))

    @contextmanager
    def following(self, *folders: str) -> Iterator[None]:
        """Search these folders. Each of the user's files that is imported is read afresh."""
        if Importer._last:
            Importer._last._forget()
        Importer._last = self
        self._modules_before = set(sys.modules)
        importlib.invalidate_caches()
        linecache.checkcache()
        place = sys.meta_path.index(PathFinder) if PathFinder in sys.meta_path else 0
        sys.meta_path.insert(place, self)
        try:
            for folder in folders:
                self._search(folder)
            yield
        finally:
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:  # noqa: SIM102
            if not (is_machinery(spec.origin) or is_installed(spec.origin)):
                spec.loader = self._loader(name, spec.origin)
        return spec

    def _loader(self, name: str, path: str) -> _SourceLoader:
        self.files[path] = None
        return _SourceLoader(name, path, self._executed)

    def _forget(self) -> None:
        """Drop this load's modules, and those that its functions imported from beside them."""
        beside = tuple(folder + os.sep for folder in self._folders)
        for name, module in list(sys.modules.items()):
            if name in self._modules_before or type(module) is not ModuleType:
                continue
            file = module.__dict__.get("__file__")
            place = file or next(iter(_search_locations(module)), "")
            ours = place in self.files or (place + os.sep).startswith(beside)
            if ours and (not file or file.endswith(".py")) and not _is_library(place):
                del sys.modules[name]
        sys.path[:] = [entry for entry in sys.path if entry not in self._added_paths]

    def _take_over(self, folder: str) -> None:
        """Drop the definition modules here that a test has imported, so that they run again."""
        self._folders.append(folder)
        for name, module in list(sys.modules.items()):
            file = type(module) is ModuleType and module.__dict__.get("__file__")
            if not (file and file.startswith(folder + os.sep)) or _is_library(file):
                continue
            if name != "__main__" and _is_source(os.path.basename(file)) and _uses_us(module):
                del sys.modules[name]
                self._modules_before.discard(name)
                parent, _, child = name.rpartition(".")
                if getattr(sys.modules.get(parent), "__dict__", {}).get(child) is module:
                    delattr(sys.modules[parent], child)

    def _search(self, folder: str) -> None:
        """Look in a folder first, though a `calendar.py` there must not hide Python's own."""
        if folder not in sys.path:
            self._added_paths.append(folder)
        own = [
            e for e in sys.path if e.startswith(STANDARD_LIBRARY) and not is_installed(e + os.sep)
        ]
        sys.path[:] = dict.fromkeys([*own, folder, *sys.path])

    def _module(self, name: str) -> list[ModuleType]:
        if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
            raise DefinitionError(f"{name!r} is not a module name. For a path, use -f {name}.")
        if name.partition(".")[0] in ("headwater", *sys.stdlib_module_names):
            raise DefinitionError(f"{name!r} names a library, not your definitions. Use -f FILE.")
        for loaded in [each for each in sys.modules if f"{each}.".startswith(f"{name}.")]:
            del sys.modules[loaded]
            self._modules_before.discard(loaded)
        try:
            modules = [importlib.import_module(name)]
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            raise DefinitionError(
                f"There is no module {name!r} in the working directory or the installed packages. "
                "Check the name, or give a path with -f."
            ) from None
        for folder in _search_locations(modules[0]):
            self._folders.append(folder)
            for file in sources(Path(folder)):
                modules.append(self._file(file, [name, *_parts(file, Path(folder))]))
        return modules

    def _path(self, path: Path) -> list[ModuleType]:
        if not path.exists():
            siblings = os.listdir(path.parent) if path.parent.is_dir() else ()
            raise DefinitionError(
                f"There is no file or folder {str(path)!r}.{suggest(path.name, siblings)}"
            )
        folder = root = path if path.is_dir() else path.parent
        while (root / "__init__.py").is_file() and root.name.isidentifier():
            root = root.parent
        if root != folder and _is_taken(folder.relative_to(root).parts[0], root):
            root = folder
        self._search(str(folder))
        self._search(str(root))
        self._take_over(str(folder))
        files = list(sources(path)) if path.is_dir() else [path]
        return [self._file(file, _parts(file, root), root) for file in files]

    def _file(self, file: Path, parts: list[str], root: Path | None = None) -> ModuleType:
        """Import a file under its natural name, or another if that one means something else."""
        name = ".".join(parts)
        if not parts or (root and (any("." in p for p in parts) or _is_taken(parts[0], root))):
            name = "_definitions_" + "_".join(parts).replace(".", "_")
        parent, _, child = name.rpartition(".")
        package = importlib.import_module(parent) if parent else None
        if (module := self._executed.get(os.path.realpath(file))) is None:
            loader = self._loader(name, str(file))
            spec = importlib.util.spec_from_file_location(name, file, loader=loader)
            assert spec is not None
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            self._modules_before.discard(name)
            loader.exec_module(module)
            if package:
                vars(package).setdefault(child, module)
        return module


def _is_library(path: str) -> bool:
    return is_machinery(path) or is_installed(path)


def _is_source(name: str) -> bool:
    return name.endswith(".py") and not (name in _SKIPPED_FILES or name.startswith((".", "test_")))


def _uses_us(module: ModuleType) -> bool:
    return any(
        issubclass(type(value), Definition)
        or (type(value) is ModuleType and vars(value).get("__name__") == "headwater")
        for value in vars(module).values()
    )


def _search_locations(module: ModuleType) -> list[str]:
    try:
        return list(module.__dict__.get("__path__", ()))
    except (KeyError, TypeError):  # a namespace package whose parent is gone
        return []


def _is_taken(name: str, root: Path) -> bool:
    """Whether a top-level name already means a module that is not the one in `root`."""
    if name in sys.stdlib_module_names or name in ("headwater", "airflow", "dagster", "__main__"):
        return True
    if (module := sys.modules.get(name)) is None:
        return False
    places = [getattr(module, "__file__", None) or "", *_search_locations(module)]
    return not any(Path(place).parent == root for place in places)


def _parts(file: Path, root: Path) -> list[str]:
    parts = file.relative_to(root).with_suffix("").parts
    return list(parts[:-1] if file.name == "__init__.py" else parts)


def sources(top: Path) -> Iterator[Path]:
    """Yield a folder's Python files in a fixed order, without tests and virtual environments."""
    found = []
    of_dbt: tuple[str, ...] = ()  # dbt projects, whose packages and Python models are dbt's to run
    for folder, folders, files in _walk(top):
        if DBT_PROJECT in files:
            of_dbt += (folder + os.sep,)
            folders[:] = [name for name in folders if name not in ("dbt_packages", "target")]
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".")
            and name not in _SKIPPED_FOLDERS
            and not os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))
        )
        for name in sorted(files, key=lambda name: (name != "__init__.py", name)):
            path = Path(folder, name)
            if _is_source(name) and not (str(path).startswith(of_dbt) and _is_dbt_model(path)):
                found.append(path)
        if len(found) > MAX_FILES:
            raise DefinitionError(
                f"{str(top)!r} holds over {MAX_FILES:,} Python files. "
                "Name the folder or file that holds the definitions."
            )
    yield from found


def _is_dbt_model(path: Path) -> bool:
    return path.is_file() and bool(re.search(rb"(?m)^def model\(\s*dbt\b", path.read_bytes()))


def _walk(top: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """`os.walk`, through links too. A folder is seen once, by its own name if it has one here."""
    seen = {str(parent) for parent in top.resolve().parents}  # a link upwards leads out
    starts = [str(top)]
    for start in starts:
        for folder, folders, files in os.walk(start):
            if (real := os.path.realpath(folder)) in seen:
                folders.clear()
                continue
            seen.add(real)
            yield folder, folders, files
            starts += filter(os.path.islink, (os.path.join(folder, name) for name in folders))
