"""Find the state, and the definitions that a command line or a pyproject.toml names."""

from pathlib import Path

from msgspec.structs import replace

from headwater.cli.options import Source
from headwater.cli.output import warn
from headwater.model.errors import UsageError
from headwater.model.graph import Origin
from headwater.project import environment, pyproject
from headwater.project.origins import file_origin, module_origin, section_origin
from headwater.project.workspace import find_workspace
from headwater.runtimes import runtime_named
from headwater.scheduler.home import env_file_of, settings_in_force
from headwater.scheduler.settings import Settings


def named_origin(source: Source) -> Origin | None:
    """Return what the options name, else a headwater.toml here, else the nearest pyproject.toml."""
    if path := _workspace(source):
        return Origin("workspace", str(path), str(path.parent))
    runtime = None if source.runtime is None else runtime_named(source.runtime, "--runtime")
    if (origin := _definitions(source)) is None:
        if runtime or source.env_file:
            flag = "--runtime" if runtime else "--env-file"
            raise UsageError(f"{flag} goes with -f or -m. Name the definitions too.")
        return None
    # A worker on another machine may have the definitions and no pyproject.toml.
    if runtime is None and (section := pyproject.section_for(origin)):
        runtime = section.runtime
    env_file = _named_env_file(source)
    return replace(origin, runtime=runtime, env_file=env_file and str(env_file))


def _named_env_file(source: Source) -> Path | None:
    if source.env_file is None:
        return None
    if not (path := pyproject.spelled_path(str(source.env_file), Path.cwd())).exists():
        raise UsageError(f"--env-file names {path}, which does not exist.")
    return path


def check_env_file_beside_server(source: Source, loaded: Origin | None) -> None:
    """Steps get a server's variables, so whoever names a file for staging must not reach live data.

    `loaded` is what the server runs, if that is known.
    """
    if (named := _named_env_file(source)) is None:
        return
    own = loaded and (loaded.env_file or env_file_of(loaded))
    if own and Path(own).resolve() == named.resolve():
        return
    ours = [name for name in environment.taken() if name.startswith("HEADWATER_")]
    message = f"A server does the work, so its steps get its own variables, not those of {named}."
    if not ours:
        raise UsageError(
            f"{message} Leave --env-file out, or run apart from it, with another HEADWATER_HOME."
        )
    if len(ours) < len(environment.taken()):  # it may be named only to say where the server is
        warn(message)


def _env_file(source: Source) -> Path | None:
    if named := _named_env_file(source):
        return named
    try:
        if _workspace(source):
            return None  # each project's own file is for that project alone
        origin = _definitions(source) if source.names_definitions else None
    except UsageError:
        return None  # reported by a command that needs the definitions
    return env_file_of(origin)


def _workspace(source: Source) -> Path | None:
    if (source.file, source.module, source.runtime) == (None, None, None):
        return find_workspace(source.workspace)
    if source.workspace is not None:
        raise UsageError("--workspace names the definitions itself. Remove -f, -m and --runtime.")
    return None


def _definitions(source: Source) -> Origin | None:
    if source.file is not None and source.module is not None:
        raise UsageError("Name the definitions with -f or with -m, not both.")
    if source.file is not None:
        return file_origin(str(source.file), Path.cwd(), "-f")
    if source.module is not None:
        return module_origin(source.module, Path.cwd(), "-m")
    path = pyproject.nearest(Path.cwd())
    if path is None or (section := pyproject.read_section(path)) is None:
        return None
    return section_origin(section)


def find_settings(source: Source) -> Settings:
    """Return the settings of the environment, to which this first adds the project's env file.

    In a project's subfolder, state is the project's.
    """
    if env_file := _env_file(source):
        environment.take_up(env_file)
    return settings_in_force()
