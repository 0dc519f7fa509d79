"""A program that was written against a release keeps working."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def parsed(text):
    lines = (line.split("\t") for line in text.splitlines())
    return {subject: set(facts) for subject, *facts in lines}


def breaks(release, today):
    """All that a release offered is still there, and nothing more is required."""
    found = []
    for subject, before in release.items():
        if subject not in today:
            found.append(f"{subject} is gone")
            continue
        now = today[subject] | {fact.partition(": ")[0] for fact in today[subject]}
        lost = (fact for fact in before - now if not fact.startswith("requires "))
        found += [f"{subject} lacks {fact}" for fact in sorted(lost)]
        found += [f"{subject} {fact}" for fact in now - before if fact.startswith("requires ")]
    return found


@pytest.fixture(scope="module")
def today():
    env = {name: text for name, text in os.environ.items() if not name.startswith("HEADWATER_")}
    script = [sys.executable, HERE / "interface.py"]
    return parsed(subprocess.check_output(script, env=env, encoding="utf-8", timeout=170))


@pytest.mark.parametrize("listed", sorted(HERE.glob("interfaces/*")), ids=lambda path: path.stem)
def test_names_flags_exit_codes_routes_metrics_and_fields_are_kept(listed, today):
    assert "\n".join(breaks(parsed(listed.read_text()), today)) == ""


def test_each_kind_of_break_is_named():
    release = parsed("f\ta\trequires a\tb=1\t.null\t.id: number\ng\th")
    assert breaks(release, parsed("f\ta\tb=2\trequires c\t.null: str\t.id: str")) == [
        "f lacks .id: number",
        "f lacks b=1",
        "f requires c",
        "g is gone",
    ]
