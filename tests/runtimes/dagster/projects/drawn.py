"""A project drawn from a seed: assets of every kind, with checks, config and I/O managers."""

import json
import os
import random
import zlib
from pathlib import Path

import dagster as dg

rng = random.Random(int(os.environ["SEED"]))


class JsonFiles(dg.ConfigurableIOManager):
    folder: str

    def handle_output(self, context, obj):
        Path(self.folder, "-".join(context.asset_key.path)).write_text(json.dumps(obj))

    def load_input(self, context):
        return json.loads(Path(self.folder, "-".join(context.asset_key.path)).read_text())


class Salt(dg.ConfigurableResource):
    text: str


def mix(*parts):
    return zlib.crc32(repr(parts).encode())


def new_key(title):
    return dg.AssetKey([*rng.choice([[], ["raw"], ["a", "b"]]), title])


def some_inputs():
    chosen = rng.sample(keys, min(len(keys), rng.randrange(4)))
    return {f"in_{place}": dg.AssetIn(key) for place, key in enumerate(chosen)}


def manager():
    return rng.choice([None, None, "files"])


def plain(title):
    key, inline, factor = new_key(title), rng.random() < 0.3, rng.randrange(100)
    blocking = rng.random() < 0.5
    severity = rng.choice(list(dg.AssetCheckSeverity))

    @dg.asset(
        key=key,
        ins=some_inputs(),
        io_manager_key=manager(),
        config_schema={"factor": dg.Field(int, default_value=factor)},
        check_specs=[dg.AssetCheckSpec("inline", asset=key, blocking=blocking)] if inline else [],
    )
    def body(context, salt: Salt, **inputs):
        value = mix(title, salt.text, context.op_config["factor"], sorted(inputs.items()))
        if value % 23 == 0:
            raise ValueError("unlucky")
        yield dg.Output(value, metadata={"value": value})
        if inline:
            yield dg.AssetCheckResult(passed=value % 5 > 0, severity=severity)

    return body


def multi(title):
    made = [new_key(f"{title}_{each}") for each in "xyz"]
    can_subset = rng.random() < 0.5
    outs = {
        key.path[-1]: dg.AssetOut(key=key, is_required=not can_subset, io_manager_key=manager())
        for key in made
    }

    @dg.multi_asset(name=title, outs=outs, ins=some_inputs(), can_subset=can_subset)
    def body(context, **inputs):
        for key in sorted(context.selected_asset_keys):
            yield dg.Output(mix(key.path, sorted(inputs.items())), output_name=key.path[-1])

    return body


def graph(title):
    ins = some_inputs()

    @dg.op(name=f"{title}_spread", ins={each: dg.In() for each in ins}, out=dg.DynamicOut())
    def spread(**inputs):
        for place, value in enumerate([7, *sorted(inputs.values())]):
            yield dg.DynamicOutput(value, f"n{place}")

    @dg.op(name=f"{title}_each")
    def each(value):
        return mix(value)

    @dg.op(name=f"{title}_gather")
    def gather(values):
        return mix(sorted(values))

    @dg.graph_asset(key=new_key(title), ins=ins)
    def body(**inputs):
        return gather(spread(**inputs).map(each).collect())

    return body


def check(key, title):
    severity = rng.choice(list(dg.AssetCheckSeverity))

    @dg.asset_check(asset=key, name=title, blocking=rng.random() < 0.5)
    def body(value):
        passed = mix(title, value) % 5 > 0
        return dg.AssetCheckResult(passed=passed, severity=severity, metadata={"saw": value})

    return body


keys, assets, checks = [], [], []
for number in range(rng.randrange(5, 10)):
    assets.append(rng.choice([plain, plain, plain, multi, graph])(f"n{number}"))
    keys += sorted(assets[-1].keys)
    checks += [check(key, f"c{number}") for key in sorted(assets[-1].keys) if rng.random() < 0.3]
resources = {"files": JsonFiles(folder=dg.EnvVar("FILES")), "salt": Salt(text=dg.EnvVar("SEED"))}
defs = dg.Definitions(assets=assets, asset_checks=checks, resources=resources)
