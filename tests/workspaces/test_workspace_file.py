import sys

import pytest

from headwater.model.errors import UsageError
from headwater.project.workspace import find_workspace, read_workspace

GOOD = '[projects.sales]\npath = "sales"\n'


@pytest.fixture
def workspace(tmp_path):
    for name in ("sales", "finance"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "assets.py").touch()
        (tmp_path / name / "pyproject.toml").write_text('[tool.headwater]\nfile = "assets.py"\n')

    def read(text):
        (tmp_path / "headwater.toml").write_bytes(text.encode())
        return read_workspace(find_workspace(tmp_path))

    return read


def test_a_file_as_windows_saves_it_reads_like_a_clean_one(workspace, tmp_path):
    text = '\ufeff[Projects.finance]\nPath = \' .\\finance \'\nworkers = "2"\nIdle = "10 min"\n'
    entry = workspace(text.replace("\n", "\r\n")).entry("finance")
    assert (entry.workers, entry.idle_seconds, entry.interpreter()) == (2, 600, sys.executable)
    origin = entry.origin()
    assert (origin.target, origin.project) == (str(tmp_path / "finance/assets.py"), "finance")


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("", "needs the project's folder"),
        ('paht = "finance"', "Closest match: 'path'"),
        ('path = "finanse"', "does not exist. Closest match: 'finance'"),
        ("path = 3", "in quotes"),
        ('path = "..\\finance"', "Write / instead"),
        ('path = "."', r"needs a \[tool.headwater\] section"),
        ('path = "finance"\npython = "venv/bin/python"', "does not exist. Create"),
        ('path = "finance"\npython = "finance/assets.py"', "is not a program"),
        ('path = "finance"\nworkers = 0', "from 1 up"),
        ('path = "finance"\nworkers = true', "from 1 up"),
        ('path = "finance"\nidle = 10', "has no unit"),
        ('path = "finance"\nenv = { DEBUG = true }', "DEBUG as plain text"),
    ],
)
def test_a_bad_entry_is_named_with_its_fix_and_the_others_load(workspace, table, said):
    entries = workspace(f"{GOOD}[projects.finance]\n{table}\n").entries
    with pytest.raises(UsageError, match=said) as raised:
        entries["finance"].origin()
    assert "finance" in str(raised.value)
    assert entries["sales"].origin().project == "sales"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "lists no projects"),
        ('[[projects]]\npath = "sales"', "lists no projects"),
        ('[project.sales]\npath = "sales"', "Closest match: 'projects'"),
        ("[projects.sales", "not valid TOML"),
        (GOOD + GOOD.replace(".sales", ".Sales"), "Rename one"),
        ("".join(GOOD.replace(".sales", f".p{n}") for n in range(201)), "the limit is 200"),
    ],
    ids=range(6),
)
def test_an_unusable_file_is_refused(workspace, text, said):
    with pytest.raises(UsageError, match=said):
        workspace(text)


def test_a_link_is_followed_anew_at_each_load(workspace, tmp_path):
    link = tmp_path / "current"
    link.symlink_to("sales")
    entry = workspace('[projects.live]\npath = "current"').entry("live")
    before = entry.origin()
    link.unlink()
    link.symlink_to("finance")
    folders = [each.directory for each in (before, entry.origin())]
    assert folders == [str(tmp_path / "sales"), str(tmp_path / "finance")]


def test_a_projects_variables_reach_no_other_even_while_its_entry_is_broken(workspace):
    read = workspace(f'{GOOD}env = {{ REGION = "eu" }}\n[projects.finance]\nown_env = ["BANK_*"]')
    server = {"BANK_KEY": "k", "PATH": "/bin", "REGION": "us"}
    assert read.environment("sales", server) == {"PATH": "/bin", "REGION": "eu"}
    assert read.environment("finance", server) == server
