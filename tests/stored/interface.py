"""Print what a program may rely on, as found by using whichever Headwater is imported.

    git archive RELEASE src | tar -x -C FOLDER
    PYTHONPATH=FOLDER/src python tests/stored/interface.py > tests/stored/interfaces/VERSION.txt

Each line is a subject and its facts, with tabs between. It uses nothing of the other tests, and
of Headwater only the public names and the command's `main`, so that any release can run it.
"""

import contextlib
import enum
import importlib
import inspect
import io
import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import time
import typing
from collections import defaultdict
from pathlib import Path

import httpx

import headwater as hw
from headwater.cli import main

MODULES = ("headwater", "headwater.watch", "headwater.compat.airflow", "headwater.compat.dagster")
SPECIAL = ("and", "or", "mul", "rshift", "lshift", "call", "enter", "getitem", "iter", "sub")

DEFINITIONS = """
import pyarrow as pa

import headwater as hw

days = hw.Daily("2024-03-01", "2024-03-04")
feed = hw.Asset("feed", uri="s3://lake/feed", watch=hw.watch.Poll(lambda cursor: ([], cursor)))
table = hw.Asset("table", uri="table.csv", due_by="0 0 29 2 *")

@hw.asset(reads=[feed], tags=["money"], description="What was sold.")
def rates():
    print("fetched")
    return hw.Output(pa.table({"rate": [1.1]}), data_version="1", extra={"rows": 1})

@hw.asset(partitions=days)
def sales(rates): ...

@hw.asset(reads={"sales": hw.Window("sales", -1, 0)}, partitions=days, max_lag="1h")
def trailing(sales): ...

@hw.asset(schedule="manual")
def broken():
    raise ValueError("no rows")

@hw.asset(schedule="0 0 29 2 *", partitions=days, reads=[hw.Asset("never", partitions=days)])
def stuck(): ...

@hw.task(schedule="manual")
def sneaky():
    open("table.csv", "w").close()
"""
# Each with `--json`. A name in braces is the id of an earlier answer that was given that name.
WHILE_SERVING = """
assets update feed --extra '{"page": 1}' --id first
run rates trailing
backfill sales --from 2024-03-01 --to 2024-03-02 --dry-run
backfill sales --from 2024-03-01 --to 2024-03-02
trigger sneaky --wait --params '{"n": 1}'
trigger broken --wait
runs list broken --limit 1 => failed
runs retry {failed} --wait
runs show {failed}
runs logs {failed}
runs cancel 999
backfill stuck --detach => open
backfills pause {open}
backfills resume {open} --detach
backfills show {open}
backfills list
backfills cancel {open}
status
status --state failed
why rates
why stuck --partition 2024-03-03
why nothing
assets list
assets show rates
assets show --uri s3://lake/feed
assets list-consumers sales
assets list-updates rates
partitions sales
partitions stuck --mark --from 2024-03-01 --to 2024-03-01
pause rates
resume
alerts
health
lineage
status --no-such-flag
"""
AFTERWARDS = """
health
check
simulate --for 1d
gc --dry-run
db upgrade
db backup backup.db
db copy sqlite:///copy.db
"""
ADDRESSES = """
/ /graph /assets /assets/rates /find?q=ra /lineage /completeness /completeness/sales /runs /runs/1
/backfills /requests/1 /alerts /health /api/v1/runs/999 /api/v1/why/nothing /api/v1/runs?limit=x
"""

facts = defaultdict(dict)  # by subject, in the order found


def note(subject, *found):
    facts[subject].update(dict.fromkeys(found))


def note_signature(subject, function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return
    for place, each in enumerate(p for p in parameters if p.name not in ("self", "cls")):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            note(subject, "*" if each.kind is each.VAR_POSITIONAL else "**")
            for options in typing.get_args(each.annotation):  # as in Unpack[Options]
                note(subject, *sorted(getattr(options, "__optional_keys__", ())))
            continue
        name = f"#{place}" if each.kind is each.POSITIONAL_ONLY else each.name
        note(subject, name)
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            note(subject, f"#{place}", f"{name} is #{place}")
        if each.default is each.empty:
            note(subject, f"requires {name}")
        elif isinstance(each.default, str | int | float | tuple | None):
            note(subject, f"{name}={each.default!r}")


def members(thing):
    special = [f"__{name}__" for name in SPECIAL]
    return [name for name in dir(thing) if not name.startswith("_") or name in special]


def note_names():
    for module in map(importlib.import_module, MODULES):
        note(module.__name__, *module.__all__)
        for name in module.__all__:
            subject, thing = f"{module.__name__}.{name}", getattr(module, name)
            if not isinstance(thing, enum.EnumType):  # whose signature is Python's, and changes
                note_signature(subject, thing)
            if not inspect.isclass(thing):
                continue
            errors = (each for each in thing.__mro__ if issubclass(each, BaseException))
            note(subject, *(f"is a {each.__name__}" for each in errors))
            for member in members(thing):
                found = inspect.getattr_static(thing, member, None)
                if not any(hasattr(base, member) for base in (Exception, str, tuple, dict)):
                    note(subject, f".{member}")
                    if inspect.isfunction(getattr(found, "__func__", found)):
                        note_signature(f"{subject}.{member}", getattr(thing, member))


def note_objects():
    """What Headwater hands to users' code has no public class, or attributes that a class lacks."""
    days, seen = hw.Daily("2024-03-01"), {}

    @hw.asset(partitions=days, reads=[hw.Asset("feed", partitions=days)])
    def sales(context):
        seen.update(context=context, partition=context.partition, event=context.events[0])
        raise ValueError("no rows")

    with hw.Simulation([sales], start="2024-03-02") as sim:
        sim.update("feed", "2024-03-01")
        sim.advance("1m")
        seen.update(run=sim.runs()[0], status=sim.status("sales"), alert=sim.alerts()[0])
    for name, thing in seen.items():
        note(f"object {name}", *(f".{member}" for member in members(thing)))


def command(*arguments):
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(io.StringIO()):
        return main(arguments), output.getvalue()


def note_flags(*path):
    text = command(*path, "--help")[1]
    subject = " ".join(("headwater", *path))
    note(
        subject,
        *" ".join(re.findall(r"(?m)^│ [* ]{0,3}(?:[A-Z]+ )?((?:--?[\w-]+ +)+)", text)).split(),
    )
    for choices in re.findall(r"\[choices: (.*?)\]", text):
        note(subject, *(f"choice {each}" for each in choices.split(", ")))
    if not path or "─ Commands ─" in text:
        for name in re.findall(r"(?m)^[│ ] ([a-z][\w-]*) ", text):
            note(subject, name)
            note_flags(*path, name)


def fields_of(value, path=""):
    """Null has no type, since the timing of a run may decide whether a field is set."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield f"{path}.{name}"
            yield from fields_of(each, f"{path}.{name}")
    elif isinstance(value, list):
        for each in value:
            yield from fields_of(each, f"{path}[]")
    elif value is not None:
        yield f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"


def leaves(paths):
    paths = list(dict.fromkeys(paths))
    return [each for each in paths if not any(other.startswith(f"{each}: ") for other in paths)]


def note_answers(script, when):
    ids = {}
    for line, _, name in (each.partition(" => ") for each in script.strip().splitlines()):
        words = shlex.split(re.sub(r"\{(\w+)\}", lambda found: ids[found[1]], line))
        code, text = command(*words, "--json")
        answer = json.loads(text) if text else None
        note(f"{when}: headwater {line}", f"exits {code}", *leaves(fields_of(answer)))
        if name:
            ids[name] = str((answer[0] if isinstance(answer, list) else answer)["id"])


def shape_of(schema, schemas, path="", given=False):
    """Of what is `given`, also the defaults and what is required."""
    schema = schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if path.count(".") > 4:  # some shapes hold their own kind
        return
    for each in schema.get("anyOf", ()):
        yield from shape_of(each, schemas, path, given)
    for name, each in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from shape_of(each, schemas, f"{path}.{name}", given)
    if isinstance(schema.get("items"), dict):
        yield from shape_of(schema["items"], schemas, f"{path}[]", given)
    yield from (f"{path}: {each!r}" for each in schema.get("enum", ()))
    if given:
        yield from (f"requires {path}.{name}" for name in schema.get("required", ()))
        yield from (f"{path}={schema[key]!r}" for key in schema.keys() & {"default"})
    if schema.get("type") not in (None, "object", "array") and (given or schema["type"] != "null"):
        yield f"{path}: {schema['type']}"


def note_routes(client):
    described = client.get("/api/v1/openapi.json").json()
    schemas = described["components"]["schemas"]

    def shape(part, path, given=False):
        schema = part.get("content", {}).get("application/json", {}).get("schema", {})
        return leaves(shape_of(schema, schemas, path, given))

    for address, methods in described["paths"].items():
        for method, operation in methods.items():
            subject = f"{method.upper()} {address}"
            note(subject, *shape(operation.get("requestBody", {}), "body", given=True))
            for each in operation.get("parameters", ()):
                note(subject, *shape_of(each["schema"], schemas, f"?{each['name']}", given=True))
                note(subject, *[f"requires ?{each['name']}"] * each["required"])
            note(subject, *shape(operation["responses"]["200"], "answer"))
    for address in ADDRESSES.split():
        answer = client.get(address)
        note(f"GET {address}", f"status {answer.status_code}")
        if "json" in answer.headers["content-type"]:
            note(f"GET {address}", *leaves(fields_of(answer.json())))


def note_metrics(client):
    text = client.get("/metrics").text
    for name, kind in re.findall(r"(?m)^# TYPE (\w+) (\w+)", text):
        note(name, kind)
    for name, labels in re.findall(r"(?m)^(\w+)\{(.*)\}", text):
        note(name, *(f"label {each}" for each in re.findall(r'(\w+)="', labels)))


@contextlib.contextmanager
def serving():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    arguments = sys.executable, "-m", "headwater", "serve", "--workers", "1", "--port", str(port)
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
    with client, subprocess.Popen(arguments, stdout=sys.stderr) as server:
        try:
            while server.poll() is None and not is_ready(client):
                time.sleep(0.1)
            yield client
        finally:
            server.terminate()


def is_ready(client):
    with contextlib.suppress(httpx.TransportError):
        if client.get("/health").is_success:
            health = json.loads(command("health", "--json")[1])
            return health["workers"] and any(each["last_good"] for each in health["watchers"])
    return False


def describe():
    note_names()
    note_objects()
    note_flags()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("definitions.py").write_text(DEFINITIONS)
        Path("pyproject.toml").write_text('[tool.headwater]\nfile = "definitions.py"\n')
        with serving() as client:
            note_answers(WHILE_SERVING, "serving")
            note_routes(client)
            note_metrics(client)
        note_answers(AFTERWARDS, "stopped")


if __name__ == "__main__":
    os.environ["COLUMNS"] = "400"
    describe()
    for subject, found in facts.items():
        print(subject, *found, sep="\t")
