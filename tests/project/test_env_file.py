"""`env_file` and `--env-file`."""

import os

import pytest

import headwater as hw

READS = """
    import os

    SEEN = {name: os.environ.get(name) for name in ("SHADE", "SIZE", "LINK")}

    @hw.asset
    def seen(): return SEEN
"""


@pytest.fixture
def defs(cli):
    cli.write('[tool.headwater]\nfile = "defs.py"\nenv_file = ".env"', "pyproject.toml")
    return cli.write(READS)


def test_the_real_environment_wins_and_a_test_leaves_nothing_set(cli, defs, monkeypatch):
    monkeypatch.setenv("SIZE", "real")
    text = "\ufeff# Zoë's\r\nexport SHADE = 'deep red' \r\n\r\nSIZE=file\r\nLINK=${SIZE}/x\r\n"
    (cli.folder / ".env").write_bytes(text.encode())
    expected = {"SHADE": "deep red", "SIZE": "real", "LINK": "real/x"}
    assert hw.materialize(defs)["seen"] == expected
    with hw.Simulation(defs) as sim:
        sim.advance("1m")
        assert sim.value("seen") == expected
    assert (os.environ["SIZE"], os.environ.get("SHADE")) == ("real", None)


def test_a_named_file_serves_commands_and_steps_and_its_secrets_are_masked(cli, defs):
    cli.write("SHADE=red\nSIZE=small", ".env")
    cli.write("SHADE=blue\nDB_PASSWORD=hunter2hunter2\nHEADWATER_HOME=state", "live.env")
    cli.write(
        """
        import os
        from dataclasses import dataclass

        @dataclass
        class Login:
            word: str = os.environ["DB_PASSWORD"]
            api_key: str = "written-in-code"
            user: str = "me"

        @hw.asset(params=Login)
        def leaky():
            print(*map(os.environ.get, ("SHADE", "SIZE", "DB_PASSWORD")))
            raise ValueError(os.environ["DB_PASSWORD"])
        """
    )
    flag = ("--env-file", "live.env")
    assert "ValueError: ***" in cli("run", *flag, code=1).err
    assert "blue None ***" in cli("runs", "logs", 1, *flag).out
    fields = cli.json("assets", "show", "leaky", *flag)["params"]
    assert [field.get("default") for field in fields] == [None, None, "me"]
    stored = b"".join(p.read_bytes() for p in (cli.folder / "state").rglob("*") if p.is_file())
    assert b"leaky" in stored
    assert b"hunter2" not in stored
    assert b"written-in-code" not in stored


def test_a_missing_file_is_a_mistake_only_if_the_command_names_it(cli, defs):
    assert "There is no env file" in cli("check", "--strict").out
    assert "gone.env, which does not exist" in cli.refusal("check", "--env-file", "gone.env")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'A=1\n\nB="hunter2\nC=3', "Line 3 of"),
        (b"A=1\npassword hunter2", "Line 2 of"),
        (b"A=hunter\x002", "Line 1 of"),
        ("A=hunter2".encode("utf-16"), "UTF-8"),
        (b"A=" + b"x" * 200_000, "over 100,000 bytes"),
    ],
    ids=["quote", "no equals", "nul", "utf-16", "huge"],
)
def test_a_bad_file_is_named_and_never_quoted(cli, defs, content, expected):
    (cli.folder / ".env").write_bytes(content)
    error = cli.refusal("status")
    assert ".env" in error
    assert expected in error
    assert "hunter" not in error


def test_init_sets_it_up_and_keeps_one_that_is_there(cli):
    cli("init", "new")
    assert (cli.folder / "new" / ".gitignore").read_text().split() == [".headwater/", ".env"]
    assert (cli.folder / "new" / ".env").stat().st_mode & 0o077 == 0
    cli.write("SHADE=red", ".env")
    cli.write(".envrc\n", ".gitignore")
    cli("init")
    assert ".env" in (cli.folder / ".gitignore").read_text().split()
    assert hw.materialize(cli.write(READS))["seen"]["SHADE"] == "red"
