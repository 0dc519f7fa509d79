"""Have dbt parse a project, unless nothing has changed since it last did."""

import contextlib
import os
from functools import cache
from pathlib import Path

import msgspec
from msgspec import json

from headwater.dbt.command import PARTIAL_PARSE, Event, Invocation
from headwater.dbt.inputs import Inputs, digest
from headwater.dbt.manifest import read_manifest
from headwater.dbt.outline import Outline
from headwater.dbt.outlining import outline_of
from headwater.dbt.profiles import Profile
from headwater.dbt.settings import DbtError, Settings
from headwater.dbt.versions import Versions

_KEPT_FILES = 16


class Parsed:
    """A project as it is at this moment."""

    def __init__(self, settings: Settings, inputs: Inputs, known: "Parsed | None" = None) -> None:
        self.settings = settings
        self.profile = Profile(settings)
        setting = inputs.of_setting()
        self._folder = settings.workshop() / "parsed"
        self._partial = self._folder / f"{setting}.msgpack"
        # A load settles the place. Models must not count as edited if it changes under a build.
        self._place: str = known._place if known else self.profile.place()
        self._key = digest(setting, self._place, inputs.of_files, _own_code())
        self.outline: Outline = (
            known.outline if known and known._key == self._key else self._outline(inputs)
        )

    def now(self) -> "Parsed":
        return Parsed(self.settings, Inputs(self.settings), self)

    def invocation(self) -> Invocation:
        return Invocation(self.settings, self.profile, self._partial)

    def _outline(self, inputs: Inputs) -> Outline:
        stored = self._folder / f"{self._key}.json"
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return json.decode(stored.read_bytes(), type=Outline)
        with self.invocation() as invocation:
            outline = self._parse(invocation, inputs)
            # What was edited during the parse must not be kept under the key of what came before.
            if Inputs(self.settings).of_files == inputs.of_files:
                self._keep(invocation.folder, outline, stored)
        return outline

    def _parse(self, invocation: Invocation, inputs: Inputs) -> Outline:
        settings, listed = self.settings, set()

        def note(event: Event) -> None:
            if event.info.name in ("ListCmdOut", "PrintEvent") and event.info.msg.startswith("{"):
                listed.add(json.decode(event.info.msg)["unique_id"])

        # Only `ls` can apply a selection, or the default selector of a selectors.yml.
        selects = bool(settings.select) or settings.folder / "selectors.yml" in inputs.contents
        command = ["ls", "--output", "json", "--output-keys", "unique_id"] if selects else ["parse"]
        command += ["--select", *settings.select] if settings.select else []
        invocation.run([*command, "--write-json"], note, connects=False)
        if invocation.status:
            raise invocation.failure()
        manifest = read_manifest(invocation.folder / "manifest.json")
        versions = Versions(manifest, settings, inputs, self._place)
        outline = outline_of(manifest, versions, listed if selects else None)
        if settings.select and not any(node.kind == "built" for node in outline.nodes.values()):
            raise DbtError(
                f"select={' '.join(settings.select)!r} matches no model, seed or snapshot. "
                "Try it with `dbt ls --select`."
            )
        return outline

    def _keep(self, made: Path, outline: Outline, stored: Path) -> None:
        """Files are moved into place whole, as other processes may be reading them."""
        with contextlib.suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            (made / stored.name).write_bytes(json.encode(outline))
            (made / stored.name).replace(stored)
            (made / PARTIAL_PARSE).replace(self._partial)
            for old in sorted(self._folder.iterdir(), key=os.path.getmtime)[:-_KEPT_FILES]:
                old.unlink()


@cache
def _own_code() -> str:
    """Another release of Headwater may make another outline of the same project."""
    makers = ("manifest", "outline", "outlining", "versions")
    return digest([Path(__file__).with_name(f"{name}.py").read_bytes() for name in makers])
