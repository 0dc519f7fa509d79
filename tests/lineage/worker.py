"""One step, compiled from real definitions and observed as a worker observes it."""

import headwater as hw
from headwater import lineage
from headwater.define.loading import collect
from headwater.model.records import Update
from headwater.model.work import Assignment


class Worker:
    def __init__(self, *assets, ignore=(".headwater",), takes_context=False, **options):
        function = (lambda context: None) if takes_context else (lambda: None)
        job = hw.task(name="job", **options)(function)
        lineage.install()
        self.observer = lineage.Observer(collect([*assets, job]).topology, ignore)

    def watch(self, *woken_by, **fields):
        events = tuple(Update(1, asset, "", key, 0.0) for asset, key in woken_by)
        return self.observer.watch(Assignment(1, 1, "job", "job", 1, 0, 0, events=events, **fields))

    def run(self, body, *woken_by, **fields):
        with self.watch(*woken_by, **fields) as watching:
            body()
        return watching.observation(True)


def found(observation):
    return sorted((finding.kind, finding.asset) for finding in observation.findings)


def both_ways(access, body, asset):
    """The step that hides its `access` to an asset is caught, and the honest one is not."""
    hidden = Worker(asset).run(body)
    assert found(hidden) == [(f"undeclared_{access}", asset.name)]
    assert hidden.findings[0].location.startswith(body.__code__.co_filename + ":")
    honest = Worker(asset, **{f"{access}s": [asset.name]}).run(body)
    assert found(honest) == []
    assert getattr(honest, f"{access}s") == (asset.name,)
    return honest
