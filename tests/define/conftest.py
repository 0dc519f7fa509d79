import textwrap

import pytest

from headwater.define.loading import load
from headwater.model.errors import DefinitionError
from headwater.model.graph import Origin


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, name, source, header="import headwater as hw\n"):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(header + textwrap.dedent(source).lstrip("\n"))
        return file

    def load(self, name="defs.py", kind="file"):
        target = name if kind == "module" else str(self.path / name)
        return load(Origin(kind, target, str(self.path)))

    def jobs(self, *arguments):
        return sorted(self.load(*arguments).topology.jobs)

    def refusal(self, source, header="import headwater as hw\n"):
        """Return the message of a bad file, whose location must be the line marked `# here`."""
        file = self.write("defs.py", source, header)
        with pytest.raises(DefinitionError) as raised:
            self.load()
        lines = file.read_text().splitlines()
        marked = next(number for number, line in enumerate(lines, 1) if line.endswith("# here"))
        assert raised.value.location == f"{file}:{marked}", raised.value
        return raised.value.message


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
