"""Help, bad usage, and finding the definitions."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import headwater
from headwater.cli.app import build_app
from tests.cli.driver import Shell

ONE_ASSET = """
@hw.asset
def orders():
    return 1
"""


def every_command(app=None, path=()):
    app = app or build_app()
    for name in app:
        if not name.startswith("-"):
            yield (*path, name)
            yield from every_command(app[name], (*path, name))


def test_version(cli):
    assert cli("--version").out.strip() == headwater.__version__


def test_every_command_has_help_and_is_in_the_manual(cli):
    manual = (Path(__file__).parents[2] / "docs" / "reference" / "cli.md").read_text()
    commands = list(every_command())
    assert ("assets", "list-consumers") in commands
    for command in commands:
        text = cli(*command, "--help").out
        assert f"headwater {' '.join(command)}" in text
        assert f"`{' '.join(command)}" in manual
        for flag in set(re.findall(r"│ (--[a-z-]+)", text)) - {"--help", "--version"}:
            assert flag in manual, command


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from headwater.cli import main; main(['--help']);"
        "print(sorted({'sqlalchemy', 'rich', 'msgspec', 'cyclopts'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "backfill" in done.stdout
    assert done.stdout.endswith("[]\n")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_knows_commands_and_flags(cli, shell):
    script = cli("completion", shell).out
    assert "list-consumers" in script
    assert "dry-run" in script


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["statsu"], "status"),
        (["status", "--bogus"], "headwater status --help"),
        (["why"], "NAME"),
        (["runs", "show", "abc"], "abc"),
        (["run", "--workers", "0"], "1 to 1024"),
        (["backfill", "x", "--only", "red"], "missing"),
        (["-f", "defs.py", "status"], "after the command"),
        (["status"], "headwater init"),
        (["run"], "headwater init"),
        (["status", "-f", "def.py"], "Closest match: 'defs.py'"),
        (["status", "-f", "defs.py", "-m", "defs"], "not both"),
        (["status", "-m", "defs.py"], "with -f"),
        (["trigger", "x", "--params", "{'a': 1}"], "--params is not JSON"),
        (["trigger", "x", "--params", "[1]"], "JSON object"),
        (["trigger", "x", "--params", '{"a": NaN}'], "NaN"),
        (["trigger", "x", "--params", "[" * 100_000], "nested"),
        (["trigger", "x", "--params", "@absent.json"], "cannot read absent.json"),
        (["assets", "show"], "--uri"),
        (["runs", "show", "9" * 30], "There is no run"),
        (["runs", "list", "--state", "done"], "succeeded"),
        (["runs", "list", "--limit", "0"], "between 1 and"),
        (["backfills", "show", "7"], "There is no backfill"),
        (["alerts", "--kind", "bad"], "overdue"),
        (["gc", "--keep", "7"], "no unit"),
        (["gc"], "holds nothing"),
        (["db", "backup"], "There is no ledger"),
        (["partitions", "x", "--carry", "--mark"], "--carry"),
        (["partitions", "x", "--mark", "--dry-run"], "--dry-run"),
    ],
    ids=lambda value: " ".join(value)[:40] if isinstance(value, list) else "",
)
def test_bad_usage_exits_2_with_the_fix_and_leaves_no_state(cli, arguments, expected):
    cli.write(ONE_ASSET)
    assert expected in cli.refusal(*arguments)
    assert not (cli.folder / ".headwater").exists()


@pytest.mark.parametrize("command", ["check", "run", "status"])
def test_bad_definitions_exit_2_with_the_file_and_line(cli, command):
    cli.write(ONE_ASSET + "\n@hw.asset\ndef revenue(ordrs): ...\n")
    error = cli.refusal(command, "-f", "defs.py")
    assert re.search(r"defs\.py:[78]", error)
    assert "'orders'" in error
    assert not (cli.folder / ".headwater").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_pyproject_as_windows_saves_it(cli, encoding):
    cli.write(ONE_ASSET, "src/defs.py")
    text = "# Zoë's\r\n[tool.Headwater]\r\nFile = 'src\\defs.py '\r\n"
    (cli.folder / "pyproject.toml").write_bytes(text.encode(encoding))
    assert cli.states() == {"orders": "missing"}


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize("command", ["status", "init"])
def test_a_pyproject_in_another_encoding_is_named_and_left_alone(cli, encoding, command):
    content = "# Zoë's\n[tool.headwater]\nfile = 'defs.py'\n".encode(encoding)
    (cli.folder / "pyproject.toml").write_bytes(content)
    assert "Save it with the encoding UTF-8" in cli.refusal(command)
    assert (cli.folder / "pyproject.toml").read_bytes() == content


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[tool.headwater]\nfiles = "defs.py"', "Closest match: 'file'"),
        ('[tool.headwater]\nfile = ["defs.py"]', "one name"),
        ("[tool.headwater]\n", "one of file and module"),
        ('[tool.headwater]\nfile = "gone.py"', "does not exist"),
        ("[tool.headwater]\nfile = defs.py", "line 2"),
    ],
)
def test_a_bad_pyproject_is_named(cli, text, expected):
    cli.write(text, "pyproject.toml")
    error = cli.refusal("status")
    assert "pyproject.toml" in error
    assert expected in error


def test_a_subfolder_shares_the_definitions_and_state_of_its_project(cli):
    cli.write(ONE_ASSET, "shop/__init__.py")
    cli.write('[tool.headwater]\nmodule = "shop"', "pyproject.toml")
    Shell(cli.folder / "shop")("run")
    assert not (cli.folder / "shop" / ".headwater").exists()
    assert cli.states() == {"orders": "fresh"}


def test_a_closed_pipe_is_no_error(cli):
    cli.write('assets = [hw.Asset(f"landing{n}") for n in range(2000)]')
    with cli.process("status", "-f", "defs.py", "--json") as process:
        process.stdout.close()
        assert process.stderr.read() == ""
        assert process.wait() == 141


def test_a_fault_of_ours_shows_no_traceback_unless_asked(cli, monkeypatch):
    monkeypatch.setattr("headwater.cli.app.build_app", None)
    error = cli("status", code=1).err
    assert "HEADWATER_DEBUG" in error
    assert "Traceback" not in error
    monkeypatch.setenv("HEADWATER_DEBUG", "1")
    with pytest.raises(TypeError):
        cli("status")


def test_init_writes_a_project_that_runs_and_passes_its_tests(cli):
    cli("init", "My Project")
    project = Shell(cli.folder / "My Project")
    project("run")
    assert project.states() == {"orders": "fresh", "revenue": "fresh", "report": "fresh"}
    assert project.json("check")["warnings"] == []
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"],
        cwd=project.folder,
        capture_output=True,
        text=True,
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    )
    assert "3 passed" in tests.stdout, tests.stdout
    assert "nothing was written" in project.refusal("init")


def test_init_adds_to_a_project_that_exists(cli):
    before = b'[project]\r\nname = "mine"'
    (cli.folder / "pyproject.toml").write_bytes(before)
    cli("init")
    after = (cli.folder / "pyproject.toml").read_bytes()
    assert after == before + b'\r\n[tool.headwater]\r\nfile = "assets.py"\r\nenv_file = ".env"\r\n'
    assert set(cli.states()) == {"orders", "revenue", "report"}


@pytest.mark.parametrize(
    ("url", "advice"), [("s33://bucket/x", "Closest match: 's3'"), ("s3:/bucket/x", "Write s3://")]
)
def test_a_mistyped_store_is_refused_before_anything_runs(cli, monkeypatch, url, advice):
    cli.write(ONE_ASSET)
    monkeypatch.setenv("HEADWATER_STORE", url)
    assert advice in cli.refusal("run", "-f", "defs.py")
    assert [path.name for path in cli.folder.iterdir()] == ["defs.py"]
